"""Bits for each character of text that an n-gram model has not seen."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import UInt64Array
from gramline.core.threads import parallel_map
from gramline.models.common.row_hashes import row_hashes
from gramline.models.dataset import Dataset
from gramline.models.ngram.model import Ngram, NgramParams
from gramline.models.text.tokenizer import Tokenizer, composed

LEAST_LINES = 20
_SMALLEST_SIZE = 1 << 12  # Characters of training text, at the first point of the curve.
_LONGEST_LINE = 1 << 14  # In bytes. Some corpora are one endless line, which has to be broken up.


class Point(NamedTuple):
    bits_per_character: float
    order: int
    size: int  # Characters of training text.


def sample_lines(texts: Iterable[pa.Array], size: int, seed: int) -> pa.Array:
    """Distinct lines in the order of their hashes, up to `size` bytes.

    Any prefix is then an even sample, and no line is both trained on and tested.
    """
    kept, hashes = pa.array([], pa.string()), np.zeros(0, np.uint64)
    ceiling = np.iinfo(np.uint64).max

    def hashed(batch: pa.Array) -> tuple[pa.Array, UInt64Array]:
        if (pc.max(pc.binary_length(batch)).as_py() or 0) > _LONGEST_LINE:
            batch = pc.replace_substring_regex(batch, r"([^\n]{1000}\S*) ", "\\1\n")
        lines = pc.split_pattern(batch, "\n").flatten()
        return lines, row_hashes([lines], len(lines), seed)

    for lines, line_hashes in parallel_map(hashed, texts):
        low = line_hashes <= ceiling
        hashes, first = np.unique(np.concatenate([hashes, line_hashes[low]]), return_index=True)
        kept = pa.concat_arrays([kept, lines.filter(low)]).take(first)
        ends = np.cumsum(pc.binary_length(kept).to_numpy() + 1)
        fitting = int(np.searchsorted(ends, size, "right"))
        if fitting < len(kept):
            kept, hashes, ceiling = kept[:fitting], hashes[:fitting], int(hashes[fitting]) - 1
    return kept


class HeldOut:
    """Trains models on the last nine tenths of the lines, and tests them on the first tenth."""

    def __init__(self, lines: pa.Array, tokenizer: Tokenizer) -> None:
        spaced = pc.binary_join(tokenizer(lines).lists(), " ")
        has_words = pc.not_equal(spaced, "")
        # The end of a line is predicted too, so it counts as one character.
        lengths = pc.utf8_length(composed(lines.filter(has_words))).to_numpy() + 1
        spaced, test_lines = spaced.filter(has_words), len(lengths) // 10
        self.is_usable = len(lengths) >= LEAST_LINES
        self._test, self._test_size = spaced[:test_lines], int(lengths[:test_lines].sum())
        self._train, self._ends = spaced[test_lines:], np.cumsum(lengths[test_lines:])
        self.size = int(lengths[test_lines:].sum())  # Characters to train on.

    def point(self, order: int, size: int | None = None) -> Point:
        """Unknown words are charged for their spelling, so a small vocabulary gains nothing."""
        rows = len(self._ends) if size is None else int(np.searchsorted(self._ends, size)) + 1
        params = NgramParams(order=order, tokenizer="whitespace")
        model = Ngram.train(Dataset.of(text=self._train[:rows]), params, {})
        bits = model.evaluate(pa.record_batch({"text": self._test}))["bits"].sum()
        return Point(float(bits) / self._test_size, order, size or self.size)

    def smaller_sizes(self) -> Iterator[int]:
        """Powers of four, so that corpora can be compared at the same sizes."""
        size = _SMALLEST_SIZE
        while 1.5 * size < self.size:
            yield size
            size *= 4
