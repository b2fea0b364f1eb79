"""One SIMD step for the innermost loop of the neighbour evidence, which the compiler leaves as six scalar ones."""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.extending import intrinsic

from hybridcf.kernel import Floats

# The first columns of a table of sums.
N, XY, XX, YY, X, Y = range(6)
N_COLUMNS = 8

_FLOAT, _LANE = ir.FloatType(), ir.IntType(32)
_ROW = ir.VectorType(_FLOAT, N_COLUMNS)


def _generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    table, row, x, y = arguments
    one = _FLOAT(1)

    def vector(lanes: dict[int, Any]) -> Any:
        built = _ROW([0.0] * N_COLUMNS)
        for lane, value in lanes.items():
            built = builder.insert_element(built, value, _LANE(lane))
        return built

    def times_y_plus(factor: Any, term: Any) -> Any:
        return builder.fadd(builder.fmul(factor, all_y), term)

    # As a polynomial in y, whose coefficients stay in registers for as long as x is the same.
    all_y = vector(dict.fromkeys(range(N_COLUMNS), y))
    constant, linear = vector({N: one, XX: builder.fmul(x, x), X: x}), vector({XY: x, Y: one})
    moments = times_y_plus(times_y_plus(vector({YY: one}), linear), constant)
    data = context.make_array(signature.args[0])(context, builder, table).data
    address = builder.gep(builder.bitcast(data, _ROW.as_pointer()), [row])
    builder.store(builder.fadd(builder.load(address, align=4), moments), address, align=4)
    return context.get_dummy_value()


def _add_moments(_: Any, table: Any, row: Any, x: Any, y: Any) -> Any:
    """In a kernel: add 1, xy, xx, yy, x and y to `table[row]`. Requires: the table has N_COLUMNS columns."""
    return types.void(types.float32[:, ::1], types.uint64, types.float32, types.float32), _generate


add_moments = cast(Callable[[Floats, int, float, float], None], intrinsic(_add_moments))
