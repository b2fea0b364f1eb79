"""What a single Redis and a cluster of three shards each cost, and how long any command holds them.

python -m benchmarks.cluster [DATA ...] [--generated N_RATINGS]
"""

import asyncio
import dataclasses
import statistics
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack

import numpy as np
from redis import Redis, RedisCluster

from benchmarks.deployed import Deployment, cpu_seconds, report, servers
from benchmarks.load import catalogue_of, publish, ratings_of
from benchmarks.measuring import data_argument
from hybridcf.files import Dataset
from worker.local import LocalRedis, LocalRedisCluster
from worker.settings import Settings
from worker.store import Store
from worker.store.compaction import Extent, Unlisted, Write, in_chunks, write_and_commit
from worker.store.entries import Entry
from worker.store.parts import Chunk
from worker.store.snapshot import fetch

RECORD_BYTES = 200
N_READS = 2000


class Servers:
    """The processes of one Redis, and what they have spent since this was made."""

    def __init__(self, nodes: Sequence[LocalRedis]) -> None:
        self._nodes = nodes
        for node in nodes:
            node.command("CONFIG", "SET", "slowlog-log-slower-than", 1000, "slowlog-max-len", 1_000_000)
            node.command("SLOWLOG", "RESET")
        self._cpu_before = self._cpu_seconds()

    def report(self, namespace: str, n: int, unit: str) -> None:
        report("  Redis's CPU", 1e6 * (self._cpu_seconds() - self._cpu_before) / n, f"us/{unit}")
        held_us = [entry[2] for node in self._nodes for entry in node.command("SLOWLOG", "GET", -1)]
        report("  longest command", max(held_us, default=0) / 1000, "ms")
        sizes = [_bytes_held(node, namespace) for node in self._nodes]
        report("  held, without former values", sum(sizes) / n, f"B/{unit}")
        report("  on the fullest shard", 100 * max(sizes) / sum(sizes), "%")

    def _cpu_seconds(self) -> float:
        return sum(cpu_seconds(node.pid) for node in self._nodes)


def _bytes_held(node: LocalRedis, namespace: str) -> int:
    keys = [key for key in node.command("KEYS", f"{namespace}:*") if b":former:" not in key]
    return sum(node.command("MEMORY", "USAGE", key, "SAMPLES", 0) or 0 for key in keys)


def measure_import(system: Deployment, nodes: Sequence[LocalRedis], data: Dataset) -> None:
    (worker,) = system.workers
    publish(system.settings, catalogue_of(data))
    system.rest()
    system.build_up(ratings_of(data))
    redis, cpu_before = Servers(nodes), cpu_seconds(worker.pid)
    system.resume()
    while system.n_stored() < len(data):
        time.sleep(0.1)
    system.rest()
    report("An import: the worker's CPU", 1e6 * (cpu_seconds(worker.pid) - cpu_before) / len(data), "us/rating")
    redis.report(system.settings.namespace, len(data), "rating")


async def measure_records(settings: Settings, nodes: Sequence[LocalRedis], n_records: int) -> None:
    """One compaction of many sleeping users' records, and then reads of one at a time."""

    async def chunks() -> AsyncIterator[Chunk | Unlisted]:
        writes = (Write("sleepers", b"user-%d" % n, bytes(RECORD_BYTES)) for n in range(n_records))
        for chunk in in_chunks(store.keys, writes):
            yield chunk

    async with Store(settings) as store:
        head, position = await store.open(), await store.append(Entry([]))
        redis, cpu_before = Servers(nodes), time.process_time()
        assert position is not None
        assert await write_and_commit(store, head, chunks(), Extent(position, {}, 0, 0))
        cpu_us = 1e6 * (time.process_time() - cpu_before) / n_records
        report(f"A compaction of {n_records:,} records: the worker's CPU", cpu_us, "us/record")
        redis.report(settings.namespace, n_records, "record")
        await store.head()
        seconds = []
        for n in np.random.default_rng(0).integers(n_records, size=N_READS):
            started = time.perf_counter()
            await fetch(store, "sleepers", [b"user-%d" % n])
            seconds.append(time.perf_counter() - started)
        report("  reading one, median", 1000 * statistics.median(seconds), "ms")


def main(arguments: list[str] | None = None) -> None:
    data = data_argument(__doc__, arguments)
    with servers(data) as (stack, settings), LocalRedisCluster(stack.folder / "cluster") as cluster:
        kinds = {
            "single": (stack.redis.url, [stack.redis], Redis),
            "cluster": (cluster.url, cluster.nodes, RedisCluster),
        }
        for kind, (url, nodes, client) in kinds.items():
            print(f"\n{kind}")
            own = dataclasses.replace(settings, redis=url, namespace=kind)
            with ExitStack() as cleanup:
                system = Deployment(stack, own, 1, cleanup, client.from_url(nodes[0].url))  # type: ignore[attr-defined]
                measure_import(system, nodes, data)
            asyncio.run(measure_records(dataclasses.replace(own, namespace=f"{kind}-records"), nodes, len(data)))


if __name__ == "__main__":
    main()
