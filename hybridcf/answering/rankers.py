"""What each kind of list is ordered by."""

import numpy as np

from hybridcf.answering.selection import TIER, Ranker
from hybridcf.kernel import Bools, Doubles, Floats, Indices
from hybridcf.messages.events import Side
from hybridcf.models.base import Explanation, Model, Subject
from hybridcf.similarity.likeness import likeness, most_alike
from hybridcf.similarity.rows import SimilarityRows
from hybridcf.state.state import State

_LATEST_RATERS = 30  # of each similar item, as an audience's candidates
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


class Similar(Ranker):
    """Overlap of raters or of rated items, raised by agreement and lowered by disagreement, plus attribute likeness."""

    _ATTRIBUTE_WEIGHT = 0.15

    def __init__(self, state: State, rows: SimilarityRows, side: Side, idx: int) -> None:
        self.side, self._state, self._registry = side, state, state.registry(side)
        self._attributes = self._registry.attributes.description_of(idx)
        self.neighbours, self._strengths = rows.wide_row(side, idx)

    def shortlist(self, allowed: Bools) -> tuple[Indices, Doubles]:
        entities = np.union1d(self.neighbours[allowed[self.neighbours]][:TIER], self.alike(allowed)[0])
        return entities, self.score(entities)

    def alike(self, allowed: Bools) -> tuple[Indices, Floats]:
        tokens, rank = self._registry.attributes.tokens, self._registry.rank
        return most_alike(self._attributes, allowed.copy(), tokens, rank, TIER // 3)

    def score(self, entities: Indices) -> Doubles:
        return sum(self._parts(entities).values(), np.zeros(len(entities)))

    def explain(self, entities: Indices) -> list[Explanation]:
        parts = self._parts(entities)
        return [Explanation({name: part.item(k) for name, part in parts.items()}, {}) for k in range(len(entities))]

    def _parts(self, entities: Indices) -> dict[str, Doubles]:
        strengths = np.zeros((len(self._registry), 2), np.float32)
        strengths[self.neighbours] = self._strengths
        overlap, agreement = strengths[entities].astype(np.float64).T
        alike = likeness(self._attributes, entities, self._registry.attributes.tokens, len(self._registry))
        attributes = self._ATTRIBUTE_WEIGHT * alike.astype(np.float64)
        return {"overlap": overlap, "agreement": overlap * agreement, "attributes": attributes}


class Audience(Ranker):
    """Among the latest raters of similar items, those with the highest predicted rating."""

    side: Side = "user"

    def __init__(self, model: Model, item: int, now: float) -> None:
        self._model, self._item, self._now = model, item, now

    def shortlist(self, allowed: Bools) -> tuple[Indices, Doubles]:
        state = self._model.state
        similar = Similar(state, self._model.rows, "item", self._item)
        items, weights = similar.shortlist(state.n_ratings_of("item") > 0)
        affinity = np.zeros(len(allowed))
        for place in np.lexsort((state.items.rank[items], -weights))[:50].tolist():
            raters, values, _ = state.ratings.by_item.row(items.item(place))
            latest = slice(-_LATEST_RATERS, None)
            affinity[raters[latest]] += weights[place] * (values[latest] - state.mean_rating + 1e-3)
        users = np.flatnonzero(allowed & (affinity > 0)).astype(np.int32)
        users = users[np.lexsort((state.users.rank[users], -affinity[users]))[: TIER // 3]]
        return users, self.score(users)

    def score(self, entities: Indices) -> Doubles:
        return self._model.audience_score(entities, self._item, self._now)

    def explain(self, entities: Indices) -> list[Explanation]:
        return [Explanation({"predicted_rating": score}, {}) for score in self.score(entities).tolist()]
