"""Measures what a worker costs while it holds nothing and is asked nothing.

python -m benchmarks.idle
"""

import time
from contextlib import ExitStack

import psutil

from benchmarks.deployed import Deployment, report, servers
from benchmarks.measuring import generated

SETTLE_S, WATCH_S = 8, 20


def main() -> None:
    with servers(generated(1000)) as (stack, settings), ExitStack() as cleanup:
        worker = psutil.Process(Deployment(stack, settings, 1, cleanup).workers[0].pid)
        time.sleep(SETTLE_S)
        report("An idle worker's CPU", worker.cpu_percent(WATCH_S), "% of a core")
        report("  its resident memory", worker.memory_info().rss / 1e6, "MB")


if __name__ == "__main__":
    main()
