"""Tuning sees no future, promotes only real gains, and follows a change of taste."""

import weakref

import numpy as np
import pytest

from hybridcf import Recommender
from hybridcf.generated import generate
from hybridcf.models.adaptive.ranking.balance import Trial
from hybridcf.models.adaptive.ranking.cases import Prompt, Replay, lists_at_present
from hybridcf.models.adaptive.ranking.fitting import VALUE_STEP, Rivals, rank_loss
from hybridcf.models.adaptive.ranking.formula import Formula
from hybridcf.models.adaptive.ranking.genes import GENES, NEW, gene_matrix
from hybridcf.models.adaptive.ranking.head import RankingHead
from hybridcf.models.adaptive.ranking.signals import ROW
from hybridcf.models.adaptive.ranking.situation import CONTEXTS, FACT
from hybridcf.models.asker import asker_of
from hybridcf.tuning.window import TuningWindow
from tests.streams import Saved

T = 1_700_000_000
STRENGTHS = np.ones(256, np.float32)


def learn(engine, data):
    engine.rate_many(data.user_ids, data.item_ids, data.ratings, data.times)
    return engine


def window_of(engine, split="auto"):
    return TuningWindow.of(engine.state, 1000, split, np.random.default_rng(0))


@pytest.fixture(scope="module")
def data():
    data = generate(n_users=150, n_items=120, n_ratings=4000)
    data.times[:] = np.sort(data.times) + np.arange(len(data))
    return data


def test_a_case_of_an_unsorted_import_is_what_a_live_engine_saw_just_before_it(data):
    imported = learn(Recommender(), data.take(np.random.default_rng(0).permutation(len(data))))
    window = window_of(imported)
    for place in (0, 400, 999):
        (case,) = Replay(window).cases([Prompt(place, NEW, window.cases.users.item(place), [])], STRENGTHS)
        cut = len(data) - len(window) + place
        live = learn(Recommender(), data.take(slice(cut)))
        asker = asker_of(live.state, live.state.merges.owner_by_id(data.user_ids[cut]), data.times[cut])
        allowed = live.state.present("item")
        allowed[asker.steps.items] = False
        _, table = RankingHead(live.state, live.rows).signals(asker, allowed, STRENGTHS)
        np.testing.assert_array_equal(np.sort(case.table), np.sort(table))


def test_the_search_never_sees_the_held_out_slice(data):
    changed = data.take(np.arange(len(data)))
    changed.ratings[-100:] = np.where(data.ratings[-100:] > 3.5, 9 - data.ratings[-100:], data.ratings[-100:])
    curves = [learn(Recommender(tune_window=1000), part).run_round("adaptive").convergence for part in (data, changed)]
    assert curves[0]["ranking"] == curves[1]["ranking"] != []


def test_a_round_changes_nothing_and_a_seed_repeats_it(data):
    engine = learn(Recommender(), data)
    saved, before = Saved(engine).save(), engine.recommend("u1")
    tables = repr(saved.tables)
    rounds = [engine.run_round("adaptive", split) for split in ("auto", "random", "auto")]
    assert rounds[0].weights == rounds[2].weights != rounds[1].weights
    assert (repr(saved.save().tables), engine.recommend("u1"), engine.weights().version) == (tables, before, 0)


def test_weights_go_live_and_rounds_on_the_same_ratings_soon_keep_them(data):
    """The search is random, so a second round can still find better weights than the first."""
    engine = learn(Recommender(), data)
    rounds = [engine.tune(models=["adaptive"])["adaptive"] for _ in range(3)]
    assert [each.outcome for each in rounds] in (["promoted", "kept", "kept"], ["promoted", "promoted", "kept"])
    promoted = [each for each in rounds if each.outcome == "promoted"]
    assert all(each.metrics.new["rank_loss"] < each.metrics.replaced["rank_loss"] for each in promoted)
    assert engine.weights().values == promoted[-1].weights
    assert engine.ask({"user_id": "u1"}).weights_version == len(promoted)


def test_a_burst_that_is_under_way_counts_as_an_item_in_every_list(data):
    engine, fans = learn(Recommender(), data), sorted(set(data.user_ids))[:30]
    engine.rate_many(fans, ["hit"] * 30, [5] * 30, data.times.max() + 1 + np.arange(30))
    trial, weights = Trial(), np.zeros((len(CONTEXTS), len(ROW)))
    weights[FACT.always, ROW.trending_burst] = 1
    has_hit = []
    for case in lists_at_present(window_of(engine), STRENGTHS):
        trial.add(case, case.table)
        has_hit.append(engine.state.find("item", "hit") in case.items)
    assert trial.judge(Formula(weights)).figures().commonest >= np.mean(has_hit) > 0.5


def test_undated_ratings_are_held_out_at_random(data):
    engine = Recommender()
    engine.rate_many(data.user_ids, data.item_ids, data.ratings, np.zeros(len(data)))
    window = window_of(engine)
    assert window.is_random
    assert window.before().ratings.n_ratings == len(data) - len(window)
    assert not window_of(learn(Recommender(), data)).is_random


def test_too_little_data_or_time_promotes_nothing(data):
    for size in (0, 300):
        rounds = learn(Recommender(), data.take(slice(size))).tune()
        assert {(outcome.outcome, "tuning needs" in outcome.reason) for outcome in rounds.values()} == {
            ("skipped", True)
        }
    assert "promoted" not in {outcome.outcome for outcome in learn(Recommender(), data).tune(budget_s=0).values()}


def test_the_gradient_is_the_slope_of_the_loss(data):
    rng, window = np.random.default_rng(0), window_of(learn(Recommender(), data))
    genes = rng.normal(0, 0.2, len(GENES))
    rivals = Rivals(50, Formula(gene_matrix(genes)), False, rng)
    for case in Replay(window).cases(
        [Prompt(k, NEW, window.cases.users.item(k), [window.cases.items[k]]) for k in range(50)], STRENGTHS
    ):
        rivals.add(case)
    fitting = rivals.fitting()
    matrix, step = gene_matrix(genes), 1e-3 * gene_matrix(rng.normal(size=len(genes)))
    loss, slope = rank_loss(fitting, matrix, True)
    weights = fitting.situations[:, : len(matrix)] @ matrix
    odds = fitting.stands_for * np.exp(np.einsum("cs,csr->cr", weights[:, fitting.rows], VALUE_STEP * fitting.values))
    assert loss == pytest.approx(-np.log(odds[:, 0] / odds.sum(axis=1)).sum(), rel=1e-5)
    ahead, behind = (rank_loss(fitting, matrix + sign * step, False)[0] for sign in (1, -1))
    assert (ahead - behind) / 2 == pytest.approx((slope * step).sum(), rel=0.01)


def shoppers(rng, start, count, follow_fashion):
    """People who keep to their own shelf of 15 items, or who all rate the few items of the moment."""
    for step in range(start, start + count):
        user = rng.integers(800)
        item = (step // 150 * 7 + rng.integers(5)) % 300 if follow_fashion else user % 20 * 15 + rng.integers(15)
        yield int(user), int(item), 5, T + 60 * step


def test_after_a_change_of_taste_tuned_weights_recover_and_frozen_ones_do_not():
    rng, engines = np.random.default_rng(0), [Recommender(tune_window=1500) for _ in range(2)]
    _, tuned = engines
    for events, learners in ((shoppers(rng, 0, 5000, False), engines), (shoppers(rng, 5000, 1600, True), [tuned])):
        columns = list(zip(*events, strict=True))
        for engine in engines:
            engine.rate_many(*columns)
        for engine in learners:
            assert engine.tune(models=["adaptive"])["adaptive"].outcome == "promoted"
    hits = np.zeros(2)
    for user, item, rating, now in shoppers(rng, 6600, 300, True):
        for k, engine in enumerate(engines):
            hits[k] += str(item) in [entry.item_id for entry in engine.recommend(user, timestamp=now)]
            engine.rate(user, item, rating, now)
    assert hits[1] > 0.6 * 300 > 0.3 * 300 > hits[0]


def test_undated_cases_are_asked_for_after_short_and_long_absences(data):
    engine = Recommender()
    engine.rate_many(data.user_ids, data.item_ids, data.ratings, np.zeros(len(data)))
    window = window_of(engine)
    prompts = [Prompt(k, NEW, window.cases.users.item(k), [window.cases.items[k]]) for k in range(8)]
    moments = [case.asker.now for case in Replay(window).cases(prompts, STRENGTHS)]
    assert min(moments) == 0 < 30 * 86_400 < max(moments)


def test_a_round_needs_none_of_the_live_similarity_rows(data):
    engine = learn(Recommender(), data)
    with_rows = [engine.run_round(model).weights for model in engine.model_names]
    held = weakref.ref(engine.rows.tables()[0].other)
    engine.rows.discard()
    assert held() is None
    assert [engine.run_round(model).weights for model in engine.model_names] == with_rows
