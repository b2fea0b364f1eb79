"""The one way that functions are compiled, and names for the arrays that they take.

Kernels check no bounds: the class that owns the arrays does.

Hot loops cast their indices to `np.uint32` or `np.uint64`. For a signed index, numba adds a test on each access so
that -1 means the last element, and that test also stops the loop from using SIMD. The cast changes no value.
"""

import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

from hybridcf.kernels.cache import KernelCache
from hybridcf.kernels.callees import with_callee

Bools = NDArray[np.bool_]
Indices = NDArray[np.int32]
Longs = NDArray[np.int64]
Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Kinds = NDArray[np.uint8]

# Widens a counter, so that a kernel that it is passed to is compiled once.
as_long = cast(Callable[[Any], int], np.int64)

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def _digest_of_sources() -> str:
    sources = (path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    return hashlib.sha256(b"".join(sources)).hexdigest()[:10]


# numba checks only a kernel's own file, and pip leaves its cache behind. Without this in the cache's file name,
# an upgrade would run callers that have the old version of their callees, or of a constant, compiled in.
_DIGEST = _digest_of_sources()


def _compiled(function: Function, **options: Any) -> Function:
    function.__qualname__ += f"_{_DIGEST}"
    dispatcher: Any = numba.njit(**_OPTIONS, **options)(function)
    dispatcher._cache = KernelCache(function)
    return cast(Function, dispatcher)


def _kernel(function: Function, **options: Any) -> Function:
    dispatcher = _compiled(function, **options)
    with_callee(dispatcher, functools.partial(_compiled, **options))
    return dispatcher


def kernel(function: Function) -> Function:
    """Compile on first use, keep the machine code on disk, and release the GIL."""
    return _kernel(function)


def vector_kernel(function: Function) -> Function:
    """A kernel whose sums may be reordered, so that its loops use SIMD. NaN keeps its meaning."""
    return _kernel(function, fastmath={"reassoc", "contract", "arcp", "nsz", "afn"})


# For each kernel `with_fixed_types` that has been called, the types of its arguments. The others have None.
FIXED_TYPES: dict[Callable[..., Any], tuple[Any, ...] | None] = {}
watches_types = bool(cast(Any, numba.config).BOUNDSCHECK)


def with_fixed_types(compiled: Function) -> Function:
    """Assume of every call the argument types of the first, which is checked only while `watches_types` is set.

    For a kernel that takes dozens of arrays, working the types out costs numba several times as much as the call.
    """
    entry: Any = None
    FIXED_TYPES[compiled] = None

    @functools.wraps(compiled, updated=())
    def call(*arguments: Any) -> Any:
        nonlocal entry
        if entry is None or watches_types:
            types = tuple(map(numba.typeof, arguments))
            if FIXED_TYPES[compiled] not in (None, types):
                raise TypeError(f"{compiled.__name__} was compiled for other types than {types}")
            entry = cast(Any, compiled).compile(types)
            FIXED_TYPES[compiled] = types
        return entry(*arguments)

    return cast(Function, call)
