"""Rejected records: sent on with their reason, counted, and remembered for the dashboard."""

import logging
import time
from collections import deque

import msgspec

from hybridcf.errors import InvalidEventError
from hybridcf.messages.encoding import MSGPACK
from worker.kafka.reader import Record
from worker.kafka.topics import qualified
from worker.kafka.writer import Done, Headers, Writer
from worker.monitoring import metrics
from worker.settings import Settings

log = logging.getLogger(__name__)

KEPT_BYTES = 16 * 1024
_MAX_REASON_CHARACTERS = 500


class Reject(msgspec.Struct):
    time: float
    topic: str
    partition: int
    offset: int
    reason: str


class DeadLetters:
    def __init__(self, settings: Settings) -> None:
        self.recent: deque[Reject] = deque(maxlen=50)
        self._topic = qualified(settings, "dead-letters")
        self._own_prefix = qualified(settings, "")

    def send(
        self,
        writer: Writer,
        record: Record,
        packed: bool,
        error: InvalidEventError,
        done: Done,
        source: str = "",
        received: float | None = None,
    ) -> None:
        """An event's letter says when it was `received`. Sent again without that, it would outlast an erasure."""
        reason = str(error)[:_MAX_REASON_CHARACTERS]
        reject = Reject(time.time(), record.topic(), record.partition(), record.offset(), reason)
        key, value = record.key(), record.value()
        headers = [
            (name, str(getattr(reject, name)).encode(errors="replace"))
            for name in ("reason", "topic", "partition", "offset")
        ]
        if received is not None:
            headers.append(("timestamp", repr(received).encode()))
        if source:
            headers.append(("source", source.encode()))
        if packed:
            headers.append(("content-type", MSGPACK.encode()))

        def truncated() -> tuple[bytes | None, bytes | None, Headers]:
            return key and key[:KEPT_BYTES], value and value[:KEPT_BYTES], [*headers, ("truncated", b"true")]

        writer.send(self._topic, key, value, headers, done, truncated)
        self.recent.appendleft(reject)
        metrics.REJECTS.labels(reject.topic.removeprefix(self._own_prefix), error.code).inc()
        # The reason stays out of the log, because a decoder may quote the message in it.
        log.warning(
            "Rejected a message (%s) at %s [%d] offset %d. %s holds each one with its reason.",
            *(error.code, reject.topic, reject.partition, reject.offset, self._topic),
        )
