"""Users who are like a user, and items that are like an item."""

import numpy as np

from hybridcf.answering.rankers.base import TIER, SumOfParts
from hybridcf.answering.rankers.together import companionship
from hybridcf.kernels.compile import Bools, Doubles, Floats, Indices
from hybridcf.messages.events import Side
from hybridcf.models.asker import Asker
from hybridcf.similarity.likeness import held_by, likeness, most_alike
from hybridcf.similarity.rows import WIDE_SOURCES, SimilarityRows
from hybridcf.state.fields.attributes import Description
from hybridcf.state.state import State
from hybridcf.text.heads import other_kind
from hybridcf.text.likeness import text_likeness

_LATEST_EVENTS = 2000


class Similar(SumOfParts):
    """Overlap of raters or of rated items, raised by agreement and lowered by disagreement, plus attribute likeness."""

    _ATTRIBUTE_WEIGHT = 0.15

    def __init__(self, state: State, side: Side, attributes: Description, row: tuple[Indices, Floats]) -> None:
        self.side, self._registry = side, state.registry(side)
        self._attributes = attributes
        self.neighbours, self._strengths = row

    def promising(self, allowed: Bools) -> Indices:
        return np.union1d(self.neighbours[allowed[self.neighbours]][:TIER], self.alike(allowed))

    def alike(self, allowed: Bools) -> Indices:
        tokens, rank = self._registry.attributes.tokens, self._registry.rank
        return most_alike(self._attributes, allowed.copy(), tokens, rank, TIER // 3)[0]

    def parts(self, entities: Indices) -> dict[str, Doubles]:
        places = np.full(len(self._registry), len(self.neighbours), np.int16)
        places[self.neighbours] = np.arange(len(self.neighbours))
        overlap, agreement = np.vstack([self._strengths, (0.0, 0.0)])[places[entities]].T
        tokens = self._registry.attributes.tokens
        alike = likeness(self._attributes, held_by(entities, tokens), tokens)
        attributes = self._ATTRIBUTE_WEIGHT * alike.astype(np.float64)
        return {"overlap": overlap, "agreement": overlap * agreement, "attributes": attributes}


class SimilarUsers(Similar):
    """Only those who share an item with the user are listed."""

    def __init__(self, state: State, rows: SimilarityRows, asker: Asker) -> None:
        items, values = asker.steps.items, asker.steps.values
        super().__init__(state, "user", asker.attributes, rows.wide_row_of("user", asker.user, items, values))
        self._sharing = state.sharing_an_item(items)

    def narrow(self, allowed: Bools) -> None:
        allowed &= self._sharing


class AlikeItems(Similar):
    """Items are also alike by their text, which counts most while few people have had the item."""

    _TEXT_WEIGHT, _TEXT_WEIGHT_IF_NEW = 0.15, 1.2
    _NEW_EVENTS = 15  # With so many events, an item's text weighs halfway between the two.
    _LOST_BY_OTHER_KIND = 0.6

    def __init__(self, state: State, rows: SimilarityRows, item: int) -> None:
        super().__init__(state, "item", state.items.attributes.description_of(item), rows.wide_row("item", item))
        self._state, self._item = state, item
        newness = self._NEW_EVENTS / (self._NEW_EVENTS + state.timeline.all_counts("item")[item])
        self._text_weight = self._TEXT_WEIGHT + newness * (self._TEXT_WEIGHT_IF_NEW - self._TEXT_WEIGHT)

    def alike(self, allowed: Bools) -> Indices:
        return np.union1d(super().alike(allowed), self._state.text.most_alike(self._item, allowed, TIER // 3))

    def parts(self, entities: Indices) -> dict[str, Doubles]:
        texts = self._state.text.texts()
        # The power keeps a word that two titles share by chance from counting for much.
        alike = text_likeness(texts, self._item, entities).astype(np.float64) ** 1.5
        alike *= 1 - self._LOST_BY_OTHER_KIND * other_kind(texts.words, self._item, entities)
        return super().parts(entities) | {"text": self._text_weight * alike}


class SimilarItems(AlikeItems):
    """Substitutes. An overlap of very few people counts for less, as does what shoppers take together with the item."""

    # With so many people in common an overlap counts half: the first figure, or the second if the texts are unrelated.
    _HALF_BELIEVED = 2.0, 7.0
    _RELATED_FROM = 0.2  # a likeness of texts
    _TELLING_TERMS = 8  # Texts with fewer terms, such as the names of films, say less by sharing none.

    def __init__(self, state: State, rows: SimilarityRows, item: int) -> None:
        super().__init__(state, rows, item)
        self._n_people = len(np.unique(state.timeline.by_item.row(item).others[-WIDE_SOURCES:]))
        kinds, in_basket = state.timeline.by_item.kinds(item)[-_LATEST_EVENTS:], state.kinds.table.in_basket
        is_also_browsed = 0 < np.count_nonzero(in_basket[kinds]) < len(kinds)
        self._complements = companionship(state, item, in_basket).shares if is_also_browsed else None

    def parts(self, entities: Indices) -> dict[str, Doubles]:
        parts = super().parts(entities)
        in_common = parts["overlap"] * np.sqrt(self._state.timeline.counts("item")[entities] * float(self._n_people))
        belief = in_common**3 / (in_common**3 + np.interp(self._unrelated(entities), (0, 1), self._HALF_BELIEVED) ** 3)
        parts["overlap"], parts["agreement"] = belief * parts["overlap"], belief * parts["agreement"]
        if self._complements is not None:
            parts["bought_together"] = -parts["overlap"] * np.minimum(2 * self._complements[entities], 0.9)
        return parts

    def _unrelated(self, entities: Indices) -> Doubles:
        """From 0 to 1: how surely the texts show that each has nothing to do with the item."""
        texts = self._state.text.texts()
        n_terms = np.minimum(texts.words.length[entities], min(texts.words.length[self._item], self._TELLING_TERMS))
        lacking = 1 - np.clip(text_likeness(texts, self._item, entities) / self._RELATED_FROM, 0, 1)
        unrelated: Doubles = lacking * n_terms / self._TELLING_TERMS
        return unrelated
