"""How alike the attributes of users, or of items, are."""

from typing import NamedTuple

import numpy as np

from hybridcf.kernels.compile import Bools, Doubles, Floats, Indices, Longs, kernel
from hybridcf.kernels.intrinsics import prefetch
from hybridcf.kernels.top_k import best_positive
from hybridcf.state.fields.attributes import Description, Tokens

_HOLDERS_A_VALUE, _HOLDERS_IN_ALL, _HOLDERS_SCANNED, _NUMBERS_SCANNED = 150, 600, 100_000, 20_000
_VALUES_FOLLOWED, _NUMBERS_FOLLOWED = 32, 3
_NUMBER_WEIGHT = 1.0


class Held(NamedTuple):
    """The attribute values of some entities, one after another, so that a loop over them needs no branch."""

    n_entities: int
    owners: Indices  # a place among the entities
    tokens: Indices
    weights: Floats
    numeric: Indices  # the places of the values that are numbers
    numbers: Doubles  # of those


@kernel
def held_by(entities: Indices, tokens: Tokens) -> Held:
    """The attribute values of these entities, gathered for `likeness` and `blend`."""
    start, length = tokens.of_entity.start, tokens.of_entity.length
    token_at, weight_at = tokens.of_entity.other, tokens.of_entity.value
    size = 0
    for k in range(len(entities)):
        size += length[np.uint32(entities[k])]
        prefetch(token_at, start[np.uint32(entities[k])])
        prefetch(weight_at, start[np.uint32(entities[k])])
    # Each entity's first value is marked with its owner, and a running maximum fills in the rest.
    owners, shifts, at = np.zeros(size + 1, np.int32), np.empty(len(entities), np.int64), 0
    for k in range(len(entities)):
        owners[np.uint64(at)], shifts[k] = k, start[np.uint32(entities[k])] - at
        at += length[np.uint32(entities[k])]
    found, weights = np.empty(size, np.int32), np.empty(size, np.float32)
    numeric, numbers, owner, n_numbers = np.empty(size + 1, np.int32), np.empty(size + 1), np.int32(0), np.uint64(0)
    for at in range(size):
        owners[at] = owner = max(owner, owners[at])
        place = np.uint64(shifts[np.uint32(owner)] + at)
        found[at], weights[at] = token_at[place], weight_at[place]
        numeric[n_numbers], numbers[n_numbers] = at, tokens.number[np.uint32(token_at[place])]
        n_numbers += np.uint64(not np.isnan(numbers[n_numbers]))
    return Held(len(entities), owners[:size], found, weights, numeric[: np.int64(n_numbers)], numbers)


@kernel
def rarity(n_holders: int, n_entities: int) -> float:
    """The inverse document frequency: a rare value says more than a common one."""
    return float(np.log(1.0 + n_entities / n_holders))


@kernel
def likeness(wanted: Description, held: Held, tokens: Tokens) -> Floats:
    """How alike each entity is to the `wanted` description, from 0 (nothing in common) to about 1.

    Text counts when it is equal, by its rarity. A number counts by exp(-distance / the attribute's spread).
    """
    scratch = tokens.scratch
    centres, pulls = np.zeros(len(tokens.spread)), np.zeros(len(tokens.spread))
    full = 1e-9
    for k, token in enumerate(wanted.tokens):
        weight = wanted.weights[k]
        if not np.isnan(wanted.numbers[k]):
            centres[wanted.names[k]] += max(weight, 0) * wanted.numbers[k]
            pulls[wanted.names[k]] += max(weight, 0)
            full += _NUMBER_WEIGHT * weight * weight
        elif token >= 0:
            worth = weight * rarity(tokens.holders.length[token], tokens.n_described)
            scratch[token] += worth
            full += worth * weight
    result, scale = np.zeros(held.n_entities, np.float32), np.float32(1 / full)
    for at in range(len(held.tokens)):
        result[np.uint32(held.owners[at])] += scale * scratch[np.uint32(held.tokens[at])] * held.weights[at]
    for name in range(len(pulls)):
        centres[name] = centres[name] / pulls[name] if pulls[name] > 0 else 0
    for k in range(len(held.numeric)):
        place = np.uint32(held.numeric[k])
        own = np.uint32(tokens.name[np.uint32(held.tokens[place])])
        if pulls[own] > 0:
            nearness = _NUMBER_WEIGHT * np.exp(np.float32(-abs(held.numbers[k] - centres[own]) / tokens.spread[own]))
            result[np.uint32(held.owners[place])] += scale * pulls[own] * held.weights[place] * nearness
    for token in wanted.tokens:
        if token >= 0:
            scratch[token] = 0
    return result


@kernel
def blend(held: Held, weights: Floats, tokens: Tokens) -> Description:
    """The attributes of the last `len(weights)` entities as one description. The weights' squares sum to about 1."""
    skipped, first = held.n_entities - len(weights), len(held.tokens)
    while first > 0 and held.owners[np.uint64(first - 1)] >= skipped:
        first -= 1
    found, owners, own_weights = held.tokens[first:], held.owners[first:], held.weights[first:]
    blended, names, numbers = np.empty(len(found), np.float32), np.empty(len(found), np.int32), np.empty(len(found))
    for at in range(len(found)):
        blended[at] = weights[np.uint32(owners[at] - skipped)] * own_weights[at]
        names[at], numbers[at] = tokens.name[np.uint32(found[at])], tokens.number[np.uint32(found[at])]
    return Description(found, blended, names, numbers)


@kernel
def most_alike(wanted: Description, usable: Bools, tokens: Tokens, rank: Longs, k: int) -> tuple[Indices, Floats]:
    """The k most alike `usable` entities, most alike first. It overwrites `usable`.

    They are sought among the latest holders of the rarest wanted values, and those nearest in the first numbers.
    """
    entities, count = np.empty(_HOLDERS_IN_ALL + _NUMBERS_FOLLOWED * _HOLDERS_A_VALUE, np.int32), 0
    holders, carriers, n_numbers = tokens.holders, tokens.carriers, 0
    scarcity, values = np.zeros(len(wanted.tokens), np.float32), np.arange(len(wanted.tokens))
    for value, token in enumerate(wanted.tokens):
        if token >= 0:
            scarcity[value] = 1 / holders.length[token]
    for value in best_positive(scarcity, values.astype(np.int32), values, _VALUES_FOLLOWED):
        token, limit = wanted.tokens[value], min(count + _HOLDERS_A_VALUE, _HOLDERS_IN_ALL)
        stop = holders.start[token] + holders.length[token] if token >= 0 else 0
        for place in range(stop - 1, max(holders.start[token], stop - _HOLDERS_SCANNED) - 1 if stop else -1, -1):
            if count == limit:
                break
            entities[count] = entity = holders.other[place]
            count += usable[entity]
            usable[entity] = False
    for value, number in enumerate(wanted.numbers):
        if n_numbers < _NUMBERS_FOLLOWED and not np.isnan(number):
            name, n_numbers = wanted.names[value], n_numbers + 1
            stop = carriers.start[name] + carriers.length[name]
            first = max(carriers.start[name], stop - _NUMBERS_SCANNED)
            others, numbers = carriers.other[first:stop], carriers.value[first:stop]
            closeness, nearest = np.empty(len(others), np.float32), np.float32(tokens.spread[name] / 100)
            for place in range(len(others)):
                known = usable[np.uint32(others[place])] and not np.isnan(numbers[place])
                closeness[place] = (
                    1 / (nearest + abs(numbers[place] - np.float32(number)) + np.float32(1e-30)) if known else 0
                )
            for place in best_positive(closeness, others, rank, _HOLDERS_A_VALUE):
                entities[count] = entity = others[place]
                count += usable[entity]
                usable[entity] = False
    scores = likeness(wanted, held_by(entities[:count], tokens), tokens)
    best = best_positive(scores, entities, rank, k)
    found, alike, count = np.empty(len(best), np.int32), np.empty(len(best), np.float32), 0
    for place in best:
        found[count], alike[count] = entities[place], scores[place]
        count += scores[place] > 0
    return found[:count], alike[:count]
