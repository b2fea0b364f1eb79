"""Latent factors: two truncated SVDs, one of who has had what, and one of who has liked what.

    lift of an item for a history = 1 + the item's factors of choice . their mean over the history's items
    appeal of an item             = the item's factors of liking . their mean over the liked items

A lift leaves popularity out, and an appeal keeps it (PureSVD). They know nothing of order, and need no gradient
descent, so they make the most of a small or undated data set.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hybridcf.kernels.compile import Floats, Indices, Longs, vector_kernel

CHOICE_RANK, LIKING_RANK = 48, 16
RANK = CHOICE_RANK + LIKING_RANK
OF_CHOICE, OF_LIKING = (0, CHOICE_RANK), (CHOICE_RANK, RANK)  # the columns of each in a table of factors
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

    @classmethod
    def of(cls, users: Indices, rows: Indices, n_rows: int) -> "_Choices":
        """From pairs that may repeat."""
        users, rows = np.divmod(np.unique(users.astype(np.int64) * n_rows + rows), n_rows)
        return cls(np.flatnonzero(np.diff(users, prepend=-1, append=-1)), rows.astype(np.int32))


def factors_of_choice(users: Indices, rows: Indices, n_rows: int, rng: np.random.Generator) -> Floats:
    """[row, factor]"""
    choices = _Choices.of(users, rows, n_rows)
    counts = np.bincount(choices.rows, minlength=n_rows)
    scales = (1 / np.sqrt(counts + 1 + _DAMPING * counts.mean())).astype(np.float32)[:, None]
    variances, directions = _leading(_covariance(choices, scales), n_rows, CHOICE_RANK + _SPARE, rng)
    # What the same people show when their items are dealt out at random is noise (Horn's parallel analysis).
    dealt = choices._replace(rows=rng.permutation(choices.rows))
    noise = _leading(_covariance(dealt, scales), n_rows, _SPARE, rng)[0][0]
    kept = 1 / (1 + (max(noise, _LEAST_NOISE) / variances) ** _SHARPNESS)
    return _first(directions * scales * np.sqrt(kept * len(choices.rows)), CHOICE_RANK)


def factors_of_liking(users: Indices, rows: Indices, n_rows: int, rng: np.random.Generator) -> Floats:
    """[row, factor], scaled so that an item's appeal does not shrink as the catalogue grows."""
    likes = _Choices.of(users, rows, n_rows)
    shares = np.ones(len(likes.starts) - 1, np.float32)
    variances, directions = _leading(
        lambda basis: _through_users(likes, shares, basis), n_rows, LIKING_RANK + _SPARE, rng
    )
    return _first(directions * (variances > _LEAST_NOISE) * np.sqrt(n_rows), LIKING_RANK)


def _first(columns: Floats, count: int) -> Floats:
    """A very small catalogue has fewer, and gets zeros for the rest."""
    first = np.zeros((len(columns), count), np.float32)
    first[:, : columns.shape[1]] = columns[:, :count]
    return first


def _covariance(choices: _Choices, scales: Floats) -> Callable[[Floats], Floats]:
    """Multiplies by the covariance of the scaled choices, once popularity is taken out."""
    popularity = (np.bincount(choices.rows, minlength=len(scales)) / len(choices.rows)).astype(np.float32)
    lengths = np.diff(choices.starts)
    shares = (1 / (lengths + _DAMPING * lengths.mean())).astype(np.float32)

    def multiply(basis: Floats) -> Floats:
        scaled = scales * basis
        spread = _through_users(choices, shares, scaled - popularity @ scaled)
        product: Floats = scales * (spread - popularity[:, None] * spread.sum(axis=0))
        return product

    return multiply


def _leading(
    multiply: Callable[[Floats], Floats], n_rows: int, count: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """The largest eigenvalues of a symmetric matrix, and their [row, direction]."""
    product = rng.standard_normal((n_rows, count), np.float32)
    for _ in range(_ITERATIONS):
        basis = np.ascontiguousarray(np.linalg.qr(product)[0])
        product = multiply(basis)
    variances, rotation = np.linalg.eigh(basis.T @ product)
    return variances[::-1].clip(1e-6), basis @ rotation[:, ::-1]


@vector_kernel
def _through_users(choices: _Choices, shares: Floats, numbers: Floats) -> Floats:
    """Give each row, from each of its users, that user's share of the sum of the numbers of their rows."""
    starts, rows = choices
    spread, given = np.zeros(numbers.shape, np.float32), np.empty(numbers.shape[1], np.float32)
    for user, share in enumerate(shares):
        own = rows[starts[user] : starts[user + 1]]
        given[:] = 0
        for row in own:
            for k in range(len(given)):
                given[k] += share * numbers[np.uint32(row), k]
        for row in own:
            for k in range(len(given)):
                spread[np.uint32(row), k] += given[k]
    return spread


@vector_kernel
def products(factors: Floats, columns: tuple[int, int], history: Indices, rows: Indices) -> Floats:
    """Each row's dot product with the damped mean of a history of rows, in these columns. The row -1 gets 0."""
    first, stop = np.uint64(columns[0]), np.uint64(columns[1])
    mean, found = np.zeros(RANK, np.float32), np.zeros(len(rows), np.float32)
    share = np.float32(1 / (len(history) + 1))
    for row in history:
        for k in range(first, stop):
            mean[k] += share * factors[np.uint32(row), k]
    for place, row in enumerate(rows):
        if row >= 0:
            product = np.float32(0)
            for k in range(first, stop):
                product += mean[k] * factors[np.uint32(row), k]
            found[place] = product
    return found
