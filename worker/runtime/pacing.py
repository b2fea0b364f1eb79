"""Shares the one event loop between requests and background work."""

import asyncio
from time import perf_counter, sleep

SLICE_S = 0.0004
# A request needs this many turns of the loop to get from its consumer's thread to its answer.
_TURNS = 4
# On a busy machine the threads that carry requests and answers wait for the GIL and for a core. This frees both.
_BREATH_S = 0.00001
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
        self._resumed = perf_counter()
        self._queue = asyncio.Lock()

    async def pause(self) -> None:
        if perf_counter() - self._resumed > SLICE_S:
            async with self._queue:
                sleep(_BREATH_S)
                for _ in range(_TURNS):
                    await asyncio.sleep(0)
                self._resumed = perf_counter()
