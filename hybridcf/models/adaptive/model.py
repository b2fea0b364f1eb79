"""Joins the two heads."""

import copy
import time

import numpy as np

from hybridcf.kernels.compile import Doubles, Floats, Indices
from hybridcf.messages.rounds import Round, Weights
from hybridcf.models.adaptive.ranking import genes
from hybridcf.models.adaptive.ranking.formula import Formula
from hybridcf.models.adaptive.ranking.head import BySignals, RankingHead
from hybridcf.models.adaptive.ranking.network import is_of_network
from hybridcf.models.adaptive.ranking.tuning import tune_ranking
from hybridcf.models.adaptive.rating.head import RatingHead
from hybridcf.models.asker import Asker, Subject
from hybridcf.models.base import Model, Ranker
from hybridcf.similarity.rows import SimilarityRows
from hybridcf.state.state import State
from hybridcf.tuning.window import MIN_CASES, TuningWindow

_RATING_SHARE_OF_TIME = 0.4
_IN_WORDS = {"rating": "the rating head", "ranking": "the ranking head", genes.AGAIN: "lists with seen items"}


class AdaptiveModel(Model):
    """Sorting by predicted rating makes poor lists, so lists have a head of their own."""

    READS_INTERACTIONS = True
    READS_VECTORS = True
    GROUP_VOICES = 20

    def __init__(self, state: State, rows: SimilarityRows) -> None:
        self.rating, self.ranking = RatingHead(state), RankingHead(state, rows)
        super().__init__(state, rows)

    def default_weights(self) -> Weights:
        strengths = genes.untuned_strengths(self.state.kinds) if self.state.interactions.size else {}
        return RatingHead.DEFAULTS | genes.named(genes.NEW, genes.UNTUNED) | strengths

    def descriptions(self) -> dict[str, str]:
        return RatingHead.DESCRIPTIONS | genes.descriptions(self.weights, self.state.kinds)

    def set_weights(self, weights: Weights) -> None:
        """The genes of other questions than the first, the strengths and the networks are kept where they are given."""
        super().set_weights(weights)
        optional = {gene.name(question) for question in genes.questions_in(weights) for gene in genes.GENES}
        self.weights |= {
            name: value
            for name, value in weights.items()
            if name in optional or name.startswith(genes.STRENGTH) or is_of_network(name)
        }
        self.rating = copy.copy(self.rating)  # A model from `using` must not change the head that it shares.
        self.rating.set_weights(self.weights)
        self._questions = set(genes.questions_in(self.weights))
        # They also depend on which events have been declared, so their number is in the key.
        self._prepared: dict[tuple[str, int], tuple[Formula, Floats, bool]] = {}

    def predict(self, subject: Subject, items: Indices, now: float) -> Doubles:
        return self.rating.predict(subject, items, now)

    def predict_many(self, users: Indices, items: Indices, times: Doubles) -> Doubles:
        return self.rating.predict_many(users, items, times)

    def ranker(self, asker: Asker) -> Ranker:
        kinds = self.state.kinds
        question = genes.AGAIN if asker.lists_seen else genes.NEW
        if asker.goal is not None and (asker.lists_seen or genes.GOAL + asker.goal in self._questions):
            question = genes.GOAL + asker.goal
        if (key := (question, len(kinds.declared))) not in self._prepared:
            formula = Formula.of(self.weights, question, kinds)
            self._prepared[key] = formula, genes.strengths_in(self.weights, kinds), formula.reads_vectors
        return BySignals(self.ranking, asker, *self._prepared[key])

    def tune(self, window: TuningWindow, rng: np.random.Generator, deadline: float) -> Round:
        """The rating head, and each question of the ranking head, is judged alone. A loser keeps its live weights."""
        started = time.thread_time()
        rating_rng, ranking_rng = rng.spawn(2)
        results = {}
        if len(of_ratings := window.of_ratings(rating_rng)) >= MIN_CASES:
            rating_deadline = started + _RATING_SHARE_OF_TIME * (deadline - started)
            results["rating"] = self.rating.tune(of_ratings, rating_rng, rating_deadline)
        for question, result in tune_ranking(window, self.weights, ranking_rng, deadline).items():
            results["ranking" if question == genes.NEW else question] = result
        winners = [
            _IN_WORDS.get(part, f"lists for the goal {part.removeprefix(genes.GOAL)}")
            for part, result in results.items()
            if result.won
        ]
        outcome = Round("adaptive", "kept", "nothing won on the held-out events by more than noise")
        if winners:
            outcome = Round("adaptive", "promoted", f"new weights won on the held-out events: {', '.join(winners)}")
        outcome.weights = self.default_weights() | self.weights
        for head, result in results.items():
            if result.won:
                outcome.weights = genes.replaced(outcome.weights, result.weights)
            # The figures describe the weights that the round ends with, unless it changes none.
            outcome.metrics.new |= result.metrics.new if result.won or not winners else result.metrics.replaced
            outcome.metrics.replaced |= result.metrics.replaced
            outcome.convergence[head] = result.curve
        return outcome
