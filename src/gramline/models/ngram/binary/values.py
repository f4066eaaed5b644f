"""The logarithms in a binary file."""

from typing import Any

import numpy as np

from gramline.kernels import inline
from gramline.models.common.language.trie import ZERO

_SIGN = np.uint32(1 << 31)
_MINUS_INFINITY = np.float32(-1e30)  # A logarithm below this is read as ZERO, as in ARPA files.
_MOST = np.float32(99)


@inline
def as_backoff(bits: Any) -> Any:
    """The float32 in the low half of `bits`."""
    value = np.uint32(bits).view(np.float32)
    return np.float32(ZERO) if value < _MINUS_INFINITY else value


@inline
def as_log_prob(bits: Any) -> Any:
    """It is never positive, so files leave its sign out, or use it as a flag."""
    return as_backoff(np.uint32(bits) | _SIGN)


@inline
def are_sound(log_prob: Any, backoff: Any) -> Any:
    """False for NaN too."""
    return (log_prob <= _MOST) & (backoff <= _MOST)
