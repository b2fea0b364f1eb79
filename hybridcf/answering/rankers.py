"""What each kind of list is ordered by."""

from abc import abstractmethod

import numpy as np

from hybridcf.answering.selection import TIER, Ranker
from hybridcf.kernel import Bools, Doubles, Floats, Indices
from hybridcf.messages.events import Side
from hybridcf.models.base import Explanation, Model, Subject
from hybridcf.similarity.likeness import likeness, most_alike
from hybridcf.similarity.rows import SimilarityRows
from hybridcf.state.state import State

_NOBODY: Indices = np.zeros(0, np.int32)


class ForSubject(Ranker):
    def __init__(self, model: Model, subject: Subject, now: float) -> None:
        self._model, self._subject, self._now = model, subject, now

    def shortlist(self, allowed: Bools) -> tuple[Indices, Doubles]:
        return self._model.shortlist(self._subject, allowed, self._now)

    def score(self, entities: Indices) -> Doubles:
        return self._model.score(self._subject, entities, self._now)

    def explain(self, entities: Indices) -> list[Explanation]:
        return self._model.explain(self._subject, entities, self._now)


class ForGroup(Ranker):
    """The mean of the members' scores. Explanations name no rated item, which would tell on a member."""

    def __init__(self, members: list[ForSubject]) -> None:
        self._members = members

    def shortlist(self, allowed: Bools) -> tuple[Indices, Doubles]:
        each = max(TIER // len(self._members), 10)
        lists = (member.shortlist(allowed) for member in self._members)
        favourites = [items[scores >= np.sort(scores)[-each:][:1]] for items, scores in lists if len(items)]
        items = np.unique(np.concatenate([_NOBODY, *favourites]))
        return items, self.score(items)

    def score(self, entities: Indices) -> Doubles:
        return sum((member.score(entities) for member in self._members), np.zeros(len(entities))) / len(self._members)

    def explain(self, entities: Indices) -> list[Explanation]:
        merged = [Explanation({}, {}) for _ in entities]
        for member in self._members:
            for total, own in zip(merged, member.explain(entities), strict=True):
                for name, part in own.signals.items():
                    total.signals[name] = total.signals.get(name, 0.0) + part / len(self._members)
        return merged


class SumOfParts(Ranker):
    """A score that no model has a say in."""

    @abstractmethod
    def parts(self, entities: Indices) -> dict[str, Doubles]: ...

    def score(self, entities: Indices) -> Doubles:
        return sum(self.parts(entities).values(), np.zeros(len(entities)))

    def explain(self, entities: Indices) -> list[Explanation]:
        parts = self.parts(entities)
        return [Explanation({name: part.item(k) for name, part in parts.items()}, {}) for k in range(len(entities))]


class Similar(SumOfParts):
    """Overlap of raters or of rated items, raised by agreement and lowered by disagreement, plus attribute likeness."""

    _ATTRIBUTE_WEIGHT = 0.15

    def __init__(self, state: State, rows: SimilarityRows, side: Side, idx: int) -> None:
        self.side, self._registry = side, state.registry(side)
        self._attributes = self._registry.attributes.description_of(idx)
        self.neighbours, self._strengths = rows.wide_row(side, idx)

    def shortlist(self, allowed: Bools) -> tuple[Indices, Doubles]:
        entities = np.union1d(self.neighbours[allowed[self.neighbours]][:TIER], self.alike(allowed)[0])
        return entities, self.score(entities)

    def alike(self, allowed: Bools) -> tuple[Indices, Floats]:
        tokens, rank = self._registry.attributes.tokens, self._registry.rank
        return most_alike(self._attributes, allowed.copy(), tokens, rank, TIER // 3)

    def parts(self, entities: Indices) -> dict[str, Doubles]:
        strengths = np.zeros((len(self._registry), 2), np.float32)
        strengths[self.neighbours] = self._strengths
        overlap, agreement = strengths[entities].astype(np.float64).T
        alike = likeness(self._attributes, entities, self._registry.attributes.tokens)
        attributes = self._ATTRIBUTE_WEIGHT * alike.astype(np.float64)
        return {"overlap": overlap, "agreement": overlap * agreement, "attributes": attributes}


class Audience(SumOfParts):
    """How much each user liked the items most like this one: a mean weighted by similarity, and damped towards 0."""

    side: Side = "user"
    _N_SIMILAR, _LATEST_RATERS, _DAMPING, _GENEROSITY = 50, 2000, 3.0, 0.1

    def __init__(self, state: State, rows: SimilarityRows, item: int) -> None:
        items, weights = Similar(state, rows, "item", item).shortlist(state.n_ratings_of("item") > 0)
        nearest = np.lexsort((state.items.rank[items], -weights))[: self._N_SIMILAR]
        low, high = state.taste_range
        neutral, unit = (state.mean_rating + (low + high) / 2) / 2, (high - low) / 2
        liking, evidence = np.zeros((2, len(state.users)))
        for similar, weight in zip(items[nearest].tolist(), weights[nearest].tolist(), strict=True):
            raters, values, _ = state.ratings.by_item.row(similar)
            if similar != item:
                liking[raters[-self._LATEST_RATERS :]] += weight * (values[-self._LATEST_RATERS :] - neutral)
                evidence[raters[-self._LATEST_RATERS :]] += weight
        damping = self._DAMPING * weights[nearest].sum() / max(len(nearest), 1) + 1e-9
        counts, totals = state.n_ratings_of("user"), state.ratings.by_user.lists.total[: len(state.users)]
        self._everyone = {
            "liked_similar_items": liking / (evidence + damping) / unit,
            "generous_rater": self._GENEROSITY * (totals - state.mean_rating * counts) / (counts + 5) / unit,
        }

    def shortlist(self, allowed: Bools) -> tuple[Indices, Doubles]:
        users = np.flatnonzero(allowed).astype(np.int32)
        return users, self.score(users)

    def parts(self, entities: Indices) -> dict[str, Doubles]:
        return {name: part[entities] for name, part in self._everyone.items()}
