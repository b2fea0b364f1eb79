"""A part: the hashes of records that share a hash tag, and so always move, and go back in time, together.

A single Redis has one part. Each compaction makes a new generation of every part. It writes in place, in short steps,
and keeps each field's former value in the hash `former:GENERATION`. So an earlier generation can still be read, or
be brought back, until it is retired.
"""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

import msgpack
import msgspec

from worker.store import scripts
from worker.store.errors import DamageError, InterruptedReadError
from worker.store.head import new_token
from worker.store.journal import Store

Subject = TypeVar("Subject")
Result = TypeVar("Result")

# A chunk holds up the worker's loop for one copy, and Redis for one short script.
CHUNK_BYTES = 1 << 18
CHUNK_WRITES = 2000  # Lua passes no more than 8,000 arguments to a command.
_FIELDS_PER_READ = 1000
_PARTS_AT_ONCE = 8
_ADVICE = "It cannot be set aside. Restore Redis from a backup."


class OvertakenError(Exception):
    """Another worker has changed the part since it was read, or it has gone back in time."""


class Generation(NamedTuple):
    id: int
    completed_at: float


class PartState(msgspec.Struct, frozen=True):
    # Oldest first. Generation 0 is whatever was there before the first compaction of format 2.
    complete: tuple[Generation, ...] = (Generation(0, 0.0),)
    # The one that is being written or undone, or 0.
    unfinished: int = 0
    # Tokens: the first changes with every write, the second whenever a generation has been undone.
    stamp: int = 0
    last_undoing: int = 0

    @property
    def ids(self) -> list[int]:
        return [generation.id for generation in self.complete]

    def after(self, generation: int) -> list[int]:
        """The generations that came after a complete one, oldest first."""
        later = self.ids[self.ids.index(generation) + 1 :]
        return [*later, self.unfinished] if self.unfinished else later


class Chunk(NamedTuple):
    """Writes to one part, as the script reads them. An empty value is a deletion."""

    part: int
    names: list[str]
    packed: bytes  # MessagePack: for each hash its name, its fields and their values

    @classmethod
    def of(cls, part: int, by_name: Mapping[str, Mapping[bytes, bytes]]) -> "Chunk":
        """Requires: no hash has more than `CHUNK_WRITES`."""
        hashes = [(name, list(fields), list(fields.values())) for name, fields in by_name.items()]
        return cls(part, list(by_name), msgpack.packb(hashes, use_bin_type=False))  # Redis's Lua lacks that type.


class Part:
    """`state` is what the latest read or write found. A write is refused unless that is still the stored state."""

    def __init__(self, store: Store, number: int) -> None:
        self.number = number
        self.state = PartState()
        # The Redis process that served the latest page.
        self.server = b""
        self._store = store
        self._prefix = store.keys.part_prefixes[number]
        self.state_key = self._prefix + "generations"
        self._stored_state = b""

    async def read_state(self) -> None:
        self._take(await self._store.redis.get(self.state_key) or b"")

    async def pages(self, name: str) -> AsyncIterator[dict[bytes, bytes]]:
        """A hash, a little at a time. A field can come twice."""
        cursor = None
        while cursor != b"0":
            server_before = self.server
            keys = [self.state_key, self._prefix + name]
            state, self.server, following, found = await self._store.run(scripts.SCAN, keys, cursor or 0)
            if cursor is not None and self.server != server_before:
                raise InterruptedReadError("A key moved to another server while it was read")
            self._take(state)
            cursor = following
            yield dict(zip(found[::2], found[1::2], strict=True))

    async def former_pages(self, generation: int) -> AsyncIterator[list[tuple[str, bytes, bytes]]]:
        """The name, field and former value of what a generation has changed. An empty value means there was none."""
        async for page in self.pages(_former(generation)):
            places = (place.split(b" ", 1) for place in page)
            yield [(name.decode(), field, value) for (name, field), value in zip(places, page.values(), strict=True)]

    async def read(self, places: Sequence[tuple[str, bytes]], without: Sequence[int] = ()) -> list[bytes]:
        """The values of the first few (name, field), as they would be `without` those generations."""
        places = places[:_FIELDS_PER_READ]
        names = [*map(_former, without), *{name for name, _ in places}]
        packed = msgpack.packb(places, use_bin_type=False)
        state, values = await self._store.run(scripts.READ, self._keys(names), len(without), packed)
        self._take(state)
        return list(values)

    async def write(self, generation: int, chunk: Chunk) -> None:
        state = msgspec.structs.replace(self.state, unfinished=generation)
        await self._change(scripts.WRITE, state, [_former(generation), *chunk.names], chunk.packed)

    async def complete(self, generation: Generation) -> None:
        state = msgspec.structs.replace(self.state, complete=(*self.state.complete, generation), unfinished=0)
        await self._change(scripts.DISCARD, state)

    async def undo_after(self, generation: int) -> None:
        """Brings back a complete generation. If this is cut short, it can be done again."""
        for undone in reversed(self.state.after(generation)):
            complete = tuple(each for each in self.state.complete if each.id != undone)
            state = msgspec.structs.replace(self.state, complete=complete, unfinished=undone)
            # Another object reads, so that what it finds does not replace the state which fences these writes.
            async for page in Part(self._store, self.number).former_pages(undone):
                for first in range(0, len(page), CHUNK_WRITES):
                    by_name: defaultdict[str, dict[bytes, bytes]] = defaultdict(dict)
                    for name, field, value in page[first : first + CHUNK_WRITES]:
                        by_name[name][field] = value
                    chunk = Chunk.of(self.number, by_name)
                    await self._change(scripts.RESTORE, state, chunk.names, chunk.packed)
            state = msgspec.structs.replace(state, unfinished=0, last_undoing=new_token())
            await self._change(scripts.DISCARD, state, [_former(undone)])

    async def retire(self, live: int, before: float) -> None:
        """Forgets the generations that were replaced before that time, and are older than the live one."""
        held = self.state.complete
        replacements = [each for each in held[1 : self.state.ids.index(live) + 1] if each.completed_at <= before]
        if replacements:
            oldest = held.index(replacements[-1])
            names = [_former(each.id) for each in held[1 : oldest + 1]]
            await self._change(scripts.DISCARD, msgspec.structs.replace(self.state, complete=held[oldest:]), names)

    async def _change(self, script: str, state: PartState, names: Iterable[str] = (), *arguments: object) -> None:
        state = msgspec.structs.replace(state, stamp=new_token())
        stored = msgspec.json.encode(state)
        if not await self._store.run(script, self._keys(names), self._stored_state, stored, *arguments):
            raise OvertakenError
        self.state = state
        self._stored_state = stored

    def _keys(self, names: Iterable[str]) -> list[str]:
        return [self.state_key, *(self._prefix + name for name in names)]

    def _take(self, stored: bytes) -> None:
        if stored != self._stored_state:
            try:
                self.state = msgspec.json.decode(stored or b"{}", type=PartState)
            except (msgspec.DecodeError, UnicodeError):
                raise self.damage("it cannot be read") from None
            self._stored_state = stored

    def damage(self, reason: str) -> DamageError:
        return DamageError(self.state_key, "complete", reason, _ADVICE)


async def read_parts(store: Store) -> list[Part]:
    parts = [Part(store, number) for number in range(store.keys.n_parts)]
    await for_each(parts, Part.read_state)
    return parts


async def for_each(subjects: Sequence[Subject], work: Callable[[Subject], Awaitable[Result]]) -> list[Result]:
    """Works on a few parts at once. When it raises, none of the work is still going on."""
    if len(subjects) == 1:  # A task of its own would cost a sleeper's request several turns of the loop.
        return [await work(subjects[0])]
    results = []
    for first in range(0, len(subjects), _PARTS_AT_ONCE):
        some = subjects[first : first + _PARTS_AT_ONCE]
        for outcome in await asyncio.gather(*map(work, some), return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome
            results.append(outcome)
    return results


def _former(generation: int) -> str:
    return f"former:{generation}"
