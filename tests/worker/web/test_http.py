"""Events, arrays of requests and the OpenAPI file, on one worker."""

import gzip
import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import msgpack
import pytest
from jsonschema import Draft202012Validator
from openapi_spec_validator import OpenAPIV31SpecValidator

from hybridcf.client import Client
from hybridcf.messages.http import HTTP_ERRORS
from hybridcf.messages.kinds import KINDS, LIST_KINDS
from tests.commands import ROOT
from tests.wire import JSON, MSGPACK, eventually, fetch, metric, post, post_events
from worker.local import LocalWorker

SCHEMATHESIS = """
seed = 1
suppress-health-check = ["all"]
generation = { max-examples = 40, database = "none" }
# The schemas give the shape alone, so the worker may refuse more than they do.
checks.positive_data_acceptance.enabled = false

# An array gets 200, with the error of a bad request in its place.
[[operations]]
include-path = "/requests"
checks.negative_data_rejection.enabled = false
"""


@pytest.fixture(scope="module")
def worker(new_settings, tmp_path_factory):
    with LocalWorker(tmp_path_factory.mktemp("worker"), new_settings()) as worker:
        yield worker


def view(user_id, item_id="tent", **fields):
    return {"user_id": user_id, "item_id": item_id, "event": "view"} | fields


def send(worker, **events):
    status, receipt = post_events(worker, **events)
    assert status == 200, receipt
    return receipt["after"]


def items_of(worker, user_id, after):
    """The items of the user's interactions, or None if the user is unknown."""
    answer = post(worker, kind="user_data", user_id=user_id, after=after)
    if answer.get("error", {}).get("code") == "not_found":
        return None
    return [event["item_id"] for event in answer["user_data"]["interactions"]]


def ask_all(worker, requests):
    status, answers = fetch(worker, "/requests", json.dumps(requests).encode(), JSON)
    return status, json.loads(answers)


def test_every_kind_of_event_is_applied_by_the_time_of_its_receipt(worker):
    after = send(
        worker,
        ratings=[{"user_id": "ada", "item_id": "hat", "rating": 4}],
        interactions=[view("cookie-1", "hat"), view("cookie-1", "hat")],
        users=[{"user_id": "ada", "merge": "cookie-1", "attributes": {"city": "Tromsø"}}],
        items=[{"item_id": "hat", "title": "Hat"}],
    )
    data = post(worker, kind="user_data", user_id="ada", after=after)["user_data"]
    assert (data["attributes"], data["n_ratings"], data["n_interactions"]) == ({"city": "Tromsø"}, 1, 2)
    assert post(worker, kind="item", item_id="hat")["item"]["title"] == "Hat"
    assert send(worker) == []


def test_a_user_has_the_same_partition_as_through_the_client(worker):
    with Client(worker.settings.kafka, namespace=worker.settings.namespace) as client:
        for user_id in (*range(8), "Åse"):
            (before,) = send(worker, interactions=[view(user_id)])
            client.track(user_id, "tent", "view")
            client.flush()
            assert send(worker, interactions=[view(user_id)]) == [before | {"offset": before["offset"] + 2}]


def test_one_bad_event_keeps_all_from_being_sent(worker):
    refused = metric(worker, "hybridcf_event_posts_total", outcome="invalid")
    status, refusal = post_events(worker, interactions=[view("bob", "lost")] * 600, items=[{"item_id": "x"}])
    assert (status, refusal["error"]["message"][:9]) == (400, "items[0]:")
    assert items_of(worker, "bob", send(worker, interactions=[view("bob", "kept")])) == ["kept"]
    assert metric(worker, "hybridcf_event_posts_total", outcome="invalid") == refused + 1


def test_a_body_that_is_sent_again_counts_once_if_its_events_have_ids(worker):
    events = [view("cat", event_id=k) for k in range(3)]
    send(worker, interactions=events)
    assert items_of(worker, "cat", send(worker, interactions=events)) == ["tent"] * 3


def test_an_erasure_covers_its_own_body_and_nothing_after_it(worker):
    for _ in range(20):
        erased = send(worker, users=[{"user_id": "dan", "deleted": True}], interactions=[view("dan", "before")])
        after = send(worker, interactions=[view("dan", "after")])
        assert items_of(worker, "dan", erased + after) == ["after"]


def test_callers_at_the_same_time_each_get_their_own_receipt_and_order(worker):
    def items_after_sending(user_id):
        return items_of(worker, user_id, send(worker, interactions=[view(user_id, k) for k in range(300)]))

    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(items_after_sending, [f"caller-{k}" for k in range(8)]))
    assert found == [list(map(str, range(300)))] * 8


def test_a_body_may_be_packed_or_compressed(worker):
    body = {"interactions": [view("eve")]}
    packed = fetch(worker, "/events", msgpack.packb(body), MSGPACK)[1]
    headers = {"content-type": "Application/JSON; charset=utf-8", "content-encoding": "gzip"}
    compressed = fetch(worker, "/events", gzip.compress(json.dumps(body).encode()), headers)[1]
    assert items_of(worker, "eve", msgpack.unpackb(packed)["after"] + json.loads(compressed)["after"]) == ["tent"] * 2
    assert fetch(worker, "/events", b"this is not gzip", headers)[0] == 400
    assert fetch(worker, "/events", gzip.compress(b" " * 9_000_000), headers)[0] == 413


def test_what_a_web_page_may_send_without_asking_is_refused(worker):
    body = json.dumps({"interactions": [view("fay")]}).encode()
    for content_type in ("text/plain", "text/plain; application/json", "application/x-www-form-urlencoded", ""):
        assert fetch(worker, "/events", body, {"content-type": content_type})[0] == 415
    assert fetch(worker, "/events", body, JSON | {"Host": "shop.example.test"})[0] == 403
    assert items_of(worker, "fay", send(worker, interactions=[view("fay", "own")])) == ["own"]


def test_a_silent_kafka_is_an_error_and_requests_go_on(worker, kafka):
    send(worker, interactions=[view("gus")])
    kafka.signal(signal.SIGSTOP)
    try:
        status, refusal = post_events(worker, interactions=[view("gus")])
        assert "status" in post(worker, kind="status")
    finally:
        kafka.signal(signal.SIGCONT)
    assert (status, refusal["error"]["code"]) == (503, "unavailable")
    assert refusal["error"]["message"].startswith("Kafka did not confirm the events within 5 s.")
    eventually(lambda: post_events(worker, interactions=[view("gus")])[0] == 200)


def test_an_array_is_answered_in_order_with_each_error_in_its_place(worker):
    after = send(worker, interactions=[view("hal")])
    large = {"kind": "user_data", "user_id": "hal", "after": after, "request_id": 1}
    requests = [large, {"n": 0}, "status", {"kind": "profile", "user_id": "nobody"}, {"kind": "status"}]
    status, (data, *failed, last) = ask_all(worker, requests)
    assert (status, data["request_id"], data["user_data"]["n_interactions"]) == (200, "1", 1)
    assert [answer["error"]["code"] for answer in failed] == ["invalid", "invalid", "not_found"]
    assert "status" in last
    packed = fetch(worker, "/requests", msgpack.packb([large]), MSGPACK)[1]
    assert msgpack.unpackb(packed) == [data]


def test_an_array_has_a_limit(worker):
    assert ask_all(worker, []) == (200, [])
    assert len(ask_all(worker, [{"kind": "status"}] * 1000)[1]) == 1000
    assert ask_all(worker, [{"kind": "status"}] * 1001)[0] == 413


def test_the_requests_of_an_array_wait_side_by_side(worker):
    def titles_after_waiting():
        (latest,) = send(worker, items=[{"item_id": "tent", "title": "Tent"}])
        waiting = {"kind": "item", "item_id": "tent", "after": [latest | {"offset": latest["offset"] + 1}]}
        with ThreadPoolExecutor(1) as pool:
            answered = pool.submit(ask_all, worker, [waiting] * 3)
            eventually(lambda: answered.done() or metric(worker, "hybridcf_waiting_requests") == 3)
            send(worker, items=[{"item_id": "tent", "title": "Dome tent"}])
        answers = answered.result()[1]
        assert [answer for answer in answers if "error" in answer] == []  # On a busy machine the wait can time out.
        return [answer["item"]["title"] for answer in answers]

    assert eventually(titles_after_waiting) == ["Dome tent"] * 3


def test_the_served_description_is_the_published_one_and_is_valid(worker):
    served = json.loads(fetch(worker, "/openapi.json")[1])
    assert served == json.loads((ROOT / "schemas/openapi.json").read_text())
    OpenAPIV31SpecValidator(served).validate()


def test_the_docs_give_every_error_with_its_status():
    rows = [line.split(" | ") for line in (ROOT / "docs/http.md").read_text().splitlines() if line[2:5].isdigit()]
    documented = {code.strip("` "): int(status[2:]) for status, codes, *_ in rows for code in codes.split(",")}
    assert documented == {code: error.status for code, error in HTTP_ERRORS.items()}


def test_a_full_answer_of_every_kind_fits_the_description(worker):
    shoppers = [f"shopper-{k}" for k in range(3)]
    basket = [view(user_id, item_id, event="cart") for user_id in shoppers for item_id in ("stove", "pan", user_id)]
    after = send(worker, interactions=basket, ratings=[{"user_id": "shopper-0", "item_id": "pan", "rating": 4}])
    subjects = {"user_id": "shopper-0", "item_id": "stove", "item_ids": ["stove"]}
    requests = [
        {"kind": name, "after": after, "explain": name in LIST_KINDS}
        | {field: subjects[field] for field in kind.needs + kind.needs_one_of[:1]}
        for name, kind in KINDS.items()
    ]
    answers = ask_all(worker, requests)[1]
    assert [answer for answer in answers if "error" in answer] == []
    description = json.loads(fetch(worker, "/openapi.json")[1])
    for name, messages in {"Request": requests, "Answer": answers}.items():
        validator = Draft202012Validator(description | {"$ref": f"#/components/schemas/{name}"})
        for message in messages:
            validator.validate(message)


def test_schemathesis_finds_no_answer_that_breaks_the_description(worker, tmp_path):
    (tmp_path / "schemathesis.toml").write_text(SCHEMATHESIS)
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{worker.url}/openapi.json"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-6000:] + result.stderr[-2000:]
    assert "Tested: 2" in result.stdout
