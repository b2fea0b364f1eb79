"""Every ranking signal equals its plain formula, and the registry describes it."""

import numpy as np
import pytest

from hybridcf import Recommender
from hybridcf.generated import generate
from hybridcf.models.adaptive.ranking.signals import ROW, SIGNALS
from hybridcf.models.asker import asker_of
from tests.hybridcf.models.adaptive.reference import Reference, log

NOT_FROM_RATINGS = "content", "text", "vectors", "segment", "baskets", "fatigue", "own"


def signals_of(engine, user, now):
    every_item = np.arange(len(engine.state.items), dtype=np.int32)
    table = engine.models["adaptive"].ranking.signals(
        asker_of(engine.state, int(user), now), every_item, np.ones(256, np.float32)
    )[1]
    return dict(zip(ROW._fields, table, strict=True))


@pytest.mark.parametrize(("n_users", "n_items", "n_ratings"), [(20, 30, 150), (400, 300, 12_000)])
def test_the_signals_from_events_equal_the_reference(n_users, n_items, n_ratings):
    data, engine = generate(n_users, n_items, n_ratings), Recommender()
    data.times[:] += np.arange(len(data))
    engine.rate_many(data.user_ids, data.item_ids, data.ratings, data.times)
    users, items = engine.state.users.find(data.user_ids), engine.state.items.find(data.item_ids)
    reference = Reference(engine, list(zip(users, items, data.ratings.tolist(), data.times, strict=True)))
    for place in range(len(data) - 1, 0, -len(data) // 12):
        now = data.times[place] + 100
        found, expected = (
            signals_of(engine, users[place], now),
            reference.signals(users[place], now),
        )
        assert expected.keys() == {signal.name for signal in SIGNALS if signal.source not in NOT_FROM_RATINGS}
        for name, values in expected.items():
            np.testing.assert_allclose(found[name], values, rtol=1e-3, atol=2e-3, err_msg=name)


def test_the_signals_from_attributes_equal_their_formulas():
    engine, shelves = Recommender(), np.array([0, 0, 0, 1, 1, 2])
    for item, shelf in enumerate(shelves):
        engine.register_item(item, {"shelf": f"s{shelf}"})
    for user, country in enumerate(["NO", "NO", "NO", "US"]):
        engine.register_user(user, {"country": country})
    engine.rate_many([0, 0, 1, 1, 2, 3], [3, 0, 1, 4, 1, 5], [1, 5, 5, 1, 4, 5], np.arange(6.0))
    found = signals_of(engine, 0, 10.0)

    own_shelves, taste = np.array([1, 0]), np.clip((np.array([1, 5]) - 2.6) / 1.5, -1, 1)
    rarity = np.log(1 + len(shelves) / np.bincount(shelves)[own_shelves])

    def likeness(weights):
        alike = (shelves[:, None] == own_shelves) @ (weights * rarity) / (weights**2 @ rarity)
        return log(4 * alike * (weights**2).sum() / (0.5 + abs(weights).sum()))

    opinions = np.array([0, 2.5 + 1.5, 0, 0, -1.5, 0])
    expected = {
        "attributes_recent": likeness(np.array([0.75, 1]) * np.minimum(1, 1 + taste)),
        "attributes_taste": likeness(taste),
        "new_item_match": likeness(taste) / (1 + np.array([1, 2, 0, 1, 1, 1])),
        "profile": shelves == 0,
        "segment": log(1500 * opinions / 5.5),
    }
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values, atol=1e-3, err_msg=name)


def test_every_weight_and_signal_has_plain_words():
    engine = Recommender()
    names = [*engine.weights().values, *ROW._fields]
    assert all(" " in engine.descriptions("adaptive")[name] for name in names)


@pytest.mark.parametrize("n_views", [1100, 5000])
def test_an_account_that_floods_an_item_does_not_sink_its_trend(n_views):
    engine = Recommender()
    engine.track_many([f"u{k}" for k in range(53)], ["hot"] * 50 + ["cold"] * 3, "view", np.arange(53.0))
    before = signals_of(engine, -1, 9000.0)
    engine.track_many(["bot"] * n_views, ["hot"] * n_views, "view", 100.0 + np.arange(n_views))
    after = signals_of(engine, -1, 9000.0)
    for name in ("trending_burst", "trending_now", "trending_liked", "trending_long", "unvouched"):
        np.testing.assert_allclose(after[name], before[name], err_msg=name)


def test_a_purchase_of_an_item_that_has_no_events_gets_a_score():
    engine = Recommender()
    engine.register_item("tent", {"shelf": "camping"})
    history = [{"item_id": "tent", "event": "purchase", "timestamp": 100}]
    assert np.isfinite(engine.rerank(None, ["tent"], history=history, timestamp=100)[0].score)


def test_a_hide_is_no_liking_where_purchases_are_sent_as_a_rating_of_one():
    engine, users = Recommender(), [f"u{k}" for k in range(40)]
    for user in ["new", *users]:
        engine.register_user(user, {"country": "NO"})
    engine.rate_many(users, ["bought"] * 40, [1] * 40, np.arange(40.0))
    engine.track_many(users, ["hidden"] * 40, "hide", 50.0 + np.arange(40))
    found = signals_of(engine, engine.state.find("user", "new"), 100.0)
    for name in ("trending_liked", "segment"):
        bought, hidden = found[name]
        assert bought > 0 >= hidden, name
