"""How much of each document is repeated n-grams (Rae et al. 2021, table A1)."""

import numpy as np

from gramline.cleaning.rules.tokens import MULTIPLIER, Tokens
from gramline.core.arrays import Int32Array, Int64Array, UInt64Array
from gramline.kernels import kernel

LONGEST_TOP, LONGEST = 4, 10


def repeated_ngrams(tokens: Tokens, offsets: Int64Array) -> Int64Array:
    """Characters, for each document and each n.

    Up to `LONGEST_TOP`, they are those of the commonest n-gram, with its spaces. Above it, they
    are those of the n-grams that repeat an earlier one, without spaces and counted once.
    """
    characters = np.zeros((len(offsets) - 1, LONGEST + 1), np.int64)
    most = int(np.diff(offsets).max(initial=0)) + 1
    slots = np.empty(4 * most, np.int32)
    candidates, firsts, counts = np.empty((3, most), np.int32)
    _count(
        tokens, offsets, np.empty(most, np.uint64), slots, candidates, firsts, counts, characters
    )
    return characters


@kernel
def _count(
    tokens: Tokens,
    offsets: Int64Array,
    ngrams: UInt64Array,
    slots: Int32Array,
    candidates: Int32Array,
    firsts: Int32Array,
    counts: Int32Array,
    characters: Int64Array,
) -> None:
    """An n-gram repeats only if its first n - 1 tokens do, so the candidates soon become few.

    For the n-gram at each start, `ngrams` has its hash and `firsts` where it first occurs.
    `counts` has, at that first place, how often it occurs.
    """
    for row in range(len(offsets) - 1):
        hashes = tokens.hashes[offsets[row] : offsets[row + 1]]
        lengths = tokens.lengths[offsets[row] : offsets[row + 1]]
        alive = len(hashes)
        for start in range(alive):
            candidates[start], ngrams[start] = start, hashes[start]
        for n in range(2, min(LONGEST, len(hashes)) + 1):
            if alive and candidates[alive - 1] + n > len(hashes):
                alive -= 1
            bits = 1
            while 1 << bits < 2 * alive:
                bits += 1
            for unused in range(1 << bits):
                slots[unused] = -1
            for start in candidates[:alive]:
                ngram = (ngrams[start] ^ ngrams[start] >> np.uint64(29)) * MULTIPLIER
                ngram += hashes[start + n - 1]
                ngrams[start], counts[start] = ngram, 0
                slot = np.int64(ngram >> np.uint64(64 - bits))
                while slots[slot] >= 0 and ngrams[slots[slot]] != ngram:
                    slot = (slot + 1) & ((1 << bits) - 1)
                if slots[slot] < 0:
                    slots[slot] = start
                firsts[start] = slots[slot]
                counts[slots[slot]] += 1

            repeating, commonest, most = 0, 0, 1
            for start in candidates[:alive]:
                candidates[repeating] = start
                repeating += counts[firsts[start]] > 1
                if counts[start] > most:
                    commonest, most = start, counts[start]
            alive = repeating
            if n <= LONGEST_TOP:
                characters[row, n] = most * (lengths[commonest : commonest + n].sum() + n - 1)
                continue
            # Reading from the left, a repeat is skipped whole, and what it skips is not seen.
            resume = 0
            for start in candidates[:alive]:
                if start >= resume:
                    if counts[firsts[start]] == 0:
                        characters[row, n] += lengths[start : start + n].sum()
                        resume = start + n
                    counts[firsts[start]] = 0  # Seen.
