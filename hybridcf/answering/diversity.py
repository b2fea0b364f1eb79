"""Reorders the head of a list, so that its entries differ from each other."""

import numpy as np

from hybridcf.kernels.compile import Doubles, Floats, Indices, as_long, kernel
from hybridcf.similarity.likeness import held_by, likeness
from hybridcf.similarity.table import Neighbours
from hybridcf.state.fields.attributes import Tokens, description_in
from hybridcf.text.likeness import Texts, text_likeness

DIVERSIFIED = 100  # Only this many entries are reordered.
_MOST_LOST = 0.7  # of its merit, by a near-copy
# The loss rises from nothing at the first likeness of texts to its most at the second. Beside given items, a little
# likeness is often what makes a complement.
_LIKENESSES, _LIKENESSES_BESIDE_ITEMS = (0.02, 0.5), (0.1, 0.6)


@kernel
def diverse_order(
    entities: Indices,
    scores: Doubles,
    diversity: float,
    stop: int,
    rows: Neighbours,
    tokens: Tokens,
    texts: Texts | None,
) -> Indices:
    """Maximal marginal relevance over the head of a sorted list. Returns the new order, which holds up to `stop`.

    Next comes the one with the highest (1 - diversity) * merit - diversity * its greatest similarity to one before it.
    Merit is the score scaled to [0, 1]; similarity is the mean of overlap and attribute likeness, which the likeness
    of the texts raises towards 1.
    """
    order = np.empty(len(entities), np.int32)
    for place in range(len(entities)):
        order[place] = place
    size = min(len(entities), DIVERSIFIED)
    closest, held = np.zeros(size), held_by(entities[:size], tokens)
    for done in range(1, min(size, stop)):
        last = entities[order[done - 1]]
        alike = likeness(description_in(tokens, last), held, tokens)
        worded = np.zeros(size, np.float32) if texts is None else text_likeness(texts, as_long(last), entities[:size])
        best, best_value = done, -np.inf
        for slot in range(done, size):
            place, overlap = order[slot], np.float32(0)
            for at in range(rows.start[last], rows.start[last] + rows.length[last]):
                overlap += rows.strength[at, 0] * (rows.other[at] == entities[place])
            similarity = 0.5 * (overlap + alike[place])
            closest[place] = max(closest[place], similarity + (1 - similarity) * worded[place])
            merit = (scores[place] - scores[size - 1]) / (scores[0] - scores[size - 1] + 1e-12)
            value = (1 - diversity) * merit - diversity * closest[place]
            if value > best_value or (value == best_value and place < order[best]):
                best, best_value = slot, value
        order[done], order[best] = order[best], order[done]
    return order


@kernel
def without_near_copies(
    items: Indices, scores: Doubles, unlike: Indices, stop: int, texts: Texts
) -> tuple[Indices, Doubles]:
    """Reorder the head of a sorted list so that near-copies give way. Returns the order and its scores, up to `stop`.

    An item's merit is its score less the lowest in the head. It loses a share of that for each of `unlike`, and for
    each item before it, whose text is like its own. Next comes the one with the most merit left. Merits only fall, and
    never below 0, so the scores descend, also past the head.
    """
    order, lowered = np.empty(len(items), np.int32), scores.copy()
    for place in range(len(items)):
        order[place] = place
    head = items[:DIVERSIFIED]
    if not len(head):
        return order, lowered
    lowest, left = scores[len(head) - 1], scores[:DIVERSIFIED].copy()
    span = _LIKENESSES_BESIDE_ITEMS if len(unlike) else _LIKENESSES
    for item in unlike:
        _give_way(left, lowest, text_likeness(texts, as_long(item), head), span)
    for done in range(min(len(head), stop)):
        best = done
        for slot in range(done + 1, len(head)):
            place, rival = order[slot], order[best]
            if left[place] > left[rival] or (left[place] == left[rival] and place < rival):
                best = slot
        order[done], order[best] = order[best], order[done]
        lowered[done] = left[order[done]]
        _give_way(left, lowest, text_likeness(texts, as_long(head[order[done]]), head), span)
    return order, lowered


@kernel
def _give_way(scores: Doubles, lowest: float, likenesses: Floats, span: tuple[float, float]) -> None:
    related, copy = span
    for place, alike in enumerate(likenesses):
        lost = _MOST_LOST * min(max((alike - related) / (copy - related), 0), 1)
        scores[place] -= lost * (scores[place] - lowest)
