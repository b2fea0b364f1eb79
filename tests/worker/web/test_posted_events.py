"""From the body of POST /events to records, without a worker."""

import contextlib
import json
import math
import tracemalloc

import msgpack
import pytest

from hybridcf.errors import InvalidEventError, RequestError
from hybridcf.messages.encoding import entries_of
from hybridcf.messages.events import Rules
from worker.web.posted_events import checked_steps

NOW = 2e9
VIEW = {"user_id": "u", "item_id": "i", "event": "view"}
RATING = {"user_id": "u", "item_id": "i", "rating": 4}
in_both_encodings = pytest.mark.parametrize("packed", [False, True], ids=["json", "msgpack"])


def steps_of(body, packed=False):
    if not isinstance(body, bytes):
        body = msgpack.packb(body) if packed else json.dumps(body).encode()
    return list(checked_steps(body, packed, Rules((0, 5)), NOW))


def refusal_of(body, packed=False):
    with pytest.raises(RequestError) as caught:
        steps_of(body, packed)
    return f"{caught.value.code} {caught.value.message}"


@in_both_encodings
@pytest.mark.parametrize(
    ("body", "start"),
    [
        ({"interactions": [VIEW, {"user_id": "u"}]}, "interactions[1]: Object missing required field `item_id`"),
        ({"interactions": [VIEW] * 700 + [VIEW | {"event": "poke"}, 5]}, "interactions[700]: the event 'poke'"),
        ({"interactions": [VIEW, VIEW | {"timestamp": NOW + 4000}]}, "interactions[1]: timestamp is more than an hour"),
        ({"interactions": [VIEW, VIEW | {"user_id": "é" * 200}]}, "interactions[1]: user_id must be"),
        ({"interactions": [VIEW, None]}, "interactions[1]: Expected `object`"),
        ({"ratings": [RATING, RATING | {"rating": 6}]}, "ratings[1]: rating 6 is off the scale"),
        ({"users": [{"user_id": "u"}]}, "users[0]: a registration needs attributes"),
        ({"items": [{"item_id": k, "embedding": [1.0] * k} for k in (2, 3)]}, "items[1]: the embedding has 3"),
        ({"items": [{"item_id": "i", "title": "t", "notes": "n" * 600_000}]}, "items[0]: the message has 600,"),
        ({"interaction": [VIEW]}, "Object contains unknown field `interaction`; the body is an object with the arrays"),
        (VIEW, "Object contains unknown field `user_id`"),
        ([VIEW], "Expected `object`, got `array`"),
        ({"interactions": VIEW}, "Expected `array | null`"),
    ],
)
def test_the_first_bad_event_is_named(body, start, packed):
    assert refusal_of(body, packed).startswith(f"invalid {start}")


@pytest.mark.parametrize("body", [b"", b"{", b'{"users": [' + b"[" * 100_000, b'{"items": [{"item_id": "\xff"}]}'])
def test_a_body_that_cannot_be_read_is_invalid(body):
    assert refusal_of(body).startswith("invalid ")


def test_not_a_number_is_neither_a_withdrawal_nor_a_value():
    assert refusal_of({"ratings": [RATING | {"rating": math.nan}]}, packed=True).startswith("invalid ratings[0]")
    assert refusal_of({"interactions": [VIEW | {"value": math.nan}]}, True).startswith("invalid interactions[0]")


def test_the_limit_counts_the_events_of_all_topics():
    body = {"ratings": [RATING] * 5000, "interactions": [VIEW] * 5000}
    assert sum(len(step.values) for step in steps_of(body)) == 10_000
    assert refusal_of(body | {"users": [{}]}) == "too_large the body has too many events; the limit is 10,000"


@in_both_encodings
@pytest.mark.parametrize("cut_off", [0, 1], ids=["whole", "cut short"])
def test_a_huge_array_is_refused_without_making_its_entries(packed, cut_off):
    array = (msgpack.packb if packed else lambda entries: json.dumps(entries).encode())([1] * 1_000_000)
    tracemalloc.start()
    try:
        with pytest.raises(InvalidEventError) if cut_off else contextlib.nullcontext():
            assert entries_of(array[: len(array) - cut_off], packed, 1000) is None
        assert tracemalloc.get_traced_memory()[1] < 2 * len(array)
    finally:
        tracemalloc.stop()
    assert refusal_of({"ratings": [1] * 10_001}, packed).startswith("too_large")


@in_both_encodings
def test_only_an_interaction_with_no_time_and_no_id_gets_an_id(packed):
    dated = [VIEW | {"timestamp": "2024-05-01T12:00:00Z"}, VIEW | {"event_id": 0}]
    steps = steps_of({"interactions": [*dated, *[VIEW] * 600]}, packed)
    sent = [(msgpack.unpackb if packed else json.loads)(value) for step in steps for value in step.values]
    assert sent[:2] == dated
    assert len({event.pop("event_id") for event in sent[2:]}) == 600
    assert sent[2:] == [VIEW] * 600


def test_topics_keep_one_order_and_only_erasures_and_merges_are_boundaries():
    body = {"items": [{"item_id": 7, "title": "t"}], "users": [{"user_id": "u", "merge": 0}], "ratings": [RATING]}
    assert [(step.topic, step.keys, step.is_boundary) for step in steps_of(body | {"interactions": None})] == [
        ("ratings", ["u"], False),
        ("users", ["u"], True),
        ("items", ["7"], False),
    ]
    assert steps_of({"items": [{"item_id": 7, "deleted": True}]})[0].is_boundary
