"""The searches behind autocomplete: for the words with a prefix, and for the likeliest phrases."""

import heapq
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gramline.core.arrays import Array, ByteArray, Float64Array, Int32Array, Int64Array
from gramline.kernels import kernel
from gramline.models.text.sentences import FIRST_WORD

_ROUNDING = 1e-9  # Log probabilities that are this close count as equal.
_WIDENING = 8  # The factor by which a beam grows when it may have lost a phrase.

Phrase = tuple[float, tuple[int, ...]]  # A log10 probability, and word ids.


@dataclass
class PhraseSearch:
    """A beam search for what follows `history`, given a language model's `best_next`."""

    best_next: Callable[[Int32Array, range, int, float], tuple[Array, Float64Array]]
    history: Int32Array
    widest_beam: int

    def best(self, choices: list[range], k: int) -> list[Phrase]:
        """The `k` likeliest phrases that have one word from each of `choices`.

        The beam widens until no beginning that it dropped could beat the kth phrase.
        """
        width, floor = k, -np.inf
        while True:
            beam: list[Phrase] = [(0.0, ())]
            best_dropped = -np.inf
            for allowed in choices[:-1]:
                beam = self._extend(beam, allowed, width, floor)
                if len(beam) == width:
                    best_dropped = max(best_dropped, beam[-1][0])
            beam = self._extend(beam, choices[-1], k, floor)
            if len(beam) == k:
                floor = beam[-1][0] - _ROUNDING
            if best_dropped <= floor + _ROUNDING or width >= self.widest_beam:
                return beam
            width = min(_WIDENING * width, self.widest_beam)

    def _extend(self, beam: list[Phrase], allowed: range, width: int, floor: float) -> list[Phrase]:
        """The `width` best phrases that are one word longer and score above `floor`."""
        heap: list[Phrase] = []
        for log_prob, phrase in beam:
            to_beat = heap[0][0] if len(heap) == width else floor
            context = np.array([*self.history, *phrase], np.int32)
            ids, scores = self.best_next(context, allowed, width, to_beat - log_prob)
            for word, score in zip(ids.tolist(), scores.tolist(), strict=True):
                push = heapq.heappushpop if len(heap) == width else heapq.heappush
                push(heap, (log_prob + score, (*phrase, word)))
        return sorted(heap, key=lambda phrase: (-phrase[0], phrase[1]))


def words_with_prefix(data: ByteArray, offsets: Int64Array, prefix: bytes) -> range:
    """Their ids, given the bytes and offsets of a sorted vocabulary."""
    low, high = FIRST_WORD, len(offsets) - 1
    for depth, byte in enumerate(prefix):
        low, high = narrow(data, offsets, low, high, depth, byte)
    return range(low, high)


@kernel
def narrow(
    data: ByteArray, offsets: Int64Array, low: int, high: int, depth: int, byte: int
) -> tuple[int, int]:
    """Of sorted words that share `depth` bytes, the range whose next byte is `byte`."""
    start = _first_from(data, offsets, low, high, depth, byte)
    return start, _first_from(data, offsets, start, high, depth, byte + 1)


@kernel
def _first_from(
    data: ByteArray, offsets: Int64Array, start: int, stop: int, depth: int, byte: int
) -> int:
    while start < stop:
        middle = (start + stop) >> 1
        place = offsets[middle] + depth
        if place == offsets[middle + 1] or data[place] < byte:
            start = middle + 1
        else:
            stop = middle
    return start
