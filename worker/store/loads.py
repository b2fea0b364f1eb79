"""Each worker's load, so that any of them can show the whole system's."""

import contextlib
from collections.abc import Container

import msgspec

from worker.monitoring.load import Load
from worker.store.errors import as_text
from worker.store.journal import LEASE_S, Store


async def exchange_loads(store: Store, worker_id: str, own: Load, live: Container[str]) -> dict[str, Load]:
    """Stores this worker's load, and returns those of the other live workers. Any other entry is deleted."""
    key = store.keys.loads
    await store.redis.hset(key, worker_id, msgspec.json.encode(own))
    await store.redis.expire(key, LEASE_S)
    others = {}
    for field, text in (await store.redis.hgetall(key)).items():
        if as_text(field) not in live:
            await store.redis.hdel(key, field)
        elif as_text(field) != worker_id:
            with contextlib.suppress(msgspec.DecodeError, UnicodeError):
                others[as_text(field)] = msgspec.json.decode(text, type=Load)
    return others
