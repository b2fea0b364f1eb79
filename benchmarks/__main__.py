"""Runs the benchmarks one after another, each in a process of its own.

python -m benchmarks [DATA ...] [--papers DATA ...] [--only NAME ...]
"""

import argparse
import subprocess
import sys

LARGE = "10000000"


def runs(data: list[str], papers_data: list[str]) -> dict[str, list[str]]:
    """By name: a module and its arguments."""
    return {
        "service": ["service", *data],
        "large-service": ["service", "--generated", LARGE],
        "sources": ["sources", *data],
        "scaling": ["scaling", *data],
        "cluster": ["cluster", *data],
        "http": ["over_http", *data],
        "idle": ["idle"],
        "peers": ["peers", *data],
        "papers": ["papers", *papers_data],
        "engine": ["engine"],
        "rules": ["rules"],
        "many": ["many"],
        "tricks": ["tricks", *data],
        "memory": ["memory"],
        "sleep-quality": ["sleep_quality", *data],
        "client": ["client"],
        "files": ["files"],
        "quality": ["quality", *data],
    }


def main() -> None:
    parser, names = argparse.ArgumentParser(description=__doc__), list(runs([], []))
    parser.add_argument("data", nargs="*", help="the files of one data set; without them, a generated one")
    parser.add_argument("--papers", nargs="+", default=[], help="the same for the papers' small set, MovieLens 100K")
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    options = parser.parse_args()
    for name in options.only:
        module, *arguments = runs(options.data, options.papers)[name]
        print(f"\n== {name}", flush=True)
        subprocess.run([sys.executable, "-m", f"benchmarks.{module}", *arguments], check=True)


if __name__ == "__main__":
    main()
