"""Keeps the corrections of fast clocks in Kafka, so that events which are read again get the same times."""

import logging
import time
from asyncio import sleep, to_thread
from collections import deque
from functools import partial
from operator import attrgetter

from hybridcf.messages.encoding import Decoder, encode
from worker.ingest.times import Correction, Corrections, Partition, RecordTimes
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


class CorrectionsTopic:
    def __init__(self, settings: Settings, writer: Writer) -> None:
        self._settings = settings
        self._writer = writer
        self._topic = qualified(settings, "clock-corrections")
        self._sent_at: deque[float] = deque(maxlen=MOST_MESSAGES)

    async def read(self, fields: dict[Partition, str], starts: dict[Partition, int]) -> Corrections:
        """The corrections of these partitions that reach to their starts or beyond, by offset."""

        def collect() -> Corrections:
            partitions = {fields[partition]: partition for partition in starts}
            found: Corrections = {partition: [] for partition in starts}
            for message in scan(self._settings, self._topic, _DECODER):
                for field in message.keys() & partitions.keys():
                    start = starts[partitions[field]]
                    found[partitions[field]] += [each for each in message[field] if each.last_offset >= start]
            return {partition: sorted(found[partition], key=attrgetter("first_offset")) for partition in found}

        return await to_thread(collect) if starts else {}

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
