"""Streams a file of ratings as checked columns."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hybridcf.files.cells import read_ids, read_numbers
from hybridcf.files.columns import Columns
from hybridcf.files.dates import DateReader
from hybridcf.files.options import ReadOptions
from hybridcf.files.report import FileError, Report, counted
from hybridcf.files.structured import WITHDRAWN
from hybridcf.files.table import Batch, Table, Texts, mask

_BATCH_ROWS = 65_536


@dataclass(frozen=True)
class Ratings:
    """Parallel columns. A NaN value is a withdrawal, and times are Unix seconds."""

    user_ids: Texts
    item_ids: Texts
    values: NDArray[np.float32 | np.float64]
    times: NDArray[np.float64]

    def __len__(self) -> int:
        return len(self.values)


def in_batches(
    user_ids: NDArray[np.object_],
    item_ids: NDArray[np.object_],
    values: NDArray[np.float32],
    times: NDArray[np.float64],
) -> Iterator[Ratings]:
    for start in range(0, len(values), _BATCH_ROWS):
        rows = slice(start, start + _BATCH_ROWS)
        users, items = (pa.array(ids[rows], pa.string()) for ids in (user_ids, item_ids))
        yield Ratings(users, items, values[rows], times[rows])


def read_ratings(table: Table, columns: Columns, options: ReadOptions, report: Report) -> Iterator[Ratings]:
    assert columns.user is not None
    assert columns.item is not None
    dates = DateReader(columns.time, options)
    n_taken = n_withdrawn = 0
    for batch in table.batches(table, report):
        users, items = read_ids(batch, columns.user, options), read_ids(batch, columns.item, options)
        values = _read_values(batch, columns.rating, options)
        times = dates.read(batch)
        if batch.ok.any():
            ratings = Ratings(users.filter(batch.ok), items.filter(batch.ok), values[batch.ok], times[batch.ok])
            n_taken += len(ratings)
            n_withdrawn += int(np.isnan(ratings.values).sum())
            yield ratings
    facts = [counted(n_taken - n_withdrawn, "rating")]
    if n_withdrawn:
        facts.append(counted(n_withdrawn, "withdrawal"))
    if dates.n_undated:
        facts.append(f"{dates.n_undated:,} without a date" + ("" if options.as_of else " (kept as the oldest data)"))
    used = (columns.user, columns.item, columns.rating, columns.time)
    if unused := [name for name in table.names if name not in used]:
        facts.append(f"did not use {', '.join(unused)}")
    report.notes.append(f"{table.file}: {'; '.join(facts)}")


def _read_values(batch: Batch, name: str | None, options: ReadOptions) -> NDArray[np.float64]:
    low, high = options.scale or (-np.finfo(np.float32).max, np.finfo(np.float32).max)
    off_scale = f"is off the scale of {low:g} to {high:g}"
    if name is None:
        assert options.rating is not None
        if not low <= options.rating <= high:
            raise FileError(f"--rating {options.rating:g} {off_scale}.")
        return np.full(len(batch), options.rating)
    texts = batch.text(name)
    values = read_numbers(texts)
    if np.isnan(values).any():
        batch.reject(np.isnan(values) & ~mask(pc.equal(texts, WITHDRAWN)), name, "is not a number")
    is_off = (values < low) | (values > high)
    if not options.skip_off_scale:
        batch.stop_at(
            is_off,
            name,
            f"{off_scale}. Set HYBRIDCF_RATING_MIN and HYBRIDCF_RATING_MAX to the file's scale (a running system "
            "takes them from its workers), or pass --skip-off-scale to reject such rows.",
        )
    batch.reject(is_off, name, off_scale)
    return values
