"""The Faust app. It runs the life cycle, the timers, the web server and the tuning agent.

Events and requests go through services that own their consumers, not through agents. An agent costs many times more
for each message, acknowledges one even when handling it fails, and shares its consumer with every other agent.
"""

import asyncio
import contextlib
import logging
import os
import signal
import sys
from collections.abc import AsyncIterable
from functools import partial
from typing import Any, NoReturn

import faust
import uvloop
from confluent_kafka import KafkaException
from faust.app.base import BootStrategy
from mode import Service
from redis import RedisError

from hybridcf.errors import HybridcfError
from worker.kafka.cluster import ClusterError
from worker.monitoring import logs
from worker.runtime.memory import release_freed
from worker.runtime.supervisor import Health, Step
from worker.settings import Settings, variable
from worker.sources.errors import RegistryError
from worker.store import explain, is_outage
from worker.web.http import HttpServer
from worker.wiring import Worker

log = logging.getLogger(__name__)
# A service narrates each of its steps. That goes where the libraries' logs do.
_FAUST_LOG = logging.getLogger("faust")

STOP_WITHIN_S = 8.5
RELEASE_EVERY_S = 30.0
SEEK_ORDERS_EVERY_S = 1.0
# A consumer's thread needs the GIL for a moment to hand a request over. Python's default would make it wait 5 ms.
SWITCH_INTERVAL_S = 0.0001


class Loop(Service):
    """Repeats one step for as long as the app runs."""

    logger = _FAUST_LOG

    def __init__(self, name: str, step: Step, health: Health, *, may_take_long: bool = False) -> None:
        super().__init__()
        self._attempt = partial(health.attempt, name, step, may_take_long=may_take_long)

    async def on_start(self) -> None:
        self._repeating = asyncio.create_task(self._repeat())

    async def on_stop(self) -> None:
        self._repeating.cancel()
        await asyncio.wait([self._repeating])

    async def _repeat(self) -> None:
        while not self.should_stop:
            await self._attempt()


class Web(Service):
    logger = _FAUST_LOG

    def __init__(self, server: HttpServer) -> None:
        super().__init__()
        self._server = server

    async def on_start(self) -> None:
        await self._server.start()

    async def on_stop(self) -> None:
        await self._server.stop()


class WithoutFaustConsumer(BootStrategy):
    enable_kafka = False
    enable_sensors = False  # They would wake each second to sample that consumer.


class App(faust.App):
    BootStrategy = WithoutFaustConsumer
    logger = _FAUST_LOG

    def __init__(self, settings: Settings, health: Health) -> None:
        super().__init__(settings.namespace, loop=asyncio.get_running_loop())
        self.worker: Worker | None = None
        self._settings = settings
        self._health = health
        self._is_tuning = False
        self._orders = self.channel()
        self.web_server(Web(HttpServer(settings, health, lambda: self.worker)))
        self.agent(self._orders, name="tuner")(self._tune)
        self.timer(RELEASE_EVERY_S, name="memory", traced=False)(self._release_memory)
        self.timer(SEEK_ORDERS_EVERY_S, name="tuning", traced=False)(self._order_tuning)

    async def on_first_start(self) -> None:
        """Faust would make folders for tables here, and there are none."""

    async def on_started(self) -> None:
        self.flow_control.resume()
        await super().on_started()
        worker = await Worker.open(self._settings)
        await self._health.attempt("heartbeat", worker.membership.beat)
        self.worker = worker
        writers = {"ingest": worker.ingest.step} | {f"source {each.source.name}": each.step for each in worker.sources}
        self._health.progress = dict.fromkeys(writers, lambda: worker.room.gate.scanned_at)
        for loop in (
            Loop("heartbeat", worker.membership.step, self._health),
            Loop("topics", worker.cluster.watch, self._health),
            Loop("journal", worker.replica.step, self._health),
            Loop("reload", worker.replica.reload_if_needed, self._health, may_take_long=True),
            *(Loop(name, step, self._health) for name, step in writers.items()),
            Loop("lag", worker.ingest.watch, self._health),
            *(Loop(f"lag of {each.source.name}", each.watch, self._health) for each in worker.sources),
            Loop("load", worker.loads.step, self._health),
            Loop("rows", worker.rows.step, self._health),
            Loop("compaction", worker.compactor.step, self._health, may_take_long=True),
            Loop("forgetting", worker.forgetter.forget, self._health, may_take_long=True),
            Loop("purge", worker.forgetter.purge, self._health, may_take_long=True),
            Loop("shown lists", worker.shown_lists.step, self._health, may_take_long=True),
            Loop("report", worker.reporter.step, self._health, may_take_long=True),
            Loop("requests", worker.requests.step, self._health),
            Loop("bulk requests", worker.bulk_requests.step, self._health),
        ):
            await self.add_runtime_dependency(loop)
        about = worker.membership.worker_id, self._settings.http_port, worker.status().n_ratings
        log.info("Serving as %s on port %d, with %d ratings.", *about)

    async def _release_memory(self) -> None:
        await asyncio.to_thread(release_freed)

    async def _order_tuning(self) -> None:
        async def check() -> None:
            if self.worker is not None and not self._is_tuning:
                await self.worker.tuner.publish()
                if (order := await self.worker.tuner.due()) is not None:
                    self._is_tuning = True
                    await self._orders.send(value=order)

        await self._health.attempt("tuning timer", check)

    async def _tune(self, orders: AsyncIterable[Any]) -> None:
        async for order in orders:
            assert self.worker is not None
            await self._health.attempt("tuner", partial(self.worker.tuner.run, order), may_take_long=True)
            self._is_tuning = False

    async def drain(self) -> None:
        """Requests go first, while ingest and the journal still run for those that wait for `after`."""
        if (worker := self.worker) is None:
            return
        await asyncio.gather(worker.requests.close(), worker.bulk_requests.close())
        await self.stop()
        with contextlib.suppress(RedisError):
            readers = [worker.ingest.close(), *(source.close() for source in worker.sources)]
            await asyncio.gather(*readers, worker.shown_lists.flush(), worker.membership.leave())


def _server_away(error: Exception) -> str | None:
    if isinstance(error, KafkaException | ClusterError):
        return "Kafka"
    if isinstance(error, RegistryError):
        return "the Schema Registry"
    return "Redis" if is_outage(error) else None


async def _serve(settings: Settings) -> NoReturn:
    health = Health(settings.stall_timeout_s, _server_away)
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, health.ask_to_stop)
    if not (settings.http_on_loopback or settings.http_token):
        log.warning("Nothing but the health checks can be read over HTTP until %s is set.", variable("http_token"))
    app = App(settings, health)

    async def start() -> None:
        try:
            await app.start()
        except Exception as fault:
            health.ask_to_stop(fault)

    starting = asyncio.create_task(start())
    fault = await health.stop
    starting.cancel()
    if isinstance(fault, RedisError):
        fault = explain(settings, fault)
    if isinstance(fault, HybridcfError) and settings.log_format == "text":
        print("Error:", " ".join(str(fault).split()), file=sys.stderr)
    elif fault is not None:
        log.critical("Stopping: %s", fault, exc_info=None if isinstance(fault, HybridcfError) else fault)
    await asyncio.wait([asyncio.create_task(app.drain())], timeout=STOP_WITHIN_S)
    sys.stderr.flush()
    # Nothing is left to save, and a normal exit would wait for threads that an absent Kafka can hold for minutes.
    os._exit(0 if fault is None else 1)


def run(settings: Settings) -> None:
    """Runs a worker until a signal or a fault stops it, and then ends the process."""
    logs.configure(settings)
    sys.setswitchinterval(SWITCH_INTERVAL_S)
    uvloop.run(_serve(settings))
