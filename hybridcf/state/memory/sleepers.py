"""What memory keeps of the users who sleep: how many they are, and their part in each item's counts."""

from collections import defaultdict
from collections.abc import Mapping

import msgspec
import numpy as np

from hybridcf.kernels.compile import Doubles, Indices
from hybridcf.state.erasures import NEVER
from hybridcf.state.growth import grown

# Beside these, a column has the name of a part of a user's record, or is one of `of_kind`.
ENTRIES = "entries"  # in all parts together
RATING_TOTAL = "rating total"  # of the part `ratings`
TIMELINE, TIMELINE_TOTAL, TIMELINE_RATING_TOTAL, USERS = "timeline", "total", "timeline's rating total", "users"
# These three hold times. An erasure masks the entries up to the second, and has taken those up to the third out of
# the counts.
LATEST, MASKED_UNTIL, UNCOUNTED_UNTIL = _TIMES = "latest", "masked until", "uncounted until"


def of_kind(kind: int) -> str:
    """The column that counts the timelines' events of this kind."""
    return f"kind {kind}"


class Census(msgspec.Struct):
    n_ids: int = 0
    n_present: int = 0  # as `State.present` had it when each fell asleep
    # The first rises whenever records may hold something that is erased or forgotten, and the second follows it.
    n_purges_due: int = 0
    n_purges_done: int = 0


class Sleepers:
    def __init__(self) -> None:
        self.census: Census | None = None  # None until someone has slept
        self.totals: defaultdict[str, float] = defaultdict(float)  # by column, over all items
        self._columns: dict[str, Doubles] = {}  # each by item, in an order that every worker shares
        self._n_items = 0

    @property
    def has_any(self) -> bool:
        return self.census is not None and self.census.n_ids != 0

    @property
    def n_bytes(self) -> int:
        return 8 * self._n_items * len(self._columns)

    def hold_items(self, n_items: int) -> None:
        self._n_items = n_items
        self._columns = {name: grown(column, n_items, _empty(name)) for name, column in self._columns.items()}

    def column(self, name: str) -> Doubles:
        if name not in self._columns:
            new = grown(np.zeros(0), self._n_items, _empty(name))
            self._columns = dict(sorted((self._columns | {name: new}).items()))
        return self._columns[name]

    def count(self, name: str, items: Indices, amounts: Doubles | float) -> None:
        """Add to a column. An item may come more than once."""
        if len(items):
            amounts = np.full(len(items), amounts, np.float64)
            np.add.at(self.column(name), items, amounts)
            self.totals[name] += amounts.sum()

    def of_item(self, item: int) -> dict[str, float]:
        """Each column that holds something for this item."""
        return {
            name: value
            for name, column in self._columns.items()
            if (value := column.item(item)) != (NEVER if name in _TIMES else 0)
        }

    def restore(self, item: int, held: Mapping[str, float]) -> None:
        for name, value in held.items():
            self.column(name)[item] = value
            self.totals[name] += 0 if name in _TIMES else value

    def uncount(self, items: Indices) -> None:
        """Take all sleepers' events of these distinct items out of the counts."""
        for name in self._columns.keys() - _TIMES:
            self.count(name, items, -self._columns[name][items])
        self.column(LATEST)[items] = NEVER

    def clear(self, items: Indices) -> None:
        """Forget items that are out of the counts, so that others can take their slots."""
        for name, column in self._columns.items():
            column[items] = _empty(name)


def _empty(name: str) -> float:
    return NEVER if name in _TIMES else 0.0
