"""Steady re-rating, requests from unknown ids and repeated tuning. Redis's and the worker's memory must level off.

python -m benchmarks.soak [--minutes 20]
"""

import argparse
import itertools
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil
from redis import Redis

from benchmarks.load import Asker, Fields, catalogue_of, publish, publishing, ratings_of
from hybridcf.files import Dataset
from hybridcf.generated import generate
from hybridcf.messages.encoding import encode
from worker.local import LocalStack, free_port
from worker.settings import Settings

RATINGS_PER_S, REQUESTS_PER_S = 1000, 50
N_PERIODS = 10
# The last period may be this much above the middle one.
TOLERANCE = 1.05


def changed_ratings(data: Dataset, n_events: int) -> Iterator[tuple[str, str, bytes]]:
    """One in ten withdraws a rating, which a later one brings back."""
    rng = np.random.default_rng(0)
    for row in rng.integers(len(data), size=n_events):
        rating = None if rng.random() < 0.1 else int(rng.integers(1, 6))
        user_id = data.user_ids[row]
        yield "ratings", user_id, encode({"user_id": user_id, "item_id": data.item_ids[row], "rating": rating})


def requests(data: Dataset) -> Iterator[Fields]:
    for user_id in itertools.cycle(data.users):
        yield {"user_id": user_id}
        yield {"user_id": uuid.uuid4().hex}
        yield {"kind": "predict", "user_id": uuid.uuid4().hex, "item_ids": [uuid.uuid4().hex]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    period_s = 60 * parser.parse_args().minutes / N_PERIODS
    data, medians = generate(2000, 1000, 100_000), []
    with tempfile.TemporaryDirectory() as folder, LocalStack(Path(folder)) as stack:
        settings = stack.connect(Settings(http_port=free_port(), tune_interval_s=30, tune_budget_s=2))
        stack.start_workers(settings)
        publish(settings, itertools.chain(catalogue_of(data), ratings_of(data)))
        worker, redis, asked = psutil.Process(stack.workers[0].pid), Redis.from_url(settings.redis), requests(data)
        events = changed_ratings(data, int(N_PERIODS * period_s * RATINGS_PER_S))
        print("minute  worker MB  Redis MB  rounds kept   (medians of each period)")
        with closing(Asker(settings)) as asker, publishing(settings, events, RATINGS_PER_S):
            started = time.monotonic()
            for period in range(1, N_PERIODS + 1):
                samples = []
                while time.monotonic() < started + period * period_s:
                    asker.time(itertools.islice(asked, REQUESTS_PER_S), REQUESTS_PER_S)
                    samples.append((worker.memory_info().rss, redis.info("memory")["used_memory"]))
                medians.append(np.median(samples, axis=0) / 1e6)
                n_rounds = redis.llen("hybridcf:rounds")
                print(
                    f"{period * period_s / 60:6.1f}{medians[-1][0]:11.1f}{medians[-1][1]:10.2f}{n_rounds:13}",
                    flush=True,
                )
    if (medians[-1] > TOLERANCE * medians[N_PERIODS // 2]).any():
        sys.exit("Memory is still growing.")


if __name__ == "__main__":
    main()
