"""Runs the benchmarks one after another, each in a process of its own.

python -m benchmarks [DATA] [--only NAME ...]
"""

import argparse
import subprocess
import sys

TAKES_DATA = {
    "service": True,
    "peers": True,
    "quality": True,
    "papers": True,
    "engine": False,
    "client": False,
    "files": False,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="*", help="the files of one data set; without them, a generated one")
    parser.add_argument("--only", nargs="+", choices=TAKES_DATA, default=TAKES_DATA)
    options = parser.parse_args()
    for name in options.only:
        print(f"\n== {name}", flush=True)
        subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *options.data * TAKES_DATA[name]], check=True)


if __name__ == "__main__":
    main()
