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
    joined_ranges,
    owners_of,
    strings_from,
)
from gramline.kernels import kernel
from gramline.models.aligner.blocks import Block
from gramline.models.aligner.counts import counting_argsort
from gramline.models.aligner.inference import NEVER, Candidates
from gramline.models.common.fields import selected
from gramline.models.common.parallel_text import Sentences

Method = Literal["agreement", "forward", "reverse", "intersection", "union", "grow-diag-final-and"]

_FORWARD, _REVERSE, _BOTH = 1, 2, 3  # Bits for the directions that chose a cell.
_NEGLIGIBLE_POSTERIOR = 0.002
_ZERO, _HYPHEN, _SPACE = b"0- "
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
    def of(cls, links: TokenLinks, sides: list[Sentences], by_fields: bool) -> "Links":
        """Two fields are linked if any of their tokens are, with the best of those posteriors.

        Punctuation does not link the two words that it happens to be attached to.
        """
        source, target = sides
        if by_fields:
            left, right = source.fields, target.fields
            kept = ~(source.attached.take(links.source) & target.attached.take(links.target))
            links = links if kept.all() else selected(links, kept)
        else:
            left, right = (
                joined_ranges(np.zeros_like(side.lengths), side.lengths).astype(np.int32)
                for side in sides
            )
        left, right = left.take(links.source), right.take(links.target)
        offsets, posteriors = np.searchsorted(links.source, source.offsets), links.posterior.copy()
        _sort_and_merge(left, right, posteriors, offsets)
        return cls(left[: offsets[-1]], right[: offsets[-1]], posteriors[: offsets[-1]], offsets)

    @property
    def rows(self) -> Int64Array:
        return owners_of(self.offsets)

    def pharaoh(self) -> pa.Array:
        width = sum(len(str(side.max(initial=0))) + 1 for side in (self.source, self.target))
        text, ends = np.empty(width * len(self.source), np.uint8), np.zeros_like(self.offsets)
        _write_pharaoh(self.source, self.target, self.offsets, text, ends)
        return strings_from(text[: ends[-1]], ends)


def candidate_bounds(method: Method | None, threshold: float) -> tuple[float, float]:
    """The least product of posteriors, or the least single one, of a cell that may be chosen."""
    return (threshold**2, NEVER) if method == "agreement" else (NEVER, _NEGLIGIBLE_POSTERIOR)


def choose_links(block: Block, candidates: Candidates, method: Method) -> TokenLinks:
    """A link's posterior is its direction's, or else the geometric mean of the two."""
    order = counting_argsort(candidates.source)
    source, target, forward, reverse = (column.take(order) for column in candidates)
    posterior = {"forward": forward, "reverse": reverse}.get(method, np.sqrt(forward * reverse))
    links = TokenLinks(source.astype(np.int64), target.astype(np.int64), np.minimum(posterior, 1))
    if method == "agreement":
        return links
    directions = _FORWARD * _likeliest(target, forward) | _REVERSE * _likeliest(source, reverse)
    directions = directions.astype(np.uint8)
    if method == "grow-diag-final-and":
        pairs = owners_of(block.source_offsets)[links.source]
        rows = (source - block.source_offsets[pairs]) * np.diff(block.target_offsets)[pairs]
        cells = block.cells[pairs] + rows + target - block.target_offsets[pairs]
        grid = np.zeros(block.cells[-1], np.uint8)
        grid[cells] = directions
        _grow(block, grid)
        directions = grid[cells]
    wanted = {"forward": _FORWARD, "reverse": _REVERSE}.get(method, _BOTH)
    chosen = directions > 0 if method == "union" else (directions & wanted) == wanted
    return selected(links, chosen)


def _likeliest(tokens: Array, posteriors: Array) -> BoolArray:
    """Each token's best candidate (the first of equals), unless having no link is likelier."""
    unlinked = 1 - np.bincount(tokens, posteriors)
    best, firsts = np.zeros(len(unlinked), np.float32), np.full(len(unlinked), len(tokens))
    np.maximum.at(best, tokens, posteriors)
    ties = np.flatnonzero(posteriors == best[tokens])
    np.minimum.at(firsts, tokens[ties], ties)
    chosen = np.zeros(len(tokens), np.bool_)
    chosen[firsts[(best > unlinked) & (best > 0)]] = True
    return chosen


@kernel
def _grow(block: Block, directions: ByteArray) -> None:
    """Grow-diag-final-and (Koehn, Och and Marcu 2003). Chosen cells end up as _BOTH."""
    _, _, source_offsets, target_offsets, cells, order = block
    for pair in order:
        height = source_offsets[pair + 1] - source_offsets[pair]
        width = target_offsets[pair + 1] - target_offsets[pair]
        grid = directions[cells[pair] : cells[pair + 1]]
        rows, columns = np.zeros(height, np.uint8), np.zeros(width, np.uint8)  # 1 if linked.
        for cell in range(grid.size):
            if grid[cell] == _BOTH:
                rows[cell // width] = columns[cell % width] = 1
        growing = True
        while growing:
            growing = False
            for cell in range(grid.size):
                if grid[cell] == _BOTH:
                    for down, right in _NEIGHBOURS:
                        i, j = cell // width + down, cell % width + right
                        inside = 0 <= i < height and 0 <= j < width
                        if inside and grid[i * width + j] and not (rows[i] and columns[j]):
                            grid[i * width + j], rows[i], columns[j], growing = _BOTH, 1, 1, True
        for direction in range(_FORWARD, _BOTH):
            for cell in range(grid.size):
                if grid[cell] == direction and not (rows[cell // width] or columns[cell % width]):
                    grid[cell] = _BOTH
                    rows[cell // width] = columns[cell % width] = 1


@kernel
def _sort_and_merge(
    source: Int32Array, target: Int32Array, posteriors: Float32Array, offsets: Int64Array
) -> None:
    """Sorts each row's links in place, and merges equal ones. Their sources are sorted already."""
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
def _write_pharaoh(
    source: Int32Array, target: Int32Array, offsets: Int64Array, text: ByteArray, ends: Int64Array
) -> None:
    at = 0
    for row in range(offsets.size - 1):
        for link in range(offsets[row], offsets[row + 1]):
            for number, after in ((source[link], _HYPHEN), (target[link], _SPACE)):
                digits, limit, rest = 1, 10, np.uint32(number)
                while number >= limit:
                    digits, limit = digits + 1, limit * 10
                for place in range(digits):
                    text[at + digits - 1 - place] = _ZERO + rest % 10
                    rest //= 10
                text[at + digits] = after
                at += digits + 1
        at -= offsets[row + 1] > offsets[row]  # Drops the space after a row's last link.
        ends[row + 1] = at
