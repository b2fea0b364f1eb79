"""Reads files of users and of items, and joins them by id."""

import math
from collections.abc import Iterator
from dataclasses import astuple
from typing import Any, NoReturn

import msgspec

from hybridcf.errors import InvalidEventError
from hybridcf.files.attributes import BOOLEANS, typed_cells
from hybridcf.files.cells import NO_VALUE, plain_spaces, read_ids
from hybridcf.files.columns import Columns, is_among
from hybridcf.files.dates import DateReader
from hybridcf.files.options import ReadOptions
from hybridcf.files.report import FileError, Report, counted, quoted
from hybridcf.files.structured import is_null
from hybridcf.files.table import Batch, Table
from hybridcf.messages.encoding import encode
from hybridcf.messages.events import Erasure, Registration
from hybridcf.messages.limits import MAX_MESSAGE_BYTES
from hybridcf.messages.values import check_title, clean_attributes

_FLAGS = BOOLEANS | {"1": True, "0": False, "y": True, "n": False, "t": True, "f": False}
_TYPE_NAMES = {str: "text", bool: "yes or no", int: "number", float: "number", list: "list"}
# With more repeats than this for each id, a file is likelier to hold ratings under names that we do not know.
_USUAL_REPEATS = 0.25
# Leaves room for the title, the id and the time.
_MAX_ATTRIBUTE_BYTES = MAX_MESSAGE_BYTES - 32 * 1024


class Catalogue:
    """The users, or the items, of one import.

    Within a file the newest row for an id stands, field by field, as it would on the topic. Across files the
    attributes are joined, and the later file wins where two give the same one.
    """

    def __init__(self) -> None:
        self.n_rows = 0
        self.erasures: list[Erasure] = []
        self._fields: dict[str, dict[str, tuple[float, Any]]] = {}  # by id, then by field: its time and value

    def __len__(self) -> int:
        return len(self._fields)

    def read(self, table: Table, columns: Columns, options: ReadOptions, report: Report) -> None:
        own: dict[str, dict[str, tuple[float, Any]]] = {}
        types: dict[str, type] = {}
        n_repeats = 0
        for change in _changes(table, columns, options, report):
            self.n_rows += 1
            if isinstance(change, Erasure):
                self.erasures.append(change)
                continue
            fields = own.setdefault(change.id, {})
            given = {"attributes": change.attributes, "title": change.title, "available": change.available}
            given = {name: value for name, value in given.items() if value is not None}
            n_repeats += not fields.keys().isdisjoint(given)
            for name, value in given.items():
                if name not in fields or change.time >= fields[name][0]:
                    fields[name] = change.time, value
            if change.attributes and not change.attributes.keys() <= types.keys():
                types = {name: type(value) for name, value in change.attributes.items()} | types
        is_events = table.cells == "exported" or columns.attributes in table.names
        if n_repeats > max(2, _USUAL_REPEATS * len(own)) and not is_events and not options.kind:
            raise FileError(
                f"{table.file}: {n_repeats:,} rows repeat an earlier {columns.user or columns.item}. If these are "
                "ratings, name their columns with --user-column, --item-column and --rating-column. To keep only the "
                f"newest row of each id, pass --kind {columns.kind}."
            )
        for subject, fields in own.items():
            joined = self._fields.setdefault(subject, {})
            if "attributes" in fields and "attributes" in joined:
                (time, attributes), (earlier_time, earlier) = fields["attributes"], joined["attributes"]
                fields["attributes"] = max(time, earlier_time), earlier | attributes
            joined |= fields
        facts = [counted(len(own), columns.kind.removesuffix("s"))]
        if types:
            facts.append(", ".join(f"{name} ({_TYPE_NAMES[types[name]]})" for name in sorted(types)))
        if n_repeats:
            facts.append(f"{counted(n_repeats, 'row')} with a repeated id (the newest stands)")
        report.notes.append(f"{table.file}: {'; '.join(facts)}")

    def registrations(self) -> Iterator[Registration]:
        """One for each id and time, because an item's fields may date from different times."""
        for subject, fields in self._fields.items():
            for moment in sorted({time for time, _ in fields.values()}):
                yield Registration(
                    subject, moment, **{k: value for k, (time, value) in fields.items() if time == moment}
                )


def _changes(table: Table, columns: Columns, options: ReadOptions, report: Report) -> Iterator[Registration | Erasure]:
    id_name = columns.user or columns.item
    assert id_name is not None
    # A column's type depends on all of its cells.
    batches = [batch for batch in table.batches(table, report) if len(batch)]
    ids = [read_ids(batch, id_name, options) for batch in batches]
    if table.cells == "text":
        for batch, batch_ids in zip(batches, ids, strict=True):
            for row, subject in enumerate(batch_ids.to_pylist()):
                if len(subject) <= 2 * len(id_name) and is_among(subject, [id_name]):
                    batch.reject_row(row, "repeats the header")
    # Only an event erases. In a table, `deleted` hides an item and is an attribute of a user.
    erases = table.cells == "json"
    roles = set(astuple(columns)[1:]) - (set() if erases or columns.item else {columns.deleted})
    names = [name for name in dict.fromkeys(name for batch in batches for name in batch.columns) if name not in roles]
    names = [name for name in names if not is_among(name, options.ignore) and not name.startswith("__index_level_")]
    typed = {name: _typed(name, batches, options) for name in names} if table.cells == "text" else {}

    dates = DateReader(columns.time, options)
    for batch, batch_ids in zip(batches, ids, strict=True):
        times = dates.read(batch).tolist()
        attributes = _attribute_rows(batch, names, typed)
        titles = _titles(batch, columns.title)
        nested, available, deleted = map(batch.values, (columns.attributes, columns.available, columns.deleted))
        for row, subject in enumerate(batch_ids.to_pylist()):
            if not batch.ok[row]:
                continue
            try:
                is_deleted = columns.deleted in roles and _flag(deleted[row], "deleted")
                if is_deleted and erases:
                    yield Erasure(subject, times[row])
                    continue
                is_available = False if is_deleted else _flag(available[row], "available")
                yield _checked(
                    Registration(subject, times[row], None, titles[row], is_available),
                    _attributes(attributes[row], nested[row], bool(names) and not erases),
                    is_user=columns.user is not None,
                )
            except InvalidEventError as error:
                batch.reject_row(row, str(error))


def _typed(name: str, batches: list[Batch], options: ReadOptions) -> dict[str, Any]:
    def stop(cell: str, problem: str) -> NoReturn:
        for batch in batches:
            batch.stop_at(batch.text(name).to_numpy(zero_copy_only=False) == cell, name, problem)
        raise AssertionError(cell)

    cells = (cell for batch in batches for cell in batch.text(name).filter(batch.ok).to_pylist())
    return typed_cells(name, cells, options, batches[0].table, stop)


def _attribute_rows(batch: Batch, names: list[str], typed: dict[str, dict[str, Any]]) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = [{} for _ in range(len(batch))]
    for name in names:
        values = map(typed[name].get, batch.values(name)) if typed else batch.values(name)
        for row, value in zip(rows, values, strict=True):
            if not is_null(value) and not (isinstance(value, float) and math.isnan(value)):
                row[name] = value
    return rows


def _titles(batch: Batch, name: str | None) -> list[str | None]:
    if batch.table.cells == "exported":
        return batch.values(name)
    titles = batch.text(name).to_pylist()
    if batch.table.cells == "text":
        titles = ["" if title in NO_VALUE else plain_spaces(title) for title in titles]
    return [title or None for title in titles]


def _attributes(flat: dict[str, Any], nested: Any, has_columns: bool) -> dict[str, Any] | None:
    """A row's own columns and its `attributes` object together. None if it says nothing about attributes."""
    if nested is None or nested == "":
        return flat if flat or has_columns else None
    try:
        return flat | (nested if isinstance(nested, dict) else msgspec.json.decode(nested, type=dict[str, Any]))
    except (msgspec.DecodeError, TypeError, RecursionError):
        raise InvalidEventError("attributes is not a JSON object; --ignore attributes leaves it out") from None


def _flag(value: Any, name: str) -> bool | None:
    if value is None or value == "":
        return None
    if (flag := _FLAGS.get(str(value).lower().removesuffix(".0"))) is None:
        raise InvalidEventError(f"{name} {quoted(value)} is neither true nor false")
    return flag


def _checked(change: Registration, attributes: dict[str, Any] | None, *, is_user: bool) -> Registration:
    """The worker's own checks, made here so that a reason comes with its line."""
    if change.title is not None:
        check_title(change.title)
    if attributes is None and (is_user or (change.title is None and change.available is None)):
        attributes = {}
    if attributes is not None:
        try:
            change.attributes = clean_attributes(attributes)
        except InvalidEventError as error:
            raise InvalidEventError(f"{error}; --ignore NAME leaves a column out") from None
        if len(encode(change.attributes)) > _MAX_ATTRIBUTE_BYTES:
            raise InvalidEventError(f"its attributes take more than {_MAX_ATTRIBUTE_BYTES:,} bytes")
    return change
