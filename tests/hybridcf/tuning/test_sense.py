"""Tuned lists stay personal, keep to what a dislike says, and are not steered by a few accounts."""

from collections import Counter

import numpy as np
import pytest

from hybridcf import Recommender
from hybridcf.generated import generate
from hybridcf.models.adaptive.ranking.balance import Figures
from hybridcf.models.adaptive.ranking.cases import draw_prompts
from hybridcf.models.adaptive.ranking.tuning import goes_live
from hybridcf.tuning.window import TuningWindow
from tests.streams import Saved

T, DAY = 1_700_000_000, 86_400


def ids(entries):
    return [entry.item_id for entry in entries]


@pytest.fixture(scope="module")
def tuned():
    data, engine = generate(n_users=300, n_items=300, n_ratings=12_000), Recommender()
    engine.rate_many(data.user_ids, data.item_ids, data.ratings, data.times)
    outcome = engine.tune(models=["adaptive"])["adaptive"]
    assert outcome.outcome == "promoted"
    return Saved(engine).save(), outcome, data.times[-1]


@pytest.fixture
def engine(tuned):
    saved, outcome, _ = tuned
    engine = saved.loaded()
    engine.set_weights("adaptive", 1, outcome.weights)
    return engine


def lists(engine, now):
    return [ids(engine.recommend(f"u{k}", timestamp=now)) for k in range(1, 101)]


def test_a_round_reports_both_questions_sameness_and_coverage(tuned):
    for figures in (tuned[1].metrics.new, tuned[1].metrics.replaced):
        assert all(0 < figures[name] <= 1 for name in ("ndcg", "later_ndcg", "sameness", "coverage"))


@pytest.mark.parametrize("item", ["unheard-of", "i1"])
@pytest.mark.parametrize("trick", ["eight accounts", "one account's repeats"])
def test_a_few_new_accounts_do_not_put_an_item_into_lists(engine, tuned, trick, item):
    now, n_before = tuned[2] + 1000, sum(item in own for own in lists(engine, tuned[2] + 1000))
    if trick == "eight accounts":
        engine.rate_many([f"new{k}" for k in range(8)], [item] * 8, [5] * 8, now - np.arange(8))
    else:
        engine.track_many(["new"] * 900, [item] * 900, "purchase", now - np.arange(900))
    assert sum(item in own for own in lists(engine, now)) <= n_before + 3


def test_real_news_rises_though_only_strangers_read_it(engine, tuned):
    now = tuned[2] + 1000
    engine.rate_many([f"new{k}" for k in range(300)], ["news"] * 300, [5] * 300, now - np.arange(300))
    assert "news" in ids(engine.recommend("nobody", n=3, timestamp=now))


def test_an_account_that_floods_moves_neither_the_lists_nor_the_cases_of_a_round(engine, tuned):
    now, size = tuned[2] + 30_000, 20_000
    before = lists(engine, now)
    engine.rate_many(["bot"] * size, [f"spam{k}" for k in range(size)], [4] * size, now - np.arange(size))
    after = lists(engine, now)
    assert not any(item.startswith("spam") for own in after for item in own)
    assert np.mean([len(set(old) & set(new)) for old, new in zip(before, after, strict=True)]) > 9
    window = TuningWindow.of(engine.state, 100_000, "auto", rng := np.random.default_rng(0), of_timeline=True)
    assert engine.state.merges.owner_by_id("bot") not in {prompt.user for prompt in draw_prompts(window, rng)}


def test_after_tuning_a_dislike_brings_far_fewer_lookalikes_than_a_like(engine):
    lookalikes = Counter()
    for film in ids(engine.trending(n=40)):
        alike = set(ids(engine.similar_items(film, n=20)))
        for rating in (1, 5):
            lookalikes[rating] += len(
                alike.intersection(ids(engine.recommend(history=[{"item_id": film, "rating": rating}])))
            )
    assert lookalikes[1] <= lookalikes[5] / 4


@pytest.mark.parametrize(
    ("change", "has_less_loss", "is_taken"),
    [
        ({"ndcg": 0.11}, True, True),
        ({"ndcg": 0.11}, False, False),
        ({"ndcg": 0.102, "sameness": 0.7}, True, False),
        ({"ndcg": 0.2, "attraction": 0.5}, True, False),
        ({"ndcg": 0.097, "sameness": 0.1}, False, True),
        ({"ndcg": 0.05, "sameness": 0.1}, False, False),
    ],
)
def test_weights_that_collapse_the_lists_or_make_a_dislike_attract_do_not_go_live(change, has_less_loss, is_taken):
    live = Figures(ndcg=0.1, later_ndcg=0.05, sameness=0.3, n_listed=100, attraction=0.1)
    assert goes_live(live._replace(**change), live, has_less_loss) == is_taken


def test_a_site_without_ratings_tunes_each_question_and_learns_what_its_events_mean():
    """People buy what they put in the cart on their last visit, and their views say nothing."""
    rng, engine, rows = np.random.default_rng(0), Recommender(), []
    carts = {}
    for visit in range(1200):
        user, start = int(rng.integers(120)), T + 3000 * visit
        if user in carts:
            rows.append((user, carts[user], "purchase", start))
        carts[user] = user % 10 * 30 + int(rng.integers(30))
        rows.append((user, carts[user], "cart", start + 10))
        rows += [(user, int(rng.integers(300)), "view", start + 20 + k) for k in range(2)]
    engine.track_many(*map(list, zip(*rows, strict=True)))
    outcome = engine.tune(models=["adaptive"])["adaptive"]
    assert {"ranking", "again", "goal.purchase", "goal.cart", "goal.view"} == outcome.convergence.keys()
    assert outcome.metrics.new["goal.purchase_ndcg"] > 0.9
    assert outcome.metrics.new["goal.cart_ndcg"] > outcome.metrics.replaced["goal.cart_ndcg"]
    weights, now = engine.weights().values, T + 3000 * 1300
    assert weights["strength.view"] / weights["strength.cart"] < 0.7 / 0.95
    firsts = [engine.recommend(user, seen="include", goal="purchase", timestamp=now)[0].item_id for user in carts]
    assert np.mean(np.array(firsts, int) == list(carts.values())) > 0.9
