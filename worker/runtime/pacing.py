"""Shares the one event loop between requests and background work."""

import asyncio
import math
from collections.abc import Callable
from time import perf_counter, sleep

SLICE_S = 0.0004
# A request needs this many turns of the loop to get from its consumer's thread to its answer.
_TURNS = 4
# On a busy machine the threads that carry requests and answers wait for the GIL and for a core. This frees both.
_BREATH_S = 0.00001
# While no requests come, pauses are fewer and keep the core. The first one to come waits this long at most.
_QUIET_SLICE_S = 0.002
_QUIET_AFTER_S = 1.0
_LARGE_BACKLOG_EVENTS = 10_000


class Backlog:
    """How many events wait in this worker's partitions. Ingest counts them, so that work which can wait does."""

    def __init__(self) -> None:
        self.by_group: dict[str, int] = {}

    @property
    def is_large(self) -> bool:
        return sum(self.by_group.values()) > _LARGE_BACKLOG_EVENTS


class Pacer:
    """Background work calls `pause` between short steps. All of it together then holds a request up by one step."""

    def __init__(self) -> None:
        self.backlog = Backlog()
        # Gives the `perf_counter` of the latest request. Unless it is replaced, requests never cease.
        self.last_asked: Callable[[], float] = perf_counter
        # Posted events need turns of the loop too, but no thread carries them.
        self.last_posted: Callable[[], float] = lambda: -math.inf
        self._resumed = perf_counter()
        self._queue = asyncio.Lock()

    @property
    def is_asked(self) -> bool:
        """Whether requests have been coming."""
        return perf_counter() - self.last_asked() < _QUIET_AFTER_S

    async def pause(self) -> None:
        if (worked_s := perf_counter() - self._resumed) <= SLICE_S:
            return
        is_asked = self.is_asked
        if worked_s <= _QUIET_SLICE_S and not is_asked and perf_counter() - self.last_posted() > _QUIET_AFTER_S:
            return
        async with self._queue:
            if is_asked:
                sleep(_BREATH_S)
            for _ in range(_TURNS):
                await asyncio.sleep(0)
            self._resumed = perf_counter()
