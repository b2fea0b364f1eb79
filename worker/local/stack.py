"""Kafka, Redis and workers together, started side by side and stopped in order."""

import dataclasses
import fcntl
import http.client
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Self

from worker.local.kafka import LocalKafka
from worker.local.redis import LocalRedis
from worker.local.server import LOOPBACK, LocalStackError, Server
from worker.settings import Settings, variable

HYBRIDCF = (sys.executable, "-m", "worker")


def as_environment(settings: Settings) -> dict[str, str]:
    """The variables that give a command these settings."""
    return {variable(name): str(value) for name, value in dataclasses.asdict(settings).items()}


class Compiler:
    """Compiles the kernels meanwhile: once for all workers, and while Kafka downloads. A worker reports any failure."""

    def __enter__(self) -> Self:
        self._process = subprocess.Popen([*HYBRIDCF, "compile"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        return self

    def __exit__(self, *error: object) -> None:
        with self._process:
            self._process.kill()

    def wait_for_serving(self) -> None:
        """Wait until a worker would have nothing to compile at its start."""
        assert self._process.stdout is not None
        self._process.stdout.readline()

    def wait_for_all(self) -> None:
        self._process.wait()


class LocalWorker(Server):
    """`hybridcf worker` in a process of its own. It is ready when /readyz says so."""

    name = "The worker"
    port_flag = "--http-port"

    def __init__(self, folder: Path, settings: Settings) -> None:
        super().__init__(folder, settings.http_port)
        self.settings = settings

    @property
    def url(self) -> str:
        return f"http://{LOOPBACK}:{self.port}"

    def environment(self) -> Mapping[str, str]:
        # The worker runs in a folder of its own.
        sources = self.settings.sources and os.path.abspath(self.settings.sources)
        return os.environ | as_environment(dataclasses.replace(self.settings, sources=sources))

    def prepare(self) -> Sequence[str]:
        return [*HYBRIDCF, "worker"]

    def is_ready(self) -> bool:
        try:
            with closing(http.client.HTTPConnection(LOOPBACK, self.port, timeout=5)) as connection:
                connection.request("GET", "/readyz")
                return connection.getresponse().status == 200
        except (OSError, http.client.HTTPException):
            return False


class LocalStack:
    """Kafka and Redis are ready on entry. On exit the workers stop first, so that they can drain."""

    def __init__(self, folder: Path, kafka_port: int | None = None, redis_port: int | None = None) -> None:
        self.folder = folder
        self.kafka = LocalKafka(folder / "kafka", kafka_port)
        self.redis = LocalRedis(folder / "redis", redis_port)
        self.workers: list[LocalWorker] = []
        self._cleanup = ExitStack()

    def connect(self, settings: Settings) -> Settings:
        """The same settings, pointed at this Kafka and Redis."""
        return dataclasses.replace(settings, kafka=self.kafka.address, redis=self.redis.url)

    def start_workers(self, settings: Settings, n_workers: int = 1) -> None:
        """Start workers on consecutive HTTP ports, and wait until they answer."""
        for number in range(len(self.workers), len(self.workers) + n_workers):
            own = dataclasses.replace(self.connect(settings), http_port=settings.http_port + number)
            self.workers.append(LocalWorker(self.folder / f"worker-{number + 1}", own))
            self.workers[-1].start(wait=False)
        for worker in self.workers:
            worker.wait_until_ready()

    def deaths(self) -> Iterator[str]:
        """Waits, and says of each server that dies why it did. It ends when none is left."""
        alive: list[Server] = [self.kafka, self.redis, *self.workers]
        while alive:
            time.sleep(0.5)
            for server in [each for each in alive if not each.running]:
                alive.remove(server)
                server.kill()
                yield server.why_stopped()

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            self._lock_folder(cleanup)
            self.kafka.require_free_port()
            cleanup.enter_context(self.redis)
            cleanup.enter_context(self.kafka)
            cleanup.callback(self._stop_workers)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._cleanup.close()

    def _lock_folder(self, cleanup: ExitStack) -> None:
        # Two Redis servers on one append-only file would ruin it.
        self.folder.mkdir(parents=True, exist_ok=True)
        lock = cleanup.enter_context((self.folder / "lock").open("w"))
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise LocalStackError(f"{self.folder} is in use by another stack. Stop it, or choose a --dir.") from None

    def _stop_workers(self) -> None:
        with ThreadPoolExecutor() as pool:
            list(pool.map(Server.stop, self.workers))
