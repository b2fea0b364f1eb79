"""Reads sleepers' records: those that are stored, and those that still wait in memory for a compaction."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Iterator, Mapping
from itertools import islice

from hybridcf.persistence.records import SLEEPERS
from hybridcf.sleep.people import Fetched, NotFetchedError, records_of
from hybridcf.state.memory.unstored import SleeperRecords
from worker.replica.follower import Replica
from worker.replica.loading import checked_sleepers
from worker.replica.local_state import LocalState
from worker.runtime.pacing import Pacer
from worker.store import Head, Store, number
from worker.store.errors import SnapshotGoneError
from worker.store.keys import N_BUCKETS
from worker.store.snapshot import Snapshot, fetch

_RECORDS_PER_STEP = 200
_CATCH_UP_S = 10.0

Choose = Callable[[Iterable[bytes]], Iterable[str]]  # one of `hybridcf.sleep.selecting`


class Selection:
    """The present records of the sleepers who pass a test."""

    def __init__(self, choose: Choose) -> None:
        self.records: dict[str, bytes] = {}
        self._choose = choose
        self._moved: set[str] = set()

    def note_moves(self, records: SleeperRecords) -> None:
        for user_id in records:
            self.records.pop(user_id, None)
        self._moved -= records.keys()
        self.note_scanned({user_id: record for user_id, record in records.items() if record is not None})
        self._moved |= records.keys()

    def note_scanned(self, records: Mapping[str, bytes]) -> None:
        """What a move has said of an id is never older than what a scan finds."""
        current = {user_id: record for user_id, record in records.items() if user_id not in self._moved}
        self.records |= {user_id: current[user_id] for user_id in self._choose(current.values())}


class SleeperReader:
    def __init__(self, store: Store, replica: Replica, pacer: Pacer) -> None:
        self._store = store
        self._replica = replica
        self._pacer = pacer
        self._wanted: set[str] = set()
        self._next_read: asyncio.Task[Fetched] | None = None
        self._reading = asyncio.Lock()

    async def fetch(self, user_ids: Iterable[str], earlier: Fetched) -> Fetched:
        """Adds these users to what was fetched earlier. Calls that come while Redis is being read share one read."""
        self._wanted.update(user_ids)
        if self._next_read is None:
            self._next_read = asyncio.create_task(self._read_wanted())
            # The error goes to all who wait, and there may be none left.
            self._next_read.add_done_callback(lambda read: read.cancelled() or read.exception())
        fetched = await asyncio.shield(self._next_read)
        is_same_entry = fetched.entry_number == earlier.entry_number
        return Fetched({**earlier.records, **fetched.records}, fetched.entry_number) if is_same_entry else fetched

    async def records(self, user_ids: Collection[str]) -> dict[str, bytes]:
        """The record of each of these users who is asleep in the local state, as that is when the call returns."""
        fetched = Fetched()
        while True:
            try:
                return records_of(self._replica.engine.state, user_ids, fetched)
            except NotFetchedError as error:
                fetched = await self.fetch(error.user_ids, fetched)

    async def scan(self) -> AsyncIterator[dict[str, bytes]]:
        """A few records at a time, among them those of all who sleep from the start of the scan to its end."""
        local = self._replica.local
        if not local.engine.state.sleepers.has_any:
            return
        unstored = local.engine.state.unstored.sleeper_records()
        async for records in self._in_steps({user_id: record for user_id, record in unstored.items() if record}):
            yield records
        for bucket in range(N_BUCKETS):
            stored = await self._bucket(local, bucket)
            async for records in self._in_steps({each: stored[each] for each in stored if each not in unstored}):
                yield records

    @contextlib.asynccontextmanager
    async def selection(self, choose: Choose, on_step: Callable[[], None] = lambda: None) -> AsyncIterator[Selection]:
        """Scans all sleepers, and then keeps the selection up to date with the local state."""
        with self.watching(choose) as selection:
            async for records in self.scan():
                selection.note_scanned(records)
                on_step()
            yield selection

    @contextlib.contextmanager
    def watching(self, choose: Choose) -> Iterator[Selection]:
        """An empty selection that follows those who wake or fall asleep."""
        selection, watchers = Selection(choose), self._replica.engine.state.unstored.watchers
        watchers.append(selection.note_moves)
        try:
            yield selection
        finally:
            watchers.remove(selection.note_moves)

    async def _read_wanted(self) -> Fetched:
        async with self._reading:
            user_ids, self._wanted, self._next_read = self._wanted, set(), None
            local = self._replica.local
            at_least = local.engine.state.unstored.stored_until
            fields, head = await fetch(self._store, SLEEPERS, [each.encode() for each in user_ids], at_least)
        await self._meet(local, head, at_least)
        return Fetched(dict.fromkeys(user_ids) | checked_sleepers(self._store, fields), number(head.compacted))

    async def _bucket(self, local: LocalState, bucket: int) -> dict[str, bytes]:
        """A scan is too long to hold up compactions, so a bucket that one of them overtakes is read again."""
        gone_generation = None
        while True:
            at_least = local.engine.state.unstored.stored_until
            if (head := await self._store.head()) is None:
                raise SnapshotGoneError("Redis has been emptied")
            try:
                fields = await Snapshot(self._store, head).bucket(SLEEPERS, bucket)
            except SnapshotGoneError:
                if head.generation == gone_generation:
                    raise
                gone_generation = head.generation
            else:
                await self._meet(local, head, at_least)
                return checked_sleepers(self._store, fields)

    async def _meet(self, local: LocalState, head: Head, at_least: int) -> None:
        """Records that were read with this head can be used once the local state has come as far as they have."""
        compacted = number(head.compacted)
        if compacted < at_least and local is self._replica.local:
            self._replica.request_reload()  # Redis has lost records that this worker has let go of.
        elif number(local.position) <= compacted:
            await self._replica.reach(head.compacted, _CATCH_UP_S)
        if not at_least <= compacted <= number(local.position) or local is not self._replica.local:
            raise SnapshotGoneError("The sleepers' records do not fit this worker's state")

    async def _in_steps(self, records: dict[str, bytes]) -> AsyncIterator[dict[str, bytes]]:
        unread = iter(records.items())
        while step := dict(islice(unread, _RECORDS_PER_STEP)):
            await self._pacer.pause()
            yield step
