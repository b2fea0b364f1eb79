"""Finds the few flags that are set among many, without a branch for each."""

import numpy as np
from numpy.typing import NDArray

from hybridcf.kernels.compile import Indices, kernel
from hybridcf.kernels.intrinsics import lowest_bit

FLAGS_A_STEP = 64
_FLAGS_A_WORD = 8


@kernel
def _as_bits(word: np.uint64) -> np.uint64:
    """Eight bytes of 0 or 1 as eight bits. The product gathers them in its top byte."""
    return (word * np.uint64(0x0102040810204080)) >> np.uint64(56)


@kernel
def with_others(entities: Indices, others: Indices, n_entities: int) -> Indices:
    """The entities, and after them those of the `others` that are not among them."""
    if not len(others):
        return entities
    joined, count = np.empty(len(entities) + len(others), np.int32), 0
    is_met = np.zeros(n_entities, np.bool_)
    for part in (entities, others):
        for entity in part:
            joined[count] = entity
            count += not is_met[entity]
            is_met[entity] = True
    return joined[:count]


@kernel
def take_flagged(flags: NDArray[np.uint8], size: int) -> Indices:
    """The places of the flags that are 1 among the first `size`, ascending. They are set to 0.

    Requires: the array's length is a multiple of FLAGS_A_STEP.
    """
    words = flags.view(np.uint64)
    places, count = np.empty(size, np.int32), np.uint64(0)
    for first in range(0, size, FLAGS_A_STEP):
        bits = np.uint64(0)
        for k in range(FLAGS_A_STEP // _FLAGS_A_WORD):
            word = np.uint64(first // _FLAGS_A_WORD + k)
            bits |= _as_bits(words[word]) << np.uint64(_FLAGS_A_WORD * k)
            words[word] = 0
        while bits:
            place = lowest_bit(bits)
            places[count] = np.uint64(first) + place
            bits ^= np.uint64(1) << place
            count += np.uint64(1)
    return places[: np.int64(count)]
