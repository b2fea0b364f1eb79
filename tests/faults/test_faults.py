"""Each test injects one fault into running traffic, and then compares everything with the reference.

They share one system, and each leaves it sound. `make chaos` adds a worker, more steps to die at and longer outages.
"""

import json
import random
import shutil
import signal
import threading
import time
from contextlib import ExitStack

import psutil
import pytest
from confluent_kafka.admin import NewPartitions, NewTopic
from confluent_kafka.cimpl import TopicPartition

from hybridcf.models import MODELS
from tests.commands import error_of, output_of
from tests.faults.system import CHAOS, SEED, System, asking, chaos_only
from tests.wire import eventually, fetch, metric, outcome, post, post_events, stored_bytes


@pytest.fixture(scope="module")
def system(new_settings, tmp_path_factory):
    settings = new_settings(namespace="hybridcf", tune_budget_s=4)
    with ExitStack() as cleanup:
        yield System.started(tmp_path_factory.mktemp("faults"), settings, cleanup)


@pytest.fixture
def own_system(new_settings, tmp_path, cleanup):
    """A system for a fault that takes events out of Kafka, where other tests need to read them again."""
    return System.started(tmp_path, new_settings(), cleanup)


def versions(worker):
    return [post(worker, user_id="u1", model=model)["weights_version"] for model in MODELS]


def published_up_to(system, model, version):
    """The model's messages on the weights topic, once that version is among them."""

    def messages():
        published = [json.loads(record.value()) for record in system.wire.tail("weights").poll()]
        return [message for message in published if message["model"] == model]

    eventually(lambda: version in [0, *(message["version"] for message in messages())])
    return messages()


def give_new_weights(system):
    """Makes a new version of the first model's weights live, and returns every model's version."""
    model = next(iter(MODELS))
    output_of("weights", "rollback", model, "--to", 0, "--no-pin", settings=system.settings)
    live = versions(system.workers[0])
    published_up_to(system, model, live[0])
    return live


def test_no_fault(system):
    def is_shared_out():
        system.traffic.send(100)
        return all(metric(worker, "hybridcf_events_total") for worker in system.workers)

    eventually(is_shared_out)
    system.verify()


@pytest.mark.parametrize(
    "step",
    [
        "before-dead-letters",
        pytest.param("after-dead-letters", marks=chaos_only),
        pytest.param("before-write", marks=chaos_only),
        "after-write",
    ],
)
def test_a_worker_is_killed_at_a_step_of_a_batch(system, step):
    with system.traffic.flowing(), asking(system):
        system.kill_one(f"kill-{step}")
        system.start_workers()
    system.verify()


@pytest.mark.parametrize(
    "step",
    [
        "before-commit",
        *(
            pytest.param(step, marks=chaos_only)
            for step in ("after-writing-a-chunk", "after-commit", "before-trim", "after-trim")
        ),
    ],
)
def test_the_leader_is_killed_at_a_step_of_a_compaction(system, step):
    system.kill_in_compaction(step)
    system.verify_compacted()


@chaos_only
@pytest.mark.parametrize("turn", range(5))
def test_workers_are_killed_at_random_during_a_backlog(system, turn):
    dice = random.Random(f"{SEED} {turn}")
    system.traffic.send(50_000)
    for worker in dice.sample(system.workers, dice.randint(1, 3)):
        time.sleep(dice.random() / 5)
        worker.kill()
    system.start_workers()
    system.verify()


def test_a_worker_frozen_past_its_session_is_fenced_and_reloads(system):
    frozen, other = system.workers[:2]
    n_reloads = metric(frozen, "hybridcf_reloads_total")
    with system.traffic.flowing():
        frozen.order("freeze-before-write")
        eventually(lambda: psutil.Process(frozen.pid).status() == psutil.STATUS_STOPPED)
    after = system.wire.flush()
    eventually(lambda: "status" in post(other, kind="status", after=after))
    eventually(lambda: not system.stored.exists("hybridcf:journal"))
    frozen.signal(signal.SIGCONT)
    eventually(lambda: metric(frozen, "hybridcf_reloads_total") == n_reloads + 1)
    system.verify()
    eventually(lambda: "A batch was refused" in frozen.log_since_start())


def test_a_rolling_restart_answers_every_request(system):
    with system.traffic.flowing(), asking(system):
        for worker in system.workers:
            worker.stop()
            assert worker.exit_status == 0, "it ends by itself, and is not killed"
            worker.start()
    system.verify()


def test_a_stalled_worker_fails_its_health_check(system):
    stalled = system.workers[0]
    order = stalled.order("hang-ingest")
    eventually(lambda: fetch(stalled, "/healthz") == (503, b"Stalled: ingest\n"))
    order.unlink()
    eventually(lambda: fetch(stalled, "/healthz")[0] == 200)


@chaos_only
def test_a_worker_that_falls_behind_the_trimmed_journal_reloads(system):
    leader = eventually(lambda: system.stored.get("hybridcf:lease")).decode()
    (slow,) = (worker for worker in system.workers if leader in worker.log_since_start())
    n_reloads, order = metric(slow, "hybridcf_reloads_total"), slow.order("hang-journal")
    with system.traffic.flowing():
        eventually(lambda: system.stored.get("hybridcf:lease") not in (None, leader.encode()))
        stuck_at = int(system.stored.hget("hybridcf:workers", leader).split()[0])
        eventually(lambda: int(system.stored.hget("hybridcf:head", "trimmed").split(b"-")[0]) > stuck_at)
        order.unlink()
    system.verify()
    assert metric(slow, "hybridcf_reloads_total") > n_reloads


def test_a_failing_tuner_changes_nothing(system):
    live = versions(system.workers[0])
    n_failed = system.total("hybridcf_tuning_rounds_total", outcome="failed")
    with system.ordering("fail-tuning"), asking(system):
        assert "Tuning failed" in error_of("tune", settings=system.settings)
    assert system.total("hybridcf_tuning_rounds_total", outcome="failed") == n_failed + len(MODELS)
    assert versions(system.workers[0]) == live


@chaos_only
def test_the_order_of_a_killed_tuner_is_served_by_another(system):
    ordering = threading.Timer(1, output_of, ["tune"], {"settings": system.settings})
    ordering.start()
    system.kill_one("kill-in-tuning")
    system.start_workers()
    ordering.join()
    assert system.stored.hget("hybridcf:tuning", "finished") == system.stored.hget("hybridcf:tuning", "ordered")
    system.verify()


def test_two_workers_that_both_lead_tune_and_compact_safely(system):
    n_rounds = system.total("hybridcf_tuning_rounds_total") + len(MODELS) * len(system.workers)
    with system.ordering("claim-lease"):
        with system.traffic.flowing(), asking(system):
            output_of("tune", settings=system.settings)
            eventually(lambda: system.total("hybridcf_tuning_rounds_total") >= n_rounds)
        system.verify_compacted()
    live = versions(system.workers[0])
    assert any(live)
    for model, version in zip(MODELS, live, strict=True):
        messages = published_up_to(system, model, version)
        numbers = [message["version"] for message in messages]
        assert (numbers == sorted(numbers), max(numbers, default=0)) == (True, version)
        assert len({json.dumps(message) for message in messages}) == len(set(numbers)), "one set of weights a version"


@chaos_only
def test_under_traffic_an_erased_id_leaves_redis_within_a_minute(system):
    def is_stored():
        return b"secret-user" in b"".join(stored_bytes(system.stored, "hybridcf").values())

    system.stored.config_set("rdbcompression", "no")
    with system.traffic.flowing():
        system.wire.publish("users", {"user_id": "secret-user", "attributes": {"age": 30}})
        eventually(lambda: system.stored.hexists("hybridcf:profiles", "secret-user") and is_stored())
        system.wire.publish("users", None, key="secret-user")
        eventually(lambda: not is_stored(), patience_s=60)
    system.verify_compacted()


def test_while_redis_is_away_answers_go_on_and_ingest_waits(system, redis):
    with system.traffic.flowing():
        redis.kill()
        with asking(system):
            eventually(lambda: system.total("hybridcf_redis_up") == 0)
            eventually(lambda: system.total("hybridcf_ingest_blocked") and system.total("hybridcf_ingest_lag"))
        redis.start()
    system.verify()
    eventually(lambda: system.total("hybridcf_ingest_blocked") == 0)


@chaos_only
def test_redis_does_not_answer_for_a_minute(system, redis):
    with system.traffic.flowing():
        redis.signal(signal.SIGSTOP)
        with asking(system):
            time.sleep(60)
        assert system.total("hybridcf_redis_up") == 0
        redis.signal(signal.SIGCONT)
    system.verify()


def test_redis_runs_out_of_memory(system):
    with system.traffic.flowing():
        system.stored.config_set("maxmemory", 1)
        with asking(system):
            eventually(lambda: system.total("hybridcf_ingest_blocked") == len(system.workers))
        system.stored.config_set("maxmemory", 0)
    system.verify()


def test_redis_is_restored_from_an_older_copy(system, redis, tmp_path):
    files = redis.folder / "appendonlydir"
    redis.signal(signal.SIGSTOP)
    shutil.copytree(files, tmp_path / "backup")
    redis.signal(signal.SIGCONT)
    system.traffic.send(1000)
    live = give_new_weights(system)
    system.verify()

    n_reloads = system.total("hybridcf_reloads_total")
    redis.kill()
    shutil.rmtree(files)
    shutil.move(tmp_path / "backup", files)
    with asking(system):
        redis.start()
        eventually(lambda: system.total("hybridcf_reloads_total") >= n_reloads + len(system.workers))
    system.verify()
    assert [versions(worker) for worker in system.workers] == [live] * len(system.workers)


def test_redis_is_emptied(system):
    live = give_new_weights(system)
    n_reloads = system.total("hybridcf_reloads_total")
    with system.traffic.flowing():
        system.stored.flushall()
        eventually(lambda: system.total("hybridcf_reloads_total") >= n_reloads + len(system.workers))
    system.verify()
    assert [versions(worker) for worker in system.workers] == [live] * len(system.workers)
    assert system.total("hybridcf_kafka_gaps_total") == 0


def test_kafka_is_killed_and_restarted(system, kafka):
    with system.traffic.flowing():
        kafka.kill()
        assert post(system.workers[0], user_id="u1")["items"]
        # It is given up on, so it must not arrive once Kafka is back.
        status, refusal = post_events(system.workers[0], ratings=[{"user_id": "late", "item_id": "i1", "rating": 1}])
        assert (status, refusal["error"]["code"]) == (503, "unavailable")
        if CHAOS:
            eventually(lambda: system.total("hybridcf_kafka_up") == 0)
            assert "Tuning failed" in error_of("tune", settings=system.settings)
            system.workers[0].stop()
            assert system.workers[0].exit_status == 0
        kafka.start()
        system.start_workers()
    system.verify()
    assert system.wire.ids(user_id="u1")
    assert all(fetch(worker, "/healthz")[0] == 200 for worker in system.workers)


def test_the_ratings_topic_gets_more_partitions(system):
    topic = system.wire.topic("ratings")
    system.wire.admin.create_partitions([NewPartitions(topic, 6)])[topic].result()
    eventually(lambda: len(system.wire.producer.list_topics(topic).topics[topic].partitions) == 6)
    system.traffic.n_partitions = 6
    system.traffic.send(1000)
    system.verify()


def test_topics_are_deleted_and_created_again(own_system):
    system = own_system
    wire = system.wire
    for name, n_partitions in (("ratings", 3), ("requests", 3), ("recommendations", 1)):
        outcome(wire.admin.delete_topics([topic := wire.topic(name)]))
        outcome(wire.admin.create_topics([NewTopic(topic, n_partitions)]))
        eventually(lambda topic=topic: topic in wire.admin.list_topics().topics)
    wire.forget_tail("recommendations")
    wire.written.clear()
    wire.producer = wire.new_producer()
    system.traffic.n_partitions = 3
    system.traffic.send(1000)
    wire.flush()
    # Until the workers have seen the new topic's id, `after` is measured against the old one's offsets.
    eventually(lambda: system.verify() is None)
    system.verify_compacted()
    assert wire.ids(user_id="u1")


def test_events_that_neither_redis_nor_kafka_has_are_reported_loudly(own_system):
    system = own_system
    ends = [TopicPartition(each["topic"], each["partition"], each["offset"] + 1) for each in system.wire.flush()]
    for future in system.wire.admin.delete_records(ends).values():
        future.result()
    system.stored.delete(*system.stored.keys(system.key("*")))
    eventually(lambda: any("EVENTS ARE LOST" in worker.log_since_start() for worker in system.workers))
    assert system.total("hybridcf_kafka_gaps_total") > 0
    system.wire.rate("survivor", "i1", 3)
    assert system.wire.profile("survivor")["n_ratings"] == 1
