"""One of three Kafka brokers is killed while events flow. Afterwards everything equals the reference."""

from contextlib import ExitStack

import pytest
from confluent_kafka import KafkaException

from tests.failover import three_brokers
from tests.faults.system import System, asking, chaos_only
from tests.wire import eventually, outcome
from worker.local import free_port
from worker.settings import Settings

pytestmark = chaos_only


@pytest.fixture(scope="module")
def brokers(tmp_path_factory):
    with ExitStack() as cleanup:
        yield dict(enumerate(three_brokers(tmp_path_factory.mktemp("kafka"), cleanup), start=1))


@pytest.fixture(scope="module")
def system(brokers, redis, tmp_path_factory):
    addresses = ",".join(broker.address for broker in brokers.values())
    settings = Settings(kafka=addresses, redis=redis.url, http_port=free_port(), tune_interval_s=0)
    with ExitStack() as cleanup:
        yield System.started(tmp_path_factory.mktemp("workers"), settings, cleanup)


def partitions(system):
    """By topic, or none while the brokers cannot say."""
    try:
        topics = system.wire.admin.list_topics(timeout=5).topics
    except KafkaException:
        return {}
    return {name: list(topic.partitions.values()) for name, topic in topics.items()}


def every_partition(system, holds):
    found = [partition for each in partitions(system).values() for partition in each]
    return found and all(map(holds, found))


def leader_of(name, system):
    if name == "the group":
        return outcome(system.wire.admin.describe_consumer_groups([system.wire.topic("ingest")])).coordinator.id
    return eventually(lambda: partitions(system))[system.wire.topic(name)][0].leader


@pytest.mark.parametrize("led", ["ratings", "the group", "recommendations"])
def test_a_leader_is_killed_and_comes_back(system, brokers, led):
    eventually(lambda: every_partition(system, lambda partition: len(partition.isrs) == 3))
    killed = leader_of(led, system)
    with system.traffic.flowing(), asking(system):
        brokers[killed].kill()
        eventually(lambda: every_partition(system, lambda partition: partition.leader not in (killed, -1)))
    system.verify()
    with system.traffic.flowing(), asking(system):
        brokers[killed].start()
        eventually(lambda: every_partition(system, lambda partition: len(partition.isrs) == 3))
    system.verify_compacted()
    assert system.total("hybridcf_kafka_gaps_total") == 0
