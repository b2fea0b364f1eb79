"""Times the HTTP interface: answers beside those over Kafka, and POST /events beside a bare aiohttp handler.

python -m benchmarks.over_http [DATA ...] [--generated N_RATINGS]

The bare handler splits the body with msgspec, gives confluent-kafka each event under its user's key, and waits for
Kafka to confirm them. It checks nothing, and nobody reads its topic. The worker also ingests what it is sent, on the
same core, so it is timed a second time while Redis takes no writes.
"""

import asyncio
import dataclasses
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from multiprocessing.synchronize import Event
from random import Random
from typing import Any

import msgspec
from aiohttp import ClientSession, web
from confluent_kafka import Producer

from benchmarks import bare
from benchmarks.deployed import Deployment, Requests, cpu_seconds, create_topics, report, servers
from benchmarks.load import AT_ONCE, catalogue_of, publish, ratings_of
from benchmarks.measuring import data_argument
from hybridcf.client.writer import EVENT_PRODUCER
from hybridcf.messages.encoding import encode
from worker.kafka.topics import qualified
from worker.local import free_port
from worker.settings import Settings

# By the number of events in a body: how many bodies a run posts, and from how many callers.
LOADS = {1: (2000, 32), 1000: (30, 4)}
N_ASKERS = 32
N_RUNS = 3
POLL_S = 0.001
PAUSE_AT_MOST_MS = 600_000


class _Keyed(msgspec.Struct):
    user_id: str


async def bare_handler(settings: Settings, ready: Event) -> None:
    topic = qualified(settings, "interactions")
    quick = {"bootstrap.servers": settings.kafka, "linger.ms": 0, "socket.nagle.disable": True}
    producer = Producer(EVENT_PRODUCER | quick)
    split, keyed = msgspec.json.Decoder(dict[str, list[msgspec.Raw]]).decode, msgspec.json.Decoder(_Keyed).decode

    async def take(request: web.Request) -> web.Response:
        events = split(await request.read())["interactions"]
        confirmed, n_left = asyncio.Event(), len(events)

        def count(*_: Any) -> None:
            nonlocal n_left
            if not (n_left := n_left - 1):
                confirmed.set()

        for event in events:
            producer.produce(topic, bytes(event), keyed(event).user_id, on_delivery=count)
        await confirmed.wait()
        return web.Response(body=b"{}")

    application = web.Application()
    application.router.add_post("/events", take)
    runner = web.AppRunner(application, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", settings.http_port).start()
    ready.set()
    while True:
        producer.poll(0)
        await asyncio.sleep(POLL_S)


def bodies_of(n_events: int, n_bodies: int, rng: Random) -> list[bytes]:
    def view() -> dict[str, str]:
        return {"user_id": f"u{rng.randrange(20_000)}", "item_id": f"i{rng.randrange(2000)}", "event": "view"}

    return [encode({"interactions": [view() for _ in range(n_events)]}) for _ in range(n_bodies)]


async def posts_per_second(port: int, path: str, bodies: list[bytes], n_callers: int) -> float:
    async def call(left: Iterator[bytes]) -> None:
        for body in left:
            async with session.post(path, data=body) as response:
                await response.read()

    headers = {"content-type": "application/json"}
    async with ClientSession(f"http://127.0.0.1:{port}", headers=headers, raise_for_status=True) as session:
        left = iter(bodies)
        started = time.perf_counter()
        await asyncio.gather(*(call(left) for _ in range(n_callers)))
        return len(bodies) / (time.perf_counter() - started)


def answers(system: Deployment, requests: Requests) -> None:
    """The two ways take turns on the same requests, and each figure is the median of its runs."""
    worker, asked = system.workers[0], list(requests.some(len(requests.users)))
    bodies = list(map(encode, asked))

    def cpu_us(flood: Callable[[], object]) -> float:
        before = cpu_seconds(worker.pid)
        flood()
        return 1e6 * (cpu_seconds(worker.pid) - before) / len(asked)

    over_http, over_kafka = [], []
    for _ in range(N_RUNS):
        over_http.append(cpu_us(lambda: asyncio.run(posts_per_second(worker.port, "/requests", bodies, N_ASKERS))))
        over_kafka.append(cpu_us(lambda: system.asker.time(asked, AT_ONCE)))
    report(
        "The worker's CPU, HTTP beside Kafka", statistics.median(over_http), "us/answer", statistics.median(over_kafka)
    )


def events(system: Deployment, bare_port: int, n_events: int) -> None:
    """They take turns, and the worker comes to rest in between. Each figure is the best of its runs."""
    n_bodies, n_callers = LOADS[n_events]
    rng, port = Random(0), system.workers[0].port

    def rate_at(port: int) -> float:
        return n_events * asyncio.run(posts_per_second(port, "/events", bodies_of(n_events, n_bodies, rng), n_callers))

    bare_rates, rates, rates_alone = [], [], []
    for _ in range(N_RUNS):
        bare_rates.append(rate_at(bare_port))
        rates.append(rate_at(port))
        system.rest()
        system.redis.client_pause(PAUSE_AT_MOST_MS, all=False)
        rates_alone.append(rate_at(port))
        system.redis.client_unpause()
        system.rest()
    report(f"POST /events, {n_events:,} in a body", max(rates), "events/s", max(bare_rates))
    report("  while ingest is held up", max(rates_alone), "events/s", max(bare_rates))


def main(arguments: list[str] | None = None) -> None:
    data = data_argument(__doc__, arguments)
    with servers(data) as (stack, settings), ExitStack() as cleanup:
        system = Deployment(stack, settings, 1, cleanup)
        publish(settings, [*catalogue_of(data), *ratings_of(data)])
        system.rest()
        answers(system, Requests(data))
        alone = dataclasses.replace(settings, namespace=f"bare-{settings.namespace}", http_port=free_port())
        create_topics(alone, {"interactions": settings.partitions})
        with bare.running(bare_handler, alone):
            for n_events in LOADS:
                events(system, alone.http_port, n_events)


if __name__ == "__main__":
    main()
