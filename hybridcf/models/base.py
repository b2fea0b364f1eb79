"""What every model does, and who it does it for."""

import copy
from abc import ABC, abstractmethod
from typing import NamedTuple, Self

import numpy as np

from hybridcf.kernels.compile import Bools, Doubles, Floats, Indices
from hybridcf.kernels.flags import with_others
from hybridcf.messages.events import Side
from hybridcf.messages.rounds import Round, Weights
from hybridcf.models.asker import NO_STEPS, Asker, Steps, Subject, rater_of
from hybridcf.similarity.rows import SimilarityRows
from hybridcf.state.event_kinds import RATING
from hybridcf.state.state import State
from hybridcf.tuning.window import TuningWindow


class Explanation(NamedTuple):
    """Of the scores of some users or items."""

    signals: dict[str, Doubles]  # they sum to the scores
    # [item, how far back in `steps`], in any unit; negative counts against
    influences: Doubles | None = None
    steps: Steps = NO_STEPS  # those of the asker's own that the influences come from


class Favour(NamedTuple):
    """What a request's boosts ask of a shortlist."""

    factors: Floats  # by item: how many times its evidence counts where candidates are chosen; empty for all 1
    items: Indices  # These allowed ones are on it whatever their evidence.


NO_FAVOUR = Favour(np.zeros(0, np.float32), np.zeros(0, np.int32))


class Ranker(ABC):
    """Scores the users or items for one request. A score does not depend on which others are scored with it."""

    side: Side = "item"

    def narrow(self, allowed: Bools) -> None:  # noqa: B027
        """Take out of `allowed` those that this kind of list never holds."""

    @abstractmethod
    def shortlist(self, allowed: Bools, favour: Favour = NO_FAVOUR) -> tuple[Indices, Doubles]:
        """Some hundreds of promising ones among the `allowed`, with their scores, in any order. It may be empty."""

    @abstractmethod
    def score(self, entities: Indices) -> Doubles:
        """Higher is better."""

    def moves_for(self, scores: Doubles, factors: Floats) -> Doubles:
        """How far scores move when their odds are multiplied by the factors. By default a score is a log of odds."""
        return np.log(factors, dtype=np.float64)

    @abstractmethod
    def explain(self, entities: Indices) -> Explanation: ...

    @abstractmethod
    def has_evidence(self, entities: Indices) -> Bools:
        """Whether anything particular to the request speaks for each one."""


class Model(ABC):
    """Reads the state and never changes it. The state may be empty, or have no ratings."""

    READS_INTERACTIONS = False
    READS_VECTORS = False
    GROUP_VOICES = 5  # the most members of a group whose scores are worked out

    def __init__(self, state: State, rows: SimilarityRows) -> None:
        self.state, self.rows = state, rows
        self.weights: Weights = {}
        self.set_weights({})

    @abstractmethod
    def default_weights(self) -> Weights: ...

    def descriptions(self) -> dict[str, str]:
        """Plain words for the names of weights, and for those of the signals in explanations."""
        return {}

    def set_weights(self, weights: Weights) -> None:
        """A gene that is not named gets its default. Unknown names, as another release may store, are passed over."""
        self.weights = {name: weights.get(name, default) for name, default in self.default_weights().items()}

    def using(self, weights: Weights) -> Self:
        """The same model with other weights. It reads the same state, and this one stays as it is."""
        other = copy.copy(self)
        other.set_weights(weights)
        return other

    @abstractmethod
    def predict(self, subject: Subject, items: Indices, now: float) -> Doubles:
        """Ratings, within those seen. An unknown item is -1."""

    def predict_many(self, users: Indices, items: Indices, times: Doubles) -> Doubles:
        """`predict` for each pair. An unknown user or item is -1."""
        cases = zip(users.tolist(), items.reshape(-1, 1), times.tolist(), strict=True)
        return np.array([self.predict(rater_of(self.state, user), item, now)[0] for user, item, now in cases])

    @abstractmethod
    def ranker(self, asker: Asker) -> Ranker: ...

    @abstractmethod
    def tune(self, window: TuningWindow, rng: np.random.Generator, deadline: float) -> Round:
        """Search for better weights, and change nothing. `deadline` is a value of `time.thread_time()`.

        The engine fills in the round's `window`, if it is None, and `seconds`.
        """


class RatingModel(Model):
    """A model that reads ratings alone, and lists items by the ratings that it predicts."""

    def ranker(self, asker: Asker) -> Ranker:
        return _ByRating(self, asker.as_subject(), asker.now)

    @abstractmethod
    def shortlist(self, subject: Subject, allowed: Bools, now: float) -> tuple[Indices, Doubles]:
        """Some hundreds of promising items among the `allowed` ones, with their `score`, in any order.

        It may be short or empty: a list goes on with the most rated of the other items.
        """

    def score(self, subject: Subject, items: Indices, now: float) -> Doubles:
        """Higher is better. An item's score does not depend on which others are scored with it."""
        return self.predict(subject, items, now)

    @abstractmethod
    def explain(self, subject: Subject, items: Indices, now: float) -> Explanation:
        """What produced each item's `score`."""


class _ByRating(Ranker):
    _SCALE_A_DOUBLING = 0.05  # Twice the odds count as this share of the rating scale.

    def __init__(self, model: RatingModel, subject: Subject, now: float) -> None:
        self._model, self._subject, self._now = model, subject, now

    def shortlist(self, allowed: Bools, favour: Favour = NO_FAVOUR) -> tuple[Indices, Doubles]:
        items, scores = self._model.shortlist(self._subject, allowed, self._now)
        items = with_others(items, favour.items, len(allowed))
        return items, np.append(scores, self.score(items[len(scores) :])) if len(items) > len(scores) else scores

    def moves_for(self, scores: Doubles, factors: Floats) -> Doubles:
        low, high = self._model.state.rating_range
        moves: Doubles = self._SCALE_A_DOUBLING * (high - low) * np.log2(factors, dtype=np.float64)
        return moves

    def score(self, entities: Indices) -> Doubles:
        return self._model.score(self._subject, entities, self._now)

    def explain(self, entities: Indices) -> Explanation:
        _, items, values, times, _ = self._subject
        steps = Steps(items, values, times, np.full(len(items), RATING, np.uint8))
        return self._model.explain(self._subject, entities, self._now)._replace(steps=steps)

    def has_evidence(self, entities: Indices) -> Bools:
        by_neighbours = [part for name, part in self.explain(entities).signals.items() if name.startswith("similar_")]
        found: Bools = np.max(by_neighbours, axis=0) > 0
        return found
