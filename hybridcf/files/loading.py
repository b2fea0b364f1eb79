"""Reads the MovieLens and MovieTweetings layouts into memory."""

import json
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from hybridcf.files.dataset import Attributes, Dataset, Item

_GENRES = (
    "unknown Action Adventure Animation Children's Comedy Crime Documentary Drama Fantasy "
    "Film-Noir Horror Musical Mystery Romance Sci-Fi Thriller War Western"
)
_IN_FOLDERS = ("u.data", "u.user", "u.item", "ratings.dat", "users.dat", "movies.dat")


def _rows(path: Path, separator: str, encoding: str = "latin-1") -> list[list[str]]:
    return [line.split(separator) for line in path.read_text(encoding).split("\n") if line]


def _film(title: str, genres: list[str]) -> Item:
    year = re.search(r"\((\d{4})\)", title)
    return Item(title, {"genre": genres} | ({"year": int(year[1])} if year else {}))


def load_dataset(paths: str | Path | Iterable[str | Path]) -> Dataset:
    """Read files and folders; ratings stay in file order, and item files are joined by id."""
    given = [Path(paths)] if isinstance(paths, str | Path) else [Path(path) for path in paths]
    files = [f for p in given for f in ([p / n for n in _IN_FOLDERS if (p / n).exists()] if p.is_dir() else [p])]
    rows: list[list[str]] = []
    users: dict[str, Attributes] = {}
    items: dict[str, Item] = {}
    for file in sorted(files, key=lambda file: file.suffix == ".jsonl"):
        if file.name == "u.user":
            users |= {r[0]: {"age": int(r[1]), "gender": r[2], "occupation": r[3]} for r in _rows(file, "|")}
        elif file.name == "users.dat":
            users |= {r[0]: {"age": int(r[2]), "gender": r[1], "occupation": r[3]} for r in _rows(file, "::")}
        elif file.name == "u.item":
            for r in _rows(file, "|"):
                items[r[0]] = _film(r[1], [g for g, flag in zip(_GENRES.split(), r[5:], strict=True) if flag == "1"])
        elif file.name == "movies.dat":
            for r in _rows(file, "::", "latin-1" if file.with_name("users.dat").exists() else "utf-8"):
                items[r[0]] = _film(r[1], r[2].split("|") if r[2] else [])
        elif file.suffix == ".jsonl":
            for fields in map(json.loads, file.read_bytes().splitlines()):
                item = items.setdefault(fields.pop("item_id"), Item())
                item.attributes = (item.attributes or {}) | fields
        else:
            rows += _rows(file, "::" if file.suffix == ".dat" else "\t")
    columns = np.array(rows, dtype=object).reshape(-1, 4).T
    ratings = columns[2].astype(np.float32)
    scale = (0.0, 10.0 if ratings.max(initial=0) > 5 else 5.0)
    return Dataset(given[0].name, columns[0], columns[1], ratings, columns[3].astype(np.float64), users, items, scale)
