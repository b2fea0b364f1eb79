"""Small random data sets, held both as a dense matrix for plain NumPy and in a `Recommender`."""

from dataclasses import dataclass

import numpy as np

from hybridcf import Recommender
from hybridcf.evaluation import Models

GENRES = ["action", "comedy", "drama", "horror"]


@dataclass
class World:
    ratings: np.ndarray  # [user, item], NaN where there is none
    times: np.ndarray
    users: list[dict]
    items: list[dict]
    engine: Recommender

    @property
    def is_rated(self):
        return ~np.isnan(self.ratings)

    @property
    def mean(self):
        return np.nanmean(self.ratings)

    def clip(self, rating):
        return np.clip(rating, np.nanmin(self.ratings), np.nanmax(self.ratings))

    def unrated_pairs(self):
        return np.nonzero(~self.is_rated)


def random_world(seed, n_users=14, n_items=16):
    """User 0 and item 0 have no ratings, user 1 rates everything alike, and the last of each has no attributes."""
    rng = np.random.default_rng(seed)
    shape = n_users, n_items
    ratings = np.where(rng.random(shape) < rng.uniform(0.1, 0.8, (n_users, 1)), rng.integers(1, 6, shape), np.nan)
    ratings[1] = ratings[1] * 0 + 4
    ratings[0] = ratings[:, 0] = np.nan
    times = 1e6 + np.cumsum(rng.choice([1, 20, 5000], ratings.size))[rng.permutation(ratings.size)].reshape(shape)
    users = [
        {
            "age": int(rng.choice([16, 17, 39, 40, 59, 60])),
            "gender": str(rng.choice(["F", "M"])),
            "occupation": str(rng.choice(["cook", "nurse", "pilot"])),
        }
        for _ in range(n_users - 1)
    ]
    items = [
        {
            "genre": rng.choice(GENRES, rng.integers(1, 4), replace=False).tolist(),
            "director": [str(rng.choice(["Varda", "Ozu", "Mann"]))],
            "year": [int(rng.integers(1990, 1995))],
        }
        for _ in range(n_items - 1)
    ]
    world = World(ratings, times, [*users, {}], [*items, {}], Recommender())
    for user, attributes in enumerate(world.users):
        world.engine.register_user(user, attributes)
    for item, attributes in enumerate(world.items):
        world.engine.register_item(item, attributes)
    world.engine.rate_many(*np.nonzero(world.is_rated), ratings[world.is_rated], times[world.is_rated])
    return world


def engine_with(ratings, users=None, items=None):
    """From {user: {item: rating}}, rated in that order."""
    engine = Recommender()
    for user, attributes in (users or {}).items():
        engine.register_user(user, attributes)
    for item, attributes in (items or {}).items():
        engine.register_item(item, attributes)
    rows = [(user, item, rating) for user, own in ratings.items() for item, rating in own.items()]
    engine.rate_many(*map(list, zip(*rows, strict=True)), 1.0 + np.arange(len(rows)))
    return engine


def learnt(data):
    models = Models(data)
    models.learn(data)
    return models.engine


def errors_on(engine, data, model):
    return engine.predict_pairs(data.user_ids, data.item_ids, data.times, model=model) - data.ratings
