"""Latent factors: the main ways in which people's choices differ, as a truncated SVD of who has had what.

    lift of an item for a history = 1 + the item's factors . the mean factors of the history's items

They know nothing of order, and need no gradient descent, so they make the most of a small or undated data set.
"""

from typing import NamedTuple

import numpy as np

from hybridcf.kernels.compile import Floats, Indices, Longs, vector_kernel

RANK = 48
_SPARE = 8  # The last directions of a subspace iteration converge slowly, so a few more are carried along.
_ITERATIONS = 8
# This share of the mean count is added to every count, or the first factors would each describe a few hermits.
_DAMPING = 0.3
_LEAST_NOISE = 1e-3
_SHARPNESS = 4  # of the fade from the directions that stand out of the noise to those that do not


class _Choices(NamedTuple):
    """User u has had the rows from `starts[u]` to `starts[u + 1]`."""

    starts: Longs
    rows: Indices


def factors_of(users: Indices, rows: Indices, n_rows: int, rng: np.random.Generator) -> Floats:
    """[row, factor], from pairs that may repeat."""
    users, rows = np.divmod(np.unique(users.astype(np.int64) * n_rows + rows), n_rows)
    choices = _Choices(np.flatnonzero(np.diff(users, prepend=-1, append=-1)), rows.astype(np.int32))
    counts = np.bincount(rows, minlength=n_rows)
    scales = (1 / np.sqrt(counts + 1 + _DAMPING * counts.mean())).astype(np.float32)[:, None]
    variances, directions = _principal(choices, scales, RANK + _SPARE, rng)
    # What the same people show when their items are dealt out at random is noise (Horn's parallel analysis).
    noise = _principal(choices._replace(rows=rng.permutation(choices.rows)), scales, _SPARE, rng)[0][0]
    kept = 1 / (1 + (max(noise, _LEAST_NOISE) / variances[:RANK]) ** _SHARPNESS)
    factors = np.zeros((n_rows, RANK), np.float32)
    factors[:, : len(kept)] = directions[:, :RANK] * scales * np.sqrt(kept * len(rows))
    return factors


def _principal(choices: _Choices, scales: Floats, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """The largest variances of the scaled choices, once popularity is taken out, and their [row, direction]."""
    popularity = (np.bincount(choices.rows, minlength=len(scales)) / len(choices.rows)).astype(np.float32)
    product = rng.standard_normal((len(scales), count), np.float32)
    for _ in range(_ITERATIONS):
        basis = np.linalg.qr(product)[0]
        scaled = np.ascontiguousarray(scales * basis)
        spread = _through_users(choices, scaled - popularity @ scaled)
        product = scales * (spread - popularity[:, None] * spread.sum(axis=0))
    variances, rotation = np.linalg.eigh(basis.T @ product)
    return variances[::-1].clip(1e-6), basis @ rotation[:, ::-1]


@vector_kernel
def _through_users(choices: _Choices, numbers: Floats) -> Floats:
    """Give each row, from each of its users, the damped mean of the numbers of that user's rows."""
    starts, rows = choices
    spread, mean = np.zeros(numbers.shape, np.float32), np.empty(numbers.shape[1], np.float32)
    damping = _DAMPING * len(rows) / (len(starts) - 1)
    for user in range(len(starts) - 1):
        own = rows[starts[user] : starts[user + 1]]
        share = np.float32(1 / (len(own) + damping))
        mean[:] = 0
        for row in own:
            for k in range(len(mean)):
                mean[k] += share * numbers[np.uint32(row), k]
        for row in own:
            for k in range(len(mean)):
                spread[np.uint32(row), k] += mean[k]
    return spread


@vector_kernel
def lifts(factors: Floats, history: Indices, rows: Indices) -> Floats:
    """The lift of each of these rows, for a history of rows. The row -1 has no factors, and so the lift 1."""
    mean, found = np.zeros(RANK, np.float32), np.ones(len(rows), np.float32)
    share = np.float32(1 / (len(history) + 1))
    for row in history:
        for k in range(RANK):
            mean[k] += share * factors[np.uint32(row), k]
    for place, row in enumerate(rows):
        if row >= 0:
            excess = np.float32(0)
            for k in range(RANK):
                excess += mean[k] * factors[np.uint32(row), k]
            found[place] += excess
    return found
