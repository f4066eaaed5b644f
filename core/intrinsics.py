"""Machine instructions that Numba does not expose, for use inside kernels."""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gramline.core.arrays import Array, ByteArray


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    index = context.cast(builder, arguments[1], signature.args[1], types.int64)
    return builder.gep(array.data, [index])


def _prefetch(typing: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        int32, pointer = ir.IntType(32), ir.IntType(8).as_pointer()
        address = builder.bitcast(_address(context, builder, signature, arguments), pointer)
        declared = ir.FunctionType(ir.VoidType(), [pointer, int32, int32, int32])
        function = cgutils.get_or_insert_function(builder.module, declared, "llvm.prefetch.p0")
        builder.call(function, [address, int32(0), int32(3), int32(1)])

    return types.void(array, index), generate


def _load_word(typing: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        return builder.load(builder.bitcast(address, ir.IntType(64).as_pointer()), align=1)

    return types.uint64(array, index), generate


def _store_word(typing: Any, array: Any, index: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments)
        builder.store(arguments[2], builder.bitcast(address, ir.IntType(64).as_pointer()), align=1)

    return types.void(array, index, types.uint64), generate


def _bytes_between(typing: Any, array: Any, index: Any, low: Any, high: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, lane = ir.VectorType(ir.IntType(8), 64), ir.IntType(32)
        address = _address(context, builder, signature, arguments)
        loaded = builder.load(builder.bitcast(address, vector.as_pointer()), align=1)
        firsts = (builder.insert_element(vector(None), own, lane(0)) for own in arguments[2:])
        lows, highs = (builder.shuffle_vector(v, v, ir.VectorType(lane, 64)(None)) for v in firsts)
        inside = builder.icmp_unsigned("<=", builder.sub(loaded, lows), builder.sub(highs, lows))
        return builder.bitcast(inside, ir.IntType(64))

    return types.uint64(array, index, types.uint8, types.uint8), generate


def _count_ones(typing: Any, word: Any) -> Any:
    return types.uint64(types.uint64), lambda context, builder, _, own: builder.ctpop(own[0])


def _increment(typing: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments)
        builder.atomic_rmw("add", address, context.get_constant(array.dtype, 1), "monotonic")

    return types.void(array, index), generate


prefetch = cast(Callable[[Array, Any], None], intrinsic(_prefetch))
"""Starts to fetch a contiguous array's flat element `index`. Any index is safe."""

load_word = cast(Callable[[ByteArray, Any], Any], intrinsic(_load_word))
"""The eight bytes from `index` on, as one uint64. The caller checks that all eight exist."""

store_word = cast(Callable[[ByteArray, Any, Any], None], intrinsic(_store_word))
"""Writes a uint64 as the eight bytes from `index` on. The caller checks that all eight exist."""

bytes_between = cast(Callable[[ByteArray, Any, int, int], Any], intrinsic(_bytes_between))
"""Bit i of the uint64 is set if `low <= array[index + i] <= high`. All 64 bytes must exist."""

count_ones = cast(Callable[[Any], Any], intrinsic(_count_ones))
"""How many bits of a uint64 are set."""

increment = cast(Callable[[Array, Any], None], intrinsic(_increment))
"""Adds 1 to an integer array's element `index`, atomically, so that threads can share counters."""
