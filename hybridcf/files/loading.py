"""Reads files into memory."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hybridcf.dataset import Dataset, Item
from hybridcf.files.activity import Batch, read_activity
from hybridcf.files.catalogue import Catalogue
from hybridcf.files.interactions import InteractionBatch, optional_strings
from hybridcf.files.options import ReadOptions
from hybridcf.files.reading import Files, Paths
from hybridcf.files.report import FileError, Rejection, Report
from hybridcf.files.rows import shared_strings
from hybridcf.files.values.ratings import RatingBatch
from hybridcf.messages.event_names import EventNames

_USUAL_SCALES = ((0.0, 5.0), (0.0, 10.0), (0.0, 100.0))
# Fewer ratings than this share beyond a usual scale are slips, not a wider scale.
_STRAY_SHARE = 0.01


def load_dataset(paths: Paths, options: ReadOptions | None = None, report: Report | None = None) -> Dataset:
    """Read whatever `hybridcf import` reads. Ratings stay in file order, and so do interactions.

    A bad row is an error, unless a `report` is there to take it. Without `options.scale`, the scale is the first of
    0 to 5, 0 to 10 and 0 to 100 that holds the ratings.
    """
    report = report or Report(_refuse)
    files = Files(paths, options or ReadOptions(), report)
    if files.manifest:
        files.options = replace(files.options, events={**files.options.events, **files.manifest.events})
    users = Catalogue("user", files.inputs("users"), report)
    items = Catalogue("item", files.inputs("items"), report)
    batches, scale = _batches_and_scale(files, report)
    data = Dataset(
        name=files.paths[0].resolve().name,
        user_ids=shared_strings([batch.user_ids for batch in batches]),
        item_ids=shared_strings([batch.item_ids for batch in batches]),
        ratings=_ratings(batches).astype(np.float32),
        times=np.concatenate([np.empty(0), *(batch.times for batch in batches)]),
        users={user_id: entry.attributes or {} for user_id, entry in _entries(users).items()},
        items=_entries(items),
        rating_range=scale,
        declared=EventNames(files.options.events).declared,
        merges=users.merges,
    )
    if any(isinstance(batch, InteractionBatch) for batch in batches):
        data = _with_interactions(data, batches)
    for catalogue, side in ((users, "user_ids"), (items, "item_ids")):
        if erased := catalogue.erased_at:
            data = data.take(data.times > np.array([erased.get(subject, -np.inf) for subject in getattr(data, side)]))
    return data


def _refuse(rejection: Rejection) -> None:
    raise FileError(f"{rejection}.", *rejection.remedies)


def _batches_and_scale(files: Files, report: Report) -> tuple[list[Batch], tuple[float, float]]:
    if files.options.scale:
        return list(read_activity(files.inputs("activity"), report)), files.options.scale
    trial = Report()
    batches = list(read_activity(files.inputs("activity"), trial))
    values = _ratings(batches)
    scale = files.manifest.rating_range if files.manifest else _scale(values[~np.isnan(values)])
    if trial.n_rejected or ((values < scale[0]) | (values > scale[1])).any():
        # Only the readers can name the lines, so they run again, knowing the scale.
        files.options = replace(files.options, scale=scale)
        return list(read_activity(files.inputs("activity"), report)), scale
    report.notes += trial.notes
    return batches, scale


def _ratings(batches: list[Batch]) -> NDArray[np.float64]:
    return _values_of(RatingBatch, batches)


def _values_of(kind: type[Batch], batches: list[Batch]) -> NDArray[np.float64]:
    """The batches' values end to end, with NaN in the rows of the other kind."""
    parts = (batch.values if isinstance(batch, kind) else np.full(len(batch.times), np.nan) for batch in batches)
    return np.concatenate([np.empty(0), *parts])


def _with_interactions(data: Dataset, batches: list[Batch]) -> Dataset:
    def column(name: str) -> NDArray[np.object_]:
        return optional_strings([getattr(batch, name, pa.repeat("", len(batch.times))) for batch in batches])

    values = _values_of(InteractionBatch, batches)
    return replace(data, events=column("events"), values=values, event_ids=column("event_ids"))


def _scale(ratings: NDArray[np.float64]) -> tuple[float, float]:
    for low, high in _USUAL_SCALES:
        if ((ratings < low) | (ratings > high)).sum() <= _STRAY_SHARE * len(ratings):
            return low, high
    return min(0.0, float(ratings.min())), max(1.0, float(ratings.max()))


def _entries(catalogue: Catalogue) -> dict[str, Item]:
    erased = catalogue.erased_at
    unerased = {
        subject: {name: value for name, (time, value) in fields.items() if time > erased.get(subject, -np.inf)}
        for subject, fields in catalogue.fields.items()
    }
    for subject, updated in catalogue.updates.items():
        sent_whole_at, _ = catalogue.fields[subject].get("attributes", (-np.inf, None))
        for name, (time, value) in updated.items():
            if time >= sent_whole_at and time > erased.get(subject, -np.inf):
                attributes = unerased[subject].setdefault("attributes", {})
                attributes[name] = value
                if value is None:
                    del attributes[name]
    return {subject: Item(**fields) for subject, fields in unerased.items() if fields}
