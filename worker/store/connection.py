"""Errors of Redis: which of them can pass, and what to tell the operator."""

from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

from redis import RedisError, exceptions
from redis.asyncio.sentinel import MasterNotFoundError

from worker.settings import Settings, variable
from worker.store.errors import InterruptedReadError, ShardsApartError, SnapshotGoneError, StoreError

_DENIALS = (exceptions.AuthenticationError, exceptions.AuthorizationError, exceptions.NoPermissionError)
_OUTAGES = (
    exceptions.ConnectionError,  # This covers a Redis that is loading, or has too many clients.
    exceptions.TimeoutError,
    exceptions.OutOfMemoryError,
    exceptions.ReadOnlyError,
    exceptions.ClusterError,  # This covers a cluster that is down, and a replica without its primary.
    exceptions.TryAgainError,
    InterruptedReadError,
    ShardsApartError,
    SnapshotGoneError,
)
# A slow script, a full disk, too few replicas, a read that a failover ended, and a replica without its primary.
# redis-py has no class for these, except for the last in its later versions.
_OUTAGE_CODES = ("BUSY ", "MISCONF ", "NOREPLICAS ", "UNBLOCKED ", "MASTERDOWN ")


def is_outage(error: Exception) -> bool:
    """Whether this is an error of Redis that can pass while the worker and its settings stay as they are."""
    if not isinstance(error, RedisError) or isinstance(error, _DENIALS):
        return False
    return isinstance(error, _OUTAGES) or str(error).startswith(_OUTAGE_CODES)


def explain(settings: Settings, error: RedisError) -> StoreError:
    """One line that names the cause and says what to do, and never holds the password."""
    match error:
        case _ if isinstance(error, _DENIALS):
            advice = f"Check the user and password in {variable('redis')}. docs/redis.md lists the rights it needs."
        case MasterNotFoundError():
            advice = f"Check the Sentinels' addresses, their password and the primary's name in {variable('redis')}."
        case ShardsApartError():
            advice = "Restore every shard from backups that were taken together, or import an export."
        case exceptions.ConnectionError() | exceptions.TimeoutError():
            advice = f"Start it (`hybridcf dev` runs one), or correct {variable('redis')}."
        case exceptions.ReadOnlyError() | exceptions.MasterDownError():
            advice = f"It is a replica. Point {variable('redis')} at the primary."
        case exceptions.ClusterCrossSlotError() | exceptions.AskError():
            advice = f"It is a node of a cluster. Begin {variable('redis')} with redis+cluster://."
        case _ if "cluster support disabled" in str(error):
            advice = f"It is no cluster. Take +cluster out of {variable('redis')}."
        case _ if is_outage(error):
            advice = "Try again when that is mended."
        case _:
            advice = f"Waiting would not help. Check that only workers write the keys {settings.namespace}:*."
    url = urlsplit(settings.redis)
    address = url.netloc.rpartition("@")[2] or url.path
    return StoreError(f"Cannot use Redis at {address}: {str(error).rstrip('.')}. {advice}")


@contextmanager
def explained(settings: Settings) -> Iterator[None]:
    """Raises any error of Redis as the line that `explain` gives."""
    try:
        yield
    except RedisError as error:
        raise explain(settings, error) from error
