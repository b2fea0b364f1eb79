"""Turns Kafka records into one journal entry and its rejects. No I/O."""

from collections import Counter
from itertools import compress, groupby
from operator import not_
from typing import Any, NamedTuple, cast

from confluent_kafka import KafkaError, Message

from hybridcf.changes import EVENT_TYPES, Change, EventBatch, EventType
from hybridcf.errors import InvalidEventError
from hybridcf.messages.connectors import with_wrapper_named
from hybridcf.messages.events import Rules
from worker.ingest.times import Partition, RecordTimes
from worker.kafka.reader import BAD_HEADER, Record, packings
from worker.kafka.topics import qualified
from worker.settings import Settings

MAX_EVENTS = 5000
MAX_BYTES = 1 << 20

# A record, when it was received, and what `packings` says of it.
Arrival = tuple[Record, float, bool | None]
# So the activity that came with registrations finds its users and items described.
REGISTRATIONS_FIRST = sorted(EVENT_TYPES, key=lambda event_type: event_type.is_activity)


class Rejected(NamedTuple):
    record: Record
    packed: bool
    reason: InvalidEventError
    received: float


class Batch:
    def __init__(self, settings: Settings, rules: Rules, times: RecordTimes, stored_format: int) -> None:
        self._times = times
        self.changes: list[Change] = []
        self.rejected: list[Rejected] = []
        self.next_offsets: dict[Partition, int] = {}
        self.errors: list[KafkaError] = []
        self.n_accepted: Counter[str] = Counter()
        self.n_records = 0
        self.min_format = 1  # of the namespace that may store this batch
        # These partitions stop at an event that needs a later format, which is given. It and all after it wait.
        self.waiting: dict[Partition, int] = {}
        self._stored_format = stored_format
        self._n_bytes = 0
        self._rules = rules
        self._event_types = {qualified(settings, event_type.topic): event_type for event_type in EVENT_TYPES}

    @property
    def is_full(self) -> bool:
        return self.n_records >= MAX_EVENTS or self._n_bytes >= MAX_BYTES

    def add(self, records: list[Record], now: float) -> None:
        """Each call becomes one change of a kind, and so one short step for whoever applies it."""
        received = [time / 1000 if time >= 0 else now for time in self._times.milliseconds(records, now)]
        packed = packings(records)
        if packed.count(False) < len(records) or not self._add_at_once(records, received, now):
            self._add_one_by_one(records, received, packed, now)
        self.n_records += len(records)
        self._n_bytes += sum(map(len, records))

    def _add_at_once(self, records: list[Record], received: list[float], now: float) -> bool:
        """Takes JSON records if all are good and of one topic, as is usual. Otherwise it returns False."""
        notices: list[Record] = []
        if not all(is_event := [error is None for error in map(Message.error, records)]):
            # A reader that keeps up is told of each partition's end at nearly every fetch.
            notices = list(compress(records, map(not_, is_event)))
            records, received = list(compress(records, is_event)), list(compress(received, is_event))
        topics = set(map(Message.topic, records))
        event_type = self._event_types.get(cast(str, topics.pop())) if len(topics) == 1 else None
        values: list[Any] = list(map(Message.value, records))
        if event_type is None or event_type.read_many is None or not all(values):
            return False
        try:
            self._take(event_type, event_type.read_many(values, received, now, self._rules))
        except InvalidEventError:
            return False
        self._add_one_by_one(notices, [now] * len(notices), [False] * len(notices), now)
        for last in dict(zip(map(Message.partition, records), records, strict=True)).values():
            partition = last.topic(), last.partition()
            self.next_offsets[partition] = max(last.offset() + 1, self.next_offsets.get(partition, 0))
        return True

    def _add_one_by_one(
        self, records: list[Record], received: list[float], packed: list[bool | None], now: float
    ) -> None:
        arrivals = list(zip(records, received, packed, strict=True))
        accepted: dict[str, list[Any]] = {event_type.topic: [] for event_type in EVENT_TYPES}
        # A partition's records come in runs, so whatever depends only on the partition is done once for a run.
        partitions = zip(map(Message.topic, records), map(Message.partition, records), strict=True)
        start = 0
        for partition, run in groupby(partitions):
            stop = start + len(list(run))
            self._add_run(cast(Partition, partition), arrivals[start:stop], now, accepted)
            start = stop
        for event_type in REGISTRATIONS_FIRST:
            if events := accepted[event_type.topic]:
                self._take(event_type, event_type.collect(events))

    def _note(self, record: Record, error: KafkaError) -> None:
        """Takes what came in place of a record."""
        if error.code() == KafkaError._PARTITION_EOF:
            # This steps over transaction markers and aborted records, which are never delivered.
            self.next_offsets[record.topic(), record.partition()] = record.offset()
        else:
            self.errors.append(error)

    def _take(self, event_type: EventType[Any], change: EventBatch) -> None:
        self.changes.append(change)
        self.n_accepted[event_type.topic] += change.n_events
        self.min_format = max(self.min_format, event_type.min_format)

    def _add_run(self, partition: Partition, run: list[Arrival], now: float, accepted: dict[str, list[Any]]) -> None:
        """Reads consecutive records of one partition. The loop runs once for every event, so it does little else."""
        if (event_type := self._event_types.get(partition[0])) is None:
            self.errors += [record.error() for record, *_ in run]  # Only errors come without one of the topics.
            return
        if partition in self.waiting:
            return
        events = accepted[event_type.topic]
        read = event_type.read
        for record, received, packed in run:
            if (error := record.error()) is not None:
                self._note(record, error)
                continue
            self.next_offsets[partition] = record.offset() + 1
            if not event_type.is_activity:
                received = self._times.distinct(partition, received)
            try:
                if packed is None:
                    raise InvalidEventError(BAD_HEADER, "malformed")
                if (value := record.value()) is None:
                    events.append(event_type.read_tombstone(record.key(), received, now, self._rules))
                else:
                    events.append(read(value, packed, received, now, self._rules))
            except InvalidEventError as reason:
                packed = bool(packed)
                self.rejected.append(
                    Rejected(record, packed, with_wrapper_named(reason, record.value(), packed), received)
                )
                continue
            if event_type.min_format_of is not None:
                if (needed := event_type.min_format_of(events[-1])) > self._stored_format:
                    events.pop()
                    self.waiting[partition] = needed
                    self.next_offsets[partition] = record.offset()
                    break
                self.min_format = max(self.min_format, needed)
