"""`apply` for a short list of strings, without the fixed costs of reading and batching rows."""

import numpy as np
import pyarrow as pa

from gramline.core.arrays import Array, Float64Array, Int32Array, Int64Array
from gramline.kernels import kernel
from gramline.models.common.language.scores import perplexity
from gramline.models.common.language.scoring import Scorer
from gramline.models.text.sentences import UNK, Sentences

_MOST_ROWS = 4096
_MOST_CHARACTERS = 1 << 17  # A longer list is worth sharing among threads.
_COLUMNS = pa.schema(
    {
        "text": pa.string(),
        "log10_prob": pa.float64(),
        "tokens": pa.int64(),
        "oov": pa.int64(),
        "perplexity": pa.float64(),
    }
)
_NUMBER_TYPES = _COLUMNS.types[1:]
_SLOT_BITS = 12
_ODD = np.uint64(0x9E3779B97F4A7C15)  # Multiplying by it spreads a key over all 64 bits.


def short_texts(rows: list[str]) -> pa.Array | None:
    """The rows as Arrow strings, if they are a few valid strings."""
    try:
        is_short = 0 < len(rows) <= _MOST_ROWS and len("".join(rows)) <= _MOST_CHARACTERS
        return pa.array(rows, pa.string()) if is_short else None
    except (TypeError, UnicodeEncodeError):
        return None


def scores_table(
    texts: pa.Array, sentences: Sentences, score_ids: Scorer, order: int, eos: bool
) -> pa.Table | None:
    """What `apply` gives, unless a row is blank."""
    ids, lines, rows, _ = sentences
    kept, places = np.empty(len(ids), np.int32), np.empty(len(ids), np.int32)
    starts = np.empty(len(ids) + 1, np.int64)
    size, pieces = _drop_repeats(ids, lines, order, kept, starts, places)
    log_probs, _ = score_ids(kept[:size], starts[: pieces + 1])
    sums, counts = np.zeros(len(texts)), np.zeros((2, len(texts)), np.int64)
    if not _add_up_rows(ids, lines, rows, log_probs, places, eos, sums, counts):
        return None
    tokens, unknown = counts
    columns = map(_column, _NUMBER_TYPES, (sums, tokens, unknown, perplexity(sums, tokens)))
    return pa.Table.from_arrays([texts, *columns], schema=_COLUMNS)


def _column(value_type: pa.DataType, values: Array) -> pa.Array:
    """Quicker than `pa.array`, which first works out what it was given."""
    return pa.Array.from_buffers(value_type, len(values), [None, pa.py_buffer(values)])


@kernel
def _drop_repeats(
    ids: Int32Array,
    lines: Int64Array,
    order: int,
    kept: Int32Array,
    starts: Int64Array,
    places: Int32Array,
) -> tuple[int, int]:
    """Keeps only the pieces of lines that have new n-grams. In an n-best list, those are few.

    `places` gets the place in `kept` that scores as each id does. Gives the ids and pieces kept.
    """
    seen = np.zeros(1 << _SLOT_BITS, np.int32)  # By an n-gram's hash, where one such ended.
    shift = np.uint64(min(-(-64 // order), 63))  # A word leaves the hash after `order` others.
    size = pieces = 0
    for line in range(lines.size - 1):
        key, copied = np.uint64(0), -1  # The piece that is being kept ends before `copied`.
        for t in range(lines[line], lines[line + 1]):
            key = (key << shift) + np.uint64(ids[t]) * _ODD
            slot = key * _ODD >> np.uint64(64 - _SLOT_BITS)
            first = max(t + 1 - order, lines[line])
            # An n-gram that starts its line has <s>, so equal ids also mean an equal length.
            earlier, differences = seen[slot], 0
            for back in range(t - first + 1):
                differences |= ids[np.uint64(t - back)] ^ ids[np.uint64(max(earlier - back, 0))]
            if earlier and not differences:
                places[t] = places[earlier]
                continue
            if copied < first:
                starts[pieces], pieces, copied = size, pieces + 1, first
            while copied <= t:
                kept[size], size, copied = ids[copied], size + 1, copied + 1
            seen[slot], places[t] = t, size - 1
    starts[pieces] = size
    return size, pieces


@kernel
def _add_up_rows(
    ids: Int32Array,
    lines: Int64Array,
    rows: Int64Array,
    log_probs: Float64Array,
    places: Int32Array,
    eos: bool,
    sums: Float64Array,
    counts: Int64Array,
) -> bool:
    """Each row's log probability, and its counts of tokens and unknown words. False at a blank."""
    for row in range(sums.size):
        log_prob, tokens, unknown = 0.0, 0, 0
        for line in range(rows[row], rows[row + 1]):
            for t in range(lines[line] + 1, lines[line + 1] - (not eos)):
                log_prob += log_probs[places[t]]
                tokens += 1
                unknown += ids[t] == UNK
        if not tokens:
            return False
        sums[row], counts[0, row], counts[1, row] = log_prob, tokens, unknown
    return True
