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
from gramline.core.limits import limits
from gramline.core.memory import release_freed
from gramline.core.spill import Spill
from gramline.core.threads import parallel_map
from gramline.kernels import kernel
from gramline.models.common.classification import filled
from gramline.models.common.row_hashes import row_hashes
from gramline.models.dataset import Dataset, no_usable_rows
from gramline.models.naive_bayes.features import inverse_frequencies, ngrams, weigh
from gramline.models.naive_bayes.folds import FOLDS, Candidates, Folds
from gramline.models.naive_bayes.params import NaiveBayesParams
from gramline.models.naive_bayes.table import Cells
from gramline.models.text.bags import MOST_CANDIDATES, Bags, Lexicon, combine, survey
from gramline.models.text.tokenizer import Tokenizer
from gramline.models.text.tokens import Tokens
from gramline.models.text.vocabulary import Vocabulary

MOST_LABELS = 10_000
_BATCH_BYTES = 2 << 20  # Of words, each of which gives one n-gram.
_BYTES_A_SUM = 120  # At the peaks of merging and of tuning.
_TIGHT_MEMORY = 1 << 30
_LABEL_BITS, _FOLD_BITS = MOST_LABELS.bit_length(), FOLDS.bit_length()


def tidy() -> None:
    """Freed memory is quick to use again, so it is given back only where the limit is tight."""
    if limits().memory < _TIGHT_MEMORY:
        release_freed()


class HeldOut(NamedTuple):
    bags: Bags
    labels: Int64Array
    folds: Int64Array


class Sums(NamedTuple):
    keys: Int64Array  # The bits of n-gram, label and fold, in that order.
    weights: Float64Array  # A row for each key, and a column for each weighting.

    @classmethod
    def merged(cls, parts: list["Sums"]) -> "Sums":
        """Empties `parts`, to free them early."""
        joined = cls(*map(np.concatenate, zip(*parts, strict=True)))
        parts.clear()
        tidy()
        sums = joined._added(np.argsort(joined.keys), 0)
        if _BYTES_A_SUM * len(sums.keys) > limits().memory:
            raise InputError(
                f"Over {len(sums.keys):,} pairs of n-gram and label do not fit in "
                f"{limits().memory >> 20:,}MB. Raise memory, or lower max_features or order."
            )
        return sums

    def cells(self, without_fold: int | None = None) -> Cells:
        kept = np.flatnonzero(self.keys & (2**_FOLD_BITS - 1) != without_fold)
        keys, weights = self._added(kept, _FOLD_BITS)
        words, labels = keys >> _LABEL_BITS, keys & (2**_LABEL_BITS - 1)
        return Cells(words.astype(np.int32), labels.astype(np.int32), weights.T.copy())

    def _added(self, order: Int64Array, shift: int) -> "Sums":
        keys, weights = np.empty(len(order), np.int64), np.zeros((len(order), 2))
        size = _add_runs(order, shift, *self, keys, weights)
        return Sums(keys[:size], weights[:size])


class Corpus:
    """Each batch is kept in its own vocabulary, so the shared one can be cut down as it grows."""

    def __init__(self, data: Dataset, tokenizer: Tokenizer, params: NaiveBayesParams) -> None:
        self._shards: deque[Arrays] = deque()
        self._space, self._names = Spill(1 / 4), Vocabulary()
        self.candidates = Candidates()
        self._sizes = np.zeros(MOST_LABELS, np.int64)
        room = max(MOST_CANDIDATES, 2 * params.max_features)
        lexicon, _ = combine(self._read(data, tokenizer, params.longest), room)
        if not lexicon.tokens:
            raise no_usable_rows("A row needs both text and a label.")
        if len(self._names) == 1:
            raise InputError(
                f'Every row has the label "{self._names.words[0]}". Add rows with another label.'
            )
        if len(lexicon.vocabulary) > params.max_features:
            lexicon = lexicon.commonest(params.max_features)
        tidy()
        self.vocabulary = lexicon.vocabulary
        self.idf = inverse_frequencies(lexicon.frequencies, lexicon.documents)
        order = np.asarray(pc.sort_indices(self._names.words))
        self.labels, self.sizes = self._names.words.take(order), self._sizes[order]
        self._ranks = np.argsort(order)
        # Enough to tell forms apart, but fewer where a row has thousands of n-grams or labels.
        affordable = 1_000_000 / max(lexicon.frequencies.sum() / lexicon.documents, 2 * len(order))
        self.rows_to_hold_out = int(np.clip(affordable, 200, 2000))

    def _read(self, data: Dataset, tokenizer: Tokenizer, order: int) -> Iterator[Lexicon]:
        def prepare(batch: pa.RecordBatch) -> tuple[Lexicon, Arrays, pa.Array]:
            if not (labelled := filled(batch.column("label"))).all():
                batch = batch.filter(labelled)
            lexicon, bags = survey(ngrams(batch.column("text"), tokenizer, order))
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

        size = _BATCH_BYTES // order // (2 if tokenizer.params.tokenizer == "char" else 1)
        for lexicon, shard, names in parallel_map(prepare, data.batches(size)):
            labels = self._names.add(Tokens.whole(names)).astype(np.int64)
            if len(self._names) > MOST_LABELS:
                raise InputError(
                    f'The column "{data.columns["label"][0]}" has more than {MOST_LABELS:,} '
                    "labels. Name the right one with --column label=NAME, or merge rare labels."
                )
            first = self._sizes.sum()
            self.candidates.add(shard["hashes"], labels, first)
            self._sizes += np.bincount(labels, minlength=MOST_LABELS)
            shard |= {"labels": labels, "first": np.array([first])}
            self._shards.append(
                {name: frozen(self._space.copy(own)) for name, own in shard.items()}
            )
            yield lexicon
            tidy()

    def add_up(self, folds: Folds) -> tuple[Sums, HeldOut]:
        """Uses the batches up, to leave their memory to tuning."""
        shards = (self._shards.popleft() for _ in range(len(self._shards)))
        merged: list[Sums] = []
        held: list[HeldOut] = []
        for sums, own in parallel_map(lambda shard: self._add_up(shard, folds), shards):
            merged.append(sums)
            held.append(own)
            tidy()
            # Merging only when the size has doubled keeps the work linear.
            if sum(len(part.keys) for part in merged) > 2 * len(merged[0].keys) + (1 << 19):
                merged = [Sums.merged(merged)]
        bags, labels, own_folds = zip(*held, strict=True)
        rows = HeldOut(Bags.joined(bags), np.concatenate(labels), np.concatenate(own_folds))
        return Sums.merged(merged), rows

    def _add_up(self, shard: Arrays, folds: Folds) -> tuple[Sums, HeldOut]:
        bags = Bags(shard["offsets"], shard["words"], shard["counts"])
        ids = self.vocabulary.find(Tokens.whole(strings_from(shard["spelling"], shard["ends"])))
        weights = weigh(bags, "tfidf", self.idf[ids] * (ids >= 0))
        labels, own_folds = self._ranks[shard["labels"]], folds.of(shard["hashes"])
        groups = labels << _FOLD_BITS | own_folds
        keys, sums = np.empty(len(weights), np.int64), np.empty((len(weights), 2))
        rows, latest = np.argsort(groups, kind="stable"), np.full(len(ids), -1, np.int32)
        size = _add_rows(rows, groups, *bags, weights, ids, latest, keys, sums)
        rows = folds.rows - shard["first"]
        rows = rows[(rows >= 0) & (rows < len(labels))]
        held = HeldOut(bags.take(rows).renumbered(ids), labels[rows], own_folds[rows])
        return Sums(keys[:size].copy(), sums[:size].copy()), held


@kernel
def _add_rows(
    rows: Int64Array,
    groups: Int64Array,
    offsets: Int64Array,
    words: Int32Array,
    counts: Int32Array,
    weights: Float32Array,
    ids: Int32Array,
    latest: Int32Array,
    keys: Int64Array,
    sums: Float64Array,
) -> int:
    """`rows` come group by group, so an n-gram's `latest` key is this group's or an earlier one."""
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
def _add_runs(
    order: Int64Array,
    shift: int,
    keys: Int64Array,
    weights: Float64Array,
    distinct: Int64Array,
    sums: Float64Array,
) -> int:
    last, key = -1, -1
    for i in order:
        last += int(keys[i] >> shift != key)
        distinct[last] = key = keys[i] >> shift
        sums[last, 0] += weights[i, 0]
        sums[last, 1] += weights[i, 1]
    return last + 1
