"""What goes into the same basket, or the same visit, as some items."""

import math
from typing import NamedTuple

import numpy as np

from hybridcf.answering.rankers.base import SumOfParts
from hybridcf.kernels.compile import Bools, Doubles, Indices, Longs, kernel
from hybridcf.kernels.top_k import best_positive
from hybridcf.similarity.baskets import Reach, companions
from hybridcf.state.interactions import VISIT_SECONDS
from hybridcf.state.lists import Lists
from hybridcf.state.lookups import places_of
from hybridcf.state.state import State
from hybridcf.text.likeness import text_likeness

_REACH = Reach(events=20_000, baskets=300, places=40)
_VISIT_WEIGHT = 0.05
_TELLING_LIFT = 5.0  # What comes with an item this many times as often as with any other counts half.
_THIN_BELOW = 20  # An item with fewer events borrows from those that are most like it.
_N_LENDERS, _BORROWED_WEIGHT = 5, 0.02
_N_RELATED, _RELATED_WEIGHT = 30, 0.002
_HABITS_CHECKED, _HABIT_EVENTS, _HABIT_PLACES = 60, 30, 200  # items, events of each, and places back from each event
# As a habit rises from the first to the second, so the share of its score that an item keeps falls.
_HABITUAL, _KEPT_IF_HABITUAL = (0.4, 0.7), (1.0, 0.15)


class Companionship(NamedTuple):
    """Both are by item."""

    shares: Doubles  # its mean weight in the baskets of one item
    n_times: Longs  # how often it was in them


def companionship(state: State, item: int, counts: Bools) -> Companionship:
    """What is in the item's latest baskets, which are made of the events whose kind `counts`."""
    others, weights = companions(item, state.timeline.by_user.lists, state.timeline.by_item.lists, counts, _REACH)
    shares = np.bincount(others, weights, len(state.items)).astype(np.float64, copy=False)
    return Companionship(shares, np.bincount(others, minlength=len(shares)))


class Together(SumOfParts):
    """How much more often than by chance an item shares a basket with the given ones and, for much less, a visit.

    Where those are too few to tell, the visits of items that are like them stand in, and last of all those items.
    """

    def __init__(self, state: State, items: list[int]) -> None:
        self._state = state
        names = "same_basket", "same_visit", "with_similar_items", "text"
        self._parts = {name: np.zeros(len(state.items)) for name in names}
        table = state.kinds.table
        for item in items:
            self._add("same_basket", 1 / len(items), item, table.in_basket)
            self._add("same_visit", _VISIT_WEIGHT / len(items), item, ~table.is_against)
            if state.timeline.counts("item")[item] < _THIN_BELOW:
                self._borrow(item, 1 / len(items), max(_N_LENDERS // len(items), 1))
        self._discount_habits()

    def promising(self, allowed: Bools) -> Indices:
        return np.flatnonzero(allowed & (sum(self._parts.values()) > 0)).astype(np.int32)

    def parts(self, entities: Indices) -> dict[str, Doubles]:
        return {name: part[entities] for name, part in self._parts.items()}

    def has_evidence(self, entities: Indices) -> Bools:
        return self._parts["same_visit"][entities] > 0

    def _add(self, part: str, weight: float, item: int, counts: Bools) -> None:
        """Add the item's companions. A best-seller is in every basket, and a pair that was seen once may be chance."""
        state = self._state
        shares, n_times = companionship(state, item, counts)
        others = np.flatnonzero(n_times).astype(np.int32)
        shares, n_times = shares[others], n_times[others]
        by_chance = math.fsum(shares) * state.timeline.counts("item")[others] / max(state.timeline.size, 1)
        telling = shares / (shares + _TELLING_LIFT * by_chance)
        # The first time counts in full only if the two items' texts have something to do with each other.
        doubt = 0.8 * np.maximum(1 - 4 * text_likeness(state.text.texts(), item, others), 0)
        self._parts[part][others] += weight * shares * telling * (1 - doubt / n_times)

    def _discount_habits(self) -> None:
        """Lower what its buyers take every time, such as postage, because it is in a basket whatever else is."""
        state = self._state
        items, scores = self.shortlist(np.ones(len(state.items), np.bool_))
        best = items[best_positive(scores.astype(np.float32), items, state.items.rank, _HABITS_CHECKED)]
        habits = _habits(best, state.timeline.by_user.lists, state.timeline.by_item.lists, state.kinds.table.in_basket)
        for part in self._parts.values():
            part[best] *= np.interp(habits, _HABITUAL, _KEPT_IF_HABITUAL)

    def _borrow(self, item: int, weight: float, n_lenders: int) -> None:
        state = self._state
        has_events = state.timeline.counts("item") > 0
        has_events[item] = False
        related = state.text.most_alike(item, has_events, _N_RELATED)
        alike = text_likeness(state.text.texts(), item, related)
        self._parts["text"][related] += weight * _RELATED_WEIGHT * alike
        for place in best_positive(alike, related, state.items.rank, n_lenders):
            share = weight * _BORROWED_WEIGHT * alike.item(place) ** 2
            self._add("with_similar_items", share, related.item(place), ~state.kinds.table.is_against)


@kernel
def _habits(items: Indices, by_user: Lists, by_item: Lists, in_basket: Bools) -> Doubles:
    """For each item: the share of its latest events at which it had also been in the user's previous basket."""
    habits = np.zeros(len(items))
    for k, item in enumerate(items):
        stop = by_item.start[item] + by_item.length[item]
        first = max(by_item.start[item], stop - _HABIT_EVENTS)
        users, times = by_item.other[first:stop], by_item.time[first:stop]
        own_places, _ = places_of(by_user, users, np.full(len(users), item, np.int32), times)
        n_baskets = n_with_item = 0
        for event, own in enumerate(own_places):
            basket_time, has_item = -np.inf, False
            for at in range(own - 1, max(by_user.start[users[event]], own - _HABIT_PLACES) - 1, -1):
                if by_user.time[at] < basket_time - VISIT_SECONDS:
                    break
                if in_basket[by_user.kind[at]] and by_user.time[at] < times[event] - VISIT_SECONDS:
                    basket_time = max(basket_time, by_user.time[at])
                    has_item |= by_user.other[at] == item
            n_baskets += basket_time > -np.inf
            n_with_item += has_item
        habits[k] = n_with_item / (n_baskets + 2)  # A few baskets show no habit.
    return habits
