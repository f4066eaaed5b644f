"""The n-grams behind a prediction, and those that point to each label."""

import numpy as np
import pyarrow as pa

from gramline.core.arrays import (
    Array,
    Float64Array,
    Int32Array,
    Int64Array,
    frozen,
    lists_from,
    owners_of,
)
from gramline.kernels import kernel
from gramline.models.common.groups import largest_in_groups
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
    log_odds = (table.bases[first] - table.bases[second])[rows]
    _add_gain_gaps(table, frozen(bags.words), first[rows], second[rows], log_odds)
    log_odds *= weights
    kept = _largest_positive(rows, log_odds, most)
    fields = [words.take(bags.words[kept]), log_odds[kept]]
    pairs = pa.StructArray.from_arrays(fields, ["word", "weight"])
    return lists_from(pairs, np.searchsorted(rows[kept], np.arange(len(logits) + 1)))


def top_ngrams(
    table: Table, words: pa.Array, labels: pa.Array, most: int | None = None
) -> pa.Table:
    """Each label's n-grams, by how much more they score under it than under the others' mean."""
    ids = owners_of(table.starts)
    scores = table.gains + table.bases[table.labels]
    others = np.bincount(ids, table.gains)[ids] + table.bases.sum() - scores
    weights = scores - others / (len(labels) - 1)
    kept = _largest_positive(table.labels, weights, most or len(ids))
    labels, words = labels.take(table.labels[kept]), words.take(ids[kept])
    return pa.table({"label": labels, "word": words, "weight": weights[kept]})


def _largest_positive(groups: Array, values: Float64Array, most: int) -> Int64Array:
    """Where each group's largest positive values are, by group and then downwards."""
    positive = np.flatnonzero(values > 0)
    return positive[largest_in_groups(groups[positive], values[positive], most)]


@kernel
def _add_gain_gaps(
    table: Table, words: Int32Array, first: Int64Array, second: Int64Array, log_odds: Float64Array
) -> None:
    """Adds each n-gram's gain under its `first` label, less that under its `second`."""
    starts, labels, gains, _ = table
    for entry in range(words.size):
        for cell in range(starts[words[entry]], starts[words[entry] + 1]):
            sign = int(labels[cell] == first[entry]) - int(labels[cell] == second[entry])
            log_odds[entry] += sign * gains[cell]
