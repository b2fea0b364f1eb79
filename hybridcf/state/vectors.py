"""Learnt item vectors as kernels read them. `hybridcf.vectors` makes them, and says what they mean."""

from typing import NamedTuple

import numpy as np

from hybridcf.kernels.compile import Floats, Indices


class Layers(NamedTuple):
    """queries = sums @ direct + max(0, sums @ hidden) @ output + offset"""

    direct: Floats
    hidden: Floats
    output: Floats
    offset: Floats


class Clusters(NamedTuple):
    """Cluster c holds the rows from `starts[c]` to `starts[c + 1]`, the most popular first."""

    starts: Indices
    centres: Floats  # [cluster, number]
    log_popularity: Floats  # of its mean member


class Vectors(NamedTuple):
    row_of_item: Indices  # -1 for none; later items lie past its end
    items: Indices  # by row; -1 once erased
    table: Floats  # [row, number]
    factors: Floats  # [row, factor]
    log_popularity: Floats  # by row
    layers: Layers
    clusters: Clusters

    def rows_of(self, items: Indices) -> Indices:
        """The row of each item, or -1. The item -1 has none."""
        rows = np.full(items.shape, -1, np.int32)
        is_known = (items >= 0) & (items < len(self.row_of_item))
        rows[is_known] = self.row_of_item[items[is_known]]
        return rows


_NO_INDICES, _NO_COLUMN, _NO_TABLE = np.zeros(0, np.int32), np.zeros(0, np.float32), np.zeros((0, 0), np.float32)
NO_VECTORS = Vectors(
    _NO_INDICES,
    _NO_INDICES,
    _NO_TABLE,
    _NO_TABLE,
    _NO_COLUMN,
    Layers(*[_NO_TABLE] * len(Layers._fields)),
    Clusters(_NO_INDICES, _NO_TABLE, _NO_COLUMN),
)
