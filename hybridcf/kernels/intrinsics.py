"""Three machine instructions that the compiler does not choose by itself. Only kernels can call them."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from hybridcf.kernels.compile import Floats, Indices, kernel

CACHE_LINE = 64  # bytes
_NUMBERS_A_LINE = CACHE_LINE // 4
_STEPS_AHEAD = 16

_INT = ir.IntType(32)
_READ, _KEEP_CLOSE, _DATA = _INT(0), _INT(3), _INT(1)

Term = tuple[Any, tuple[Any, ...]]


def _add_to_row(_: Any, table: Any, row: Any, column: Any, terms: Any) -> Any:
    """For terms (factor, lanes): `table[row, column : column + len(lanes)] += sum(factor * lanes)`, in SIMD steps.

    Lanes that do not change within a loop stay in a register. Requires: the table is contiguous.
    """
    n_lanes = len(terms[0][1])
    vector_type = ir.VectorType(ir.FloatType(), n_lanes)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def vector(values: list[Any], kinds: Any) -> Any:
            built = vector_type(None)
            for lane, (value, kind) in enumerate(zip(values, kinds, strict=True)):
                built = builder.insert_element(built, context.cast(builder, value, kind, types.float32), _INT(lane))
            return built

        products = []
        for term, (factor_kind, lane_kinds) in zip(cgutils.unpack_tuple(builder, arguments[3]), terms, strict=True):
            factor, lanes = cgutils.unpack_tuple(builder, term)
            factors = vector([factor] * n_lanes, [factor_kind] * n_lanes)
            products.append(builder.fmul(factors, vector(cgutils.unpack_tuple(builder, lanes), lane_kinds)))
        array = context.make_array(table)(context, builder, arguments[0])
        first = cgutils.get_item_pointer(context, builder, table, array, arguments[1:3])
        address = builder.bitcast(first, vector_type.as_pointer())
        total = products[0]
        for product in [*products[1:], builder.load(address, align=4)]:
            total = builder.fadd(total, product)
        builder.store(total, address, align=4)
        return context.get_dummy_value()

    return types.void(table, types.uint64, types.uint64, terms), generate


def _prefetch(_: Any, array: Any, place: Any) -> Any:
    """Start loading the element at this flat place into the cache. A place out of bounds does no harm."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _READ, _KEEP_CLOSE, _DATA])
        return context.get_dummy_value()

    return types.void(array, types.int64), generate


def _lowest_bit(_: Any, bits: Any) -> Any:
    """The place of the lowest bit that is set. Requires: one is."""
    return types.uint64(types.uint64), lambda _, builder, __, arguments: builder.cttz(arguments[0], cgutils.true_bit)


add_to_row = cast(Callable[[Floats, Any, int, tuple[Term, ...]], None], intrinsic(_add_to_row))
prefetch = cast(Callable[[NDArray[Any], Any], None], intrinsic(_prefetch))
lowest_bit = cast(Callable[[Any], Any], intrinsic(_lowest_bit))


@kernel
def prefetch_run(array: NDArray[Any], first: int, stop: int) -> None:
    """Start loading every element from the flat place `first` to `stop` into the processor's cache."""
    for place in range(first, stop, CACHE_LINE // array.itemsize):
        prefetch(array, place)
    prefetch(array, stop - 1)


@kernel
def prefetch_ahead(table: Floats | Indices, width: int, rows: Indices, place: int) -> None:
    """For a loop that reads `table[rows[place]]`, of `width` numbers: start loading the row for a few steps on."""
    row = rows[np.uint64(min(place + _STEPS_AHEAD, len(rows) - 1))]
    for column in range(0, width, _NUMBERS_A_LINE):
        prefetch(table, row * width + column)
