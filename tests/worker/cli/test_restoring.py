"""Exports, read back as a worker's ingest reads them. `test_import_export.py` sends one through Kafka."""

import pytest

from hybridcf import Recommender
from hybridcf.changes import EVENT_TYPES, EntityBatch
from hybridcf.files import FileError, ReadOptions, Report, load_dataset
from hybridcf.files.reading import Files
from hybridcf.messages.events import RestoredMark
from hybridcf.messages.limits import MAX_MARK_KEYS
from worker.cli.exporting import export_engine

T = 1_700_000_000
DECLARED = {"=tried on": "cart"}


def restored(engine, folder, events=DECLARED):
    folder.mkdir(exist_ok=True)
    export_engine(engine, folder)
    report = Report()
    fresh = Recommender(events=events)
    by_topic = {event_type.topic: event_type for event_type in EVENT_TYPES}
    for kind in Files(folder, ReadOptions(events=events), report).check(report, lambda n_rows: None):
        for records in kind.records():
            event_type = by_topic[records.topic]
            read = [event_type.read(value, False, T + 99, T + 99, fresh.rules()) for value in records.values]
            fresh.apply(event_type.collect(read))
    assert report.n_rejected == 0
    return fresh


@pytest.fixture
def engine():
    engine = Recommender(events=DECLARED | {"unused": "view"})
    engine.track_many(["ann"] * 4, ["c", "007", "b", "a"], ["view", "=tried on", "view", "impression"], [T] * 4)
    engine.track("ann", "a", "purchase", T + 0.125, value=-0.1, event_id="order-1")
    engine.track("ann", "a", "purchase", T + 0.125, value=1e15, event_id="order-2")
    engine.rate("ann", "a", 4, T)
    for visitor_time, user in ((T + 1, "ann"), (T + 3, "bob")):
        engine.merge_user(user, "shared computer", visitor_time)
        engine.track("shared computer", f"for {user}", "click", visitor_time + 1)
    engine.register_item("a", title="A", embedding=[0.1, -3e38], timestamp=T)
    engine.register_item("b", embedding=[1, 2], timestamp=T)
    engine.register_item("c", embedding=[], timestamp=T)
    return engine


def test_interactions_merges_and_embeddings_come_back_exactly(engine, tmp_path):
    fresh = restored(engine, tmp_path / "first")
    for user in ("ann", "bob", "shared computer"):
        assert fresh.user_data(user) == engine.user_data(user)
    assert [each.item_id for each in fresh.user_data("ann").interactions] == ["c", "007", "b", "a", "a", "for ann"]
    fresh.track("ann", "a", "purchase", T + 5, value=-0.1, event_id="order-1")
    restored(fresh, tmp_path / "second")
    for file in (tmp_path / "first").iterdir():
        assert sorted(file.read_text().split("\n")) == sorted((tmp_path / "second" / file.name).read_text().split("\n"))
    items = load_dataset(tmp_path / "second").items
    assert [items[item].embedding for item in "abc"] == [pytest.approx([0.1, -3e38]), [1, 2], []]


@pytest.mark.parametrize("owners", ["Xb", "aX", "aXb", "aXYb", "XaX", "aXaY"])
def test_a_merge_into_an_erased_user_still_keeps_their_events_out(tmp_path, owners):
    """A shared computer is each user's in turn, and those in capitals are erased."""
    engine = Recommender()
    for turn, user in enumerate(owners):
        engine.merge_user(user, "kiosk", T + 10 * turn)
    for user in filter(str.isupper, owners):
        engine.erase_user(user, T + 50)
    first = restored(engine, tmp_path / "first")
    second = restored(first, tmp_path / "second")
    assert (tmp_path / "first/merges.csv").read_text() == (tmp_path / "second/merges.csv").read_text()
    times = range(T - 5, T + 60, 10)
    for each in (engine, first, second):
        each.track_many(["kiosk"] * len(times), times, "view", times)
    assert engine.status().n_interactions < len(times)
    for user in {"kiosk", *filter(str.islower, owners)}:
        assert first.user_data(user) == second.user_data(user) == engine.user_data(user)


@pytest.mark.parametrize("events", [{}, {"=tried on": "view"}])
def test_an_export_names_the_events_to_declare(engine, tmp_path, events):
    with pytest.raises(FileError, match="not declared here") as caught:
        restored(engine, tmp_path, events)
    assert caught.value.remedies[0][:2] == ("events", DECLARED)


def test_the_manifest_has_the_weights_of_every_question(engine, tmp_path):
    tuned = {name: value + 0.25 for name, value in engine.weights().values.items()}
    engine.set_weights("adaptive", 1, tuned)
    export_engine(engine, tmp_path)
    assert Files(tmp_path, ReadOptions(), Report()).manifest.weights == {"adaptive": tuned}


def test_an_export_with_all_the_keys_of_marks_that_fit_restores_again_and_again(tmp_path):
    engine = Recommender()
    engine.apply(EntityBatch("user", [RestoredMark(bytes([n]) * 32, T) for n in range(MAX_MARK_KEYS - 1)]))
    for generation in range(3):
        engine.erase_user(f"erased {generation}", T)
        engine = restored(engine, tmp_path / str(generation))
    engine.rate_many(["erased 0", "erased 1", "erased 2", "kept"], ["a"] * 4, [4] * 4, [T - 1] * 4)
    assert engine.status().n_ratings == 1


def test_updates_and_ends_come_back_with_their_times(tmp_path):
    engine = Recommender()
    engine.register_item("a", {"brand": "x", "price": 1, "sale": True}, update={"size": "=M"}, timestamp=T)
    engine.register_item("a", update={"price": 2, "sale": None}, available_until=T + 0.125, timestamp=T + 2)
    engine.register_item("007", update={"price": 3}, available_until="9999-12-31", timestamp=T + 2)
    fresh = restored(engine, tmp_path)
    for each in (engine, fresh):
        for item in ("a", "007"):
            each.register_item(item, {"brand": "y", "price": 9, "sale": True}, available_until=5, timestamp=T + 1)
        assert (each.item("a").attributes, each.item("a").available_until) == ({"brand": "y", "price": 2}, T + 0.125)
        assert (each.item("007").attributes["price"], each.item("007").available_until) == (3, None)
