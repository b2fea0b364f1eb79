"""The default model under the protocols of published tables, with default settings and item ids alone.

python -m benchmarks.published FILE [--cases N]

A CSV file with the columns user_id, item_id and split holds each user's items in order. If any split is `valid`, it is
judged by leaving one out, and otherwise as sessions. With --undated, FILE is any file of ratings.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from hybridcf import Recommender
from hybridcf.files import load_dataset

NOW, MINUTE, DAY = 1.7e9, 60, 86_400
HISTORY_SENT = 400
HIDDEN_SHARE = 0.25

Sequences = dict[str, list[str]]  # by user


def read_splits(path: Path) -> dict[str, Sequences]:
    as_text = csv.ConvertOptions(column_types=dict.fromkeys(["user_id", "item_id"], pa.string()))
    grouped = csv.read_csv(path, convert_options=as_text).group_by(["split", "user_id"], use_threads=False)
    splits: dict[str, Sequences] = {}
    for row in grouped.aggregate([("item_id", "list")]).to_pylist():
        splits.setdefault(row["split"], {})[row["user_id"]] = row["item_id_list"]
    return splits


def tuned(engine: Recommender) -> Recommender:
    engine.tune(models=["adaptive"])
    return engine


def taught(sequences: Sequences, starts: np.ndarray, step: int) -> Recommender:
    """The files hold no times, so each user's views are `step` seconds apart from their start."""
    engine, lengths = Recommender(), [len(items) for items in sequences.values()]
    times = np.concatenate([start + step * np.arange(length) for start, length in zip(starts, lengths, strict=True)])
    items = [item for own in sequences.values() for item in own]
    engine.track_many(np.repeat(list(sequences), lengths), items, ["view"] * len(items), times)
    return tuned(engine)


def places(engine: Recommender, cases: list[list[str]], step: int, **options: object) -> Iterator[float]:
    """The place, from 1, of each case's last item in a list for the items before it. Off the list it is infinite."""
    for *before, right in cases:
        steps_back = reversed(list(enumerate(before[: -HISTORY_SENT - 1 : -1], 1)))
        history = [{"item_id": item, "event": "view", "timestamp": NOW - step * back} for back, item in steps_back]
        listed = [entry.item_id for entry in engine.recommend(history=history, timestamp=NOW, **options)]
        yield listed.index(right) + 1 if right in listed else np.inf


def drawn(cases: list[list[str]], count: int, rng: np.random.Generator) -> list[list[str]]:
    return [cases[k] for k in rng.permutation(len(cases))[:count]]


def leave_one_out(splits: dict[str, Sequences], n_cases: int, rng: np.random.Generator) -> dict[str, float]:
    """Everyone acts once a day, and stops on the same day. The `valid` item is part of a history, and is not learnt."""
    train = splits["train"]
    days_before = 1 + np.array([len(items) for items in train.values()]) - rng.random(len(train))
    engine = taught(train, NOW - DAY * days_before, DAY)
    cases = [train[user] + splits["valid"][user] + last for user, last in splits["test"].items()]
    found = np.fromiter(places(engine, drawn(cases, n_cases, rng), DAY, n=10), float)
    return {"HR@10": np.mean(found <= 10), "nDCG@10": np.mean(1 / np.log2(1 + found))}


def sessions(splits: dict[str, Sequences], n_cases: int, rng: np.random.Generator) -> dict[str, float]:
    """Sessions start a minute apart. Each later click of a test session is foretold, and seen items compete."""
    train = splits["train"]
    starts = MINUTE * np.arange(len(train))
    ends = starts + MINUTE * np.array([len(items) for items in train.values()])
    engine = taught(train, NOW - ends.max() + starts, MINUTE)
    cases = [items[:stop] for items in splits["test"].values() for stop in range(2, len(items) + 1)]
    found = np.fromiter(places(engine, drawn(cases, n_cases, rng), MINUTE, n=20, seen="include"), float)
    return {"P@20": 100 * np.mean(found <= 20), "MRR@20": 100 * np.mean(1 / found)}


def undated(path: Path, rng: np.random.Generator) -> dict[str, float]:
    """A quarter of each user's ratings is hidden. Every hidden item is right, however it was rated."""
    data = load_dataset([path])
    users, items, is_hidden = np.array(data.user_ids), np.array(data.item_ids), np.zeros(len(data), bool)
    own_places = {user: np.flatnonzero(users == user) for user in dict.fromkeys(data.user_ids)}
    for own in own_places.values():
        is_hidden[rng.choice(own, round(HIDDEN_SHARE * len(own)), replace=False)] = True
    engine = Recommender()
    engine.rate_many(users[~is_hidden], items[~is_hidden], data.ratings[~is_hidden], np.zeros(np.sum(~is_hidden)))
    tuned(engine)
    gains, found = 1 / np.log2(np.arange(10) + 2), []
    for user, own in own_places.items():
        if len(right := items[own[is_hidden[own]]]):
            hits = np.isin([entry.item_id for entry in engine.recommend(user, n=10)], right)
            found.append(hits @ gains[: len(hits)] / gains[: len(right)].sum())
    return {"nDCG@10": np.mean(found)}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument("--cases", type=int, default=20_000, help="how many of the test cases to draw, at most")
    parser.add_argument("--undated", action="store_true")
    options, rng = parser.parse_args(arguments), np.random.default_rng(0)
    if options.undated:
        figures = undated(options.file, rng)
    else:
        splits = read_splits(options.file)
        figures = (leave_one_out if "valid" in splits else sessions)(splits, options.cases, rng)
    print(f"{options.file.name}:", ", ".join(f"{name} {value:.4g}" for name, value in figures.items()))


if __name__ == "__main__":
    main()
