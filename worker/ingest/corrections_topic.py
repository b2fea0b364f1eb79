"""Keeps the corrections of fast clocks in Kafka, so that events which are read again get the same times."""

import logging
import time
from asyncio import sleep, to_thread
from collections import defaultdict, deque
from functools import partial
from itertools import chain
from operator import attrgetter

from hybridcf.messages.encoding import Decoder, encode
from worker.ingest.times import Correction, Corrections, Partition, RecordTimes
from worker.kafka.cluster import Cluster
from worker.kafka.scanning import scan
from worker.kafka.topics import qualified
from worker.kafka.writer import Writer
from worker.monitoring import metrics
from worker.settings import Settings

log = logging.getLogger(__name__)

# Once so many messages have come in this time, batches that are not full are spaced to keep to that rate.
MOST_MESSAGES = 20
IN_SECONDS = 10.0

# A message holds one batch's corrections, by `offset_field`.
_DECODER = Decoder(dict[str, list[Correction]])


class _Scan:
    """What has been read of the topic. A clock that stays fast makes it long, so each message is read only once."""

    def __init__(self, topic_id: str | None) -> None:
        self.topic_id = topic_id
        self.next_offsets: dict[int, int] = {}
        # By `offset_field`: the corrections that reach to its floor or beyond.
        self.kept: defaultdict[str, list[Correction]] = defaultdict(list)
        self.floors: dict[str, int] = {}

    def read_on(self, settings: Settings, topic: str, floors: dict[str, int]) -> None:
        self.floors |= {field: max(floor, self.floors.get(field, 0)) for field, floor in floors.items()}
        earlier, self.kept = self.kept, defaultdict(list)
        for message in chain([earlier], scan(settings, topic, _DECODER, self.next_offsets)):
            for field, corrections in message.items():
                floor = self.floors.get(field, 0)
                self.kept[field] += [each for each in corrections if each.last_offset >= floor]


class CorrectionsTopic:
    def __init__(self, cluster: Cluster, writer: Writer) -> None:
        self._cluster, self._settings = cluster, cluster.settings
        self._writer = writer
        self._topic = qualified(self._settings, "clock-corrections")
        self._scan = _Scan(None)
        self._sent_at: deque[float] = deque(maxlen=MOST_MESSAGES)

    async def read(
        self, fields: dict[Partition, str], starts: dict[Partition, int], stored: dict[str, int]
    ) -> Corrections:
        """The corrections of these partitions that reach to their starts or beyond. `stored` are Redis's offsets."""
        if not starts:
            return {}
        wanted = {fields[partition]: start for partition, start in starts.items()}
        topic_id = self._cluster.ids.get(self._topic)
        has_gone_back = any(start < self._scan.floors.get(field, 0) for field, start in wanted.items())
        if has_gone_back or topic_id != self._scan.topic_id:
            self._scan = _Scan(topic_id)
        await to_thread(self._scan.read_on, self._settings, self._topic, stored | wanted)
        kept = self._scan.kept
        return {partition: sorted(kept[fields[partition]], key=attrgetter("first_offset")) for partition in starts}

    async def deliver(self, times: RecordTimes, fields: dict[Partition, str]) -> None:
        """Sends the corrections that were decided since the last call, if there are any."""
        counts = dict(times.n_corrected)
        if not (corrections := times.take_corrections()):
            return
        message = encode({fields[partition]: each for partition, each in corrections.items()})
        await self._writer.deliver([partial(self._writer.send, self._topic, None, message, None)])
        self._sent_at.append(time.monotonic())
        for topic, n_records in counts.items():
            metrics.CORRECTED_TIMES.labels(topic.removeprefix(qualified(self._settings, ""))).inc(n_records)
        log.warning(
            "Records in %s are dated %.0f s ahead of this worker's clock, and count as sent now. "
            "Correct the producer's clock, or this machine's.",
            *(", ".join(sorted(counts)), times.lead_ms / 1000),
        )

    async def pace(self) -> None:
        """Waits if messages have been frequent, so that the next batch is larger and the topic stays small."""
        if len(self._sent_at) == MOST_MESSAGES and time.monotonic() - self._sent_at[0] < IN_SECONDS:
            await sleep(IN_SECONDS / MOST_MESSAGES)
