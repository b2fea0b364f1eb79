"""Gradient descent on a sampled softmax, at a cost for each example that does not depend on the catalogue.

The examples of a batch share their rivals, which are drawn by popularity. Each rival's logit is corrected for that
draw (logQ). The popularity itself is given, so the dot products are left to learn the lift alone.
"""

from typing import NamedTuple

import numpy as np

from hybridcf.kernels.adam import Adam
from hybridcf.kernels.compile import Floats, Indices, vector_kernel
from hybridcf.state.vectors import Layers
from hybridcf.vectors.network import N_INPUTS, N_QUERIES, N_SUMS, STEP_WEIGHTS, WIDTH, sum_up

BATCH = 256
N_RIVALS = 512
DROPOUT = 0.25
VECTOR_RATE, LAYER_RATE = 0.08, 0.002
LATER_WEIGHT = 0.5  # of the later item's loss, where the next item's is 1
FLATTEN = 0.75  # Rivals are drawn by this power of their popularity.
# A penalty on the squared logarithm of the chances' total keeps that near 1, so that serving need not add them up.
NORMALISING = 0.05
_LARGEST_LOGIT = 30.0
_LEAST_SQUARES = 1e-3
_N_MASKS = 4096


class Pass(NamedTuple):
    """What the way forward through the network leaves for the way back."""

    sums: Floats  # [example, sum, number]
    scales: Floats  # [example, sum]
    inputs: Floats  # the sums after dropout
    hidden: Floats
    queries: Floats  # [example and query, number]


class Learner:
    """Changes `layers` by Adam, and `vectors` by Adagrad, which keeps one sum in `squares` for each row."""

    def __init__(
        self, vectors: Floats, squares: Floats, layers: Layers, popularity: Floats, rng: np.random.Generator
    ) -> None:
        self._vectors, self._squares, self._layers, self._rng = vectors, squares, layers, rng
        self._log_popularity = np.log(popularity)
        chances = popularity.astype(np.float64) ** FLATTEN
        chances /= chances.sum()
        self._cumulative = np.cumsum(chances)[:-1]
        # A rival stands for the popularity of all those that were as likely to be drawn.
        self._stands_for = np.log(popularity / -np.expm1(N_RIVALS * np.log1p(-chances))).astype(np.float32)
        self._slopes = np.zeros_like(vectors)
        self._slot = np.zeros(len(vectors), np.int32)
        self._adam = Adam(layers)
        self._masks = ((rng.random((_N_MASKS, N_INPUTS)) >= DROPOUT) / (1 - DROPOUT)).astype(np.float32)

    def step(self, histories: Indices, targets: Indices, rate: float, shrinkage: float) -> None:
        """Learn from one batch, at this share of the full rates. `shrinkage` pulls what it reads towards 0."""
        vectors, layers = self._vectors, self._layers
        mask = self._masks[self._rng.integers(_N_MASKS, size=len(histories))]
        sums, scales, inputs, hidden, queries = forward(vectors, layers, histories, mask)
        rivals = np.unique(np.searchsorted(self._cumulative, self._rng.random(N_RIVALS))).astype(np.int32)
        of_rivals, right = vectors[rivals], targets.ravel()
        of_right = vectors[right]

        odds = queries @ of_rivals.T
        _rule_out(odds, self._stands_for[rivals], rivals, histories, targets, self._slot)
        np.exp(odds, out=odds)
        logits = np.einsum("ij,ij->i", queries, of_right) + self._log_popularity[right]
        right_odds = np.exp(logits.clip(-_LARGEST_LOGIT, _LARGEST_LOGIT))
        totals = odds @ np.ones(len(rivals), np.float32) + right_odds
        weights = np.tile(np.array([1, LATER_WEIGHT], np.float32), len(histories))
        per_odds = (weights * (1 + 2 * NORMALISING * np.log(totals).clip(-5, 5)) / totals)[:, None]
        of_right_logit = per_odds * right_odds[:, None] - weights[:, None]

        of_queries = (per_odds * (odds @ of_rivals) + of_right_logit * of_right).reshape(len(histories), -1)
        of_hidden = (of_queries @ layers.output.T) * (hidden > 0)
        of_sums = (of_queries @ layers.direct.T + of_hidden @ layers.hidden.T) * mask
        _add_rows(self._slopes, rivals, odds.T @ (per_odds * queries))
        _add_rows(self._slopes, right, of_right_logit * queries)
        _spread(self._slopes, histories, of_sums.reshape(sums.shape), sums, scales)
        touched = np.concatenate((rivals, right, histories[histories >= 0]))
        _adagrad(vectors, self._slopes, self._squares, touched, self._slot, rate * VECTOR_RATE, shrinkage)

        slopes = inputs.T @ of_queries, inputs.T @ of_hidden, hidden.T @ of_queries, of_queries.sum(0, keepdims=True)
        for layer in layers:
            # Without this pull, each further round would leave the network more sure of itself.
            np.multiply(layer, np.float32(1 - rate * LAYER_RATE * shrinkage), out=layer)
        self._adam.step(slopes, rate * LAYER_RATE)


def forward(vectors: Floats, layers: Layers, histories: Indices, mask: Floats | float = 1.0) -> Pass:
    sums = np.empty((len(histories), N_SUMS, WIDTH), np.float32)
    scales = np.empty((len(histories), N_SUMS), np.float32)
    _sum_up_all(vectors, histories, sums, scales)
    inputs = sums.reshape(len(histories), -1) * mask
    hidden = np.maximum(inputs @ layers.hidden, 0)
    queries = inputs @ layers.direct + hidden @ layers.output + layers.offset
    return Pass(sums, scales, inputs, hidden, queries.reshape(-1, WIDTH))


@vector_kernel
def _sum_up_all(vectors: Floats, histories: Indices, sums: Floats, scales: Floats) -> None:
    for example in range(len(histories)):
        sum_up(vectors, histories[example], sums[example], scales[example])


@vector_kernel
def _rule_out(
    logits: Floats, stands_for: Floats, rivals: Indices, histories: Indices, targets: Indices, slot: Indices
) -> None:
    """Add what each rival stands for, and rule out those that are right or that the user has had."""
    for k in range(len(rivals)):
        slot[rivals[k]] = k + 1
    for line in range(len(logits)):
        for k in range(len(rivals)):
            logits[line, k] = min(logits[line, k] + stands_for[k], np.float32(_LARGEST_LOGIT))
        for rows in (histories[line // N_QUERIES], targets[line // N_QUERIES]):
            for row in rows:
                if row >= 0 and slot[row]:
                    logits[line, slot[row] - 1] = -_LARGEST_LOGIT
    for row in rivals:
        slot[row] = 0


@vector_kernel
def _add_rows(slopes: Floats, rows: Indices, added: Floats) -> None:
    for line in range(len(rows)):
        row = np.uint32(rows[line])
        for k in range(slopes.shape[1]):
            slopes[row, k] += added[line, k]


@vector_kernel
def _spread(slopes: Floats, histories: Indices, of_sums: Floats, sums: Floats, scales: Floats) -> None:
    """The way back through `sum_up`: add the sums' slopes to those of the histories' rows. `of_sums` is spoilt."""
    width = slopes.shape[1]
    for example in range(len(histories)):
        for which in range(N_SUMS):
            along = np.float32(0)
            for k in range(width):
                along += of_sums[example, which, k] * sums[example, which, k]
            along /= np.float32(width)
            scale = scales[example, which]
            for k in range(width):
                of_sums[example, which, k] = scale * (of_sums[example, which, k] - along * sums[example, which, k])
        for back in range(histories.shape[1]):
            if histories[example, back] < 0:
                break
            row = np.uint32(histories[example, back])
            for which in range(N_SUMS):
                weight = STEP_WEIGHTS[back, which]
                if weight:
                    for k in range(width):
                        slopes[row, k] += weight * of_sums[example, which, k]


@vector_kernel
def _adagrad(
    vectors: Floats, slopes: Floats, squares: Floats, touched: Indices, is_done: Indices, rate: float, shrinkage: float
) -> None:
    """Move each touched row once, and zero its slope."""
    for place in range(len(touched)):
        row = np.uint32(touched[place])
        if not is_done[row]:
            is_done[row] = 1
            total = np.float32(0)
            for k in range(vectors.shape[1]):
                total += slopes[row, k] * slopes[row, k]
            squares[row] += total / WIDTH
            step = np.float32(rate / np.sqrt(squares[row] + _LEAST_SQUARES))
            kept = np.float32(1 / (1 + step * shrinkage))
            for k in range(vectors.shape[1]):
                vectors[row, k] = kept * vectors[row, k] - step * slopes[row, k]
                slopes[row, k] = 0
    for row in touched:
        is_done[row] = 0
