"""From a trie to the bytes of an ARPA file."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from gramline.core.arrays import ByteArray, Float32Array, Int32Array, Int64Array, string_bytes
from gramline.core.intrinsics import load_word, store_word
from gramline.core.kernels import inline, kernel
from gramline.core.progress import track
from gramline.core.threads import parallel_map
from gramline.models.ngram.trie import Trie, chunks, ngrams_of

_LINES = 1 << 15
_NUMBER_BYTES = 20  # A sign, nine digits, a point, seven decimals and a separator.
_DECIMALS = 10**7
_TAB, _SPACE, _NEWLINE, _MINUS, _POINT, _ZERO = b"\t \n-.0"


def arpa_bytes(trie: Trie, words: pa.Array) -> Iterator[bytes]:
    data, offsets = string_bytes(words)
    padded = np.pad(data, (0, 8))  # Words are copied eight bytes at a time.
    sizes = "".join(f"ngram {n}={size}\n" for n, size in enumerate(np.diff(trie.levels), 1))
    yield f"\\data\\\n{sizes}".encode()
    for n in range(1, trie.order + 1):
        yield f"\n\\{n}-grams:\n".encode()
        lines = partial(_lines, trie, padded, offsets, n)
        pieces = parallel_map(lines, chunks(trie.level(n), _LINES))
        yield from track(pieces, f"Writing {n}-grams", len, "bytes")
    yield b"\n\\end\\\n"


def _lines(trie: Trie, data: ByteArray, offsets: Int64Array, n: int, nodes: slice) -> bytes:
    ids = ngrams_of(trie, n, nodes)
    room = _letters(ids.ravel(), offsets) + len(ids) * (2 * _NUMBER_BYTES + n) + 8
    text = np.empty(room, np.uint8)
    size = _write(ids, trie.log_probs[nodes], trie.backoffs[nodes], data, offsets, text)
    return text[:size].tobytes()


@kernel
def _letters(ids: Int32Array, offsets: Int64Array) -> int:
    total = 0
    for word in ids:
        total += offsets[word + 1] - offsets[word]
    return total


@kernel
def _write(
    ids: Int32Array,
    log_probs: Float32Array,
    backoffs: Float32Array,
    data: ByteArray,
    offsets: Int64Array,
    text: ByteArray,
) -> int:
    at = np.uint64(0)
    for row in range(len(ids)):
        at = _write_number(log_probs[row], text, at)
        for column in range(ids.shape[1]):
            text[at] = _SPACE if column else _TAB
            word = np.uint64(ids[row, column])
            start, length = offsets[word], offsets[word + np.uint64(1)] - offsets[word]
            for i in range(0, length, 8):
                store_word(text, np.int64(at) + 1 + i, load_word(data, start + i))
            at += np.uint64(length + 1)
        if backoffs.size:
            text[at] = _TAB
            at = _write_number(backoffs[row], text, at + np.uint64(1))
        text[at] = _NEWLINE
        at += np.uint64(1)
    return int(at)


@inline
def _write_number(value: Any, text: ByteArray, at: Any) -> Any:
    """Seven decimals, which hold a float32 logarithm to within its own precision."""
    one, ten = np.uint64(1), np.uint64(10)
    scaled = np.uint64(min(abs(np.float64(value)), 999_999_999.0) * _DECIMALS + 0.5)
    if not scaled:
        text[at] = _ZERO
        return at + one
    text[at] = _MINUS
    point, whole = at + np.uint64(value < 0) + one, scaled // np.uint64(_DECIMALS)
    while whole >= ten:
        point, whole = point + one, whole // ten
    for place in range(7, 0, -1):
        text[point + np.uint64(place)] = np.uint64(_ZERO) + scaled % ten
        scaled //= ten
    text[point] = _POINT
    digit = point
    while scaled or digit == point:
        digit -= one
        text[digit] = np.uint64(_ZERO) + scaled % ten
        scaled //= ten
    return point + np.uint64(8)
