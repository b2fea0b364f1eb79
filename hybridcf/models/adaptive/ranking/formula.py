"""From signals to a score."""

from typing import NamedTuple

import numpy as np

from hybridcf.kernels.compile import Doubles, Floats, kernel
from hybridcf.messages.rounds import Weights
from hybridcf.models.adaptive.ranking.genes import AGAIN, NEW, gene_matrix, genes_in, questions_in
from hybridcf.models.adaptive.ranking.network import NO_NETWORK, Network, network_in
from hybridcf.models.adaptive.ranking.signals import SIGNALS
from hybridcf.models.adaptive.ranking.situation import CONTEXTS
from hybridcf.state.event_kinds import EventKinds

_OF_VECTORS = [signal.source == "vectors" for signal in SIGNALS]


class Formula(NamedTuple):
    """One question's weights.

    score = the network's + sum over signals and contexts of matrix[context, signal] * the context's degree * signal
    """

    matrix: Doubles
    network: Network = NO_NETWORK

    @classmethod
    def of(cls, weights: Weights, question: str, kinds: EventKinds) -> "Formula":
        """A question that has not been tuned has the network of the one that its genes start from."""
        tuned = questions_in(weights)
        owner = question if question in tuned else AGAIN if question != NEW and AGAIN in tuned else NEW
        return cls(gene_matrix(genes_in(weights, question, kinds)), network_in(weights, owner))

    @property
    def reads_vectors(self) -> bool:
        return bool(self.matrix[:, _OF_VECTORS].any())

    def scores(self, table: Floats, situation: Doubles) -> Doubles:
        """`table` is [signal, item]."""
        scores = _weighted_sum(table, situation, self.matrix)
        return scores + self.network.scores(table, situation) if len(self.network.outputs) else scores

    def parts(self, table: Floats, situation: Doubles) -> Doubles:
        """What each signal adds to each score."""
        weights = situation[: len(CONTEXTS)] @ self.matrix
        parts: Doubles = table * weights[:, None] + self.network.parts(table, situation)
        return parts


@kernel
def _weighted_sum(table: Floats, situation: Doubles, matrix: Doubles) -> Doubles:
    """Summed row by row, so that items with equal signals get exactly equal scores."""
    scores = np.zeros(table.shape[1])
    for row in range(len(table)):
        weight = 0.0
        for context in range(len(matrix)):
            weight += situation[context] * matrix[context, row]
        for k in range(len(scores) if weight else 0):
            scores[k] += weight * table[row, k]
    return scores
