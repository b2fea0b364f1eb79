"""Kafka, Redis and a worker on this machine, and the load that the service benchmarks put on them."""

import dataclasses
import itertools
import signal
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
from confluent_kafka.admin import AdminClient, NewTopic  # type: ignore[attr-defined]
from redis import Redis

from benchmarks.load import AT_ONCE, Asker, Fields, Record, publish
from hybridcf.files import Dataset
from worker.kafka.topics import qualified
from worker.local import LocalStack, LocalWorker, free_port
from worker.replica.gate import DEPARTURES
from worker.settings import Settings
from worker.store import number
from worker.store.keys import Keys


def report(work: str, figure: float, unit: str, baseline: float | None = None) -> None:
    beside = "" if baseline is None else f"  bare {baseline:,.{2 * (baseline < 100)}f}, ratio {figure / baseline:.2f}"
    print(f"{work:58}{figure:>10,.{2 * (figure < 100)}f} {unit:10}{beside}", flush=True)


def cpu_seconds(pid: int) -> float:
    """With the children that have ended, which is where compactions and tuning rounds run."""
    return sum(psutil.Process(pid).cpu_times()[:4])


@contextmanager
def servers(data: Dataset) -> Iterator[tuple[LocalStack, Settings]]:
    low, high = data.rating_range
    with TemporaryDirectory() as folder, LocalStack(Path(folder)) as stack:
        yield stack, stack.connect(Settings(rating_min=low, rating_max=high, tune_interval_s=0))


def create_topics(settings: Settings, partitions: dict[str, int]) -> None:
    admin = AdminClient({"bootstrap.servers": settings.kafka})
    topics = [NewTopic(qualified(settings, name), n) for name, n in partitions.items()]
    for future in admin.create_topics(topics).values():
        future.result()
    time.sleep(1)


class Requests:
    """For users drawn by their activity. A flood has one for every fifty ratings, up to 10,000."""

    def __init__(self, data: Dataset) -> None:
        size = min(10_000, len(data) // 50)
        self.users = data.user_ids[np.random.default_rng(0).integers(len(data), size=size)].tolist()

    def some(self, n: int) -> Iterator[Fields]:
        return itertools.islice(self.until(lambda: False), n)

    def until(self, is_over: Callable[[], bool]) -> Iterator[Fields]:
        for user_id in itertools.cycle(self.users):
            yield {"user_id": user_id}
            if is_over():
                return

    def answers_per_second(self, asker: Asker, packed: bool = False) -> float:
        started = time.perf_counter()
        asker.time(self.some(len(self.users)), AT_ONCE, packed)
        return len(self.users) / (time.perf_counter() - started)


class Deployment:
    """The workers of one namespace."""

    def __init__(
        self, stack: LocalStack, settings: Settings, n_workers: int, cleanup: ExitStack, redis: Redis | None = None
    ) -> None:
        self.settings, self._keys = settings, Keys(settings)
        self.workers = [
            cleanup.enter_context(LocalWorker(stack.folder / f"{settings.namespace}-{n}", _on_free_port(settings)))
            for n in range(n_workers)
        ]
        self.redis = cleanup.enter_context(redis or Redis.from_url(settings.redis))
        self.asker = cleanup.enter_context(closing(Asker(settings)))

    def build_up(self, records: Iterable[Record]) -> None:
        """Freezes the workers and publishes a backlog. `resume` lets them at it."""
        for worker in self.workers:
            worker.signal(signal.SIGSTOP)
        publish(self.settings, records)

    def resume(self) -> None:
        for worker in self.workers:
            worker.signal(signal.SIGCONT)

    def n_stored(self) -> int:
        offsets = self.redis.hgetall(self._keys.offsets)
        return sum(int(offset) for field, offset in offsets.items() if field.decode() != DEPARTURES)

    def rest(self) -> None:
        """Waits until no row is stale, and all up to then is compacted."""
        self.asker.settle()
        last = self._journal_position("last")
        while self._journal_position("trimmed") < last:
            time.sleep(0.1)

    def _journal_position(self, name: str) -> int:
        return number(self.redis.hget(self._keys.head, name).decode())


def _on_free_port(settings: Settings) -> Settings:
    return dataclasses.replace(settings, http_port=free_port())
