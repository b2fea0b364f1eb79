"""Publishes events in batches, and remembers where they landed, for read-your-writes."""

import threading
import time
from collections import deque
from collections.abc import Sequence

from confluent_kafka import KafkaError, KafkaException, Message

from hybridcf.client.access import KafkaAccess
from hybridcf.client.sender import ClientError, KafkaUnavailableError, Sender
from hybridcf.messages.requests import Position

MAX_UNDELIVERED = 100_000
CHUNK = 5000
POLL_S = 0.05
KAFKA_TICK_S = 0.001
# Once one worker has applied a record, the others have after this long, or are not answering at all.
FORGET_APPLIED_AFTER_S = 60.0
EVENT_PRODUCER = {
    # One request at a time keeps the order through retries, and a repeated event is harmless. The idempotent
    # producer would add half a second to the first event, and errors that it never recovers from.
    "max.in.flight.requests.per.connection": 1,
    "acks": "all",
    # Azure Event Hubs refuses every codec in its Standard tier, and all but gzip in the others.
    "compression.type": "none",
    "linger.ms": 5,
    "queue.buffering.max.messages": 2 * MAX_UNDELIVERED,
}

Offsets = dict[tuple[str, int], int]
Failures = list[tuple[KafkaError, str]]  # With the topic of each.


class Batch:
    """Events that are waited for together, such as those published between two calls of `flush`."""

    def __init__(self, offsets: Offsets, failures: Failures) -> None:
        self.n_sent = 0
        self.n_reported = 0
        self.offsets = offsets
        self.failures = failures

    def send(
        self,
        sender: Sender,
        topic: str,
        keys: Sequence[str | bytes],
        values: Sequence[bytes],
        headers: list[tuple[str, bytes]] | None = None,
    ) -> None:
        produce = sender.producer.produce
        report = self.report
        try:
            for key, value in zip(keys, values, strict=True):
                produce(topic, value, key, on_delivery=report, headers=headers)  # type: ignore[arg-type]
                self.n_sent += 1
        except KafkaException as error:
            raise sender.explain(error.args[0], topic) from None
        except BufferError:
            raise ClientError("Too many events are waiting for Kafka. Call flush() more often.") from None

    def report(self, error: KafkaError | None, message: Message) -> None:
        if error is None:
            self.offsets[message.topic(), message.partition()] = message.offset()  # type: ignore[index, assignment]
        else:
            self.failures.append((error, message.topic() or ""))
        self.n_reported += 1


class Writer:
    """Safe to share between threads. Delivery reports are served by the callers, because a thread of its own would
    have to win the interpreter's lock once for every event."""

    def __init__(self, access: KafkaAccess, timeout_s: float) -> None:
        self._sender = Sender(access, EVENT_PRODUCER)
        self._timeout_s = timeout_s
        self._known_topics: set[str] = set()
        self._offsets: Offsets = {}
        self._failures: Failures = []
        self._applied: dict[Position, float] = {}
        self._batches = deque([Batch(self._offsets, self._failures)])
        self._sent_at = {False: 0.0, True: 0.0}  # by whether it was a boundary
        self._polled_at = 0.0
        self._sending = threading.Lock()
        self._polling = threading.Lock()

    @property
    def idle(self) -> bool:
        """True if `flush` has nothing to wait for and nothing to raise."""
        return len(self._batches) == 1 and self._batches[-1].n_sent == 0 and not self._failures

    def can_publish_at_once(self, topic: str, *, is_boundary: bool) -> bool:
        """True if one more event would not have to wait."""
        has_room = topic in self._known_topics and len(self._sender.producer) < MAX_UNDELIVERED
        return has_room and not self._would_tie(is_boundary)

    def publish(self, topic: str, keys: Sequence[str | bytes], values: Sequence[bytes], *, is_boundary: bool) -> None:
        """Queue the events. Then it raises for earlier ones that failed, in case the caller never flushes."""
        if topic not in self._known_topics:
            with self._polling:
                self._sender.partitions(topic, self._timeout_s)
            self._known_topics.add(topic)
        if self._would_tie(is_boundary):
            time.sleep(KAFKA_TICK_S)
        for start in range(0, len(values), CHUNK):
            self._make_room()
            with self._sending:
                self._batches[-1].send(self._sender, topic, keys[start : start + CHUNK], values[start : start + CHUNK])
        self._sent_at[is_boundary] = time.monotonic()
        self._raise_failures()

    def flush(self) -> None:
        """Wait until Kafka has every event published so far. Raises, once, for those that it did not take."""
        with self._sending:
            if self._batches[-1].n_sent:
                self._batches.append(Batch(self._offsets, self._failures))
            waiting = list(self._batches)[:-1]
        n_left, deadline = -1, 0.0
        while (n_now := sum(batch.n_sent - batch.n_reported for batch in waiting)) > 0:
            if n_now != n_left:
                n_left, deadline = n_now, time.monotonic() + self._timeout_s
            self._require_time(deadline)
            with self._polling:
                if any(batch.n_reported < batch.n_sent for batch in waiting):
                    # Unlike poll, flush sends without lingering. Briefly, because it waits for later events too.
                    self._sender.producer.flush(0.002)
        with self._sending:
            while self._batches[0] in waiting:
                self._batches.popleft()
        self._raise_failures()

    def positions(self) -> list[Position]:
        """The last delivered record of each partition, unless every worker has long since applied it."""
        now = time.monotonic()
        positions = [Position(*partition, offset) for partition, offset in self._offsets.copy().items()]
        self._applied = {each: self._applied[each] for each in positions if each in self._applied}
        return [each for each in positions if now - self._applied.get(each, now) < FORGET_APPLIED_AFTER_S]

    def note_applied(self, positions: Sequence[Position]) -> None:
        for position in positions:
            self._applied.setdefault(position, time.monotonic())

    def close(self) -> None:
        try:
            self.flush()
        except KafkaUnavailableError:
            if not (n_lost := len(self._sender.producer)):
                raise
            raise KafkaUnavailableError(
                f"Closed with {n_lost:,} events that Kafka at {self._sender.access.servers} has not confirmed. "
                "Publish them again once it is back."
            ) from None
        finally:
            self._sender.producer.purge()

    def _would_tie(self, is_boundary: bool) -> bool:
        """Only Kafka's clock orders events across topics, so an erasure or a merge shares no tick with other events."""
        return time.monotonic() - self._sent_at[not is_boundary] < KAFKA_TICK_S

    def _make_room(self) -> None:
        now = time.monotonic()
        if len(self._sender.producer) < CHUNK and (now - self._polled_at < POLL_S or self._polling.locked()):
            return
        self._polled_at, deadline = now, now + self._timeout_s
        with self._polling:
            self._sender.producer.poll(0)
            while len(self._sender.producer) >= MAX_UNDELIVERED:
                self._require_time(deadline)
                self._sender.producer.poll(POLL_S)

    def _require_time(self, deadline: float) -> None:
        if time.monotonic() > deadline:
            raise KafkaUnavailableError(
                f"Kafka at {self._sender.access.servers} has confirmed no event for {self._timeout_s:g} s. "
                "Check that it is running."
            )

    def _raise_failures(self) -> None:
        if self._failures:
            with self._polling:
                failures, self._failures[:] = self._failures[:], []
            if failures:
                cause = self._sender.explain(*failures[-1])
                raise type(cause)(f"{len(failures):,} of the events were not published. {cause}")
