"""The files of `hybridcf export`: CSV that is safe to open in a spreadsheet, and that reads back exactly.

A spreadsheet runs a cell that starts with = + - or @, and rewrites what looks like a number or a date. So any id or
title that is not plainly a word or a small whole number is written as an apostrophe and the inside of a JSON string.
"""

import os
import re
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, get_args

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hybridcf.files.delimited import Dialect, read_batches
from hybridcf.files.events import number_texts
from hybridcf.files.ratings import Ratings
from hybridcf.files.report import FileError, Report
from hybridcf.files.sources import EXPORT_MANIFEST, Source, beside, open_bytes, open_lines
from hybridcf.files.structured import WITHDRAWN
from hybridcf.files.table import Batch, Table, Texts, mask, rewrite
from hybridcf.messages.events import MARK_BYTES, Registration, RestoredMark, Side
from hybridcf.messages.rounds import Weights

FORMAT = 1
RATINGS, USERS, ITEMS, ERASURES = "ratings.csv", "users.csv", "items.csv", "erasures.csv"
# Marks a file as escaped, even when it has been parted from its manifest.
TIME_COLUMN = "hybridcf_timestamp"
_HEADERS = {
    RATINGS: ("user_id", "item_id", "rating", TIME_COLUMN),
    USERS: ("user_id", "attributes", TIME_COLUMN),
    ITEMS: ("item_id", "title", "attributes", "available", TIME_COLUMN),
    ERASURES: ("side", "mark", TIME_COLUMN),
}
_ESCAPED_COLUMNS = ("user_id", "item_id", "title", "mark")
_MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_PLAIN = re.compile(
    rf"0|[1-9][0-9]{{0,10}}|(?!(true|false|({_MONTH})[a-z]*[-/., ]*\d[-/., \d]*)$)[^\W\d].*(?<!\s)", re.IGNORECASE
)
# Where the separator is set to a semicolon, what follows one starts a cell.
_HIDDEN_FORMULA = re.compile(r""";(?=[\s"\\]*[-=+@])""")


class Manifest(msgspec.Struct):
    """Written last, so a folder that has one is complete. `rows` counts those of each file."""

    format: int
    rating_range: tuple[float, float]
    rows: dict[str, int]
    weights: dict[str, Weights] = {}  # by model, of those that have been tuned


def escape(text: str) -> str:
    """
    >>> escape("Heat"), escape("42"), escape("007"), escape("=1+1")
    ('Heat', '42', "'007", "'=1+1")
    """
    if _PLAIN.fullmatch(text) and text.isprintable() and not _HIDDEN_FORMULA.search(text):
        return text
    return "'" + _json(text)[1:-1]


def unescape(cell: str) -> str:
    return msgspec.json.decode(f'"{cell[1:]}"', type=str) if cell.startswith("'") else cell


def _json(value: object) -> str:
    return _HIDDEN_FORMULA.sub(r"\\u003b", msgspec.json.encode(value).decode())


def _cell(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if '"' in text or "," in text else text


def write_export(
    folder: Path,
    rating_range: tuple[float, float],
    ratings: Iterable[Ratings],
    users: Iterable[Registration],
    items: Iterable[Registration],
    marks: Iterable[tuple[Side, RestoredMark]],
    weights: dict[str, Weights] | None = None,
) -> Manifest:
    def write(name: str, chunks: Iterable[list[str]]) -> int:
        n_rows = 0
        # The byte-order mark is how Excel knows that a CSV file is UTF-8.
        with open(folder / name, "w", encoding="utf-8-sig", newline="", opener=_private) as file:
            _write_lines(file, [",".join(_HEADERS[name])])
            for lines in chunks:
                n_rows += _write_lines(file, lines)
        return n_rows

    rows = {
        RATINGS: write(RATINGS, map(_rating_lines, ratings)),
        USERS: write(USERS, ([_line(escape(user.id), _json(user.attributes), time=user.time)] for user in users)),
        ITEMS: write(ITEMS, ([_item_line(item)] for item in items)),
        ERASURES: write(ERASURES, ([_line(side, escape(m.mark.hex()), time=m.time)] for side, m in marks)),
    }
    manifest = Manifest(FORMAT, rating_range, rows, weights or {})
    (folder / EXPORT_MANIFEST).write_bytes(msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")
    return manifest


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _write_lines(file: IO[str], lines: list[str]) -> int:
    if lines:
        file.write("\n".join(lines) + "\n")
    return len(lines)


def _line(*cells: str, time: float) -> str:
    return ",".join([*map(_cell, cells), repr(time).removesuffix(".0")])


def _item_line(item: Registration) -> str:
    title = "" if item.title is None else escape(item.title)
    attributes, available = ("" if value is None else _json(value) for value in (item.attributes, item.available))
    return _line(escape(item.id), title, attributes, available, time=item.time)


def _rating_lines(ratings: Ratings) -> list[str]:
    everywhere = np.ones(len(ratings), bool)
    ids = (rewrite(c, everywhere, lambda text: _cell(escape(text))) for c in (ratings.user_ids, ratings.item_ids))
    numbers = number_texts(ratings.values, WITHDRAWN), number_texts(ratings.times, "")
    return list(pc.binary_join_element_wise(*ids, *numbers, ",").to_pylist())


def manifest_of(source: Source) -> Manifest | None:
    """The manifest of the export that `source` belongs to, if it belongs to one."""
    path = beside(source, EXPORT_MANIFEST)
    if source.name not in _HEADERS or not path.is_file():
        return None
    for name in _HEADERS:
        if not beside(source, name).is_file():
            raise FileError(f"{name} is missing from the export in {source.parent}. Copy the whole folder.")
    with open_bytes(path) as file:
        try:
            content = file.read()
            if msgspec.json.decode(content, type=dict[str, object]).get("format") != FORMAT:
                raise FileError(f"{path} is in another format than {FORMAT}. Import it with the release that wrote it.")
            return msgspec.json.decode(content, type=Manifest)
        except (msgspec.DecodeError, UnicodeError) as error:
            raise FileError(f"{path} is damaged ({error}). Export again.") from None


def open_exported(source: Source, manifest: Manifest) -> Table:
    names = _HEADERS[source.name]
    with open_lines(source, "utf-8") as lines:
        if lines.read().strip() != ",".join(names):
            raise FileError(f"{source} has been saved in another layout since the export. Export again.")
    batches = partial(_batches, source, manifest.rows.get(source.name, 0))
    return Table(str(source), [*names[:-1], "timestamp"], batches, "exported")


def _batches(source: Source, n_exported: int, table: Table, report: Report) -> Iterator[Batch]:
    n_rows = 0
    for batch in read_batches(source, Dialect(tuple(table.names), ",", quotes=True, n_skipped=1), table, report):
        n_rows += len(batch)
        for name in batch.columns.keys() & _ESCAPED_COLUMNS:
            cells = batch.columns[name]
            try:
                texts: Texts = rewrite(cells, mask(pc.starts_with(cells, "'")), unescape)
            except msgspec.DecodeError:
                raise FileError(f"{source} has a {name} with a damaged escape after its apostrophe.") from None
            batch.columns[name] = pc.if_else(pc.equal(cells, ""), pa.scalar(None, pa.string()), texts)
        yield batch
    if n_rows != n_exported:
        raise FileError(
            f"{source} has {n_rows:,} whole rows, but {n_exported:,} were exported. Copy it again or, if you "
            f"changed it on purpose, correct the count in {EXPORT_MANIFEST}."
        )


def read_marks(table: Table, report: Report) -> Iterator[tuple[Side, RestoredMark]]:
    for batch in table.batches(table, report):
        for row, (side, mark, time) in enumerate(zip(*map(batch.values, table.names), strict=True)):
            try:
                restored = RestoredMark(bytes.fromhex(mark or ""), msgspec.json.decode(time, type=float))
            except (ValueError, msgspec.DecodeError):
                restored = None
            if restored is None or len(restored.mark) != MARK_BYTES or side not in get_args(Side):
                raise FileError(f"{table.file}, line {batch.numbers[row]}: this is no erasure mark. Export again.")
            yield side, restored
