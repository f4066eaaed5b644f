"""The training rows, tokenised once, and their sums by n-gram, label and fold."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import (
    Arrays,
    Float32Array,
    Float64Array,
    Int32Array,
    Int64Array,
    frozen,
    string_bytes,
    strings_from,
)
from gramline.core.errors import InputError
from gramline.core.memory import check_fits, release_freed, spare_memory
from gramline.core.spill import Spill
from gramline.core.threads import parallel_map
from gramline.kernels import kernel
from gramline.models.common.classification import filled
from gramline.models.common.fields import drained
from gramline.models.common.row_hashes import row_hashes
from gramline.models.dataset import Dataset, no_usable_rows
from gramline.models.naive_bayes.features import inverse_frequencies, ngrams, weigh
from gramline.models.naive_bayes.folds import FOLDS, Folds, RowSample
from gramline.models.naive_bayes.params import NaiveBayesParams
from gramline.models.naive_bayes.table import Cells
from gramline.models.text.bags import Bags
from gramline.models.text.lexicon import MOST_CANDIDATES, Lexicon, add_up, count_words
from gramline.models.text.tokenizer import Tokenizer
from gramline.models.text.tokens import Tokens
from gramline.models.text.vocabulary import Vocabulary

MOST_LABELS = 10_000
_BATCH_BYTES = 2 << 20  # Of words, each of which gives one n-gram.
_BYTES_PER_BATCH_BYTE = 256  # Spare memory for each byte of a batch, so that several fit in it.
_BYTES_PER_CANDIDATE = 320  # For each n-gram that may be kept, with a share for the batches.
_BYTES_PER_USE, _BYTES_PER_NGRAM = 24, 240  # While one row is counted.
_COPIES_OF_PER_ROW = 4
_PROBES, _PROBE_BYTES = 16, 1 << 15  # The pieces of a very long row that tell what it will take.
_BYTES_PER_MERGED_SUM, _BYTES_PER_SUM = 80, 120  # At the peaks of merging and of tuning.
_LEAST_TO_MERGE = 1 << 19  # Sums.
# Enough held-out rows to tell forms apart, but fewer if each has thousands of n-grams or labels.
_FEWEST_HELD_OUT, _MOST_HELD_OUT, _HELD_OUT_CELLS = 200, 2000, 1_000_000
_LABEL_BITS, _FOLD_BITS = MOST_LABELS.bit_length(), FOLDS.bit_length()


class HeldOut(NamedTuple):
    bags: Bags
    labels: Int64Array
    folds: Int64Array


class Sums(NamedTuple):
    keys: Int64Array  # The bits of n-gram, label and fold, in that order.
    weights: Float64Array  # A row for each key, and a column for each weighting.

    @classmethod
    def merged(cls, pieces: list["Sums"]) -> "Sums":
        """Empties `pieces`, to free them early."""
        size, remedy = sum(len(piece.keys) for piece in pieces), "lower max_features or order"
        what = f"{size:,} sums by n-gram and label"
        check_fits(_BYTES_PER_MERGED_SUM * size, what, remedy)
        joined = drained(pieces)
        sums = joined._summed(np.argsort(joined.keys), dropped_bits=0)
        what = f"Over {len(sums.keys):,} pairs of n-gram and label"
        check_fits(_BYTES_PER_SUM * len(sums.keys), what, remedy)
        return sums

    def cells(self, without_fold: int | None = None) -> Cells:
        kept = np.flatnonzero(self.keys & (2**_FOLD_BITS - 1) != without_fold)
        keys, weights = self._summed(kept, _FOLD_BITS)
        words, labels = keys >> _LABEL_BITS, keys & (2**_LABEL_BITS - 1)
        return Cells(words.astype(np.int32), labels.astype(np.int32), weights.T.copy())

    def _summed(self, order: Int64Array, dropped_bits: int) -> "Sums":
        """Adds up the rows in `order` whose keys are equal but for their last `dropped_bits`."""
        sums = Sums(np.empty(len(order), np.int64), np.zeros((len(order), 2)))
        size = _add_equal_keys(self, order, dropped_bits, sums)
        return Sums(sums.keys[:size], sums.weights[:size])


class Corpus:
    """Each shard has a separate vocabulary, so the shared one can be cut down as it grows."""

    def __init__(self, data: Dataset, tokenizer: Tokenizer, params: NaiveBayesParams) -> None:
        self._shards: deque[Arrays] = deque()
        self._spill, self._label_ids = Spill(1 / 4), Vocabulary()
        self.sample = RowSample()
        self._sizes = np.zeros(MOST_LABELS, np.int64)
        wanted = max(MOST_CANDIDATES, 2 * params.max_features)
        capacity = min(wanted, spare_memory() // _BYTES_PER_CANDIDATE)
        lexicon, exact = add_up(self._read(data, tokenizer, params.longest), capacity)
        if not exact:  # The rarer half was forgotten, so the other must hold all that are kept.
            what = f"The candidates for {params.max_features:,} n-grams"
            needed = 2 * params.max_features * _BYTES_PER_CANDIDATE
            check_fits(needed, what, f"lower max_features to {capacity // 2:,}")
        if not lexicon.tokens:
            raise no_usable_rows("A row needs both text and a label.")
        if len(self._label_ids) == 1:
            label = self._label_ids.words[0]
            raise InputError(f'Every row has the label "{label}". Add rows with another label.')
        if len(lexicon.vocabulary) > params.max_features:
            lexicon = lexicon.commonest(params.max_features)
        self.vocabulary = lexicon.vocabulary
        self.idf = inverse_frequencies(lexicon.frequencies, lexicon.documents)
        order = np.asarray(pc.sort_indices(self._label_ids.words))
        self.labels, self.sizes = self._label_ids.words.take(order), self._sizes[order]
        self._sorted_ids = np.argsort(order)
        row_cells = max(lexicon.frequencies.sum() / lexicon.documents, 2 * len(order))
        affordable = _HELD_OUT_CELLS / row_cells
        self.rows_to_hold_out = int(np.clip(affordable, _FEWEST_HELD_OUT, _MOST_HELD_OUT))

    def _read(self, data: Dataset, tokenizer: Tokenizer, order: int) -> Iterator[Lexicon]:
        def prepare(batch: pa.RecordBatch) -> tuple[Lexicon, Arrays, pa.Array]:
            if not (labelled := filled(batch.column("label"))).all():
                batch = batch.filter(labelled)
            _check_long_row(batch.column("text"), tokenizer, order)
            lexicon, bags = count_words(ngrams(batch.column("text"), tokenizer, order))
            used = np.flatnonzero(np.diff(bags.offsets))
            spelling, ends = string_bytes(lexicon.vocabulary.words)
            shard = {
                "offsets": np.append(0, bags.offsets[used + 1]),
                "words": bags.words,
                "counts": bags.counts,
                "spelling": spelling,
                "ends": ends,
                "hashes": row_hashes([batch.column("text")], len(batch))[used],
            }
            return lexicon, shard, batch.column("label").take(used)

        size = min(_BATCH_BYTES, spare_memory() // _BYTES_PER_BATCH_BYTE)
        size = size // order // (2 if tokenizer.params.tokenizer == "char" else 1)
        for lexicon, shard, names in parallel_map(prepare, data.batches(size)):
            labels = self._label_ids.add(Tokens.whole(names)).astype(np.int64)
            if len(self._label_ids) > MOST_LABELS:
                raise InputError(
                    f'The column "{data.columns["label"][0]}" has more than {MOST_LABELS:,} '
                    "labels. Name the right one with --column label=NAME, or merge rare labels."
                )
            first = self._sizes.sum()
            self.sample.add(shard["hashes"], labels, first)
            self._sizes += np.bincount(labels, minlength=MOST_LABELS)
            shard |= {"labels": labels, "first": np.array([first])}
            stored = {name: frozen(self._spill.copy(array)) for name, array in shard.items()}
            self._shards.append(stored)
            yield lexicon
            release_freed()  # Otherwise what each batch frees piles up, and raises the peak.

    def add_up(self, folds: Folds) -> tuple[Sums, HeldOut]:
        """Can be called once: it drops each shard after use, to leave the memory to tuning."""
        shards = (self._shards.popleft() for _ in range(len(self._shards)))
        merged: list[Sums] = []
        held: list[HeldOut] = []
        for sums, held_rows in parallel_map(lambda shard: self._add_up_shard(shard, folds), shards):
            merged.append(sums)
            held.append(held_rows)
            # Merging only when the size has doubled keeps the work linear.
            if sum(len(piece.keys) for piece in merged) > 2 * len(merged[0].keys) + _LEAST_TO_MERGE:
                merged = [Sums.merged(merged)]
        bags, labels, row_folds = zip(*held, strict=True)
        rows = HeldOut(Bags.joined(bags), np.concatenate(labels), np.concatenate(row_folds))
        return Sums.merged(merged), rows

    def _add_up_shard(self, shard: Arrays, folds: Folds) -> tuple[Sums, HeldOut]:
        bags = Bags(shard["offsets"], shard["words"], shard["counts"])
        ids = self.vocabulary.find(Tokens.whole(strings_from(shard["spelling"], shard["ends"])))
        weights = weigh(bags, "tfidf", self.idf[ids] * (ids >= 0))
        labels, row_folds = self._sorted_ids[shard["labels"]], folds.of(shard["hashes"])
        groups = labels << _FOLD_BITS | row_folds
        sums = Sums(np.empty(len(weights), np.int64), np.empty((len(weights), 2)))
        size = _add_rows(bags, weights, ids, groups, np.argsort(groups, kind="stable"), sums)
        rows = folds.rows - shard["first"]
        rows = rows[(rows >= 0) & (rows < len(labels))]
        held = HeldOut(bags.take(rows).renumbered(ids), labels[rows], row_folds[rows])
        return Sums(sums.keys[:size].copy(), sums.weights[:size].copy()), held


def _check_long_row(texts: pa.Array, tokenizer: Tokenizer, order: int) -> None:
    """Refuses a row whose n-grams will not fit, since a row is counted whole."""
    data = string_bytes(texts)[0]
    if len(data) <= 2 * _BATCH_BYTES // order:
        return
    starts = np.linspace(0, len(data) - _PROBE_BYTES, _PROBES).astype(np.int64)
    probes = [str(data[start : start + _PROBE_BYTES].data, "utf-8", "ignore") for start in starts]
    lexicon = count_words(ngrams(pa.array(probes), tokenizer, order))[0]
    # Only the n-grams that the probes have once stand for new ones elsewhere (Good 1953).
    size = _BYTES_PER_USE * lexicon.tokens + _BYTES_PER_NGRAM * np.sum(lexicon.counts == 1)
    needed = _COPIES_OF_PER_ROW * len(data) + int(size) * len(data) // (_PROBES * _PROBE_BYTES)
    what = f"The n-grams of a row of about {len(data) / 2**20:,.0f}MB"
    check_fits(needed, what, "cut it into shorter rows")


@kernel
def _add_rows(
    bags: Bags,
    weights: Float32Array,
    ids: Int32Array,
    groups: Int64Array,
    rows: Int64Array,
    result: Sums,
) -> int:
    """Sums each n-gram over each group of `rows`, which come group by group. Gives the size."""
    (offsets, words, counts), (keys, sums) = bags, result
    latest = np.full(ids.size, -1, np.int32)  # Each n-gram's last sum, in this group or an earlier.
    size, start, group = 0, 0, -1
    for row in rows:
        if groups[row] != group:
            start, group = size, groups[row]
        for entry in range(offsets[row], offsets[row + 1]):
            word = np.uint32(words[entry])
            if ids[word] >= 0:
                if latest[word] < start:
                    keys[size] = np.int64(ids[word]) << (_LABEL_BITS + _FOLD_BITS) | group
                    sums[size, 0] = sums[size, 1] = 0
                    latest[word] = size
                    size += 1
                sums[np.uint32(latest[word]), 0] += counts[entry]
                sums[np.uint32(latest[word]), 1] += weights[entry]
    return size


@kernel
def _add_equal_keys(source: Sums, order: Int64Array, dropped_bits: int, result: Sums) -> int:
    (keys, weights), (distinct, sums) = source, result
    last, key = -1, -1
    for i in order:
        last += int(keys[i] >> dropped_bits != key)
        distinct[last] = key = keys[i] >> dropped_bits
        sums[last, 0] += weights[i, 0]
        sums[last, 1] += weights[i, 1]
    return last + 1
