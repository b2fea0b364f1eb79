"""Learnt vectors in process: what they learn, what they must not have seen, and how they are kept."""

import msgspec
import numpy as np
import pytest

from hybridcf import Recommender
from hybridcf.changes import LearntVectors, SharedWeights, Sleep
from hybridcf.messages.rounds import VectorPart
from hybridcf.tuning.window import TuningWindow
from hybridcf.vectors import learner, network, parts, search, training
from tests import planted
from tests.streams import Saved

N_USERS = 5000
NOW = planted.START + 10 * N_USERS


@pytest.fixture(scope="module", autouse=True)
def _small_sizes():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(training, "MIN_EVENTS", 1000)
        patch.setattr(parts, "ROWS_A_PART", 256)
        yield


def fed(rows, engine=None):
    engine = engine or Recommender(tune_window=1500)
    engine.track_many(*map(list, zip(*rows, strict=True)))
    return engine


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    engine, path = fed(planted.views(0, N_USERS)), tmp_path_factory.mktemp("vectors") / "engine"
    engine.tune(models=["adaptive"], budget_s=900)
    engine.save(path)
    return path


@pytest.fixture
def engine(saved):
    return Recommender.load(saved)


def lists(engine):
    histories = (planted.twin_question(group, 0, NOW)["history"] for group in range(planted.N_GROUPS))
    return [engine.recommend(history=history, timestamp=NOW) for history in histories]


def share_of_twins_found(engine):
    pairs = [(group, number) for group in range(planted.N_GROUPS) for number in range(1, 6)]
    return np.mean(
        [engine.recommend(**planted.twin_question(*pair, NOW))[0].item_id == "b{}-{}".format(*pair) for pair in pairs]
    )


def trained(engine, split="auto", size=1500):
    window = TuningWindow.of(engine.state, size, split, np.random.default_rng(0), of_timeline=True)
    return window, training.train(window, engine.vectors, np.random.default_rng(0))


def test_they_learn_what_no_count_shows(engine, monkeypatch):
    monkeypatch.setattr(training, "MIN_EVENTS", 10**9)
    without = fed(planted.views(0, N_USERS))
    without.tune(models=["adaptive"], budget_s=900)
    assert share_of_twins_found(engine) > 0.9 > 0.4 > share_of_twins_found(without)


def test_items_keep_their_vectors_while_all_who_had_them_sleep(engine):
    engine.apply(Sleep(list(engine.state.users.index)))
    newcomers = [(f"new{k // 4}", f"a0-{k % 7}", "view", NOW + k) for k in range(4000)]
    fed(newcomers, engine).tune(models=["adaptive"], budget_s=900)
    assert engine.vectors.live("served").version == 2
    assert len(engine.state.vectors.items) == planted.N_ITEMS


def test_they_follow_their_items_to_other_slots(engine, tmp_path):
    engine.erase_item(engine.state.items.ids[0], NOW)
    engine.track("ann", "newcomer", "view", NOW)
    engine.save(tmp_path / "engine")
    loaded = Recommender.load(tmp_path / "engine")
    assert (engine.state.items.ids[0], loaded.state.items.ids[-1]) == ("newcomer", "newcomer")
    assert engine.state.vectors.row_of_item[0] == -1
    assert lists(loaded) == lists(engine)


def test_untuned_weights_ignore_them(engine):
    engine.apply(SharedWeights("adaptive", 2, {}))
    assert len(engine.state.vectors.items) == planted.N_ITEMS
    assert lists(engine) == lists(fed(planted.views(0, N_USERS)))


def by_vectors_alone(engine, signal="learnt_next"):
    nothing = {name: 0.0 for name in engine.weights().values if name.startswith("rank.")}
    engine.apply(SharedWeights("adaptive", 2, nothing | {f"rank.{signal}": 1.0}))


def test_they_add_candidates(engine):
    by_vectors_alone(engine)
    for group in range(planted.N_GROUPS):
        listed = engine.recommend(history=planted.twin_question(group, 0, NOW)["history"], n=150, timestamp=NOW)
        assert f"b{group}-0" in [entry.item_id for entry in listed]


@pytest.mark.parametrize("signal", ["learnt_next", "latent", "appeal"])
def test_a_disliked_item_attracts_nothing_and_a_signal_stands_alone(engine, signal):
    by_vectors_alone(engine, signal)

    def lift(events, candidates):
        history = [{"item_id": "a3-0", "event": event, "timestamp": NOW + k} for k, event in enumerate(events)]
        listed = engine.recommend(history=history, candidates=candidates, timestamp=NOW + 9)
        return next(entry.score for entry in listed if entry.item_id == "b3-0")

    alone = lift(["view"], ["b3-0"])
    assert alone == lift(["view"], ["b3-0", "b4-0", "a2-2"])
    # Twins are never chosen together, so only the network finds them alike.
    assert alone > 0 if signal == "learnt_next" else alone != 0
    assert lift(["view", "dislike"], ["b3-0"]) == lift(["dislike", "view"], ["b3-0"]) == 0
    assert lift(["view", "skip"], ["b3-0"]) == 0
    assert lift(["skip", "view"], ["b3-0"]) == lift(["view", "view"], ["b3-0"]) == alone


@pytest.mark.parametrize("split", ["time", "random"])
def test_the_judging_vectors_owe_nothing_to_the_cases(saved, split, monkeypatch):
    """The stored sets have seen all of the first events, and the window now reaches further back than before."""
    monkeypatch.setattr(training, "PASSES", 1)
    engine = Recommender.load(saved)
    window, (lagging, _) = trained(engine, split, size=2400)
    past = window.before()
    past.ratings = engine.state.ratings
    lessons = training.Lessons.of(past, past.timeline)
    alone = training.renewed(training.UNTRAINED, lessons, split == "time", training.LATER, np.random.default_rng(0))
    assert len(lessons.items) == 2 * N_USERS - len(window)
    np.testing.assert_array_equal(lagging.table, alone.vectors.table)
    np.testing.assert_array_equal(lagging.factors, alone.vectors.factors)
    assert past.vectors.items.size == 0


def test_a_later_round_goes_on_and_keeps_the_window_unseen(engine):
    fed(
        [
            (user, "new" if item.startswith("b0-1") else item, *rest)
            for user, item, *rest in planted.views(N_USERS, 700)
        ],
        engine,
    )
    window, (lagging, new_parts) = trained(engine)
    assert trained(engine)[1].parts == new_parts
    for part in new_parts:
        engine.apply(LearntVectors(part))
    new_item = engine.state.items.find(["new"])
    assert lagging.rows_of(new_item) < 0 <= engine.state.vectors.rows_of(new_item)
    assert engine.vectors.live("lagging").seen_before <= window.cases.times.min()
    assert share_of_twins_found(engine) > 0.9


def test_vectors_that_lose_do_not_go_live(engine, monkeypatch):
    monkeypatch.setattr(training, "SHRINKAGE_RANGE", (1000, 1000))
    assert trained(fed(planted.views(N_USERS, 700), engine))[1].parts == []


def test_training_stops_at_its_processor_time(monkeypatch):
    steps = []
    monkeypatch.setattr(training, "FIRST", training.Budget(10**6, seconds=-1))
    monkeypatch.setattr(learner.Learner, "step", lambda *_, **__: steps.append(1))
    assert trained(fed(planted.views(0, 1000)))[1].parts
    assert not steps


def test_an_erased_item_leaves_them_and_their_records(engine):
    records, before = Saved(engine), engine.state.items.find(["b3-0"])
    engine.erase_item("b3-0")
    fields = {field for table, field in records._records.take_changed() if table == "vectors"}
    assert len(fields) == 2
    for role in ("served", "lagging"):
        vectors = engine.vectors.live(role).vectors
        assert vectors.rows_of(before) == -1
        for by_row in (vectors.table, vectors.factors):
            assert np.count_nonzero(by_row.any(axis=1)) == planted.N_ITEMS - 1


def test_a_set_goes_live_with_its_last_part_even_across_a_restart(engine):
    *most, last = parts.in_parts("served", engine.vectors.live("served"), engine.state.items)
    fresh = fed(planted.views(0, N_USERS))
    records = Saved(fresh)
    for part in most:
        fresh.apply(LearntVectors(part))
    restarted = records.save().loaded()
    assert not len(restarted.state.vectors.items)
    restarted.apply(LearntVectors(last))
    np.testing.assert_array_equal(restarted.state.vectors.table, engine.state.vectors.table)
    restarted.apply(LearntVectors(VectorPart("served")))
    assert not len(restarted.state.vectors.items)


@pytest.mark.parametrize("index", [0, 2])
@pytest.mark.parametrize("damage", [lambda body: body[:-3], lambda body: b"\x7f" * len(body), lambda _: None])
def test_a_damaged_set_is_dropped_and_trained_again(engine, index, damage, monkeypatch):
    monkeypatch.setattr(training, "PASSES", 1)
    records = Saved(fed(planted.views(0, N_USERS))).save()
    stored = records.tables["vectors"] = {field: engine.vectors.dump(field) for field in engine.vectors.fields()}
    part = msgspec.msgpack.decode(stored[field := b"served:live:%d" % index], type=VectorPart)
    part.body = damage(part.body)
    stored[field] = msgspec.msgpack.encode(part)
    loaded = records.loaded()
    assert not len(loaded.state.vectors.items)
    assert loaded.vectors.unsaved == {field for field in stored if field.startswith(b"served")}
    assert "served" in {part.role for part in trained(loaded)[1].parts}


def test_serving_agrees_with_training_and_with_a_full_search(engine):
    vectors, history = engine.state.vectors, np.array([5, 80, 150], np.int32)
    queries = np.empty((network.N_QUERIES, network.WIDTH), np.float32)
    network.write_queries(vectors.table, vectors.layers, history, queries)
    np.testing.assert_allclose(
        queries, learner.forward(vectors.table, vectors.layers, history[None]).queries, atol=1e-4
    )
    queries[network.LATER] = queries[network.NEXT]
    best, *others = vectors.items[np.argsort(-vectors.table @ queries[0] - vectors.log_popularity)[:6]]
    allowed = np.arange(planted.N_ITEMS) != best
    found = set(search.likeliest(vectors, queries, allowed, 5))
    assert best not in found
    assert set(others) <= found
