"""Times one worker through Kafka, beside a bare consumer and a bare echo on the same broker.

python -m benchmarks.service [DATA] [--generated N_RATINGS] [--scaling]
"""

import argparse
import asyncio
import dataclasses
import http.client
import itertools
import signal
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import psutil
from confluent_kafka.admin import AdminClient, NewTopic  # type: ignore[attr-defined]
from redis import Redis

from benchmarks import bare
from benchmarks.load import AT_ONCE, Asker, Fields, catalogue_of, publish, publishing, ratings_of
from hybridcf.files import Dataset, load_dataset
from hybridcf.generated import generate
from hybridcf.messages.encoding import encode
from worker.cli.tune import run_rounds
from worker.kafka.names import qualified
from worker.local import LocalStack, LocalWorker, free_port
from worker.settings import Settings

REQUESTS_PER_S, RATINGS_PER_S = 200, 20_000
N_LIVE_RATINGS = 300_000
N_FLOODED, N_BULK = 10_000, 300_000


def report(work: str, figure: float, unit: str, baseline: float | None = None) -> None:
    beside = "" if baseline is None else f"  bare {baseline:,.{2 * (baseline < 100)}f}, ratio {figure / baseline:.2f}"
    print(f"{work:58}{figure:>10,.{2 * (figure < 100)}f} {unit:10}{beside}", flush=True)


def percentiles_ms(waits: list[float]) -> tuple[float, float]:
    median, high = 1000 * np.percentile(waits, [50, 99])
    return median, high


def report_waits(work: str, waits: list[float], bare_waits: list[float] | None = None) -> None:
    baselines = percentiles_ms(bare_waits) if bare_waits else (None, None)
    for name, figure, baseline in zip(("p50", "p99"), percentiles_ms(waits), baselines, strict=True):
        report(f"{work}, {name}", figure, "ms", baseline)


def cpu_seconds(pid: int) -> float:
    """With the children that have ended, which is where folds and tuning rounds run."""
    return sum(psutil.Process(pid).cpu_times()[:4])


class Run:
    def __init__(self, data: Dataset, folder: Path, cleanup: ExitStack) -> None:
        self.data, self.folder = data, folder
        self.cut = len(data) - min(N_LIVE_RATINGS, len(data) // 3)
        self.live = data.take(slice(self.cut, None))
        self.stack = cleanup.enter_context(LocalStack(folder))
        low, high = data.rating_range
        # The long session lets the worker stay frozen while a backlog builds up.
        own = Settings(rating_min=low, rating_max=high, tune_interval_s=0, http_port=free_port(), session_timeout_s=600)
        self.settings = self.stack.connect(own)
        self.worker = cleanup.enter_context(LocalWorker(folder / "worker", self.settings))
        self.empty_bytes = psutil.Process(self.worker.pid).memory_info().rss
        self.redis = cleanup.enter_context(Redis.from_url(self.settings.redis))
        self.asker = cleanup.enter_context(closing(Asker(self.settings)))
        self._users = data.user_ids[np.random.default_rng(0).integers(self.cut, size=N_FLOODED)].tolist()

    def requests(self, n: int | None = None, until: Callable[[], bool] = lambda: False) -> Iterator[Fields]:
        users = itertools.islice(itertools.cycle(self._users), n)
        return ({"user_id": user_id} for user_id in itertools.takewhile(lambda _: not until(), users))

    def backlog(self) -> None:
        publish(self.settings, catalogue_of(self.data))
        self.asker.settle()
        self.worker.signal(signal.SIGSTOP)
        publish(self.settings, ratings_of(self.data.take(slice(self.cut))))
        after, cpu = self.asker.everything(), cpu_seconds(self.worker.pid)
        started = time.perf_counter()
        self.worker.signal(signal.SIGCONT)
        self.asker.ask(kind="status", after=after)
        served, served_cpu = time.perf_counter(), cpu_seconds(self.worker.pid)
        self.asker.settle()
        settled = time.perf_counter()
        self.wait_for_fold()
        parsed = max(asyncio.run(bare.parsed_per_second(self.settings, min(self.cut, 10**6))) for _ in range(2))
        report("Backlog to stored and served", self.cut / (served - started), "ratings/s", parsed)
        report("  until no row is stale", self.cut / (settled - started), "ratings/s", parsed)
        report("  the worker's CPU until served", 1e6 * (served_cpu - cpu) / self.cut, "us/rating")

    def size(self) -> None:
        n_ratings = self.asker.ask(kind="status")["status"]["n_ratings"]
        report("Redis", self.redis.info("memory")["used_memory"] / n_ratings, "B/rating")
        grown = psutil.Process(self.worker.pid).memory_info().rss - self.empty_bytes
        report("Worker, beyond an empty one", grown / n_ratings, "B/rating")
        self.worker.stop()
        started = time.perf_counter()
        self.worker.start()
        report("Restart to ready", time.perf_counter() - started, "s")
        grown = psutil.Process(self.worker.pid).memory_info().rss - self.empty_bytes
        report("Restarted worker, beyond an empty one", grown / n_ratings, "B/rating")

    def tuning(self) -> None:
        worker, peak = psutil.Process(self.worker.pid), 0
        own = worker.memory_info().rss

        def is_over() -> bool:
            nonlocal peak
            if next(calls) % REQUESTS_PER_S == 0:
                measurer.submit(measure)
            return rounds.done()

        def measure() -> None:
            nonlocal peak
            peak = max([peak, *(child.memory_full_info().uss for child in worker.children())])

        with ThreadPoolExecutor(2) as measurer:
            calls, rounds = itertools.count(), measurer.submit(run_rounds, self.settings)
            report_waits("Request during tuning", self.asker.time(self.requests(until=is_over), REQUESTS_PER_S))
        for stored in rounds.result():
            report(f"  the round of {stored.round.model}", stored.round.seconds, "s")
        report("  its own memory, as a share of the worker's", peak / own, "")

    def flood(self, packed: bool = False) -> float:
        started = time.perf_counter()
        self.asker.time(self.requests(N_FLOODED), AT_ONCE, packed)
        return N_FLOODED / (time.perf_counter() - started)

    def under_traffic(self) -> list[float]:
        with publishing(self.settings, ratings_of(self.live), RATINGS_PER_S):
            return self.asker.time(self.requests(len(self.live) * REQUESTS_PER_S // RATINGS_PER_S), REQUESTS_PER_S)

    def beside_the_echo(self) -> None:
        cpu = cpu_seconds(self.worker.pid)
        answers = self.flood()
        cpu = cpu_seconds(self.worker.pid) - cpu
        packed_answers, waits = self.flood(packed=True), self.under_traffic()
        self.asker.settle()
        self.wait_for_fold()
        # The echo gets a namespace of its own, which no worker reads.
        own, asker = self.settings, self.asker
        self.settings = dataclasses.replace(own, namespace="bare")
        self.create_topics({"ratings": own.partitions, "requests": own.partitions, "recommendations": 1})
        with bare.echoing(self.settings), closing(Asker(self.settings)) as self.asker:
            bare_waits, bare_answers = self.under_traffic(), self.flood()
        self.settings, self.asker = own, asker
        report("Answers", answers, "/s", bare_answers)
        report("  in MessagePack", packed_answers, "/s", bare_answers)
        report("  the worker's CPU", 1e6 * cpu / N_FLOODED, "us/answer")
        report_waits(f"Request during {RATINGS_PER_S:,} ratings/s", waits, bare_waits)

    def freshness(self) -> None:
        waits = []
        for request in self.requests(300):
            rated = self.asker.ask(**request)["items"][0]["item_id"]
            event = request | {
                "item_id": rated,
                "rating": self.settings.rating_max,
                "timestamp": self.data.times[-1].item(),
            }
            started = time.perf_counter()
            answer = self.asker.ask(**request, after=self.asker.rate(event))
            waits.append(time.perf_counter() - started)
            if any(entry["item_id"] == rated for entry in answer["items"]):
                raise RuntimeError("a rated item was recommended")
        report_waits("A rating to a list that reflects it", waits)

    def over_http(self) -> None:
        waits = []
        with closing(http.client.HTTPConnection("127.0.0.1", self.worker.port)) as connection:
            for request in self.requests(1000):
                started = time.perf_counter()
                connection.request("POST", "/requests", encode(request))
                connection.getresponse().read()
                waits.append(time.perf_counter() - started)
        report_waits("Request over HTTP, one at a time", waits)

    def during(self, work: str, records: Iterable[tuple[str, str, bytes]], n_requests: int) -> None:
        self.worker.signal(signal.SIGSTOP)
        publish(self.settings, records)
        self.worker.signal(signal.SIGCONT)
        self.asker.ask(kind="status")
        report_waits(f"Request during {work}", self.asker.time(self.requests(n_requests), REQUESTS_PER_S))

    def during_backlogs(self) -> None:
        # New users, or the engine would have less to do than for real ratings.
        first = self.data.take(slice(10**6))
        self.during(
            "a backlog", ratings_of(dataclasses.replace(first, user_ids=first.user_ids + "'")), len(first) // 2000
        )
        self.asker.settle()
        self.beside_heavy_hitters()
        self.create_topics({"recommendations.campaign": 1})
        reply_to = qualified(self.settings, "recommendations.campaign")

        def campaign(requests: Iterable[Fields]) -> Iterator[tuple[str, str, bytes]]:
            for n, request in enumerate(requests):
                yield "bulk-requests", str(n), encode(request | {"request_id": n, "reply_to": reply_to})

        slowest = {"user_ids": self._users[:100], "n": 1000, "explain": True, "model": "threshold"}
        self.during("6 of the slowest bulk requests", campaign([slowest] * 6), 600)
        self.during(f"{N_BULK:,} bulk requests", campaign(self.requests(N_BULK)), 2000)

    def beside_heavy_hitters(self) -> None:
        """One user has rated 100,000 items and 100,000 users one item, and both go on at 100 ratings a second."""

        def heavy(numbers: range) -> Iterator[tuple[str, str, bytes]]:
            for n in numbers:
                for user_id, item_id in (("heavy", f"rare-{n}"), (f"passing-{n}", "everybody's")):
                    event = {"user_id": user_id, "item_id": item_id, "rating": self.settings.rating_max, "timestamp": n}
                    yield "ratings", user_id, encode(event)

        publish(self.settings, heavy(range(100_000)))
        self.asker.settle()
        self.wait_for_fold()
        with publishing(self.settings, heavy(range(100_000, 100_500)), 200):
            report_waits("Request beside a heavy user and item", self.asker.time(self.requests(1000), REQUESTS_PER_S))

    def scaling(self) -> None:
        """The same load on 1, 2 and 4 workers, each time from an empty namespace."""
        self.worker.stop()
        for n_workers in (1, 2, 4):
            own = dataclasses.replace(self.settings, namespace=f"of-{n_workers}", session_timeout_s=10)
            with ExitStack() as cleanup:
                workers = [
                    cleanup.enter_context(
                        LocalWorker(self.folder / f"worker-{n}", dataclasses.replace(own, http_port=free_port()))
                    )
                    for n in range(n_workers)
                ]
                self.asker = cleanup.enter_context(closing(Asker(own)))
                publish(own, catalogue_of(self.data))
                pids = [worker.pid for worker in workers]
                marks = [np.array([cpu_seconds(pid) for pid in [*pids, self.stack.redis.pid]])]
                for work in (lambda own=own: publish(own, ratings_of(self.data), 5 * RATINGS_PER_S), self.flood):
                    work()
                    self.asker.settle()
                    self.wait_for_fold(own.namespace)
                    marks.append(np.array([cpu_seconds(pid) for pid in [*pids, self.stack.redis.pid]]))
            for_ratings, for_requests = np.diff(marks, axis=0)
            report(f"Each of {n_workers} workers' CPU", 1e6 * for_ratings[:-1].mean() / len(self.data), "us/rating")
            report("  for requests", 1e6 * for_requests[:-1].mean() / N_FLOODED, "us/request")
            report("  Redis's CPU", 1e6 * for_ratings[-1] / len(self.data), "us/rating")

    def create_topics(self, partitions: dict[str, int]) -> None:
        admin = AdminClient({"bootstrap.servers": self.settings.kafka})
        topics = [NewTopic(qualified(self.settings, name), n) for name, n in partitions.items()]
        for future in admin.create_topics(topics).values():
            future.result()
        time.sleep(1)

    def wait_for_fold(self, namespace: str = "hybridcf") -> None:
        """Until the journal is empty; or for one fold, while the slow sweep keeps adding to it."""
        head = f"{namespace}:head"
        last = int(self.redis.hget(head, "last").split(b"-")[0])
        while int(self.redis.hget(head, "trimmed").split(b"-")[0]) < last:
            time.sleep(0.1)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, help="rating files; without them, a generated catalogue")
    parser.add_argument("--generated", type=int, default=1_000_000, help="how many ratings to generate")
    parser.add_argument("--scaling", action="store_true", help="only the CPU of 1, 2 and 4 workers")
    options = parser.parse_args(arguments)
    size = options.generated
    data = load_dataset(options.data).in_time_order() if options.data else generate(size // 100, size // 200, size)
    print(f"{data.name}: {len(data):,} ratings, {psutil.cpu_count()} cores")
    with tempfile.TemporaryDirectory() as folder, ExitStack() as cleanup:
        run = Run(data, Path(folder), cleanup)
        if options.scaling:
            return run.scaling()
        for part in (run.backlog, run.tuning, run.beside_the_echo, run.size, run.freshness, run.over_http):
            part()
        run.during_backlogs()


if __name__ == "__main__":
    main()
