"""What `intrinsics.py` declares, in LLVM's terms."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

intrinsic: Callable[[Callable[..., Any]], Any] = extending.intrinsic


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    index = context.cast(builder, arguments[1], signature.args[1], types.int64)
    return builder.gep(array.data, [index])


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        int32, pointer = ir.IntType(32), ir.IntType(8).as_pointer()
        address = builder.bitcast(_address(context, builder, signature, arguments), pointer)
        declared = ir.FunctionType(ir.VoidType(), [pointer, int32, int32, int32])
        function = cgutils.get_or_insert_function(builder.module, declared, "llvm.prefetch.p0")
        for_reading, keep_in_all_caches, is_data = int32(0), int32(3), int32(1)
        builder.call(function, [address, for_reading, keep_in_all_caches, is_data])

    return types.void(array, index), generate


@intrinsic
def load_word(typing: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        return builder.load(builder.bitcast(address, ir.IntType(64).as_pointer()), align=1)

    return types.uint64(array, index), generate


@intrinsic
def store_word(typing: Any, array: Any, index: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments)
        builder.store(arguments[2], builder.bitcast(address, ir.IntType(64).as_pointer()), align=1)

    return types.void(array, index, types.uint64), generate


@intrinsic
def bytes_between(typing: Any, array: Any, index: Any, low: Any, high: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, lane = ir.VectorType(ir.IntType(8), 64), ir.IntType(32)
        address = _address(context, builder, signature, arguments)
        loaded = builder.load(builder.bitcast(address, vector.as_pointer()), align=1)

        def in_every_lane(byte: Any) -> Any:
            first = builder.insert_element(vector(None), byte, lane(0))
            return builder.shuffle_vector(first, first, ir.VectorType(lane, 64)(None))

        lows, highs = in_every_lane(arguments[2]), in_every_lane(arguments[3])
        inside = builder.icmp_unsigned("<=", builder.sub(loaded, lows), builder.sub(highs, lows))
        return builder.bitcast(inside, ir.IntType(64))

    return types.uint64(array, index, types.uint8, types.uint8), generate


@intrinsic
def count_ones(typing: Any, word: Any) -> Any:
    return types.uint64(types.uint64), lambda context, builder, _, words: builder.ctpop(*words)


@intrinsic
def increment(typing: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments)
        builder.atomic_rmw("add", address, context.get_constant(array.dtype, 1), "monotonic")

    return types.void(array, index), generate


@intrinsic
def fused(typing: Any, a: Any, b: Any, c: Any) -> Any:
    real = types.float64
    return real(real, real, real), lambda context, builder, _, terms: builder.fma(*terms)
