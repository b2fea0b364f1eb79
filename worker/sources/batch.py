"""Turns a source's records into one journal entry and its rejects."""

from collections import Counter, defaultdict, deque
from time import monotonic
from typing import Any

from hybridcf.errors import InvalidEventError
from hybridcf.mappings.mapping import Event
from hybridcf.messages.events import Rules
from worker.ingest.batch import MAX_EVENTS, REGISTRATIONS_FIRST, Batch, Rejected
from worker.ingest.times import RecordTimes
from worker.kafka.reader import Record
from worker.runtime.pacing import Pacer
from worker.settings import Settings
from worker.sources.errors import RegistryError, UnknownSchemaError
from worker.sources.file import Source
from worker.sources.formats import RecordMapper

# A registry's replica can hear of a new schema a moment after the first record that uses it.
NEW_SCHEMA_GRACE_S = 10.0
_EVENTS_IN_CHANGE = 500
MAX_MAPPING_S = 2.0  # for one batch, so that slow records do not look like a stall

Timed = tuple[Record, int]  # with what `RecordTimes.milliseconds` says of it


class SourceBatch(Batch):
    """A record's events are taken all together or not at all."""

    def __init__(self, source: Source, settings: Settings, rules: Rules, times: RecordTimes, stored_format: int):
        super().__init__(settings, rules, times, stored_format)
        self.min_format = stored_format
        # With an outage, the batch ends before the record that needs the registry.
        self.outage: RegistryError | None = None
        self.outcomes: Counter[str] = Counter()
        self._is_packed = source.format == "msgpack"
        self._n_events = 0
        self._mapping_s = 0.0

    @property
    def is_full(self) -> bool:
        is_large = super().is_full or self._n_events >= MAX_EVENTS
        return is_large or self._mapping_s >= MAX_MAPPING_S or self.outage is not None

    async def add_mapped(self, records: deque[Timed], now: float, mapper: RecordMapper, pacer: Pacer) -> None:
        """Takes records from the front until the batch is full, since one may hold thousands of events."""
        accepted: dict[str, list[Any]] = defaultdict(list)
        started = monotonic() - self._mapping_s
        while records and not self.is_full:
            record, time_ms = records.popleft()
            self.n_records += 1
            if (error := record.error()) is not None:
                self._note(record, error)
                continue
            received = time_ms / 1000 if time_ms >= 0 else now
            try:
                events = await self._map(record, now, mapper)
                checked = self._check(record, events, received, now)
            except RegistryError as outage:
                self.outage = outage
                break
            except InvalidEventError as reason:
                self.rejected.append(Rejected(record, self._is_packed, reason, received))
                self.outcomes["rejected"] += 1
            else:
                self.outcomes["mapped" if events else "skipped"] += 1
                self._n_events += len(events)
                for event, result in zip(events, checked, strict=True):
                    accepted[event.type.topic].append(result)
                    self._n_bytes += len(event.value)
            self.next_offsets[record.topic(), record.partition()] = record.offset() + 1
            await pacer.pause()
            self._mapping_s = monotonic() - started
        for event_type in REGISTRATIONS_FIRST:
            results = accepted[event_type.topic]
            for start in range(0, len(results), _EVENTS_IN_CHANGE):
                self._take(event_type, event_type.collect(results[start : start + _EVENTS_IN_CHANGE]))

    async def _map(self, record: Record, now: float, mapper: RecordMapper) -> list[Event]:
        try:
            return await mapper.events(record)
        except UnknownSchemaError as error:
            if abs(now - record.timestamp()[1] / 1000) < NEW_SCHEMA_GRACE_S:
                raise
            raise InvalidEventError(str(error), "schema") from None

    def _check(self, record: Record, events: list[Event], received: float, now: float) -> list[Any]:
        checked = []
        for event in events:
            is_activity = event.type.is_activity
            time = received if is_activity else self._times.distinct((record.topic(), record.partition()), received)
            checked.append(event.read(time, now, self._rules))
        return checked
