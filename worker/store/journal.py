"""The journal, the offsets that move with it, and the workers that follow it."""

import asyncio
import contextlib
import functools
import hashlib
import time
import zlib
from collections.abc import AsyncIterator, Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple, Self

from redis import RedisError
from redis.exceptions import ClusterCrossSlotError, NoPermissionError, NoScriptError

from worker.settings import Settings
from worker.store import entries, scripts
from worker.store.clients import connect
from worker.store.entries import Entry
from worker.store.errors import StoreError, as_text, damage_named
from worker.store.head import Head, new_token, require_readable
from worker.store.keys import Keys

LEASE_S = 5
_HOLD_S = 2
# Losing its snapshot costs a reader all its work, so that outlasts a longer silence.
_KEEP_SNAPSHOTS_S = 30
_MIN_REDIS_VERSION = 7


class Stored(NamedTuple):
    """An entry as it is in the journal `key`."""

    key: str
    position: str
    fields: dict[bytes, bytes]

    @property
    def after(self) -> str:
        """The position of the entry before this one."""
        with damage_named(self.key, self.position):
            if not (previous := self.fields.get(b"after") or self.fields.get(b"follows")):
                raise ValueError("it names no entry before it")
            return previous.decode()

    def decode(self) -> Entry:
        """Raises `StoreError` if the entry is damaged, or begins a format that this release does not read."""
        body = self.fields.get(b"body", b"")
        with damage_named(self.key, self.position):
            require_readable(int(self.fields.get(b"format", 1)))
            if b"crc32" in self.fields and int(self.fields[b"crc32"]) != zlib.crc32(body):
                raise ValueError("its checksum is wrong")
            return entries.decode(body)


class Swap(NamedTuple):
    """A field to set together with an entry, only if it still has the expected value ("" for none)."""

    field: str
    expected: str
    new: str


class Census(NamedTuple):
    leader: str
    # The number of the entry that each live worker has applied.
    applied: dict[str, int]
    # The newest format that all of them read.
    common_format: int


class Memory(NamedTuple):
    """Redis's memory, in bytes. A limit of 0 is none."""

    used: int
    limit: int


@functools.cache
def _digest(script: str) -> str:
    return hashlib.sha1(script.encode(), usedforsecurity=False).hexdigest()


class Store:
    """One namespace in Redis. Any method can raise `RedisError`, and `is_outage` tells whether that can pass."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.keys = Keys(settings)
        # Only this package uses the client itself.
        self.redis = connect(settings)
        # The head as it was last read, which each heartbeat does.
        self.last_head: Head | None = None
        self._census_failing_since: float | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.redis.aclose()

    async def run(self, script: str, keys: Sequence[str], *arguments: object) -> Any:
        try:
            return await self.redis.evalsha(_digest(script), len(keys), *keys, *arguments)
        except NoScriptError:
            # Unlike SCRIPT LOAD, this needs only the one node of a cluster that holds the keys.
            return await self.redis.eval(script, len(keys), *keys, *arguments)

    async def head(self) -> Head | None:
        self.last_head = Head.parse(self.keys.head, await self.redis.hgetall(self.keys.head))
        return self.last_head

    @property
    def format(self) -> int:
        """The format that the head had when it was last read, or 1 if there was none.

        Redis can go back in time meanwhile, so an entry that needs a format also says so to `append`.
        """
        return 1 if self.last_head is None else self.last_head.format

    async def raise_format(self) -> bool:
        """Moves the namespace to the newest format in one step, only if every live worker reads that format."""
        keys = [self.keys.head, self.keys.journal, self.keys.workers]
        return bool(await self.run(scripts.RAISE_FORMAT, keys, new_token(), entries.encode(Entry([]))))

    async def open(self) -> Head:
        """Checks that a worker may use this Redis, and creates the namespace if it is new."""
        await self._check_server()
        while (head := await self.head()) is None:
            await self.run(scripts.CREATE, [self.keys.head], *Head.new(self.settings).stored())
        head.check_scale(self.settings)
        return head

    async def _check_server(self) -> None:
        try:
            servers = await self.redis.info_of_primaries()
        except NoPermissionError:
            raise StoreError(
                "The Redis user may not run INFO, by which a worker checks that Redis will not evict stored ratings. "
                "Add +info to the user's ACL."
            ) from None
        for info in servers:
            if int(str(info["redis_version"]).split(".")[0]) < _MIN_REDIS_VERSION:
                raise StoreError(f"Redis {info['redis_version']} is too old. Use Redis {_MIN_REDIS_VERSION} or later.")
            if (policy := info.get("maxmemory_policy", "")).startswith("allkeys"):
                raise StoreError(
                    f"Redis's maxmemory-policy is {policy}, which would evict stored ratings. Set it to noeviction."
                )
            if info.get("cluster_enabled") and self.settings.redis_kind != "cluster":
                raise ClusterCrossSlotError("it runs in cluster mode")

    async def memory(self) -> Memory:
        """On a cluster, that of the shard which is nearest to its limit, or else of the largest."""
        servers = await self.redis.info_of_primaries("memory")
        shards = [Memory(info["used_memory"], info.get("maxmemory", 0)) for info in servers]
        return max(shards, key=lambda shard: (shard.limit and shard.used / shard.limit, shard.used))

    async def append(
        self, entry: Entry, *, basis: str = "", key: str = "", swaps: Iterable[Swap] = (), needs_format: int = 1
    ) -> str | None:
        """Writes an entry and the swaps on `key` in one step. Returns its position, or None if it was refused.

        `basis` is the position of the state that the entry was derived from. It must be in Redis's history.
        """
        keys = [self.keys.head, self.keys.journal, key or self.keys.offsets]
        body = entries.encode(entry)
        arguments = [new_token(), body, zlib.crc32(body), needs_format, basis, *chain(*swaps)]
        position = await self.run(scripts.APPEND, keys, *arguments)
        return None if position is None else as_text(position)

    async def append_events(
        self,
        entry: Entry,
        read_from: dict[str, int],
        needs_format: int = 1,
        basis: str = "",
        fences: Iterable[Swap] = (),
    ) -> str | None:
        """Stores a batch and its offsets, only if the stored offsets are those that it was read from.

        That comparison makes a retry harmless and fences a partition's former owner. `fences` are more swaps.
        """
        swaps = [Swap(field, str(read_from.get(field, "")), str(offset)) for field, offset in entry.offsets.items()]
        return await self.append(entry, basis=basis, swaps=[*swaps, *fences], needs_format=needs_format)

    async def offsets(self) -> dict[str, int]:
        offsets = {}
        for field, offset in (await self.redis.hgetall(self.keys.offsets)).items():
            with damage_named(self.keys.offsets, field):
                offsets[field.decode()] = int(offset)
        return offsets

    async def read(self, after: str, wait_ms: int | None = None) -> list[Stored]:
        key = self.keys.journal
        streams = await self.redis.xread({key: after}, count=16, block=wait_ms)
        return [Stored(key, position.decode(), fields) for _, found in streams or () for position, fields in found]

    async def read_all(self, after: str) -> AsyncIterator[Stored]:
        while found := await self.read(after):
            after = found[-1].position
            for stored in found:
                yield stored

    async def table(self, name: str) -> dict[bytes, bytes]:
        """A hash beside the head. Records are read through a `Snapshot`."""
        fields: dict[bytes, bytes] = {}
        cursor = None
        while cursor != 0:
            cursor, found = await self.redis.hscan(self.keys.named(name), cursor or 0, count=500)
            fields |= found
        return fields

    async def trim(self, compacted: str) -> None:
        while await self.run(scripts.TRIM, [self.keys.head, self.keys.journal], compacted):
            pass

    async def census(self, worker_id: str = "", applied: int = 0, *, bid: bool = False) -> Census:
        """The live workers. With an id it is also that worker's heartbeat. A bid takes or renews the lease."""
        keys = [self.keys.workers, self.keys.lease]
        arguments = [worker_id, applied, LEASE_S * 1000, int(bid)]
        try:
            leader, common_format, live = await self.run(scripts.HEARTBEAT, keys, *arguments)
        except RedisError:
            self._census_failing_since = self._census_failing_since or time.monotonic()
            raise
        self._census_failing_since = None
        by_worker = dict(zip(map(as_text, live[::2]), map(int, live[1::2]), strict=True))
        return Census(as_text(leader), by_worker, common_format)

    @property
    def away_s(self) -> float:
        """For how long every heartbeat has failed."""
        return time.monotonic() - self._census_failing_since if self._census_failing_since else 0.0

    async def leave(self, worker_id: str) -> None:
        await self.run(scripts.LEAVE, [self.keys.workers, self.keys.lease], worker_id)

    async def is_being_read(self) -> bool:
        return bool(await self.redis.exists(self.keys.reading))

    @contextlib.asynccontextmanager
    async def reading(self) -> AsyncIterator[None]:
        """Asks the leader to put off compacting and trimming, and to keep snapshots. That spares a reader retries."""
        keys, token, finished = [self.keys.reading, self.keys.readers], new_token(), asyncio.Event()
        hold = functools.partial(self.run, scripts.HOLD, keys, token, _HOLD_S, _KEEP_SNAPSHOTS_S)

        async def keep_holding() -> None:
            while not finished.is_set():
                with contextlib.suppress(RedisError):
                    await hold()
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(finished.wait(), _HOLD_S / 8)
            with contextlib.suppress(RedisError):
                await self.run(scripts.RELEASE, keys, token)

        with contextlib.suppress(RedisError):  # An export can be read from a replica.
            await hold()
        holding = asyncio.create_task(keep_holding())
        try:
            yield
        finally:
            finished.set()
            await holding
