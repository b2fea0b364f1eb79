"""Servers that can fail over, and a proxy that can go silent. All of them listen on loopback."""

import contextlib
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

from redis.crc import key_slot

from tests.wire import eventually
from worker.local import LocalKafka, LocalRedis, free_port, programs
from worker.local.kafka import new_cluster_id

QUICK_SYNC = {"repl-diskless-sync-delay": 0}


class Proxy:
    """Changing `target` affects only new connections, as a change in DNS does."""

    def __init__(self, target, cleanup):
        self.target = target
        self._listener = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
        self.port = self._listener.getsockname()[1]
        self._is_open = threading.Event()
        self._is_open.set()
        threading.Thread(target=self._accept, daemon=True).start()

    @contextlib.contextmanager
    def silent(self):
        """Nothing passes and nothing is refused. What was sent meanwhile arrives afterwards, however late that is."""
        self._is_open.clear()
        try:
            yield
        finally:
            self._is_open.set()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client):
        with contextlib.suppress(OSError), client, socket.create_connection(("127.0.0.1", self.target)) as server:
            replies = threading.Thread(target=self._forward, args=[server, client], daemon=True)
            replies.start()
            self._forward(client, server)
            replies.join()

    def _forward(self, source, sink):
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 16):
                self._is_open.wait()
                sink.sendall(data)
        self._is_open.wait()
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


class RedisPair:
    """A primary and its replica."""

    def __init__(self, folder, cleanup):
        self.primary = LocalRedis(folder / "first", options=QUICK_SYNC)
        self.replica = LocalRedis(folder / "second", options=QUICK_SYNC)
        for server in (self.primary, self.replica):
            cleanup.callback(server.kill)
            server.start()
        self.replica.command("REPLICAOF", "127.0.0.1", self.primary.port)
        wait_until_in_step(self.primary, self.replica)


class ReplicatedRedis(RedisPair):
    """Behind one address, as a managed service or a Kubernetes service has them."""

    def __init__(self, folder, cleanup):
        super().__init__(folder, cleanup)
        self._proxy = Proxy(self.primary.port, cleanup)
        self.url = f"redis://127.0.0.1:{self._proxy.port}/0"

    def swap_roles(self):
        """A planned failover. The former primary stays up as a replica, and the address still leads to it."""
        self.primary.command("FAILOVER")
        eventually(lambda: is_primary(self.replica))

    def detach_replica(self):
        self.replica.command("REPLICAOF", "NO", "ONE")

    def move_address(self):
        self.primary, self.replica = self.replica, self.primary
        self._proxy.target = self.primary.port


class Sentinel(LocalRedis):
    """It watches the primary under the name `shop`. `lines` are more of its configuration."""

    def __init__(self, folder, primary, quorum, lines=(), port=None):
        super().__init__(folder, port)
        self._lines = [
            *("bind 127.0.0.1", f"port {self.port}", f"sentinel monitor shop 127.0.0.1 {primary.port} {quorum}"),
            *("sentinel down-after-milliseconds shop 2000", "sentinel failover-timeout shop 5000", *lines),
        ]

    def prepare(self):
        (self.folder / "sentinel.conf").write_text("\n".join(self._lines))
        return [programs.redis_server(), "./sentinel.conf", "--sentinel"]

    def can_fail_over(self):
        return any(b"ok" in replica and b"slave" in replica for replica in self.command("SENTINEL", "REPLICAS", "shop"))

    def is_ready(self):
        return "+monitor" in self.log_since_start()


class WatchedRedis(RedisPair):
    def __init__(self, folder, cleanup, n_sentinels):
        super().__init__(folder, cleanup)
        self.sentinels = [
            Sentinel(folder / f"sentinel-{n}", self.primary, n_sentinels // 2 + 1) for n in range(n_sentinels)
        ]
        for sentinel in self.sentinels:
            cleanup.callback(sentinel.kill)
            sentinel.start()
        for sentinel in self.sentinels:
            eventually(lambda each=sentinel: len(each.command("SENTINEL", "SENTINELS", "shop")) == n_sentinels - 1)
            eventually(sentinel.can_fail_over)
        self.url = f"redis+sentinel://{','.join(f'127.0.0.1:{each.port}' for each in self.sentinels)}/shop"


def is_primary(server):
    return server.command("ROLE")[0] == b"master"


def wait_until_in_step(primary, replica):
    eventually(lambda: b"connected" in replica.command("ROLE"))
    eventually(lambda: b"state=online" in primary.command("INFO", "replication"))


@contextlib.contextmanager
def falling_behind(primary, replica):
    """The replica gets no more writes, because it logs in wrongly. It still counts as one that can be promoted."""
    replica.command("CONFIG", "SET", "masterauth", "wrong")
    primary.command("CLIENT", "KILL", "TYPE", "replica")
    yield
    replica.command("CONFIG", "SET", "masterauth", "")


def shard_of(cluster, key):
    """The primary that holds a key, and its replicas."""
    by_port = {node.port: node for node in cluster.nodes}
    ranges = next(node for node in cluster.nodes if node.running).command("CLUSTER", "SLOTS")
    (servers,) = (servers for first, last, *servers in ranges if first <= key_slot(key.encode()) <= last)
    return [by_port[port] for _, port, *_ in servers]


def move_slot(cluster, key, target, after_each_key=lambda: None):
    """Moves the slot of a key, one key at a time, by the steps that `redis-cli --cluster reshard` takes."""
    slot, source = key_slot(key.encode()), shard_of(cluster, key)[0]
    source_id, target_id = (node.command("CLUSTER", "MYID") for node in (source, target))
    target.command("CLUSTER", "SETSLOT", slot, "IMPORTING", source_id)
    source.command("CLUSTER", "SETSLOT", slot, "MIGRATING", target_id)
    while found := source.command("CLUSTER", "GETKEYSINSLOT", slot, 1):
        source.command("MIGRATE", "127.0.0.1", target.port, *found, 0, 60_000)
        after_each_key()
    for node in (target, source):
        node.command("CLUSTER", "SETSLOT", slot, "NODE", target_id)
    eventually(lambda: shard_of(cluster, key)[0] is target)


def kafka_behind_a_proxy(folder, cleanup):
    """A broker, and a proxy that its clients keep to once they have started from it."""
    direct, proxy = free_port(), Proxy(free_port(), cleanup)
    properties = {
        "advertised.listeners": f"PLAINTEXT://127.0.0.1:{direct},PROXIED://127.0.0.1:{proxy.port}",
        "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,PROXIED:PLAINTEXT,CONTROLLER:PLAINTEXT",
    }
    broker = LocalKafka(folder, direct, properties=properties, listeners={"PROXIED": proxy.target})
    return start_brokers([broker], cleanup)[0], proxy


def three_brokers(folder, cleanup):
    """Every topic has three replicas, and needs two of them."""
    cluster_id, controllers = new_cluster_id(), {node: free_port() for node in (1, 2, 3)}
    shared = {
        "controller.quorum.voters": ",".join(f"{node}@127.0.0.1:{port}" for node, port in controllers.items()),
        "default.replication.factor": 3,
        "offsets.topic.replication.factor": 3,
        "min.insync.replicas": 2,
    }
    brokers = []
    for node, controller in controllers.items():
        port = free_port()
        own = {"node.id": node, "listeners": f"PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller}"}
        brokers.append(LocalKafka(folder / f"broker-{node}", port, properties=shared | own, cluster_id=cluster_id))
    return start_brokers(brokers, cleanup)


def start_brokers(brokers, cleanup):
    """Side by side, because none is ready without a majority."""
    programs.kafka_jars()
    for broker in brokers:
        cleanup.callback(broker.kill)
    with ThreadPoolExecutor() as pool:
        list(pool.map(LocalKafka.start, brokers))
    return brokers
