"""Trains a question's network by Adam, on the same loss as its genes: the likelihood of each right item."""

import time

import numpy as np

from hybridcf.kernels.adam import Adam
from hybridcf.kernels.compile import Doubles, Floats
from hybridcf.models.adaptive.ranking.fitting import VALUE_STEP, Fitting
from hybridcf.models.adaptive.ranking.network import IS_INPUT, N_UNITS, NO_NETWORK, Network, empty_network, presence
from hybridcf.models.adaptive.ranking.situation import CONTEXTS, FACT

LEAST_CASES = 1000  # With fewer, the genes do better alone.
_BATCH, _PASSES, _RATE = 64, 10, 0.01
_PRIOR_PRECISION = 25.0  # of each weight, on inputs of unit spread
_LEAST_SPREAD = 0.3  # An input that hardly varies is not blown up.
_CASES_MEASURED = 1000


def learn(fitting: Fitting, matrix: Doubles, rng: np.random.Generator, deadline: float) -> Network:
    """A network that adds to the genes' `matrix`. They move along with it here, so they must be polished afterwards."""
    values, stands_for, situations, rows = fitting
    if len(values) < LEAST_CASES:
        return NO_NETWORK
    measured = slice(None, None, len(values) // _CASES_MEASURED)
    signal_means, signal_spreads = _standards(VALUE_STEP * values[measured].swapaxes(1, 2)[stands_for[measured] > 0])
    fact_means, fact_spreads = _standards(situations)
    fact_means[FACT.always], fact_spreads[FACT.always] = 0, 1
    facts = ((situations - fact_means) / fact_spreads).astype(np.float32)
    contexts = situations[:, : len(CONTEXTS)].astype(np.float32)
    presences = presence(situations).astype(np.float32)
    log_stands_for = np.log(stands_for, out=np.full_like(stands_for, -np.inf), where=stands_for > 0)
    # NumPy is several times as fast with whole cases as with a column that it must broadcast.
    scales, shifts = (
        np.repeat(by_signal[:, None], values.shape[2], axis=1)
        for by_signal in (VALUE_STEP / signal_spreads, signal_means / signal_spreads)
    )

    genes, is_input = (matrix[:, rows] * signal_spreads).astype(np.float32), IS_INPUT[rows]
    moves = np.zeros_like(genes)
    of_signals = (rng.normal(0, 0.7 / np.sqrt(len(rows)), (N_UNITS, len(rows))) * is_input).astype(np.float32)
    of_situation = rng.normal(0, 0.2, (N_UNITS, len(FACT))).astype(np.float32)
    # Outputs that few cases speak for start near 0, and stay there.
    outputs = np.resize(np.array([0.1, -0.1], np.float32), N_UNITS)[:, None] * np.sqrt(presences.mean(axis=0))
    adam = Adam([moves, of_signals, of_situation, outputs], pull=_PRIOR_PRECISION / len(values))
    order = np.concatenate([rng.permutation(len(values)) for _ in range(_PASSES)])
    for done in range(0, len(order), _BATCH):
        if time.thread_time() > deadline:
            if done < len(values):  # Before one whole pass, the weights are mostly their random start.
                return NO_NETWORK
            break
        batch = order[done : done + _BATCH]
        signals = values[batch] * scales - shifts  # [case, signal, slot]
        hidden = np.maximum(of_signals @ signals + (facts[batch] @ of_situation.T)[..., None], 0)
        own_outputs = presences[batch] @ outputs.T  # [case, unit]
        scores = ((contexts[batch] @ (genes + moves))[:, None] @ signals + own_outputs[:, None] @ hidden)[:, 0]
        of_scores = _slope_of_loss(scores + log_stands_for[batch])
        of_inputs = (hidden > 0) * (own_outputs[..., None] * of_scores[:, None])
        slopes = [
            contexts[batch].T @ (signals @ of_scores[..., None])[..., 0] * is_input,
            (of_inputs @ signals.swapaxes(1, 2)).sum(axis=0) * is_input,
            of_inputs.sum(axis=2).T @ facts[batch],
            (hidden @ of_scores[..., None])[..., 0].T @ presences[batch],
        ]
        adam.step(slopes, _RATE * min(1, 2 * (1 - done / len(order))))

    network = empty_network(N_UNITS)._replace(of_situation=of_situation / fact_spreads, outputs=outputs)
    network.of_signals[:, rows] = of_signals / signal_spreads
    network.of_situation[:, FACT.always] -= (
        network.of_signals[:, rows] @ signal_means + network.of_situation @ fact_means
    )
    return network


def _standards(samples: np.ndarray) -> tuple[Floats, Floats]:
    """Each column's mean and spread."""
    return samples.mean(axis=0).astype(np.float32), np.maximum(samples.std(axis=0), _LEAST_SPREAD).astype(np.float32)


def _slope_of_loss(scores: Floats) -> Floats:
    """The gradient of the mean of -log(the softmax share of each case's first slot)."""
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    shares: Floats = odds / odds.sum(axis=1, keepdims=True)
    shares[:, 0] -= 1
    shares /= len(scores)
    return shares
