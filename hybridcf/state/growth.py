"""Arrays that grow with the number of users, items or attribute values."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Element = TypeVar("Element", bound=np.generic)


def grown(array: NDArray[Element], size: int, fill: Any = 0) -> NDArray[Element]:
    """`array` if it has `size` rows, or else a copy with those and room to spare."""
    if size <= len(array):
        return array
    # Zeroed pages take no memory until they are written.
    larger = np.zeros((max(size, len(array) * 3 // 2 + 64), *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    if fill:
        larger[len(array) :] = fill
    return larger
