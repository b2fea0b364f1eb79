"""Times the clients and the question commands, each beside a baseline from the same run.

python -m benchmarks.client
"""

import asyncio
import itertools
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition

from benchmarks.files import command
from benchmarks.measuring import generated, median_seconds, seconds
from hybridcf.client import AsyncClient, Client
from worker.cli.connection import connect
from worker.cli.display import table
from worker.cli.importing import run_import
from worker.local import LocalStack, free_port
from worker.settings import Settings

N_EVENTS = 200_000
N_REQUESTS = 5000
N_STARTS = 7

Row = tuple[str, float, str, float]


class Bare:
    """confluent-kafka by hand, with no checks, time-outs or types."""

    def __init__(self, settings: Settings) -> None:
        servers = {"bootstrap.servers": settings.kafka, "log_level": 0}
        self.publisher = Producer(servers | {"queue.buffering.max.messages": N_EVENTS})
        self.requester = Producer(servers | {"linger.ms": 0})
        self.answers = Consumer(servers | {"group.id": "bare", "enable.auto.commit": False})
        self.answers.assign([TopicPartition("hybridcf.recommendations", 0, OFFSET_BEGINNING)])
        self.numbers = itertools.count()

    def publish(self, users: list[str], items: list[str], ratings: list[float]) -> None:
        for user, item, rating in zip(users, items, ratings, strict=True):
            value = json.dumps({"user_id": user, "item_id": item, "rating": rating})
            self.publisher.produce("hybridcf.ratings", value, user)
        self.publisher.flush()

    def ask(self, users: list[str]) -> None:
        waiting = set()
        for user in users:
            waiting.add(key := f"bare-{next(self.numbers)}".encode())
            self.requester.produce("hybridcf.requests", json.dumps({"request_id": key.decode(), "user_id": user}), key)
        while waiting:
            if (answer := self.answers.poll(30)).key() in waiting:
                waiting.remove(answer.key())
                json.loads(answer.value())


def asking(settings: Settings, client: Client, bare: Bare, users: list[str]) -> Iterator[Row]:
    async def all_at_once() -> float:
        async with AsyncClient(settings.kafka, timeout_s=60) as concurrent:
            await concurrent.status()
            started = time.perf_counter()
            await asyncio.gather(*map(concurrent.recommend, users))
            return time.perf_counter() - started

    def rate_and_ask() -> None:
        client.rate("bench", "i1", 4)
        client.recommend("bench")

    one, many = median_seconds(bare.ask, [users[:1]] * (len(users) // 5)), seconds(lambda: bare.ask(users)) / len(users)
    yield (
        "recommend, one at a time",
        median_seconds(client.recommend, users[:1] * (len(users) // 5)),
        "bare round trip",
        one,
    )
    yield (
        "rate, then recommend",
        median_seconds(lambda _: rate_and_ask(), range(len(users) // 15)),
        "bare round trip",
        one,
    )
    yield "AsyncClient, all at once", asyncio.run(all_at_once()) / len(users), "bare, at once", many
    campaign = client.ask_many({"user_id": user} for user in users)
    yield "ask_many", seconds(lambda: list(campaign)) / len(users), "bare, at once", many


def publishing(client: Client, bare: Bare, columns: tuple[list[str], list[str], list[float]]) -> Iterator[Row]:
    def each(work: Callable[[], object]) -> float:
        taken = seconds(lambda: (work(), client.flush()))
        client.wait_until_served()
        return taken / N_EVENTS

    baseline = "bare json.dumps and produce", each(lambda: bare.publish(*columns))
    yield "rate_many", each(lambda: client.rate_many(*columns)), *baseline
    yield "rate", each(lambda: list(map(client.rate, *columns))), *baseline


def commands(settings: Settings) -> Iterator[Row]:
    imports = [sys.executable, "-c", "import confluent_kafka, typer"]
    baseline = "importing its two libraries", median_seconds(subprocess.check_call, [imports] * N_STARTS)
    for words in (["--help"], ["status"], ["recommend", "u1"]):
        yield (
            f"hybridcf {' '.join(words)}",
            statistics.median(command(settings, *words) for _ in range(N_STARTS)),
            *baseline,
        )


def main() -> None:
    data = generated(N_EVENTS)
    columns = data.user_ids.tolist(), data.item_ids.tolist(), data.ratings.tolist()
    with tempfile.TemporaryDirectory() as folder, LocalStack(Path(folder)) as stack:
        settings = stack.connect(Settings(http_port=free_port(), tune_interval_s=0))
        stack.start_workers(settings)
        with connect(settings, timeout_s=60) as client:
            run_import(client, data)
            while client.status().stale_rows:
                pass
            bare = Bare(settings)
            rows = [*asking(settings, client, bare, columns[0][:N_REQUESTS]), *commands(settings)]
            rows += publishing(client, bare, columns)
            bare.answers.close()
    cells = [
        [name, f"{1e6 * own:,.1f}", other, f"{1e6 * base:,.1f}", f"{own / base:.2f}"] for name, own, other, base in rows
    ]
    print(table([["Work", "µs each", "Baseline", "µs each", "Ratio"], *cells]))


if __name__ == "__main__":
    main()
