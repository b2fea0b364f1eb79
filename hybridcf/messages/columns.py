"""Checks what Python callers give: single values, and columns as lists, NumPy, pandas, polars or Arrow.

None of those libraries is imported, so that the client loads none. A column of numbers comes back as a list, or as a
NumPy array if it was not a list. Only None in a list means "no value": a gap in a table is refused, because it would
withdraw a rating or give an old one today's date. Refusals show the value, so they are for callers and not for logs.
"""

import math
import reprlib
import time
from collections.abc import Callable, Iterable, Mapping, Sized
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from numbers import Real
from typing import Any, cast

from hybridcf.errors import InvalidEventError
from hybridcf.messages.embeddings import pack_embedding, unpack_embedding
from hybridcf.messages.limits import MAX_INTERACTION_VALUE, MAX_TRACKING_CHARACTERS
from hybridcf.messages.values import (
    MILLISECONDS_FROM,
    as_sent,
    check_rating,
    event_time,
    exact_text,
    id_text,
    unix_seconds,
    with_python_times,
)

Check = Callable[[Any], Any]

ANY_SCALE = (-math.inf, math.inf)
_SCALARS = {str, int, float, bool, type(None)}
_GAP_TYPES = {"NoneType", "NaTType", "NAType"}
_TO_PYTHON = ("tolist", "to_list", "to_pylist", "as_py")
_MICROSECONDS = "datetime64[us]"


def plain(value: Any) -> Any:
    """Turns scalars, columns and other iterables, however deep they stand, into the types that JSON has."""
    if type(value) in _SCALARS:
        return value
    if type(value) is list:
        return [entry if type(entry) in _SCALARS else plain(entry) for entry in value]
    if type(value) is dict or isinstance(value, Mapping):
        return {plain(name): entry if type(entry) in _SCALARS else plain(entry) for name, entry in value.items()}
    if isinstance(value := _to_python(value), date):
        return value.isoformat()
    if isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping):
        return [plain(entry) for entry in value]
    return value


def is_gap(value: Any) -> bool:
    """Whether a table has no value here: None, NaN, or one of pandas' own marks."""
    return type(value).__name__ in _GAP_TYPES or (isinstance(value, float) and math.isnan(value))


def one_id(value: Any, name: str) -> str:
    try:
        return id_text(value, name)
    except InvalidEventError as error:
        raise _refusal(error, value) from None


def rating(value: Any, scale: tuple[float, float] = ANY_SCALE) -> float:
    if isinstance(value, bool) or not isinstance(value, (float, int, Real, Decimal)) or value != value:
        raise _refusal("a rating must be a number, or None to withdraw one", value)
    # A float32 is as near to the end of a scale as it can be, which may be just beyond it.
    number = as_sent(float(value)) if getattr(value, "itemsize", 8) < 8 else float(value)
    check_rating(number, scale)
    return number


def timestamp(value: Any) -> float:
    """A time in any spelling as Unix seconds. NumPy's times have no zone, and count as UTC."""
    try:
        if _kind(value) == "M":
            seconds = float(_epoch_seconds(value))
        elif isinstance(value, datetime) and value.tzinfo is not None:  # msgspec refuses pandas' subclass.
            seconds = value.timestamp()
        else:
            seconds = unix_seconds(value)
    except InvalidEventError as error:
        raise _refusal(error, value) from None
    # A larger number would later be read as milliseconds, and turn the year 9999 into 1978.
    if not abs(seconds) < MILLISECONDS_FROM:
        raise _refusal("timestamp must be a real date, before the year 5000", value)
    return seconds


def end(value: Any) -> Any:
    """A value of `available_until` in a type that JSON has."""
    return timestamp(value) if _kind(value) == "M" else plain(value)


def ids(column: Any, name: str) -> list[str]:
    values = entries(column, name)
    kinds = set(map(type, values))
    if kinds <= {str, int}:  # True and 1.0 would hide behind 1 in a set.
        with suppress(InvalidEventError):
            texts = {value: id_text(value) for value in set(values)}
            return values if kinds == {str} else list(map(texts.__getitem__, values))
    return _each(column, values, name, lambda value: one_id(value, "an id"))


def ratings(column: Any, scale: tuple[float, float] = ANY_SCALE) -> Any:
    """None, which is a withdrawal, stays None."""
    return _numbers(column, "ratings", lambda value: None if value is None else rating(value, scale))


def timestamps(column: Any, missing: float | None, *, of_events: bool = True) -> Any:
    """Unix seconds, with `missing` for None. Events cannot lie far ahead. A table's times without a zone are UTC."""
    times = _numbers(column, "timestamps", lambda value: missing if value is None else timestamp(value))
    if isinstance(times, list):
        if (latest := max(filter(None, times), default=0)) >= MILLISECONDS_FROM:
            times = [each / 1000 if each >= MILLISECONDS_FROM else each for each in times]
            latest = max(times)
    else:
        times = _epoch_seconds(times) if _kind(times) == "M" else times.astype(float)
        times[times >= MILLISECONDS_FROM] /= 1000
        latest = times.max(initial=0)
    if of_events:
        now = time.time()
        event_time(latest, now, now)
    return times


def value(number: Any) -> float:
    """An interaction's value. It is optional, so None and a gap in a table are both NaN."""
    if is_gap(number):
        return math.nan
    if (
        isinstance(number, bool)
        or not isinstance(number, float | int | Real | Decimal)
        or abs(cast(float, number)) > MAX_INTERACTION_VALUE
    ):
        raise _refusal(f"a value must be a number of up to {MAX_INTERACTION_VALUE:g}", number)
    return float(number)


def values(column: Any) -> list[float]:
    return [_check_row(number, row, "values", value) for row, number in enumerate(entries(column, "values"))]


def tracking(text: Any) -> str | None:
    if text is not None and not (isinstance(text, str) and len(text) <= MAX_TRACKING_CHARACTERS):
        raise _refusal(f"tracking must be text of up to {MAX_TRACKING_CHARACTERS:,} characters", text)
    return None if text is None else exact_text(text)


def events(column: Any, size: int, find: Check) -> list[Any]:
    """What `find` makes of each name. One name stands for `size` of them."""
    if isinstance(column, str):
        return [find(column)] * size
    names = entries(column, "events")
    with suppress(InvalidEventError, TypeError):
        return list(map({name: find(name) for name in set(names)}.__getitem__, names))
    return _each(column, names, "events", find)


def event_ids(column: Any) -> list[str | None]:
    """An event id is optional, so None and a gap in a table are both None."""

    def check(event_id: Any) -> str | None:
        return None if is_gap(event_id) else one_id(event_id, "an event id")

    return [_check_row(each, row, "event_ids", check) for row, each in enumerate(entries(column, "event_ids"))]


def entries(column: Any, name: str) -> list[Any]:
    """A column's values, unchecked. A gap is None, NaN or pandas' own mark."""
    if type(column) is list:
        return column
    n_dimensions = len(getattr(column, "shape", [0]))
    if n_dimensions != 1 or isinstance(column, str | bytes | Mapping) or not isinstance(column, Iterable):
        raise _refusal(f"{name} must be a list or a column", column)
    values = _to_python(column)
    return values if type(values) is list else list(values)


def embedding(numbers: Any) -> list[float] | None:
    """An embedding from a list or an array, as the plain numbers that an item event carries."""
    return None if numbers is None else unpack_embedding(pack_embedding(entries(numbers, "embedding")))


def check_lengths(*columns: Sized) -> None:
    if len({len(column) for column in columns}) > 1:
        raise InvalidEventError(f"the columns differ in length: {', '.join(str(len(column)) for column in columns)}")


def _numbers(column: Any, name: str, check: Check) -> Any:
    """Where every value is a number, only the extremes are checked, and the values come back unconverted."""
    if (array := _numeric_array(column)) is not None:
        # NumPy gives the place of a NaN or a NaT as that of both extremes.
        for row in (array.argmin(), array.argmax()) if len(array) else ():
            _check_row(array[row], row, name, check)
        return array
    values = entries(column, name)
    if values and set(map(type, values)) <= {int, float}:
        with suppress(InvalidEventError, OverflowError):
            check(min(values))
            check(max(values))
            if not math.isnan(sum(values)):
                return values
    return _each(column, values, name, check)


def _numeric_array(column: Any) -> Any:
    """The column as NumPy's numbers or times, or None if it cannot be trusted to be one."""
    # NumPy's form of a masked array, or of Arrow's dictionary with nulls, has values in the gaps.
    n_nulls = getattr(column, "null_count", 0)
    if not hasattr(column, "__array__") or hasattr(column, "filled") or (n_nulls() if callable(n_nulls) else n_nulls):
        return None
    array = column.__array__(_MICROSECONDS) if _kind(column) == "M" else column.__array__()
    return array if array.ndim == 1 and _kind(array) in "iufM" else None


def _each(column: Any, values: list[Any], name: str, check: Check) -> list[Any]:
    if hasattr(column, "to_numpy") or hasattr(column, "filled"):
        # A gap changes the type of the values around it, so it is named before they are.
        for row, value in enumerate(values):
            if is_gap(value):
                raise _refusal(f"{name}[{row}] is a gap: a table's column must have a value in every row", value)
    return [_check_row(value, row, name, check) for row, value in enumerate(values)]


def _check_row(value: Any, row: int, name: str, check: Check) -> Any:
    try:
        return check(value)
    except (InvalidEventError, OverflowError) as error:
        raise _restated(error, f"{name}[{row}]: {error}") from None


def _refusal(rule: object, value: Any) -> InvalidEventError:
    shown = reprlib.repr(value) if isinstance(value, str | Iterable) else repr(value)
    return _restated(rule, f"{rule}, not {' '.join(shown.split())} ({type(value).__name__})")


def _restated(cause: object, reason: str) -> InvalidEventError:
    return InvalidEventError(reason, cause.code) if isinstance(cause, InvalidEventError) else InvalidEventError(reason)


def _to_python(value: Any) -> Any:
    for method in _TO_PYTHON:
        if hasattr(value, method):
            return getattr(with_python_times(value), method)()
    return value


def _kind(value: Any) -> str:
    """NumPy's letter for the type: i, u and f are numbers, and M is a time."""
    return getattr(getattr(value, "dtype", None), "kind", "?")


def _epoch_seconds(times: Any) -> Any:
    return times.astype(_MICROSECONDS).astype("int64") / 1e6
