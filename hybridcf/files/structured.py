"""JSON Lines, JSON arrays and Parquet: formats whose values carry their own types."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hybridcf.files.columns import is_rating_name
from hybridcf.files.delimited import CHUNK_CHARACTERS
from hybridcf.files.options import ReadOptions
from hybridcf.files.report import FileError, Rejection, Report
from hybridcf.files.sources import Source, open_bytes, open_lines
from hybridcf.files.table import Batch, Table

WITHDRAWN = "withdrawn"

_BATCH_ROWS = 65_536
_decode_object = msgspec.json.Decoder(dict[str, Any]).decode


def open_json(source: Source, options: ReadOptions) -> Table:
    """The fields of the first batch of records stand for a header."""
    encoding = options.encoding or "utf-8"
    with open_lines(source, encoding) as lines:
        head = lines.read(4096).lstrip()
    if not head:
        raise FileError(f"{source} is empty.")
    is_array = head.startswith("[")
    batches = partial(_array_batches if is_array else _line_batches, source, options)
    table = Table(str(source), [], batches, "json", "record" if is_array else "line")
    trial = Report()
    table.names.extend(next((list(batch.columns) for batch in batches(table, trial) if len(batch)), []))
    if not table.names:
        raise FileError(f"{trial.examples[0]}." if trial.examples else f"{source} holds no records.")
    return table


def _line_batches(source: Source, options: ReadOptions, table: Table, report: Report) -> Iterator[Batch]:
    with open_lines(source, options.encoding or "utf-8") as lines:
        while True:
            first = lines.n_read + 1
            chunk = lines.read(CHUNK_CHARACTERS)
            if not chunk:
                return
            records, numbers = [], []
            for number, line in enumerate(chunk[:-1].split("\n"), first):
                try:
                    records.append(_decode_object(line))
                    numbers.append(number)
                except (msgspec.DecodeError, RecursionError) as error:
                    if line.strip():
                        report.reject(Rejection(table.file, table.unit, number, f"is not one JSON object ({error})"))
            yield Batch(table, report, np.array(numbers, np.int64), _columns(records, options))


def _array_batches(source: Source, options: ReadOptions, table: Table, report: Report) -> Iterator[Batch]:
    with open_lines(source, options.encoding or "utf-8") as lines:
        text = lines.read(-1)
    try:
        records = msgspec.json.decode(text, type=list[dict[str, Any]])
    except (msgspec.DecodeError, RecursionError) as error:
        raise FileError(f"{source} is neither an array of JSON objects nor one object a line: {error}.") from None
    for start in range(0, len(records), _BATCH_ROWS):
        some = records[start : start + _BATCH_ROWS]
        yield Batch(table, report, start + 1 + np.arange(len(some)), _columns(some, options))


def _columns(records: list[dict[str, Any]], options: ReadOptions) -> dict[str, Any]:
    columns = {name: [record.get(name) for record in records] for name in dict.fromkeys(chain.from_iterable(records))}
    # As in an event, a rating of null is a withdrawal, and a missing one is a mistake.
    for name, values in columns.items():
        if is_rating_name(name, options) and None in values:
            columns[name] = [_Null(WITHDRAWN) if r.get(name, 0) is None else r.get(name) for r in records]
    return columns


class _Null(str):
    """Reads as a withdrawal in a file of ratings, and stays a null in any other."""


def is_null(value: object) -> bool:
    return value is None or type(value) is _Null


def open_parquet(source: Source) -> Table:
    with _parquet(source) as file:
        return Table(str(source), file.schema_arrow.names, partial(_parquet_batches, source), "parquet", "row")


def _parquet_batches(source: Source, table: Table, report: Report) -> Iterator[Batch]:
    n_read = 0
    with _parquet(source) as file:
        for rows in file.iter_batches(_BATCH_ROWS):
            columns = dict(zip(table.names, map(_plain, rows.columns), strict=True))
            yield Batch(table, report, n_read + 1 + np.arange(len(rows)), columns)
            n_read += len(rows)


def _plain(column: Any) -> Any:
    """Maps Parquet's many types onto those of JSON."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_timestamp(column.type) and column.type.tz:
        return column.cast(pa.timestamp(column.type.unit, "UTC"))
    if pa.types.is_decimal(column.type) and column.type.scale:
        return column.cast(pa.string()).cast(pa.float64())
    if pa.types.is_decimal(column.type):
        return [None if value is None else int(value) for value in column.to_pylist()]
    if pa.types.is_map(column.type):
        return column.to_pylist(maps_as_pydicts="lossy")
    if isinstance(column.type, pa.BaseExtensionType):  # such as UUIDs
        return [None if value is None else str(value) for value in column.to_pylist()]
    return column


@contextmanager
def _parquet(source: Source) -> Iterator[Any]:
    with open_bytes(source) as file:
        try:
            yield pq.ParquetFile(file)
        except (pa.ArrowException, UnicodeError) as error:
            raise FileError(f"{source} cannot be read as Parquet: {str(error).splitlines()[0]}") from None
