"""The logarithms in a binary file."""

from typing import Any

import numpy as np

from gramline.kernels import inline
from gramline.models.common.language.trie import MINUS_INFINITY, MOST_BACKOFF, ZERO

_SIGN = np.uint32(1 << 31)


@inline
def as_backoff(bits: Any) -> Any:
    """The float32 in the low half of `bits`."""
    value = np.uint32(bits).view(np.float32)
    return np.float32(ZERO) if value < np.float32(MINUS_INFINITY) else value


@inline
def as_log_prob(bits: Any) -> Any:
    """It is never positive, so files leave its sign out, or use it as a flag."""
    return as_backoff(np.uint32(bits) | _SIGN)


@inline
def are_sound(log_prob: Any, backoff: Any) -> Any:
    """False for NaN too."""
    return (log_prob <= MOST_BACKOFF) & (backoff <= MOST_BACKOFF)
