import numpy as np
import pytest

from hybridcf import Recommender
from hybridcf.engine import Engine
from hybridcf.state.trend import WINDOWS


def test_windows_count_the_latest_standing_ratings_whatever_their_order_and_withdrawals():
    rng, size, state = np.random.default_rng(0), 70_000, Engine().state
    users = np.array([f"u{k // 10}" for k in range(size)], object)
    items = np.array([f"i{10 * int(200 * x**3) + k % 10}" for k, x in enumerate(rng.random(size))], object)
    times, standing = np.arange(size, dtype=float), np.zeros(size, bool)

    def apply(chosen, rating):
        state.rate(users[chosen], items[chosen], np.full(len(chosen), rating), times[chosen])
        standing[chosen] = not np.isnan(rating)
        counts, leaders, _ = state.ratings.trend.counts(len(state.items))
        latest = state.items.find(items[standing])
        expected = np.stack([np.bincount(latest[-window:], minlength=len(counts)) for window in WINDOWS], axis=1)
        np.testing.assert_array_equal(counts, expected)
        assert sorted(leaders) == np.flatnonzero((512 * expected >= WINDOWS).any(axis=1)).tolist()

    for batch in np.split(rng.permutation(50_000), [5000, 40_000, 45_000]):
        apply(batch, 4)
    for batch in np.split(np.arange(50_000, size), [1, 3, 100, 101, 400, 3000]):
        apply(batch, 4)
    for batch in np.split(np.arange(size)[:20_000:-1], [1, 50, 5000, 20_000, 40_000]):
        apply(batch, np.nan)


def test_a_window_over_undated_ratings_is_a_fair_sample():
    state = Engine().state
    state.rate([f"u{k // 2}" for k in range(8000)], ["a", "b"] * 4000, np.full(8000, 4), np.zeros(8000))
    assert abs(state.ratings.trend.counts(2).counts[0, 2] / WINDOWS[2] - 0.5) < 0.05


def test_an_account_that_floods_is_left_out_from_the_moment_that_it_does_and_until_it_no_longer_has():
    state, spam = Engine().state, [f"s{k}" for k in range(40_000)]
    state.rate([f"u{k}" for k in range(3000)], ["a", "b", "b"] * 1000, np.full(3000, 4), np.arange(3000))
    before = state.ratings.trend.counts(2).counts[:2].copy()
    for part in np.split(np.arange(len(spam)), [900, 1100, 2000]):
        state.rate(["bot"] * len(part), spam[part[0] : part[-1] + 1], np.full(len(part), 5), 5000 + part)
        counts = state.ratings.trend.counts(len(state.items)).counts
        assert (counts[2:].sum() == 0) == (counts[:2] == before).all() == (part[-1] > 1000)
    state.rate(["bot"] * (len(spam) - 10), spam[10:], np.full(len(spam) - 10, np.nan), np.full(len(spam) - 10, 1e6))
    assert state.ratings.trend.counts(len(state.items)).counts[2:].sum(axis=0).tolist() == [10] * len(WINDOWS)


@pytest.mark.parametrize("n_views", [1100, 6000])
def test_an_account_that_floods_an_item_leaves_its_score_as_it_was(n_views):
    engine = Recommender()
    engine.track_many([f"u{k}" for k in range(53)], ["hot"] * 50 + ["cold"] * 3, "view", np.arange(53))
    before = engine.trending()
    engine.track_many(["bot"] * n_views, ["hot"] * n_views, "view", 100 + np.arange(n_views))
    assert engine.trending() == before


def test_hiding_is_no_liking_where_purchases_are_sent_as_ratings_of_1():
    engine = Recommender()
    engine.rate_many([f"u{k}" for k in range(40)], ["good"] * 40, [1] * 40)
    engine.register_items({"item_id": ["bad", "like it"], "kind": ["tent", "tent"]})
    engine.track_many(list("abcde"), ["bad"] * 5, "hide")
    assert [entry.item_id for entry in engine.trending(fill=False)] == ["good"]
    assert engine.audience("like it", fill=False) == []
