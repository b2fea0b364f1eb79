"""Moves a source's records into the journal, each exactly once. It only ever reads the user's topic."""

import asyncio
import logging
import math
import time
from collections import deque
from functools import partial
from typing import NamedTuple, cast

from worker.ingest.batch import Batch
from worker.ingest.consumer import LAG_EVERY_S, Ingest
from worker.ingest.dead_letters import DeadLetters
from worker.ingest.times import Partition
from worker.kafka.cluster import Cluster
from worker.kafka.reader import Record
from worker.kafka.topics import source_group
from worker.monitoring import metrics
from worker.replica.follower import Replica
from worker.replica.room import Room
from worker.runtime.pacing import Pacer
from worker.sources.batch import SourceBatch, Timed
from worker.sources.errors import RegistryError
from worker.sources.file import Source
from worker.sources.formats import RecordMapper
from worker.store import Store
from worker.store.entries import offset_field
from worker.store.head import NEWEST_FORMAT

log = logging.getLogger(__name__)

LOOK_EVERY_S = 1.0
# Between two tries a step can pass without coming to the record that waits, and the gauge should not flicker.
_STILL_BLOCKED_S = 3.0


class IngestParts(NamedTuple):
    """What every ingest is made with."""

    store: Store
    cluster: Cluster
    replica: Replica
    letters: DeadLetters
    pacer: Pacer
    room: Room


class SourceIngest(Ingest):
    """Each source has a consumer group of its own.

    So only the workers that know it share its partitions, and when it has to wait, nothing else does.
    """

    def __init__(self, mapper: RecordMapper, parts: IngestParts) -> None:
        source = self._source = mapper.source
        self._group = source_group(source.name)
        self._lag_gauge = metrics.SOURCE_LAG.labels(source.name)
        self._mapper = mapper
        self._outage: RegistryError | None = None
        self._unmapped: deque[Timed] = deque()  # read, and left for the next batch
        super().__init__(*parts)
        self._send_letter = partial(parts.letters.send, source=source.name)

    async def step(self) -> None:
        await self._move_batch()
        if (outage := self._outage) is not None:
            # What came before the record that waits is stored. The consumer has read past it, so it must go back.
            self._outage = None
            self._in_step = False
            raise outage

    def _topics(self) -> list[str]:
        return [self._source.topic]

    def _current_fields(self) -> dict[Partition, str]:
        """Two sources may read one topic, so the offsets are kept by the source's name too."""
        ids = self._cluster.ids
        return {(topic, n): f"{self._source.name}@{offset_field(topic, ids[topic], n)}" for topic, n in self._owned}

    def _first_wanted(self, first_held: int) -> int:
        """A user's topic is older than its source, so what it has dropped by then is no loss."""
        return first_held

    def _new_batch(self) -> Batch:
        return SourceBatch(self._source, self._settings, self._rules, self._times, NEWEST_FORMAT)

    async def _seek(self, fields: dict[Partition, str], stored: dict[str, int]) -> None:
        self._unmapped.clear()
        await super()._seek(fields, stored)

    async def _fill(self, batch: Batch) -> None:
        await (self._add(batch, []) if self._unmapped else super()._fill(batch))

    async def _add(self, batch: Batch, records: list[Record]) -> None:
        batch, now = cast(SourceBatch, batch), time.time()
        self._unmapped += zip(records, self._times.milliseconds(records, now), strict=True)
        await batch.add_mapped(self._unmapped, now, self._mapper, self._pacer)
        self._outage = batch.outage

    def _count(self, batch: Batch) -> None:
        super()._count(batch)
        for outcome, n_records in cast(SourceBatch, batch).outcomes.items():
            metrics.SOURCE_RECORDS.labels(self._source.name, outcome).inc(n_records)


class SourceRunner:
    """Runs a source's ingest while it can be read, and says why when it cannot."""

    def __init__(self, source: Source, parts: IngestParts) -> None:
        self.source = source
        self._store = parts.store
        self._cluster = parts.cluster
        self._backlog = parts.pacer.backlog
        self._new_ingest = partial(SourceIngest, RecordMapper(source, parts.store.settings), parts)
        self._ingest: SourceIngest | None = None
        self._looked_at = -math.inf
        self._waited_at = -math.inf
        self._blocked = metrics.SOURCE_BLOCKED.labels(source.name)

    async def step(self) -> None:
        try:
            if time.monotonic() - self._looked_at >= LOOK_EVERY_S:
                await self._look()
            if self._ingest is None:
                await self._wait()
            else:
                await self._ingest.step()
                self._blocked.set(time.monotonic() - self._waited_at < _STILL_BLOCKED_S)
        except Exception:
            await self._wait()
            raise

    async def watch(self) -> None:
        await (asyncio.sleep(LAG_EVERY_S) if self._ingest is None else self._ingest.watch())

    @property
    def is_stalled(self) -> bool:
        """Waiting for its topic, an ACL or a server is no stall, because a restart would not help."""
        has_waited = time.monotonic() - self._waited_at < self._store.settings.stall_timeout_s
        return self._ingest is not None and self._ingest.is_stalled and not has_waited

    async def close(self) -> None:
        if (ingest := self._ingest) is not None:
            self._ingest = None
            await ingest.close()
            metrics.SOURCE_LAG.labels(self.source.name).set(0)

    async def _look(self) -> None:
        obstacle = await self._cluster.obstacle_to_reading(self.source.topic)
        # A mapping can give any event, and older workers could not apply them all.
        if self._store.format < NEWEST_FORMAT:
            obstacle = "not every worker is upgraded"
        self._looked_at = time.monotonic()
        if obstacle is not None:
            log.warning("The source %s waits, because %s.", self.source.name, obstacle)
            await self.close()
        elif self._ingest is None:
            log.info("The source %s reads the topic %s.", self.source.name, self.source.topic)
            self._ingest = self._new_ingest()

    async def _wait(self) -> None:
        self._waited_at = time.monotonic()
        self._blocked.set(1)
        # Other work gives way to a backlog, which it should not do for one that stands still.
        self._backlog.by_group.pop(source_group(self.source.name), None)
        await asyncio.sleep(LOOK_EVERY_S)
