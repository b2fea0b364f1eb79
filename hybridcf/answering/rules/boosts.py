"""`boost`: multiplies the odds of the items that pass a filter."""

import numpy as np

from hybridcf.answering.eligibility import keep_passing
from hybridcf.kernels.compile import Bools, Doubles, Floats, Indices, Longs, kernel
from hybridcf.kernels.top_k import best_positive
from hybridcf.messages.limits import MAX_BOOST_FACTOR
from hybridcf.messages.requests import Boost
from hybridcf.models.base import NO_FAVOUR, Explanation, Favour, Ranker
from hybridcf.state.state import State

N_RAISED = 50  # So many of the most popular raised items are candidates, whatever the evidence for them.
_LEAST, _MOST = np.float32(1 / MAX_BOOST_FACTOR), np.float32(MAX_BOOST_FACTOR)


class Boosted(Ranker):
    """Another ranker's scores, moved by the product of the factors of the boosts that each item matches."""

    def __init__(self, ranker: Ranker, state: State, boosts: list[Boost], allowed: Bools) -> None:
        self._ranker, self._state = ranker, state
        self.factors: Floats = np.ones(len(allowed), np.float32)  # by item
        self.buries = False
        self._raised: list[Longs] = []
        for boost in boosts:
            matching = allowed.copy()
            keep_passing(matching, state, "item", boost.filter)
            items = matching.nonzero()[0]
            _multiply(self.factors, items, boost.by)
            if boost.by > 1:
                self._raised.append(items)
            self.buries |= boost.by < 1

    def shortlist(self, allowed: Bools, favour: Favour = NO_FAVOUR) -> tuple[Indices, Doubles]:
        raised = self._most_popular(np.concatenate(self._raised), N_RAISED) if self._raised else favour.items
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
        return self._most_popular(allowed.nonzero()[0], count)

    def _most_popular(self, items: Longs, count: int) -> Indices:
        return _most_popular(
            items, self.factors, self._state.timeline.all_counts("item"), self._state.items.rank, count
        )


@kernel
def _multiply(factors: Floats, items: Longs, by: float) -> None:
    """Multiply these items' factors, which stay within the limits of one boost."""
    for item in items:
        factors[item] = min(max(factors[item] * by, _LEAST), _MOST)


@kernel
def _most_popular(items: Longs, factors: Floats, n_events: Indices, rank: Longs, count: int) -> Indices:
    """The `count` different ones of the items that have the most events times factor, best first."""
    is_met = np.zeros(len(factors), np.bool_)
    distinct, worth, size = np.empty(len(items), np.int32), np.empty(len(items), np.float32), 0
    for item in items:
        distinct[size] = item
        worth[size] = (n_events[item] + 1) * factors[item]
        size += not is_met[item]
        is_met[item] = True
    best = best_positive(worth[:size], distinct[:size], rank, count)
    for k, place in enumerate(best):
        best[k] = distinct[place]
    return best
