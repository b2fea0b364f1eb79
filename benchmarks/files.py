"""Times reading, `import`, `export` and `evaluate`, each beside a baseline from the same run.

python -m benchmarks.files [--ratings N ...]
"""

import argparse
import csv
import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from benchmarks.measuring import generated, seconds
from hybridcf.files import Dataset, load_dataset
from worker.cli.connection import connect
from worker.cli.display import table
from worker.local import LocalKafka, LocalRedis, LocalWorker, free_port
from worker.local.stack import as_environment
from worker.settings import Settings

N_CASES = 3000  # as `evaluate` has by default

Row = tuple[str, float, str, float]


def command(settings: Settings, *arguments: object) -> float:
    line = [sys.executable, "-m", "worker", *map(str, arguments)]
    return seconds(
        partial(subprocess.run, line, env=os.environ | as_environment(settings), check=True, capture_output=True)
    )


def write_files(data: Dataset, folder: Path) -> None:
    ratings = pa.table(
        {
            "user_id": data.user_ids,
            "item_id": data.item_ids,
            "rating": data.ratings,
            "timestamp": data.times.astype(int),
        }
    )
    dated = ratings.set_column(3, "timestamp", ratings["timestamp"].cast(pa.timestamp("s", "UTC")))
    pyarrow.csv.write_csv(ratings, folder / "plain.csv", pyarrow.csv.WriteOptions(quoting_style="none"))
    pyarrow.csv.write_csv(dated, folder / "quoted-iso.csv")
    pyarrow.parquet.write_table(dated, folder / "ratings.parquet")
    with open(folder / "ratings.jsonl", "w") as file:
        file.writelines(json.dumps(row) + "\n" for batch in ratings.to_batches(10_000) for row in batch.to_pylist())
    with open(folder / "items.jsonl", "w") as file:
        for item_id, item in data.items.items():
            print(json.dumps({"item_id": item_id, "title": item.title, "attributes": item.attributes}), file=file)


def plain_loop(path: Path) -> None:
    """What a script would do with the standard library, with no checks."""
    with open(path, newline="") as file:
        rows = csv.reader(file)
        next(rows)
        _ = [(user, item, float(rating), float(moment)) for user, item, rating, moment in rows]


def json_loop(path: Path) -> None:
    with open(path) as file:
        _ = [tuple(json.loads(line).values()) for line in file]


def measure(n_ratings: int, folder: Path, kafka: LocalKafka, redis: LocalRedis) -> list[Row]:
    data = generated(n_ratings)
    write_files(data, folder)
    paths = folder / "plain.csv", folder / "items.jsonl"
    over_csv = "a plain loop over plain.csv", seconds(partial(plain_loop, paths[0]))
    over_json = "a loop of json.loads", seconds(partial(json_loop, folder / "ratings.jsonl"))
    baselines = {
        "plain.csv": over_csv,
        "quoted-iso.csv": over_csv,
        "ratings.parquet": over_csv,
        "ratings.jsonl": over_json,
    }
    rows: list[Row] = [
        (f"load_dataset {name}", seconds(partial(load_dataset, folder / name)), *baseline)
        for name, baseline in baselines.items()
    ]

    def system(name: str) -> Settings:
        own = f"{name}-{n_ratings}"
        return Settings(kafka=kafka.address, redis=redis.url, namespace=own, http_port=free_port(), tune_interval_s=0)

    settings = system("client")
    with LocalWorker(folder / "client", settings), connect(settings, 60) as client:
        client.status()
        through_client = seconds(partial(client.rate_many, data.user_ids, data.item_ids, data.ratings, data.times))
        through_client += seconds(client.wait_until_served)
    settings = system("import")
    with LocalWorker(folder / "import", settings):
        importing = command(settings, "import", *paths)
    rows.append(("import, until served", importing, "Client.rate_many from memory, until served", through_client))
    worker = LocalWorker(folder / "import", settings)
    restart = seconds(worker.start)
    worker.stop()
    rows.append(("export", command(settings, "export", folder / "export"), "a worker's restart", restart))
    evaluating = command(settings, "evaluate", *paths, "--out", folder / "evaluation", "--cases", N_CASES)
    rows.append(("evaluate, three models", evaluating, "import, until served", importing))
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ratings", type=int, nargs="+", default=[10_000, 1_000_000])
    sizes = parser.parse_args().ratings
    with (
        tempfile.TemporaryDirectory() as name,
        LocalKafka(Path(name, "k")) as kafka,
        LocalRedis(Path(name, "r")) as redis,
    ):
        for n_ratings in sizes:
            (folder := Path(name, str(n_ratings))).mkdir()
            lines = [
                [work, f"{own:.3g} s", f"{own / other:.2f}", f"{baseline} ({other:.3g} s)"]
                for work, own, baseline, other in measure(n_ratings, folder, kafka, redis)
            ]
            print(table([[f"{n_ratings:,} generated ratings", "Time", "Ratio", "To"], *lines]), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
