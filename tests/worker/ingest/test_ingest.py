"""Events through one worker, on real Kafka and Redis. The tests share it, and each has ids of its own."""

import json
import shutil
import subprocess

import msgpack
import pytest
from confluent_kafka import ConsumerGroupTopicPartitions
from redis import Redis

from tests.wire import MSGPACK, Wire, eventually, fetch, metric, outcome, stored_bytes
from worker.local import LocalWorker

T = 1_700_000_000


@pytest.fixture(scope="module")
def worker(new_settings, tmp_path_factory):
    with LocalWorker(tmp_path_factory.mktemp("worker"), new_settings(log_format="json", log_level="debug")) as worker:
        yield worker


@pytest.fixture(scope="module")
def wire(worker):
    with Wire(worker.settings) as wire:
        yield wire


@pytest.fixture
def stored(worker):
    with Redis.from_url(worker.settings.redis) as client:
        client.config_set("rdbcompression", "no")
        yield client


def test_an_empty_system_answers(wire):
    answer = wire.ask(user_id="nobody")
    assert (answer["items"], answer["source"], answer["weights_version"]) == ([], "cold_start", 0)


def test_the_newest_event_stands_however_its_time_is_spelt(wire):
    wire.rate("times", "a", 3, "2023-11-14T23:13:30+01:00")
    wire.rate("times", "a", 1, (T + 5) * 1000)
    wire.rate("times", "a", 5, T)
    assert wire.profile("times")["mean_rating"] == 3
    wire.rate("times", "a", 2, T + 10)
    assert wire.profile("times")["mean_rating"] == 2, "at equal times the later arrival stands"
    wire.rate("times", "b", 4, T)
    wire.rate("times", "a", None, T + 20)
    wire.rate("times", "a", 1, T + 15)
    assert (wire.profile("times")["n_ratings"], wire.profile("times")["mean_rating"]) == (1, 4)


def test_an_event_is_no_later_than_its_record(wire):
    wire.publish("ratings", {"user_id": "clock", "item_id": "a", "rating": 1, "timestamp": T + 99}, timestamp=T * 1000)
    wire.rate("clock", "a", 5, T + 1)
    assert wire.profile("clock")["mean_rating"] == 5


@pytest.mark.parametrize("in_one_batch", [True, False])
def test_events_of_one_millisecond_keep_their_order_around_an_erasure(wire, in_one_batch):
    user, at = f"reborn-{in_one_batch}", {"timestamp": 1000 * T + in_one_batch}
    wire.publish("ratings", {"user_id": user, "item_id": "a", "rating": 3}, **at)
    for event in ({"attributes": {"life": 1}}, {"deleted": True}, {"attributes": {"life": 2}}):
        wire.publish("users", {"user_id": user} | event, **at)
        if not in_one_batch:
            wire.ask(kind="status")
    assert (wire.profile(user)["attributes"], wire.profile(user)["n_ratings"]) == ({"life": 2}, 0)


def test_ids_keep_their_spelling_on_any_partition(wire):
    items = ["007", "7", "a:b", "{x}", "a/b", "商品", str(2**63)]
    for n, item in enumerate(items):
        wire.rate(77, item, 4, key="unrelated", partition=n % 4)
    assert wire.profile("77")["n_ratings"] == len(items)
    assert set(items) <= set(wire.ids(user_id="077", n=1000))


def test_a_profile_follows_a_late_catalogue_and_reaches_redis(wire, stored):
    wire.rate("reader", "novel", 4, T)
    wire.rate("reader", "atlas", 2, T + 1)
    wire.publish("users", {"user_id": "reader", "attributes": {"age": 30}})
    wire.settle()
    wire.publish("items", {"item_id": "novel", "attributes": {"shelf": "fiction"}})
    wire.publish("items", {"item_id": "atlas", "attributes": {"shelf": "maps"}})
    expected = {"attributes": {"age": 30}, "n_ratings": 2, "mean_rating": 3, "preferred": {"shelf": "maps"}}
    assert wire.profile("reader") == expected
    eventually(lambda: json.loads(stored.hget(f"{wire.namespace}:profiles", "reader") or "{}") == expected)


def test_bad_events_become_dead_letters_and_their_neighbours_count(wire, worker):
    good = {"user_id": "careful", "item_id": "x"}
    bad = [b"{oops", b"", b"[]", b"\xff\xfe", None, b"[" * 100_000, b" " * 600_000]
    bad += [json.dumps(good | each).encode() for each in ({}, {"rating": 6}, {"rating": True}, {"rating": 1e999})]
    bad += [json.dumps(good | {"rating": 3} | each).encode() for each in ({"timestamp": 4e9}, {"deleted": True})]
    n_before = len(wire.tail("dead-letters").poll())
    for n, value in enumerate(bad):
        wire.publish("ratings", value, key="careful", partition=1)
        wire.rate("careful", f"fine{n}", 4, partition=1)
    wire.publish("ratings", msgpack.packb(good | {"rating": float("nan")}), key="careful", partition=1, headers=MSGPACK)
    wire.publish("ratings", msgpack.packb(good | {"rating": 4}), key="careful", partition=1, headers=MSGPACK)
    assert wire.profile("careful")["n_ratings"] == len(bad) + 1
    letters = wire.dead_letters(n_before + len(bad) + 1)[n_before:]
    assert [letter.value() for letter in letters[:-1]] == bad
    headers = [dict(letter.headers()) for letter in letters]
    assert all(each["reason"] and each["topic"] == wire.topic("ratings").encode() for each in headers)
    assert {(letter.key(), each["partition"]) for letter, each in zip(letters, headers, strict=True)} == {
        (b"careful", b"1")
    }
    assert [int(each["offset"]) - int(headers[0]["offset"]) for each in headers] == list(range(0, 2 * len(bad) + 1, 2))
    assert [each.get("content-type") for each in headers] == [None] * len(bad) + [b"application/msgpack"]
    assert metric(worker, "hybridcf_rejects_total", topic="ratings", reason="off_scale") == 2, "6 and NaN"


def test_a_reject_too_large_for_kafka_is_cut_short(wire):
    n_before = len(wire.tail("dead-letters").poll())
    compressing = wire.new_producer(compression_type="zstd")
    wire.publish("ratings", b"x" * 5_000_000, key="huge", producer=compressing)
    compressing.flush()
    (letter,) = wire.dead_letters(n_before + 1)[n_before:]
    assert (letter.value(), dict(letter.headers())["truncated"]) == (b"x" * 16384, b"true")


def test_a_header_that_is_not_utf8_does_not_poison_its_partition(wire):
    if shutil.which("kcat") is None:
        pytest.skip("kcat is not installed, and Python's clients cannot write such a header")
    n_before = len(wire.tail("dead-letters").poll())
    events = "".join(json.dumps({"user_id": "odd", "item_id": n, "rating": 3}) + "\n" for n in range(200))
    command = ["kcat", "-P", "-b", wire.config["bootstrap.servers"], "-t", wire.topic("ratings"), "-p", "2"]
    subprocess.run([*command, "-H", b"\xff=1", "-H", b"\xfe=2"], input=events.encode(), check=True)
    wire.rate("odd", "plain", 3, partition=2)
    assert wire.profile("odd")["n_ratings"] == 1
    assert b"header" in dict(wire.dead_letters(n_before + 200)[-1].headers())["reason"]


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_compressed_batches_are_read(wire, codec):
    compressing = wire.new_producer(compression_type=codec, linger_ms=50)
    for n in range(100):
        wire.rate(codec, f"packed{n}", 3, producer=compressing)
    compressing.flush()
    assert wire.profile(codec)["n_ratings"] == 100


def test_an_aborted_transaction_never_counts_and_after_passes_over_it(wire):
    transactional = wire.new_producer(transactional_id=wire.namespace)
    transactional.init_transactions()
    for item, end in (("kept", transactional.commit_transaction), ("undone", transactional.abort_transaction)):
        transactional.begin_transaction()
        wire.rate("hesitant", item, 3, producer=transactional)
        transactional.flush()
        end()
    assert wire.profile("hesitant")["n_ratings"] == 1


def test_an_erased_id_leaves_answers_at_once_and_then_every_redis_key(wire, worker, stored):
    secrets = [b"secret-user", b"secret-town", b"secret-item", b"Secret Title"]
    wire.publish("users", {"user_id": "secret-user", "attributes": {"town": "secret-town"}, "timestamp": T})
    wire.publish("items", {"item_id": "secret-item", "title": "Secret Title", "timestamp": T})
    for user in ("secret-user", "friend"):
        for item in ("secret-item", "shared", "common"):
            wire.rate(user, item, 5, T)
    wire.rate("secret-user", "withdrawn", None, T)
    wire.settle()

    def still_stored():
        everything = b"".join(stored_bytes(stored, wire.namespace).values())
        return [secret for secret in secrets if secret in everything]

    eventually(lambda: stored.hexists(f"{wire.namespace}:profiles", "secret-user") and still_stored() == secrets)
    wire.publish("users", None, key="secret-user")
    wire.publish("items", {"item_id": "secret-item", "deleted": True})
    assert wire.ask(kind="profile", user_id="secret-user")["error"]["code"] == "not_found"
    assert "secret-item" not in wire.ids(user_id="nobody", n=1000)
    wire.rate("secret-user", "shared", 5, T)
    wire.rate("friend", "secret-item", 5, T)
    assert wire.profile("friend")["n_ratings"] == 2
    assert wire.ask(kind="similar_users", user_id="friend")["items"] == []
    eventually(lambda: not still_stored(), patience_s=60)
    assert not any(secret in worker.log_path.read_bytes() for secret in secrets)
    wire.rate("secret-user", "common", 1)
    assert wire.profile("secret-user") == {"attributes": {}, "n_ratings": 1, "mean_rating": 1, "preferred": {}}


def test_a_rating_is_scored_before_it_is_learned(wire, worker):
    def quality():
        return json.loads(fetch(worker, "/api/overview")[1])["quality"]

    for attempt in range(50):
        before = quality()
        predicted = wire.ask(kind="predict", user_id=f"new{attempt}", item_ids=[f"unseen{attempt}"])["items"][0]
        wire.rate(f"new{attempt}", f"unseen{attempt}", 0)
        wire.settle()
        if (after := quality())["n_rated"] > before["n_rated"]:
            break
    error = after["mae"] * after["n_rated"] - (before["mae"] or 0) * before["n_rated"]
    assert error == pytest.approx(predicted["rating"], abs=0.01)
    assert metric(worker, "hybridcf_live_mae") == pytest.approx(after["mae"])


def test_kafka_shows_the_stored_offsets_to_lag_monitors(wire, worker):
    ends = {(each["topic"], each["partition"]): each["offset"] for each in wire.flush()}

    def committed():
        asked = wire.admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(wire.topic("ingest"))])
        return {(each.topic, each.partition): each.offset for each in outcome(asked).topic_partitions}

    eventually(lambda: all(committed().get(partition, 0) > end for partition, end in ends.items()))
    eventually(lambda: metric(worker, "hybridcf_ingest_lag") == 0)  # It is measured once a second.


def test_every_log_line_is_json(worker):
    lines = [json.loads(line) for line in worker.log_path.read_text().splitlines()]
    assert any(line["message"].startswith("Serving") for line in lines)
