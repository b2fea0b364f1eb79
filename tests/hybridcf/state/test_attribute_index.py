"""The index of attributes, changed step by step, beside one that is built at once."""

from random import Random

import numpy as np
import pytest

from hybridcf.state.fields.attributes import AttributeIndex

N_ENTITIES = 12
RANK = np.random.default_rng(0).permutation(N_ENTITIES) + 1
CHOICES = {"price": [1, 2, 2.5], "sizes": [[38, 39], [39, 38], [38], 38], "brand": ["x", "y", ["x", "y"]]}


def new_index():
    index = AttributeIndex()
    index.hold_entities(N_ENTITIES)
    return index


def contents(index):
    """By name and by value, because the numbers of tokens depend on the order of the changes."""
    _, holders, carriers = index.tables
    found = {}
    for name in CHOICES:
        if (number := index.name_number(name)) is not None:
            found[name] = *carriers.row(number), index.tokens.spread[number]
            found |= {(name, index.values[token]): holders.row(token) for token in index.tokens_named(number)}
    return found


@pytest.mark.parametrize("seed", range(5))
def test_an_index_depends_only_on_what_each_entity_has_now(seed):
    rng, changed, latest = Random(seed), new_index(), {}
    for _ in range(60):
        changes = {}
        for entity in rng.sample(range(N_ENTITIES), rng.randint(1, 4)):
            attributes, time = latest.get(entity, ({}, 0))
            name = rng.choice(list(CHOICES))
            attributes = {other: value for other, value in attributes.items() if other != name}
            if rng.random() < 0.8:
                attributes[name] = rng.choice(CHOICES[name])
            changes[entity] = attributes, time + (rng.random() < 0.2)
        changed.replace(changes, RANK)
        latest |= changes
        whole = new_index()
        whole.replace(latest, RANK)
        np.testing.assert_equal(contents(changed), contents(whole))
