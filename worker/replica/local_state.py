"""The state in this worker's memory, and how a journal entry changes it."""

import asyncio
import logging
from collections.abc import Callable, Iterable
from itertools import chain

from hybridcf.changes import Change, EventBatch, SharedWeights
from hybridcf.engine import Engine
from hybridcf.errors import HybridcfError
from hybridcf.persistence.records import Records
from worker.runtime.pacing import Pacer
from worker.settings import Settings
from worker.store import Head, entries, number
from worker.store.journal import Stored

log = logging.getLogger(__name__)

Observer = Callable[[Engine, EventBatch], None]


class DivergedError(Exception):
    """The journal does not continue from this state: Redis has gone back in time, or has trimmed past it."""


class LocalState:
    """An engine, and how far into the journal and into Kafka it reflects."""

    def __init__(self, settings: Settings, head: Head, tables: dict[str, dict[bytes, bytes]]) -> None:
        self.engine = Engine(
            rating_range=head.rating_range,
            require_catalogue=settings.require_catalogue,
            tune_window=settings.tune_window or None,
            erasure_key=bytes.fromhex(head.erasure_key),
            events=settings.event_names,
        )
        self.records = Records(self.engine)
        self.records.load(tables, head.n_indices)
        self.loaded_from = head
        self.position = head.compacted
        self._unstored = self.engine.state.unstored
        self._unstored.entry_number = self._unstored.stored_until = number(head.compacted)
        self.offsets: dict[str, int] = dict(head.compacted_offsets)
        self.n_events = 0
        # The number of the entry up to which this state knows the journal to be compacted.
        self.compacted_until = number(head.compacted)
        # What has changed since then, kept until a compaction succeeds. Only its child iterates them.
        self._changed_records: list[Iterable[tuple[str, bytes]]] = []
        self._changed_profiles: list[Iterable[int]] = []
        # The number of the latest entry that held more than the rows of a sweep.
        self._last_news = 0
        self.engine.take_changed_profiles()
        # Held while an entry is half applied.
        self.whole = asyncio.Lock()

    async def apply(self, stored: Stored, pacer: Pacer, observe: Observer | None = None) -> entries.Entry:
        """Applies an entry in short steps. `observe` sees each batch of events before the engine does."""
        if stored.after != self.position:
            raise DivergedError
        entry = stored.decode()
        steps = [step for change in entry.changes for step in change.steps()]
        async with self.whole:
            self.position = stored.position
            self._unstored.entry_number = number(stored.position)
            for step in steps:
                if len(steps) > 1:
                    await pacer.pause()
                if await self._apply_step(step, observe):
                    self._last_news = number(stored.position)
            self.offsets |= entry.offsets
        return entry

    def take_newer_weights(self, weights: SharedWeights) -> None:
        try:
            if weights.version > self.engine.weights(weights.model).version:
                self.engine.apply(weights)
        except HybridcfError as error:
            log.warning(
                "Version %d of %s's weights does not fit this release: %s", weights.version, weights.model, error
            )

    @property
    def has_uncompacted_news(self) -> bool:
        """Whether more than the rows of a sweep has come since the last compaction."""
        return self._last_news > self.compacted_until

    def note_compacted(self, entry_number: int) -> None:
        """Drops what is only kept until some worker's compaction reflects it. This state may be behind that entry."""
        reached = min(entry_number, number(self.position) - self.whole.locked())
        if reached > self._unstored.stored_until:
            self._unstored.drop_until(reached)
            self.compacted_until = max(self.compacted_until, reached)

    def begin_compaction(self) -> None:
        """Adds what has changed by now to `changed_records` and `changed_profiles`. The caller holds `whole`."""
        self._changed_records.append(self.records.take_changed())
        self._changed_profiles.append(self.engine.take_changed_profiles())

    def changed_records(self) -> Iterable[tuple[str, bytes]]:
        """The tables and fields to write. This is slow and works once, so it is for a forked child."""
        first, *later = self._changed_records
        return sorted(set(chain(first, *later))) if later else first

    def changed_profiles(self) -> set[int]:
        """The indices of the users whose profiles to write."""
        return set(map(int, chain(*self._changed_profiles)))

    def end_compaction(self, entry_number: int) -> None:
        """Forgets the changes, now that Redis's records reflect that entry."""
        self.compacted_until = entry_number
        self._changed_records = []
        self._changed_profiles = []

    async def _apply_step(self, change: Change, observe: Observer | None) -> bool:
        """Returns whether the change is news."""
        if isinstance(change, SharedWeights):
            self.take_newer_weights(change)
            return True
        if isinstance(change, EventBatch):
            # Copying a large table takes a while, so a thread does it, and requests read the old one meanwhile.
            for enlargement in self.engine.enlargements(change):
                await asyncio.to_thread(enlargement.copy)
                enlargement.finish()
            if observe is not None:
                observe(self.engine, change)
            self.n_events += change.n_events
        return self.engine.apply(change)
