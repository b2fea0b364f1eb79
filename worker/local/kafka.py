"""Apache Kafka as one KRaft node on loopback."""

import base64
import subprocess
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path

from worker.local import programs
from worker.local.server import LOOPBACK, LocalStackError, Server, free_port

# The quick compiler alone and a one-thread collector: the broker shares a laptop's cores with the workers.
JVM_OPTIONS = ("-Xms256m", "-Xmx768m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData")
READY_LINE = "Kafka Server started"

ONE_NODE = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "log.dirs": "data",
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "auto.create.topics.enable": "false",
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
    "share.coordinator.state.topic.replication.factor": 1,
    "share.coordinator.state.topic.min.isr": 1,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    # After a kill, the controller refuses the new broker until the old one's session has run out.
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 4000,
    # With one node there is nobody to hand partitions over to.
    "controlled.shutdown.enable": "false",
    "num.network.threads": 2,
    "num.io.threads": 4,
    "log.cleaner.dedupe.buffer.size": 16 * 2**20,
}

LOG_CONFIG = """\
appender.out.type=Console
appender.out.name=out
appender.out.layout.type=PatternLayout
appender.out.layout.pattern=%d %p %c{1} %m%n
rootLogger.level=WARN
rootLogger.appenderRef.out.ref=out
logger.started.name=kafka.server.KafkaRaftServer
logger.started.level=INFO
"""


def new_cluster_id() -> str:
    return base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")


class LocalKafka(Server):
    """`properties` add to the broker's or replace them. `listeners` maps more protocols, such as SASL_SSL, to ports."""

    name = "Kafka"
    port_flag = "--kafka-port"

    def __init__(
        self,
        folder: Path,
        port: int | None = None,
        *,
        properties: Mapping[str, object] | None = None,
        listeners: Mapping[str, int] | None = None,
        cluster_id: str = "",
    ) -> None:
        super().__init__(folder, port)
        self.cluster_id = cluster_id
        self.properties = dict(properties or {})
        self.listeners = {"PLAINTEXT": self.port, **(listeners or {})}

    @property
    def address(self) -> str:
        return f"{LOOPBACK}:{self.port}"

    def prepare(self) -> Sequence[str]:
        controller = f"{LOOPBACK}:{free_port()}"
        advertised = ",".join(f"{protocol}://{LOOPBACK}:{port}" for protocol, port in self.listeners.items())
        protocols = ",".join(f"{protocol}:{protocol}" for protocol in self.listeners)
        properties = {
            **ONE_NODE,
            "controller.quorum.voters": f"1@{controller}",
            "listeners": f"{advertised},CONTROLLER://{controller}",
            "advertised.listeners": advertised,
            "listener.security.protocol.map": f"{protocols},CONTROLLER:PLAINTEXT",
            **self.properties,
        }
        (self.folder / "server.properties").write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
        (self.folder / "log4j2.properties").write_text(LOG_CONFIG)
        jars = programs.kafka_jars()
        jvm = [programs.java(), *JVM_OPTIONS, "-Dlog4j2.configurationFile=log4j2.properties", "-cp", f"{jars}/*"]
        if not (self.folder / "data" / "meta.properties").exists():
            self._format(jvm)
        return [*jvm, "kafka.Kafka", "server.properties"]

    def is_ready(self) -> bool:
        # The port opens well before the broker serves, and a client would need credentials to ask.
        return READY_LINE in self.log_since_start()

    def _format(self, jvm: Sequence[str]) -> None:
        cluster_id = self.cluster_id or new_cluster_id()
        command = [*jvm, "kafka.tools.StorageTool", "format", f"--cluster-id={cluster_id}", "-c", "server.properties"]
        result = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=False)
        if result.returncode != 0:
            cause = (result.stderr or result.stdout).strip().partition("\n")[0]
            raise LocalStackError(f"Kafka could not format {self.folder / 'data'}: {cause}")
