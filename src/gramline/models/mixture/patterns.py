"""What followed contexts that have words skipped, or replaced by their classes (Goodman 2001).

Such contexts recur where the exact words do not. Each pattern's counts give one distribution, with
no smoothing: the mixture's weights do that, from how often the context was seen.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from gramline.core.arrays import (
    Array,
    Arrays,
    Float32Array,
    Float64Array,
    Int32Array,
    Int64Array,
    UInt32Array,
    UInt64Array,
    frozen,
    offsets_of,
)
from gramline.core.threads import parallel_map
from gramline.models.common.language.trie import find_children
from gramline.models.common.row_cache import (
    Questions,
    are_predicted,
    earlier,
    extended,
    previous_alike,
)
from gramline.models.mixture.weighting import Evidence
from gramline.models.text.sentences import FIRST_WORD

# In a pattern, w is a word, _ is any word, and these letters are a word's class among so many.
CLASS_COUNTS = {"a": 40, "b": 150, "c": 500}
# A pattern is the context, oldest word first; after ">", what is predicted; and last a number n.
# Only the first occurrence of each n-gram is counted. So "w_>c3" predicts a word's class among 500
# from the word two before it, and counts each distinct trigram once.
PATTERNS = (
    "w>w3", "ww>w4", "www>w5", "w_>w3", "w__>w4", "w___>w4", "w_w>w4", "ww_>w4",
    "c>w2", "b>w2", "cc>w3", "bb>w3", "bw>w3", "aw>w3", "wb>w3", "aaa>w4", "aa>w3", "aaw>w4",
    "w>c2", "w>b2", "w>a2", "c>c2", "ww>b4", "bw>b3", "wb>b3", "cc>c3", "bb>b3", "aa>c3",
    "bbb>b4", "aaa>a4", "aaaa>a5", "aab>b4", "w_>c3", "b_b>b4",
)  # fmt: skip
LONGEST_CONTEXT = 4
BYTES_PER_TOKEN = 400  # While counting.

_DISCOUNT = 0.8
_PRIOR_WEIGHT = 0.05  # Of a pattern, against 1 for the models that the patterns are added to.
# A count's sort key has the context's hash, in two parts, and then what followed the context.
_HASH_LEVEL_BITS, _FOLLOWER_BITS = (16, 24), 24
MOST_WORDS = 1 << _FOLLOWER_BITS


class Table(NamedTuple):
    """One pattern's counts, as a trie: two parts of a context's hash, and then its followers."""

    first_context: UInt32Array
    contexts: Int32Array
    totals: Float32Array  # For each context, its count.
    kept: Float32Array  # The share of that count that discounting leaves.
    first_follower: UInt32Array
    followers: Int32Array
    probs: Float32Array

    @classmethod
    def of(cls, hashes: UInt64Array, followers: Int32Array) -> Self:
        """Contexts that occur only once are left out, as they are many and say little."""
        keys = hashes >> _FOLLOWER_BITS << _FOLLOWER_BITS | followers.astype(np.uint64)
        keys, counts = np.unique(keys, return_counts=True)
        contexts, sizes = np.unique(keys >> _FOLLOWER_BITS, return_counts=True)
        totals = np.add.reduceat(counts, np.cumsum(sizes) - sizes)
        recurs = totals > 1
        entries = np.repeat(recurs, sizes)
        contexts, sizes, totals = contexts[recurs], sizes[recurs], totals[recurs]
        discounted_totals = totals - _DISCOUNT * sizes
        probs = (counts[entries] - _DISCOUNT) / np.repeat(discounted_totals, sizes)
        high_bits, low_bits = _HASH_LEVEL_BITS
        highs = np.arange((1 << high_bits) + 1, dtype=np.uint64)
        # Each array ends with a spare entry, which answers for whatever is absent.
        return cls(
            first_context=np.searchsorted(contexts >> low_bits, highs).astype(np.uint32),
            contexts=np.append(contexts % (1 << low_bits), 0).astype(np.int32),
            totals=np.append(totals, 0).astype(np.float32),
            kept=np.append(discounted_totals / totals, 0).astype(np.float32),
            first_follower=offsets_of(np.append(sizes, 0)).astype(np.uint32),
            followers=np.append(keys[entries] % MOST_WORDS, 0).astype(np.int32),
            probs=np.append(probs, 0).astype(np.float32),
        )

    def find(self, hashes: UInt64Array) -> Int64Array:
        """The number of each context, or that of the spare entry."""
        low_bits = _HASH_LEVEL_BITS[1]
        highs, lows = np.divmod((hashes >> _FOLLOWER_BITS).astype(np.int64), 1 << low_bits)
        return _children(self.first_context, self.contexts, highs, lows)

    def probability(self, contexts: Int64Array, followers: Int32Array) -> Float32Array:
        return self.probs[_children(self.first_follower, self.followers, contexts, followers)]


def _children(first: UInt32Array, names: Int32Array, parents: Int64Array, wanted: Array) -> Array:
    children = np.empty(len(parents), np.int64)
    find_children(frozen(first), frozen(names), parents, wanted.astype(np.int32), children)
    children[children < 0] = len(names) - 1
    return children


class Patterns:
    """The tables of some patterns, among a mixture's saved arrays."""

    def __init__(self, arrays: Arrays, patterns: Sequence[str]) -> None:
        self._arrays, self._patterns = arrays, patterns

    def predict(self, questions: Questions, base: Float64Array) -> tuple[Evidence, Float64Array]:
        """What to weigh by, and each question's probability under `base` and each pattern."""
        ids, lines, _, places, words = questions
        hashes = _ContextHashes(self._arrays, ids, lines)
        probs = np.empty((len(self._patterns), len(words)))
        totals, kept = np.empty((2, len(self._patterns), len(ids)), np.float32)
        for i, pattern in enumerate(self._patterns):
            context, predicted, _ = _parsed(pattern)
            table = Table(*(self._arrays[f"pattern_{i}_{field}"] for field in Table._fields))
            found = table.find(hashes.of(context))
            totals[i], kept[i] = table.totals[found], table.kept[found]
            probs[i] = table.probability(found[places], _as(self._arrays, predicted, words))
            if predicted != "w":
                probs[i] *= self._arrays[f"share_of_class_{predicted}"][words]
        priors = [np.ones(len(ids)), _PRIOR_WEIGHT * kept]
        return Evidence.of(questions, [np.log1p(totals), kept], priors), np.vstack([base, probs])


def count(
    ids: Int32Array, lines: Int64Array, classes: dict[str, Int32Array], ends_sentences: bool
) -> Arrays:
    """The arrays of `Patterns`, given each word's class for each letter of CLASS_COUNTS."""
    arrays: Arrays = {}
    for letter, numbers in classes.items():
        # <unk> and the sentence marks are classes by themselves.
        arrays[f"classes_{letter}"] = np.append(
            range(FIRST_WORD), FIRST_WORD + numbers[FIRST_WORD:]
        ).astype(np.int32)
    hashes = _ContextHashes(arrays, ids, lines)
    # As in Kneser-Ney smoothing, what counts is in how many different contexts a word was seen.
    is_new = {
        n: (previous_alike(extended(hashes.of("w" * (n - 1)), ids)) < 0)
        & are_predicted(ids, ends_sentences)
        for n in range(2, LONGEST_CONTEXT + 2)
    }
    for letter in classes:
        numbers = arrays[f"classes_{letter}"]
        counts = np.bincount(ids[is_new[2]], minlength=len(numbers))
        shares = counts / np.maximum(np.bincount(numbers, counts), 1)[numbers]
        arrays[f"share_of_class_{letter}"] = shares

    def table_of(pattern: str) -> Table:
        context, predicted, n = _parsed(pattern)
        return Table.of(hashes.of(context)[is_new[n]], _as(arrays, predicted, ids[is_new[n]]))

    for i, table in enumerate(list(parallel_map(table_of, PATTERNS))):
        arrays |= {f"pattern_{i}_{field}": array for field, array in table._asdict().items()}
    return arrays


def _parsed(pattern: str) -> tuple[str, str, int]:
    context, rest = pattern.split(">")
    return context, rest[0], int(rest[1:])


def _as(arrays: Arrays, letter: str, ids: Int32Array) -> Int32Array:
    """The words as a letter of a pattern sees them."""
    return ids if letter == "w" else arrays[f"classes_{letter}"][ids]


class _ContextHashes:
    def __init__(self, arrays: Arrays, ids: Int32Array, lines: Int64Array) -> None:
        self._seen = {letter: _as(arrays, letter, ids) for letter in ("w", *CLASS_COUNTS)}
        self._lines = lines

    def of(self, context: str) -> UInt64Array:
        """For each place, the hash of what a pattern sees of the words before it in its line."""
        hashes = np.zeros(len(self._seen["w"]), np.uint64)
        for distance, letter in enumerate(reversed(context), 1):
            if letter != "_":
                hashes = extended(hashes, earlier(self._seen[letter], self._lines, distance, -1))
        return hashes
