"""How alike the attributes of users, or of items, are."""

import numpy as np

from hybridcf.kernel import Bools, Floats, Indices, Longs, kernel
from hybridcf.similarity.best import best_positive
from hybridcf.state.attributes import Description, Tokens

_HOLDERS_A_VALUE, _HOLDERS_IN_ALL, _HOLDERS_SCANNED, _NUMBERS_SCANNED = 150, 600, 100_000, 20_000
_VALUES_FOLLOWED, _NUMBERS_FOLLOWED = 32, 3
_NUMBER_WEIGHT = 1.0


@kernel
def rarity(n_holders: int, n_entities: int) -> float:
    """The inverse document frequency: a rare value says more than a common one."""
    return float(np.log(1.0 + n_entities / n_holders))


@kernel
def likeness(wanted: Description, entities: Indices, tokens: Tokens) -> Floats:
    """From 0 (nothing in common) to about 1, for each entity.

    Text counts when it is equal, by its rarity. A number counts by exp(-distance / the attribute's spread).
    """
    start, length, _, held, held_weight, _ = tokens.of_entity
    stamps = tokens.stamps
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
            stamps[token] += worth
            full += worth * weight
    result = np.empty(len(entities), np.float32)
    for k, entity in enumerate(entities):
        total = 0.0
        for place in range(start[entity], start[entity] + length[entity]):
            token = np.uint32(held[place])
            total += stamps[token] * held_weight[place]
            if not np.isnan(tokens.number[token]) and pulls[tokens.name[token]] > 0:
                name = tokens.name[token]
                distance = abs(tokens.number[token] - centres[name] / pulls[name]) / tokens.spread[name]
                total += _NUMBER_WEIGHT * pulls[name] * held_weight[place] * np.exp(-distance)
        result[k] = total / full
    for token in wanted.tokens:
        if token >= 0:
            stamps[token] = 0
    return result


@kernel
def blend(entities: Indices, weights: Floats, tokens: Tokens) -> Description:
    """The attributes of several entities as one description. The weights' squares should sum to about 1."""
    start, length, _, held, held_weight, _ = tokens.of_entity
    size = 0
    for entity in entities:
        size += length[entity]
    blended = Description(
        np.empty(size, np.int32), np.empty(size, np.float32), np.empty(size, np.int32), np.empty(size)
    )
    size = 0
    for k in range(len(entities) - 1, -1, -1):
        for place in range(start[entities[k]], start[entities[k]] + length[entities[k]]):
            token = held[place]
            blended.tokens[size], blended.weights[size] = token, weights[k] * held_weight[place]
            blended.names[size], blended.numbers[size] = tokens.name[token], tokens.number[token]
            size += 1
    return blended


@kernel
def most_alike(wanted: Description, usable: Bools, tokens: Tokens, rank: Longs, k: int) -> tuple[Indices, Floats]:
    """The k most alike `usable` entities, most alike first. Spends `usable`.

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
    scores = likeness(wanted, entities[:count], tokens)
    best = best_positive(scores, entities, rank, k)
    found, alike, count = np.empty(len(best), np.int32), np.empty(len(best), np.float32), 0
    for place in best:
        found[count], alike[count] = entities[place], scores[place]
        count += scores[place] > 0
    return found[:count], alike[:count]
