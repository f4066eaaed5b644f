"""The files that a backoff model is exported as: ARPA, and a list of its words."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import ByteArray, Float32Array, Int32Array, Int64Array, string_bytes
from gramline.core.progress import track
from gramline.core.threads import parallel_map
from gramline.kernels import inline, kernel
from gramline.kernels.intrinsics import load_word, store_word
from gramline.models.common.language.trie import Trie, chunks, ngrams_of
from gramline.models.text.sentences import FIRST_WORD

EXPORTS = {
    "arpa": "The model as text, for KenLM, SRILM and speech decoders.",
    "vocabulary": "The words, one a line, without <s>, </s> and <unk>.",
}
_LINES_PER_CHUNK = 1 << 15
_NUMBER_BYTES = 20  # A sign, nine digits, a point, seven decimals and a separator.
_DECIMALS = 10**7
_TAB, _SPACE, _NEWLINE, _MINUS, _POINT, _ZERO = b"\t \n-.0"
_FOUR_DIGITS = np.frombuffer(b"".join(b"%04d" % number for number in range(10_000)), "<u4")


def vocabulary_bytes(words: pa.Array) -> list[bytes]:
    lines = pc.binary_join_element_wise(words[FIRST_WORD:], "", "\n")
    return [string_bytes(lines)[0].tobytes()]


def arpa_bytes(trie: Trie, words: pa.Array) -> Iterator[bytes]:
    data, offsets = string_bytes(words)
    padded = np.pad(data, (0, 16))  # Any word is copied as 16 bytes or more, to save a branch.
    sizes = "".join(f"ngram {n}={size}\n" for n, size in enumerate(np.diff(trie.levels), 1))
    yield f"\\data\\\n{sizes}".encode()
    for n in range(1, trie.order + 1):
        yield f"\n\\{n}-grams:\n".encode()
        lines = partial(_lines, trie, padded, offsets, n)
        pieces = parallel_map(lines, chunks(trie.level(n), _LINES_PER_CHUNK))
        yield from track(pieces, f"Writing {n}-grams", len, "byte")
    yield b"\n\\end\\\n"


def _lines(trie: Trie, data: ByteArray, offsets: Int64Array, n: int, nodes: slice) -> bytes:
    ids = ngrams_of(trie, n, nodes)
    capacity = _word_bytes(ids.ravel(), offsets) + len(ids) * (2 * _NUMBER_BYTES + n) + 24
    text = np.empty(capacity, np.uint8)
    size = _write_lines(ids, trie.log_probs[nodes], trie.backoffs[nodes], data, offsets, text)
    return text[:size].tobytes()


@kernel
def _word_bytes(ids: Int32Array, offsets: Int64Array) -> int:
    total = 0
    for word in ids:
        total += offsets[word + 1] - offsets[word]
    return total


@kernel
def _write_lines(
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
    one, ten, ten_thousand = np.uint64(1), np.uint64(10), np.uint64(10_000)
    scaled = np.uint64(min(abs(np.float64(value)), 999_999_999.0) * _DECIMALS + 0.5)
    whole, decimals = scaled // np.uint64(_DECIMALS), scaled % np.uint64(_DECIMALS)
    text[at] = _MINUS
    last = at + np.uint64(value < 0)
    rest = whole
    while rest >= ten:
        last, rest = last + one, rest // ten
    text[last], place = np.uint64(_ZERO) + whole % ten, last
    while whole >= ten:
        place, whole = place - one, whole // ten
        text[place] = np.uint64(_ZERO) + whole % ten
    # The decimals as eight digits, of which the first is a 0 and makes way for the point.
    leading, trailing = (
        _FOUR_DIGITS[decimals // ten_thousand],
        _FOUR_DIGITS[decimals % ten_thousand],
    )
    digits = np.uint64(leading) | np.uint64(trailing) << np.uint64(32)
    store_word(text, last + one, digits ^ np.uint64(_ZERO ^ _POINT))
    return last + one + np.uint64(8 * (scaled != 0))  # Zero is written without decimals.
