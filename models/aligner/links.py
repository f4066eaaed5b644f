"""From posteriors to links, and from links to Pharaoh text."""

from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa

from gramline.core.arrays import (
    Array,
    ByteArray,
    Float32Array,
    Int32Array,
    Int64Array,
    owners_of,
    strings_from,
)
from gramline.core.kernels import kernel
from gramline.models.aligner.sentences import Block, Sentences

Method = Literal["agreement", "forward", "reverse", "intersection", "union", "grow-diag-final-and"]

_FORWARD, _REVERSE, _BOTH = 1, 2, 3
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
        """Two fields are linked if any of their tokens are, with the best of those posteriors."""
        left = source.positions(of_fields).take(links.source)
        right = target.positions(of_fields).take(links.target)
        offsets = np.searchsorted(links.source, source.offsets)
        if (
            not of_fields
            or not len(left)
            or (source.field_sizes is None and target.field_sizes is None)
        ):
            return cls(left, right, links.posterior, offsets)
        keys = (np.repeat(source.field_offsets[:-1], np.diff(offsets)) + left) << 32 | right
        order = np.argsort(keys, kind="stable")
        firsts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        best, kept = np.maximum.reduceat(links.posterior[order], firsts), order[firsts]
        return cls(left[kept], right[kept], best, np.searchsorted(firsts, offsets))

    @property
    def rows(self) -> Int64Array:
        return owners_of(self.offsets)

    def pharaoh(self) -> pa.Array:
        room = sum(len(str(side.max(initial=0))) + 1 for side in (self.source, self.target))
        text, ends = (
            np.empty(room * len(self.source), np.uint8),
            np.zeros(len(self.offsets), np.int64),
        )
        _write(self.source, self.target, self.offsets, text, ends)
        return strings_from(text[: ends[-1]], ends)


def choose(
    block: Block, forward: Float32Array, reverse: Float32Array, method: Method, threshold: float
) -> TokenLinks:
    """A link's posterior is its direction's, or else the geometric mean of the two."""
    chosen: Array
    if method == "agreement":
        chosen = forward * reverse > threshold**2
    else:
        marks = np.zeros(len(forward), np.uint8)
        _mark_likeliest(block, forward, reverse, marks)
        if method == "grow-diag-final-and":
            _grow(block, marks)
        wanted = {"forward": _FORWARD, "reverse": _REVERSE}.get(method, _BOTH)
        chosen = marks > 0 if method == "union" else marks & wanted == wanted
    cells = np.flatnonzero(chosen)
    pairs = owners_of(np.searchsorted(cells, block.cells))
    i, j = np.divmod(cells - block.cells[pairs], np.diff(block.target_offsets)[pairs])
    if method in ("forward", "reverse"):
        posterior = (forward if method == "forward" else reverse)[cells]
    else:
        posterior = np.sqrt(forward[cells] * reverse[cells])
    return TokenLinks(
        block.source_offsets[pairs] + i, block.target_offsets[pairs] + j, np.minimum(posterior, 1)
    )


@kernel
def _mark_best(
    posteriors: Float32Array, first: int, count: int, step: Any, mark: Any, marks: ByteArray
) -> None:
    """Marks the best of one word's cells, unless no link is likelier still."""
    best, unlinked = first, 1.0
    for at in range(first, first + count * step, step):
        unlinked -= posteriors[at]
        if posteriors[at] > posteriors[best]:
            best = at
    if posteriors[best] > unlinked:
        marks[best] |= mark


@kernel
def _mark_likeliest(
    block: Block, forward: Float32Array, reverse: Float32Array, marks: ByteArray
) -> None:
    _, _, source_offsets, target_offsets, cells, order = block
    for pair in order:
        height = source_offsets[pair + 1] - source_offsets[pair]
        width = target_offsets[pair + 1] - target_offsets[pair]
        for j in range(width):
            _mark_best(forward, cells[pair] + j, height, width, np.int64(_FORWARD), marks)
        for i in range(height):
            _mark_best(
                reverse, cells[pair] + i * width, width, np.int64(1), np.int64(_REVERSE), marks
            )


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
def _write(
    source: Int32Array, target: Int32Array, offsets: Int64Array, text: ByteArray, ends: Int64Array
) -> None:
    at = 0
    for row in range(offsets.size - 1):
        for link in range(offsets[row], offsets[row + 1]):
            for number, after in ((source[link], 45), (target[link], 32)):  # "-" and " ".
                digits, rest = 1, np.int64(number)
                while number >= 10**digits:
                    digits += 1
                for place in range(digits):
                    text[at + digits - 1 - place] = 48 + rest % 10
                    rest //= 10
                text[at + digits] = after
                at += digits + 1
        at -= offsets[row + 1] > offsets[row]
        ends[row + 1] = at
