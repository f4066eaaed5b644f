"""BLEU and chrF, as sacreBLEU computes them by default, from statistics that add up over rows."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import Array, Arrays, Int32Array, Int64Array, offsets_of
from gramline.kernels import kernel
from gramline.models.common.code_points import code_points
from gramline.models.metrics import Metric
from gramline.models.text.tokens import split
from gramline.models.text.vocabulary import Vocabulary
from gramline.models.translator.keys import extend_key, find_slot

Rows = tuple[Int32Array, Int64Array]  # Words or characters, and the offsets of their rows.

WORD_ORDER, CHARACTER_ORDER = 4, 6
SPACES = r"[\s\v\x1c-\x1f\x85\p{Z}]"  # What Python's `str.split` splits at.
_RECALL_WEIGHT = 2**2  # chrF's beta, squared.
_IN_REFERENCE, _IN_OUTPUT, _LAST_OUTPUT = range(3)  # What is counted for an n-gram.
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
        np.where(usable, matches / totals, 0).sum(axis=0) / usable.sum(axis=0)
        for totals in (outputs, references)
    )
    value = (1 + _RECALL_WEIGHT) * precision * recall / (_RECALL_WEIGHT * precision + recall)
    return np.asarray(100 * np.nan_to_num(value))


def _names(unit: str, order: int, *counts: str) -> tuple[str, ...]:
    return tuple(f"{unit}_{count}_{n + 1}" for count in counts for n in range(order))


METRICS = (
    Metric(
        "bleu",
        "How many n-grams of one to four words the translations share with the references, of 100.",
        higher_is_better=True,
        statistics=("reference_words", *_names("word", WORD_ORDER, "matches", "outputs")),
        formula=bleu,
    ),
    Metric(
        "chrf",
        "The same for n-grams of one to six characters, with most weight on recall.",
        higher_is_better=True,
        statistics=_names("character", CHARACTER_ORDER, "matches", "outputs", "references"),
        formula=chrf,
    ),
)


def statistics(outputs: pa.Array, references: pa.Array) -> Arrays:
    """Each row's statistics. A row without a reference has zeros."""
    rows = np.arange(len(outputs))
    vocabulary = Vocabulary()
    words = [split(_tokenized(texts), "whitespace") for texts in (outputs, references)]
    output, reference = ((vocabulary.add(side), side.row_offsets) for side in words)
    columns = [*bleu_statistics(output, reference, rows).T]
    output, reference = _characters(outputs), _characters(references)
    available = _count_ngrams(reference, CHARACTER_ORDER)
    columns += [*count_matches(output, reference, rows, CHARACTER_ORDER).T]
    columns += [*(_count_ngrams(output, CHARACTER_ORDER) * (available > 0)).T, *available.T]
    names = (name for metric in METRICS for name in metric.statistics)
    has_reference = available[:, 0] > 0
    return {name: column * has_reference for name, column in zip(names, columns, strict=True)}


def bleu_statistics(outputs: Rows, references: Rows, rows: Int64Array) -> Int64Array:
    """The arguments of `bleu`, for each output i against the reference rows[i]."""
    lengths = np.diff(references[1])[rows]
    matches = count_matches(outputs, references, rows, WORD_ORDER)
    return np.column_stack([lengths, matches, _count_ngrams(outputs, WORD_ORDER)])


def _count_ngrams(texts: Rows, order: int) -> Int64Array:
    return np.maximum(np.diff(texts[1])[:, None] - np.arange(order), 0)


def _tokenized(texts: pa.Array) -> pa.Array:
    texts = pc.replace_substring_regex(texts.fill_null(""), SPACES + "+$", "")
    for old, new in _UNESCAPED:
        texts = pc.replace_substring(texts, old, new)
    texts = pc.binary_join_element_wise("", texts, "", " ")
    for pattern, replacement in (*_SPLITS, (SPACES, " ")):
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    return texts


def _characters(texts: pa.Array) -> Rows:
    packed = pc.replace_substring_regex(texts.fill_null(""), SPACES, "")
    return code_points(packed).astype(np.int32), offsets_of(np.asarray(pc.utf8_length(packed)))


def count_matches(outputs: Rows, references: Rows, rows: Int64Array, order: int) -> Int64Array:
    """For each output and order, its n-grams that the reference has too, each at most as often."""
    matches = np.zeros((len(rows), order), np.int64)
    size = 8 * order * int(np.diff(references[1]).max(initial=0)) + 1
    table = np.empty(size, np.int64), np.empty((size, 3), np.int64)
    _count_matches(outputs, references, rows, table, matches)
    return matches


@kernel
def _count_matches(
    outputs: Rows, references: Rows, rows: Array, table: tuple[Array, Array], matches: Array
) -> None:
    """`table` is a hash table of one reference's n-grams, shared by the outputs that follow."""
    (items, offsets), (reference, reference_offsets), (keys, counts) = outputs, references, table
    order, size = matches.shape[1], np.int64(1)
    for output, row in enumerate(rows):
        if output == 0 or row != rows[output - 1]:
            text = reference[reference_offsets[row] : reference_offsets[row + 1]]
            size = np.int64(1)
            while size < 4 * order * text.size:
                size *= 2
            for slot in range(size):
                keys[slot] = counts[slot, _IN_REFERENCE] = 0
            for start in range(text.size):
                key = np.int64(0)
                for n in range(min(order, text.size - start)):
                    key = extend_key(key, np.int64(text[start + n]))
                    slot = find_slot(keys, size, key)
                    keys[slot], counts[slot, _LAST_OUTPUT] = key, -1
                    counts[slot, _IN_REFERENCE] += 1
        for start in range(offsets[output], offsets[output + 1]):
            key = np.int64(0)
            for n in range(min(order, offsets[output + 1] - start)):
                key = extend_key(key, np.int64(items[np.uint64(start + n)]))
                slot = find_slot(keys, size, key)
                if not counts[slot, _IN_REFERENCE]:
                    break
                uses = counts[slot, _IN_OUTPUT] + 1 if counts[slot, _LAST_OUTPUT] == output else 1
                counts[slot, _IN_OUTPUT], counts[slot, _LAST_OUTPUT] = uses, output
                matches[output, n] += uses <= counts[slot, _IN_REFERENCE]
