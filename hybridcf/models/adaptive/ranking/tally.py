"""The evidence for one request: a row for each item, and a column for each kind of evidence."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hybridcf.kernels.compile import Floats, Indices, kernel
from hybridcf.kernels.flags import FLAGS_A_STEP
from hybridcf.kernels.intrinsics import CACHE_LINE
from hybridcf.kernels.references import borrowed
from hybridcf.models.adaptive.ranking.signals import N_COLUMNS
from hybridcf.vectors.network import N_QUERIES, WIDTH

_EVEN_SHARE = np.float32(1500)  # Evidence counts from about one part in this many.


@borrowed
class Tally(NamedTuple):
    """Every array but `queries` is all zero between requests."""

    sums: Floats  # [item, COLUMN]
    has_evidence: NDArray[np.uint8]  # by item: whether it competes to be a candidate
    mass: Floats  # by column: how much was added in all
    merit: Floats  # by column: what a unit of it is worth when candidates are chosen
    slot_of_item: Indices  # 1 + its place on the sheet, while there is one
    # A source may use these two as it likes, and must clear them again.
    slot_of_user: Indices
    weight_of_item: Floats
    queries: Floats  # what the learnt vectors make of the asker's history


def empty_tally(n_users: int, n_items: int) -> Tally:
    """Each item's row of sums starts a cache line."""
    size = (n_items // FLAGS_A_STEP + 1) * FLAGS_A_STEP
    memory = np.zeros((size + 1) * N_COLUMNS, np.float32)
    first = -memory.ctypes.data % CACHE_LINE // memory.itemsize
    return Tally(
        sums=memory[first : first + size * N_COLUMNS].reshape(size, N_COLUMNS),
        has_evidence=np.zeros(size, np.uint8),
        mass=np.zeros(N_COLUMNS, np.float32),
        merit=np.zeros(N_COLUMNS, np.float32),
        slot_of_item=np.zeros(n_items, np.int32),
        slot_of_user=np.zeros(n_users, np.int32),
        weight_of_item=np.zeros(n_items, np.float32),
        queries=np.zeros((N_QUERIES, WIDTH), np.float32),
    )


@kernel
def lanes(first: int, values: tuple[tuple[int, np.float32], ...]) -> tuple[np.float32, ...]:
    """Spread (column, value) pairs over the four columns from `first`, as a term of `add_to_row`."""

    def at(lane: int) -> np.float32:
        total = np.float32(0)
        for column, value in values:
            if column == first + lane:
                total = value
        return total

    return at(0), at(1), at(2), at(3)


@kernel
def nominate(tally: Tally, column: int, merit: float) -> None:
    """Let an item's share of this column count, by `merit`, towards its being a candidate. Set the mass first."""
    if tally.mass[column] > 0:
        tally.merit[column] = merit / tally.mass[column]


@kernel
def trust(mood: float) -> float:
    """How far the subject's own items may choose candidates. Someone who disliked nearly all of them needs others."""
    return min(1.0, max(0.02, 1.5 + 2 * mood))


@kernel
def share_scale(tally: Tally, column: int) -> np.float32:
    """The factor that turns a column's sums into shares of its mass, with 1 for one part in 1,500."""
    return np.float32(_EVEN_SHARE / tally.mass[column] if tally.mass[column] > 1e-30 else 0)


@kernel
def clear(tally: Tally, touched: Indices) -> None:
    """Zero what the sources have added."""
    sums = tally.sums
    for place in range(len(touched)):
        row = np.uint32(touched[place])
        for column in range(N_COLUMNS):
            sums[row, column] = 0
    for column in range(N_COLUMNS):
        tally.mass[column] = tally.merit[column] = 0
