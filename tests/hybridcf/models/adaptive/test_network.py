"""The ranking head's hidden layer: its formula, its stored form, and what it can learn that the genes cannot."""

import math

import numpy as np
import pytest

from hybridcf import Recommender
from hybridcf.generated import generate
from hybridcf.models.adaptive.ranking import genes
from hybridcf.models.adaptive.ranking.fitting import VALUE_STEP, Fitting, polish, rank_loss
from hybridcf.models.adaptive.ranking.formula import Formula
from hybridcf.models.adaptive.ranking.learning import LEAST_CASES, learn
from hybridcf.models.adaptive.ranking.network import (
    AWAY,
    IS_INPUT,
    N_UNITS,
    PRESENT,
    Network,
    empty_network,
    network_in,
)
from hybridcf.models.adaptive.ranking.signals import N_SIGNALS, ROW
from hybridcf.models.adaptive.ranking.situation import FACT, N_FACTS, situation_of
from hybridcf.models.asker import asker_of

T = 1.7e9


def random_network(seed=0):
    rng = np.random.default_rng(seed)
    network = Network(
        *(rng.normal(0, 0.3, array.shape).round(3).astype(np.float32) for array in empty_network(N_UNITS))
    )
    return network._replace(of_signals=network.of_signals * IS_INPUT)


def test_scores_follow_the_formula_and_their_parts_add_up():
    rng, network = np.random.default_rng(1), random_network()
    table, situation = rng.normal(size=(N_SIGNALS, 37)).astype(np.float32), rng.random(N_FACTS)
    table[:, 0], table[:, 36] = 0, table[:, 5]
    rests = (network.of_situation @ situation)[:, None]
    hidden = np.maximum(rests + network.of_signals @ table, 0) - np.maximum(rests, 0)
    scores = network.scores(table, situation)
    outputs = network.outputs @ [situation[FACT.same_hour], 1 - situation[FACT.same_hour]]
    np.testing.assert_allclose(scores, outputs @ hidden, atol=1e-4)
    np.testing.assert_allclose(network.parts(table, situation).sum(axis=0), scores, atol=1e-4)
    assert (scores[0], scores[36]) == (0, scores[5])


def test_stored_weights_give_the_network_back_but_none_reads_a_dislike():
    network = random_network()
    stored = network.named("goal.purchase") | {"goal.purchase.unit0.disliked_source": 9.0}
    for found, expected in zip(network_in(stored, "goal.purchase"), network, strict=True):
        np.testing.assert_array_equal(found, expected)
    assert not len(network_in(stored, "rank").outputs)


def test_a_question_has_the_network_of_the_genes_that_it_starts_from_and_new_genes_replace_it():
    kinds = Recommender().state.kinds
    of_new, of_again = (
        genes.named(question, genes.UNTUNED) | random_network(seed).named(question)
        for seed, question in enumerate(["rank", "again"])
    )

    def outputs(weights, question):
        return Formula.of(weights, question, kinds).network.outputs.tolist()

    assert outputs(of_new, "goal.cart") == outputs(of_new, "again") == random_network(0).outputs.tolist()
    assert outputs(of_new | of_again, "goal.cart") == random_network(1).outputs.tolist()
    without = genes.replaced(of_new | of_again, genes.named("again", genes.UNTUNED))
    assert (outputs(without, "again"), outputs(without, "rank")) == ([], random_network(0).outputs.tolist())


def either_but_not_both(n_cases, rng, same_hour=1):
    """Cases whose right item has exactly one of two signals. Each rival has both or neither."""
    values = np.repeat(rng.integers(2, size=(n_cases, 1, 32)), 2, axis=1)
    values[:, 1, 0] = 1 - values[:, 0, 0]
    situations = np.zeros((n_cases, N_FACTS))
    situations[:, [FACT.always, FACT.same_hour]] = 1, same_hour
    rows = np.array([ROW.path_next, ROW.pace])
    return Fitting((values / VALUE_STEP).astype(np.int16), np.ones((n_cases, 32), np.float32), situations, rows)


def test_it_learns_what_no_weighted_sum_can():
    rng = np.random.default_rng(0)
    fitting, unseen = either_but_not_both(3000, rng), either_but_not_both(500, rng)
    alone = genes.gene_matrix(polish(fitting, genes.UNTUNED, genes.UNTUNED, math.inf)[0])
    network = learn(fitting, alone, rng, math.inf)
    beside = genes.gene_matrix(polish(fitting.beside(network), genes.UNTUNED, genes.UNTUNED, math.inf)[0])
    assert rank_loss(unseen, alone, False)[0] / 500 == pytest.approx(np.log(32), abs=0.1)
    assert rank_loss(unseen.beside(network), beside, False)[0] / 500 < 0.5
    assert not len(learn(fitting, alone, rng, deadline=0).outputs)
    assert not len(learn(either_but_not_both(LEAST_CASES - 1, rng), alone, rng, math.inf).outputs)


@pytest.mark.parametrize("same_hour", [0, 1])
def test_what_it_learns_in_a_visit_stays_out_of_an_absence_and_the_other_way_round(same_hour):
    rng = np.random.default_rng(0)
    network = learn(either_but_not_both(3000, rng, same_hour), genes.gene_matrix(0 * genes.UNTUNED), rng, math.inf)
    assert network.outputs[:, PRESENT if same_hour else AWAY].any()
    assert not network.outputs[:, AWAY if same_hour else PRESENT].any()


def test_the_facts_of_a_shopper_and_of_a_stranger():
    engine = Recommender()
    engine.track_many(
        ["v", "u", "u", "u"], list("bacb"), ["view", "view", "view", "cart"], T + np.array([0, 0, 9000, 9030])
    )
    shopper, stranger = (
        situation_of(asker_of(engine.state, user, T + 9150), engine.state)
        for user in (engine.state.find("user", "u"), -1)
    )
    assert dict(zip(FACT._fields, shopper, strict=True)) == pytest.approx(
        {
            "always": 1,
            "in_session": 1 / 2,
            "same_day": 720 / 721,
            "short_history": 5 / 8,
            "same_hour": 30 / 31,
            "history_length": np.log(4),
            "visit_length": np.log(3),
            "time_away": np.log(3),
            "time_on_last": np.log(4),
            "last_was_cart": 1,
            "last_was_purchase": 0,
            "last_popularity": np.log(3),
            "usual_popularity": np.log(2 * 2 * 3) / 3,
        }
    )
    assert np.flatnonzero(stranger).tolist() == [FACT.always, FACT.short_history]


def test_a_tuned_network_is_explained_and_survives_a_save(tmp_path):
    data, engine = generate(400, 300, 12_000), Recommender()
    engine.rate_many(data.user_ids, data.item_ids, data.ratings, data.times)
    engine.tune(models=["adaptive"])
    assert len(network_in(engine.weights().values, "rank").outputs) == N_UNITS
    engine.save(tmp_path / "engine")
    asked = {"user_id": data.user_ids[-1], "timestamp": float(data.times[-1]), "explain": True}
    entries = engine.ask(asked).items
    assert entries == Recommender.load(tmp_path / "engine").ask(asked).items
    for entry in entries:
        assert sum(entry.because.signals.values()) == pytest.approx(entry.score, abs=0.02)
