"""Reads the records exactly as one compaction left them, whatever is being written meanwhile."""

from collections import defaultdict
from collections.abc import Iterable

from worker.store.errors import InterruptedReadError, SnapshotGoneError
from worker.store.head import Head, number
from worker.store.journal import Store
from worker.store.parts import Part, for_each

Fields = dict[bytes, bytes]


class Snapshot:
    """The records as of `head.compacted`. Raises `SnapshotGoneError` once a part no longer holds them.

    Inside `Store.reading` they are kept, unless a shard goes back in time.
    """

    def __init__(self, store: Store, head: Head) -> None:
        self._store = store
        self._generation = head.generation
        self._scanners: dict[int, _Scanner] = {}

    async def table(self, name: str) -> Fields:
        whole, *others = await for_each(range(self._store.keys.n_parts), lambda part: self._scan(part, name))
        while others:
            whole |= others.pop()
        return whole

    async def bucket(self, table: str, bucket: int) -> Fields:
        """One of the `N_BUCKETS` pieces of a table in `BUCKETED`."""
        return await self._scan(*self._store.keys.place_of_bucket(table, bucket))

    async def get(self, table: str, fields: Iterable[bytes]) -> Fields:
        """The values of those fields that exist."""
        return await read_fields(self._store, table, fields, self._generation)

    async def _scan(self, part: int, name: str) -> Fields:
        if part not in self._scanners:
            self._scanners[part] = _Scanner(Part(self._store, part), self._generation)
        while True:
            try:
                return await self._scanners[part].scan(name)
            except InterruptedReadError:
                self._scanners[part] = _Scanner(Part(self._store, part), self._generation)


class _Scanner:
    """Reads a part's hashes as they are, and then puts back the former values of what later generations changed."""

    def __init__(self, part: Part, generation: int) -> None:
        self._part = part
        self._generation = generation
        self._circumstances: tuple[bytes, int] | None = None
        self._former: defaultdict[str, Fields] = defaultdict(dict)
        self._generations_read: set[int] = set()

    async def scan(self, name: str) -> Fields:
        fields: Fields = {}
        async for page in self._part.pages(name):
            self._check()
            fields |= page
        await self._read_former_values()
        for field, value in self._former[name].items():
            if value:
                fields[field] = value
            else:
                fields.pop(field, None)
        return fields

    async def _read_former_values(self) -> None:
        state = self._part.state
        for later in state.after(self._generation):
            if later not in self._generations_read:
                async for page in self._part.former_pages(later):
                    self._check()
                    for name, field, value in page:
                        self._former[name].setdefault(field, value)
        self._generations_read.update(state.ids)

    def _check(self) -> None:
        """An undoing or a failover can take away the former value of something that has been read."""
        _require_held(self._part, self._generation)
        circumstances = self._part.server, self._part.state.last_undoing
        if self._circumstances not in (None, circumstances):
            raise InterruptedReadError("A part went back while it was read")
        self._circumstances = circumstances


async def fetch(store: Store, table: str, fields: Iterable[bytes], at_least: int = 0) -> tuple[Fields, Head]:
    """The values of those fields that exist, and the head of the compaction that they are from.

    That is the head which the store read last, unless it is outdated or is compacted up to less than `at_least`.
    """
    wanted = list(fields)
    head = store.last_head
    if head is not None and number(head.compacted) >= at_least:
        try:
            return await read_fields(store, table, wanted, head.generation), head
        except SnapshotGoneError:
            pass
    if (head := await store.head()) is None:
        raise SnapshotGoneError("Redis has been emptied")
    return await read_fields(store, table, wanted, head.generation), head


async def read_fields(store: Store, table: str, fields: Iterable[bytes], generation: int | None) -> Fields:
    """The fields that exist in that generation or, with None, in whatever has been written last."""
    places: defaultdict[int, list[tuple[str, bytes]]] = defaultdict(list)
    for field in fields:
        part_number, name = store.keys.place(table, field)
        places[part_number].append((name, field))
    found: Fields = {}

    async def read_part(part_number: int) -> None:
        part, unread = Part(store, part_number), places[part_number]
        later: list[int] = []
        while unread:
            values = await part.read(unread, without=later)
            if generation is not None:
                _require_held(part, generation)
                if later != part.state.after(generation):
                    later = part.state.after(generation)
                    continue
            found.update((field, value) for (_, field), value in zip(unread, values, strict=False) if value)
            del unread[: len(values)]

    await for_each(list(places), read_part)
    return found


def _require_held(part: Part, generation: int) -> None:
    if generation not in part.state.ids:
        raise SnapshotGoneError(f"{part.state_key} does not hold the compaction that was being read")
