"""Connections to Redis, and one-line errors for commands that cannot reach it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import redis
import redis.asyncio

from worker.settings import Settings, SettingsError, variable
from worker.store.head import Head, StoreError
from worker.store.keys import Keys

# No retries: each caller knows whether its write may be repeated.
_OPTIONS: dict[str, Any] = {"protocol": 2, "retry": None, "socket_connect_timeout": 2}


def connect(settings: Settings) -> Any:
    """An asyncio client. It is `Any` because redis-py types each reply as a union of its sync and async forms."""
    return _from_url(redis.asyncio.Redis, settings, timeout_s=5)


def connect_blocking(settings: Settings, timeout_s: float = 10) -> Any:
    return _from_url(redis.Redis, settings, timeout_s)


def _from_url(client: Any, settings: Settings, timeout_s: float) -> Any:
    try:
        return client.from_url(settings.redis, socket_timeout=timeout_s, **_OPTIONS)
    except ValueError:
        # The library's message can quote a piece of the password.
        raise SettingsError(
            f"{variable('redis')} is not a valid URL. Percent-encode any '/', '#' or '?' in its password."
        ) from None


@contextmanager
def explained(settings: Settings) -> Iterator[None]:
    """Turns a Redis error into one line that says what to do, and never holds the password."""
    try:
        yield
    except redis.RedisError as error:
        url = urlsplit(settings.redis)
        address = url.netloc.rpartition("@")[2] or url.path
        raise StoreError(
            f"Cannot use Redis at {address}: {str(error).rstrip('.')}. "
            f"Start it (`hybridcf dev` runs one), or correct {variable('redis')}."
        ) from error


def stored_rating_range(settings: Settings) -> tuple[float, float] | None:
    """The scale that the workers use, or None if none has run in this namespace."""
    with explained(settings), connect_blocking(settings) as client:
        head = Head.parse(client.hgetall(Keys(settings.namespace).head))
    return None if head is None else head.rating_range
