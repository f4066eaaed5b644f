"""Eight float32 values as one number in a kernel, for loops too short to vectorise on their own.

Lanes never mix, so one lane's result does not depend on what the others hold.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gramline.core.arrays import Float32Array, Int64Array
from gramline.kernels import deferred

WIDTH = 8
Lanes = Any  # One value for each lane, or an array of such values. They take + - * and /.

_CODE = "gramline.kernels.vectors"

larger: Callable[[Lanes, Lanes], Lanes] = deferred(_CODE, "larger")
"""The larger value in each lane."""

shared_bits: Callable[[Lanes, Lanes], Lanes] = deferred(_CODE, "shared_bits")
"""How many of a lane's 32 bits are set in both values."""

spread: Callable[[Any], Lanes] = deferred(_CODE, "spread")
"""A number in every lane."""

as_lanes: Callable[[Float32Array], Lanes] = deferred(_CODE, "as_lanes")
"""A view of a contiguous array whose last axis becomes the lanes. It does not keep it alive."""

gather: Callable[[Float32Array, Int64Array, Any], Lanes] = deferred(_CODE, "gather")
"""WIDTH values, of which number k has `values[starts[lane] + offset + k]` in each lane."""

exceeding: Callable[[Lanes, Lanes], int] = deferred(_CODE, "exceeding")
"""One bit for each lane in which the first value is the larger."""

lowest_lane: Callable[[int], int] = deferred(_CODE, "lowest_lane")
"""The first lane among those bits."""


def aligned_zeros(*shape: int) -> Float32Array:
    """Zeros with a last axis for the lanes, placed so that no value spans two cache lines."""
    size = math.prod(shape) * WIDTH
    floats = np.zeros(size + WIDTH, np.float32)
    return floats[-floats.ctypes.data // 4 % WIDTH :][:size].reshape(*shape, WIDTH)
