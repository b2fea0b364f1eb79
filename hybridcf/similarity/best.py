"""The best k of many scores, with ties broken the same way every time."""

import numpy as np

from hybridcf.kernel import Doubles, Floats, Indices, Longs, kernel

_BUCKETS = 256


@kernel
def roughly_best(scores: Floats, k: int) -> Indices:
    """The places of the k highest scores and of a few just below them, in no order of merit. Scores are positive.

    A positive float's bits rise with its logarithm, so a histogram of them finds the cut in two passes.
    """
    bits = scores.view(np.int32)
    top = np.int32(0)
    for place in range(len(bits)):
        top = max(top, bits[place])
    histogram = np.zeros(_BUCKETS, np.int32)
    for place in range(len(bits)):
        histogram[np.uint32(min((top - bits[place]) >> 19, _BUCKETS - 1))] += 1
    cut, count = 0, histogram[0]
    while count < k and cut < _BUCKETS - 1:
        cut += 1
        count += histogram[cut]
    places, count = np.empty(count + 1, np.int32), 0
    for place in range(len(bits)):
        places[np.uint32(count)] = place
        count += min((top - bits[place]) >> 19, _BUCKETS - 1) <= cut
    return places[:count]


@kernel
def best_of(places: Indices, scores: Floats | Doubles, entities: Indices, rank: Longs, k: int) -> Indices:
    """The k of `places` with the highest scores, best first. The entity of lower rank wins a tie."""
    size = min(k, len(places))
    heap = places[:size].copy()  # the worst is on top

    def worse(a: int, b: int) -> bool:
        return bool(scores[a] < scores[b] or (scores[a] == scores[b] and rank[entities[a]] > rank[entities[b]]))

    def sink(place: int, node: int, end: int) -> None:
        child = 2 * node + 1
        while child < end:
            if child + 1 < end and worse(heap[child + 1], heap[child]):
                child += 1
            if not worse(heap[child], place):
                break
            heap[node] = heap[child]
            node, child = child, 2 * child + 1
        heap[node] = place

    for node in range(size // 2 - 1, -1, -1):
        sink(heap[node], node, size)
    for place in places[size:]:
        if size and worse(heap[0], place):
            sink(place, 0, size)
    for end in range(size - 1, 0, -1):
        last = heap[end]
        heap[end] = heap[0]
        sink(last, 0, end)
    return heap


@kernel
def best_positive(scores: Floats, entities: Indices, rank: Longs, k: int) -> Indices:
    """The places of the k highest of many positive scores, best first."""
    return best_of(roughly_best(scores, k), scores, entities, rank, k)
