"""Keeps this worker's local state in step with the journal, and tells those who wait for it."""

import asyncio
import contextlib
import logging
import time
from collections import defaultdict
from typing import Protocol

from confluent_kafka import KafkaException

from hybridcf.engine import Engine
from worker.monitoring import metrics
from worker.replica.loading import load
from worker.replica.local_state import DivergedError, LocalState, Observer
from worker.runtime.pacing import Pacer
from worker.runtime.waiting import until_tick
from worker.store import Store, number

log = logging.getLogger(__name__)

_WAIT_MS, _QUIET_WAIT_MS = 500, 2000
# After this long without a change, loops that poll do so less often.
_QUIET_AFTER_S, _QUIET_POLL_S = 5.0, 1.0


class PublishedWeights(Protocol):
    """The weights topic, which can hold newer versions than a Redis that has lost data."""

    async def reconcile(self) -> None: ...


async def open_local_state(store: Store, topic: PublishedWeights, pacer: Pacer) -> LocalState:
    while True:
        await store.open()
        # First, so that no answer shows an older version. If Kafka is away, the leader does it later.
        with contextlib.suppress(KafkaException):
            await topic.reconcile()
        if (local := await load(store, pacer)) is not None:
            return local


class Replica:
    def __init__(
        self, store: Store, topic: PublishedWeights, pacer: Pacer, local: LocalState, observe: Observer
    ) -> None:
        # Replaced whole by a reload. Until then the old one keeps answering.
        self.local = local
        self._must_reload = False
        self.changed_at = time.monotonic()
        self._store, self._topic, self._pacer, self._observe = store, topic, pacer, observe
        self._changed = asyncio.Event()
        self._waiting: defaultdict[str, dict[asyncio.Future[None], int]] = defaultdict(dict)

    @property
    def engine(self) -> Engine:
        return self.local.engine

    @property
    def is_reloading(self) -> bool:
        """Whether the local state is known to differ from Redis, and has not been replaced yet."""
        return self._must_reload

    @property
    def is_quiet(self) -> bool:
        return time.monotonic() - self.changed_at > _QUIET_AFTER_S

    def request_reload(self) -> None:
        self._must_reload = True

    async def step(self) -> None:
        if self._must_reload:
            return await self.changed(0.5)
        local = self.local
        try:
            found = await self._store.read(local.position, _QUIET_WAIT_MS if self.is_quiet else _WAIT_MS)
            for stored in found:
                entry = await local.apply(stored, self._pacer, None if self._pacer.backlog.is_large else self._observe)
                self._announce(entry.offsets)
                await self._pacer.pause()
            if not found:
                await self._require_same_history()
        except DivergedError:
            log.warning("Redis's journal does not continue from this worker's state. Loading the state again.")
            self._must_reload = True

    async def changed(self, timeout_s: float) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                await self._changed.wait()

    async def rest(self, seconds: float) -> None:
        """The pause of a loop that polls. While the journal is quiet it is longer, but ends with the next change."""
        if self.is_quiet:
            await self.changed(until_tick(_QUIET_POLL_S))
        else:
            await asyncio.sleep(seconds)

    async def reach(self, position: str, timeout_s: float = 2) -> None:
        """Waits until that entry is being applied. It may never be, if Redis loses it."""
        deadline = time.monotonic() + timeout_s
        while number(self.local.position) < number(position) and (left := deadline - time.monotonic()) > 0:
            await self.changed(left)
        async with self.local.whole:
            pass

    def has_applied(self, field: str, offset: int) -> bool:
        return self.local.offsets.get(field, 0) > offset

    async def wait_until_applied(self, field: str, offset: int) -> None:
        if self.has_applied(field, offset):
            return
        applied = asyncio.get_running_loop().create_future()
        self._waiting[field][applied] = offset
        try:
            await applied
        finally:
            del self._waiting[field][applied]
            if not self._waiting[field]:
                del self._waiting[field]

    def _announce(self, offsets: dict[str, int]) -> None:
        self.changed_at = time.monotonic()
        self._changed.set()
        self._changed.clear()
        for field in offsets.keys() & self._waiting.keys():
            for applied, offset in self._waiting[field].items():
                if self.has_applied(field, offset) and not applied.done():
                    applied.set_result(None)

    async def _require_same_history(self) -> None:
        """A journal that is shorter than the local state, or trimmed past it, would otherwise just look quiet."""
        head, mine = await self._store.head(), self.local.position
        if head is None or number(head.trimmed) > number(mine):
            raise DivergedError
        if number(head.last) <= number(mine) and head.last != mine:
            raise DivergedError

    async def reload_if_needed(self) -> None:
        if not self._must_reload:
            return await self.rest(0.1)
        self.local = await open_local_state(self._store, self._topic, self._pacer)
        self._must_reload = False
        metrics.RELOADS.inc()
        self._announce(self.local.offsets)
        log.info("Loaded the state again, up to journal entry %d.", number(self.local.position))
