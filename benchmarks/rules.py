"""What a list with rules costs, as a multiple of the processor time of the same list without them.

python -m benchmarks.rules [--items N ...]
"""

import argparse
import time
from typing import Any

import numpy as np

from hybridcf import Recommender
from worker.cli.display import table

N_ASKED, N_ROUNDS = 100, 5
N_BRANDS, N_CATEGORIES, VISIT_LENGTH = 50, 20, 10
NOW = 1.7e9

RULES: dict[str, dict[str, Any]] = {
    "boost": {"boost": [{"filter": {"sale": {"any": [True]}}, "by": 2}]},
    "bury": {"boost": [{"filter": {"brand": {"any": ["brand7"]}}, "by": 0.2}]},
    "pin": {"pin": {"i17": 1, "i23": 4}},
    "at_most": {"at_most": {"brand": 2}},
    "explore": {"explore": 0.2},
}
RULES["all four"] = RULES["boost"] | RULES["pin"] | RULES["at_most"] | RULES["explore"]
# There are too few values to fill a page, so the search goes as far as it may.
RULES["unfillable"] = {"at_most": {"sale": 2}}

LISTS = {
    "recommend": lambda user, item: {"user_id": user},
    "recommend, a stranger": lambda user, item: {"user_id": "nobody"},
    "recommend, diversity": lambda user, item: {"user_id": user, "diversity": 0.5},
    "trending": lambda user, item: {"kind": "trending"},
    "similar_items": lambda user, item: {"kind": "similar_items", "item_id": item},
    "together": lambda user, item: {"kind": "together", "item_ids": [item]},
    "rerank": lambda user, item: {"kind": "rerank", "user_id": user, "item_ids": [f"i{k}" for k in range(100)]},
}


def shop(n_items: int) -> tuple[Recommender, list[tuple[str, str]]]:
    """An engine whose visits each keep to one category, and some of its events' users and items."""
    rng, engine = np.random.default_rng(0), Recommender()
    numbers = np.arange(n_items)
    brands = rng.integers(N_BRANDS, size=n_items)
    engine.register_items(
        {
            "item_id": [f"i{k}" for k in numbers],
            "title": [f"model{rng.integers(n_items // 4)} kind{k % N_CATEGORIES}" for k in numbers],
            "category": [f"category{k % N_CATEGORIES}" for k in numbers],
            "brand": [f"brand{brand}" for brand in brands],
            "sale": rng.random(n_items) < 0.1,
        }
    )
    n_visits = min(4 * n_items, 40_000)
    by_popularity = (n_items // N_CATEGORIES * rng.random((n_visits, VISIT_LENGTH)) ** 3).astype(int)
    items = (N_CATEGORIES * by_popularity + rng.integers(N_CATEGORIES, size=(n_visits, 1))).ravel()
    users = rng.integers(n_visits // 3, size=n_visits).repeat(VISIT_LENGTH)
    events = rng.choice(["view", "purchase"], len(items), p=[0.7, 0.3])
    user_ids, item_ids = [f"u{user}" for user in users], [f"i{item}" for item in items]
    engine.track_many(user_ids, item_ids, events, NOW - 20.0 * np.arange(len(items))[::-1])
    return engine, [(user_ids[k], item_ids[k]) for k in rng.integers(len(items), size=N_ASKED)]


def processor_seconds(engine: Recommender, requests: list[dict[str, Any]]) -> float:
    started = time.thread_time()
    for request in requests:
        engine.ask(request)
    return (time.thread_time() - started) / len(requests)


def measure(n_items: int) -> dict[str, dict[str, float]]:
    """By list and by rule: the seconds of a request, its checks included, in the best of rounds that take turns."""
    engine, asked = shop(n_items)
    figures = {}
    for name, fields in LISTS.items():
        plain = [fields(user, item) | {"timestamp": NOW} for user, item in asked]
        requests = {"none": plain} | {rule: [each | options for each in plain] for rule, options in RULES.items()}
        rounds = [{rule: processor_seconds(engine, own) for rule, own in requests.items()} for _ in range(N_ROUNDS)]
        figures[name] = {rule: min(each[rule] for each in rounds) for rule in requests}
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, nargs="+", default=[2_000, 200_000])
    for n_items in parser.parse_args().items:
        rows = [
            [name, f"{1e6 * seconds['none']:,.0f}", *(f"{seconds[rule] / seconds['none']:.2f}" for rule in RULES)]
            for name, seconds in measure(n_items).items()
        ]
        print(table([[f"{n_items:,} items", "No rule (µs)", *RULES], *rows]), end="\n\n")


if __name__ == "__main__":
    main()
