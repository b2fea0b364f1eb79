"""Times one worker through Kafka, beside a bare consumer and a bare echo on the same broker.

python -m benchmarks.service [DATA ...] [--generated N_RATINGS]

Of an event log, it times only the backlog of its interactions.
"""

import dataclasses
import http.client
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import numpy as np
import psutil

from benchmarks import bare
from benchmarks.deployed import Deployment, Requests, cpu_seconds, create_topics, report, servers
from benchmarks.load import Asker, Fields, Record, catalogue_of, interactions_of, publish, publishing, ratings_of
from benchmarks.measuring import data_argument
from hybridcf.files import Dataset
from hybridcf.messages.encoding import encode
from worker.cli.tune import run_rounds
from worker.kafka.topics import qualified

REQUESTS_PER_S, RATINGS_PER_S = 200, 20_000
MOST_LIVE_RATINGS, LARGEST_BACKLOG, N_BACKLOGS = 300_000, 1_000_000, 3
MOST_ECHOES = 2000


def report_waits(work: str, waits: list[float], bare_waits: list[float] | None = None) -> None:
    for share in (50, 99):
        baseline = 1000 * np.percentile(bare_waits, share) if bare_waits else None
        report(f"{work}, p{share}", 1000 * np.percentile(waits, share), "ms", baseline)


def backlog(system: Deployment, data: Dataset) -> None:
    """Times the intake of a data set that holds only ratings, or only interactions."""
    unit, records = ("rating", ratings_of(data)) if data.events is None else ("interaction", interactions_of(data))
    asker, pid = system.asker, system.workers[0].pid
    publish(system.settings, catalogue_of(data))
    asker.settle()
    system.build_up(records)
    after, cpu, size = asker.everything(), cpu_seconds(pid), len(data)
    started = time.perf_counter()
    system.resume()
    asker.ask(kind="status", after=after)
    served, served_cpu = time.perf_counter(), cpu_seconds(pid)
    asker.settle()
    settled = time.perf_counter()
    system.rest()
    n_parsed, bare_started = min(size, LARGEST_BACKLOG), time.process_time()
    parsed = max(bare.parsed_per_second(system.settings, f"{unit}s", n_parsed) for _ in range(2))
    bare_cpu = (time.process_time() - bare_started) / (2 * n_parsed)
    report("Backlog to stored and served", size / (served - started), f"{unit}s/s", parsed)
    report("  until no row is stale", size / (settled - started), f"{unit}s/s", parsed)
    report("  the worker's CPU until served", 1e6 * (served_cpu - cpu) / size, f"us/{unit}", 1e6 * bare_cpu)


class Run:
    """The parts build on each other, in the order of `main`."""

    def __init__(self, data: Dataset, system: Deployment, cleanup: ExitStack) -> None:
        cut = len(data) - min(MOST_LIVE_RATINGS, len(data) // 3)
        self.data, self.imported, self.live = data, data.take(slice(cut)), data.take(slice(cut, None))
        self.system, self.settings, self.asker = system, system.settings, system.asker
        self.worker, self.requests = system.workers[0], Requests(self.imported)
        self.empty_bytes = self.worker_bytes()
        # The echo gets a namespace of its own, which no worker reads.
        self.bare = dataclasses.replace(self.settings, namespace=f"bare-{self.settings.namespace}")
        partitions = self.settings.partitions
        create_topics(self.bare, {"ratings": partitions, "requests": partitions, "recommendations": 1})
        cleanup.enter_context(bare.running(bare.echo, self.bare))
        self.echo = cleanup.enter_context(closing(Asker(self.bare)))
        self.requests.answers_per_second(self.echo)  # The broker's code for this path is compiled as it runs.

    def worker_bytes(self) -> int:
        return psutil.Process(self.worker.pid).memory_info().rss

    def floods(self) -> None:
        echoed, cpu = self.requests.answers_per_second(self.echo), cpu_seconds(self.worker.pid)
        report("Answers", self.requests.answers_per_second(self.asker), "/s", echoed)
        time.sleep(0.1)  # The child that shared the work counts once it has ended.
        report("  the worker's CPU", 1e6 * (cpu_seconds(self.worker.pid) - cpu) / len(self.requests.users), "us/answer")
        report("  in MessagePack", self.requests.answers_per_second(self.asker, packed=True), "/s", echoed)

    def during_tuning(self) -> None:
        worker, own = psutil.Process(self.worker.pid), self.worker_bytes()

        def peak_of_children(rounds: Future[object]) -> int:
            sizes = [0]
            while not rounds.done():
                with suppress(psutil.NoSuchProcess):
                    sizes += [child.memory_full_info().uss for child in worker.children()]
                time.sleep(0.5)
            return max(sizes)

        with ThreadPoolExecutor(2) as threads:
            rounds = threads.submit(run_rounds, self.settings)
            peak = threads.submit(peak_of_children, rounds)
            waits = self.asker.time(self.requests.until(rounds.done), REQUESTS_PER_S)
        report_waits(
            "Request during tuning",
            waits,
            self.echo.time(self.requests.some(min(len(waits), MOST_ECHOES)), REQUESTS_PER_S),
        )
        for stored in rounds.result():
            report(f"  the round of {stored.round.model}", stored.round.seconds, "s")
        report("  its own memory, as a share of the worker's", peak.result() / own, "")

    def during_traffic(self) -> None:
        waits, n_requests = [], len(self.live) * REQUESTS_PER_S // RATINGS_PER_S
        for settings, asker in ((self.settings, self.asker), (self.bare, self.echo)):
            with publishing(settings, ratings_of(self.live), RATINGS_PER_S):
                waits.append(asker.time(self.requests.some(n_requests), REQUESTS_PER_S))
            self.system.rest()
        report_waits(f"Request during {RATINGS_PER_S:,} ratings/s", *waits)

    def size(self) -> None:
        n_ratings = self.asker.ask(kind="status")["status"]["n_ratings"]
        report("Redis", self.system.redis.info("memory")["used_memory"] / n_ratings, "B/rating")
        report("Worker, beyond an empty one", (self.worker_bytes() - self.empty_bytes) / n_ratings, "B/rating")
        self.worker.stop()
        started = time.perf_counter()
        self.worker.start()
        report("Restart to ready", time.perf_counter() - started, "s")
        report("  its memory, beyond an empty one", (self.worker_bytes() - self.empty_bytes) / n_ratings, "B/rating")

    def freshness(self) -> None:
        waits, latest = [], {"rating": self.settings.rating_max, "timestamp": self.data.times[-1].item()}
        for request in self.requests.some(len(self.requests.users) // 20):
            rated = self.asker.ask(**request)["items"][0]["item_id"]
            started = time.perf_counter()
            answer = self.asker.ask(**request, after=self.asker.rate(request | latest | {"item_id": rated}))
            waits.append(time.perf_counter() - started)
            if any(entry["item_id"] == rated for entry in answer["items"]):
                raise RuntimeError("a rated item was recommended")
        report_waits("A rating to a list that reflects it", waits)

    def over_http(self) -> None:
        waits = []
        with closing(http.client.HTTPConnection("127.0.0.1", self.worker.port)) as connection:
            for request in self.requests.some(len(self.requests.users) // 10):
                started = time.perf_counter()
                connection.request("POST", "/requests", encode(request))
                connection.getresponse().read()
                waits.append(time.perf_counter() - started)
        report_waits("Request over HTTP, one at a time", waits)

    def during_backlogs(self) -> None:
        """The baseline is the echo, while the bare consumer reads as many ratings."""
        first, waits, bare_waits = self.data.take(slice(LARGEST_BACKLOG)), [], []
        for turn in range(N_BACKLOGS):
            goal = self.system.n_stored() + len(first)
            # New users, or the engine would have less to do than for real ratings.
            self.system.build_up(ratings_of(dataclasses.replace(first, user_ids=first.user_ids + f"/{turn}")))
            self.system.resume()
            waits += self.asker.time(self.requests.until(lambda: self.system.n_stored() >= goal), REQUESTS_PER_S)  # noqa: B023
            self.system.rest()
            with bare.running(bare.parsed_per_second, self.settings, "ratings", len(first)) as consumer:
                bare_waits += self.echo.time(self.requests.until(lambda: not consumer.is_alive()), REQUESTS_PER_S)
        report_waits("Request during a backlog", waits, bare_waits)

    def beside_heavy_hitters(self) -> None:
        """One user has rated up to 100,000 items and as many users one item, and both go on at 100 ratings a second."""
        size, n_requests = 10 * len(self.requests.users), len(self.requests.users) // 10

        def heavy(numbers: range) -> Iterator[Record]:
            for n in numbers:
                for user_id, item_id in (("heavy", f"rare-{n}"), (f"passing-{n}", "everybody's")):
                    event = {"user_id": user_id, "item_id": item_id, "rating": self.settings.rating_max, "timestamp": n}
                    yield "ratings", user_id, encode(event)

        publish(self.settings, heavy(range(size)))
        self.system.rest()
        with publishing(self.settings, heavy(range(size, size + n_requests // 2)), REQUESTS_PER_S):
            waits = self.asker.time(self.requests.some(n_requests), REQUESTS_PER_S)
        report_waits("Request beside a heavy user and item", waits)

    def during_campaigns(self) -> None:
        create_topics(self.settings, {"recommendations.campaign": 1})
        reply_to, size = qualified(self.settings, "recommendations.campaign"), len(self.requests.users)

        def during(work: str, bulk: Iterable[Fields], n_requests: int) -> None:
            addressed = (request | {"request_id": n, "reply_to": reply_to} for n, request in enumerate(bulk))
            self.system.build_up(("bulk-requests", str(each["request_id"]), encode(each)) for each in addressed)
            self.system.resume()
            report_waits(f"Request during {work}", self.asker.time(self.requests.some(n_requests), REQUESTS_PER_S))

        slowest = {"user_ids": self.requests.users[:100], "n": 1000, "explain": True, "model": "threshold"}
        during("6 of the slowest bulk requests", [slowest] * 6, size // 16)
        during(f"{30 * size:,} bulk requests", self.requests.some(30 * size), size // 5)


def main(arguments: list[str] | None = None) -> None:
    data = data_argument(__doc__, arguments)
    with servers(data) as (stack, settings), ExitStack() as cleanup:
        # The long session lets the worker stay frozen while a backlog builds up.
        system = Deployment(stack, dataclasses.replace(settings, session_timeout_s=600), 1, cleanup)
        if data.events is not None:
            return backlog(system, data.take(~data.is_rating()))
        run = Run(data, system, cleanup)
        backlog(system, run.imported)
        run.during_tuning()
        run.floods()
        run.during_traffic()
        run.size()
        run.freshness()
        run.over_http()
        run.during_backlogs()
        run.beside_heavy_hitters()
        run.during_campaigns()


if __name__ == "__main__":
    main()
