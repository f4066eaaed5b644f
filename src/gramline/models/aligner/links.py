"""From posteriors to links, and from links to Pharaoh text."""

from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa

from gramline.core.arrays import (
    Array,
    BoolArray,
    ByteArray,
    Float32Array,
    Int32Array,
    Int64Array,
    owners_of,
    strings_from,
)
from gramline.kernels import kernel
from gramline.models.aligner.counts import sorted_by
from gramline.models.aligner.inference import Candidates
from gramline.models.aligner.sentences import Block, Sentences, ranges

Method = Literal["agreement", "forward", "reverse", "intersection", "union", "grow-diag-final-and"]

_FORWARD, _REVERSE, _BOTH = 1, 2, 3
_NEGLIGIBLE = 0.002
# Adjacent cells come before diagonal ones.
_NEIGHBOURS = ((-1, 0), (0, -1), (1, 0), (0, 1), (-1, -1), (-1, 1), (1, -1), (1, 1))


class TokenLinks(NamedTuple):
    """Links between tokens, which are numbered through a whole block or batch. They are sorted."""

    source: Int64Array
    target: Int64Array
    posterior: Float32Array


class Links(NamedTuple):
    """Row r has the links from offsets[r] up to offsets[r + 1], between positions in that row."""

    source: Int32Array
    target: Int32Array
    posterior: Float32Array
    offsets: Int64Array

    @classmethod
    def of(
        cls, links: TokenLinks, source: Sentences, target: Sentences, of_fields: bool
    ) -> "Links":
        """Two fields are linked if any of their tokens are, with the best of those posteriors.

        Punctuation does not link the two words that it happens to be attached to.
        """
        if of_fields:
            left, right = source.fields, target.fields
            apart = ~(source.attached.take(links.source) & target.attached.take(links.target))
            links = links if apart.all() else TokenLinks._make(column[apart] for column in links)
        else:
            left, right = (
                ranges(np.zeros_like(side.lengths), side.lengths).astype(np.int32)
                for side in (source, target)
            )
        left, right = left.take(links.source), right.take(links.target)
        offsets, posteriors = np.searchsorted(links.source, source.offsets), links.posterior.copy()
        _sort_and_merge(left, right, posteriors, offsets)
        return cls(left[: offsets[-1]], right[: offsets[-1]], posteriors[: offsets[-1]], offsets)

    @property
    def rows(self) -> Int64Array:
        return owners_of(self.offsets)

    def pharaoh(self) -> pa.Array:
        room = sum(len(str(side.max(initial=0))) + 1 for side in (self.source, self.target))
        text, ends = np.empty(room * len(self.source), np.uint8), np.zeros_like(self.offsets)
        _write(self.source, self.target, self.offsets, text, ends)
        return strings_from(text[: ends[-1]], ends)


def bounds(method: Method | None, threshold: float) -> tuple[float, float]:
    """The least product of posteriors, or the least single one, of a cell that may be chosen."""
    return (threshold**2, 2.0) if method == "agreement" else (2.0, _NEGLIGIBLE)


def choose(block: Block, candidates: Candidates, method: Method) -> TokenLinks:
    """A link's posterior is its direction's, or else the geometric mean of the two."""
    order = sorted_by(candidates.source)
    source, target, forward, reverse = (column.take(order) for column in candidates)
    posterior = {"forward": forward, "reverse": reverse}.get(method, np.sqrt(forward * reverse))
    links = TokenLinks(source.astype(np.int64), target.astype(np.int64), np.minimum(posterior, 1))
    if method == "agreement":
        return links
    marks = (
        _FORWARD * _likeliest(target, forward) | _REVERSE * _likeliest(source, reverse)
    ).astype(np.uint8)
    if method == "grow-diag-final-and":
        pairs = owners_of(block.source_offsets)[links.source]
        rows = (source - block.source_offsets[pairs]) * np.diff(block.target_offsets)[pairs]
        cells = block.cells[pairs] + rows + target - block.target_offsets[pairs]
        grid = np.zeros(block.cells[-1], np.uint8)
        grid[cells] = marks
        _grow(block, grid)
        marks = grid[cells]
    wanted = {"forward": _FORWARD, "reverse": _REVERSE}.get(method, _BOTH)
    chosen = marks > 0 if method == "union" else marks & wanted == wanted
    return TokenLinks._make(column[chosen] for column in links)


def _likeliest(tokens: Array, posteriors: Array) -> BoolArray:
    """Each token's best candidate (the first of equals), unless no link is likelier still."""
    unlinked = 1 - np.bincount(tokens, posteriors)
    best, firsts = np.zeros(len(unlinked), np.float32), np.full(len(unlinked), len(tokens))
    np.maximum.at(best, tokens, posteriors)
    ties = np.flatnonzero(posteriors == best[tokens])
    np.minimum.at(firsts, tokens[ties], ties)
    chosen = np.zeros(len(tokens), np.bool_)
    chosen[firsts[(best > unlinked) & (best > 0)]] = True
    return chosen


@kernel
def _grow(block: Block, marks: ByteArray) -> None:
    """Grow-diag-final-and (Koehn, Och and Marcu 2003). Chosen cells end up with both marks."""
    _, _, source_offsets, target_offsets, cells, order = block
    for pair in order:
        height = source_offsets[pair + 1] - source_offsets[pair]
        width = target_offsets[pair + 1] - target_offsets[pair]
        own = marks[cells[pair] : cells[pair + 1]]
        rows, columns = np.zeros(height, np.uint8), np.zeros(width, np.uint8)
        for at in range(own.size):
            if own[at] == _BOTH:
                rows[at // width] = columns[at % width] = 1
        growing = True
        while growing:
            growing = False
            for at in range(own.size):
                if own[at] == _BOTH:
                    for down, right in _NEIGHBOURS:
                        i, j = at // width + down, at % width + right
                        inside = 0 <= i < height and 0 <= j < width
                        if inside and own[i * width + j] and not (rows[i] and columns[j]):
                            own[i * width + j], rows[i], columns[j], growing = _BOTH, 1, 1, True
        for mark in range(_FORWARD, _BOTH):
            for at in range(own.size):
                if own[at] == mark and not (rows[at // width] or columns[at % width]):
                    own[at] = _BOTH
                    rows[at // width] = columns[at % width] = 1


@kernel
def _sort_and_merge(
    source: Int32Array, target: Int32Array, posteriors: Float32Array, offsets: Int64Array
) -> None:
    """An insertion sort in place, since only links from the same source field are out of order."""
    size = start = 0
    for row in range(offsets.size - 1):
        first, stop = size, offsets[row + 1]
        for link in range(start, stop):
            i, j, posterior, at = source[link], target[link], posteriors[link], size
            while at > first and source[at - 1] == i and target[at - 1] > j:
                at -= 1
            if at > first and source[at - 1] == i and target[at - 1] == j:
                posteriors[at - 1] = max(posteriors[at - 1], posterior)
                continue
            for later in range(size, at, -1):
                target[later], posteriors[later] = target[later - 1], posteriors[later - 1]
            source[size], target[at], posteriors[at] = i, j, posterior
            size += 1
        start, offsets[row + 1] = stop, size


@kernel
def _write(
    source: Int32Array, target: Int32Array, offsets: Int64Array, text: ByteArray, ends: Int64Array
) -> None:
    at = 0
    for row in range(offsets.size - 1):
        for link in range(offsets[row], offsets[row + 1]):
            for number, after in ((source[link], 45), (target[link], 32)):  # "-" and " ".
                digits, limit, rest = 1, 10, np.uint32(number)
                while number >= limit:
                    digits, limit = digits + 1, limit * 10
                for place in range(digits):
                    text[at + digits - 1 - place] = 48 + rest % 10
                    rest //= 10
                text[at + digits] = after
                at += digits + 1
        at -= offsets[row + 1] > offsets[row]
        ends[row + 1] = at
