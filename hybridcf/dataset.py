"""A whole data set in memory."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hybridcf.messages.event_names import BUILT_IN
from hybridcf.messages.events import Merge
from hybridcf.messages.values import liked_from

Attributes = dict[str, Any]
Mask = NDArray[np.bool_]

_INTEREST = [name for name, event in BUILT_IN.items() if event.meaning == "interest"]
_COLUMNS = ("user_ids", "item_ids", "ratings", "times", "events", "values", "event_ids")


@dataclass(slots=True)
class Item:
    """One catalogue entry. `None` means that the files do not say."""

    title: str | None = None
    attributes: Attributes | None = None
    available: bool | None = None
    embedding: list[float] | None = None
    available_until: float | str | None = None


@dataclass(frozen=True, eq=False)
class Dataset:
    """Ratings and interactions as parallel columns, with the registered users and the catalogue.

    The id columns are object arrays of `str`. Times are Unix seconds, 0 where a file has no dates.
    A row with an event is an interaction, and its rating is NaN. Any other NaN rating is a withdrawal.
    """

    name: str
    user_ids: NDArray[np.object_]
    item_ids: NDArray[np.object_]
    ratings: NDArray[np.float32]
    times: NDArray[np.float64]
    users: dict[str, Attributes] = field(default_factory=dict)
    items: dict[str, Item] = field(default_factory=dict)
    rating_range: tuple[float, float] = (0.0, 5.0)
    # These three are None where all rows are ratings.
    events: NDArray[np.object_] | None = None  # None for a rating
    values: NDArray[np.float64] | None = None  # NaN for none
    event_ids: NDArray[np.object_] | None = None  # None for none
    declared: dict[str, str] = field(default_factory=dict)  # the built-in event that each other one is like
    merges: list[Merge] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.ratings)

    def is_rating(self) -> Mask:
        """Which rows are ratings or withdrawals."""
        return np.ones(len(self), bool) if self.events is None else ~self.events.astype(bool)

    def is_like(self, *built_in: str) -> Mask:
        """Which rows are one of these built-in events, or an event that is declared like one."""
        if self.events is None:
            return np.zeros(len(self), bool)
        names = {*built_in, *(name for name, like in self.declared.items() if like in built_in)}
        return np.fromiter(map(names.__contains__, self.events), bool, len(self))

    def is_interest(self) -> Mask:
        """Which rows are interactions that show interest, from a view to a purchase."""
        return self.is_like(*_INTEREST)

    def is_wanted(self) -> Mask:
        """Which rows are liked ratings, or show interest."""
        return self.is_interest() | (self.ratings >= np.float32(liked_from(self.rating_range)))

    def take(self, rows: slice | NDArray[np.intp] | Mask) -> Dataset:
        """The chosen rows, with the same users and catalogue."""
        chosen = {name: column[rows] for name in _COLUMNS if (column := getattr(self, name)) is not None}
        return replace(self, **chosen)

    def in_time_order(self, seed: int = 0) -> Dataset:
        """Oldest first, with ties shuffled: files often list them by item id, which a model could learn.

        Impressions come last among their ties, because a list that is logged with its click would give the click away.
        """
        shuffled = np.random.default_rng(seed).permutation(len(self))
        return self.take(shuffled[np.lexsort((self.is_like("impression")[shuffled], self.times[shuffled]))])


def n_earlier(keys: NDArray[Any], counts: Mask | None = None) -> NDArray[np.intp]:
    """For each entry, how many before it have the same key. With `counts`, only those that it marks are counted.

    >>> n_earlier(np.array([7, 3, 7, 7])).tolist()
    [0, 0, 1, 2]
    """
    order = np.argsort(keys, kind="stable")
    n_before = np.arange(len(keys)) if counts is None else np.cumsum(counts[order]) - counts[order]
    found = np.empty(len(keys), np.intp)
    found[order] = n_before - n_before[np.searchsorted(keys[order], keys[order])]
    return found
