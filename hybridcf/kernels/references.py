"""Spares kernels the counting of references, which is a sixth of the time of a list."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import types
from numba.core import cgutils
from numba.experimental import structref
from numba.extending import intrinsic, models, register_model, typeof_impl, unbox

Record = TypeVar("Record")
_new: Any = structref.new


@structref.register
class _Reference(types.StructRef):
    pass


structref.define_boxing(_Reference, structref.StructRefProxy)


def _by_reference(_: Any, record: Any) -> Any:
    """A reference with the same fields as this named tuple.

    A tuple is passed by value, and each of its arrays is then counted on the way in and out of every call.
    """
    fields = tuple(zip(record.fields, record.types, strict=True))
    reference = _Reference(fields)  # type: ignore[no-untyped-call]

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        made = context.compile_internal(builder, lambda: _new(reference), reference(), [])
        for name, kind, value in zip(
            record.fields, record.types, cgutils.unpack_tuple(builder, *arguments), strict=True
        ):
            context.get_setattr(name, types.void(reference, kind))(builder, (made, value))
        return made

    return reference(record), generate


by_reference = cast(Callable[[Record], Record], intrinsic(_by_reference))


class _Borrowed(types.NamedTuple):
    pass


register_model(_Borrowed)(models.TupleModel)


@unbox(_Borrowed)  # type: ignore[untyped-decorator]
def _unbox_uncounted(kind: Any, record: Any, unboxing: Any) -> Any:
    python = unboxing.context.subtarget(enable_nrt=False).get_python_api(unboxing.builder)
    return python.to_native_value(types.NamedTuple(kind.types, kind.instance_class), record)


def borrowed(record_class: type[Record]) -> type[Record]:
    """Kernels use the arrays of this named tuple without counting, as the caller in Python keeps them alive.

    Requires: no kernel returns one of them, or a part of one.
    """

    @typeof_impl.register(record_class)
    def _(record: Any, context: Any) -> Any:
        return _Borrowed([typeof_impl(field, context) for field in record], record_class)  # type: ignore[no-untyped-call]

    return record_class
