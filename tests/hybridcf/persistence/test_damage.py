"""Stored bytes that are cut or wrong never reach a kernel."""

import math
import struct

import msgspec
import numpy as np
import pytest

from hybridcf import Recommender
from hybridcf.persistence.records import ITEM_IDS, DamagedRecordError, Records, damaged_records
from hybridcf.similarity.rows import row_key
from tests.streams import Saved, lists_of, rows_by_id

USERS = ["ann", "bob", "cy"]
META = {("meta", b"state"), ("meta", b"copy")}


@pytest.fixture
def engine():
    engine = Recommender()
    engine.register_item("tea", {"taste": "bitter"}, timestamp=1)
    for user, items in zip(USERS, (["tea", "jam"], ["tea", "jam", "bun"], ["jam", "bun"]), strict=True):
        engine.rate_many([user] * len(items), items, [5] * len(items), range(10, 10 + len(items)))
    engine.rate("ann", "bun", None, 20)
    engine.erase_user("gone", 5)
    engine.refresh()
    return engine


def overwritten(offset, layout, value):
    return lambda row: row[:offset] + struct.pack(layout, value) + row[offset + struct.calcsize(layout) :]


ROW_DAMAGE = {
    "cut": lambda row: row[:-3],
    "no tables": lambda row: row[:8],
    "too long": lambda row: row + bytes(4),
    "from the future": overwritten(0, "<q", 2**40),
    "negative length": overwritten(8, "<i", -1),
    "huge length": overwritten(8, "<i", 2**30),
    "index past the end": overwritten(12, "<i", 3),
    "negative index": overwritten(12, "<i", -7),
    "NaN": lambda row: row[:-4] + struct.pack("<f", math.nan),
    "huge strength": lambda row: row[:-4] + struct.pack("<f", 3e38),
}


@pytest.mark.parametrize("side", ["user", "item"])
@pytest.mark.parametrize("damage", ROW_DAMAGE.values(), ids=ROW_DAMAGE)
def test_a_damaged_row_is_dropped_and_built_again_whether_stored_or_from_the_journal(engine, side, damage, caplog):
    saved, whole = Saved(engine).save(), rows_by_id(engine)
    table = saved.tables[f"{side}-rows"]
    table[b"0"] = table[b"99"] = table[b"x"] = damage(table[b"0"])
    engine.rows.install([(key, table[b"0"]) for key in (row_key(side, 0), 999, -5)])
    for each in (engine, saved.loaded()):
        assert each.rows.due(0).tolist() == [row_key(side, 0)]
        assert all(lists_of(each, ["ann", "cy"]))
        each.rows.install(each.rows.build(each.rows.due(0), 60))
        assert rows_by_id(each) == whole
    assert caplog.text.count("Dropped 1 damaged") == 2


def changed(**fields):
    return lambda packed: msgspec.msgpack.encode(msgspec.msgpack.decode(packed) | fields)


def columns(items=(0, 1), values=(5, 5), times=(10, 11)):
    return [np.array(items, "i4").tobytes(), np.array(values, "f4").tobytes(), np.array(times, "f8").tobytes()]


@pytest.mark.parametrize(
    ("table", "damage", "reason"),
    [
        ("users", lambda packed: packed[:-5], "cut short"),
        ("users", changed(ratings=columns(values=[5])), "differ in length"),
        ("users", changed(ratings=columns(items=[0, 3])), "out of range"),
        ("users", changed(ratings=columns(items=[1, 1])), "repeated"),
        ("users", changed(withdrawals=columns(items=[-1, 2])), "out of range"),
        ("users", changed(ratings=columns(times=[11, 10])), "order"),
        ("users", changed(ratings=columns(times=[10, math.inf])), "finite"),
        ("users", changed(ratings=columns(values=[5, 6])), "scale"),
        ("users", changed(ratings=columns(values=[5, math.nan])), "scale"),
        ("users", changed(weights={"rating": math.nan}), "finite"),
        ("users", changed(changes=2**63), "not such a record"),
        ("items", lambda packed: packed.replace(b"tea", b"\xff\xfe\xfd"), "not such a record"),
        ("items", changed(registrations=[["Registration", "tea", math.nan]]), "finite"),
        ("user-erasures", lambda _: b"nan", "erasure mark"),
        ("user-erasures", lambda _: b"soon", "erasure mark"),
        ("meta", lambda packed: packed[:-1], "cut short"),
        ("meta", changed(n_user_indices=-1), "not such a record"),
    ],
)
def test_a_damaged_record_is_named_and_the_rest_loads_without_it(engine, table, damage, reason):
    saved = Saved(engine).save()
    field = min(saved.tables[table])
    saved.tables[table][field] = damage(saved.tables[table][field])
    with pytest.raises(DamagedRecordError, match=reason) as raised:
        saved.loaded()
    assert (raised.value.table, raised.value.field) == (table, field)
    assert [error.args for error in damaged_records(saved.tables, (0, 5))] == [raised.value.args]
    del saved.tables[table][field]
    loaded = saved.loaded()
    assert loaded.profile("cy").n_ratings == 2
    assert None not in {name for row in rows_by_id(loaded).values() for name, *_ in row}
    loaded.rows.install(loaded.rows.build(loaded.rows.due(0), 60))
    assert loaded.rows.n_stale == 0
    assert loaded.recommend("newcomer", explain=True)


def test_every_damaged_record_is_listed(engine):
    tables = Saved(engine).save().tables
    users = tables["users"]
    users |= {b"2": users[b"1"], b"7": users[b"2"], b"00": users[b"0"]}
    tables["item-erasures"][b"abc"] = b"1.0"
    found = {(error.table, error.field) for error in damaged_records(tables, (0, 5))}
    assert found == {("users", b"2"), ("users", b"7"), ("users", b"00"), ("item-erasures", b"abc")}


@pytest.mark.parametrize(("ids", "n_ratings", "warning"), [({b"0": b"tea"}, 7, "keeps its id"), ({}, 5, "Dropped 2")])
def test_the_ratings_of_an_item_without_a_record_are_kept_or_reported(engine, ids, n_ratings, warning, caplog):
    tables, loaded = Saved(engine).save().tables, Recommender()
    del tables["items"][b"0"]
    records = Records(loaded)
    records.load(tables | {ITEM_IDS: ids})
    assert loaded.status().n_ratings == n_ratings
    assert warning in caplog.text
    assert (("items" if ids else "users"), b"0") in set(records.take_changed())


def test_no_index_is_given_out_again_when_the_counts_are_removed(engine):
    engine.erase_user("cy")
    tables, loaded = Saved(engine).save().tables, Recommender()
    Records(loaded).load(tables | {"meta": {}}, {"user": 3, "item": 3})
    assert list(loaded.ids("user")) == ["ann", "bob", None]


@pytest.mark.parametrize(
    ("lost", "names"),
    [
        ([b"state"], ["nope", "tried", "wish"]),
        ([b"copy"], ["nope", "tried", "wish"]),
        ([b"state", b"copy"], ["lost name 64", "lost name 65", "wish"]),
    ],
)
def test_stored_interactions_never_take_the_name_of_another_declared_event(lost, names):
    events = {"nope": "dislike", "tried": "cart", "wish": "bookmark"}
    engine, loaded = Recommender(events=events), Recommender(events=events)
    engine.track_many(["ann", "ann"], ["tea", "jam"], ["nope", "tried"], [1, 2])
    tables = Saved(engine).save().tables
    for field in lost:
        del tables["meta"][field]
    records = Records(loaded)
    records.load(tables)
    assert set(records.take_changed()) == META
    loaded.track("ann", "bun", "wish", 3)
    assert [entry.event for entry in loaded.user_data("ann").interactions] == names


def test_whole_records_load_with_nothing_to_report_and_only_meta_to_save(engine, caplog):
    records = Records(Recommender())
    records.load(Saved(engine).save().tables)
    assert (set(records.take_changed()), caplog.text) == (META, "")
