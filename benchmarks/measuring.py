"""What the in-process benchmarks share."""

import argparse
import statistics
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from hybridcf import Recommender
from hybridcf.evaluation import Models
from hybridcf.files import Dataset, load_dataset
from hybridcf.generated import generate


def data_argument(description: str | None) -> Dataset:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", nargs="*", type=Path, help="the files of one data set; without them, a generated one")
    paths = parser.parse_args().data
    return load_dataset(paths).in_time_order() if paths else generated(1_000_000)


def generated(n_ratings: int) -> Dataset:
    return generate(max(200, n_ratings // 100), max(400, n_ratings // 200), n_ratings)


def engine_with(data: Dataset, n_ratings: int) -> Recommender:
    """An engine that knows the users, the catalogue and the first ratings."""
    models = Models(data)
    models.engine.warm_up()
    models.learn(data.take(slice(n_ratings)))
    return models.engine


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def median_seconds(work: Callable[[Any], object], inputs: Iterable[Any]) -> float:
    return statistics.median(seconds(lambda: work(each)) for each in inputs)  # noqa: B023
