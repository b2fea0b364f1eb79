"""An item's rows while some of its users sleep. A fresh row knows only the awake, so the held one keeps a share."""

from typing import NamedTuple

import numpy as np

from hybridcf.kernels.compile import Floats, Indices, Longs, as_long, kernel, with_fixed_types
from hybridcf.kernels.top_k import best_positive
from hybridcf.similarity.builders import RowSums
from hybridcf.similarity.table import Neighbours, Table, resize

_TINY = 1e-30  # A strength that is never renewed shrinks towards zero.


class Counts(NamedTuple):
    """By item."""

    awake: Indices  # its events in memory
    everyone: Indices  # with those of the sleepers
    rank: Longs


class Blend(NamedTuple):
    item: int
    n_changes: int  # since the held row was built
    most_sources: int  # the latest events that a row is built from
    is_overlap: bool  # or else it is a row of sequences


@with_fixed_types
@kernel
def blend(draft: Table, held: Neighbours, how: Blend, counts: Counts, working: RowSums) -> None:
    """Turn the fresh row 0 of `draft` into an estimate of the row that all users would give.

    Of the events that the row would be built from, let a share `new` have come since the held one, and a share
    `awake` be in memory. Then

        strength = max((1 - new) * held + new * fresh, awake * fresh)

    The first is a running mean. The second is what the awake alone prove, and gives a new pair its weight at once.
    """
    n_sources = min(counts.everyone[how.item], how.most_sources)
    awake = min(counts.awake[how.item] / n_sources, 1.0)
    new = min(how.n_changes / n_sources, 1.0) if held.length[how.item] and awake < 1 else 1.0
    fresh, (sums, touched, is_touched, _), n_touched = draft.rows, working, 0
    for place in range(held.start[how.item], held.start[how.item] + (held.length[how.item] if new < 1 else 0)):
        other = touched[n_touched] = held.other[place]
        n_touched += not is_touched[other]
        is_touched[other] = True
        first, second = _additive(held.strength[place], how.is_overlap)
        sums[other, 0], sums[other, 1] = (1 - new) * first, (1 - new) * second
    for place in range(fresh.start[0], fresh.start[0] + fresh.length[0]):
        other = touched[n_touched] = fresh.other[place]
        n_touched += not is_touched[other]
        is_touched[other] = True
        first, second = _additive(fresh.strength[place], how.is_overlap)
        # A few who are awake speak for all, but a pair cannot share more users than the rarer item has.
        if how.is_overlap:  # It was divided by the roots of both items' counts among the awake.
            scale = np.sqrt(counts.awake[other] / counts.everyone[other] / awake)
            share = counts.everyone[other] / n_sources
            scale = min(scale, np.sqrt(min(share, 1 / share)) / max(new * first, _TINY))
        else:
            scale = min(1.0, counts.everyone[other] / max(counts.awake[other], 1) * awake / max(new, _TINY))
        first, second = scale * first, scale * second
        mean = sums[other, 0] + new * first, sums[other, 1] + new * second
        proven = awake * first, awake * second
        is_more = _merit(proven, how.is_overlap) > _merit(mean, how.is_overlap)
        sums[other, 0], sums[other, 1] = proven if is_more else mean

    merits = np.empty(n_touched, np.float32)
    for k in range(n_touched):
        components = np.float64(sums[touched[k], 0]), np.float64(sums[touched[k], 1])
        merits[k] = max(_merit(components, how.is_overlap), _TINY)
    best = best_positive(merits, touched, counts.rank, as_long(draft.blocks.sizes[-1]))
    resize(draft, as_long(0), len(best))
    for k, chosen in enumerate(best):
        other, place = touched[chosen], fresh.start[0] + k
        fresh.other[place], fresh.strength[place, 0] = other, sums[other, 0]
        fresh.strength[place, 1] = sums[other, 1] / max(sums[other, 0], _TINY) if how.is_overlap else sums[other, 1]
    for other in touched[:n_touched]:
        sums[other, 0] = sums[other, 1] = is_touched[other] = 0


@kernel
def _additive(strengths: Floats, is_overlap: bool) -> tuple[np.float64, np.float64]:
    """The two components in a form that can be summed: an agreement is weighted by its overlap."""
    return np.float64(strengths[0]), np.float64(strengths[1]) * (strengths[0] if is_overlap else 1.0)


@kernel
def _merit(components: tuple[np.float64, np.float64], is_overlap: bool) -> np.float64:
    """What the builders order a row by. A neighbour that came after counts twice as much as one that came before."""
    first, second = components
    return first if is_overlap else 2 * first + second
