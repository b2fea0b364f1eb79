"""Evidence and signals from the attributes of the subject's items."""

import numpy as np

from hybridcf.kernels.compile import Floats, Indices, kernel
from hybridcf.models.adaptive.ranking.query import NEW_BELOW, TASTE_DEPTH, History, Query, Sheet, not_disliked
from hybridcf.models.adaptive.ranking.signals import COLUMN, ROW
from hybridcf.models.adaptive.ranking.tally import Tally
from hybridcf.similarity.likeness import Held, blend, held_by, likeness
from hybridcf.state.fields.attributes import Tokens

RECENT_DEPTH = 6
_RECENT_WEIGHTS = (0.75 ** np.arange(RECENT_DEPTH - 1, -1, -1)).astype(np.float32)
_NEW_A_VALUE, _NEW_AT_LEAST = 5, 20
_VALUES_FOLLOWED = 8  # of the latest item, and twice as many in all
_ALLOWED_SCANNED, _HOLDERS_SCANNED = 100, 20_000
_NEW_MERIT = 0.01


@kernel
def collect(query: Query, tally: Tally) -> None:
    """Give a head start to lately registered items that have hardly an event, and share a value with the subject."""
    allowed, holders, n_events = query.allowed, query.world.tokens.holders, query.world.item_counts
    if not len(allowed):
        return
    followed = _followed_values(query.history, query.world.tokens)
    for token in followed:
        n_wanted = max(_NEW_A_VALUE, _NEW_AT_LEAST // len(followed))
        n_allowed = 0
        stop = holders.start[token] + holders.length[token]
        for place in range(stop - 1, max(holders.start[token], stop - _HOLDERS_SCANNED) - 1, -1):
            item = holders.other[place]
            n_allowed += allowed[item]
            if allowed[item] and n_events[item] < NEW_BELOW:
                tally.has_evidence[item] = 1
                tally.sums[item, COLUMN.head_start] = _NEW_MERIT
                n_wanted -= 1
            if n_wanted == 0 or n_allowed == _ALLOWED_SCANNED:
                break


@kernel
def _followed_values(history: History, tokens: Tokens) -> Indices:
    """The subject's preferred tokens, and the first few of their latest item.

    They are visited through the subject's items, whose order is the same on every worker.
    """
    items, held, is_followed = not_disliked(history.items, history.taste), tokens.of_entity, tokens.scratch
    followed, count = np.empty(2 * _VALUES_FOLLOWED, np.int32), 0
    for back in range(len(items)):
        item = items[len(items) - 1 - back]
        for place in range(held.start[item], held.start[item] + held.length[item]):
            token = held.other[place]
            wanted = history.preferred[tokens.name[token]] == token or (back == 0 and count < _VALUES_FOLLOWED)
            if wanted and not is_followed[token] and count < len(followed):
                is_followed[token] = 1
                followed[count] = token
                count += 1
    for token in followed[:count]:
        is_followed[token] = 0
    return followed[:count]


@kernel
def measure(query: Query, sheet: Sheet) -> None:
    """Write `attributes_recent`, `attributes_taste` and `profile`."""
    items, table, _ = sheet
    tokens, history = query.world.tokens, query.history
    if len(tokens.spread) == 0 or len(history.items) == 0:
        return
    held, own = held_by(items, tokens), held_by(history.items[-TASTE_DEPTH:], tokens)
    recent = _RECENT_WEIGHTS.copy()[-len(history.items) :]
    for back in range(1, len(recent) + 1):
        recent[-back] *= min(1, 1 + history.taste[-back]) * history.weights[-back]
    _write_likeness(own, recent, held, tokens, table[ROW.attributes_recent])
    _write_likeness(own, (history.taste * history.weights)[-TASTE_DEPTH:], held, tokens, table[ROW.attributes_taste])
    preferred, n_preferred = history.preferred, 0
    for token in preferred:
        n_preferred += token >= 0
    for at in range(len(held.tokens)):
        token = held.tokens[at]
        is_preferred = preferred[np.uint32(tokens.name[np.uint32(token)])] == token
        table[ROW.profile, np.uint32(held.owners[at])] += np.float32(is_preferred)
    for k in range(len(items)):
        table[ROW.profile, k] /= max(n_preferred, 1)


@kernel
def _write_likeness(own: Held, weights: Floats, held: Held, tokens: Tokens, row: Floats) -> None:
    """Write four times each candidate's damped mean likeness to the last `len(weights)` of the subject's items."""
    alike = likeness(blend(own, weights, tokens), held, tokens)
    squares, total = 0.0, 0.5
    for weight in weights:
        squares += weight * weight
        total += abs(weight)
    for k in range(len(row)):
        row[k] = 4 * alike[k] * squares / total


@kernel
def derive(query: Query, sheet: Sheet) -> None:
    """Write `new_item_match`, which is `attributes_taste` for an item with no events, and fades as they come."""
    items, table, _ = sheet
    n_events = query.world.item_counts
    for k in range(len(items)):
        table[ROW.new_item_match, k] = table[ROW.attributes_taste, k] / np.float32(1 + n_events[np.uint32(items[k])])
