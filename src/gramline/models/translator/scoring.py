"""BLEU and chrF, as sacreBLEU computes them by default, from statistics that add up over rows."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import (
    Array,
    Arrays,
    Int32Array,
    Int64Array,
    offsets_of,
    string_bytes,
)
from gramline.kernels import kernel
from gramline.models.metrics import Metric
from gramline.models.text.tokens import split
from gramline.models.text.vocabulary import Vocabulary
from gramline.models.translator.keys import extend_key, find_slot

WORD_ORDER, CHARACTER_ORDER = 4, 6
SPACES = r"[\s\v\x1c-\x1f\x85\p{Z}]"  # What Python's `str.split` splits at.
_RECALL_WEIGHT = 2**2
# The "13a" tokenisation of NIST's mteval script.
_UNESCAPED = (
    ("<skipped>", ""), ("-\n", ""), ("&quot;", '"'), ("&amp;", "&"), ("&lt;", "<"), ("&gt;", ">"),
)  # fmt: skip
_SPLITS = (
    (r"([!-&(-+/:-@\[-`{-~])", r" \1 "),
    (r"([^0-9])([.,])", r"\1 \2 "),
    (r"([.,])([^0-9])", r" \1 \2"),
    (r"([0-9])-", r"\1 - "),
)


def bleu(reference_length: Array, *counts: Array) -> Array:
    """From the matches of each order, and then the output's n-grams of each order."""
    matches, totals = np.array(counts[:WORD_ORDER]), np.array(counts[WORD_ORDER:])
    # Each further order without a match counts for half as much as the one before.
    smoothed = np.where(matches > 0, matches, 0.5 ** np.cumsum(matches == 0, axis=0))
    brevity = np.minimum(1 - reference_length / totals[0], 0)
    value = 100 * np.exp(brevity + np.log(smoothed / totals).mean(axis=0))
    return np.where((matches[0] > 0) & (totals[-1] > 0), value, 0.0)


def chrf(*counts: Array) -> Array:
    """From each order's matches, then the output's n-grams, then the reference's."""
    matches, outputs, references = np.split(np.array(counts), 3)
    usable = (outputs > 0) & (references > 0)
    precision, recall = (
        np.where(usable, matches / own, 0).sum(axis=0) / usable.sum(axis=0)
        for own in (outputs, references)
    )
    value = (1 + _RECALL_WEIGHT) * precision * recall / (_RECALL_WEIGHT * precision + recall)
    return np.asarray(100 * np.nan_to_num(value))


def _names(unit: str, order: int, *counts: str) -> tuple[str, ...]:
    return tuple(f"{unit}_{count}_{n + 1}" for count in counts for n in range(order))


METRICS = (
    Metric(
        "bleu",
        "How many runs of one to four words the translations share with the references, of 100.",
        True,
        ("reference_words", *_names("word", WORD_ORDER, "matches", "outputs")),
        bleu,
    ),
    Metric(
        "chrf",
        "The same for runs of one to six characters, with most weight on recall.",
        True,
        _names("character", CHARACTER_ORDER, "matches", "outputs", "references"),
        chrf,
    ),
)


def statistics(outputs: pa.Array, references: pa.Array) -> Arrays:
    """Each row's statistics. A row without a reference has zeros."""
    rows = np.arange(len(outputs))
    vocabulary = Vocabulary()
    words = [split(_tokenized(texts), "whitespace") for texts in (outputs, references)]
    output, reference = ((vocabulary.add(own), own.row_offsets) for own in words)
    columns = [*bleu_statistics(*output, *reference, rows).T]
    output, reference = _characters(outputs), _characters(references)
    available = _totals(reference[1], CHARACTER_ORDER)
    columns += [*count_matches(*output, *reference, rows, CHARACTER_ORDER).T]
    columns += [*(_totals(output[1], CHARACTER_ORDER) * (available > 0)).T, *available.T]
    names = (name for metric in METRICS for name in metric.statistics)
    return {
        name: column * (available[:, 0] > 0) for name, column in zip(names, columns, strict=True)
    }


def bleu_statistics(
    words: Int32Array,
    offsets: Int64Array,
    reference: Int32Array,
    reference_offsets: Int64Array,
    rows: Int64Array,
) -> Int64Array:
    """The arguments of `bleu`, for each output against the reference in its row of `rows`."""
    matches = count_matches(words, offsets, reference, reference_offsets, rows, WORD_ORDER)
    return np.column_stack(
        [np.diff(reference_offsets)[rows], matches, _totals(offsets, WORD_ORDER)]
    )


def _totals(offsets: Int64Array, order: int) -> Int64Array:
    return np.maximum(np.diff(offsets)[:, None] - np.arange(order), 0)


def _tokenized(texts: pa.Array) -> pa.Array:
    texts = pc.replace_substring_regex(texts.fill_null(""), SPACES + "+$", "")
    for old, new in _UNESCAPED:
        texts = pc.replace_substring(texts, old, new)
    texts = pc.binary_join_element_wise("", texts, "", " ")
    for pattern, replacement in (*_SPLITS, (SPACES, " ")):
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    return texts


def _characters(texts: pa.Array) -> tuple[Int32Array, Int64Array]:
    packed = pc.replace_substring_regex(texts.fill_null(""), SPACES, "")
    points = string_bytes(packed)[0].tobytes().decode().encode("utf-32-le")
    return np.frombuffer(points, np.int32).copy(), offsets_of(np.asarray(pc.utf8_length(packed)))


def count_matches(
    items: Int32Array,
    offsets: Int64Array,
    reference: Int32Array,
    reference_offsets: Int64Array,
    rows: Int64Array,
    order: int,
) -> Int64Array:
    """For each output and order, its n-grams that the reference has too, each at most as often."""
    matches = np.zeros((len(rows), order), np.int64)
    size = 8 * order * int(np.diff(reference_offsets).max(initial=0)) + 1
    keys, counts = np.empty(size, np.int64), np.empty((size, 3), np.int64)
    _count_matches(items, offsets, reference, reference_offsets, rows, keys, counts, matches)
    return matches


@kernel
def _count_matches(
    items: Int32Array,
    offsets: Int64Array,
    reference: Int32Array,
    reference_offsets: Int64Array,
    rows: Int64Array,
    keys: Int64Array,
    counts: Int64Array,
    matches: Int64Array,
) -> None:
    """A slot counts a reference n-gram, its uses, and the output that last used it."""
    order, size = matches.shape[1], np.int64(1)
    for output, row in enumerate(rows):
        is_new = output == 0 or row != rows[output - 1]
        if is_new:
            size = np.int64(1)
            while size < 4 * order * (reference_offsets[row + 1] - reference_offsets[row]):
                size *= 2
            for slot in range(size):
                keys[slot] = counts[slot, 0] = 0
        for matching in range(1 - is_new, 2):
            own = reference[reference_offsets[row] : reference_offsets[row + 1]]
            if matching:
                own = items[offsets[output] : offsets[output + 1]]
            for start in range(own.size):
                key = np.int64(0)
                for n in range(min(order, own.size - start)):
                    key = extend_key(key, np.int64(own[start + n]))
                    slot = find_slot(keys, size, key)
                    if not matching:
                        keys[slot], counts[slot, 0], counts[slot, 2] = key, counts[slot, 0] + 1, -1
                    elif counts[slot, 0]:
                        counts[slot, 1] = counts[slot, 1] + 1 if counts[slot, 2] == output else 1
                        counts[slot, 2] = output
                        matches[output, n] += counts[slot, 1] <= counts[slot, 0]
                    else:
                        break
