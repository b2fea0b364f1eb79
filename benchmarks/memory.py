"""Generated interactions through one worker that has a memory budget: its peak, its rate, a restart and sleepers.

python -m benchmarks.memory [--events 100000000] [--memory-mb 2000] [--events-a-user 10] [--items N]
python -m benchmarks.memory --visitors 1000000
"""

import argparse
import contextlib
import dataclasses
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil

from benchmarks.deployed import Deployment, cpu_seconds, create_topics, report
from benchmarks.load import Record, publish
from hybridcf.sleep.budget import BYTES_A_MARK
from worker.local import LocalStack, LocalWorker
from worker.runtime.budget import MB
from worker.settings import Settings
from worker.store.keys import Keys

EVENTS_A_VISIT = 4
N_ASKED, ASKED_PER_S = 2000, 100
_VISITS_AT_ONCE = 50_000
_KINDS = np.array(["view"] * 17 + ["cart"] * 2 + ["purchase"])


def interactions(n_events: int, n_users: int, n_items: int) -> Iterator[Record]:
    """A year of visits. One who returns is as likely to be 10 to 100 users old as 100 to 1,000, and so on.

    An item's popularity falls with its rank, and the items of one visit are near each other in rank.
    """
    rng, n_visits, start = np.random.default_rng(0), n_events // EVENTS_A_VISIT, time.time() - 366 * 86_400
    for first in range(0, n_visits, _VISITS_AT_ONCE):
        visits = np.arange(first, min(first + _VISITS_AT_ONCE, n_visits))
        newest = visits * n_users // n_visits
        is_new = newest != (visits - 1) * n_users // n_visits
        users = np.where(is_new, newest, newest + 1 - ((newest + 1) ** rng.random(len(visits))).astype(np.int64))
        wanted = (100 * ((n_items / 100 + 1) ** rng.random(len(visits)) - 1)).astype(np.int64)
        size = EVENTS_A_VISIT * len(visits)
        items = (np.repeat(wanted, EVENTS_A_VISIT) + rng.integers(30, size=size)) % n_items
        times = start + (EVENTS_A_VISIT * first + np.arange(size)) * (365 * 86_400 / n_events)
        columns = np.repeat(users, EVENTS_A_VISIT), items, rng.choice(_KINDS, size), times
        for user, item, event, moment in zip(*(column.tolist() for column in columns), strict=True):
            value = f'{{"user_id":"u{user}","item_id":"i{item}","event":"{event}","timestamp":{moment:.3f}}}'
            yield "interactions", f"u{user}", value.encode()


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
    publish(settings, interactions(n_events, n_users, n_items))
    system = Deployment(stack, settings, 1, cleanup)
    (worker,) = system.workers
    peak, marks = PeakMemory(worker), []
    for tenth in range(11):
        while (n_stored := system.n_stored()) < max(1, tenth * n_events // 10):
            if not worker.running:
                raise RuntimeError(worker.why_stopped())
            time.sleep(0.05)
        marks.append((n_stored, time.perf_counter(), cpu_seconds(worker.pid)))
    events, seconds, cpu = np.diff(marks, axis=0).T
    print("Events a second, by tenth:", *(f"{rate:,.0f}" for rate in events / seconds))
    print("A second of processor time:", *(f"{rate:,.0f}" for rate in events / cpu))
    report("The last tenth's rate over the first's", (events / seconds)[-1] / (events / seconds)[0], "")
    system.rest()
    status = system.asker.ask(kind="status")["status"]
    if status["n_interactions"] != n_events:
        raise RuntimeError(f"{status['n_interactions']:,} of {n_events:,} events are counted")
    print(f"All are counted. {status['n_asleep']:,} of {status['n_users']:,} users sleep; {status['n_items']:,} items.")
    report("Peak memory of the worker", peak.own / MB, "MB")
    report("With its children", peak.with_children / MB, "MB")
    report("Redis, all included", system.redis.info("memory")["used_memory"] / n_events, "B/event")
    time_sleepers(system, n_users)
    worker.kill()
    peak.own, started = 0, time.perf_counter()
    worker.start()
    report("Restart until ready", time.perf_counter() - started, "s")
    report("Its processor time", cpu_seconds(worker.pid), "s")
    report("Its peak memory", peak.own / MB, "MB")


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
        time.sleep(30)  # Memory is given back once the worker has been quiet.
        return float(process.memory_info().rss / MB)

    visitors = [f"visitor{k}" for k in range(n_visitors)]
    view = '{{"user_id":"{}","item_id":"i{}","event":"view"}}'
    before = size_after(interactions(200_000, 20_000, 2000))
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
    options = parser.parse_args()
    with TemporaryDirectory() as folder, LocalStack(Path(folder)) as stack, ExitStack() as cleanup:
        settings = stack.connect(Settings(tune_interval_s=0))
        if options.visitors:
            return come_and_go(stack, settings, options.visitors, cleanup)
        n_events = options.events // EVENTS_A_VISIT * EVENTS_A_VISIT
        sizes = n_events, n_events // options.events_a_user, options.items or max(100, n_events // 500)
        push(stack, dataclasses.replace(settings, memory_mb=options.memory_mb), *sizes, cleanup)


if __name__ == "__main__":
    main()
