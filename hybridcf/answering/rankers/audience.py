"""Who would like an item."""

import numpy as np

from hybridcf.answering.rankers.base import SumOfParts
from hybridcf.answering.rankers.similar import AlikeItems
from hybridcf.kernels.compile import Bools, Doubles, Indices, kernel
from hybridcf.messages.events import Side
from hybridcf.similarity.rows import SimilarityRows
from hybridcf.state.lists import Lists
from hybridcf.state.lookups import latest_runs
from hybridcf.state.state import State

_LATEST_RATERS, _GENEROSITY = 2000, 0.1


class Audience(SumOfParts):
    """How much each user liked the items most like this one: a mean weighted by similarity, and damped towards 0."""

    side: Side = "user"
    _N_SIMILAR, _DAMPING = 50, 3.0

    def __init__(self, state: State, rows: SimilarityRows, item: int) -> None:
        items, weights = AlikeItems(state, rows, item).shortlist(state.timeline.counts("item") > 0)
        nearest = np.lexsort((state.items.rank[items], -weights))[: self._N_SIMILAR]
        low, high = state.taste_range
        neutral = (state.mean_value + (low + high) / 2) / 2
        others = nearest[items[nearest] != item]
        by_item, is_against = state.timeline.by_item.lists, state.kinds.table.is_against
        self._opinions = _opinions(by_item, items[others], weights[others], neutral, is_against, len(state.users))
        self._damping = self._DAMPING * weights[nearest].sum() / max(len(nearest), 1) + 1e-9
        self._by_user, self._mean, self._unit = state.timeline.by_user.lists, state.mean_value, (high - low) / 2

    def promising(self, allowed: Bools) -> Indices:
        return np.flatnonzero(allowed).astype(np.int32)

    def parts(self, entities: Indices) -> dict[str, Doubles]:
        liked, generous = _audience_parts(
            entities, self._opinions, self._damping, self._by_user, self._mean, self._unit
        )
        return {"liked_similar_items": liked, "generous_rater": generous}

    def has_evidence(self, entities: Indices) -> Bools:
        return self.parts(entities)["liked_similar_items"] > 0


@kernel
def _opinions(
    by_item: Lists, items: Indices, weights: Doubles, neutral: float, is_against: Bools, n_users: int
) -> Doubles:
    """By user: the weighted sum of how much they liked these items, and the sum of those weights."""
    opinions = np.zeros((n_users, 2))
    firsts, stops = latest_runs(by_item, items, _LATEST_RATERS)
    for k, weight in enumerate(weights):
        for place in range(firsts[k], stops[k]):
            rater = np.uint32(by_item.other[place])
            liking = by_item.value[place] - neutral
            # Where ratings use only the low end of the scale, what stands for a hide can lie above them.
            opinions[rater, 0] += weight * (-abs(liking) if is_against[by_item.kind[place]] else liking)
            opinions[rater, 1] += weight
    return opinions


@kernel
def _audience_parts(
    users: Indices, opinions: Doubles, damping: float, by_user: Lists, mean: float, unit: float
) -> tuple[Doubles, Doubles]:
    """How much each user liked the similar items, and how generously they rate, in units of half the scale."""
    liked, generous = np.empty(len(users)), np.empty(len(users))
    for k in range(len(users)):
        user = np.uint32(users[k])
        count = by_user.length[user]
        liked[k] = opinions[user, 0] / ((opinions[user, 1] + damping) * unit)
        generous[k] = _GENEROSITY * (by_user.total[user] - mean * count) / ((count + 5) * unit)
    return liked, generous
