"""A Redis Cluster on loopback, for tests and benchmarks."""

import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

from redis.crc import REDIS_CLUSTER_HASH_SLOTS

from worker.local.redis import LocalRedis
from worker.local.server import LOOPBACK, POLL_S, START_TIMEOUT_S, LocalStackError, free_port

N_SHARDS = 3
# A node keeps its role, even when it gives away its last slot.
CLUSTERED = {"cluster-enabled": "yes", "repl-diskless-sync-delay": 0, "cluster-allow-replica-migration": "no"}


class LocalRedisCluster:
    """Three shards with equal shares of the slots. `options` are directives of each node's redis.conf."""

    def __init__(
        self, folder: Path, *, with_replicas: bool = False, options: Mapping[str, object] | None = None
    ) -> None:
        self.nodes: list[LocalRedis] = []
        self._folder = folder
        self._with_replicas = with_replicas
        self._options = {**CLUSTERED, **(options or {})}
        self._cleanup = ExitStack()

    @property
    def url(self) -> str:
        return "redis+cluster://" + ",".join(f"{LOOPBACK}:{node.port}" for node in self.nodes[:N_SHARDS])

    def add_node(self) -> LocalRedis:
        """A primary without slots. `wait_until_whole` waits for the others to know it."""
        node = LocalRedis(
            self._folder / f"node-{len(self.nodes)}", options=self._options | {"cluster-port": free_port()}
        )
        self._cleanup.callback(node.kill)
        node.start()
        for other in self.nodes:
            node.command("CLUSTER", "MEET", LOOPBACK, other.port, other.options["cluster-port"])
        self.nodes.append(node)
        return node

    def wait_until_whole(self) -> None:
        def is_whole(node: LocalRedis) -> bool:
            known = node.command("CLUSTER", "NODES")
            is_known = known.count(b" connected") == len(self.nodes) and b"handshake" not in known
            return is_known and b"cluster_state:ok" in node.command("CLUSTER", "INFO")

        _wait_until(lambda: all(map(is_whole, self.nodes)))

    def __enter__(self) -> Self:
        try:
            self._form()
        except BaseException:
            self._cleanup.close()
            raise
        return self

    def __exit__(self, *error: object) -> None:
        self._cleanup.close()

    def _form(self) -> None:
        bounds = [REDIS_CLUSTER_HASH_SLOTS * shard // N_SHARDS for shard in range(N_SHARDS + 1)]
        for first, following in pairwise(bounds):
            self.add_node().command("CLUSTER", "ADDSLOTSRANGE", first, following - 1)
        pairs = [(primary, self.add_node()) for primary in self.nodes[:N_SHARDS] if self._with_replicas]
        self.wait_until_whole()
        for primary, replica in pairs:
            replica.command("CLUSTER", "REPLICATE", primary.command("CLUSTER", "MYID"))
        _wait_until(lambda: all(b"connected" in replica.command("ROLE") for _, replica in pairs))
        _wait_until(lambda: all(node.command("CLUSTER", "NODES").count(b"slave") == len(pairs) for node in self.nodes))


def _wait_until(holds: Callable[[], Any]) -> None:
    deadline = time.monotonic() + START_TIMEOUT_S
    while not holds():
        if time.monotonic() > deadline:
            raise LocalStackError(f"The Redis Cluster had not formed after {START_TIMEOUT_S:.0f} s.")
        time.sleep(POLL_S)
