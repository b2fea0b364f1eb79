import asyncio
import json
import math

import msgpack
import numpy as np
import pytest
from confluent_kafka import KafkaError, Message
from hypothesis import given, settings
from hypothesis import strategies as st

from hybridcf.changes import RatingBatch
from hybridcf.errors import InvalidEventError, RequestError
from hybridcf.messages.encoding import encode
from hybridcf.messages.event_names import BUILT_IN
from hybridcf.messages.events import Rules
from hybridcf.messages.limits import MAX_MESSAGE_BYTES
from hybridcf.messages.requests import Request, check_request, read_request
from hybridcf.persistence.records import TABLES
from worker.ingest.batch import Batch
from worker.ingest.times import RecordTimes
from worker.replica.local_state import LocalState
from worker.runtime.pacing import Pacer
from worker.settings import Settings
from worker.store import Head, entries
from worker.store.journal import Stored

NOW = 1_700_000_000
RATING = {"user_id": "u", "item_id": "i", "rating": 4}


def record(topic, value, packed=False, key=None, offset=7):
    headers = [("content-type", b"application/msgpack")] if packed else None
    fields = {"partition": 0, "offset": offset, "key": key, "value": value, "headers": headers}
    return Message(topic=f"hybridcf.{topic}", timestamp=(1, NOW * 1000), **fields)


def batch_of(*records, stored_format=2):
    batch = Batch(Settings(), Rules((0, 5)), RecordTimes({}), stored_format)
    batch.add(list(records), NOW)
    return batch


scalars = st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats() | st.text(max_size=8)
values = st.recursive(scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner))
EVENT_FIELDS = ["user_id", "item_id", "rating", "timestamp", "attributes", "title", "available", "deleted"]
EVENT_FIELDS += ["event", "value", "event_id", "tracking", "merge", "update", "available_until"]


def messages(good, fields):
    """Good messages with some fields replaced, in either encoding, whole or damaged; and plain noise."""
    changed = st.dictionaries(st.sampled_from(fields), values, max_size=3).map(lambda change: good | change)
    encoded = changed.flatmap(
        lambda each: st.sampled_from([(json.dumps(each).encode(), False), (msgpack.packb(each), True)])
    )
    damaged = st.builds(
        lambda message, cut, noise: (message[0][:cut] + noise + message[0][cut + 1 :], message[1]),
        encoded,
        st.integers(0, 60),
        st.binary(max_size=2),
    )
    return encoded | damaged | st.tuples(st.none() | st.binary(max_size=20), st.booleans())


@settings(derandomize=True, max_examples=400, deadline=None, database=None)
@given(
    st.sampled_from(["ratings", "interactions", "users", "items"]),
    messages(RATING | {"attributes": {"a": 1}, "event": "view"}, EVENT_FIELDS),
    st.none() | st.binary(max_size=4),
)
def test_any_record_is_rejected_or_becomes_an_entry_that_can_be_read_back(topic, message, key):
    batch = batch_of(record(topic, *message, key=key))
    assert len(batch.changes) + len(batch.rejected) == 1
    assert batch.next_offsets == {(f"hybridcf.{topic}", 0): 8}
    for change in entries.decode(entries.encode(entries.Entry(batch.changes))).changes:
        assert change == batch.changes[0]
        if isinstance(change, RatingBatch):
            (rating,), (time,) = np.frombuffer(change.values, np.float32), np.frombuffer(change.times)
            assert math.isnan(rating) or 0 <= rating <= 5
            assert -math.inf < time <= NOW


ids = st.sampled_from(["a", "b", 1, "\x00", "é" * 128])
times = st.sampled_from([None, 0, -9e10, 1e-300, NOW, NOW * 1000, "0001-01-01T00:00:00Z"])
names = st.sampled_from(["", "age", "gender", "genre"])
attributes = st.dictionaries(names, scalars | st.lists(scalars, max_size=3), max_size=3)
subject = {"attributes": attributes, "deleted": st.booleans(), "timestamp": times}
odd_events = st.one_of(
    st.tuples(st.just(topic), st.fixed_dictionaries(required, optional=optional))
    for topic, required, optional in [
        ("ratings", {"user_id": ids, "item_id": ids, "rating": st.none() | st.floats(0, 5)}, {"timestamp": times}),
        (
            "interactions",
            {"user_id": ids, "item_id": ids, "event": st.sampled_from(list(BUILT_IN))},
            {"timestamp": times, "event_id": ids, "value": st.floats()},
        ),
        ("users", {"user_id": ids}, subject | {"merge": ids}),
        ("items", {"item_id": ids}, subject | {"title": st.text(max_size=3), "available": st.booleans()}),
    ]
)


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.lists(st.lists(odd_events, min_size=2, max_size=8), max_size=4))
def test_whatever_is_accepted_can_be_applied_folded_and_loaded(batches):
    """An entry that raised would stop every worker, and again after each restart."""
    head, tables = Head.new(Settings()), {table: {} for table in TABLES}
    local = LocalState(Settings(), head, tables)
    for events in batches:
        changes = batch_of(*(record(topic, msgpack.packb(event), packed=True) for topic, event in events)).changes
        fields = {b"after": local.position.encode(), b"body": entries.encode(entries.Entry(changes))}
        stored = Stored("journal", "1-1", fields)
        asyncio.run(local.apply(stored, Pacer()))
        local.engine.rows.install(local.engine.rows.build(local.engine.rows.due(0), 60))
        for table, field in local.records.take_changed():
            tables[table].pop(field, None)
            if (value := local.records.dump(table, field)) is not None:
                tables[table][field] = value

    def view(engine):
        # A slot that is used again gives a running worker another order than one that has just loaded.
        users = sorted(user_id for user_id in engine.state.users.index if engine.state.find("user", user_id) >= 0)
        profiles = [engine.profile(user_id) for user_id in users]
        status = engine.answer(Request(kind="status"), NOW).status
        return status, users, [(each.attributes, each.n_ratings, each.preferred) for each in profiles]

    assert view(LocalState(Settings(), head, tables).engine) == view(local.engine)


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(messages({"request_id": "r", "user_id": "u"}, list(Request.__struct_fields__)))
def test_any_request_is_read_or_refused_with_a_reason(message):
    try:
        outcome = check_request(read_request(*message))
    except (InvalidEventError, RequestError) as error:
        outcome = str(error)
    assert outcome


@pytest.mark.parametrize(
    ("value", "kind"),
    [
        (b"{not json", "malformed"),
        (b"", "malformed"),
        (b'{"user_id": "\xff"}', "malformed"),
        (b" " * (MAX_MESSAGE_BYTES + 1), "too_large"),
        (None, "tombstone"),
        (RATING | {"rating": 99}, "off_scale"),
        (RATING | {"timestamp": NOW + 7200}, "timestamp"),
        (RATING | {"timestamp": "yesterday"}, "timestamp"),
        ({"user_id": "u"}, "missing_field"),
        (RATING | {"rating": "4"}, "invalid_field"),
        (RATING | {"item_id": {"needs": "a timestamp"}}, "invalid_field"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_rejects_are_counted_by_kind(value, kind):
    ((_, _, reason, _),) = batch_of(
        record("ratings", json.dumps(value).encode() if isinstance(value, dict) else value)
    ).rejected
    assert reason.code == kind


@pytest.mark.parametrize(
    ("topic", "later"),
    [
        ("users", {"user_id": "u", "merge": "v"}),
        ("items", {"item_id": "i", "embedding": [1]}),
        ("items", {"item_id": "i", "update": {"a": 1}}),
        ("items", {"item_id": "i", "available_until": 5}),
    ],
)
def test_a_partition_stops_at_the_first_event_that_needs_a_later_format(topic, later):
    plain = {"user_id": "u", "item_id": "i", "attributes": {}}
    values = [json.dumps(each).encode() for each in (plain, later, "bad", plain)]
    records = [record(topic, value, offset=offset) for offset, value in enumerate(values)]
    partition = f"hybridcf.{topic}", 0
    early = batch_of(*records[:3], stored_format=1)
    early.add(records[3:], NOW)
    assert (early.n_accepted, early.rejected, early.min_format) == ({topic: 1}, [], 1)
    assert (early.next_offsets, early.waiting) == ({partition: 1}, {partition: 2})
    whole = batch_of(*records)
    assert (whole.n_accepted, whole.min_format, whole.waiting) == ({topic: 3}, 2, {})


activity = st.fixed_dictionaries(
    {
        "user_id": ids | st.sampled_from(["é" * 129, "e" * 256, "e" * 257]),
        "item_id": ids,
        "event": st.sampled_from(["view", "View Item", "cart", "?"]),
        "rating": st.sampled_from([None, 0, 4.5, 5, 5.5]),
    },
    optional={
        "timestamp": times | st.sampled_from([NOW + 9, NOW + 7200]),
        "event_id": ids,
        "value": st.none() | st.floats(-1, 1),
    },
)


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.sampled_from(["interactions", "ratings"]), st.lists(activity, min_size=1, max_size=4))
def test_events_that_are_read_at_once_give_the_same_entry_as_those_read_one_by_one(topic, events):
    at_once, one_by_one = (
        batch_of(*(record(topic, encode(event, packed), packed, offset=k) for k, event in enumerate(events)))
        for packed in (False, True)
    )
    assert (at_once.changes, at_once.next_offsets) == (one_by_one.changes, one_by_one.next_offsets)
    assert (at_once.min_format, len(at_once.rejected)) == (one_by_one.min_format, len(one_by_one.rejected))


@pytest.mark.parametrize(("end", "place", "next_offset"), [(7, 0, 9), (8, 1, 9), (9, 2, 9), (10, 2, 10)])
def test_the_end_of_a_partition_is_noted_wherever_it_stands_among_its_records(end, place, next_offset):
    def end_of(topic, offset):
        return Message(
            topic=f"hybridcf.{topic}", partition=0, offset=offset, error=KafkaError(KafkaError._PARTITION_EOF)
        )

    records = [record("ratings", encode(RATING | {"item_id": f"i{n}"}), offset=n) for n in (7, 8)]
    records.insert(place, end_of("ratings", end))
    batch = batch_of(*records, end_of("items", 3))
    assert batch.next_offsets == {("hybridcf.ratings", 0): next_offset, ("hybridcf.items", 0): 3}
    (change,) = batch.changes
    assert (change.item_ids, list(memoryview(change.times).cast("d"))) == (["i7", "i8"], [NOW, NOW])
    assert batch.errors == batch.rejected == []
