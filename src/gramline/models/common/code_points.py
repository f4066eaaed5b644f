"""Strings as Unicode code points."""

import numpy as np
import pyarrow as pa

from gramline.core.arrays import UInt32Array, string_bytes


def code_points(strings: pa.Array) -> UInt32Array:
    """Those of all the strings, one after another."""
    return np.frombuffer(str(string_bytes(strings)[0].data, "utf-8").encode("utf-32-le"), np.uint32)
