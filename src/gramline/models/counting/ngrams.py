"""The n-grams of one length, as a table."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import Int32Array, Int64Array
from gramline.models.counting.runs import CountRun, merged
from gramline.models.counting.windows import Windows, collapse
from gramline.models.text.sentences import EOS


class NgramIds(NamedTuple):
    """Each row of `ids` is an n-gram, in ascending order. Sentence marks count as words."""

    words: pa.Array
    ids: Int32Array
    counts: Int64Array


def ngram_ids(runs: Sequence[CountRun], n: int) -> NgramIds:
    run = merged(runs)
    if n == 1:
        seen = np.flatnonzero(run.occurrences)
        return NgramIds(run.words, seen.astype(np.int32)[:, None], run.occurrences[seen])
    if run.occurrences.any() and not 1 <= n <= run.order:
        raise ValueError(f"Counts of order {run.order} have no {n}-grams.")

    def shorten(block: Windows) -> Windows:
        unpadded = block.ids[:, n - 2] != EOS
        return collapse(Windows(block.ids[:, :n].compress(unpadded, 0), block.counts[unpadded]))

    # An n-gram's windows may lie in two blocks.
    every = Windows(*map(np.concatenate, zip(Windows.empty(0, n), *run.map(shorten), strict=True)))
    return NgramIds(run.words, *collapse(every))


def ngram_counts(runs: Sequence[CountRun], n: int) -> pa.Table:
    """`ngram`, with spaces between its words, and `count`."""
    words, ids, counts = ngram_ids(runs, n)
    ngrams = pc.binary_join_element_wise(*(words.take(column) for column in ids.T), " ")
    return pa.table({"ngram": ngrams, "count": counts})
