"""Keeps this worker within its memory. Whichever worker is short puts users to sleep, and all others follow."""

import asyncio
import logging
import math
import time

from hybridcf.changes import Sleep
from hybridcf.sleep.budget import least_recent
from hybridcf.tuning.window import DEFAULT_SIZE
from worker.monitoring import metrics
from worker.replica.follower import Replica
from worker.replica.gate import Gate
from worker.replica.local_state import LocalState
from worker.replica.sleepers import SleeperReader
from worker.runtime import budget
from worker.runtime.memory import uses_more_than
from worker.runtime.pacing import Pacer
from worker.settings import SettingsError, variable
from worker.store import Store
from worker.store.entries import Entry

log = logging.getLogger(__name__)

# Shares of the memory beyond the program's own. Sleep frees the first beyond what it must. Records that wait in memory
# bring on a compaction at the second, and hold up ingest at the third.
SLACK_SHARE, COMPACT_SHARE, WAIT_SHARE = 0.03, 0.05, 0.1
MOST_IN_AN_ENTRY = 10_000  # users
# A look reads every user. It comes at least this often, and before the events could have used up the spare memory.
_LOOK_EVERY_S = 1.0
_FEWEST_EVENTS_BETWEEN_LOOKS, _MOST_BYTES_AN_EVENT = 10_000, 20_000
_WARN_EVERY_S = 60.0
_STUCK_AFTER_S = 60.0
_MEASURE_EVERY_S = 0.25
_LEAST_UNSTORED_BYTES = 8 * budget.MB
# A worker loads its state afresh once most of its slots are empty, if they are this many and it has been quiet.
_SPARE_SLOTS, _QUIET_S = 10_000, 3.0


class Room:
    def __init__(self, store: Store, replica: Replica, pacer: Pacer) -> None:
        self._store = store
        self._replica = replica
        self.sleepers = SleeperReader(store, replica, pacer)
        self.gate = Gate(store, replica, self.sleepers)
        self.memory_mb = store.settings.memory_mb or budget.default_mb()
        self._n_bytes = (self.memory_mb - budget.BASE_MB) * budget.MB
        self._window = store.settings.tune_window or DEFAULT_SIZE
        self._looked_at = self._warned_at = self._busy_at = -_WARN_EVERY_S
        self._n_events_then = 0
        self._spare_bytes = 0
        self._waiting_since = math.inf  # for a compaction
        self._making = asyncio.Lock()
        metrics.MEMORY_BUDGET.set(self.memory_mb * budget.MB)

    def require_catalogue_fits(self) -> None:
        """A size that was only guessed from the machine stops no start: the first look logs the figure."""
        needed_mb = math.ceil(budget.needed_bytes(self._replica.engine.footprint().catalogue, 0) / budget.MB)
        if self._store.settings.memory_mb and needed_mb > self.memory_mb:
            raise SettingsError(
                f"The program and the catalogue alone need {needed_mb:,} MB, and "
                f"{variable('memory_mb')} is {self.memory_mb:,}. Raise it, with room for some users too."
            )

    def needed_bytes(self) -> int:
        """With the timer on, a tuning round may start at any moment, so its memory is kept free."""
        engine = self._replica.engine
        n_tuned_on = min(self._window, engine.state.timeline.size) if self._store.settings.tune_interval_s else 0
        return budget.needed_bytes(*engine.footprint(), n_tuned_on)

    async def until_exceeded(self) -> None:
        """Returns once the worker and its children really use more than its size."""
        while not await asyncio.to_thread(uses_more_than, self.memory_mb * budget.MB):
            await asyncio.sleep(_MEASURE_EVERY_S)

    @property
    def wants_compaction(self) -> bool:
        return self._unstored_exceed(COMPACT_SHARE)

    @property
    def is_stuck(self) -> bool:
        return time.monotonic() - self._waiting_since >= _STUCK_AFTER_S

    async def make(self) -> bool:
        """Takes one step towards fitting into memory. Returns whether more may come in."""
        async with self._making:
            local = self._replica.local
            if self._unstored_exceed(WAIT_SHARE):
                self._waiting_since = min(self._waiting_since, time.monotonic())
                if self.is_stuck:
                    self._warn("Ingest waits, because no compaction stores the users who have left memory.")
                await asyncio.sleep(0.05)
                return False
            self._waiting_since = math.inf
            if not self._is_time_to_look(local) or self._replica.is_reloading:
                return True
            if local.n_events != self._n_events_then:  # The rows of a sweep go on for minutes, and do not count.
                self._busy_at = time.monotonic()
            if user_ids := await self._surplus(local):
                if position := await self.gate.append(Entry([Sleep(user_ids)])):
                    await self._replica.reach(position)
                else:
                    await asyncio.sleep(0.1)
                return False
            self._looked_at, self._n_events_then = time.monotonic(), local.n_events
            return True

    def look_again(self) -> None:
        """Call it after a change that takes memory, and is no event."""
        self._looked_at = -_WARN_EVERY_S

    def _is_time_to_look(self, local: LocalState) -> bool:
        n_events = max(_FEWEST_EVENTS_BETWEEN_LOOKS, self._spare_bytes // _MOST_BYTES_AN_EVENT)
        return time.monotonic() - self._looked_at >= _LOOK_EVERY_S or local.n_events - self._n_events_then >= n_events

    def _unstored_exceed(self, share: float) -> bool:
        least = _LEAST_UNSTORED_BYTES * share / COMPACT_SHARE
        return self._replica.engine.state.unstored.n_bytes > max(share * self._n_bytes, least)

    async def _surplus(self, local: LocalState) -> list[str]:
        """The next users to put to sleep."""
        state = local.engine.state
        needed = self.needed_bytes()
        surplus = needed - self.memory_mb * budget.MB
        self._spare_bytes = -surplus
        metrics.MEMORY_NEEDED.set(needed)
        metrics.ASLEEP.set(state.sleepers.census.n_present if state.sleepers.census else 0)
        if surplus <= 0:
            if -surplus >= self._n_bytes / 2:  # There is room for a second copy.
                self._give_back_slots(local)
            return []
        user_ids = []
        if self._store.format >= 2:
            n_freed = int((surplus + SLACK_SHARE * self._n_bytes) / budget.USERS_FACTOR)
            async with local.whole:
                user_ids = await asyncio.to_thread(least_recent, state, n_freed, self._window, MOST_IN_AN_ENTRY)
        if not user_ids:
            self._warn(
                f"The catalogue and the users who cannot sleep need {math.ceil(needed / budget.MB):,} MB, "
                f"and this worker has {self.memory_mb:,}. Raise {variable('memory_mb')}."
            )
        return user_ids

    def _warn(self, message: str) -> None:
        if time.monotonic() - self._warned_at >= _WARN_EVERY_S:
            self._warned_at = time.monotonic()
            log.error(message)

    def _give_back_slots(self, local: LocalState) -> None:
        """Arrays never shrink, and a new copy has only the slots that it needs."""
        users, items = local.engine.state.users, local.engine.state.items
        n_held, n_free = len(users.index) + len(items.index), users.n_free + items.n_free
        is_quiet = time.monotonic() - self._busy_at >= _QUIET_S and not local.has_uncompacted_news
        if is_quiet and n_free > max(n_held, _SPARE_SLOTS):
            log.info("Most users and items in memory have gone. Loading the state again, to give their memory back.")
            self._replica.request_reload()
