"""Publishes the events that come over HTTP, as the client would, and says where they landed."""

import asyncio
import logging
import math
import time
from collections.abc import Sequence

from confluent_kafka import KafkaError

from hybridcf.client.events import Events
from hybridcf.client.sender import Sender
from hybridcf.client.writer import EVENT_PRODUCER, KAFKA_TICK_S, MAX_UNDELIVERED, Batch
from hybridcf.errors import HybridcfError, RequestError
from hybridcf.messages.encoding import MSGPACK
from hybridcf.messages.requests import Position
from worker.kafka.reader import client_config
from worker.kafka.topics import qualified
from worker.runtime.pacing import Pacer
from worker.settings import Settings

log = logging.getLogger(__name__)

# The producer drops an event that Kafka has not confirmed by then, so none is sent long after its caller was refused.
CONFIRM_WITHIN_S = 5
_POLL_S = 0.001
_PACKED = [("content-type", MSGPACK.encode())]


class EventWriter:
    """It belongs to the event loop, which also serves the delivery reports."""

    def __init__(self, settings: Settings, pacer: Pacer) -> None:
        config = {"linger.ms": 0, "message.timeout.ms": 1000 * CONFIRM_WITHIN_S}
        self._sender = Sender(settings.kafka_access, client_config(settings) | EVENT_PRODUCER | config)
        self._settings = settings
        self._pacer = pacer
        self.last_posted = -math.inf  # by `perf_counter`
        self._waiting: dict[asyncio.Future[None], Batch] = {}

    async def publish(self, steps: Sequence[Events], packed: bool) -> list[Position]:
        """The last record of each partition, once Kafka has them all. Otherwise it raises `RequestError`.

        A caller who hangs up does not stop it, so that their events are not cut off halfway.
        """
        self.last_posted = time.perf_counter()
        if len(self._sender.producer) >= MAX_UNDELIVERED:
            raise RequestError("unavailable", f"{MAX_UNDELIVERED:,} events already wait for Kafka; none was sent")
        batch = Batch({}, [])
        if trouble := await asyncio.shield(self._deliver(batch, steps, packed)):
            log.warning("Could not publish events that came over HTTP. %s", trouble)
            raise RequestError("unavailable", f"{trouble}. Some of the events may have arrived; send them all again")
        return [Position(*partition, offset) for partition, offset in sorted(batch.offsets.items())]

    async def _deliver(self, batch: Batch, steps: Sequence[Events], packed: bool) -> str | None:
        """Send the events and wait for their reports. It gives what went wrong, if anything did."""
        try:
            for place, events in enumerate(steps):
                if place:
                    await self._pacer.pause()
                await self._send(batch, events, packed)
        except HybridcfError as refusal:
            return str(refusal).removesuffix(".")
        finally:
            # The producer's own time-out can come late, as while it looks up a broker's name.
            await asyncio.wait([self._reports_of(batch)], timeout=CONFIRM_WITHIN_S + 1)
        for error, topic in batch.failures:
            if error.code() != KafkaError._MSG_TIMED_OUT:
                return str(self._sender.explain(error, topic)).removesuffix(".")
        if batch.failures or batch.n_reported < batch.n_sent:
            return f"Kafka did not confirm the events within {CONFIRM_WITHIN_S} s"
        return None

    async def _send(self, batch: Batch, events: Events, packed: bool) -> None:
        """An erasure or a merge gets a millisecond to itself, because only Kafka's clock orders events across topics.

        The waits are two ticks long, since the loop's timers are rounded to one.
        """
        topic = qualified(self._settings, events.topic)
        if events.is_boundary:
            await asyncio.sleep(2 * KAFKA_TICK_S)
        batch.send(self._sender, topic, events.keys, events.values, _PACKED if packed else None)
        if events.is_boundary:
            await asyncio.sleep(2 * KAFKA_TICK_S)

    def _reports_of(self, batch: Batch) -> asyncio.Future[None]:
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_later(_POLL_S, self._poll)
        reported = loop.create_future()
        self._waiting[reported] = batch
        return reported

    def _poll(self) -> None:
        """Serve the reports that have come, for as long as any batch waits for one."""
        self._sender.producer.poll(0)
        for reported in [each for each, batch in self._waiting.items() if batch.n_reported == batch.n_sent]:
            del self._waiting[reported]
            reported.set_result(None)
        if self._waiting:
            asyncio.get_running_loop().call_later(_POLL_S, self._poll)
