"""Five splits into training and test ratings."""

from dataclasses import dataclass, replace

import numpy as np

from hybridcf.changes import EntityBatch
from hybridcf.errors import HybridcfError
from hybridcf.files import Dataset
from hybridcf.messages.events import KEY_BYTES, Registration
from hybridcf.state.event_index import IndexedEvents
from hybridcf.state.state import State

N_FOLDS = 5
_MIN_RATINGS = 2000
_MAX_TEST_RATINGS = 20_000
_ML_100K_SHAPE = (100_000, 943, 1682)  # ratings, users and items


@dataclass(frozen=True)
class Fold:
    name: str
    train: Dataset
    test: Dataset
    is_published: bool  # one of MovieLens 100K's, which is the data of both papers

    def load(self) -> tuple[State, IndexedEvents]:
        """A state that has learnt the training ratings, and the test ratings by its indices, -1 where it has none."""
        train, test, state = self.train, self.test, State(self.train.rating_range, bytes(KEY_BYTES))
        EntityBatch("user", [Registration(user, 0.0, train.users[user]) for user in train.users]).apply_to(state)
        catalogue = [Registration(item_id, 0.0, item.attributes or {}) for item_id, item in train.items.items()]
        EntityBatch("item", [*catalogue]).apply_to(state)
        state.rate(train.user_ids.tolist(), train.item_ids.tolist(), train.ratings, train.times)
        users, items = state.users.find(test.user_ids.tolist()), state.items.find(test.item_ids.tolist())
        return state, IndexedEvents.of_ratings(users, items, test.ratings, test.times)

    def with_new_users(self, share: float, rng: np.random.Generator) -> "Fold":
        """Some of the test users lose all their training ratings, and only they are tested."""
        users = sorted(set(self.test.user_ids))
        new = {users[k] for k in rng.permutation(len(users))[: max(1, int(share * len(users)))]}
        in_train, in_test = (np.array([user in new for user in part.user_ids]) for part in (self.train, self.test))
        return replace(self, train=self.train.take(~in_train), test=self.test.take(in_test))


def split_into_folds(data: Dataset, rng: np.random.Generator) -> list[Fold]:
    """MovieLens 100K's folds u1 to u5 test consecutive fifths of its file. Other data is shuffled first."""
    is_published = (len(data), len(set(data.user_ids)), len(set(data.item_ids))) == _ML_100K_SHAPE
    data = _standing(data)
    if len(data) < _MIN_RATINGS:
        raise HybridcfError(f"The experiments need {_MIN_RATINGS:,} ratings, and these files have {len(data):,}.")
    fifths = np.array_split(np.arange(len(data)) if is_published else rng.permutation(len(data)), N_FOLDS)
    return [
        Fold(
            f"u{k}" if is_published else f"fold {k}",
            data.take(np.delete(np.arange(len(data)), fifth[:_MAX_TEST_RATINGS])),
            data.take(fifth[:_MAX_TEST_RATINGS]),
            is_published,
        )
        for k, fifth in enumerate(fifths, 1)
    ]


def _standing(data: Dataset) -> Dataset:
    """Only each pair's latest rating, so that no test rating has a twin in training."""
    data = data.take(np.flatnonzero(data.is_rating()))
    order = np.argsort(data.times, kind="stable")
    latest = dict(zip(zip(data.user_ids[order], data.item_ids[order], strict=True), order.tolist(), strict=True))
    rows = np.sort(np.fromiter(latest.values(), np.intp))
    return data.take(rows[~np.isnan(data.ratings[rows])])
