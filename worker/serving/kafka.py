"""Answers the requests of one topic. It needs no Redis: its place is kept in Kafka."""

import asyncio
import contextlib
import logging
import time
from collections import defaultdict, deque
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from confluent_kafka import KafkaError, KafkaException, TopicPartition

from hybridcf.errors import InvalidEventError, RequestError
from hybridcf.messages.answers import Answer
from hybridcf.messages.encoding import MSGPACK, encode
from hybridcf.messages.requests import check_request, read_request, request_id_of
from worker.ingest.dead_letters import DeadLetters
from worker.kafka.cluster import Cluster
from worker.kafka.reader import Reader, Record, is_packed
from worker.kafka.topics import qualified, reply_prefix
from worker.kafka.writer import Done, Headers, Writer
from worker.monitoring import metrics
from worker.runtime.pacing import Pacer
from worker.serving.dispatcher import AFTER_TIMEOUT_S, EXPIRY_S, Dispatcher, Meter, Prepared, failure
from worker.serving.long_queues import SecondCore

log = logging.getLogger(__name__)

STEP_RECORDS = 64
LONG_STEP_RECORDS = 2000  # when a second core can help
# How long live requests may keep the loop before ingest gets a turn.
LIVE_SLICE_S = 0.005
_STORE_EVERY_S = 0.1
_PACKED: Headers = [("content-type", MSGPACK.encode())]


@dataclass
class Progress:
    """One partition's requests. It is committed up to the lowest one whose answer Kafka does not have yet."""

    undelivered: set[int] = field(default_factory=set)
    next_offset: int = 0

    def begin(self, offset: int) -> Done:
        self.undelivered.add(offset)
        self.next_offset = offset + 1
        return partial(self._finish, offset)

    def _finish(self, offset: int, error: KafkaError | None) -> None:
        if error is not None:
            metrics.UNDELIVERED.inc()
            log.error("Kafka refused an answer: %s", error.str())
        self.undelivered.discard(offset)

    @property
    def committable(self) -> int:
        return min(self.undelivered, default=self.next_offset)


class Unread(NamedTuple):
    record: Record
    done: Done


@dataclass(slots=True)
class Asked:
    request_id: str
    fields: dict[str, Any]
    packed: bool
    expires_at: float
    started: float
    done: Done
    prepared: Prepared | None


class RequestServer:
    name, via, linger_ms = "requests", "kafka", 0
    expiry_s = EXPIRY_S
    # Reading stops while this many requests wait or this many answers are undelivered.
    max_in_hand = 50_000

    def __init__(self, dispatcher: Dispatcher, cluster: Cluster, letters: DeadLetters) -> None:
        self.has_joined = False
        self.idle = asyncio.Event()
        self._dispatcher, self._cluster, self._letters = dispatcher, cluster, letters
        settings = cluster.settings
        self._topic, self._answers = qualified(settings, self.name), qualified(settings, "recommendations")
        self._meter = Meter(self.via)
        self._progress: defaultdict[int, Progress] = defaultdict(Progress)
        self._waiting: set[asyncio.Task[Any]] = set()
        self._outbox: list[tuple[Asked, str, Answer[Any]]] = []
        self._stored_at = self._turn_began = 0.0
        self._is_closing = False
        self._serving = asyncio.Lock()
        self._second_core = SecondCore(self._prepare, self._handle)
        self._writer = Writer(settings, self.linger_ms)
        config = {"auto.offset.reset": "earliest", "queued.min.messages": LONG_STEP_RECORDS}
        self._reader = Reader(cluster, self.name, [self._topic], config, self._on_assign, self._on_revoke)

    async def step(self) -> None:
        if self._is_closing or len(self._waiting) + len(self._writer) >= self.max_in_hand:
            await asyncio.sleep(0.01)
        else:
            async with self._serving:
                await self._serve()
        if not self._is_closing:
            self._writer.poll()
            if time.monotonic() - self._stored_at > _STORE_EVERY_S:
                self._store_offsets()

    async def close(self) -> None:
        """Answers what it has read, commits that, and hands its partitions over."""
        self._is_closing = True
        async with self._serving:
            if self._waiting:
                await asyncio.wait(self._waiting, timeout=AFTER_TIMEOUT_S + 0.5)
            self._empty_outbox()
            await self._writer.drain(1)
            await self._reader.close()

    def _step_records(self) -> int:
        return LONG_STEP_RECORDS if self._second_core.is_available else STEP_RECORDS

    async def _serve(self) -> None:
        if not (records := await self._reader.read(self._step_records(), wait=False)):
            self.idle.set()
            records = await self._reader.read(STEP_RECORDS)
            self._turn_began = time.perf_counter()
        # All are noted before any is answered, so that no commit can pass one by.
        queue: deque[Unread] = deque()
        for record in records:
            if (error := record.error()) is None:
                queue.append(Unread(record, self._progress[record.partition()].begin(record.offset())))
            else:
                log.warning("Reading requests: %s", error.str())
        with self._second_core.helping_with(queue):
            while queue:
                first = queue.popleft()
                await self._take_turn()
                self._handle(first)
        self._empty_outbox()

    async def _take_turn(self) -> None:
        if time.perf_counter() - self._turn_began > LIVE_SLICE_S:
            self.idle.clear()
            await asyncio.sleep(0)
            self._turn_began = time.perf_counter()

    def _prepare(self, unread: Unread) -> Prepared | None:
        """Whatever is wrong with a request is found again when it is handled."""
        try:
            fields = read_request(unread.record.value(), is_packed(unread.record))
            return self._dispatcher.prepare(check_request(fields), fields)
        except (InvalidEventError, RequestError):
            return None

    def _handle(self, unread: Unread, prepared: Prepared | None = None) -> None:
        record, done = unread
        started, packed = time.perf_counter(), False
        try:
            packed = is_packed(record)
            fields = read_request(record.value(), packed)
            request_id = request_id_of(fields)
        except InvalidEventError as reason:
            return self._letters.send(self._writer, record, packed, reason, done)
        asked = Asked(request_id, fields, packed, self._expiry(record), started, done, prepared)
        reply_to = fields.get("reply_to")
        if reply_to is None or self._cluster.is_known_reply_topic(reply_to):
            self._answer(asked, reply_to or self._answers)
        else:
            self._keep(asyncio.create_task(self._answer_to(asked, reply_to)))

    def _expiry(self, record: Record) -> float:
        milliseconds: int = record.timestamp()[1]
        now = time.time()
        return self.expiry_s + (min(milliseconds / 1000, now) if milliseconds >= 0 else now)

    def _keep(self, task: asyncio.Task[Any]) -> None:
        self._waiting.add(task)
        task.add_done_callback(self._waiting.discard)

    async def _answer_to(self, asked: Asked, reply_to: Any) -> None:
        if await self._cluster.is_reply_topic(reply_to):
            await self._take_turn()
            self._answer(asked, reply_to)
        else:
            reason = f"reply_to must be an existing topic that starts with {reply_prefix(self._cluster.settings)}"
            self._send(asked, self._answers, failure("invalid", reason))

    def _answer(self, asked: Asked, topic: str) -> None:
        answer = self._dispatcher.dispatch(asked.fields, asked.expires_at - time.time(), asked.prepared)
        if isinstance(answer, Answer):
            self._send(asked, topic, answer)
        else:
            answer.add_done_callback(partial(self._send_result, asked, topic))
            self._keep(answer)

    def _send_result(self, asked: Asked, topic: str, task: asyncio.Task[Answer[Any]]) -> None:
        if not task.cancelled():
            self._send(asked, topic, task.result())

    def _send(self, asked: Asked, topic: str, answer: Answer[Any]) -> None:
        self._meter.count(answer, asked.started)
        if not self._outbox:
            asyncio.get_running_loop().call_soon(self._empty_outbox)
        self._outbox.append((asked, topic, answer))

    def _empty_outbox(self) -> None:
        """A turn's answers go together, because waking the producer's thread costs more than an answer does."""
        outbox, self._outbox = self._outbox, []
        for asked, topic, answer in outbox:
            self._writer.send(topic, *_as_record(asked, answer), asked.done, partial(_too_large, asked))

    def _store_offsets(self) -> None:
        self._stored_at = time.monotonic()
        offsets = [TopicPartition(self._topic, n, each.committable) for n, each in list(self._progress.items())]
        with contextlib.suppress(KafkaException):  # The partition is no longer ours.
            if offsets:
                self._reader.consumer.store_offsets(offsets=offsets)

    def _on_assign(self, *_: object) -> None:
        self._progress = defaultdict(Progress)
        self.has_joined = True

    def _on_revoke(self, *_: object) -> None:
        self._writer.flush_unless_on_loop(0.5)
        self._store_offsets()
        self._progress = defaultdict(Progress)


class BulkRequestServer(RequestServer):
    """Works only while no live request is waiting its turn, and lets none expire."""

    name, via, linger_ms = "bulk-requests", "bulk", 20
    expiry_s = float("inf")
    max_in_hand = 1000

    def __init__(
        self, dispatcher: Dispatcher, cluster: Cluster, letters: DeadLetters, live: RequestServer, pacer: Pacer
    ) -> None:
        super().__init__(dispatcher, cluster, letters)
        self._live, self._pacer = live, pacer

    def _step_records(self) -> int:
        """Its queue never gets a second core, because a fork would hold live requests up."""
        return STEP_RECORDS

    async def _take_turn(self) -> None:
        await self._pacer.pause()
        if not (self._live.idle.is_set() or self._is_closing):
            # A limit, so that the health check and the group still hear from this reader under a flood.
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._live.idle.wait(), 0.25)


def _as_record(asked: Asked, answer: Answer[Any]) -> tuple[bytes, bytes, Headers]:
    answer.request_id = asked.request_id
    return asked.request_id.encode(), encode(answer, asked.packed), _PACKED if asked.packed else []


def _too_large(asked: Asked) -> tuple[bytes, bytes, Headers]:
    return _as_record(asked, failure("invalid", "the answer is too large for Kafka; ask for a smaller n"))
