"""The processor time of every kind of request and event, in process, at one size and at ten times that.

python -m benchmarks.engine [--ratings N]
"""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.measuring import generated
from hybridcf import Recommender
from hybridcf.evaluation.systems import teach
from hybridcf.files import Dataset
from worker.cli.display import table

GROWTH, MOST_RATIO = 10, 2.5
N_TURNS, N_CALLS_A_TURN, BATCH = 5, 20, 100

# It gets the place of a rating, so that busy users and popular items come up more often.
Work = Callable[[int], object]


def questions(engine: Recommender, data: Dataset) -> dict[str, Work]:
    users, items = data.user_ids, data.item_ids
    genre = {"genre": {"any": data.items[items[0]].attributes["genre"][:1]}}
    rules = {"boost": [{"filter": genre, "by": 2}], "at_most": {"year": 2}, "explore": 0.2}

    def visitor(k: int) -> list[dict[str, Any]]:
        return [{"item_id": item, "rating": 4} for item in items[k : k + 10]]

    asked: dict[str, Work] = {
        "recommend": lambda k: engine.recommend(users[k]),
        "recommend, n=1000": lambda k: engine.recommend(users[k], 1000),
        "recommend, offset=1000": lambda k: engine.recommend(users[k], offset=1000),
        "recommend, exclude 100": lambda k: engine.recommend(users[k], exclude=items[k : k + 100]),
        "recommend, filter on a value": lambda k: engine.recommend(users[k], filter=genre),
        "recommend, filter on a range": lambda k: engine.recommend(users[k], filter={"year": {"min": 1990}}),
        "recommend, 100 candidates": lambda k: engine.recommend(users[k], candidates=items[k : k + 100]),
        "recommend, diversity": lambda k: engine.recommend(users[k], diversity=0.5),
        "recommend, explain": lambda k: engine.recommend(users[k], explain=True),
        "recommend, all four rules": lambda k: engine.recommend(users[k], pin={items[k + 50]: 1}, **rules),
        "recommend, group of 5": lambda k: engine.recommend(user_ids=users[k : k + 2000 : 400]),
        "recommend, visitor": lambda k: engine.recommend(history=visitor(k)),
        "recommend, attributes only": lambda k: engine.recommend(history=[], attributes=data.users[users[k]]),
        "predict": lambda k: engine.predict(users[k], items[k + 2000]),
        "predict, 100 items": lambda k: engine.predict_many(users[k], items[k + 1000 : k + 1100]),
        "rerank, 100 items": lambda k: engine.rerank(users[k], items[k : k + 100]),
        "trending": lambda k: engine.trending(users[k]),
        "together": lambda k: engine.together([items[k]]),
        "similar_items": lambda k: engine.similar_items(items[k]),
        "similar_users": lambda k: engine.similar_users(users[k]),
        "audience": lambda k: engine.audience(items[k]),
        "profile": lambda k: engine.profile(users[k]),
        "user_data, 10 events": lambda k: engine.user_data(users[k], n=10),
        "item": lambda k: engine.item(items[k]),
        "status": lambda k: engine.status(),
    }
    for model in ("threshold", "preference"):
        asked[f"recommend, {model}"] = lambda k, model=model: engine.recommend(users[k], model=model)
        asked[f"predict, {model}"] = lambda k, model=model: engine.predict(users[k], items[k + 2000], model=model)
    return asked


def events(engine: Recommender, data: Dataset) -> dict[str, Work]:
    """Each includes the similarity rows that fall due, which a worker builds in the background."""
    users, items = data.user_ids, data.item_ids

    def pairs(k: int) -> tuple[Any, Any]:
        return users[k : k + BATCH], items[k + 1000 : k + 1000 + BATCH]

    return {
        "rate": lambda k: engine.rate(users[k], items[k + 1500], 4),
        "rate, a withdrawal": lambda k: engine.rate(users[k], items[k], None),
        f"rate_many, {BATCH} ratings": lambda k: engine.rate_many(*pairs(k), data.ratings[k : k + BATCH]),
        "track": lambda k: engine.track(users[k], items[k + 1600], "view"),
        "track, an impression": lambda k: engine.track(users[k], items[k + 1700], "impression"),
        f"track_many, {BATCH} views": lambda k: engine.track_many(*pairs(k + BATCH), "view"),
        "register_user": lambda k: engine.register_user(f"new{k}", data.users[users[k]]),
        "register_item": lambda k: engine.register_item(f"new{k}", data.items[items[k]].attributes),
        "register_item, an update": lambda k: engine.register_item(items[k], update={"year": 1950 + k % 70}),
        "merge_user": lambda k: engine.merge_user(users[k], users[k + 1800]),
        "erase_user": lambda k: engine.erase_user(users[k]),
        "erase_item": lambda k: engine.erase_item(items[k]),
    }


def works_on(n_ratings: int) -> tuple[dict[str, Work], list[list[int]]]:
    """Each work by its name, and the places that it gets in each turn."""
    data = generated(n_ratings)
    engine = Recommender(data.rating_range)
    engine.register_users([{"user_id": user_id, **attributes} for user_id, attributes in data.users.items()])
    engine.register_items(
        [{"item_id": item_id, "title": item.title, **(item.attributes or {})} for item_id, item in data.items.items()]
    )
    teach(engine, data)
    places = np.random.default_rng(0).integers(len(data) - 2001, size=(N_TURNS, N_CALLS_A_TURN)).tolist()
    return questions(engine, data) | events(engine, data), places


def processor_seconds(work: Work, place: int) -> float:
    started = time.thread_time()
    work(place)
    return time.thread_time() - started


def measure(n_ratings: int) -> dict[str, tuple[float, float]]:
    """By work: the median seconds at both sizes, which take turns."""
    (small, small_places), (large, large_places) = works_on(n_ratings), works_on(GROWTH * n_ratings)
    figures = {}
    for name in small:
        of_small, of_large = [], []
        for turn in range(N_TURNS):
            of_small += [processor_seconds(small[name], place) for place in small_places[turn]]
            of_large += [processor_seconds(large[name], place) for place in large_places[turn]]
        figures[name] = statistics.median(of_small), statistics.median(of_large)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ratings", type=int, default=1_000_000, help="the smaller size")
    size = parser.parse_args().ratings
    figures = measure(size)
    rows = [
        [name, f"{1e6 * small:,.0f}", f"{1e6 * large:,.0f}", f"{large / small:.1f}"]
        for name, (small, large) in figures.items()
    ]
    print(table([["µs", f"{size:,} ratings", f"{GROWTH * size:,}", "Ratio"], *rows]))
    over = [name for name, (small, large) in figures.items() if large > MOST_RATIO * small]
    print(f"Over {MOST_RATIO} times: {'; '.join(over) or 'none'}")


if __name__ == "__main__":
    main()
