"""Frames of users or of items as checked events, and many users' lists as the columns of a frame.

A frame is a table of pandas, polars or Arrow, a dict of columns, or a list of dicts. None of those libraries is
imported. Refusals show values, so they are for callers and not for logs.
"""

import time
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any, NotRequired, TypedDict

from hybridcf.errors import InvalidEventError
from hybridcf.messages import columns
from hybridcf.messages.answers import EntryList, ScoredItem
from hybridcf.messages.events import EntityChange, ItemEvent, Rules, Side, UserEvent, check_change
from hybridcf.messages.values import clean_attributes, clean_update, with_python_times

Row = Mapping[str, Any]

_EVENT_TYPES: dict[Side, type[UserEvent | ItemEvent]] = {"user": UserEvent, "item": ItemEvent}
# Beside the id and the timestamp, these columns are fields of the event. Every other column is an attribute.
_FIELDS: dict[Side, tuple[str, ...]] = {
    "user": (),
    "item": ("title", "available", "available_until", "embedding", "update"),
}


class ListColumns(TypedDict):
    """Many users' lists, with a row for each entry. The best entry of a list has rank 1."""

    user_id: list[Any]
    rank: list[int]
    item_id: list[str]
    score: list[float]
    title: list[str | None]
    variant: NotRequired[list[str | None]]  # These two come with a placement.
    tracking: NotRequired[list[str | None]]


def events(side: Side, frame: Any, update: bool = False) -> list[UserEvent | ItemEvent]:
    """A checked event for each row, ready to be encoded. If one row is bad, the error names it.

    With `update`, an item's row sets or removes only the attributes that it names.

    >>> (event,) = events("item", {"item_id": [7], "title": ["Heat"], "year": [1995], "sequel": [None]})
    >>> event.item_id, event.title, event.attributes
    ('7', 'Heat', {'year': 1995})
    """
    return [event for event, _ in _checked(side, frame, update)]


def changes(side: Side, frame: Any, update: bool = False) -> list[EntityChange]:
    """What the frame's `events` change in an engine, if they arrive now."""
    return [change for _, change in _checked(side, frame, update)]


def list_columns(user_ids: Iterable[Any], lists: Iterable[EntryList[ScoredItem]]) -> ListColumns:
    """Each user's list as columns. The ids of users stay as they were given, so that they join with their source."""
    table = ListColumns(user_id=[], rank=[], item_id=[], score=[], title=[])
    for user_id, entries in zip(user_ids, lists, strict=True):
        table["user_id"] += [user_id] * len(entries)
        table["rank"] += range(1, len(entries) + 1)
        table["item_id"] += [entry.item_id for entry in entries]
        table["score"] += [entry.score for entry in entries]
        table["title"] += [entry.title for entry in entries]
        if entries.tracking is not None:
            table.setdefault("variant", []).extend([entries.variant] * len(entries))
            table.setdefault("tracking", []).extend([entries.tracking] * len(entries))
    return table


def _checked(side: Side, frame: Any, update: bool) -> Iterator[tuple[UserEvent | ItemEvent, EntityChange]]:
    now, rules = time.time(), Rules(columns.ANY_SCALE)
    for number, row in enumerate(_rows(frame, f"{side}_id")):
        try:
            if (event := _event(side, row, update)) is not None:
                yield event, rules.admit(side, check_change(event, now, now))
        except InvalidEventError as error:
            raise InvalidEventError(f"row {number}: {error}", error.code) from None


def _rows(frame: Any, id_name: str) -> Iterable[Any]:
    if isinstance(frame, list | tuple | Iterator):
        return frame
    if id_name in getattr(getattr(frame, "index", None), "names", ()):  # pandas often holds the ids as its index.
        frame = frame.reset_index(id_name, drop=id_name in frame)
    names = frame if isinstance(frame, Mapping) else getattr(frame, "column_names", getattr(frame, "columns", None))
    if names is None:
        kinds = "a table of pandas, polars or Arrow, a dict of columns or a list of dicts"
        raise InvalidEventError(f"a frame must be {kinds}, not {type(frame).__name__}")
    if len(set(names)) < len(names):
        raise InvalidEventError("two of the frame's columns have the same name")
    if id_name not in names:
        raise InvalidEventError(f"the frame needs a column {id_name}, and has {list(names)[:20]}", "missing_field")
    by_name = {name: _cells(name, frame[name], id_name) for name in names}
    columns.check_lengths(*by_name.values())
    return (dict(zip(by_name, cells, strict=True)) for cells in zip(*by_name.values(), strict=True))


def _cells(name: str, column: Any, id_name: str) -> list[Any]:
    """Ids and times are checked by the column, where a gap is refused and a time without a zone is UTC."""
    if name == id_name:
        return columns.ids(column, name)
    return columns.entries(columns.timestamps(column, None) if name == "timestamp" else column, name)


def _event(side: Side, row: Row, update: bool) -> UserEvent | ItemEvent | None:
    """The row's event, or None if it has only gaps to say about an item."""
    if not isinstance(row, Mapping):
        raise InvalidEventError(f"a row must be a dict, not {type(row).__name__}")
    cells = {name: _plain(cell) for name, cell in row.items() if name != "timestamp"}
    entity_id = columns.one_id(cells.pop(f"{side}_id", None), f"{side}_id")
    fields = {name: cells.pop(name) for name in _FIELDS[side] if name in cells}
    # A frame without attributes leaves those that an item has.
    if cells and update:
        fields["update"] = _nested(fields, "update") | _nested(cells, "attributes") | cells
    elif cells or side == "user":
        nested = _nested(cells, "attributes")
        fields["attributes"] = clean_attributes(
            nested | {name: cell for name, cell in cells.items() if cell is not None}
        )
    if "update" in fields:
        fields["update"] = clean_update(_nested(fields, "update")) or None
    if fields and all(value is None for value in fields.values()):
        return None
    if not isinstance(fields.get("available"), bool | None):
        raise InvalidEventError("available must be true or false")
    if "embedding" in fields:
        fields["embedding"] = columns.embedding(fields["embedding"])
    moment = None if row.get("timestamp") is None else columns.timestamp(row["timestamp"])
    return _EVENT_TYPES[side](entity_id, timestamp=moment, **fields)


def _nested(cells: dict[str, Any], column: str) -> dict[str, Any]:
    """Take out a cell that holds attributes by name."""
    nested = cells.pop(column, None) or {}
    if isinstance(nested, list) and all(isinstance(pair, list) and len(pair) == 2 for pair in nested):
        nested = {str(name): value for name, value in nested}  # Arrow gives a map as pairs.
    if not isinstance(nested, Mapping):
        raise InvalidEventError(f"{column} must be a dict, not {type(nested).__name__}")
    return dict(nested)


def _plain(cell: Any) -> Any:
    """A cell in the types that JSON has. A gap is None, and a date is RFC 3339 text."""
    if type(cell) in (str, int, bool):
        return cell
    if columns.is_gap(cell):
        return None
    if isinstance(cell, Mapping):
        return {name: _plain(entry) for name, entry in cell.items()}
    if isinstance(cell, list | tuple):
        # An embedding has thousands of floats, which need no call each.
        return [entry if type(entry) is float and entry == entry else _plain(entry) for entry in cell]
    if isinstance(cell, datetime):
        return (cell if cell.tzinfo else cell.replace(tzinfo=UTC)).isoformat()
    if isinstance(cell, date):
        return cell.isoformat()
    if isinstance(cell, Decimal):
        return float(cell)
    return _plain(with_python_times(cell).tolist()) if hasattr(cell, "tolist") else cell
