"""Generated interactions through one worker that has a memory budget: its peak, its rate, a restart and sleepers.

python -m benchmarks.memory [--events 100000000] [--memory-mb 2000] [--events-a-user 10] [--items N] [--tuning]
python -m benchmarks.memory --visitors 1000000
"""

import argparse
import contextlib
import dataclasses
import os
import threading
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.compute as pc
from confluent_kafka import Producer
from numpy.typing import NDArray

from benchmarks.deployed import Deployment, cpu_seconds, create_topics, report
from benchmarks.load import PATIENCE_S, Record, publish
from hybridcf.messages.encoding import encode
from hybridcf.messages.events import MARK_BYTES
from worker.app import RELEASE_EVERY_S
from worker.cli.tune import outcome_of, run_rounds
from worker.kafka.topics import qualified
from worker.local import LocalStack, LocalWorker
from worker.runtime.budget import MB
from worker.settings import Settings
from worker.store.keys import Keys

EVENTS_A_VISIT = 4
BYTES_A_MARK = MARK_BYTES + np.dtype(np.float64).itemsize
N_ASKED, ASKED_PER_S = 2000, 100
VIEWS_PER_S = 1000
_VISITS_AT_ONCE = 10_000
_KINDS = np.array(["view"] * 17 + ["cart"] * 2 + ["purchase"])
_START = time.time() - 366 * 86_400


class Columns(NamedTuple):
    users: NDArray[np.int64]
    items: NDArray[np.int64]
    events: NDArray[np.str_]
    times: NDArray[np.float64]

    def as_json(self) -> list[bytes]:
        user, item, event, moment = (pa.array(column).cast(pa.string()) for column in self)
        pieces = '{"user_id":"u', user, '","item_id":"i', item, '","event":"', event, '","timestamp":', moment, "}"
        values: list[bytes] = pc.binary_join_element_wise(*pieces, "").cast(pa.binary()).to_pylist()
        return values


def interactions(n_events: int, n_users: int, n_items: int) -> Iterator[Columns]:
    """A year of visits. One who returns is as likely to be 10 to 100 users old as 100 to 1,000, and so on.

    An item's popularity falls with its rank, and the items of one visit are near each other in rank.
    """
    rng, n_visits = np.random.default_rng(0), n_events // EVENTS_A_VISIT
    for first in range(0, n_visits, _VISITS_AT_ONCE):
        visits = np.arange(first, min(first + _VISITS_AT_ONCE, n_visits))
        newest = visits * n_users // n_visits
        is_new = newest != (visits - 1) * n_users // n_visits
        users = np.where(is_new, newest, newest + 1 - ((newest + 1) ** rng.random(len(visits))).astype(np.int64))
        wanted = (100 * ((n_items / 100 + 1) ** rng.random(len(visits)) - 1)).astype(np.int64)
        size = EVENTS_A_VISIT * len(visits)
        items = (np.repeat(wanted, EVENTS_A_VISIT) + rng.integers(30, size=size)) % n_items
        times = _START + (EVENTS_A_VISIT * first + np.arange(size)) * (365 * 86_400 / n_events)
        yield Columns(np.repeat(users, EVENTS_A_VISIT), items, rng.choice(_KINDS, size), times.round(3))


def publish_interactions(settings: Settings, n_events: int, n_users: int, n_items: int) -> None:
    """Each core fills its own partitions, so that every partition is in time order."""
    n_processes = min(os.cpu_count() or 1, settings.partitions)

    def publish_share(share: int) -> None:
        config = {"bootstrap.servers": settings.kafka, "log_level": 0, "compression.type": "lz4", "linger.ms": 50}
        producer, topic = Producer(config), qualified(settings, "interactions")
        for columns in interactions(n_events, n_users, n_items):
            own = Columns(*(column[columns.users % settings.partitions % n_processes == share] for column in columns))
            partitions = (own.users % settings.partitions).tolist()
            for value, partition in zip(own.as_json(), partitions, strict=True):
                producer.produce(topic, value, None, partition)
            while len(producer) > 50_000:
                producer.poll(0.01)
        if producer.flush(PATIENCE_S):
            raise TimeoutError("Kafka did not take the records")

    processes = [get_context("fork").Process(target=publish_share, args=[share]) for share in range(n_processes)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    if any(process.exitcode for process in processes):
        raise RuntimeError("a publisher failed")


class PeakMemory(threading.Thread):
    """Samples a worker's resident memory, alone and with the pages that its children do not share with it."""

    def __init__(self, worker: LocalWorker) -> None:
        super().__init__(daemon=True)
        self.own = self.with_children = 0
        self._worker = worker
        self.start()

    def run(self) -> None:
        while True:
            time.sleep(0.25)
            with contextlib.suppress(psutil.Error, AssertionError):
                process = psutil.Process(self._worker.pid)
                own = process.memory_info().rss
                self.own = max(self.own, own)
                private = sum(child.memory_full_info().uss for child in process.children())
                self.with_children = max(self.with_children, own + private)


def push(stack: LocalStack, settings: Settings, n_events: int, n_users: int, n_items: int, cleanup: ExitStack) -> None:
    create_topics(settings, {"interactions": settings.partitions})
    started = time.perf_counter()
    publish_interactions(settings, n_events, n_users, n_items)
    report("Publishing", time.perf_counter() - started, "s")
    system = Deployment(stack, settings, 1, cleanup)
    (worker,) = system.workers
    peak = PeakMemory(worker)
    rates = list(time_tenths(stack, system, n_events, peak))
    report("The last tenth's rate over the first's", rates[-1] / rates[0], "")
    system.rest()
    status = system.asker.ask(kind="status")["status"]
    if status["n_interactions"] != n_events:
        raise RuntimeError(f"{status['n_interactions']:,} of {n_events:,} events are counted")
    print(f"All are counted. {status['n_asleep']:,} of {status['n_users']:,} users sleep; {status['n_items']:,} items.")
    report("Peak memory of the worker", peak.own / MB, "MB")
    report("With its children", peak.with_children / MB, "MB")
    report("Redis, all included", system.redis.info("memory")["used_memory"] / n_events, "B/event")
    if settings.tune_interval_s:
        return tune_under_traffic(system, n_users, n_items, peak)
    time_sleepers(system, n_users)
    worker.kill()
    peak.own, started = 0, time.perf_counter()
    worker.start()
    report("Restart until ready", time.perf_counter() - started, "s")
    report("Its processor time", cpu_seconds(worker.pid), "s")
    report("Its peak memory", peak.own / MB, "MB")


def time_tenths(stack: LocalStack, system: Deployment, n_events: int, peak: PeakMemory) -> Iterator[float]:
    """Prints each tenth of the events as it ends, and yields its events a second."""
    (worker,) = system.workers

    def reading_at(n_wanted: int) -> NDArray[np.float64]:
        while (n_stored := system.n_stored()) < n_wanted:
            if not worker.running:
                raise RuntimeError(worker.why_stopped())
            time.sleep(0.05)
        own = sum(psutil.Process(worker.pid).cpu_times()[:2])
        others = cpu_seconds(worker.pid) - own, cpu_seconds(stack.redis.pid), cpu_seconds(stack.kafka.pid)
        return np.array([n_stored, time.perf_counter(), own, *others])

    before = reading_at(1)
    for tenth in range(1, 11):
        after = reading_at(tenth * n_events // 10)
        (n_stored, seconds, own, children, redis, kafka), before = after - before, after
        print(
            f"Tenth {tenth:2}: {n_stored / seconds:7,.0f} events/s in {seconds:5.1f} s. "
            f"Processor: worker {own:5.1f} s, its children {children:4.1f}, Redis {redis:4.1f}, Kafka {kafka:4.1f}. "
            f"Peak so far: {peak.own / MB:,.0f} MB, {peak.with_children / MB:,.0f} with children",
            flush=True,
        )
        yield n_stored / seconds


def tune_under_traffic(system: Deployment, n_users: int, n_items: int, peak: PeakMemory) -> None:
    """The first round trains the vectors from nothing, and the second holds them while it makes new ones."""

    def views(rounds: Future[Any]) -> Iterator[Record]:
        rng = np.random.default_rng()
        while not rounds.done():
            user_id, item_id = f"u{n_users - int(n_users ** rng.random())}", f"i{int(n_items ** rng.random()) - 1}"
            yield "interactions", user_id, encode({"user_id": user_id, "item_id": item_id, "event": "view"})

    for _ in range(2):
        peak.with_children = 0
        with ThreadPoolExecutor(1) as thread:
            rounds = thread.submit(run_rounds, system.settings)
            publish(system.settings, views(rounds), VIEWS_PER_S)
        print(outcome_of(rounds.result()[0]))
        report(f"Peak with children, during {VIEWS_PER_S:,} views/s", peak.with_children / MB, "MB")


def time_sleepers(system: Deployment, n_users: int) -> None:
    """The two kinds of user take turns in short runs, so that they meet the same disturbances."""
    rng, index = np.random.default_rng(1), Keys(system.settings).named("user-index")
    awake = [user.decode() for user in system.redis.hrandfield(index, N_ASKED)]
    drawn = [f"u{user}" for user in rng.integers(n_users, size=N_ASKED)]
    asleep = [user for user, found in zip(drawn, system.redis.hmget(index, drawn), strict=True) if found is None]
    waits: dict[str, list[float]] = {"awake": [], "asleep": []}
    for turn in range(20):
        for name, users in (("awake", awake), ("asleep", asleep)):
            waits[name] += system.asker.time(({"user_id": user} for user in users[turn::20]), ASKED_PER_S)
    for name, own in waits.items():
        for percentile in (50, 99) if own else ():
            report(f"A list over Kafka, {name}, p{percentile}", 1000 * np.percentile(own, percentile), "ms")


def come_and_go(stack: LocalStack, settings: Settings, n_visitors: int, cleanup: ExitStack) -> None:
    """A shop with 20,000 users of its own. All the visitors come first, and then all are erased."""
    system = Deployment(stack, settings, 1, cleanup)
    process = psutil.Process(system.workers[0].pid)

    def size_after(records: Iterable[Record]) -> float:
        publish(settings, records)
        system.rest()
        time.sleep(2 * RELEASE_EVERY_S)  # A quiet worker loads its state again, and then gives memory back.
        return float(process.memory_info().rss / MB)

    visitors = [f"visitor{k}" for k in range(n_visitors)]
    view = '{{"user_id":"{}","item_id":"i{}","event":"view"}}'
    publish_interactions(settings, 200_000, 20_000, 2000)
    before = size_after([])
    report("Before", before, "MB")
    views = (("interactions", user, view.format(user, k % 2000).encode()) for k, user in enumerate(visitors))
    report(f"With {n_visitors:,} visitors", size_after(views), "MB")
    after = size_after(("users", user, f'{{"user_id":"{user}","deleted":true}}'.encode()) for user in visitors)
    report("Once they are erased", after, "MB")
    report(
        f"Less their marks, at {BYTES_A_MARK} bytes each, over before",
        (after - BYTES_A_MARK * n_visitors / MB) / before,
        "",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=4_000_000)
    parser.add_argument("--events-a-user", type=int, default=10)
    parser.add_argument("--items", type=int, help="by default one for every 500 events")
    parser.add_argument("--memory-mb", type=int, default=870)
    parser.add_argument("--visitors", type=int, help="measure what so many visitors leave behind when they are erased")
    parser.add_argument("--tuning", action="store_true", help="keep room for tuning, and then run two rounds")
    options = parser.parse_args()
    with TemporaryDirectory() as folder, LocalStack(Path(folder)) as stack, ExitStack() as cleanup:
        settings = stack.connect(Settings(tune_interval_s=86_400 if options.tuning else 0))
        if options.visitors:
            return come_and_go(stack, settings, options.visitors, cleanup)
        n_events = options.events // EVENTS_A_VISIT * EVENTS_A_VISIT
        sizes = n_events, n_events // options.events_a_user, options.items or max(100, n_events // 500)
        push(stack, dataclasses.replace(settings, memory_mb=options.memory_mb), *sizes, cleanup)


if __name__ == "__main__":
    main()
