"""Evidence and signals from the titles, descriptions and embeddings of the asker's items."""

import numpy as np

from hybridcf.kernels.compile import Floats, Indices, as_long, kernel
from hybridcf.models.adaptive.ranking.query import DECAY, NEW_BELOW, History, Query, Sheet
from hybridcf.models.adaptive.ranking.signals import COLUMN, ROW
from hybridcf.models.adaptive.ranking.tally import Tally
from hybridcf.text.directions import embedding_likeness
from hybridcf.text.words import sharing_terms, word_likeness

DEPTH = 12  # This many of the asker's latest items are compared with each candidate.
_ANCHORS = 3  # This many of them are followed to candidates.
_REACH = 5, 80  # terms of each, and holders of each term
_NEW_COMPARED, _EMBEDDED_SCANNED = 2000, 20_000
_BY_CHANCE = np.float32(0.15)  # Likeness up to this is no reason to list an item.
_MERIT = np.float32(0.05)
# By how far back an item is: the last few count most, and all count a little.
_RECENCY = (0.6 * 0.5 ** np.arange(DEPTH) + 0.4 * DECAY ** np.arange(DEPTH)).astype(np.float32)


@kernel
def pulls_of(history: History) -> Floats:
    """How much each of the latest DEPTH items draws the asker to its like, oldest first. A dislike repels."""
    pulls = np.empty(min(len(history.items), DEPTH), np.float32)
    for back in range(len(pulls)):
        taste = history.taste[-1 - back]
        pulls[-1 - back] = _RECENCY[back] * min(history.weights[-1 - back], 1) * (taste if taste < 0 else 1)
    return pulls


@kernel
def collect(query: Query, tally: Tally) -> None:
    """Give a head start to items that share rare words with the asker's latest, and to new ones embedded near them."""
    history, allowed = query.history, query.allowed
    words, directions = query.world.texts
    if not len(allowed) or not len(history.items):
        return
    if words.log_n_items:
        pulls = pulls_of(history)
        for back in range(min(len(pulls), _ANCHORS)):
            if pulls[-1 - back] > 0:
                own = as_long(history.items[-1 - back])
                items, shares = sharing_terms(words, own, allowed, _REACH, tally.weight_of_item)
                _give_head_start(tally, items, shares, _RECENCY[back])
    if len(directions.items):
        items = _new_among(directions.items[-_EMBEDDED_SCANNED:], query)
        cosines = embedding_likeness(directions, history.items[-DEPTH:], pulls_of(history), items)
        _give_head_start(tally, items, _sharpened(cosines), np.float32(1))


@kernel
def _new_among(items: Indices, query: Query) -> Indices:
    """The last few of the items that may be listed and have hardly an event."""
    allowed, n_events = query.allowed, query.world.item_counts
    found, count = np.empty(_NEW_COMPARED, np.int32), 0
    for item in items[::-1]:
        found[count] = item
        count += allowed[item] and n_events[item] < NEW_BELOW
        if count == _NEW_COMPARED:
            break
    return found[:count]


@kernel
def _give_head_start(tally: Tally, items: Indices, likenesses: Floats, weight: np.float32) -> None:
    sums, has_evidence = tally.sums, tally.has_evidence
    for k, item in enumerate(items):
        if likenesses[k] > _BY_CHANCE:
            has_evidence[item] = 1
            sums[item, COLUMN.head_start] += _MERIT * weight * (likenesses[k] - _BY_CHANCE)


@kernel
def _sharpened(cosines: Floats) -> Floats:
    """Square sums of embeddings' cosines in place, keeping their signs, which puts them on the scale of the words'."""
    for k in range(len(cosines)):
        cosines[k] *= min(abs(cosines[k]), 1)
    return cosines


@kernel
def measure(query: Query, sheet: Sheet) -> None:
    """Write `words`, `embedding` and `new_text_match`, which is for an item with no events and fades as they come."""
    items, table, _ = sheet
    words, directions = query.world.texts
    sources, n_events = query.history.items[-DEPTH:], query.world.item_counts
    if not len(sources) or not (words.log_n_items or len(directions.items)):
        return
    pulls = pulls_of(query.history)
    by_words = word_likeness(words, sources, pulls, items)
    by_embedding = _sharpened(embedding_likeness(directions, sources, pulls, items))
    for k in range(len(items)):
        table[ROW.words, k] = 4 * by_words[k]
        table[ROW.embedding, k] = 4 * by_embedding[k]
        beyond_chance = max(max(by_words[k], by_embedding[k]) - _BY_CHANCE, 0)
        table[ROW.new_text_match, k] = 4 * min(beyond_chance, 1) / (1 + n_events[np.uint32(items[k])])
