"""The files of `hybridcf export`: CSV that is safe to open in a spreadsheet, and that reads back exactly.

A spreadsheet runs a cell that starts with = + - or @, and rewrites what looks like a number or a date. So any id or
title that is not plainly a word or a small whole number is written as an apostrophe and the inside of a JSON string.
"""

import csv
import math
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, get_args

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from hybridcf.changes.interactions import InteractionColumns
from hybridcf.files.delimited import DelimitedFile
from hybridcf.files.events import Checked, change_records
from hybridcf.files.options import ReadOptions
from hybridcf.files.report import FileError, Report
from hybridcf.files.roles import Input
from hybridcf.files.rows import BATCH_ROWS, Rows, as_text, mask, rewrite
from hybridcf.files.sources import EXPORT_MANIFEST, Source, beside, open_bytes, open_text
from hybridcf.files.structured import WITHDRAWN
from hybridcf.files.values.ratings import as_decimals
from hybridcf.messages.dates import end_as_sent
from hybridcf.messages.embeddings import unpack_embedding
from hybridcf.messages.events import MARK_BYTES, Merge, Registration, RestoredMark, Side
from hybridcf.messages.rounds import Weights

FORMAT = 2
RATINGS, USERS, ITEMS, ERASURES = "ratings.csv", "users.csv", "items.csv", "erasures.csv"
INTERACTIONS, MERGES, EMBEDDINGS, UPDATES = "interactions.csv", "merges.csv", "embeddings.csv", "updates.csv"
# Marks a file as escaped, even when it has been parted from its manifest.
TIME_COLUMN = "hybridcf_timestamp"
_HEADERS = {
    RATINGS: ("user_id", "item_id", "rating", TIME_COLUMN),
    INTERACTIONS: ("user_id", "item_id", "event", "value", "event_id", TIME_COLUMN),
    MERGES: ("user_id", "merge", TIME_COLUMN),
    USERS: ("user_id", "attributes", TIME_COLUMN),
    ITEMS: ("item_id", "title", "attributes", "available", TIME_COLUMN),
    EMBEDDINGS: ("item_id", "embedding", TIME_COLUMN),
    UPDATES: ("item_id", "update", "available_until", TIME_COLUMN),
    ERASURES: ("side", "mark", TIME_COLUMN),
}
_FILES_BY_FORMAT = {1: (RATINGS, USERS, ITEMS, ERASURES), FORMAT: tuple(_HEADERS)}
_ESCAPED_COLUMNS = ("user_id", "item_id", "title", "mark", "event", "event_id", "merge")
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
    events: dict[str, str] = {}  # each declared event among the interactions, and the built-in one that it is like


def escape(text: str) -> str:
    """An id or a title as a cell that a spreadsheet leaves alone.

    >>> escape("Heat"), escape("42"), escape("007"), escape("=1+1")
    ('Heat', '42', "'007", "'=1+1")
    """
    if _PLAIN.fullmatch(text) and text.isprintable() and not _HIDDEN_FORMULA.search(text):
        return text
    return "'" + _json(text)[1:-1]


def _unescape(cell: str) -> str:
    return msgspec.json.decode(f'"{cell[1:]}"', type=str)


def _json(value: object) -> str:
    return _HIDDEN_FORMULA.sub(r"\\u003b", msgspec.json.encode(value).decode())


def write_export(
    folder: Path,
    rating_range: tuple[float, float],
    ratings: Sequence[Any],
    users: Iterable[Registration],
    items: Iterable[Registration],
    marks: Iterable[tuple[Side, RestoredMark]],
    weights: dict[str, Weights] | None = None,
    interactions: InteractionColumns | None = None,
    merges: Iterable[Merge] = (),
) -> Manifest:
    """`ratings` is four arrays: the user ids, the item ids, the ratings and the times."""
    items = list(items)
    contents: dict[str, Iterable[Sequence[str]]] = {
        RATINGS: _rating_rows(ratings, rating_range),
        INTERACTIONS: _interaction_rows(interactions) if interactions else (),
        MERGES: ((escape(merge.id), escape(merge.visitor), as_text(merge.time)) for merge in merges),
        USERS: ((escape(user.id), _json(user.attributes), as_text(user.time)) for user in users),
        ITEMS: (_item_row(item) for item in items if (item.title, item.attributes, item.available) != (None,) * 3),
        EMBEDDINGS: (
            (escape(item.id), _json(unpack_embedding(item.embedding)), as_text(item.time))
            for item in items
            if item.embedding is not None
        ),
        UPDATES: (_update_row(item) for item in items if item.update or item.available_until is not None),
        ERASURES: ((side, escape(each.mark.hex()), as_text(each.time)) for side, each in marks),
    }
    manifest = Manifest(FORMAT, rating_range, dict.fromkeys(contents, 0), weights or {})
    if interactions:
        manifest.events = {name: like for name, like in interactions.declared.items() if name in interactions.events}
    for name, rows in contents.items():
        # The byte-order mark is how Excel knows that a CSV file is UTF-8.
        with open(folder / name, "w", encoding="utf-8-sig", newline="", opener=partial(os.open, mode=0o600)) as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(_HEADERS[name])
            for row in rows:
                writer.writerow(row)
                manifest.rows[name] += 1
    (folder / EXPORT_MANIFEST).write_bytes(msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")
    return manifest


def _item_row(item: Registration) -> tuple[str, ...]:
    title = "" if item.title is None else escape(item.title)
    attributes, available = ("" if value is None else _json(value) for value in (item.attributes, item.available))
    return escape(item.id), title, attributes, available, as_text(item.time)


def _update_row(item: Registration) -> tuple[str, ...]:
    end = "" if item.available_until is None else as_text(end_as_sent(item.available_until))
    return escape(item.id), _json(item.update) if item.update else "", end, as_text(item.time)


def _rating_rows(columns: Sequence[Any], scale: tuple[float, float]) -> Iterator[tuple[str, ...]]:
    escape_id = cache(escape)
    for start in range(0, len(columns[0]), BATCH_ROWS):
        users, items, ratings, times = (column[start : start + BATCH_ROWS] for column in columns)
        values = pa.array(as_decimals(ratings, scale), from_pandas=True).cast(pa.string()).fill_null(WITHDRAWN)
        cells = map(escape_id, users), map(escape_id, items), values.to_pylist(), map(as_text, times.tolist())
        yield from zip(*cells, strict=True)


def _interaction_rows(held: InteractionColumns) -> Iterator[tuple[str, ...]]:
    escape_name = cache(escape)
    for start in range(0, len(held.times), BATCH_ROWS):
        part = slice(start, start + BATCH_ROWS)
        names = (map(escape_name, column[part]) for column in (held.user_ids, held.item_ids, held.events))
        values = ("" if math.isnan(value) else as_text(value) for value in held.values[part].tolist())
        event_ids = (escape(event_id) if event_id else "" for event_id in held.event_ids[part])
        yield from zip(*names, values, event_ids, map(as_text, held.times[part].tolist()), strict=True)


def manifest_of(source: Source) -> Manifest | None:
    """The manifest of the export that `source` belongs to, if it belongs to one."""
    path = beside(source, EXPORT_MANIFEST)
    if source.name not in _HEADERS or not path.is_file():
        return None
    with open_bytes(path) as file:
        try:
            content = msgspec.json.decode(file.read(), type=dict[str, object])
            if content.get("format") not in list(_FILES_BY_FORMAT):
                raise FileError(f"{path} is in another format than {FORMAT}. Import it with the release that wrote it.")
            manifest = msgspec.convert(content, Manifest)
        except (msgspec.DecodeError, UnicodeError) as error:
            raise FileError(f"{path} is damaged ({error}). Export again.") from None
    for name in _FILES_BY_FORMAT[manifest.format]:
        if not beside(source, name).is_file():
            raise FileError(f"{name} is missing from the export in {source.parent}. Copy the whole folder.")
    return manifest if source.name in _FILES_BY_FORMAT[manifest.format] else None


class ExportedFile(DelimitedFile):
    cells = "exported"

    def __init__(self, source: Source, manifest: Manifest) -> None:
        header = _HEADERS[source.name]
        super().__init__(source, [*header[:-1], "timestamp"], ReadOptions(escapes="none"), n_skipped=1)
        self._n_exported = manifest.rows.get(source.name, 0)
        with open_text(source, "utf-8-sig") as text:
            if text.readline().strip() != ",".join(header):
                raise FileError(f"{source} has been saved in another layout since the export. Export again.")

    def batches(self, report: Report) -> Iterator[Rows]:
        n_rows = 0
        for rows in super().batches(report):
            n_rows += len(rows)
            for name in rows.columns.keys() & _ESCAPED_COLUMNS:
                cells = rows.columns[name]
                try:
                    texts = rewrite(cells, mask(pc.starts_with(cells, "'")), _unescape)
                except msgspec.DecodeError:
                    raise FileError(f"{self.path} has a {name} with a damaged escape after its apostrophe.") from None
                rows.columns[name] = pc.if_else(pc.equal(cells, ""), pa.scalar(None, pa.string()), texts)
            yield rows
        if n_rows != self._n_exported:
            raise FileError(
                f"{self.path} has {n_rows:,} whole rows, but {self._n_exported:,} were exported. Copy it again or, if "
                f"you changed it on purpose, correct the count in {EXPORT_MANIFEST}."
            )


def check_marks(inputs: list[Input], report: Report, on_progress: Callable[[int], object]) -> Checked:
    records = []
    for file, _, _ in inputs:
        rows = file.all_rows(report, bool)
        for number, side, mark, time in zip(rows.numbers, *map(rows.values, file.names), strict=True):
            is_time = re.fullmatch(r"-?\d+(\.\d+)?(e-\d+)?", time)
            if not (side in get_args(Side) and re.fullmatch(f"[0-9a-f]{{{2 * MARK_BYTES}}}", mark or "") and is_time):
                raise FileError(f"{file.path}, line {number}: this is no erasure mark. Export again.")
            records += change_records(side, RestoredMark(bytes.fromhex(mark), float(time)))
    return Checked({"erasures": len(records)}, lambda: records)
