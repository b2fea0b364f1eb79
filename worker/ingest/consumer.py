"""Moves events from Kafka into the journal, each exactly once."""

import asyncio
import contextlib
import logging
import time
from functools import partial
from typing import Any, NoReturn

from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition
from redis import ConnectionError as RedisConnectionError
from redis import RedisError

from hybridcf.changes import EVENT_TYPES
from hybridcf.messages.values import Update
from worker.ingest.batch import Batch
from worker.ingest.corrections_topic import CorrectionsTopic
from worker.ingest.dead_letters import DeadLetters
from worker.ingest.times import Partition, RecordTimes
from worker.kafka.cluster import TIMEOUT_S, Cluster, ClusterError
from worker.kafka.reader import Reader, Record
from worker.kafka.topics import EVENT_TOPICS, qualified
from worker.kafka.writer import Writer
from worker.monitoring import metrics
from worker.replica.follower import Replica
from worker.replica.room import Room
from worker.runtime.pacing import Pacer
from worker.runtime.waiting import until_tick
from worker.store import Store, StoreError, number
from worker.store.entries import Entry, offset_field

log = logging.getLogger(__name__)

# Requests wait while a step is read, and again while it is applied. Longer steps cost less for each event.
STEP_RECORDS, STEP_RECORDS_WHILE_ASKED = 1000, 200
CHECK_EVERY_S = 0.5
LAG_EVERY_S = 1.0
# Under steady traffic a short wait makes batches larger, and each batch has a fixed cost.
GATHER_S, GATHER_FROM_RECORDS = 0.005, 20


class Ingest:
    """Reads from the offsets in Redis. Its Kafka commits only serve those who monitor lag."""

    _group = "ingest"
    _lag_gauge = metrics.INGEST_LAG

    def __init__(
        self, store: Store, cluster: Cluster, replica: Replica, letters: DeadLetters, pacer: Pacer, room: Room
    ) -> None:
        self._store = store
        self._cluster = cluster
        self._replica = replica
        self._send_letter = letters.send
        self._pacer = pacer
        self._room = room
        self._settings = store.settings
        self._owned: list[Partition] = []
        # False whenever the consumer's place may differ from the offsets in Redis.
        self._in_step = False
        self._is_denied = False  # Kafka says so only once, so it holds until the group takes this member.
        self._fields: dict[Partition, str] = {}
        self._waiting: dict[Partition, int] = {}  # the stored format that each one's next event needs
        self._stored: dict[str, int] = {}
        self._next_offsets: dict[Partition, int] = {}
        self._times = RecordTimes({})
        self._rules = replica.engine.rules()
        # What was admitted up to `_last_position`. Those rules themselves would keep a replaced engine in memory.
        self._last_updates: dict[str, Update] = {}
        self._last_embedding_length: int | None = None
        self._unstored: Batch | None = None
        self._last_position: str | None = None
        self._checked_at, self._moving_at = 0.0, time.monotonic()
        self._writer = Writer(self._settings, linger_ms=2)
        self._corrections = CorrectionsTopic(cluster, self._writer)
        config = {"auto.offset.reset": "error", "enable.partition.eof": True, "queued.min.messages": 30_000}
        config["fetch.wait.max.ms"] = 100  # A seek waits for the fetch before it, and so can a backlog's next fetch.
        self._reader = Reader(cluster, self._group, self._topics(), config, self._on_assign, self._on_revoke)

    async def step(self) -> None:
        try:
            await self._move_batch()
        except (RedisError, ClusterError):
            metrics.INGEST_BLOCKED.set(1)
            self._moving_at = time.monotonic()
            raise
        metrics.INGEST_BLOCKED.set(self._room.is_stuck)

    async def watch(self) -> None:
        """Measures lag by asking Kafka, so that it is right even if the consumer has stopped fetching."""
        await asyncio.sleep(until_tick(2 * LAG_EVERY_S) if self._replica.is_quiet else LAG_EVERY_S)
        reached = dict(self._next_offsets) if self._owned or self._reader.has_left else {}
        try:
            ends = await self._cluster.ends(list(reached))
        except KafkaException:
            self._moving_at = time.monotonic()
            raise
        lag = sum(max(0, end - self._next_offsets.get(partition, end)) for partition, end in ends.items())
        self._lag_gauge.set(lag)
        if not lag:
            self._moving_at = time.monotonic()

    @property
    def is_stalled(self) -> bool:
        """Events wait, Kafka and Redis both work, and yet nothing is stored."""
        moving_at = max(self._moving_at, self._room.gate.scanned_at)
        return time.monotonic() - moving_at > self._settings.stall_timeout_s + LAG_EVERY_S + TIMEOUT_S

    async def close(self) -> None:
        await self._reader.close()

    def _on_assign(self, consumer: Any, partitions: list[TopicPartition]) -> None:
        self._owned = [(partition.topic, partition.partition) for partition in partitions]
        self._in_step = False
        self._is_denied = False
        consumer.assign([])  # Fetching starts once Redis has said from where.

    def _on_revoke(self, consumer: Any, _: object) -> None:
        self._owned = []
        self._in_step = False

    def _topics(self) -> list[str]:
        return [qualified(self._settings, topic) for topic in EVENT_TOPICS]

    def _first_wanted(self, first_held: int) -> int:
        """The offset from which Redis needs a partition that it has nothing of."""
        return 0

    def _new_batch(self) -> Batch:
        return Batch(self._settings, self._rules, self._times, self._store.format)

    async def _fill(self, batch: Batch) -> None:
        limit = STEP_RECORDS_WHILE_ASKED if self._pacer.is_asked else STEP_RECORDS
        records = await self._reader.read(limit)
        while records:
            await self._add(batch, records)
            if len(records) < limit or batch.is_full:
                break
            records = await self._reader.read(limit, wait=False)

    async def _add(self, batch: Batch, records: list[Record]) -> None:
        if self._replica.engine.state.sleepers.has_any and None in map(Message.value, records):
            await self._know_sleepers([record.key() or b"" for record in records if record.value() is None])
        batch.add(records, time.time())
        await self._pacer.pause()

    async def _know_sleepers(self, keys: list[bytes]) -> None:
        """A tombstone's key that looks like JSON is refused if it is also somebody's id, and they may be asleep."""
        texts = {key.decode(errors="replace") for key in keys if b"{" in key}
        asleep, is_known = set(await self._room.sleepers.records(texts)), self._rules.is_known
        self._rules.is_known = lambda side, text: (side == "user" and text in asleep) or is_known(side, text)

    def _current_fields(self) -> dict[Partition, str]:
        """The partitions to read. Those whose events need a newer stored format wait in Kafka until it has come."""
        stored_format = self._store.format
        readable = {qualified(self._settings, each.topic) for each in EVENT_TYPES if each.min_format <= stored_format}
        self._waiting = {partition: needed for partition, needed in self._waiting.items() if needed > stored_format}
        return {
            (topic, n): offset_field(topic, self._cluster.ids[topic], n)
            for topic, n in self._owned
            if topic in readable and (topic, n) not in self._waiting
        }

    async def _stand_aside(self) -> NoReturn:
        """Kafka still hears from a worker that is cut off from Redis, and so would leave it its partitions."""
        self._unstored = None
        self._owned = []
        self._in_step = False
        await self._reader.leave()
        raise RedisConnectionError("It does not answer, so this worker leaves its partitions to any that can reach it")

    async def _move_batch(self) -> None:
        if self._store.away_s > self._settings.session_timeout_s:
            await self._stand_aside()
        # After a failed write, the batch is still here and its dead letters are out. Writing it again is harmless.
        if self._unstored is None:
            if not await self._room.make():
                self._moving_at = time.monotonic()
                return
            await self._check()
            try:
                self._unstored = await self._read()
            except (KafkaException, RedisError, StoreError):
                self._in_step = False  # Whatever had been read is dropped, so it must be read again.
                raise
        if self._unstored is not None:
            await self._write(self._unstored)
            self._wait_for_format(self._unstored.waiting)
            self._unstored = None

    async def _check(self) -> None:
        """Goes back to the offsets in Redis if they, the topics, the format or the assignment have changed."""
        if self._in_step and time.monotonic() - self._checked_at < CHECK_EVERY_S:
            return
        self._checked_at = time.monotonic()
        fields = self._current_fields()
        stored = await self._store.offsets()
        stored = {field: stored[field] for field in fields.values() if field in stored}
        if not self._in_step or (fields, stored) != (self._fields, self._stored):
            await self._seek(fields, stored)
        self._notice_backlog()
        with contextlib.suppress(KafkaException):
            if self._next_offsets:
                self._reader.consumer.store_offsets(offsets=_as_kafka(self._next_offsets))

    async def _seek(self, fields: dict[Partition, str], stored: dict[str, int]) -> None:
        self._in_step = False
        try:
            bounds = await self._cluster.bounds(list(fields))
        except KafkaException:
            await self._reader.read(STEP_RECORDS)  # Serves the rebalance that a deleted topic brings.
            raise
        wanted = {
            partition: stored.get(field, self._first_wanted(bounds[partition][0]))
            for partition, field in fields.items()
        }
        starts = {
            partition: wanted[partition] if first <= wanted[partition] <= end else first
            for partition, (first, end) in bounds.items()
        }
        unread = {partition: start for partition, start in starts.items() if start < bounds[partition][1]}
        self._times = RecordTimes(await self._corrections.read(fields, unread, await self._store.offsets()))
        self._rules = self._replica.engine.rules()
        report_gaps(wanted, bounds)
        if self._owned:
            self._reader.consumer.assign(_as_kafka(starts))
        self._fields, self._stored, self._next_offsets, self._in_step = fields, stored, starts, True

    async def _read(self) -> Batch | None:
        self._update_rules()
        batch = self._new_batch()
        await self._fill(batch)
        for error in batch.errors:
            log.warning("Reading events: %s", error.str())
            self._is_denied |= error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED
            if error.code() == KafkaError._AUTO_OFFSET_RESET:
                self._in_step = False
                # The topic may be a new one, and its id must be known before its offsets are trusted.
                await self._cluster.watch()
        if self._is_denied and not self._owned:
            self._in_step = False
            group = qualified(self._settings, self._group)
            raise ClusterError(f"Kafka denies Read on the group {group}. `hybridcf topics` prints the ACLs.")
        if not self._in_step:
            return None
        # These two come before the write, because a record below the stored offsets is never looked at again.
        await self._corrections.deliver(self._times, self._fields)
        if batch.rejected:
            send = partial(self._send_letter, self._writer)
            await self._writer.deliver([partial(send, *each, received=received) for *each, received in batch.rejected])
        return batch

    def _update_rules(self) -> None:
        """The local state may be an entry behind, so what this ingest has admitted into that entry stays counted."""
        admitted = self._rules.mark_keys
        rules = self._rules = self._replica.engine.rules()
        for side, keys in admitted.items():
            rules.mark_keys[side] |= keys
        if self._last_position is not None and number(self._replica.local.position) < number(self._last_position):
            updates, held = self._last_updates, rules.update_of
            rules.update_of = lambda item_id: updates.get(item_id) or held(item_id)
            rules.embedding_length = rules.embedding_length or self._last_embedding_length

    async def _write(self, batch: Batch) -> None:
        offsets = {
            self._fields[partition]: offset
            for partition, offset in batch.next_offsets.items()
            if offset != self._stored.get(self._fields[partition], 0)
        }
        if not offsets:
            return
        # One entry may be ahead of this worker's own memory, and no more, or the journal would outrun its readers.
        if self._last_position is not None:
            await self._replica.reach(self._last_position)
        entry = Entry(batch.changes, offsets)
        self._last_position = await self._room.gate.append(entry, read_from=self._stored, needs_format=batch.min_format)
        if self._last_position is None:
            log.warning("A batch was refused, because Redis holds other offsets or an older format. Reading again.")
            self._in_step = False
            await asyncio.sleep(0.1)
            return
        self._moving_at = time.monotonic()
        self._last_updates, self._last_embedding_length = self._rules.admitted_updates, self._rules.embedding_length
        self._stored |= offsets
        self._next_offsets |= batch.next_offsets
        self._count(batch)
        if batch.is_full or self._pacer.backlog.is_large:
            self._notice_backlog()
        elif batch.n_records >= GATHER_FROM_RECORDS:
            await asyncio.sleep(GATHER_S)
        if not batch.is_full:
            await self._corrections.pace()

    def _count(self, batch: Batch) -> None:
        for topic, n_events in batch.n_accepted.items():
            metrics.EVENTS.labels(topic).inc(n_events)

    def _wait_for_format(self, waiting: dict[Partition, int]) -> None:
        """Stops reading these partitions. The consumer has read past their stored offsets, so it must seek again."""
        for (topic, n), needed in waiting.items():
            log.warning("%s [%d] waits at an event that needs format %d. Upgrade every worker.", topic, n, needed)
            self._waiting[topic, n] = needed
            self._in_step = False

    def _notice_backlog(self) -> None:
        lag = 0
        for partition in _as_kafka(self._next_offsets):
            with contextlib.suppress(KafkaException):  # The partition is gone.
                lag += max(0, self._reader.consumer.get_watermark_offsets(partition, cached=True)[1] - partition.offset)
        self._pacer.backlog.by_group[self._group] = lag


def _as_kafka(offsets: dict[Partition, int]) -> list[TopicPartition]:
    return [TopicPartition(*partition, offset) for partition, offset in offsets.items()]


def report_gaps(wanted: dict[Partition, int], bounds: dict[Partition, tuple[int, int]]) -> None:
    """Logs and counts the partitions that no longer hold the offset at which Redis wants to go on."""
    dropped, cut_short = [], []
    for (topic, n), (first, end) in sorted(bounds.items()):
        if (offset := wanted[topic, n]) < first:
            dropped.append(f"{topic} [{n}] from offset {offset} to {first - 1}")
        elif offset > end:
            cut_short.append(f"{topic} [{n}] ends at offset {end}, not {offset}")
    metrics.KAFKA_GAPS.inc(len(dropped) + len(cut_short))
    if dropped:
        log.error(
            "EVENTS ARE LOST: Kafka has dropped what Redis needs of %s. Import them again from their source.",
            ", ".join(dropped),
        )
    if cut_short:
        log.error("Kafka has lost events that Redis has read: %s. Reading what is left again.", "; ".join(cut_short))
