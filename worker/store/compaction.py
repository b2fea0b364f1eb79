"""Writes a compaction as a new generation of every part, and keeps the parts and the head in agreement.

A generation counts only once the head names it. Whoever wants to change the parts reads their states, and then puts a
claim in the head. The claim stops any earlier writer from committing, and the states fence each write. So whatever
lies after the head's generation can be undone.
"""

import contextlib
import logging
import math
import time
from collections import defaultdict
from collections.abc import AsyncIterable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple, Self

import msgspec

from worker.store import scripts
from worker.store.errors import ShardsApartError
from worker.store.head import Head, new_token, number
from worker.store.journal import Store
from worker.store.keys import Keys
from worker.store.parts import CHUNK_BYTES, CHUNK_WRITES, Chunk, Generation, OvertakenError, Part, for_each, read_parts
from worker.store.snapshot import Snapshot, read_fields

log = logging.getLogger(__name__)

# How far back one shard of a cluster may go. By default, Redis promotes no replica that is over 160 s out of touch.
REWIND_S = 180.0
# A long read, such as an export, keeps former values for this long at most.
READING_S = 3600.0
# On a cluster each generation holds a copy of its head, from which the head can be rewound.
_HEAD_COPY = ("compacted-head", b"head")
_DIRECTORIES = {"user-ids": "user-index", "item-ids": "item-index"}
_IDS_PER_STEP = 5000


class Write(NamedTuple):
    """A field's new value, or None to delete it.

    Deleting an index from `user-ids` or `item-ids` also deletes what is stored under its id, which only Redis still
    knows, unless the id has come back under a new index.
    """

    table: str
    field: bytes
    value: bytes | None


class Extent(NamedTuple):
    """How far the records reach once the compaction is committed."""

    position: str
    offsets: dict[str, int]
    n_user_ids: int
    n_item_ids: int
    n_unlisted_users: int = 0


class Unlisted(NamedTuple):
    """Indices that have been deleted from a directory of ids."""

    directory: str
    indices: list[bytes]


class _Filling:
    """The writes that will make one chunk."""

    def __init__(self) -> None:
        self.by_name: defaultdict[str, dict[bytes, bytes]] = defaultdict(dict)
        self.n_writes = self.n_bytes = 0


def in_chunks(keys: Keys, writes: Iterable[Write]) -> Iterator[Chunk | Unlisted]:
    filling: defaultdict[int, _Filling] = defaultdict(_Filling)  # by part
    unlisted: dict[str, list[bytes]] = {directory: [] for directory in _DIRECTORIES}
    for table, field, value in writes:
        part, name = keys.place(table, field)
        chunk = filling[part]
        chunk.by_name[name][field] = value or b""
        chunk.n_writes += 1
        chunk.n_bytes += len(field) + len(value or b"")
        if chunk.n_writes == CHUNK_WRITES or chunk.n_bytes >= CHUNK_BYTES:
            yield Chunk.of(part, filling.pop(part).by_name)
        if value is None and table in unlisted:
            unlisted[table].append(field)
    yield from (Chunk.of(part, chunk.by_name) for part, chunk in filling.items())
    for directory, indices in unlisted.items():
        remaining = iter(indices)
        while some := list(islice(remaining, _IDS_PER_STEP)):
            yield Unlisted(directory, some)


class Rewrite:
    """One attempt at a new generation. Each step raises `OvertakenError` if the attempt can no longer succeed."""

    def __init__(self, store: Store, head: Head, parts: list[Part]) -> None:
        self.generation = new_token()
        self._store = store
        self._head = head
        self._parts = parts

    @classmethod
    async def begin(cls, store: Store, head: Head, position: str) -> Self:
        """Builds on the compaction in `head`. What is to be written reflects `position`."""
        parts = await read_parts(store)
        if any(head.generation not in part.state.ids for part in parts):
            raise OvertakenError
        rewrite = cls(store, head, parts)
        await rewrite.claim(position, undoing_after=head.generation)
        return rewrite

    async def claim(self, position: str, undoing_after: int) -> None:
        keys, head = self._store.keys, self._head
        arguments = [self.generation, head.generation, head.compacted, position]
        if not await self._store.run(scripts.CLAIM, [keys.head, keys.journal], *arguments):
            raise OvertakenError
        await for_each(self._parts, lambda part: part.undo_after(undoing_after))

    async def write(self, chunk: Chunk | Unlisted) -> None:
        """A write that would leave its field as it is goes no further than the script."""
        if isinstance(chunk, Chunk):
            await self._parts[chunk.part].write(self.generation, chunk)
        else:
            await self.write_all(await self._left_behind(chunk))

    async def write_all(self, writes: Iterable[Write]) -> None:
        for chunk in in_chunks(self._store.keys, writes):
            await self.write(chunk)

    async def complete(self, head: Head) -> None:
        """Ends the writing. `head` describes what has been written."""
        if len(self._parts) > 1:
            await self.write_all([Write(*_HEAD_COPY, msgspec.json.encode(head))])
        generation = Generation(self.generation, round(time.time(), 3))
        await for_each(self._parts, lambda part: part.complete(generation))

    async def commit(self, extent: Extent) -> None:
        changes = {
            "generation": self.generation,
            "compacted": extent.position,
            "compacted_offsets": extent.offsets,
            "n_user_ids": extent.n_user_ids,
            "n_item_ids": extent.n_item_ids,
            "n_unlisted_users": extent.n_unlisted_users,
        }
        head = msgspec.structs.replace(self._head, **changes)
        await self.complete(head)
        keys = [self._store.keys.head, self._store.keys.journal]
        if not await self._store.run(scripts.COMMIT, keys, self.generation, extent.position, *head.stored(changes)):
            raise OvertakenError

    async def begin_history(self, head: Head, offsets: dict[str, int], journal: str, unless_after: str = "") -> None:
        """Replaces the head, the offsets and the journal, the last by the stream `journal` if that exists.

        With `unless_after`, it is refused if anything has been added to the journal after that position.
        """
        keys = self._store.keys
        arguments = [self.generation, unless_after, len(offsets), *chain(*offsets.items()), *head.stored()]
        if not await self._store.run(scripts.NEW_HISTORY, [keys.head, keys.journal, keys.offsets, journal], *arguments):
            raise OvertakenError

    async def _left_behind(self, unlisted: Unlisted) -> list[Write]:
        ids = await read_fields(self._store, unlisted.directory, unlisted.indices, self._head.generation)
        index_table = _DIRECTORIES[unlisted.directory]
        latest = await read_fields(self._store, index_table, ids.values(), None)
        tables = (index_table, "profiles") if index_table == "user-index" else (index_table,)
        return [
            Write(table, gone, None) for index, gone in ids.items() if latest.get(gone) == index for table in tables
        ]


async def write_and_commit(store: Store, head: Head, chunks: AsyncIterable[Chunk | Unlisted], extent: Extent) -> bool:
    """Returns False if another compaction came after `head`, or Redis has lost the position or some of the writes."""
    try:
        rewrite = await Rewrite.begin(store, head, extent.position)
        async for chunk in chunks:
            await rewrite.write(chunk)
        await rewrite.commit(extent)
    except OvertakenError:
        return False
    return True


async def tend(store: Store) -> None:
    """Retires the generations that nothing needs, or rewinds the namespace if a shard has gone back in time."""
    head = await store.head()
    parts = await read_parts(store)
    if head is None:
        return
    with contextlib.suppress(OvertakenError):
        if any(head.generation not in part.state.ids for part in parts):
            await _rewind(store, head, parts)
        elif any(part.state.ids[0] != head.generation for part in parts):
            before = await _needed_since(store)
            await for_each(parts, lambda part: part.retire(head.generation, before))


async def _needed_since(store: Store) -> float:
    """The earliest moment whose records may still be asked for. A single Redis goes back whole, and needs none."""
    if await store.redis.exists(store.keys.readers):
        return time.time() - READING_S
    return time.time() - REWIND_S if store.keys.n_parts > 1 else math.inf


async def _rewind(store: Store, head: Head, parts: Sequence[Part]) -> None:
    """Goes back to the newest generation that every part has. Workers then reload, and read the rest from Kafka."""
    if (latest := await store.head()) is None or latest.generation != head.generation:
        return
    if len(parts) == 1:
        raise parts[0].damage("it lacks the generation that the head names")
    shared = set.intersection(*(set(part.state.ids) for part in parts))
    if not shared:
        raise ShardsApartError(
            f"One shard has lost more than the last {REWIND_S:.0f} s, so the shards have no state in common"
        )
    generation = max(shared, key=parts[0].state.ids.index)
    rewrite = Rewrite(store, head, list(parts))
    await rewrite.claim(head.compacted, undoing_after=generation)
    table, field = _HEAD_COPY
    if copy := await Snapshot(store, msgspec.structs.replace(head, generation=generation)).get(table, [field]):
        former = msgspec.json.decode(copy[field], type=Head)
    else:
        former = Head(head.format, *head.rating_range, head.erasure_key, "0-0", "0-0", "0-0")
    start = f"{number(former.compacted)}-{new_token()}"
    rewound = msgspec.structs.replace(former, trimmed=start, compacted=start, last=start)
    await rewrite.begin_history(rewound, former.compacted_offsets, journal=store.keys.named("staged:nothing"))
    log.warning(
        "A shard of Redis has gone back in time. All now go back to journal entry %d, and the events after it are "
        "read from Kafka again.",
        number(start),
    )
