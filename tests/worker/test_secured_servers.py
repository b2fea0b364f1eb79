"""The worker, the client and the commands against a Kafka and a Redis that admit only those they know."""

import asyncio
import contextlib
import dataclasses
import json
import re
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from confluent_kafka.admin import NewTopic

from hybridcf.client import AccessError, Client, KafkaUnavailableError
from hybridcf.engine import Engine
from tests.commands import hybridcf, output_of
from tests.secured import PASSWORD, Certificates, SecuredKafka, secured_redis
from tests.wire import eventually, fetch, post_events
from worker.cli.connection import connect
from worker.ingest.consumer import Ingest
from worker.ingest.dead_letters import DeadLetters
from worker.kafka.cluster import Cluster, ClusterError
from worker.local import LocalWorker, free_port
from worker.monitoring import metrics
from worker.runtime.pacing import Pacer
from worker.settings import Settings
from worker.store import Store

WRONG = "wrong-sesame-0815"
REPLIES = "hybridcf.recommendations.shop"


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    return Certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="module")
def broker(tmp_path_factory, certificates):
    """Set up with the topics and the ACLs that `hybridcf topics` prints, and no others."""
    printed = json.loads(output_of("topics", "--json"))
    with SecuredKafka(tmp_path_factory.mktemp("kafka"), certificates) as server:
        server.add_scram_logins()
        administrator = server.administrator()
        topics = [NewTopic(topic["name"], topic["partitions"], config=topic["config"]) for topic in printed["topics"]]
        for created in administrator.create_topics([*topics, NewTopic(REPLIES, 1)]).values():
            created.result(60)
        # A worker's own ACLs let the reader read events, but not write them.
        for user, role in (("worker", "worker"), ("reader", "worker"), ("shop", "client")):
            server.allow(user, [acl for acl in printed["acls"] if acl["role"] == role])
        yield server
        server.kill()


@pytest.fixture(scope="module")
def login(broker, certificates, tmp_path_factory):
    with secured_redis(tmp_path_factory.mktemp("redis"), certificates) as store:

        def settings(user, **changes):
            usual = Settings(
                kafka=broker.address_for("SASL_SSL"),
                kafka_security_protocol="SASL_SSL",
                kafka_sasl_mechanism="SCRAM-SHA-512",
                kafka_username=user,
                kafka_password=PASSWORD,
                kafka_ca_file=certificates.ca_file,
                redis=f"rediss://:{PASSWORD}@127.0.0.1:{store.port}/0?ssl_ca_certs={certificates.ca_file}",
                http_port=free_port(),
                tune_interval_s=0,
                tune_budget_s=1,
                log_level="debug",
            )
            return dataclasses.replace(usual, **changes)

        yield settings


@pytest.fixture(scope="module")
def worker(login, tmp_path_factory):
    with LocalWorker(tmp_path_factory.mktemp("worker"), login("worker")) as running:
        yield running


def test_the_printed_acls_suffice_for_the_whole_loop(worker, login, tmp_path):
    shop = login("shop")
    (tmp_path / "ratings.csv").write_text("user,item,rating\nu,a,5\nv,a,5\nv,b,4\n")
    output_of("import", tmp_path / "ratings.csv", settings=shop)
    assert [item["item_id"] for item in json.loads(output_of("recommend", "u", "--json", settings=shop))["items"]] == [
        "b"
    ]
    with connect(shop, timeout_s=60) as client:
        client.register_user("u", {"age": 30})
        client.register_item("a", title="A")
        client.publish_encoded("ratings", ["u"], [b"to be dead-lettered"])
        client.rate("u", "b", 2)
        client.track("u", "a", "view")
        assert [answer.profile.n_ratings for answer in client.ask_many([{"kind": "profile", "user_id": "u"}])] == [2]
    with Client(shop.kafka_access, reply_to=REPLIES, timeout_s=60) as client:
        assert (client.status().n_ratings, client.status().n_interactions) == (4, 1)
    assert "adaptive" in output_of("tune", settings=shop)
    assert "adaptive" in output_of("weights", settings=shop)
    output_of("export", tmp_path / "export", settings=shop)
    assert json.loads(fetch(worker, "/api/overview")[1])["n_dead_letters"] == 1
    log = worker.log_path.read_text()
    assert PASSWORD not in log
    assert "authorization" not in log.lower()


def test_every_way_to_log_in(worker, broker, login, certificates):
    certificate, key, both = certificates.issue("shop")
    mutual = {"kafka": broker.address_for("SSL"), "kafka_security_protocol": "SSL", "kafka_password": ""}
    without_tls = {"kafka": broker.address_for("SASL_PLAINTEXT"), "kafka_security_protocol": "SASL_PLAINTEXT"}
    for settings in (
        login("shop", kafka_sasl_mechanism="PLAIN"),
        login("shop", **without_tls, kafka_ca_file=""),
        login("", **mutual, kafka_cert_file=certificate, kafka_key_file=key),
        login("", **mutual, kafka_cert_file=both),
    ):
        with connect(settings, timeout_s=60) as client:
            assert client.status().rating_range == (0, 5)
    with pytest.raises((AccessError, KafkaUnavailableError)), connect(login("", **mutual)) as client:
        client.status()


def test_a_denied_event_is_an_error_and_not_a_loss_in_silence(login):
    with connect(login("reader"), timeout_s=60) as client:
        client.rate("u", "a", 3)
        with pytest.raises(AccessError, match=r"1 of the events were not published.*hybridcf topics"):
            client.flush()


def test_a_denied_event_is_an_error_for_those_who_never_flush(login):
    client = connect(login("reader"), timeout_s=60)

    def keep_writing():
        for _ in range(600):
            client.rate("u", "a", 3)
            time.sleep(0.1)

    with pytest.raises(AccessError, match="hybridcf topics"):
        keep_writing()
    with contextlib.suppress(AccessError):
        client.close()


def test_posted_events_are_refused_until_the_worker_has_the_printed_acls(worker, broker):
    events = {"items": [{"item_id": "c", "title": "C"}]}
    status, refusal = post_events(worker, **events)
    assert status == 503
    assert re.match("Kafka denies .* hybridcf.items.*hybridcf topics", refusal["error"]["message"])
    printed = json.loads(output_of("topics", "--json"))["acls"]
    broker.allow("worker", [acl for acl in printed if acl["role"] == "http-writer"])
    eventually(lambda: post_events(worker, **events)[0] == 200)


def refusals(command, all_settings):
    """What the command prints with each of the settings. They run at once, because each mostly waits."""
    with ThreadPoolExecutor(len(all_settings)) as pool:
        results = list(pool.map(lambda settings: hybridcf(command, settings=settings), all_settings))
    for result in results:
        assert result.returncode == 1
        assert not any(unwanted in result.stdout + result.stderr for unwanted in (PASSWORD, WRONG, "Traceback"))
    return [result.stderr.splitlines()[-1] for result in results]


@pytest.mark.parametrize("command", ["status", "worker"])
def test_a_refusal_by_kafka_names_its_cause_and_no_secret(login, broker, command):
    causes = [
        ({"kafka_password": WRONG}, "refused the login|SASL authentication error"),
        ({"kafka_ca_file": ""}, "TLS with Kafka|certificate verify failed"),
        ({"kafka": broker.address_for("SASL_SSL").replace("127.0.0.1", "localhost")}, "host name|verify failed"),
        ({"kafka_username": "stranger"}, "hybridcf topics"),
    ]
    lines = refusals(command, [login("worker", connect_timeout_s=3, **mistake) for mistake, _ in causes])
    for line, (_, cause) in zip(lines, causes, strict=True):
        assert re.match(f"Error: .*({cause})", line), line


def test_a_worker_with_the_rights_of_the_last_release_names_the_step_that_the_upgrade_needs(login, broker):
    printed = [acl for acl in json.loads(output_of("topics", "--json"))["acls"] if acl["role"] == "worker"]
    added = "hybridcf.interactions", "hybridcf.clock-corrections"
    earlier = [acl for acl in printed if acl["name"] not in added]
    broker.allow("released", earlier)
    broker.allow("watcher", earlier + [earlier[0] | {"name": name, "operation": "Describe"} for name in added])
    prefix = {"resource": "topic", "name": "unmade.", "pattern": "prefixed"}
    broker.allow("prefixed", [prefix | {"operation": right} for right in ("Read", "Write", "DescribeConfigs")])
    logins = [login("released"), login("watcher"), login("prefixed", namespace="unmade")]
    *without_rights, without_topics = refusals("worker", logins)
    step = "Create the topics and grant the ACLs that `hybridcf topics` prints, to which an upgrade can add."
    denied = (
        "Read and DescribeConfigs on the topic hybridcf.interactions, "
        "and Read and Write on the topic hybridcf.clock-corrections"
    )
    assert without_rights == [f"Error: Kafka denies {denied}. {step}"] * 2
    assert re.fullmatch(rf"Error: Kafka denies Create on the topic unmade\S+ {step}", without_topics)


def test_ingest_is_blocked_for_as_long_as_its_group_is_denied(login, broker):
    printed = [acl for acl in json.loads(output_of("topics", "--json"))["acls"] if acl["role"] == "worker"]
    broker.allow("groupless", [acl for acl in printed if acl["name"] != "hybridcf.ingest"])

    async def run(settings):
        async with Store(settings) as store:
            cluster = Cluster(settings)
            await cluster.open(60)
            replica = SimpleNamespace(engine=Engine())
            room = SimpleNamespace(make=lambda: asyncio.sleep(0, True), is_stuck=False)
            ingest = Ingest(store, cluster, replica, DeadLetters(settings), Pacer(), room)

            async def keep_stepping():
                async with asyncio.timeout(30):
                    while True:
                        await ingest.step()

            for step in (keep_stepping, ingest.step):
                with pytest.raises(ClusterError, match=r"denies Read on the group hybridcf\.ingest"):
                    await step()
                assert metrics.total(metrics.INGEST_BLOCKED) == 1
            await ingest.close()

    asyncio.run(run(login("groupless")))


@pytest.mark.parametrize("command", ["weights", "worker"])
def test_a_refusal_by_redis_names_its_cause_and_no_secret(login, command):
    url = login("worker").redis
    urls = url.replace(PASSWORD, WRONG), url.partition("?")[0]
    password, authority = refusals(command, [login("worker", redis=url, connect_timeout_s=1) for url in urls])
    assert re.match("Error: .*Redis.*password", password), password
    assert re.match("Error: .*Redis.*certificate", authority), authority
