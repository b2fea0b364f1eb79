"""Counts the lists that this worker shows under placements, and passes the counts on through the journal."""

import asyncio
from collections import Counter

from hybridcf.changes import ShownLists
from hybridcf.placements.placing import Placed
from worker.store import Store
from worker.store.entries import Entry
from worker.store.placements import PLACEMENTS_FORMAT

FLUSH_EVERY_S = 0.25
# While Redis is away, newcomers beyond these are dropped. Each is counted at their next list.
MAX_WAITING_NEWCOMERS = 50_000


class ShownListCounter:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._n_lists: Counter[int] = Counter()  # by token
        self._newcomers: dict[tuple[int, str], float] = {}  # the time, by token and user
        self._has_counts = asyncio.Event()

    def count(self, placed: Placed) -> None:
        self._n_lists[placed.token] += 1
        self._has_counts.set()
        if placed.newcomer is not None and len(self._newcomers) < MAX_WAITING_NEWCOMERS:
            self._newcomers.setdefault((placed.token, placed.newcomer), placed.time)

    async def step(self) -> None:
        if not self._n_lists:
            self._has_counts.clear()
            await self._has_counts.wait()
        await asyncio.sleep(FLUSH_EVERY_S)
        await self.flush()

    async def flush(self) -> None:
        """After an error the counts stay for the next try. If Redis had taken them, those lists count twice."""
        if not self._n_lists:
            return
        n_lists, newcomers = self._n_lists.copy(), self._newcomers.copy()
        shown = ShownLists(dict(n_lists), [(*newcomer, moment) for newcomer, moment in newcomers.items()])
        await self._store.append(Entry([shown]), needs_format=PLACEMENTS_FORMAT)
        self._n_lists -= n_lists
        for newcomer in newcomers:
            del self._newcomers[newcomer]
