"""The error model: P(typed | meant), as the likeliest way to rewrite one into the other.

Each step copies a letter or rewrites a piece of up to three letters, so a slip can depend on its
neighbours and on the ends of the word (Brill and Moore 2000).
"""

from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gramline.core.arrays import Array, ByteArray, Float64Array, Int32Array, Int64Array, frozen
from gramline.kernels import kernel
from gramline.models.corrector.alignment import edit_path
from gramline.models.corrector.letters import EDGE, LONGEST_WORD, Alphabet, EncodedWords
from gramline.models.corrector.slips import usual_slips

PIECE = 3
STEPS_PER_NAT = 8  # Costs are bytes, so that the table stays in the cache.
_TABLE_SIDE = LONGEST_WORD + 3  # The prefixes of the longest word with its two edges.

_MOST_LEARNED_PIECES = 1000
_USUAL_SHARE = 0.2  # Pairs from one source miss whole sorts of slip, such as the keyboard's.
_USUAL_WEIGHT = 30.0  # The usual slips count as this many occurrences of each piece.
_BAND = 1  # How far a rewriting may stray from the difference in length.
_IMPOSSIBLE = 1 << 20
_UNLISTED = 1  # The id of every piece that no rewrite has. The empty piece has 0.


class Channel(NamedTuple):
    longer: Int32Array  # [piece, letter]: the piece with that letter put before it.
    costs: ByteArray  # [typed piece, meant piece]: -ln P, in steps.


class Rewrites(NamedTuple):
    """A piece is its letter codes packed into an integer, with the last letter lowest."""

    meant: Int64Array
    typed: Int64Array
    chances: Float64Array


def usual_rewrites(alphabet: Alphabet) -> Rewrites:
    meant, typed, chances = zip(*usual_slips(alphabet), strict=True)

    def packed(pieces: tuple[str, ...]) -> Int64Array:
        encoded = alphabet.encode(pa.array(pieces))
        lengths = np.diff(encoded.offsets) - 2
        return np.asarray(_pieces_ending(encoded.codes)[lengths, encoded.offsets[1:] - 2])

    return Rewrites(packed(meant), packed(typed), np.array(chances))


def _pieces_ending(codes: ByteArray) -> Int64Array:
    """[n, i]: the piece of n letters that ends with letter i."""
    shifted = [np.roll(codes, n).astype(np.int64) << 8 * n for n in range(PIECE)]
    return np.stack(list(accumulate(shifted, initial=np.zeros(len(codes), np.int64))))


class RewriteCounts:
    """How often each piece was meant in a misspelt word, and how often it became each other."""

    def __init__(self) -> None:
        self.pairs = 0
        self._keys: Int64Array = np.zeros(0, np.int64)
        self._counts: Array = np.zeros(0)

    def add(self, typed: EncodedWords, meant: EncodedWords) -> None:
        self.pairs += len(typed.offsets) - 1
        capacity = 2 * PIECE * (len(typed.codes) + len(meant.codes))
        keys, weights = np.empty(capacity, np.int64), np.empty(capacity)
        shares = np.empty(len(typed.offsets) - 1)
        wrong, right = (
            EncodedWords(words.codes.astype(np.int32), words.offsets) for words in (typed, meant)
        )
        count = _list_rewrites(wrong, right, keys, weights, shares)
        occurrences = np.tile(np.repeat(shares, np.diff(meant.offsets)), PIECE + 1)
        # How often a piece was meant is kept as the count of its rewrite into itself.
        pieces = _pieces_ending(meant.codes).ravel()
        keys = np.concatenate([self._keys, keys[:count], pieces << 32 | pieces])
        weights = np.concatenate([self._counts, weights[:count], occurrences])
        encoded = pa.array(keys).dictionary_encode()
        order = np.argsort(encoded.dictionary)
        self._keys = np.asarray(encoded.dictionary)[order]
        self._counts = np.bincount(encoded.indices, weights)[order]

    def rewrites(self, usual: Rewrites) -> Rewrites:
        """The counts as chances, smoothed towards the usual ones."""
        if not self.pairs:
            return usual
        by_chance = np.argsort(-usual.chances, kind="stable")
        listed, first = np.unique((usual.meant << 32 | usual.typed)[by_chance], return_index=True)
        keys = np.union1d(listed, self._well_attested())
        meant, typed = keys >> 32, keys & 0xFFFFFFFF
        prior = _look_up(listed, usual.chances[by_chance][first], keys)
        observed = _look_up(self._keys, self._counts, keys)
        occurrences = _look_up(self._keys, self._counts, meant << 32 | meant)
        learned = (observed + _USUAL_WEIGHT * prior) / (occurrences + _USUAL_WEIGHT)
        return Rewrites(meant, typed, (1 - _USUAL_SHARE) * learned + _USUAL_SHARE * prior)

    def _well_attested(self) -> Int64Array:
        """The rewrites whose pieces are both among those that are rewritten most often."""
        changes = self._keys >> 32 != self._keys & 0xFFFFFFFF
        keys, counts = self._keys[changes], self._counts[changes]
        _, places = np.unique(np.concatenate([keys >> 32, keys & 0xFFFFFFFF]), return_inverse=True)
        ranks = np.argsort(np.argsort(-np.bincount(places, np.tile(counts, 2)), kind="stable"))
        kept: Int64Array = keys[ranks[places].reshape(2, -1).max(0) < _MOST_LEARNED_PIECES]
        return kept


def _look_up(keys: Int64Array, values: Array, wanted: Int64Array) -> Float64Array:
    places = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    return np.where(keys[places] == wanted, values[places], 0.0)


def _suffixes(pieces: Int64Array, length: int) -> Int64Array:
    return pieces & ((1 << 8 * length) - 1)


def tabulate(rewrites: Rewrites, alphabet: Alphabet) -> Channel:
    """Numbers the pieces and their suffixes, and lays the chances out for `rewrite_cost`."""
    used = np.concatenate([rewrites.meant, rewrites.typed])
    suffixes = [_suffixes(used, length) for length in range(PIECE + 1)]
    pieces = np.union1d(np.concatenate(suffixes), [0, EDGE])

    def ids(packed: Int64Array) -> Int64Array:
        return np.searchsorted(pieces, packed) + (packed > 0)

    longer = np.full((len(pieces) + 1, alphabet.size), _UNLISTED, np.int32)
    for length in range(PIECE):
        first_letters = pieces >> 8 * length
        fits = (first_letters > 0) & (first_letters < 256)  # The pieces of length + 1 letters.
        longer[ids(_suffixes(pieces[fits], length)), first_letters[fits]] = ids(pieces[fits])
    costs = np.full((len(longer), len(longer)), 255, np.uint8)
    steps = np.rint(-STEPS_PER_NAT * np.log(rewrites.chances)).clip(1, 255).astype(np.uint8)
    np.minimum.at(costs, (ids(rewrites.typed), ids(rewrites.meant)), steps)
    return Channel(frozen(longer), frozen(costs))


def rewrite_scratch() -> Int32Array:
    """The three tables that `rewrite_cost` works in."""
    scratch = np.zeros((3, _TABLE_SIDE + PIECE, _TABLE_SIDE + PIECE), np.int32)
    scratch[0] = _IMPOSSIBLE
    return scratch


@kernel
def shared_ends(typed: ByteArray, meant: ByteArray) -> tuple[int, int]:
    """How many letters two words have in common at their start, and then at their end."""
    shortest = min(typed.size, meant.size)
    head = tail = 0
    while head < shortest and typed[head] == meant[head]:
        head += 1
    while tail < shortest - head and typed[typed.size - 1 - tail] == meant[meant.size - 1 - tail]:
        tail += 1
    return head, tail


@kernel
def rewrite_cost(
    channel: Channel, typed: ByteArray, meant: ByteArray, limit: float, scratch: Int32Array
) -> float:
    """-ln P(typed | meant), given that the word is misspelt. Above `limit`, it may be inf."""
    # Shared ends are copied, but for the letters that a rewrite could take as its context.
    head, tail = shared_ends(typed, meant)
    head, tail = max(head - PIECE + 1, 0), max(tail - PIECE + 1, 0)
    typed, meant = typed[head : typed.size - tail], meant[head : meant.size - tail]

    # least[PIECE + i, PIECE + j] rewrites j letters into i. The margins let loops be unrolled.
    least, typed_pieces, meant_pieces = scratch[0], scratch[1], scratch[2]
    _number_pieces(channel.longer, typed, typed_pieces)
    _number_pieces(channel.longer, meant, meant_pieces)
    costs, surplus = channel.costs, meant.size - typed.size
    last_good_row = 0  # The last row with a cost below `limit`. No rewrite leaps over PIECE rows.
    for i in range(typed.size + 1):
        if i - last_good_row > PIECE:
            return np.inf
        for j in range(meant.size + 1):
            cost = np.int32(_IMPOSSIBLE if i + j else 0)
            if min(surplus, 0) - _BAND <= j - i <= max(surplus, 0) + _BAND:
                if i and j and typed[i - 1] == meant[j - 1]:
                    cost = least[PIECE + i - 1, PIECE + j - 1]
                for a in range(PIECE + 1):
                    row, above = typed_pieces[np.uint64(i), a], np.uint64(PIECE + i - a)
                    for b in range(PIECE + 1):
                        if a + b:
                            step = costs[np.uint32(row), np.uint32(meant_pieces[np.uint64(j), b])]
                            cost = min(cost, least[above, np.uint64(PIECE + j - b)] + step)
                last_good_row = i if cost <= limit * STEPS_PER_NAT else last_good_row
            least[PIECE + i, PIECE + j] = cost
    return float(least[PIECE + typed.size, PIECE + meant.size] / STEPS_PER_NAT)


@kernel
def _number_pieces(longer: Int32Array, word: ByteArray, pieces: Int32Array) -> None:
    """[i, n]: the id of the n letters before place i."""
    for i in range(word.size + 1):
        for n in range(1, min(i, PIECE) + 1):
            pieces[i, n] = longer[pieces[i, n - 1], word[i - n]]


@kernel
def _list_rewrites(
    typed: EncodedWords,
    meant: EncodedWords,
    keys: Int64Array,
    weights: Float64Array,
    shares: Float64Array,
) -> int:
    """Every stretch of each pair's alignment that holds an edit.

    Writes them as `keys`, and gives their number. A pair with n edits has a share of 1/n, since
    wild misspellings say little about usual ones, and its edits divide that share between them.
    """
    table = np.empty((_TABLE_SIDE, _TABLE_SIDE), np.int32)
    path = np.empty((2 * _TABLE_SIDE, 2), np.int32)
    count = 0
    for pair in range(typed.offsets.size - 1):
        wrong = typed.codes[typed.offsets[pair] : typed.offsets[pair + 1]]
        right = meant.codes[meant.offsets[pair] : meant.offsets[pair + 1]]
        points = edit_path(wrong, right, table, path)
        shares[pair] = 1 / table[wrong.size, right.size]
        for last in range(points):
            for first in range(last + 1, min(last + 2 * PIECE + 1, points)):
                if max(path[last, 0] - path[first, 0], path[last, 1] - path[first, 1]) > PIECE:
                    break
                written = intended = 0
                for i in range(path[first, 0], path[last, 0]):
                    written = written << 8 | wrong[i]
                for j in range(path[first, 1], path[last, 1]):
                    intended = intended << 8 | right[j]
                if written != intended:
                    keys[count] = intended << 32 | written
                    weights[count] = shares[pair] ** 2
                    count += 1
    return count
