"""Rankers that others are built from."""

from abc import abstractmethod

import numpy as np

from hybridcf.kernels.compile import Bools, Doubles, Floats, Indices
from hybridcf.kernels.flags import with_others
from hybridcf.models.base import NO_FAVOUR, Explanation, Favour, Ranker

TIER = 300  # About this many are scored at a time.


class Mean(Ranker):
    """The mean of the members' scores. Explanations name nobody's own item, which would tell on a member."""

    def __init__(self, members: list[Ranker]) -> None:
        self._members = members

    def shortlist(self, allowed: Bools, favour: Favour = NO_FAVOUR) -> tuple[Indices, Doubles]:
        each = max(TIER // len(self._members), 10)
        lists = [member.shortlist(allowed, favour._replace(items=NO_FAVOUR.items)) for member in self._members]
        if len(favour.factors):
            lists = [(items, scores + self.moves_for(scores, favour.factors.take(items))) for items, scores in lists]
        favourites = [items[scores >= np.sort(scores)[-each:][:1]] for items, scores in lists if len(items)]
        items = np.unique(np.concatenate([favour.items, *favourites]))
        return items, self.score(items)

    def score(self, entities: Indices) -> Doubles:
        return sum((member.score(entities) for member in self._members), np.zeros(len(entities))) / len(self._members)

    def moves_for(self, scores: Doubles, factors: Floats) -> Doubles:
        return self._members[0].moves_for(scores, factors)

    def explain(self, entities: Indices) -> Explanation:
        own = [member.explain(entities).signals for member in self._members]
        return Explanation({name: np.mean([signals[name] for signals in own], axis=0) for name in own[0]})

    def has_evidence(self, entities: Indices) -> Bools:
        found: Bools = np.logical_or.reduce([member.has_evidence(entities) for member in self._members])
        return found


class SumOfParts(Ranker):
    """A score that no model has a say in. It measures evidence, so it is like odds, and a boost multiplies it."""

    PRIOR = 0.001  # This much is added before multiplying, so that a strong boost also raises what has no evidence.

    @abstractmethod
    def promising(self, allowed: Bools) -> Indices:
        """Those on the shortlist."""

    def shortlist(self, allowed: Bools, favour: Favour = NO_FAVOUR) -> tuple[Indices, Doubles]:
        entities = with_others(self.promising(allowed), favour.items, len(allowed))
        return entities, self.score(entities)

    def moves_for(self, scores: Doubles, factors: Floats) -> Doubles:
        moves: Doubles = (np.maximum(scores, 0) + self.PRIOR) * np.subtract(factors, 1, dtype=np.float64)
        return moves

    @abstractmethod
    def parts(self, entities: Indices) -> dict[str, Doubles]: ...

    def score(self, entities: Indices) -> Doubles:
        return sum(self.parts(entities).values(), np.zeros(len(entities)))

    def explain(self, entities: Indices) -> Explanation:
        return Explanation(self.parts(entities))

    def has_evidence(self, entities: Indices) -> Bools:
        return self.score(entities) > 0
