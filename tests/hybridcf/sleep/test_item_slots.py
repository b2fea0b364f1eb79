"""An erased item's slot goes to a new item, which inherits nothing. Records name items by indices, which stay."""

import pytest

from hybridcf import Recommender
from hybridcf.changes import Wake
from hybridcf.similarity.rows import ALL
from tests.sleeping import Sleepy
from tests.streams import rows_by_id

READERS = [f"u{k}" for k in range(8)]


def publish(engine, article, time):
    engine.register_item(article, {"section": "sport"}, f"All about {article}", timestamp=time)
    engine.track_many(READERS, [article] * len(READERS), "view", [time + 1] * len(READERS))
    engine.rate("critic", article, 4.1, time + 2)


def test_a_catalogue_that_turns_over_takes_no_more_slots():
    engine, fresh = Recommender(), Recommender()
    for day in range(50):
        publish(engine, f"day{day}", 1000 + 10 * day)
        if day >= 3:
            engine.erase_item(f"day{day - 3}", 1005 + 10 * day)
    for day in range(47, 50):
        publish(fresh, f"day{day}", 1000 + 10 * day)
    assert (len(engine.state.items), len(engine.ids("item"))) == (4, 50)
    assert engine.ids("item")[46:] == [None, "day47", "day48", "day49"]
    for each in (engine, fresh):
        each.refresh()
    assert rows_by_id(engine) == rows_by_id(fresh)
    for request in ({"kind": "trending"}, {"kind": "similar_items", "item_id": "day48"}, {"user_id": "stranger"}):
        assert engine.ask({"timestamp": 2000, **request}) == fresh.ask({"timestamp": 2000, **request})


@pytest.fixture
def turned_over():
    """The readers sleep with an erased article in their records, and a new one has its slot."""
    engine = Sleepy()
    for day, article in enumerate(["old", "kept"]):
        publish(engine, article, 1000 + 10 * day)
    engine.sleep([*READERS, "critic"])
    engine.erase_item("old", 2000)
    engine.track("bob", "new", "view", 1500)
    assert engine.state.items.ids == ["new", "kept"]
    return engine


@pytest.mark.parametrize("restarts", [False, True])
def test_a_sleepers_record_never_names_the_item_that_took_the_slot(turned_over, restarts):
    engine = turned_over.restarted() if restarts else turned_over
    assert [entry.item_id for entry in engine.user_data("u0").interactions] == ["kept"]
    assert [entry.item_id for entry in engine.recommend("u0", timestamp=3000)] == ["new"]
    engine.sleep(["bob"])
    engine.purge()
    assert list(engine.stored_sleepers()) == ["bob"]
    assert [entry.item_id for entry in engine.user_data("bob").interactions] == ["new"]
    assert (engine.status().n_interactions, engine.status().n_ratings) == (len(READERS) + 1, 1)


def test_workers_whose_slots_differ_exchange_rows_and_records(turned_over):
    running, restarted = turned_over, turned_over.restarted()
    assert restarted.state.items.ids == ["kept", "new"]
    for engine in (running, restarted):
        engine.track("bob", "kept", "view", 1501)
    built = running.build_rows(running.row_keys(ALL), 60)
    for engine in (running, restarted):
        engine.apply(built)
        engine.sleep(["bob"])
    assert ("sequence", "new") in rows_by_id(restarted)
    assert rows_by_id(restarted) == rows_by_id(running)
    assert restarted.stored_sleepers() == running.stored_sleepers()
    restarted.apply(Wake([running.stored_sleepers()["bob"]]))
    assert [entry.item_id for entry in restarted.user_data("bob").interactions] == ["new", "kept"]


def test_an_erased_items_record_and_row_leave_the_store(turned_over):
    tables = turned_over.compact().saved.tables
    assert sorted(tables["items"]) == [b"1", b"2"]
    assert b"0" not in tables["item-rows"]


def test_the_newest_item_is_explored_whatever_its_slot_and_all_workers_agree():
    engine, old = Sleepy(), [f"old{k}" for k in range(2000)]
    engine.track_many([f"u{k % 100}" for k in range(6000)], old * 3, "view", range(6000))
    for item_id in old[:20]:
        engine.erase_item(item_id, 7000)
    engine.register_item("new", {}, timestamp=7001)

    def lists(engine):
        return [[entry.item_id for entry in engine.recommend(user, explore=0.3, timestamp=8000)] for user in READERS]

    assert all("new" in listed for listed in lists(engine))
    assert lists(engine.restarted()) == lists(engine)


def test_a_new_item_does_not_inherit_how_often_the_erased_one_was_bought_again():
    engine, week = Sleepy(), 7 * 86_400

    def ranked():
        return engine.recommend("u0", seen="include", goal="purchase", explain=True, timestamp=30 * week)

    engine.track_many(READERS[:4] * 2, ["milk"] * 8, "purchase", [week * k for k in range(1, 9)])
    assert ranked()[0].because.signals["rebought"] > 0
    engine.erase_item("milk", 9 * week)
    engine.track_many(READERS, ["sofa"] * 8, "purchase", [week * k for k in range(10, 18)])
    assert not ranked()[0].because.signals.get("rebought")
