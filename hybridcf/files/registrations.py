"""Reads the rows of a file of users or of items as registrations, merges and erasures."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import compress
from typing import Any

import msgspec
import pyarrow.compute as pc

from hybridcf.errors import InvalidEventError
from hybridcf.files.events import change_records
from hybridcf.files.options import ReadOptions
from hybridcf.files.report import FileError, Remedy, Report, counted
from hybridcf.files.roles import (
    Input,
    Roles,
    candidates,
    is_among,
    key,
    late_field,
    needed_column,
    optional_column,
    untyped,
)
from hybridcf.files.rows import DataFile, Rows, Texts, as_text, matches
from hybridcf.files.values.attributes import BOOLEANS, read_attribute
from hybridcf.files.values.cells import NO_VALUE, plain_spaces, read_ids
from hybridcf.files.values.dates import DateReader
from hybridcf.files.values.embeddings import read_embeddings
from hybridcf.files.values.lists import is_named_list
from hybridcf.messages.events import Erasure, Merge, Registration, Side
from hybridcf.messages.values import check_title, clean_attributes, clean_update, id_text

LEAVE_OUT = Remedy("ignore", ("NAME",), "to leave a column out")

# What product feeds and WooCommerce call the stock, and their words for it. What can be ordered is available.
_STOCK_NAME = re.compile(r"(g:)?availability|stock.?status|in.stock\?", re.IGNORECASE)
_ON_SALE = "instock limitedavailability preorder presale backorder onbackorder availablefororder onlineonly instoreonly"
_STOCK = dict.fromkeys(_ON_SALE.split(), True) | dict.fromkeys(("outofstock", "soldout", "discontinued"), False)
_FLAGS = {**_STOCK, **BOOLEANS, **dict.fromkeys("1yt", True), **dict.fromkeys("0nf", False), "": None, "null": None}


def find_roles(side: Side, file: DataFile, options: ReadOptions) -> Roles:
    own = optional_column(file, side, options)
    # Beside `id`, a column such as `product` or `customer` is a name, and `sku` is a second way to tell items apart.
    is_sure = own and (key(own).endswith("id") or is_among(own, [getattr(options, f"{side}_column") or ""]))
    if own and not is_sure and candidates("id", file.names, options):
        raise FileError(f"{file.path}: id or {own} could be the {side} column.", Remedy(f"{side}_column"))
    roles: Roles = {"id": own or optional_column(file, "id", options) or needed_column(file, side, options)}
    of_users = ["merge"] if file.cells in ("json", "exported") else []
    of_items = ["title", "available", "available_until", "deleted", "embedding"]
    of_items += ["update"] if file.cells in ("json", "exported") else []
    others = of_items if side == "item" else of_users
    roles |= {role: optional_column(file, role, options) for role in ("changed", "attributes", *others)}
    # Only an event erases, in an event's own spelling. In a table, even one that is saved as JSON, `deleted` hides an
    # item and is an attribute of a user.
    if roles["id"] == f"{side}_id":
        roles["erased"] = late_field(file, "deleted", options)
    return roles


def read_changes(side: Side, source: Input, report: Report) -> Iterator[Registration | Erasure | Merge]:
    file, roles, options = source
    # A column's type depends on all of its cells.
    rows = file.all_rows(report, lambda name: not is_among(name, options.ignore) and "__index_level_" not in name)
    id_name = roles["id"] or ""
    ids = read_ids(rows, id_name, options).to_pylist()
    for row, subject in enumerate(ids if file.cells == "text" else ()):
        if len(subject) <= 2 * len(id_name) and is_among(subject, [id_name]):
            rows.reject_row(row, "repeats the header")
    stock_name = _stock_column(rows, options) if side == "item" else None
    options = replace(options, update=options.update and side == "item")
    attributes = _attributes(rows, roles, replace(options, text=(*options.text, stock_name)) if stock_name else options)
    updates = list(nested_attributes(rows, roles.get("update")))
    ends = DateReader(roles.get("available_until"), options).read_ends(rows)
    titles = _titles(rows, roles.get("title"))
    times = DateReader(roles["changed"], options).read(rows).tolist()
    available, deleted, erased = (_flags(rows, roles.get(role)) for role in ("available", "deleted", "erased"))
    _note_weak_erasures(side, source, rows, erased, times, report)
    in_stock = _flags(rows, stock_name)
    embeddings = list(read_embeddings(rows, roles.get("embedding")))
    visitors = rows.values(roles.get("merge"))
    for row in compress(range(len(rows)), rows.ok):
        is_hidden = deleted[row] or False in (available[row], in_stock[row])
        is_available = False if is_hidden else available[row] or in_stock[row]
        whole, update = attributes[row], updates[row]
        if options.update:
            whole, update = None, (update or {}) | (whole or {})
        fields = {"attributes": whole, "title": titles[row], "available": is_available}
        try:
            update = update and clean_update(update)
            change = Registration.of(ids[row], times[row], embeddings[row], update, ends[row], **fields)
            if erased[row]:
                yield Erasure(ids[row], times[row])
                continue
            if visitors[row] is not None:
                yield Merge(ids[row], times[row], id_text(visitors[row], "merge"))
            if (options.update or update is not None) and not change.given():
                continue  # An update that names nothing must not be taken for an item without attributes.
            if visitors[row] is None or change.attributes is not None:
                yield checked(side, change)
        except InvalidEventError as error:
            rows.reject_row(row, str(error), LEAVE_OUT)


def _note_weak_erasures(
    side: Side, source: Input, rows: Rows, erased: list[bool | None], times: list[float], report: Report
) -> None:
    """Say so where `"deleted": true` does less than whoever wrote it may expect."""
    file, roles, _ = source
    if n_undated := sum(not time for time in compress(times, erased)):
        report.notes.append(
            f"{file.path}: {counted(n_undated, 'erasure')} without a date WILL LEAVE ALL THAT HAS A DATE, "
            "live events included. To erase that too, import the file with --as-of now"
        )
    if file.cells == "json" and not roles.get("erased") and any(cell is True for cell in rows.values("deleted")):
        report.notes.append(f'{file.path}: "deleted": true erases no {side} here, since the id is not named {side}_id')


def checked(side: Side, change: Registration) -> Registration:
    """Makes the worker's own checks, so that no worker refuses what an import has taken."""
    check_title(change.title or "")
    if change.attributes is not None or not change.given():
        change.attributes = clean_attributes(change.attributes or {})
    if change.attributes is not None or change.update:
        change_records(side, change)
    return change


def nested_attributes(rows: Rows, name: str | None) -> Iterator[dict[str, Any] | None]:
    """Each row's object in the column `attributes` or `update`, if it has one."""
    for row, cell in enumerate(rows.values(name)):
        try:
            is_decoded = cell is None or isinstance(cell, dict)
            yield cell if is_decoded else msgspec.json.decode(cell or "null", type=dict[str, Any] | None)
        except (msgspec.DecodeError, TypeError, RecursionError):
            rows.reject_row(row, f"{name} is not a JSON object", Remedy("ignore", (name,)))
            yield None


def _attributes(rows: Rows, roles: Roles, options: ReadOptions) -> list[dict[str, Any] | None]:
    """Each row's own columns and its `attributes` object together. None if it says nothing about attributes."""
    nested = list(nested_attributes(rows, roles["attributes"]))
    names = [name for name in rows.columns if name not in roles.values()]
    replaces_all = bool(names) and rows.file.cells != "json"
    # A field of those objects that an option is about is read as if it were a column.
    for name in dict.fromkeys(name for fields in nested for name in fields or ()):
        is_list = options.list_separator and is_named_list(name, options)
        if (is_list or is_among(name, [*options.text, *options.lists, *options.ignore])) and name not in roles.values():
            pairs = zip(nested, rows.values(name), strict=True)
            rows.columns[name] = [fields.pop(name, cell) if fields else cell for fields, cell in pairs]
            names += [] if is_among(name, options.ignore) else [name]
    columns = {untyped(name): read_attribute(rows, name, options) for name in names}
    # In an update, a table's empty cell removes the attribute. A JSON record may just lack the field.
    keeps_gaps = options.update and replaces_all
    flat = (
        {name: cells[row] for name, cells in columns.items() if keeps_gaps or cells[row] is not None}
        for row in range(len(rows))
    )
    return [
        own | (fields or {}) if own or replaces_all or fields is not None else None
        for own, fields in zip(flat, nested, strict=True)
    ]


def _titles(rows: Rows, name: str | None) -> list[Any]:
    if rows.file.cells == "text":
        return [None if title in ("", *NO_VALUE) else plain_spaces(title) for title in rows.text(name).to_pylist()]
    return rows.values(name) if rows.file.cells == "exported" else [as_text(cell) or None for cell in rows.values(name)]


def _stock_column(rows: Rows, options: ReadOptions) -> str | None:
    """The column that says whether an item is in stock. One with no word about stock is only an attribute."""
    for name in filter(_STOCK_NAME.fullmatch, rows.columns):
        words = _words(rows, name)
        if not is_among(name, options.text) and (name.endswith("?") or matches(words, "|".join(_STOCK)).any()):
            remedy = Remedy("text", (name,), "to hide no item")
            rows.stop_at(~matches(words, "|".join(_FLAGS)), name, "may be in stock or not.", remedy)
            return name
    return None


def _flags(rows: Rows, name: str | None) -> list[bool | None]:
    words = _words(rows, name)
    rows.reject(~matches(words, "|".join(_FLAGS)), name or "", "is neither true nor false")
    return list(map(_FLAGS.get, words.to_pylist()))


def _words(rows: Rows, name: str | None) -> Texts:
    """A column in the form in which `_FLAGS` holds its words."""
    return pc.replace_substring_regex(pc.utf8_lower(rows.text(name)), r"^https?://schema\.org/|[_ ]|\b-|\.0$|^\\n$", "")
