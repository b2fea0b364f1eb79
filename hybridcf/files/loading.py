"""Reads files into memory."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hybridcf.files.catalogue import Catalogue
from hybridcf.files.dataset import Dataset, Item
from hybridcf.files.options import ReadOptions
from hybridcf.files.ratings import Ratings
from hybridcf.files.reading import Files, Paths, as_paths
from hybridcf.files.report import FileError, Rejection, Report
from hybridcf.files.table import Texts

_USUAL_SCALES = ((0.0, 5.0), (0.0, 10.0), (0.0, 100.0))
# Fewer ratings than this share beyond a usual scale are slips, not a wider scale.
_STRAY_SHARE = 0.01


def load_dataset(paths: Paths, options: ReadOptions | None = None, report: Report | None = None) -> Dataset:
    """Read whatever `hybridcf import` reads. Ratings stay in file order.

    A bad row is an error, unless a `report` is there to take it. Without `options.scale`, the scale is the first of
    0 to 5, 0 to 10 and 0 to 100 that holds the ratings.
    """
    options, report, paths = options or ReadOptions(), report or Report(_refuse), as_paths(paths)
    files = Files(paths, options, report)
    users, items = files.catalogue("users", report), files.catalogue("items", report)
    batches, scale = _ratings_and_scale(files, report)
    data = Dataset(
        name=paths[0].resolve().name,
        user_ids=_shared_strings([batch.user_ids for batch in batches]),
        item_ids=_shared_strings([batch.item_ids for batch in batches]),
        ratings=_values(batches).astype(np.float32),
        times=np.concatenate([np.empty(0), *(batch.times for batch in batches)]),
        users={user_id: entry.attributes or {} for user_id, entry in _entries(users).items()},
        items=_entries(items),
        rating_range=scale,
    )
    for catalogue, side in ((users, "user_ids"), (items, "item_ids")):
        if erased := _erasure_times(catalogue):
            data = data.take(data.times > np.array([erased.get(subject, -np.inf) for subject in getattr(data, side)]))
    return data


def _refuse(rejection: Rejection) -> None:
    raise FileError(f"{rejection}.")


def _ratings_and_scale(files: Files, report: Report) -> tuple[list[Ratings], tuple[float, float]]:
    if files.options.scale:
        return list(files.ratings(report)), files.options.scale
    trial = Report()
    batches = list(files.ratings(trial))
    values = _values(batches)
    scale = files.manifest.rating_range if files.manifest else _scale(values[~np.isnan(values)])
    if trial.n_rejected or ((values < scale[0]) | (values > scale[1])).any():
        # Only the readers can name the lines, so they run again, knowing the scale.
        files.options = replace(files.options, scale=scale)
        return list(files.ratings(report)), scale
    report.notes += trial.notes
    return batches, scale


def _values(batches: list[Ratings]) -> NDArray[np.float64]:
    return np.concatenate([np.empty(0), *(batch.values for batch in batches)])


def _scale(ratings: NDArray[np.float64]) -> tuple[float, float]:
    for low, high in _USUAL_SCALES:
        if ((ratings < low) | (ratings > high)).sum() <= _STRAY_SHARE * len(ratings):
            return low, high
    return min(0.0, float(ratings.min())), max(1.0, float(ratings.max()))


def _shared_strings(columns: list[Texts]) -> NDArray[np.object_]:
    """Every row of one id points at the same string."""
    ids = pa.chunked_array(columns, pa.string()).dictionary_encode().combine_chunks()
    strings: NDArray[np.object_] = np.array(ids.dictionary.to_pylist(), object)[ids.indices.to_numpy()]
    return strings


def _erasure_times(catalogue: Catalogue) -> dict[str, float]:
    return {erasure.id: erasure.time for erasure in sorted(catalogue.erasures, key=lambda erasure: erasure.time)}


def _entries(catalogue: Catalogue) -> dict[str, Item]:
    erased = _erasure_times(catalogue)
    entries: dict[str, Item] = {}
    for change in catalogue.registrations():
        if change.time > erased.get(change.id, -np.inf):
            entry = entries.setdefault(change.id, Item())
            for field in ("title", "attributes", "available"):
                if (value := getattr(change, field)) is not None:
                    setattr(entry, field, value)
    return entries
