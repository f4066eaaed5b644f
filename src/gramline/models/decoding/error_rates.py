"""Word and character error rates."""

import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import Arrays, Int32Array, Int64Array
from gramline.kernels import kernel
from gramline.models.decoding.labels import Labels, escaped
from gramline.models.metrics import Metric
from gramline.models.text.tokens import split
from gramline.models.text.vocabulary import Vocabulary

WER = Metric(
    "wer",
    "Words changed, added or dropped, for each word of the reference.",
    higher_is_better=False,
    statistics=("word_errors", "words"),
)
CER = Metric(
    "cer",
    "The same for characters, without spaces.",
    higher_is_better=False,
    statistics=("errors", "characters"),
)
METRICS = (WER, CER)


def error_statistics(references: pa.Array, transcripts: pa.Array, labels: Labels) -> Arrays:
    """Each row's statistics for METRICS. A row in which either text is null has zeros."""
    is_counted = pc.and_(references.is_valid(), transcripts.is_valid())
    texts = [_comparable(pc.if_else(is_counted, x, ""), labels) for x in (references, transcripts)]
    unspaced = [pc.replace_substring(text, " ", "") for text in texts]
    statistics: Arrays = {}
    for metric, pair, rule in ((WER, texts, "whitespace"), (CER, unspaced, "char")):
        wanted, found = (split(text, rule) for text in pair)
        vocabulary, edits = Vocabulary(), np.empty(len(references), np.int64)
        wanted_ids, found_ids = vocabulary.add(wanted), vocabulary.add(found)
        _count_edits(wanted_ids, wanted.row_offsets, found_ids, found.row_offsets, edits)
        errors, length = metric.statistics
        statistics[errors], statistics[length] = edits, np.diff(wanted.row_offsets)
    return statistics


def _comparable(texts: pa.Array, labels: Labels) -> pa.Array:
    """Without the case and the punctuation that the labels cannot write."""
    texts, characters = pc.utf8_normalize(texts, "NFC"), labels.characters
    if labels.is_caseless:
        texts = pc.utf8_lower(texts)
    if "’" not in characters:
        texts = pc.replace_substring(texts, "’", "'")
    if "'" not in characters:
        texts = pc.replace_substring(texts, "'", "")
    kept = escaped(c for c in characters if unicodedata.category(c).startswith("P"))
    return pc.replace_substring_regex(texts, rf"[^\PP{kept}]|\pZ|\s", " ")


@kernel
def _count_edits(
    first: Int32Array,
    first_rows: Int64Array,
    second: Int32Array,
    second_rows: Int64Array,
    edits: Int64Array,
) -> None:
    """The Levenshtein distance of each row."""
    for row in range(edits.size):
        left = first[first_rows[row] : first_rows[row + 1]]
        right = second[second_rows[row] : second_rows[row + 1]]
        distances = np.arange(right.size + 1)  # From the part of `left` so far to each prefix.
        for i in range(left.size):
            diagonal, distances[0] = distances[0], i + 1
            for j in range(right.size):
                changed, diagonal = diagonal + (left[i] != right[j]), distances[j + 1]
                distances[j + 1] = min(changed, diagonal + 1, distances[j] + 1)
        edits[row] = distances[-1]
