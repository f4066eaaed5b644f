"""The n-grams behind a verdict, and those that mark each label."""

import numpy as np
import pyarrow as pa

from gramline.core.arrays import (
    Array,
    Float32Array,
    Float64Array,
    Int32Array,
    Int64Array,
    frozen,
    lists_from,
    owners_of,
)
from gramline.kernels import kernel
from gramline.models.naive_bayes.table import Table
from gramline.models.text.bags import Bags


def evidence(
    table: Table, words: pa.Array, bags: Bags, weights: Array, logits: Array, most: int
) -> pa.Array:
    """For each row, the n-grams that add most to the log-odds of its label against the next best.

    `weights` are those of the entries, times their row's calibrated scale.
    """
    rows = owners_of(bags.offsets)
    first, second = np.argsort(-logits, axis=1, kind="stable")[:, :2].T
    odds = (table.bases[first] - table.bases[second])[rows]
    _add_gain_gaps(frozen(bags.words), first[rows], second[rows], *table[:3], odds)
    odds *= weights
    kept = _largest(rows, odds, most)
    pairs = pa.StructArray.from_arrays(
        [words.take(bags.words[kept]), odds[kept]], ["word", "weight"]
    )
    return lists_from(pairs, np.searchsorted(rows[kept], np.arange(len(logits) + 1)))


def marks(table: Table, words: pa.Array, labels: pa.Array, most: int | None = None) -> pa.Table:
    """Each label's n-grams, by how much more they score under it than under the others' mean."""
    ids = owners_of(table.starts)
    own = table.gains + table.bases[table.labels]
    others = np.bincount(ids, table.gains)[ids] + table.bases.sum() - own
    weights = own - others / (len(labels) - 1)
    kept = _largest(table.labels, weights, most or len(ids))
    return pa.table(
        {
            "label": labels.take(table.labels[kept]),
            "word": words.take(ids[kept]),
            "weight": weights[kept],
        }
    )


def _largest(groups: Array, values: Float64Array, most: int) -> Int64Array:
    """Where each group's largest positive values are, by group and then downwards."""
    order = np.flatnonzero(values > 0)
    order = order[np.lexsort((-values[order], groups[order]))]
    ranks = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return np.asarray(order[ranks < min(most, len(order))])


@kernel
def _add_gain_gaps(
    words: Int32Array,
    first: Int64Array,
    second: Int64Array,
    starts: Int64Array,
    labels: Int32Array,
    gains: Float32Array,
    odds: Float64Array,
) -> None:
    for entry in range(words.size):
        for cell in range(starts[words[entry]], starts[words[entry] + 1]):
            sign = int(labels[cell] == first[entry]) - int(labels[cell] == second[entry])
            odds[entry] += sign * gains[cell]
