"""The journal, the offsets that move with it, and the workers that follow it."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterable
from itertools import chain
from typing import NamedTuple, Self

import msgspec
from redis import RedisError

from worker.settings import Settings
from worker.store import entries, scripts
from worker.store.connection import connect
from worker.store.entries import Entry
from worker.store.head import Head, StoreError, as_text, new_token
from worker.store.keys import Keys

LEASE_S = 5
_HOLD_S = 2
_MIN_REDIS_VERSION = 7


class Stored(NamedTuple):
    """An entry as it is in the journal."""

    position: str
    after: str
    body: bytes


class Swap(NamedTuple):
    """A field to set together with an entry, only if it still has the expected value ("" for none)."""

    field: str
    expected: str
    new: str


class Census(NamedTuple):
    leader: str
    # The number of the entry that each live worker has applied.
    applied: dict[str, int]


class Store:
    """One namespace in Redis. Any method raises `RedisError` while Redis is away."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.keys = Keys(settings.namespace)
        self.redis = connect(settings)
        self._append = self.redis.register_script(scripts.APPEND)
        self._heartbeat = self.redis.register_script(scripts.HEARTBEAT)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.redis.aclose()

    async def head(self) -> Head | None:
        return Head.parse(await self.redis.hgetall(self.keys.head))

    async def open(self) -> Head:
        """Checks that a worker may use this Redis, and creates the namespace if it is new."""
        info = await self.redis.info()
        if int(str(info["redis_version"]).split(".")[0]) < _MIN_REDIS_VERSION:
            raise StoreError(f"Redis {info['redis_version']} is too old. Use Redis {_MIN_REDIS_VERSION} or later.")
        if (policy := info.get("maxmemory_policy", "")).startswith("allkeys"):
            raise StoreError(
                f"Redis's maxmemory-policy is {policy}, which would evict stored ratings. Set it to noeviction."
            )
        while (head := await self.head()) is None:
            fields = msgspec.structs.asdict(Head.new(self.settings))
            await self.redis.eval(scripts.CREATE, 1, self.keys.head, *chain(*fields.items()))
        head.check_scale(self.settings)
        return head

    async def append(self, entry: Entry, *, basis: str = "", key: str = "", swaps: Iterable[Swap] = ()) -> str | None:
        """Writes an entry and the swaps on `key` in one step. Returns its position, or None if it was refused.

        `basis` is the position of the state that the entry was derived from. It must be in Redis's history.
        """
        keys = [self.keys.head, self.keys.journal, key or self.keys.offsets]
        position = await self._append(keys, [new_token(), entries.encode(entry), basis, *chain(*swaps)])
        return None if position is None else str(position.decode())

    async def append_events(self, entry: Entry, read_from: dict[str, int]) -> str | None:
        """Stores a batch and its offsets, only if the stored offsets are those that it was read from.

        That comparison makes a retry harmless and fences a partition's former owner.
        """
        swaps = [Swap(field, str(read_from.get(field, "")), str(offset)) for field, offset in entry.offsets.items()]
        return await self.append(entry, swaps=swaps)

    async def offsets(self) -> dict[str, int]:
        return {field: int(offset) for field, offset in as_text(await self.redis.hgetall(self.keys.offsets)).items()}

    async def read(self, after: str, wait_ms: int | None = None) -> list[Stored]:
        streams = await self.redis.xread({self.keys.journal: after}, count=16, block=wait_ms)
        return [
            Stored(position.decode(), fields[b"after"].decode(), fields[b"body"])
            for _, found in streams or ()
            for position, fields in found
        ]

    async def table(self, name: str) -> dict[bytes, bytes]:
        fields: dict[bytes, bytes] = {}
        cursor = None
        while cursor != 0:
            cursor, found = await self.redis.hscan(self.keys.named(name), cursor or 0, count=500)
            fields |= found
        return fields

    async def trim(self, folded: str) -> None:
        await self.redis.eval(scripts.TRIM, 2, self.keys.head, self.keys.journal, folded)

    async def census(self, worker_id: str = "", applied: int = 0, *, bid: bool = False) -> Census:
        """The live workers. With an id it is also that worker's heartbeat. A bid takes or renews the lease."""
        arguments = [worker_id, applied, LEASE_S * 1000, int(bid)]
        reply = await self._heartbeat([self.keys.workers, self.keys.lease], arguments)
        leader, *rest = (word.decode() for word in reply)
        return Census(leader, dict(zip(rest[::2], map(int, rest[1::2]), strict=True)))

    async def leave(self, worker_id: str) -> None:
        await self.redis.eval(scripts.LEAVE, 2, self.keys.workers, self.keys.lease, worker_id)

    async def is_being_read(self) -> bool:
        return bool(await self.redis.exists(self.keys.reading))

    @contextlib.asynccontextmanager
    async def reading(self) -> AsyncIterator[None]:
        """Asks the leader to put off folding and trimming. It spares a reader retries; nothing depends on it."""
        finished = asyncio.Event()

        async def hold() -> None:
            with contextlib.suppress(RedisError):
                while not finished.is_set():
                    await self.redis.eval(scripts.HOLD, 1, self.keys.reading, _HOLD_S * 1000)
                    with contextlib.suppress(TimeoutError):
                        await asyncio.wait_for(finished.wait(), _HOLD_S / 8)
                await self.redis.delete(self.keys.reading)

        holding = asyncio.create_task(hold())
        try:
            yield
        finally:
            finished.set()
            await holding
