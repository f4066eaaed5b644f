"""Stretches of texts, given by their places in the UTF-8 bytes of a whole batch."""

import numpy as np
import pyarrow as pa

from gramline.core.arrays import (
    Array,
    ByteArray,
    Int64Array,
    offsets_of,
    string_bytes,
    strings_from,
)
from gramline.models.text.tokens import Tokens


def stretches(data: ByteArray, starts: Array, stops: Array) -> Tokens:
    """The bytes from each start to its stop, as the tokens of one line."""
    spans = np.stack([starts, stops], 1, dtype=np.int32)
    return Tokens(data, spans, np.array([0, len(spans)]), np.array([0, 1]))


def character_places(data: ByteArray) -> Int64Array:
    """For each byte, and for the end, the number of characters before it."""
    return offsets_of(data & 0xC0 != 0x80)  # 10xxxxxx continues a character.


def spliced(
    data: ByteArray, offsets: Int64Array, starts: Array, stops: Array, strings: pa.Array
) -> pa.Array:
    """The texts with each stretch replaced by a string. Stretches are in order, and not empty."""
    count = len(starts)
    cuts = np.concatenate([[0], np.stack([starts, stops], 1).ravel(), [len(data)]])
    # The cuts give pieces that are in turn kept and replaced. The strings are put after them all.
    order = np.arange(2 * count + 1)
    order[1::2] = 2 * count + 1 + np.arange(count)
    pieces = pa.concat_arrays([strings_from(data, cuts), strings]).take(order)
    joined, places = string_bytes(pieces)
    # Each text starts in a kept piece, and moves along with that.
    first_piece = 2 * np.searchsorted(starts, offsets)
    return strings_from(joined, places[first_piece] + offsets - cuts[first_piece])
