"""Eight float32 values as one number in a kernel, for loops too short to vectorise by themselves.

Each of the eight is a lane. Lanes never mix, so one lane's result does not depend on the others.
"""

import math
from typing import Any

import numpy as np

from gramline.core.arrays import Float32Array, Int64Array
from gramline.kernels import compiled_from

WIDTH = 8
Lanes = Any  # One value for each lane, or an array of such values. They take + - * and /.

_instruction = compiled_from("gramline.kernels.vectors")


def aligned_zeros(*shape: int) -> Float32Array:
    """Zeros with a last axis for the lanes, placed so that no value spans two cache lines."""
    size = math.prod(shape) * WIDTH
    floats = np.zeros(size + WIDTH, np.float32)
    start = -floats.ctypes.data // floats.itemsize % WIDTH
    return floats[start : start + size].reshape(*shape, WIDTH)


@_instruction
def spread(number: Any) -> Lanes:
    """A number in every lane."""
    return np.full(WIDTH, number, np.float32).view(_PythonLanes)


@_instruction
def as_lanes(array: Float32Array) -> Lanes:
    """A contiguous array with its last axis as the lanes. It does not keep the array alive."""
    return array.view(_PythonLanes)


@_instruction
def gather(values: Float32Array, starts: Int64Array, offset: Any) -> Lanes:
    """WIDTH values, of which number k has `values[starts[lane] + offset + k]` in each lane."""
    return tuple(spread(values[starts + int(offset) + k]) for k in range(WIDTH))


@_instruction
def larger(a: Lanes, b: Lanes) -> Lanes:
    """The larger value in each lane."""
    return spread(np.where(a > b, a, b))


@_instruction
def shared_bits(a: Lanes, b: Lanes) -> Lanes:
    """How many of a lane's 32 bits are set in both values."""
    return spread(np.bitwise_count(np.asarray(a).view(np.uint32) & np.asarray(b).view(np.uint32)))


@_instruction
def exceeding(a: Lanes, b: Lanes) -> int:
    """One bit for each lane in which the first value is the larger."""
    return sum(1 << lane for lane in np.flatnonzero(a > b).tolist())


@_instruction
def lowest_lane(bits: int) -> Any:
    """The first lane among the bits that `exceeding` gave."""
    return np.uint64(int(bits & -bits).bit_length() - 1)


class _PythonLanes(np.ndarray[Any, Any]):
    """Lanes when kernels run as Python. Like numbers, they are never changed in place."""

    @property  # type: ignore[misc]
    def shape(self) -> Any:
        return super().shape[:-1]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __getitem__(self, index: Any) -> Any:
        item = super().__getitem__(index)
        return item.copy() if item.ndim == 1 else item

    def __setitem__(self, index: Any, value: Any) -> None:
        np.asarray(self)[index] = value

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **ignored: Any) -> Any:
        return ufunc(*(np.asarray(operand, np.float32) for operand in operands)).view(_PythonLanes)
