"""The in-process verbs: what they accept, and what they refuse."""

import threading
import time
from datetime import UTC, datetime

import numpy as np
import pytest

from hybridcf import Recommender
from hybridcf.client import events
from hybridcf.errors import HybridcfError
from hybridcf.messages.requests import MODEL_NAMES

T = 1_700_000_000


@pytest.mark.parametrize("model", MODEL_NAMES)
def test_an_empty_engine_answers(model):
    engine = Recommender(rating_range=(1, 5))
    assert engine.recommend("nobody", model=model) == []
    assert engine.predict("nobody", "nothing", model=model) == 3


@pytest.mark.parametrize("model", [*MODEL_NAMES, None])
def test_one_prediction_is_that_of_a_whole_request(model):
    engine, rng = Recommender(), np.random.default_rng(0)
    engine.rate_many(
        rng.integers(20, size=200), rng.integers(20, size=200), rng.integers(1, 6, 200), T + np.arange(200)
    )
    for user in (np.int64(3), "4", np.array("5"), "unknown"):
        alone = [engine.predict(user, item, np.int64(T + 300), model) for item in (1, "2", "unknown")]
        assert alone == engine.predict_many(user, [1, "2", "unknown"], timestamp=T + 300, model=model)


def test_numpys_strings_and_flags_count_as_pythons(tmp_path):
    engine, text = Recommender(), np.str_("Heat")
    fields = {"attributes": {text: 1}, "title": text, "available": np.False_, "update": {np.str_("gone"): None}}
    engine.register_item("a", **fields)
    engine.save(tmp_path / "saved")
    item = Recommender.load(tmp_path / "saved").item("a")
    assert (item.title, item.attributes, item.available) == ("Heat", {"Heat": 1}, False)
    assert b'"title":"Heat"' in events.register_item("a", **fields).values[0]
    assert b'"tracking":"Heat"' in events.track("u", "a", "view", tracking=text).values[0]


def test_numpys_nanoseconds_are_dates_and_never_integers():
    engine, days = Recommender(), np.array(["2024-05-01", "NaT"], "datetime64[ns]")
    engine.register_items({"item_id": ["a", "b"], "released": days})
    engine.register_items([{"item_id": "c", "released": days[0]}])
    assert {entry.item_id for entry in engine.trending(filter={"released": {"min": days[0]}})} == {"a", "c"}
    with pytest.raises(HybridcfError, match="attribute 'released'"):
        engine.register_item("d", {"released": days[0]})


@pytest.mark.parametrize("timestamps", [None, [None, None, T]])
def test_equal_rows_without_a_time_or_an_id_all_count(timestamps):
    engine = Recommender()
    engine.track_many(["u"] * 3, ["a"] * 3, "view", timestamps, event_ids=[None, None, "x"])
    assert engine.status().n_interactions == 3


def test_integers_and_their_text_are_one_id_in_lists_and_arrays():
    engine = Recommender()
    engine.rate_many(np.array([42, 42]), np.array(["a", "b"]), np.array([4.1, 4.1], np.float32))
    engine.rate_many(["42", "042"], (np.int64(7), "7"), [4.1, 1])
    assert (engine.profile(42).n_ratings, engine.profile("42").mean_rating) == (3, 4.1)
    assert {entry.item_id for entry in engine.recommend(np.int64(5), n=np.int64(3))} == {"a", "b", "7"}


@pytest.mark.parametrize(
    "later", [T + 1, (T + 1) * 1000, np.float64(T + 1), "2023-11-14T23:13:21+01:00", datetime.fromtimestamp(T + 1, UTC)]
)
def test_every_spelling_of_time_is_the_same_time(later):
    engine = Recommender()
    engine.rate("one", "a", 5, later)
    engine.rate_many(["many"], ["a"], [5], [later])
    engine.rate_many(["array"], ["a"], [5], np.array([T + 1], "datetime64[s]").astype("datetime64[ns]"))
    assert engine.state.ratings.by_item.row(0)[2].tolist() == [T + 1] * 3


def test_a_field_of_an_item_keeps_its_own_time():
    engine = Recommender()
    engine.register_item("a", title="New", timestamp=T + 2)
    engine.register_item("a", {"genre": "x"}, "Old", available=False, timestamp=T)
    assert engine.recommend("u") == []
    engine.register_item("a", available=True, timestamp=T)
    assert [entry.title for entry in engine.recommend("u", filter={"genre": {"any": ["x"]}})] == ["New"]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda e: e.rate("u", "a", 6), "off the scale"),
        (lambda e: e.rate("u", "a", float("nan")), "must be a number"),
        (lambda e: e.rate("u", "a", True), "must be a number"),
        (lambda e: e.rate("", "a", 4), "user_id must be"),
        (lambda e: e.rate("u", 1.0, 4), "item_id must be"),
        (lambda e: e.rate("u", "é" * 129, 4), "256 bytes"),
        (lambda e: e.rate("u", "a", 4, time.time() + 7200), "ahead of the clock"),
        (lambda e: e.rate("u", "a", 4, "2023-11-14T22:13:20"), "with its zone"),
        (lambda e: e.rate("u", "a", 4, [T]), "timestamp must be"),
        (lambda e: e.rate_many(["u", "v"], ["a", "b"], [4, np.nan]), "must be a number"),
        (lambda e: e.rate_many(["u", "v"], ["a", "b"], [4, "5"]), "must be a number"),
        (lambda e: e.rate_many([1, True], ["a", "b"], [4, 5]), "an id must be"),
        (lambda e: e.rate_many("uv", ["a", "b"], [4, 5]), "user_ids must be a list"),
        (lambda e: e.rate_many(["u", "v"], ["a", "b"], [4]), "differ in length"),
        (lambda e: e.rate_many(["u", "v"], ["a", "b"], [4, 4], [T, np.nan]), "timestamp must be"),
        (lambda e: e.rate_many(["u"], ["a"], [[4, 4]]), "must be a number"),
        (lambda e: e.rate_many(["u"], ["a"], [4], T), "timestamps must be a list"),
        (lambda e: e.rate_many(["u"], ["a"], 4), "ratings must be a list"),
        (lambda e: e.set_weights("adaptive", 1, {"rank.pace": np.nan}), "finite"),
        (lambda e: e.register_user("u", None), "needs attributes"),
        (lambda e: e.register_user("u", {"age": float("inf")}), "finite"),
        (lambda e: e.register_user("u", {"home": {"city": "x"}}), "'home' must be"),
        (lambda e: e.register_item("a"), "at least one of"),
        (lambda e: e.register_item("a", title=7), "title must be"),
        (lambda e: e.recommend("u", n=0), "n must be between 1 and 1000"),
        (lambda e: e.recommend("u", model="best"), "model must be one of"),
        (lambda e: e.recommend("u", filtre={}), "filtre"),
        (lambda e: e.predict("", "a"), "user_id must be"),
        (lambda e: e.predict("u", 1.5), "item_id must be"),
        (lambda e: e.predict("u", "a", "yesterday"), "timestamp must be"),
        (lambda e: e.predict("u", "a", model="best"), "model must be one of"),
        (lambda e: e.predict("u", "a", model=[]), "model must be one of"),
        (lambda e: e.tune(split="half"), "split must be"),
        (lambda e: Recommender(rating_range=(5, 1)), "rating_range"),
    ],
)
def test_bad_input_is_refused_whole_with_its_reason(call, words):
    engine = Recommender()
    with pytest.raises(HybridcfError, match=words):
        call(engine)
    assert (engine.status().n_users, engine.status().n_items) == (0, 0)


def test_weights_from_another_release_load():
    engine = Recommender()
    defaults = engine.weights().values
    engine.set_weights("adaptive", 3, {"rank.retired": 1, "rank.quality": 2})
    assert (engine.weights().version, engine.weights().values) == (3, defaults | {"rank.quality": 2})


def test_huge_numbers_in_attributes_leave_scores_finite():
    engine = Recommender()
    for k, size in enumerate([1e308, -1e308, 0, 1e-308, 2**63 - 1]):
        engine.register_item(k, {"size": size})
        engine.register_user(k, {"size": size})
        engine.rate(k, k, 5)
    for model in MODEL_NAMES:
        assert np.isfinite([entry.score for user in range(5) for entry in engine.recommend(user, model=model)]).all()


def test_threads_may_rate_and_ask_at_once():
    engine, lengths = Recommender(), []

    def work(thread):
        for k in range(150):
            engine.rate(f"{thread}-{k % 10}", k, 4)
            lengths.append(len(engine.recommend("reader", n=1)))

    threads = [threading.Thread(target=work, args=(thread,)) for thread in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (engine.status().n_ratings, lengths) == (600, [1] * 600)
