"""Eight float32 values as one number in a kernel, so that eight pairs are aligned at once.

Sentences are too short for the loops within one to vectorise. Lanes never mix, so a pair's result
does not depend on its neighbours.
"""

import operator
from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core.imputils import impl_ret_borrowed
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numba.np.arrayobj import populate_array

from gramline.core.arrays import Float32Array

WIDTH = 8
Lanes = Any  # One value for each lane, or an array of such values.

_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_LANES = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _widen(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _LANES:
        return value
    number = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_VECTOR(ir.Undefined), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))


def _define(function: Callable[..., Any], emit: Callable[[Any, Any, Any], Any]) -> None:
    """Makes `function` work on lanes, and on lanes with a number."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(arguments, signature.args, strict=True)
        return emit(builder, *(_widen(context, builder, value, kind) for value, kind in pairs))

    type_callable(function)(lambda context: lambda a, b: _LANES if _LANES in (a, b) else None)
    for kinds in ((_LANES, _LANES), (_LANES, types.Number), (types.Number, _LANES)):
        lower_builtin(function, *kinds)(lower)


def _instruction(name: str) -> Callable[[Any, Any, Any], Any]:
    return lambda builder, a, b: getattr(builder, name)(a, b, flags=["contract"])


def least(a: Lanes, b: Lanes) -> Lanes:
    """The smaller value in each lane."""
    return min(a, b)


_define(least, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
_define(operator.add, _instruction("fadd"))
_define(operator.iadd, _instruction("fadd"))
_define(operator.sub, _instruction("fsub"))
_define(operator.mul, _instruction("fmul"))
_define(operator.imul, _instruction("fmul"))
_define(operator.truediv, _instruction("fdiv"))


def _spread(typing: Any, number: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _widen(context, builder, arguments[0], number)

    return _LANES(number), generate


def _as_lanes(typing: Any, array: Any) -> Any:
    result = types.Array(_LANES, array.ndim - 1, "C", aligned=False)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        floats = context.make_array(array)(context, builder, arguments[0])
        view = context.make_array(result)(context, builder)
        populate_array(
            view,
            data=builder.bitcast(floats.data, view.data.type),
            shape=[builder.extract_value(floats.shape, axis) for axis in range(result.ndim)],
            strides=[builder.extract_value(floats.strides, axis) for axis in range(result.ndim)],
            itemsize=4 * WIDTH,
            meminfo=floats.meminfo,
        )
        return impl_ret_borrowed(context, builder, result, view._getvalue())

    return result(array), generate


spread = cast(Callable[[Any], Lanes], intrinsic(_spread))
"""A number in every lane."""

as_lanes = cast(Callable[[Float32Array], Lanes], intrinsic(_as_lanes))
"""A view of a contiguous float32 array whose last axis, of length WIDTH, becomes the lanes."""
