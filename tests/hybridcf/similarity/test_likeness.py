"""Likeness against its formula, worked out one pair at a time."""

import math

import numpy as np
import pytest

from hybridcf import Recommender
from hybridcf.similarity.likeness import blend, held_by, likeness

ITEMS = [{}, {"tag": ["a", "b"], "year": 1990}, {}, {}, {"year": 1994}, {"tag": "a"}, {"tag": "c", "year": 2000}, {}]
SPREAD = 4  # the median distance of the years from their median


def expected(wanted, other):
    def rarity(tag):
        return math.log(1 + sum(map(bool, ITEMS)) / sum(tag in item.get("tag", ()) for item in ITEMS))

    own, theirs = wanted.get("tag", ()), other.get("tag", ())
    shared = sum(rarity(tag) for tag in own if tag in theirs) / math.sqrt(len(own) * len(theirs) or 1)
    near = math.exp(-abs(wanted["year"] - other["year"]) / SPREAD) if "year" in wanted and "year" in other else 0
    return (shared + near) / (sum(map(rarity, own)) / (len(own) or 1) + ("year" in wanted) + 1e-9)


@pytest.mark.parametrize("wanted", range(len(ITEMS)))
def test_items_without_attributes_among_the_others_shift_nothing(wanted):
    engine, entities = Recommender(), np.arange(len(ITEMS), dtype=np.int32)
    for item, attributes in enumerate(ITEMS):
        engine.register_item(item, attributes)
    index = engine.state.items.attributes
    last_of_several = blend(held_by(entities[: wanted + 1], index.tokens), np.ones(1, np.float32), index.tokens)
    for description in (index.description_of(wanted), last_of_several):
        found = likeness(description, held_by(entities, index.tokens), index.tokens)
        assert found == pytest.approx([expected(ITEMS[wanted], other) for other in ITEMS], abs=1e-6)
