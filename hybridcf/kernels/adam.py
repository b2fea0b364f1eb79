"""Adam (Kingma and Ba, 2015): gradient descent in which each weight's step is scaled by its own recent slopes."""

from collections.abc import Iterable

import numpy as np

from hybridcf.kernels.compile import Floats, vector_kernel

_MOMENTUM, _MEMORY = 0.9, 0.99


class Adam:
    """Changes the arrays, which must be contiguous, in place. `pull` times a weight is added to its slope."""

    def __init__(self, arrays: Iterable[Floats], pull: float = 0.0) -> None:
        self._arrays = [(array.ravel(), *np.zeros((2, array.size), np.float32)) for array in arrays]
        self._pull, self._n_steps = pull, 0

    def step(self, slopes: Iterable[Floats], rate: float) -> None:
        self._n_steps += 1
        warmed = (1 - _MEMORY**self._n_steps) ** 0.5
        for (weights, mean, square), slope in zip(self._arrays, slopes, strict=True):
            _step(weights, slope.ravel(), mean, square, rate * warmed, self._pull)


@vector_kernel
def _step(weights: Floats, slopes: Floats, mean: Floats, square: Floats, rate: float, pull: float) -> None:
    for k in range(len(weights)):
        slope = slopes[k] + np.float32(pull) * weights[k]
        mean[k] += np.float32(1 - _MOMENTUM) * (slope - mean[k])
        square[k] += np.float32(1 - _MEMORY) * (slope * slope - square[k])
        weights[k] -= np.float32(rate) * mean[k] / np.sqrt(square[k] + np.float32(1e-12))
