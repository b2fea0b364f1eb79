"""The one way that functions are compiled, and names for the arrays that they take.

Kernels check no bounds: the class that owns the arrays does.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Bools = NDArray[np.bool_]
Indices = NDArray[np.int32]
Longs = NDArray[np.int64]
Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]

# Widens a counter, so that a kernel that it is passed to is compiled once.
as_long = cast(Callable[[Any], int], np.int64)

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {"cache": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile on first use, keep the machine code on disk, and release the GIL."""
    return cast(Function, numba.njit(**_OPTIONS)(function))


def vector_kernel(function: Function) -> Function:
    """A kernel whose sums may be reordered, so that its loops use SIMD. NaN keeps its meaning."""
    return cast(Function, numba.njit(fastmath={"reassoc", "contract", "arcp", "nsz", "afn"}, **_OPTIONS)(function))
