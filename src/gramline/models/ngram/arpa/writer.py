"""From a trie to the bytes of an ARPA file."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from gramline.core.arrays import ByteArray, Float32Array, Int32Array, Int64Array, string_bytes
from gramline.core.progress import track
from gramline.core.threads import parallel_map
from gramline.kernels import inline, kernel
from gramline.kernels.intrinsics import load_word, store_word
from gramline.models.ngram.trie import Trie, chunks, ngrams_of

_LINES = 1 << 15
_NUMBER_BYTES = 20  # A sign, nine digits, a point, seven decimals and a separator.
_DECIMALS = 10**7
_TAB, _SPACE, _NEWLINE, _MINUS, _POINT, _ZERO = b"\t \n-.0"
_DIGITS = np.frombuffer(b"".join(b"%04d" % number for number in range(10_000)), "<u4")


def arpa_bytes(trie: Trie, words: pa.Array) -> Iterator[bytes]:
    data, offsets = string_bytes(words)
    padded = np.pad(data, (0, 16))  # Any word is copied as 16 bytes or more, to save a branch.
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
    room = _letters(ids.ravel(), offsets) + len(ids) * (2 * _NUMBER_BYTES + n) + 24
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
            store_word(text, at + np.uint64(1), load_word(data, start))
            store_word(text, at + np.uint64(9), load_word(data, start + 8))
            for i in range(16, length, 8):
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
    one, ten, myriad = np.uint64(1), np.uint64(10), np.uint64(10_000)
    scaled = np.uint64(min(abs(np.float64(value)), 999_999_999.0) * _DECIMALS + 0.5)
    whole, decimals = scaled // np.uint64(_DECIMALS), scaled % np.uint64(_DECIMALS)
    text[at] = _MINUS
    last = at + np.uint64(value < 0)
    rest = whole
    while rest >= ten:
        last, rest = last + one, rest // ten
    text[last], digit = np.uint64(_ZERO) + whole % ten, last
    while whole >= ten:
        digit, whole = digit - one, whole // ten
        text[digit] = np.uint64(_ZERO) + whole % ten
    # The decimals as eight digits, of which the first is a 0 and makes way for the point.
    eight = np.uint64(_DIGITS[decimals // myriad]) | np.uint64(
        _DIGITS[decimals % myriad]
    ) << np.uint64(32)
    store_word(text, last + one, eight ^ np.uint64(_ZERO ^ _POINT))
    return last + one + np.uint64(8 * (scaled != 0))
