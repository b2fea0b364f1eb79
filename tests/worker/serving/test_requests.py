"""Requests to one worker, over Kafka and HTTP."""

import json
import signal
import time

import msgpack
import pytest
from confluent_kafka.admin import NewTopic

from tests.wire import MSGPACK, Wire, eventually, fetch, metric, post
from worker.local import LocalWorker
from worker.serving.kafka import Progress

RATINGS = {
    "ann": {"tea": 5, "scones": 5},
    "bob": {"tea": 5, "scones": 5, "jam": 5, "chili": 1},
    "cat": {"tea": 4, "scones": 5, "jam": 5, "cream": 4},
    "dan": {"tea": 1, "scones": 1, "chili": 5, "beer": 5},
}


@pytest.fixture(scope="module")
def worker(new_settings, tmp_path_factory):
    settings = new_settings()
    with Wire(settings) as wire:
        # With producers' times, a test can write a request that is already old.
        for future in wire.admin.create_topics(
            [NewTopic(wire.topic(t), 2) for t in ("requests", "bulk-requests")]
        ).values():
            future.result()
    with LocalWorker(tmp_path_factory.mktemp("worker"), settings) as worker:
        yield worker


@pytest.fixture(scope="module")
def wire(worker):
    with Wire(worker.settings) as wire:
        for user, ratings in RATINGS.items():
            for item, rating in ratings.items():
                wire.rate(user, item, rating, 1_700_000_000)
        wire.settle()
        yield wire


def next_rating(wire, ahead=1):
    """`after` for a record of the ratings topic's first partition that has not been written."""
    wire.flush()
    offset = wire.written.get((wire.topic("ratings"), 0), -1) + ahead
    return [{"topic": wire.topic("ratings"), "partition": 0, "offset": offset}]


def test_a_list_holds_the_obvious_item_first_and_nothing_rated(wire):
    listed = wire.ids(user_id="ann", n=50)
    assert (listed[0], sorted(listed)) == ("jam", ["beer", "chili", "cream", "jam"])


def test_a_hidden_item_leaves_every_list_until_it_returns(wire):
    wire.publish("items", {"item_id": "jam", "available": False})
    for request in ({"user_id": "ann"}, {"user_id": "new"}, {"kind": "similar_items", "item_id": "tea"}):
        assert "cream" in wire.ids(**request)
        assert "jam" not in wire.ids(**request)
    wire.publish("items", {"item_id": "jam", "available": True, "attributes": {"taste": ["sweet"]}})
    for user in ("ann", "new"):
        assert wire.ids(user_id=user, filter={"taste": {"any": ["sweet"]}}) == ["jam"]


def test_a_request_that_needs_a_child_gets_its_answer_or_its_error(wire):
    assert sorted(wire.ids(user_id="ann", n=1000, explain=True)) == ["beer", "chili", "cream", "jam"]
    assert wire.ask(kind="audience", item_id="missing")["error"]["code"] == "not_found"


def test_an_answer_uses_the_encoding_of_its_request(wire):
    wire.publish("requests", msgpack.packb({"request_id": 9, "user_id": "ann", "n": 1}), headers=MSGPACK)
    record = wire.tail("recommendations").wait_for("9")
    assert record.headers() == [("content-type", b"application/msgpack")]
    answer = msgpack.unpackb(record.value())
    assert (answer["request_id"], answer["items"][0]["item_id"]) == ("9", "jam")


@pytest.mark.parametrize(
    "mistake",
    [{"n": 0}, {"filtre": {}}, {"kind": "guess"}, {"after": [{"topic": "other", "partition": 0, "offset": 0}]}],
    ids=str,
)
def test_a_mistake_gets_an_error(wire, mistake):
    assert wire.answer_to(wire.send({"user_id": "ann"} | mistake))["error"]["code"] == "invalid"


def test_a_request_without_an_id_is_dead_lettered(wire):
    unreadable = [b"{oops", b'{"user_id": "ann"}', b'{"request_id": []}', None]
    for value in unreadable:
        wire.publish("requests", value, key="k")
    assert [letter.value() for letter in wire.dead_letters(4)] == unreadable


def test_a_request_that_cannot_be_read_whole_is_still_answered(wire):
    too_large = wire.send({"user_id": "ann", "exclude": [f"{n:060}" for n in range(9500)]})
    assert "the limit is" in wire.answer_to(too_large)["error"]["message"]
    wire.publish("requests", b'{"diversity": 1e999, "request_id": "overflow"}')
    assert wire.answer_to("overflow")["error"]["code"] == "invalid"


def test_after_waits_for_its_record_and_holds_up_no_other_request(wire):
    waiting = wire.send({"kind": "profile", "user_id": "eve", "after": next_rating(wire)}, partition=0)
    assert wire.answer_to(wire.send({"user_id": "ann"}, partition=0))["items"]
    assert waiting.encode() not in wire.tail("recommendations").by_key
    wire.rate("eve", "beer", 2, partition=0)
    assert wire.answer_to(waiting)["profile"]["n_ratings"] == 1


def test_after_times_out(wire, worker):
    error = wire.answer_to(wire.send({"kind": "status", "after": next_rating(wire, ahead=1000)}))["error"]
    assert (error["code"], "within 5 s" in error["message"]) == ("timeout", True)
    assert metric(worker, "hybridcf_waiting_requests") == 0


def test_an_old_request_expires_unless_it_is_bulk(wire):
    old = int(1000 * (time.time() - 31))
    assert wire.answer_to(wire.send({"user_id": "ann"}, timestamp=old))["error"]["code"] == "expired"
    assert wire.answer_to(wire.send({"user_id": "ann"}, "bulk-requests", timestamp=old))["items"]


def test_reply_to_takes_only_an_existing_topic_under_the_prefix(wire):
    own = wire.topic("recommendations.shop")
    for refused in (own, wire.topic("ratings"), wire.topic("recommendations.a b"), 7, ["x"], ""):
        assert wire.answer_to(wire.send({"user_id": "ann", "reply_to": refused}))["error"]["code"] == "invalid"
    assert own not in wire.admin.list_topics().topics
    wire.admin.create_topics([NewTopic(own, 1)])[own].result()
    eventually(lambda: own in wire.admin.list_topics().topics)
    assert wire.answer_to(wire.send({"user_id": "ann", "reply_to": own}), "recommendations.shop")["items"]
    assert wire.answer_to(wire.send({"n": 0, "reply_to": own}), "recommendations.shop")["error"]["code"] == "invalid"


def test_a_campaign_stands_still_while_live_requests_wait(wire, worker):
    # All are in their topics before the worker sees the first, and the campaign has the head start.
    worker.signal(signal.SIGSTOP)
    try:
        campaign = [wire.send({"user_id": "ann"}, "bulk-requests", partition=0) for _ in range(3000)]
        live = [wire.send({"user_id": "ann"}, partition=0) for _ in range(1000)]
        wire.flush()
    finally:
        worker.signal(signal.SIGCONT)

    def times_of(request_ids):
        """When the worker made each answer. Offsets would not tell, because the two kinds have a producer each."""
        return [wire.tail("recommendations").wait_for(request_id).timestamp()[1] for request_id in request_ids]

    first, *_, last = sorted(times_of(live))
    # The campaign still takes a step now and then. An equal share would be a thousand.
    assert sum(first < moment < last for moment in times_of(campaign)) < 300


def test_a_long_queue_gives_each_request_the_answer_that_it_gets_alone(wire, worker):
    requests = [{"user_id": user, "timestamp": 1_700_000_000} for user in RATINGS]
    requests += [{"n": 0}, {"kind": "profile", "user_id": "nobody"}, {"kind": "user_data", "user_id": "ann"}]
    alone = [wire.ask(**request) | {"request_id": None} for request in requests]
    worker.signal(signal.SIGSTOP)
    try:
        request_ids = [wire.send(request, partition=0) for request in requests * 200]
        wire.flush()
    finally:
        worker.signal(signal.SIGCONT)
    assert [wire.answer_to(request_id) | {"request_id": None} for request_id in request_ids] == alone * 200


def test_an_answer_too_large_for_kafka_becomes_an_error(wire):
    wordy = [f"wordy{n}" for n in range(300)]
    for item in wordy:
        wire.publish("items", {"item_id": item, "title": "w" * 4000})
    assert "too large" in wire.ask(user_id="ann", n=300, candidates=wordy)["error"]["message"]
    for item in wordy:
        wire.publish("items", None, key=item)
    assert len(wire.ids(user_id="ann", n=300)) == 4


def test_offsets_are_committed_up_to_the_lowest_unanswered_request():
    progress = Progress()
    first, second, third = (progress.begin(offset) for offset in (5, 6, 9))
    first(None)
    third(None)
    assert progress.committable == 6
    second(None)
    assert progress.committable == 10


def test_http_gives_the_same_answers_with_fitting_statuses(wire, worker):
    question = {"user_id": "ann", "timestamp": 1_700_000_100}
    wire.settle()
    assert post(worker, **question)["items"] == wire.ask(**question)["items"]
    status, packed = fetch(worker, "/requests", msgpack.packb(question | {"request_id": "r"}), MSGPACK)
    assert (status, msgpack.unpackb(packed)["request_id"]) == (200, "r")
    for body, expected in [
        (b"{oops", (400, "invalid")),
        (b" " * 600_000, (400, "invalid")),
        (b'{"user_id": "ann", "reply_to": "x"}', (400, "invalid")),
        (b'{"kind": "profile", "user_id": "nobody"}', (404, "not_found")),
    ]:
        status, answer = fetch(worker, "/requests", body)
        assert (status, json.loads(answer)["error"]["code"]) == expected


def test_http_answers_only_to_a_loopback_host(worker):
    for path in ("/metrics", "/api/overview", "/"):
        assert fetch(worker, path, headers={"Host": "127.0.0.1.example.test"})[0] == 403
    for host in ("localhost:1", "[::1]:6066", "127.0.0.1"):
        assert fetch(worker, "/metrics", headers={"Host": host})[0] == 200
    assert fetch(worker, "/healthz", headers={"Host": "pod.example.test"})[0] == 200
    for path in ("/router", "/table", "/dashboard/..%2Fsettings.py", "/dashboard/missing.js"):
        assert fetch(worker, path)[0] == 404


def test_metrics_and_the_overview_agree_with_status(wire, worker):
    status, overview = wire.settle(), json.loads(fetch(worker, "/api/overview")[1])
    assert overview["status"] == status
    assert (overview["workers"], overview["redis_up"], overview["kafka_up"]) == (1, True, True)
    assert metric(worker, "hybridcf_ratings") == metric(worker, "hybridcf_events_total", topic="ratings")
    assert metric(worker, "hybridcf_ratings") == status["n_ratings"]
    assert metric(worker, "hybridcf_request_seconds_count") == metric(worker, "hybridcf_requests_total") > 0
    assert overview["loads"][overview["worker"]]["memory_bytes"] > 0
