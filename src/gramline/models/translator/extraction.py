"""Every pair of phrases that no link leaves (Och and Ney 2004), with its orientations."""

from typing import Any, NamedTuple

import numpy as np

from gramline.core.arrays import Array, Int32Array, Int64Array
from gramline.kernels import kernel
from gramline.models.translator.bitext import Bitext
from gramline.models.translator.features import JUMP, MONOTONE, SWAP
from gramline.models.translator.keys import extend_key

COLUMNS = (
    "source", "target",  # The phrases' keys.
    "source_start", "source_length", "target_start", "target_length",
    "before", "after",  # The orientations to the previous and the next phrase.
)  # fmt: skip
_SEARCH_LIMIT = 20  # A search for a linked word ends after this many, so that time stays linear.
_NONE = np.iinfo(np.int32).max


class LinkedSide(NamedTuple):
    """One side's tokens, each with the first and last token linked to it. With none, last is -1."""

    ids: Int32Array
    offsets: Int64Array
    first: Int32Array
    last: Int32Array

    @classmethod
    def both(cls, bitext: Bitext) -> tuple["LinkedSide", "LinkedSide"]:
        links = bitext.link_sources, bitext.link_targets
        sides = []
        for text, linked, other in zip(bitext[:2], links, links[::-1], strict=True):
            first, last = (np.full(len(text.ids), blank, np.int32) for blank in (_NONE, -1))
            np.minimum.at(first, linked, other)
            np.maximum.at(last, linked, other)
            sides.append(cls(text.ids, text.offsets, first, last))
        return sides[0], sides[1]


def extract(source: LinkedSide, target: LinkedSide, start: int, stop: int, longest: int) -> Array:
    """A row for each of COLUMNS, and a column for each occurrence in the pairs of that range."""
    count = 8 * int(source.offsets[stop] - source.offsets[start])  # A guess, corrected if too low.
    while True:
        columns = np.empty((len(COLUMNS), count), np.int64)
        count = _extract(source, target, start, stop, longest, columns)
        if count <= columns.shape[1]:
            return columns[:, :count]


@kernel
def _nearest_linked(last: Int32Array, token: Any, step: Any, edge: int) -> Any:
    """The nearest linked token in one direction, or else `edge`."""
    token += step
    while token != edge and last[token] < 0:
        token += step
    return token


@kernel
def _extract(
    source: LinkedSide, target: LinkedSide, start: int, stop: int, longest: int, columns: Int64Array
) -> int:
    """Gives the number of occurrences, and stores as many as fit."""
    source_ids, source_offsets, source_first, source_last = source
    target_ids, target_offsets, target_first, target_last = target
    size, backward, forward = 0, np.int64(-1), np.int64(1)
    for pair in range(start, stop):
        source_start, source_stop = source_offsets[pair], source_offsets[pair + 1]
        target_start, target_stop = target_offsets[pair], target_offsets[pair + 1]
        # The source tokens from left to right are linked to target tokens from low to high.
        for left in range(source_start, source_stop):
            low, high, source_key = _NONE, -1, np.int64(0)
            edge = max(source_start, left - _SEARCH_LIMIT) - 1
            previous = _nearest_linked(source_last, left, backward, edge)
            for right in range(left, min(left + longest, source_stop)):
                source_key = extend_key(source_key, np.int64(source_ids[right]))
                low, high = min(low, source_first[right]), max(high, source_last[right])
                consistent = high >= 0 and high - low < longest
                for token in range(low, high + 1 if consistent else low):
                    consistent &= target_first[token] >= left and target_last[token] <= right
                if not consistent:
                    continue
                edge = min(source_stop, right + _SEARCH_LIMIT)
                following = _nearest_linked(source_last, right, forward, edge)
                edge = max(target_start, low - _SEARCH_LIMIT) - 1
                below = _nearest_linked(target_last, low, backward, edge)
                edge = min(target_stop, high + _SEARCH_LIMIT)
                above = _nearest_linked(target_last, high, forward, edge)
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
                        if last >= high and size < columns.shape[1]:
                            columns[0, size], columns[1, size] = source_key, key
                            columns[2, size], columns[3, size] = left, right + 1 - left
                            columns[4, size], columns[5, size] = first, last + 1 - first
                            columns[6, size], columns[7, size] = before, after
                        size += last >= high
    return size
