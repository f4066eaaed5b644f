"""The n-grams of one length, as a table."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import Int32Array, Int64Array
from gramline.models.counting.blocks import NgramBlock, collapse
from gramline.models.counting.runs import CountRun, merged
from gramline.models.text.sentences import EOS


class NgramIds(NamedTuple):
    """Each row of `ids` is an n-gram, in ascending order. Sentence marks count as words."""

    words: pa.Array
    ids: Int32Array
    counts: Int64Array


def ngram_ids(runs: Sequence[CountRun], n: int) -> NgramIds:
    run = merged(runs)
    if n == 1:
        used = np.flatnonzero(run.occurrences)
        return NgramIds(run.words, used.astype(np.int32)[:, None], run.occurrences[used])
    if run.occurrences.any() and not 1 <= n <= run.order:
        raise ValueError(f"Counts of order {run.order} have no {n}-grams.")

    def shorten(block: NgramBlock) -> NgramBlock:
        unpadded = block.ids[:, n - 2] != EOS
        return collapse(NgramBlock(block.ids[:, :n].compress(unpadded, 0), block.counts[unpadded]))

    blocks = [NgramBlock.empty(0, n), *run.map(shorten)]
    ids, counts = map(np.concatenate, zip(*blocks, strict=True))
    # A shortened n-gram may end one block and start the next.
    return NgramIds(run.words, *collapse(NgramBlock(ids, counts)))


def ngram_counts(runs: Sequence[CountRun], n: int) -> pa.Table:
    """`ngram`, with spaces between its words, and `count`."""
    words, ids, counts = ngram_ids(runs, n)
    return pa.table({"ngram": spelled(words, ids), "count": counts})


def spelled(words: pa.Array, ids: Int32Array) -> pa.Array:
    """Each row of ids as its words, with spaces between."""
    return pc.binary_join_element_wise(*(words.take(column) for column in ids.T), " ")
