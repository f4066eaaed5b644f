"""Dictionary entries that are always kept whole. Each match becomes one unit before the search."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import Array, BoolArray, Int32Array, frozen, offsets_of
from gramline.kernels import kernel
from gramline.models.common.code_points import code_points
from gramline.models.segmenter.trie import (
    CHILD,
    NO_NODE,
    PARENT,
    SYMBOL,
    build_trie,
    checked_slot,
    link_slot,
)
from gramline.models.segmenter.units import (
    GAP,
    MARGIN,
    PINNED,
    SYMBOLS,
    Units,
    half_width,
    with_end_margin,
)
from gramline.models.text.characters import decode

_ROOT = 0
_ASCII = 0x80
_CAPITAL_A, _CAPITAL_Z, _SMALL_A = b"AZa"


class Pins(NamedTuple):
    """A trie over the code points of the entries, which all hang from one root."""

    pilots: Array
    links: Int32Array
    complete: BoolArray  # For each node, whether an entry ends there.
    openers: BoolArray  # For each symbol, whether an entry may start with such a unit.

    @classmethod
    def of(cls, pilots: Array, links: Int32Array, complete: BoolArray) -> "Pins":
        first_points = links[links[:, PARENT] == _ROOT, SYMBOL]
        openers = np.zeros(SYMBOLS, np.bool_)
        openers[first_points[first_points < SYMBOLS]] = True
        openers[:_ASCII] = True  # These include the shapes, which do not tell a first character.
        openers[GAP] = False
        return cls(*map(frozen, (pilots, links, complete, openers)))


@kernel
def _folded(point: Any, variants: Array) -> Any:
    """The code point without what matching ignores: width, script, and the case of A to Z."""
    point = half_width(point)
    if point < variants.size:
        point = np.int64(variants[point])
    return point + _SMALL_A - _CAPITAL_A if _CAPITAL_A <= point <= _CAPITAL_Z else point


@kernel
def _fold_all(points: Array, variants: Array) -> None:
    for i in range(points.size):
        points[i] = _folded(points[i], variants)


def build_pins(entries: pa.Array, variants: Array) -> Pins:
    rooted = pc.binary_replace_slice(entries, 0, 0, chr(_ROOT))
    points = code_points(rooted).astype(np.int64)
    _fold_all(points, variants)
    offsets = offsets_of(pc.utf8_length(rooted).to_numpy())
    no_weights = np.zeros((0, 0), np.int32)
    trie, nodes, count = build_trie(points, offsets, np.zeros(0, np.int64), no_weights)
    complete = np.zeros(count, np.bool_)
    complete[nodes] = True
    return Pins.of(*trie, complete)


def merge_pinned(units: Units, pins: Pins, variants: Array) -> Units:
    """Merges in place the longest match at each unit, from the left. No unit is ever split."""
    if len(pins.complete) == NO_NODE + 1:  # There are no entries.
        return units
    return with_end_margin(units, _merge(units, pins, variants))


@kernel
def _merge(units: Units, pins: Pins, variants: Array) -> int:
    """Gives the number of units that are left."""
    data, symbols, starts, rows = units
    pilots, links, complete, openers = pins
    unit = count = MARGIN
    for row in range(rows.size - 1):
        rows[row], stop = count, rows[row + 1]
        while unit < stop:
            symbol, end = symbols[unit], unit + 1
            node = _ROOT if openers[symbol] else NO_NODE
            at, reached = np.int64(starts[unit]), unit
            while node != NO_NODE and at < starts[stop - 1]:
                point, width = decode(data, at)
                point, at = _folded(point, variants), at + width
                slot = checked_slot(links, link_slot(pilots, links, node, point), node, point)
                node = links[slot, CHILD] >> 1
                if at == starts[reached + 1]:  # A match may end only where a unit does.
                    reached += 1
                    if complete[node]:
                        symbol, end = PINNED, reached
            symbols[count], starts[count] = symbol, starts[unit]
            unit, count = end, count + 1
    return count
