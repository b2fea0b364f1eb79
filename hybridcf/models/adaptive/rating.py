"""The rating head."""

from typing import ClassVar

import numpy as np

from hybridcf.kernel import Doubles, Indices
from hybridcf.messages.rounds import Metrics, Weights
from hybridcf.models.adaptive.head import HeadResult
from hybridcf.models.base import Subject, subject_of
from hybridcf.state.state import State
from hybridcf.tuning.window import TuningWindow


class RatingHead:
    """The global mean plus damped item and user biases."""

    DEFAULTS: ClassVar[Weights] = {"rating.bias_damping": 4.0}

    def __init__(self, state: State) -> None:
        self._state = state
        self.set_weights(self.DEFAULTS)

    def set_weights(self, weights: Weights) -> None:
        self._damping = weights["rating.bias_damping"]

    def predict(self, subject: Subject, items: Indices, now: float) -> Doubles:
        bias = (subject.values - self._baseline(subject.items)).sum() / (len(subject.items) + self._damping)
        predictions = np.full(len(items), self._state.mean_rating)
        predictions[items >= 0] = self._baseline(items[items >= 0])
        return np.clip(predictions + bias, *self._state.seen_range, out=predictions)

    def predict_many(self, users: Indices, items: Indices, times: Doubles) -> Doubles:
        cases = zip(users.tolist(), items.reshape(-1, 1), strict=True)
        return np.array([self.predict(subject_of(self._state, user), item, 0)[0] for user, item in cases])

    def tune(self, window: TuningWindow, rng: np.random.Generator, deadline: float) -> HeadResult:
        return HeadResult(self.DEFAULTS, False, Metrics(), [])

    def _baseline(self, items: Indices) -> Doubles:
        lists = self._state.ratings.by_item.lists
        return (lists.total[items] + self._damping * self._state.mean_rating) / (lists.length[items] + self._damping)
