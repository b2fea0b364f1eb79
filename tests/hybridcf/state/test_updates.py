"""A catalogue that changes: `update` and `available_until`."""

import json
import random
from datetime import UTC, date, datetime

import msgspec
import numpy as np
import pytest

from hybridcf import Recommender
from hybridcf.changes import EntityBatch
from hybridcf.changes.entities import ITEMS
from hybridcf.client import events
from hybridcf.errors import InvalidEventError
from hybridcf.messages.limits import MAX_ATTRIBUTES
from hybridcf.persistence.records import TABLES, Records

NAMES = ["price", "sale", "tags", "description"]


def send(engine, *messages):
    """As a worker does: through the topic's reader and the journal's encoding."""
    rules = engine.rules()
    values = [each if isinstance(each, bytes) else json.dumps(each).encode() for each in messages]
    batch = ITEMS.collect([ITEMS.read(value, False, 2e9, 2e9, rules) for value in values])
    engine.apply(msgspec.msgpack.decode(msgspec.msgpack.encode(batch), type=EntityBatch))


def restarted(engine):
    tables = {name: {} for name in TABLES}
    for table, field, value in Records(engine).dump_all():
        tables[table][field] = value
    fresh = Recommender()
    Records(fresh).load(tables)
    return fresh


def random_event(rng, time):
    values = {name: rng.choice([None, 1, 2, "warm wool", ["a", "b"]]) for name in rng.sample(NAMES, rng.randint(1, 3))}
    fields = [{"update": values}] * 4 + [{"attributes": values}] * 2 + [{"deleted": True}]
    fields += [{"attributes": {"price": 3, "sale": 3}, "update": values}, {"available_until": time + 50}]
    return {"item_id": rng.choice("ab"), "timestamp": time, **rng.choice(fields)}


def replayed_in_time_order(messages):
    items = {}
    for message in sorted(messages, key=lambda message: message["timestamp"]):
        attributes, end = items.pop(message["item_id"], ({}, None))
        if not message.get("deleted"):
            attributes = message.get("attributes", attributes) | message.get("update", {})
            attributes = {name: value for name, value in attributes.items() if value is not None}
            items[message["item_id"]] = attributes, message.get("available_until", end)
    return items


def held(engine):
    items = [engine.item(item_id) for item_id in "ab" if engine.knows("item", item_id)]
    return {item.item_id: (item.attributes, item.available_until) for item in items}


def listed(engine, **options):
    return {entry.item_id for entry in engine.trending(n=100, **options)}


def descriptions(items):
    return {
        item_id: (items.packed_attributes[slot], items.attributes_of(slot) and items.described_at[slot])
        for item_id, slot in items.index.items()
    }


@pytest.mark.parametrize("seed", range(30))
def test_the_newest_wins_for_each_name_in_any_order_and_across_restarts(seed):
    rng = random.Random(seed)
    messages = [random_event(rng, time) for time in range(1, rng.randint(3, 14))]
    expected, in_order, shuffled = replayed_in_time_order(messages), Recommender(), Recommender()
    send(in_order, *messages)
    for message in rng.sample(messages * 2, 2 * len(messages)):
        send(shuffled, message)
        assert descriptions(restarted(shuffled).state.items) == descriptions(shuffled.state.items)
    assert held(shuffled) == held(in_order) == held(restarted(shuffled)) == expected
    for item_id, (attributes, _) in expected.items():
        assert list(shuffled.item(item_id).attributes) == list(in_order.item(item_id).attributes)
        assert item_id not in [entry.item_id for entry in shuffled.similar_items(item_id)]
        for name in attributes:
            holders = {other for other, (own, _) in expected.items() if own.get(name) == 1}
            assert listed(shuffled, filter={name: {"any": [1]}}, timestamp=0) == holders


def test_an_item_that_has_only_had_updates_is_as_new_as_the_first_since_its_erasure():
    engine = Recommender()
    for time, update in ((7, {"price": 1}), (5, {"brand": "x"}), (9, {"price": 2, "brand": "x"})):
        engine.register_item("a", update=update, timestamp=time)
    assert [each.state.items.described_at[0] for each in (engine, restarted(engine))] == [5, 5]
    engine.erase_item("a", 8)
    assert [each.state.items.described_at[0] for each in (engine, restarted(engine))] == [9, 9]


def test_at_equal_times_the_later_arrival_wins():
    engine = Recommender()
    engine.register_item("a", update={"price": 1, "sale": True}, timestamp=5)
    engine.register_item("a", {"price": 2, "brand": "x"}, timestamp=5)
    engine.register_item("a", update={"price": 3}, timestamp=5)
    assert engine.item("a").attributes == restarted(engine).item("a").attributes == {"brand": "x", "price": 3}
    engine.register_item("a", update={"brand": "y"}, timestamp=4)
    assert engine.status().n_outdated == 1


def test_updates_together_have_the_limits_of_one_and_a_whole_registration_starts_again():
    engine = Recommender()
    each = [{"item_id": "a", "update": {f"n{k}": k}} for k in range(MAX_ATTRIBUTES + 1)]
    with pytest.raises(InvalidEventError, match="Send its attributes whole"):
        send(engine, *each)
    send(engine, *each[:-1])
    send(engine, each[0])
    with pytest.raises(InvalidEventError, match="Send its attributes whole"):
        send(engine, each[-1])
    send(engine, each[-1] | {"attributes": {}})
    assert engine.item("a").attributes == each[-1]["update"]


@pytest.mark.parametrize(
    "bad",
    [{"update": {}}, {"update": [1]}, {"update": {"a": {"b": 1}}}, {"update": {"a": float("nan")}}]
    + [{"available_until": end} for end in ("soon", "2024-02-30", "2024-05-01T12:00:00", True, 1e300, float("nan"))],
)
def test_a_bad_field_is_refused_by_name(bad):
    for register in (Recommender().register_item, events.register_item):
        with pytest.raises(InvalidEventError, match=r"update|attribute 'a'|available_until"):
            register("a", **bad)


NOON = datetime(2030, 5, 1, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    "end",
    [NOON, NOON.timestamp(), 1000 * NOON.timestamp(), "2030-05-01T14:00:00+02:00", np.datetime64("2030-05-01T12")],
)
def test_an_item_is_in_no_list_after_its_end(end):
    engine, moment = Recommender(), NOON.timestamp()
    engine.track_many(["ann", "ann", "bob"], ["story", "other", "other"], "purchase")
    send(engine, *events.register_item("story", available_until=end).values)
    assert engine.item("story").available_until == moment
    for ask in (
        lambda now: engine.recommend("bob", timestamp=now),
        lambda now: engine.trending(timestamp=now),
        lambda now: engine.together(["other"], timestamp=now),
        lambda now: engine.similar_items("other", timestamp=now),
    ):
        assert "story" in [entry.item_id for entry in ask(moment)]
        assert "story" not in [entry.item_id for entry in ask(moment + 0.001)]
    assert engine.rerank("bob", ["story", "unknown", "other"], timestamp=moment + 1)[-1].item_id == "story"


def test_a_day_lasts_to_its_end_and_a_far_date_takes_the_end_away():
    engine = Recommender()
    engine.register_item("a", available_until=date(2030, 5, 1))
    assert listed(engine, timestamp="2030-05-01T23:59:59Z") == {"a"}
    assert listed(engine, timestamp="2030-05-02T00:00:00Z") == set()
    engine.register_item("a", available_until="9999-12-31")
    assert restarted(engine).item("a").available_until is None
    assert listed(engine, timestamp=9e10) == {"a"}


def test_a_frame_of_prices_leaves_the_other_attributes():
    prices = {"item_id": ["a", "b"], "price": [5, 6], "sale": [True, None], "available_until": [NOON, None]}
    direct, through_client = Recommender(), Recommender()
    for engine in (direct, through_client):
        engine.register_items({"item_id": ["a", "b"], "brand": ["x", "y"], "sale": [False, True], "timestamp": [1, 1]})
        engine.register_items([{"item_id": "a", "update": {"brand": None}}, {"item_id": "b", "update": {}}])
    direct.register_items(prices, update=True)
    send(through_client, *events.register_items(prices, update=True).values)
    expected = {"a": ({"price": 5, "sale": True}, NOON.timestamp()), "b": ({"brand": "y", "price": 6}, None)}
    assert held(direct) == held(through_client) == expected
