"""What many people want at the moment."""

import numpy as np

from hybridcf.answering.rankers.base import SumOfParts
from hybridcf.kernels.compile import Bools, Doubles, Indices, kernel
from hybridcf.messages.values import liked_from
from hybridcf.state.lists import Lists
from hybridcf.state.state import State
from hybridcf.state.trend import LONG, RECENT, WINDOWS

_MOST_PASSED_OVER = 4096  # of one item's entries that are from accounts that flood


class Trending(SumOfParts):
    """How many people wanted an item in the latest 2,048 events and, for less, in the latest 16,384."""

    _LONG_WEIGHT = 0.05
    PRIOR = _LONG_WEIGHT / 2

    def __init__(self, state: State) -> None:
        self._state, self._counts = state, state.timeline.trend.counts(len(state.items)).counts

    def promising(self, allowed: Bools) -> Indices:
        return np.flatnonzero(allowed & (self._counts[: len(allowed), LONG] > 0)).astype(np.int32)

    def parts(self, entities: Indices) -> dict[str, Doubles]:
        state = self._state
        by_item, liked = state.timeline.by_item.lists, liked_from(state.taste_range)
        is_against, floods = state.kinds.table.is_against, state.timeline.floods
        recent, long = _admirers(entities, by_item, self._counts, liked, is_against, floods)
        return {"trending_liked": recent, "trending_long": self._LONG_WEIGHT * long}


@kernel
def _admirers(
    items: Indices, by_item: Lists, counts: Indices, liked_from: float, is_against: Bools, floods: Bools
) -> tuple[Doubles, Doubles]:
    """How many different users wanted each item, within the RECENT window and within the LONG one.

    The windows leave out accounts that flood, but the lists do not. Events too far behind theirs count as a user each.
    """
    recent, long = np.zeros(len(items)), np.zeros(len(items))
    met = np.empty(2 * WINDOWS[LONG], np.int32)  # Its start is a hash table of users, with open addressing.
    for k, item in enumerate(items):
        place, size = by_item.start[item] + by_item.length[item], counts[item, LONG]
        last_place = max(by_item.start[item], place - size - _MOST_PASSED_OVER)
        n_slots, n_read = 2 * size, 0
        met[:n_slots] = -1
        while n_read < size and place > last_place:
            place -= 1
            user = by_item.other[place]
            if floods[user]:
                continue
            slot = user * 40_503 % n_slots
            while met[slot] != user and met[slot] >= 0:
                slot = (slot + 1) % n_slots
            if met[slot] < 0 and by_item.value[place] >= liked_from and not is_against[by_item.kind[place]]:
                met[slot] = user
                long[k] += 1
                recent[k] += n_read < counts[item, RECENT]
            n_read += 1
        long[k] += size - n_read
        recent[k] += max(0, counts[item, RECENT] - n_read)
    return recent, long
