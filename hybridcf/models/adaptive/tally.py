"""The evidence for one request: a row for each item, and a column for each kind of evidence."""

from typing import NamedTuple

import numpy as np

from hybridcf.kernel import Bools, Floats, Indices, as_long, kernel, vector_kernel
from hybridcf.similarity.best import roughly_best
from hybridcf.state.growth import grown
from hybridcf.state.trend import WINDOWS

(
    PATH_NEXT,
    PATH_AROUND,
    AFTER,
    BEFORE,
    NEAR_SESSION,
    NEAR_LIKED,
    CORATED,
    PEERS_ACTIVE,
    PEERS,
    SEGMENT,
    # The rest are sums of the above, each entry weighted by an opinion.
    AGREEMENT,
    PEERS_TASTE,
    CORATED_TASTE,
    PATH_TASTE,
    TOUCHED,
) = range(15)
N_COLUMNS = 16  # one cache line an item
N_CANDIDATES = 250

# What a column's share of its mass is worth when candidates are chosen. Tuning does not move these.
_MERIT = np.zeros(N_COLUMNS, np.float32)
_MERIT[[PATH_NEXT, AFTER, NEAR_SESSION, CORATED, PEERS, SEGMENT]] = 3, 1, 1, 1.5, 1, 1.5
_TREND_MERIT = np.array([0.05, 0.5, 1, 1], np.float32) / np.array(WINDOWS, np.float32)
_ALWAYS = np.float32(1e6)  # in the TOUCHED column: a candidate whatever its evidence
_TOUCHED_MERIT = 1e-8


class Tally(NamedTuple):
    sums: Floats  # [item, column], zero between requests
    touched: Indices  # the items that have any evidence
    n_touched: Indices  # one number
    mass: Floats  # by column: how much was added in all


def tally_for(n_items: int, old: Tally | None = None) -> Tally:
    if old is None:
        old = Tally(np.zeros((0, N_COLUMNS), "f4"), np.zeros(0, "i4"), np.zeros(1, "i4"), np.zeros(N_COLUMNS, "f4"))
    return old._replace(sums=grown(old.sums, n_items + 1), touched=grown(old.touched, n_items + 1))


@kernel
def touch(sums: Floats, touched: Indices, n_touched: int, item: np.uint32) -> int:
    """Note that an item has evidence, without a branch. Returns the new count."""
    touched[np.uint32(n_touched)] = item
    is_new = sums[item, TOUCHED] == 0
    sums[item, TOUCHED] = 1
    return n_touched + int(is_new)


@vector_kernel
def candidates(
    tally: Tally, leaders: Indices, always: Indices, counts: Indices, allowed: Bools, mood: float
) -> Indices:
    """About N_CANDIDATES allowed items with the most evidence, trending `leaders` and `always` among them."""
    sums, touched, n_touched = tally.sums, tally.touched, as_long(tally.n_touched[0])
    for item in leaders:
        n_touched = touch(sums, touched, n_touched, np.uint32(item))
    for item in always:
        n_touched = touch(sums, touched, n_touched, np.uint32(item))
        sums[item, TOUCHED] = _ALWAYS
    tally.n_touched[0] = n_touched
    # Someone who disliked nearly everything needs candidates that their ratings do not point at.
    worth, trust = np.empty(N_COLUMNS, np.float32), min(1.0, max(0.02, 1.5 + 2 * mood))
    for column in range(N_COLUMNS):
        worth[column] = (
            (1 if column == SEGMENT else trust) * _MERIT[column] / tally.mass[column] if tally.mass[column] > 0 else 0
        )
    worth[TOUCHED] = _TOUCHED_MERIT
    merits, eligible, count = np.empty(n_touched, np.float32), np.empty(n_touched, np.int32), 0
    for place in range(n_touched):
        row, merit = np.uint32(touched[place]), np.float32(0)
        for column in range(N_COLUMNS):
            merit += worth[column] * sums[row, column]
        for window in range(len(WINDOWS)):
            merit += _TREND_MERIT[window] * np.float32(counts[row, window])
        merits[np.uint32(count)], eligible[np.uint32(count)] = max(merit, np.float32(0)), row
        count += allowed[row]
    chosen = roughly_best(merits[:count], N_CANDIDATES)
    for place in range(len(chosen)):
        chosen[place] = eligible[chosen[place]]
    return chosen


@kernel
def clear(tally: Tally) -> None:
    sums, touched = tally.sums, tally.touched
    for place in range(tally.n_touched[0]):
        row = np.uint32(touched[place])
        for column in range(N_COLUMNS):
            sums[row, column] = 0
    tally.n_touched[0] = 0
    tally.mass[:] = 0
