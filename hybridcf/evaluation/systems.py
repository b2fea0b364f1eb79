"""What a replay can measure: our models, or anything else with the same verbs."""

from collections.abc import Sequence
from itertools import groupby
from typing import Protocol, runtime_checkable

import numpy as np

from hybridcf.changes import InteractionBatch, RatingBatch
from hybridcf.changes.interactions import hash_event_id
from hybridcf.dataset import Dataset
from hybridcf.engine import Engine
from hybridcf.models import MODELS
from hybridcf.recommender import Recommender


class System(Protocol):
    """One learner, which may answer under several `names`."""

    @property
    def names(self) -> Sequence[str]: ...

    def learn(self, data: Dataset) -> None:
        """Take the next events, oldest first."""

    def tune(self) -> None:
        """Called once, after the first part of the events."""

    def recommend(self, name: str, user_id: str, n: int, now: float) -> Sequence[str]: ...

    def predict(self, name: str, user_id: str, item_id: str, now: float) -> float | None:
        """None from a system that only makes lists."""


@runtime_checkable
class RepeatingSystem(System, Protocol):
    """A system that can also list what the user has seen. Only these are judged on repeats and on purchases."""

    @property
    def any_names(self) -> Sequence[str]:
        """The names that `recommend_any` answers under."""

    def recommend_any(self, name: str, user_id: str, n: int, now: float, goal: str | None) -> Sequence[str]:
        """The best items, seen or not, for the event `goal` or else for any interest."""


class Models:
    """A `Recommender` that knows the users and the catalogue of `data`, but none of its events yet.

    Without `names`, it answers as every model. Those that need ratings are `left_out` if the data has none.
    """

    engine_type = Recommender

    def __init__(self, data: Dataset, names: Sequence[str] = (), *, seed: int = 0, tuned: bool = True) -> None:
        self.engine = self.engine_type(rating_range=data.rating_range, seed=seed, events=data.declared)
        self.left_out = left_out(data, names)
        self.names: Sequence[str] = [name for name in dict.fromkeys(names or MODELS) if name not in self.left_out]
        self.any_names = self.names
        self._tuned = tuned
        for user_id, attributes in data.users.items():
            self.engine.register_user(user_id, attributes)
        # `available` describes today. An item that is hidden now was on offer when it was rated.
        for item_id, item in data.items.items():
            self.engine.register_item(item_id, item.attributes or {}, title=item.title, embedding=item.embedding)

    def learn(self, data: Dataset) -> None:
        teach(self.engine, data)

    def tune(self) -> None:
        if self._tuned and self.names:
            self.engine.tune(models=self.names)

    def recommend(self, name: str, user_id: str, n: int, now: float) -> Sequence[str]:
        return [entry.item_id for entry in self.engine.recommend(user_id, n=n, timestamp=now, model=name)]

    def recommend_any(self, name: str, user_id: str, n: int, now: float, goal: str | None) -> Sequence[str]:
        entries = self.engine.recommend(user_id, n=n, timestamp=now, model=name, seen="include", goal=goal)
        return [entry.item_id for entry in entries]

    def predict(self, name: str, user_id: str, item_id: str, now: float) -> float | None:
        return self.engine.predict(user_id, item_id, timestamp=now, model=name)


def left_out(data: Dataset, names: Sequence[str] = ()) -> list[str]:
    """Those of these models, or of all, that need ratings which the data lacks."""
    is_unrated = data.events is not None and not data.is_rating().any()
    return [name for name in dict.fromkeys(names or MODELS) if is_unrated and not MODELS[name].READS_INTERACTIONS]


def model_systems(data: Dataset, names: Sequence[str] = (), *, seed: int = 0) -> list[Models]:
    """These models, or all. One that trains vectors is a system of its own, so that no other waits for them."""
    unusable = left_out(data, names)
    usable = [name for name in dict.fromkeys(names or MODELS) if name not in unusable]
    return [Models(data, list(own), seed=seed) for _, own in groupby(usable, lambda name: MODELS[name].READS_VECTORS)]


def teach(engine: Engine, data: Dataset) -> None:
    """Give an engine the ratings and the interactions of a data set, whose rows are taken as checked."""
    is_rating = data.is_rating()
    if is_rating.any():
        rated = data.take(is_rating)
        values, times = bytearray(rated.ratings.astype(np.float32)), bytearray(rated.times.astype(np.float64))
        engine.apply(RatingBatch(rated.user_ids.tolist(), rated.item_ids.tolist(), values, times))
    if not is_rating.all():
        engine.apply(_interactions(engine, data.take(~is_rating)))


def _interactions(engine: Engine, log: Dataset) -> InteractionBatch:
    assert log.events is not None
    names = {name: engine.event_names.find(name) for name in set(log.events)}
    hashes = np.fromiter(map(hash_event_id, () if log.event_ids is None else log.event_ids), np.uint64)
    return InteractionBatch(
        log.user_ids.tolist(),
        log.item_ids.tolist(),
        *InteractionBatch.coded([names[name] for name in log.events]),
        bytearray(log.times.astype(np.float64)),
        bytearray(() if log.values is None else log.values.astype(np.float64)),
        bytearray(hashes),
    )
