"""`boost`: multiplies the odds of the items that pass a filter."""

from typing import NamedTuple

import msgspec
import numpy as np

from hybridcf.answering.eligibility import keep_passing
from hybridcf.kernels.compile import Bools, Doubles, Floats, Indices, Longs, as_long, kernel
from hybridcf.kernels.top_k import best_positive
from hybridcf.messages.limits import MAX_BOOST_FACTOR
from hybridcf.messages.requests import Boost
from hybridcf.models.base import NO_FAVOUR, Explanation, Favour, Ranker
from hybridcf.state.state import State

N_RAISED = 50  # So many of the most popular raised items are candidates, whatever the evidence for them.
_TABLES_KEPT = 8  # Each takes up to 8 bytes an item.
_LEAST, _MOST = np.float32(1 / MAX_BOOST_FACTOR), np.float32(MAX_BOOST_FACTOR)


class BoostTable(NamedTuple):
    """What some boosts mean for the whole catalogue. Requests share it, so none may change it."""

    factors: Floats  # by item: the product of the factors of the boosts that it matches
    raised: Indices  # the items that match a boost above 1
    buries: bool


class BoostTables:
    """A placement sends the same boosts with every list, so the latest tables are kept until an attribute changes."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._kept: dict[bytes, BoostTable] = {}
        self._kept_for = -1, -1

    def of(self, boosts: list[Boost]) -> BoostTable:
        items = self._state.items
        if (catalogue := (items.attributes.version, items.public.n_given)) != self._kept_for:
            self._kept, self._kept_for = {}, catalogue
        key = msgspec.json.encode(boosts)
        table = self._kept[key] = self._kept.pop(key) if key in self._kept else self._worked_out(boosts)
        if len(self._kept) > _TABLES_KEPT:
            del self._kept[next(iter(self._kept))]  # This one has gone unused for longest.
        return table

    def _worked_out(self, boosts: list[Boost]) -> BoostTable:
        n_items = len(self._state.items)
        factors, is_raised = np.ones(n_items, np.float32), np.zeros(n_items, np.bool_)
        for boost in boosts:
            matching = np.ones(n_items, np.bool_)
            keep_passing(matching, self._state, "item", boost.filter)
            _multiply(factors, matching.nonzero()[0], boost.by)
            if boost.by > 1:
                is_raised |= matching
        return BoostTable(factors, is_raised.nonzero()[0].astype(np.int32), any(boost.by < 1 for boost in boosts))


class Boosted(Ranker):
    """Another ranker's scores, moved by the items' factors."""

    def __init__(self, ranker: Ranker, state: State, table: BoostTable) -> None:
        self._ranker, self._state = ranker, state
        self.factors, self._raised, self.buries = table

    def shortlist(self, allowed: Bools, favour: Favour = NO_FAVOUR) -> tuple[Indices, Doubles]:
        raised = self._most_popular(self._raised, allowed, N_RAISED) if len(self._raised) else favour.items
        items, scores = self._ranker.shortlist(allowed, Favour(self.factors, raised))
        return items, scores + self._ranker.moves_for(scores, self.factors.take(items))

    def score(self, entities: Indices) -> Doubles:
        scores = self._ranker.score(entities)
        return scores + self._ranker.moves_for(scores, self.factors.take(entities))

    def explain(self, entities: Indices) -> Explanation:
        own = self._ranker.explain(entities)
        moves = self._ranker.moves_for(np.sum(list(own.signals.values()), axis=0), self.factors.take(entities))
        return own._replace(signals=own.signals | {"boost": moves})

    def has_evidence(self, entities: Indices) -> Bools:
        return self._ranker.has_evidence(entities)

    def most_popular(self, allowed: Bools, count: int) -> Indices:
        """Up to `count` allowed items, by their number of events times their factor."""
        return self._most_popular(allowed.nonzero()[0].astype(np.int32), allowed, count)

    def _most_popular(self, items: Indices, allowed: Bools, count: int) -> Indices:
        n_events = self._state.timeline.all_counts("item")
        return _most_popular(items, allowed, self.factors, n_events, self._state.items.rank, count)


@kernel
def _multiply(factors: Floats, items: Longs, by: float) -> None:
    """Multiply these items' factors, which stay within the limits of one boost."""
    for item in items:
        factors[item] = min(max(factors[item] * by, _LEAST), _MOST)


@kernel
def _most_popular(
    items: Indices, allowed: Bools, factors: Floats, n_events: Indices, rank: Longs, count: int
) -> Indices:
    """The `count` allowed ones of the items that have the most events times factor, best first."""
    kept, worth, size = np.empty(len(items), np.int32), np.empty(len(items), np.float32), np.uint64(0)
    for place in range(len(items)):
        item = np.uint32(items[place])
        kept[size] = item
        worth[size] = np.float32(n_events[item] + 1) * factors[item]
        size += np.uint64(allowed[item])
    best = best_positive(worth[: as_long(size)], kept, rank, count)
    for k, place in enumerate(best):
        best[k] = kept[place]
    return best
