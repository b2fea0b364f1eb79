"""The Compose file's profile `cluster`, outside Docker: its properties, commands and script, on loopback."""

import re
import subprocess

import yaml

from tests.commands import ROOT
from tests.failover import is_primary, start_brokers
from tests.faults.system import System, chaos_only
from worker.local import LocalKafka, LocalRedis, free_port
from worker.settings import Settings

pytestmark = chaos_only

SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
BROKERS, NODES = ([name for name in SERVICES if re.fullmatch(rf"{kind}-\d", name)] for kind in ("kafka", "redis"))


class Addresses:
    """A port on loopback for each port of each container, by whichever name it is reached."""

    def __init__(self):
        self._ports = {}
        self._names = {SERVICES[name]["networks"]["shards"]["ipv4_address"]: name for name in NODES}
        self._published = {}
        for name in BROKERS:
            (published,) = SERVICES[name]["ports"]
            on_host, _, inside = published.rpartition(":")
            self._published[on_host] = name, inside

    def port(self, service, port):
        return self._ports.setdefault((service, port), free_port())

    def translated(self, text, seen_from=None):
        def on_loopback(found):
            host, port = found.groups()
            service, port = self._published.get(found[0], (self._names.get(host, host or seen_from), port))
            assert service in SERVICES
            return f"127.0.0.1:{self.port(service, port)}"

        return re.sub(r"([\w.-]*):(\d{4,5})", on_loopback, str(text))


def broker(name, folder, addresses):
    variables = SERVICES[name]["environment"]
    properties = {
        variable.removeprefix("KAFKA_").lower().replace("_", "."): addresses.translated(value, name)
        for variable, value in variables.items()
        if variable.startswith("KAFKA_") and variable != "KAFKA_LOG_DIRS"
    }
    port = addresses.port(name, "9092")
    return LocalKafka(folder / name, port, properties=properties, cluster_id=variables["CLUSTER_ID"])


def node(name, folder, addresses):
    _, *flags = SERVICES[name]["command"]
    options = {flag.removeprefix("--"): value for flag, value in zip(flags[::2], flags[1::2], strict=True)}
    return LocalRedis(folder / name, addresses.port(name, "6379"), options=options | {"cluster-port": free_port()})


def test_the_cluster_forms_once_and_workers_serve_from_it(tmp_path, cleanup):
    addresses = Addresses()
    nodes = [cleanup.enter_context(node(name, tmp_path, addresses)) for name in NODES]
    setup = SERVICES["redis-setup"]
    ((script, mounted, _),) = (volume.split(":") for volume in setup["volumes"])
    assert setup["entrypoint"] == ["sh", mounted]
    command = ["sh", ROOT / script, *map(addresses.translated, setup["command"])]
    printed = [subprocess.run(command, check=True, capture_output=True, timeout=120).stdout for _ in range(2)]
    assert [bool(each) for each in printed] == [True, False]
    assert sum(map(is_primary, nodes)) == 3

    start_brokers([broker(name, tmp_path, addresses) for name in BROKERS], cleanup)
    variables = SERVICES["cluster-worker"]["environment"]
    kafka, redis = (addresses.translated(variables[f"HYBRIDCF_{name}"]) for name in ("KAFKA", "REDIS"))
    system = System.started(tmp_path, Settings(kafka=kafka, redis=redis, tune_interval_s=0), cleanup)
    system.verify_compacted()
    topics = system.wire.admin.list_topics(timeout=60).topics.values()
    assert {len(partition.replicas) for topic in topics for partition in topic.partitions.values()} == {3}
