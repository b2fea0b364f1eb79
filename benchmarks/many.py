"""How much faster `recommend_many` is than a loop of `recommend` that fills the same columns.

python -m benchmarks.many [--users N]
"""

import argparse
import os
import time
from collections.abc import Callable

from benchmarks.measuring import engine_with
from hybridcf.generated import generate
from hybridcf.messages.frames import list_columns
from worker.cli.display import table

RATINGS_A_USER = 10
NOW = 2e9


def timed(work: Callable[[], object]) -> tuple[object, list[float]]:
    """The result, and the seconds on the clock, of this process's CPU and of its children's."""
    started, before = time.perf_counter(), os.times()
    result = work()
    ended, after = time.perf_counter(), os.times()
    own = after.user + after.system - before.user - before.system
    children = after.children_user + after.children_system - before.children_user - before.children_system
    return result, [ended - started, own, children]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--users", type=int, default=100_000)
    n_users = parser.parse_args().users
    data = generate(n_users, max(400, n_users // 20), RATINGS_A_USER * n_users)
    engine, users = engine_with(data, len(data)), list(data.users)
    looped, of_loop = timed(lambda: list_columns(users, (engine.recommend(user, timestamp=NOW) for user in users)))
    at_once, of_many = timed(lambda: engine.recommend_many(users, timestamp=NOW))
    assert at_once == looped
    ways = {"A loop of recommend": of_loop, "recommend_many": of_many}
    rows = [[name, *(f"{each:.1f}" for each in seconds)] for name, seconds in ways.items()]
    print(table([[f"Seconds for {len(users):,} users", "On the clock", "Own CPU", "Children's CPU"], *rows]))
    print(f"{of_loop[0] / of_many[0]:.2f} times as fast, with {os.cpu_count()} cores")


if __name__ == "__main__":
    main()
