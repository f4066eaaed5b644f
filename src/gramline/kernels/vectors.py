"""What `simd.py` declares, in LLVM's terms."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable
from numba.np.arrayobj import populate_array

from gramline.kernels.simd import WIDTH

intrinsic: Callable[[Callable[..., Any]], Any] = extending.intrinsic

_INT = ir.IntType(32)
_INTS = ir.VectorType(_INT, WIDTH)
_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_LANES = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _widen(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _LANES:
        return value
    number = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_VECTOR(ir.Undefined), number, _INT(0))
    return builder.shuffle_vector(first, first, _INTS(None))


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


def _count_shared(builder: Any, a: Any, b: Any) -> Any:
    count = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(_INTS, [_INTS]), f"llvm.ctpop.v{WIDTH}i32"
    )
    shared = builder.and_(builder.bitcast(a, _INTS), builder.bitcast(b, _INTS))
    return builder.sitofp(builder.call(count, [shared]), _VECTOR)


def larger() -> None: ...


def shared_bits() -> None: ...


_define(larger, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
_define(shared_bits, _count_shared)
_define(operator.add, _instruction("fadd"))
_define(operator.iadd, _instruction("fadd"))
_define(operator.sub, _instruction("fsub"))
_define(operator.mul, _instruction("fmul"))
_define(operator.imul, _instruction("fmul"))
_define(operator.truediv, _instruction("fdiv"))


@intrinsic
def spread(typing: Any, number: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _widen(context, builder, arguments[0], number)

    return _LANES(number), generate


@intrinsic
def as_lanes(typing: Any, array: Any) -> Any:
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
            meminfo=None,
        )
        return view._getvalue()

    return result(array), generate


@intrinsic
def gather(typing: Any, values: Any, starts: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        floats = context.make_array(values)(context, builder, arguments[0])
        firsts = context.make_array(starts)(context, builder, arguments[1]).data
        shift = context.cast(builder, arguments[2], offset, types.int64)
        rows = []
        for lane in range(WIDTH):
            at = builder.add(builder.load(builder.gep(firsts, [_INT(lane)])), shift)
            if context.enable_boundscheck:
                last = builder.add(at, at.type(WIDTH - 1))
                cgutils.do_boundscheck(context, builder, last, floats.nitems)
            address = builder.bitcast(builder.gep(floats.data, [at]), _VECTOR.as_pointer())
            rows.append(builder.load(address, align=4))
        # Swapping the off-diagonal blocks of each size transposes a square.
        for size in (4, 2, 1):
            low = [k + WIDTH - size if k & size else k for k in range(WIDTH)]
            high = [k + size for k in low]
            for row in range(WIDTH):
                if not row & size:
                    pair = rows[row], rows[row + size]
                    rows[row] = builder.shuffle_vector(*pair, _INTS(low))
                    rows[row + size] = builder.shuffle_vector(*pair, _INTS(high))
        return context.make_tuple(builder, signature.return_type, rows)

    return types.UniTuple(_LANES, WIDTH)(values, starts, offset), generate


@intrinsic
def exceeding(typing: Any, a: Any, b: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        flags = builder.fcmp_ordered(">", *arguments)
        return builder.zext(builder.bitcast(flags, ir.IntType(WIDTH)), ir.IntType(64))

    return types.int64(_LANES, _LANES), generate


@intrinsic
def lowest_lane(typing: Any, flags: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.true_bit)

    return types.uint64(types.int64), generate
