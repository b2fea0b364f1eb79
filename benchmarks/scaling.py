"""The CPU that each of 1, 2 and 4 workers, and Redis, spend on the same load.

python -m benchmarks.scaling [DATA ...] [--generated N_RATINGS]
"""

import dataclasses
from contextlib import ExitStack

import numpy as np

from benchmarks.deployed import Deployment, Requests, cpu_seconds, report, servers
from benchmarks.load import catalogue_of, publish, ratings_of
from benchmarks.measuring import data_argument
from hybridcf.files import Dataset

N_WORKERS = 1, 2, 4
RATINGS_PER_S = 100_000


def measure(system: Deployment, redis_pid: int, data: Dataset) -> None:
    requests, pids = Requests(data), [*(worker.pid for worker in system.workers), redis_pid]
    publish(system.settings, catalogue_of(data))
    system.rest()
    marks = [list(map(cpu_seconds, pids))]
    publish(system.settings, ratings_of(data), RATINGS_PER_S)
    system.rest()
    marks.append(list(map(cpu_seconds, pids)))
    requests.answers_per_second(system.asker)
    for_ratings, for_requests = 1e6 * np.diff([*marks, list(map(cpu_seconds, pids))], axis=0)
    report(f"Each of {len(system.workers)} workers' CPU", for_ratings[:-1].mean() / len(data), "us/rating")
    report("  for requests", for_requests[:-1].mean() / len(requests.users), "us/request")
    report("  Redis's CPU", for_ratings[-1] / len(data), "us/rating")


def main(arguments: list[str] | None = None) -> None:
    data = data_argument(__doc__, arguments)
    with servers(data) as (stack, settings):
        for n_workers in N_WORKERS:
            with ExitStack() as cleanup:
                own = dataclasses.replace(settings, namespace=f"{settings.namespace}-of-{n_workers}")
                measure(Deployment(stack, own, n_workers, cleanup), stack.redis.pid, data)


if __name__ == "__main__":
    main()
