"""Which of the subject's own items stand behind an item's signals."""

import numpy as np

from hybridcf.kernels.compile import Doubles, Floats, Indices, as_long, kernel
from hybridcf.models.adaptive.places import numbered
from hybridcf.models.adaptive.ranking.query import DECAY, TASTE_DEPTH, History, World
from hybridcf.models.adaptive.ranking.signals import ROW, SIGNALS
from hybridcf.models.adaptive.ranking.sources import content, corated, sequences, text
from hybridcf.similarity.likeness import held_by, likeness
from hybridcf.similarity.table import Neighbours
from hybridcf.state.fields.attributes import description_in
from hybridcf.state.vectors import Vectors
from hybridcf.text.likeness import text_likeness
from hybridcf.vectors.network import dot

# The kinds of link from an own item to a listed one, and the signals that each kind accounts for.
_LINKED_SIGNALS = {
    "near": ("path_next", "path_around", "rated_after", "rated_before", "near_last", "near_in_session", "basket"),
    "near_liked": ("near_liked",),
    "learnt": ("learnt_next", "learnt_later", "latent", "appeal"),
    "overlap": ("corated",),
    "itself": tuple(signal.name for signal in SIGNALS if signal.of_seen),
    "agreement": ("agreement",),
    "disliked": ("disliked_source",),
    "alike_lately": ("attributes_recent",),
    "alike_liked": ("attributes_taste", "new_item_match"),
    "text": ("words", "embedding", "new_text_match"),
}
_LINK = numbered(_LINKED_SIGNALS)
_ACCOUNTS_FOR = np.array([np.isin(ROW._fields, names) for names in _LINKED_SIGNALS.values()], np.float64)


def influences(world: World, history: History, items: Indices, parts: Doubles) -> Doubles:
    """Share each signal's part of the score, `parts[signal, item]`, among the own items that link to the item.

    Returns [item, how far back in the history the own item is].
    """
    links = _links(world, history, items)
    worth = (_ACCOUNTS_FOR @ parts) * np.sign(links.sum(axis=2)) / (np.abs(links).sum(axis=2) + 1e-30)
    by_source: Doubles = np.einsum("ki,kib->ib", worth, links)
    return by_source


@kernel
def _links(world: World, history: History, items: Indices) -> Doubles:
    """How strongly each own item is linked to each of `items`, as [kind of link, item, how far back it is]."""
    links = np.zeros((len(_LINK), len(items), min(len(history.items), corated.DEPTH)))
    held = held_by(items, world.tokens)
    slot_of_item = np.zeros(world.n_items, np.int32)
    for k, item in enumerate(items):
        slot_of_item[item] = k + 1
    for back in range(links.shape[2]):
        own, liking = history.items[-1 - back], history.taste[-1 - back]
        shared = _strengths(world.corated, own, slot_of_item, len(items))
        close = _strengths(world.sequences, own, slot_of_item, len(items))
        likenesses = likeness(description_in(world.tokens, own), held, world.tokens)
        learnt = _alike_in_vectors(world.vectors, own, items)
        recency = DECAY**back * history.weights[-1 - back]
        for k in range(len(items)):
            overlap, agreement = shared[k, 0], shared[k, 1]
            near = (close[k, 0] + close[k, 1]) * (back < sequences.DEPTH)
            alike = likenesses[k] * (back < TASTE_DEPTH)
            links[_LINK.near, k, back] = recency * near
            links[_LINK.near_liked, k, back] = recency * near * max(liking, 0)
            links[_LINK.learnt, k, back] = recency * learnt[k] * (liking >= 0)
            links[_LINK.itself, k, back] = own == items[k]
            links[_LINK.overlap, k, back] = overlap
            links[_LINK.agreement, k, back] = liking * overlap * agreement
            links[_LINK.disliked, k, back] = max(-liking * (near + overlap * (1 + agreement)), 0)
            links[_LINK.alike_lately, k, back] = alike * (back < content.RECENT_DEPTH)
            links[_LINK.alike_liked, k, back] = alike * liking
    for back, pull in enumerate(text.pulls_of(history)[::-1]):
        for k, alike in enumerate(text_likeness(world.texts, as_long(history.items[-1 - back]), items)):
            links[_LINK.text, k, back] = pull * alike
    return links


@kernel
def _strengths(table: Neighbours, row: int, slot_of_item: Indices, n_items: int) -> Floats:
    """What one similarity row holds for each listed item, as [item, component]. Slot 0 takes all other items."""
    found = np.zeros((n_items + 1, 2), np.float32)
    for place in range(table.start[row], table.start[row] + table.length[row]):
        slot = np.uint32(slot_of_item[np.uint32(table.other[place])])
        found[slot, 0], found[slot, 1] = table.strength[place, 0], table.strength[place, 1]
    return found[1:]


@kernel
def _alike_in_vectors(vectors: Vectors, own: int, items: Indices) -> Floats:
    """For each listed item, the square of its vector's product with the own item's, if that is positive."""
    found, row_of_item = np.zeros(len(items), np.float32), vectors.row_of_item
    for k, item in enumerate(items):
        if max(own, item) < len(row_of_item) and min(row_of_item[own], row_of_item[item]) >= 0:
            product = dot(vectors.table, row_of_item[own], vectors.table, row_of_item[item])
            found[k] = product * product * (product > 0)
    return found
