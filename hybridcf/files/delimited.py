"""CSV, TSV and their relatives."""

import csv
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hybridcf.files.columns import column_name, header_score
from hybridcf.files.options import ReadOptions
from hybridcf.files.report import FileError, Rejection, Report, counted, quoted
from hybridcf.files.sources import Lines, Source, open_lines
from hybridcf.files.table import Batch, Table, mask, rewrite

CHUNK_CHARACTERS = 1 << 21

_SEPARATORS = (",", ";", "\t", "|")
_HEADER_WITHIN_LINES = 50
_LONGEST_CELL = 1 << 24
_PADDING = " \t\n\r\0\xa0\u200b\u3000\ufeff"


@dataclass(frozen=True)
class Dialect:
    """`names` has "" for a column to leave out. `n_skipped` counts the lines down to and including the header."""

    names: tuple[str, ...]
    separator: str
    encoding: str = "utf-8"
    quotes: bool = False
    n_skipped: int = 0


def open_delimited(source: Source, options: ReadOptions, report: Report) -> Table:
    dialect = find_dialect(source, options, report)
    names, batches = [name for name in dialect.names if name], partial(read_batches, source, dialect)
    return Table(str(source), names, batches, "text", may_have_decimal_commas=dialect.separator == ";")


def find_dialect(source: Source, options: ReadOptions, report: Report) -> Dialect:
    """The header is the line, and the separator, that yield the most known column names."""
    encoding = options.encoding or "utf-8"
    with open_lines(source, encoding) as lines:
        head = [lines.read() for _ in range(_HEADER_WITHIN_LINES)]
    if not "".join(head).strip():
        raise FileError(f"{source} is empty.")
    separators = (options.separator,) if options.separator else _SEPARATORS
    candidates = [
        _candidate(head, number, separator, options.quotes)
        for number, line in enumerate(head, 1)
        for separator in separators
        if line.strip()
    ]
    if options.columns:
        names = tuple(map(column_name, options.columns))
        separator = min(candidates, key=lambda candidate: abs(len(candidate[1].names) - len(names)))[1].separator
        return Dialect(_distinct(source, names), separator, encoding, options.quotes)
    number, best = max(candidates, key=lambda c: (header_score(c[1].names, options), len(c[1].names), -c[0]))
    names, separator = best.names, best.separator
    if not header_score(names, options):
        first = next(line for line in head if line.strip())
        raise FileError(
            f"{source} starts with {quoted(first.strip())} and has no header with a known id column. Name it with "
            "--user-column or --item-column or, if there is no header, give --columns user_id,item_id,rating,timestamp."
        )
    if n_above := sum(bool(line.strip(_PADDING + separator)) for line in head[: number - 1]):
        report.notes.append(f"{source}: skipped {counted(n_above, 'line')} above the header on line {number}")
    while not names[-1]:
        names = names[:-1]
    if "" in names:
        report.notes.append(f"{source}: left out {counted(names.count(''), 'column')} without a name")
    return Dialect(_distinct(source, names), separator, encoding, options.quotes, best.n_skipped)


def _candidate(head: list[str], number: int, separator: str, quotes: bool) -> tuple[int, Dialect]:
    """The row that starts on line `number`, read as a header. A quoted name may run over several lines."""
    cells, last = head[number - 1].split(separator), number
    if quotes and len(separator) == 1:
        with suppress(csv.Error, ValueError):
            reader = csv.reader(head[number - 1 :], delimiter=separator, skipinitialspace=True, strict=True)
            cells, last = next(reader), number - 1 + reader.line_num
    return number, Dialect(tuple(map(column_name, cells)), separator, n_skipped=last)


def _distinct(source: Source, names: tuple[str, ...]) -> tuple[str, ...]:
    for name in names:
        if name and names.count(name) > 1:
            raise FileError(f"{source} has two columns named {name}. Rename one.")
    return names


def read_batches(source: Source, dialect: Dialect, table: Table, report: Report) -> Iterator[Batch]:
    with open_lines(source, dialect.encoding) as lines:
        for _ in range(dialect.n_skipped):
            lines.read()
        while True:
            first = lines.n_read + 1
            chunk = lines.read(CHUNK_CHARACTERS)
            if not chunk:
                return
            if dialect.quotes and len(dialect.separator) == 1 and '"' in chunk:
                rows, numbers = _quoted_rows(chunk, lines, first, dialect.separator, table.file)
            else:  # without quotes a line is a row, and Arrow splits it ten times as fast
                rows = pc.split_pattern(pc.split_pattern(pa.array([chunk[:-1]]), "\n").flatten(), dialect.separator)
                numbers = np.arange(first, first + len(rows))
            yield _batch(rows, numbers, dialect, table, report)


def _quoted_rows(chunk: str, lines: Lines, first: int, separator: str, file: str) -> tuple[Any, NDArray[np.int64]]:
    """The rows that start in `chunk`. The last may hold a line break, and go on in `lines`."""
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    own = [line + "\n" for line in chunk[:-1].split("\n")]
    reader = csv.reader(chain(own, iter(lines.read, "")), delimiter=separator, skipinitialspace=True, strict=True)
    rows: list[tuple[str, ...]] = []
    starts = [0]
    try:
        for row in reader:
            rows.append(tuple(row))  # which the garbage collector soon stops tracking
            starts.append(reader.line_num)
            if starts[-1] >= len(own):
                break
    except csv.Error as error:
        raise FileError(
            f"{file}, line {first + starts[-1]}: a quoted cell does not end as it should ({error}). "
            "Mend the quotes, or pass --no-quotes if this file never quotes its cells."
        ) from None
    return pa.array(rows, pa.list_(pa.string())), first + np.array(starts[:-1])


def _batch(rows: Any, numbers: NDArray[np.int64], dialect: Dialect, table: Table, report: Report) -> Batch:
    """Passes over empty rows, and rejects those whose cells do not line up with the columns."""
    cells, edges = rows.flatten(), rows.offsets.to_numpy()
    if table.cells == "text":
        cells = pc.utf8_trim(cells, _PADDING)
        cells = rewrite(cells, ~mask(pc.string_is_ascii(cells)), partial(unicodedata.normalize, "NFC"))
    starts, ends, width = edges[:-1], edges[1:], len(dialect.names)
    n_filled = np.concatenate([[0], np.cumsum(pc.binary_length(cells).to_numpy() > 0)])
    is_empty = n_filled[ends] == n_filled[starts]
    fits = (ends - starts >= width) & (n_filled[ends] == n_filled[np.minimum(starts + width, ends)])
    for row in np.flatnonzero(~fits & ~is_empty):
        reason = f"has {counted(int(ends[row] - starts[row]), 'cell')}, not {width}"
        report.reject(Rejection(table.file, table.unit, int(numbers[row]), reason))
    kept = fits & ~is_empty
    starts = starts[kept]
    columns = {name: cells.take(starts + k) for k, name in enumerate(dialect.names) if name}
    return Batch(table, report, numbers[kept], columns)
