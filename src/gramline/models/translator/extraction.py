"""Every pair of phrases that no link leaves (Och and Ney 2004), with its orientations."""

from typing import Any, NamedTuple

import numpy as np

from gramline.core.arrays import Int32Array, Int64Array
from gramline.kernels import kernel
from gramline.models.translator.bitext import Bitext
from gramline.models.translator.features import JUMP, MONOTONE, SWAP
from gramline.models.translator.keys import extend_key

COLUMNS = (
    "source",
    "target",
    "source_start",
    "source_length",
    "target_start",
    "target_length",
    "before",
    "after",
)
_FAR = 20  # A search for a linked word gives up after this many, so that time stays linear.
_NONE = np.iinfo(np.int32).max


class Linked(NamedTuple):
    """One side's tokens, each with the first and last token that it is linked to, or -1 as last."""

    ids: Int32Array
    offsets: Int64Array
    first: Int32Array
    last: Int32Array

    @classmethod
    def both(cls, bitext: Bitext) -> tuple["Linked", "Linked"]:
        links = bitext.link_sources, bitext.link_targets
        sides = []
        for text, own, other in zip(
            (bitext.source, bitext.target), links, links[::-1], strict=True
        ):
            first, last = (np.full(len(text.ids), blank, np.int32) for blank in (_NONE, -1))
            np.minimum.at(first, own, other)
            np.maximum.at(last, own, other)
            sides.append(cls(text.ids, text.offsets, first, last))
        return sides[0], sides[1]


def extract(source: Linked, target: Linked, start: int, stop: int, longest: int) -> Int64Array:
    """A row for each of COLUMNS, and a column for each occurrence in the pairs of that range."""
    room = 8 * int(source.offsets[stop] - source.offsets[start])
    while True:
        found = np.empty((len(COLUMNS), room), np.int64)
        room = _extract(source, target, start, stop, longest, found)
        if room <= found.shape[1]:
            return found[:, :room]


@kernel
def _linked_neighbour(last: Int32Array, token: Any, step: Any, edge: int) -> Any:
    """The nearest linked token in one direction, or else `edge`."""
    token += step
    while token != edge and last[token] < 0:
        token += step
    return token


@kernel
def _extract(
    source: Linked, target: Linked, start: int, stop: int, longest: int, found: Int64Array
) -> int:
    """Gives the number of occurrences, and stores as many as there is room for."""
    source_ids, source_offsets, source_first, source_last = source
    target_ids, target_offsets, target_first, target_last = target
    size, back, on = 0, np.int64(-1), np.int64(1)
    for pair in range(start, stop):
        source_start, source_stop = source_offsets[pair], source_offsets[pair + 1]
        target_start, target_stop = target_offsets[pair], target_offsets[pair + 1]
        for left in range(source_start, source_stop):
            low, high, source_key = _NONE, -1, np.int64(0)
            previous = _linked_neighbour(
                source_last, left, back, max(source_start, left - _FAR) - 1
            )
            for right in range(left, min(left + longest, source_stop)):
                source_key = extend_key(source_key, np.int64(source_ids[right]))
                low, high = min(low, source_first[right]), max(high, source_last[right])
                consistent = high >= 0 and high - low < longest
                for token in range(low, high + 1 if consistent else low):
                    consistent &= target_first[token] >= left and target_last[token] <= right
                if not consistent:
                    continue
                following = _linked_neighbour(
                    source_last, right, on, min(source_stop, right + _FAR)
                )
                below = _linked_neighbour(target_last, low, back, max(target_start, low - _FAR) - 1)
                above = _linked_neighbour(target_last, high, on, min(target_stop, high + _FAR))
                # Unlinked words may join either neighbour, so they do not break an orientation.
                before = after = JUMP
                if (target_last[below] if below >= target_start else source_start - 1) == previous:
                    before = MONOTONE
                elif below >= target_start and target_first[below] == following:
                    before = SWAP
                if (target_first[above] if above < target_stop else source_stop) == following:
                    after = MONOTONE
                elif above < target_stop and target_last[above] == previous:
                    after = SWAP
                for first in range(max(below + 1, high + 1 - longest), low + 1):
                    key = np.int64(0)
                    for last in range(first, min(above, first + longest)):
                        key = extend_key(key, np.int64(target_ids[last]))
                        if last >= high and size < found.shape[1]:
                            found[0, size], found[1, size] = source_key, key
                            found[2, size], found[3, size] = left, right + 1 - left
                            found[4, size], found[5, size] = first, last + 1 - first
                            found[6, size], found[7, size] = before, after
                        size += last >= high
    return size
