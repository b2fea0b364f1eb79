"""Times every verb of `Recommender` on generated data of growing size, and measures its memory.

python -m benchmarks.engine [--ratings N ...]
"""

import argparse
import gc
from collections.abc import Callable
from typing import Any

import numpy as np
import psutil

from benchmarks.measuring import engine_with, generated, median_seconds, seconds
from hybridcf import Recommender
from hybridcf.files import Dataset
from hybridcf.persistence.records import TABLES, Records
from worker.cli.display import table

N_LIVE, N_ASKED = 22_000, 300


def questions(engine: Recommender, data: Dataset) -> dict[str, Callable[[int], object]]:
    """Each takes the place of a rating, so that busy users and popular items are asked about more often."""
    users, items = data.user_ids, data.item_ids
    genre = {"genre": {"any": data.items[items[0]].attributes["genre"][:1]}}

    def visitor(k: int) -> list[dict[str, Any]]:
        return [{"item_id": item, "rating": 4} for item in items[k : k + 10]]

    asked: dict[str, Callable[[int], object]] = {
        "recommend": lambda k: engine.recommend(users[k]),
        "recommend, n=1000": lambda k: engine.recommend(users[k], 1000),
        "recommend, offset=1000": lambda k: engine.recommend(users[k], offset=1000),
        "recommend, exclude 100": lambda k: engine.recommend(users[k], exclude=items[k : k + 100]),
        "recommend, filter on a value": lambda k: engine.recommend(users[k], filter=genre),
        "recommend, filter on a range": lambda k: engine.recommend(users[k], filter={"year": {"min": 1990}}),
        "recommend, 100 candidates": lambda k: engine.recommend(users[k], candidates=items[k : k + 100]),
        "recommend, diversity": lambda k: engine.recommend(users[k], diversity=0.5),
        "recommend, explain": lambda k: engine.recommend(users[k], explain=True),
        "recommend, group of 5": lambda k: engine.recommend(user_ids=users[k : k + 2000 : 400]),
        "recommend, visitor": lambda k: engine.recommend(history=visitor(k)),
        "recommend, attributes only": lambda k: engine.recommend(history=[], attributes=data.users[users[k]]),
        "predict": lambda k: engine.predict(users[k], items[k + 2000]),
        "predict, 100 items": lambda k: engine.predict_many(users[k], items[k + 1000 : k + 1100]),
        "similar_items": lambda k: engine.similar_items(items[k]),
        "similar_users": lambda k: engine.similar_users(users[k]),
        "audience": lambda k: engine.audience(items[k]),
        "profile": lambda k: engine.profile(users[k]),
        "status": lambda k: engine.status(),
    }
    for model in ("threshold", "preference"):
        asked[f"recommend, {model}"] = lambda k, model=model: engine.recommend(users[k], model=model)
        asked[f"predict, {model}"] = lambda k, model=model: engine.predict(users[k], items[k + 2000], model=model)
    return asked


def changes(engine: Recommender, data: Dataset) -> dict[str, Callable[[int], object]]:
    users, items = data.user_ids, data.item_ids
    return {
        "register_item": lambda k: engine.register_item(f"new{k}", data.items[items[k]].attributes),
        "rate, a withdrawal": lambda k: engine.rate(users[k], items[k], None),
        "erase_user": lambda k: engine.erase_user(users[k]),
    }


def measure(n_ratings: int) -> dict[str, float]:
    data, process = generated(n_ratings), psutil.Process()
    Recommender().warm_up()
    learnt, before = len(data) - N_LIVE, process.memory_info().rss
    engine, figures = engine_with(data, 0), {}
    parts = [data.take(slice(start, min(start + 100_000, learnt))) for start in range(0, learnt, 100_000)]

    def learn(part: Dataset) -> None:
        engine.rate_many(part.user_ids, part.item_ids, part.ratings, part.times)

    figures["rate_many, 100,000 at a time (µs a rating)"] = 1e6 * seconds(lambda: list(map(learn, parts))) / learnt
    gc.collect()
    figures["memory (bytes a rating)"] = (process.memory_info().rss - before) / learnt
    hundreds = [data.take(slice(start, start + 100)) for start in range(learnt, len(data) - 2000, 100)]
    figures["rate_many, 100 at a time (µs a rating)"] = 1e4 * median_seconds(learn, hundreds)
    singles = list(
        zip(data.user_ids[-2000:], data.item_ids[-2000:], data.ratings[-2000:], data.times[-2000:], strict=True)
    )
    figures["rate (µs)"] = 1e6 * seconds(lambda: [engine.rate(*single) for single in singles]) / len(singles)
    places = np.random.default_rng(0).integers(learnt, size=N_ASKED).tolist()
    for name, ask in questions(engine, data).items():
        figures[f"{name} (µs)"] = 1e6 * median_seconds(ask, places)
    for model in engine.models:
        figures[f"tuning round, {model} (s)"] = engine.run_round(model).seconds
    records, tables = Records(engine), {name: dict[bytes, bytes]() for name in TABLES}
    for name, field in records.take_changed():
        if (value := records.dump(name, field)) is not None:
            tables[name][field] = value
    figures["records (bytes a rating)"] = sum(len(v) for held in tables.values() for v in held.values()) / len(data)
    figures["loading the records (s)"] = seconds(lambda: Records(Recommender()).load(tables))
    for name, change in changes(engine, data).items():
        figures[f"{name} (µs)"] = 1e6 * median_seconds(change, places[: N_ASKED // 6 + 1])
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ratings", type=int, nargs="+", default=[100_000, 1_000_000, 10_000_000])
    sizes = parser.parse_args().ratings
    results = [measure(size) for size in sizes]
    rows = [
        [name, *(f"{result[name]:,.1f}" for result in results), f"{results[-1][name] / results[-2:][0][name]:.1f}"]
        for name in results[0]
    ]
    print(table([["Ratings", *(f"{size:,}" for size in sizes), "Last ratio"], *rows]))


if __name__ == "__main__":
    main()
