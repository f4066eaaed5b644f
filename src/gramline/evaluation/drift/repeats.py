"""Word pairs that a batch repeats from row to row, far more than its history does."""

from typing import NamedTuple

import numpy as np

from gramline.core.arrays import Array, Float32Array, Int64Array, among
from gramline.evaluation.drift.hashed_counts import HashedCounts
from gramline.evaluation.drift.words import END, NUMBER, SIGN, SYMBOL, Words, before, pair_keys

SURGE = 3  # How many times its usual rate a pair must have.
REPEATED_ROWS, REPEATED_SHARE = 3, 0.01  # A pair must be in this many rows, and this share.
WIDESPREAD_ROWS, WIDESPREAD_SHARE = 5, 0.06
SORTED = 0.12  # How much more of a row's pairs the next row has than a distant row, if sorted.
RUN_ROWS = 12  # In sorted rows, this many in succession count as one.
_LEAST_SORTED_ROWS, _MOST_SORTED_ROWS = 10, 500  # That are looked at, to tell if rows are sorted.
_ROW_BITS = 16
_NEARBY_BITS = 5  # Rows are nearby if they are in one block of 32.

# A pair of signs is often only one word, and any numbers and symbols make the same few pairs.
_PAIR_WEIGHTS = np.ones((END + 1, END + 1), np.float32)
_PAIR_WEIGHTS[SIGN, SIGN] = 0.55
_PAIR_WEIGHTS[np.ix_([SYMBOL, NUMBER, END], [SYMBOL, NUMBER, END])] = 0.4


class Repeats(NamedTuple):
    """For each token, the weight of the pair that it ends, or 0."""

    repeated: Float32Array  # If a few rows have the pair, in the batch or nearby.
    widespread: Float32Array  # If a good share of the batch has it.


def find_repeats(batch: Words, usual_rates: Array, sorted_rows: bool) -> Repeats:
    """`usual_rates` has, for each token, how often its pair comes in a row of the history."""
    keys, rows = _keys(batch), batch.row_count
    for_repeated = for_widespread = distinct = _distinct(keys)
    if sorted_rows:
        # A pair starts a run if neither of the two rows before has it.
        starts_run = np.append(True, np.diff(distinct).view(np.uint64) > 2)
        for_widespread = distinct[starts_run]
        for_repeated = distinct[starts_run | (distinct % RUN_ROWS == 0)]

    def rows_with_pair(counted: Int64Array, block_bits: int) -> Array:
        """For each token, how many rows of its block have its pair. 0 if that is no surge."""
        found = HashedCounts(counted >> block_bits, slots_per_key=4)[keys >> block_bits]
        return found * (found >= SURGE * min(1 << block_bits, rows) * usual_rates)

    in_batch = rows_with_pair(for_repeated, _ROW_BITS)
    repeated = in_batch >= max(REPEATED_ROWS, REPEATED_SHARE * rows)
    if rows > 1 << _NEARBY_BITS:
        # So a history of large batches shows what a small batch, such as one thread, will repeat.
        repeated |= rows_with_pair(for_repeated, _NEARBY_BITS) >= REPEATED_ROWS
    if sorted_rows:
        in_batch = rows_with_pair(for_widespread, _ROW_BITS)
    widespread = in_batch >= max(WIDESPREAD_ROWS, WIDESPREAD_SHARE * rows)
    weights = _PAIR_WEIGHTS[before(batch.kinds), batch.kinds]
    return Repeats(weights * repeated, weights * widespread)


def seems_sorted(history: Words) -> bool:
    """Whether like rows stand together, as in alphabetical order. Such runs are no template."""
    rows = min(history.row_count, _MOST_SORTED_ROWS)
    if rows < _LEAST_SORTED_ROWS:
        return False
    distinct = _distinct(_keys(history.between(0, rows)))

    def shared_with_row(apart: int) -> float:
        """The share of a row's pairs that the row so many places later has too."""
        return float(among(distinct + apart, distinct).mean() * rows / (rows - apart))

    return shared_with_row(1) - shared_with_row(rows // 3) > SORTED


def _keys(words: Words) -> Int64Array:
    """Each token's pair, with its row in the low bits."""
    return pair_keys(before(words.keys), words.keys) << _ROW_BITS | words.rows


def _distinct(keys: Int64Array) -> Int64Array:
    ordered = np.sort(keys)
    return np.asarray(ordered[np.append(True, ordered[1:] != ordered[:-1])])
