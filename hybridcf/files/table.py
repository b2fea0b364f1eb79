"""A file of any format as named columns, read in batches."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hybridcf.files.report import FileError, Rejection, Report, quoted

Mask = NDArray[np.bool_]
Texts = Any  # an Arrow array of strings without nulls: an absent value is ""

# Above this a float no longer holds every whole number, so it cannot stand for an id.
_EXACT_FLOATS_BELOW = 2**53


@dataclass(frozen=True)
class Table:
    """`cells` says what a cell holds: text to interpret, text that `export` escaped, or a value with a type."""

    file: str
    names: list[str]
    batches: Callable[["Table", Report], Iterator["Batch"]]
    cells: Literal["text", "exported", "json", "parquet"]
    unit: str = "line"
    may_have_decimal_commas: bool = False  # as files with semicolons do, so that 1.234 may be a whole number


@dataclass
class Batch:
    """Some rows of a table. `numbers` are their places in the file, and `ok` marks those not yet rejected."""

    table: Table
    report: Report
    numbers: NDArray[np.int64]
    columns: dict[str, Any]  # Arrow arrays, or lists of JSON values
    ok: Mask = field(init=False)

    def __post_init__(self) -> None:
        self.ok = np.ones(len(self.numbers), bool)

    def __len__(self) -> int:
        return len(self.numbers)

    def values(self, name: str | None) -> list[Any]:
        column = self.columns.get(name or "", [None] * len(self))
        if isinstance(column, list):
            return column
        with self._converting(name):
            return list((column.cast(pa.string()) if pa.types.is_temporal(column.type) else column).to_pylist())

    def text(self, name: str | None) -> Texts:
        """A column as text, whatever type the file gives it."""
        column = self.columns.get(name or "")
        if column is None:
            return pa.repeat("", len(self))
        if isinstance(column, list) and set(map(type, column)) <= {int, float}:
            with suppress(OverflowError, pa.ArrowInvalid):  # integers too large for Arrow go the slow way
                column = pa.array(column)
        if isinstance(column, list) or pa.types.is_nested(column.type):
            return pa.array([v if type(v) is str else _as_text(v) for v in self.values(name)], pa.string())
        if pa.types.is_floating(column.type):
            floats = column.to_numpy(zero_copy_only=False)
            is_whole = (np.abs(floats) < 2 ** (np.finfo(floats.dtype).nmant + 1)) & (floats == np.floor(floats))
            whole = pa.array(np.where(is_whole, floats, 0).astype(np.int64)).cast(pa.string())
            column = pc.if_else(is_whole, whole, column.cast(pa.string()))
        with self._converting(name):
            return column.cast(pa.string()).fill_null("")

    @contextmanager
    def _converting(self, name: str | None) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OverflowError, ValueError) as error:
            raise FileError(f"{self.table.file}: {name} holds neither text, numbers nor dates ({error}).") from None

    def reject_row(self, row: int, reason: str) -> None:
        if self.ok[row]:
            self.ok[row] = False
            self.report.reject(Rejection(self.table.file, self.table.unit, int(self.numbers[row]), reason))

    def reject(self, rows: Mask, name: str, problem: str) -> None:
        """Reject `rows` because of their cell in column `name`."""
        rows = rows & self.ok
        if rows.any():
            for row, cell in zip(np.flatnonzero(rows).tolist(), self.text(name).filter(rows).to_pylist(), strict=True):
                self.reject_row(row, f"{name} {quoted(cell)} {problem}" if cell else f"{name} is empty")

    def stop_at(self, rows: Mask, name: str, problem: str) -> None:
        """Raise for the first of `rows`, if any: the file is ambiguous, and `problem` says what settles it."""
        rows = rows & self.ok
        if rows.any():
            row = int(rows.argmax())
            place = f"{self.table.file}, {self.table.unit} {self.numbers[row]}"
            raise FileError(f"{place}: {name} {quoted(self.text(name)[row].as_py())} {problem}")


def _as_text(value: object) -> str:
    if isinstance(value, float) and abs(value) < _EXACT_FLOATS_BELOW and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value)


def mask(booleans: Any) -> Mask:
    result: Mask = booleans.fill_null(False).to_numpy(zero_copy_only=False)
    return result


def matches(texts: Texts, pattern: str) -> Mask:
    return mask(pc.match_substring_regex(texts, f"^(?:{pattern})$"))


def rewrite(texts: Texts, rows: Mask, change: Callable[[str], str]) -> Texts:
    """Apply `change`, in Python, to the few `rows` that need it."""
    if not rows.any():
        return texts
    distinct = texts.filter(rows).dictionary_encode()
    changed = pa.array([change(text) for text in distinct.dictionary.to_pylist()], pa.string())
    return pc.replace_with_mask(texts, pa.array(rows), changed.take(distinct.indices))
