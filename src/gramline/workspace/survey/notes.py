"""A small summary of what cleaners or conditions made of one part. Summaries add up.

Cleaning writes one while it has the rows in memory, so nothing is measured twice. It quotes the
corpus, so it is a file of its own, which goes when `forget` replaces the part.
"""

import math
from collections import defaultdict
from collections.abc import Iterable

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.cleaning.chain import DETAIL, REASON, Measurements
from gramline.cleaning.cuts import Measured, Threshold
from gramline.core.arrays import BoolArray, Float64Array, Int64Array
from gramline.core.errors import GramlineError
from gramline.models.roles import rows_by_value
from gramline.storage.store.objects import Objects
from gramline.workspace.survey.quotes import TAKEN_CHARACTERS, Quote

QUANTILES = 512  # A side with more rows keeps this many of their values.
NEAREST = 3  # Rows on each side of a cut.
EXAMPLES = 4  # Rows for each reason.
MOST_TALLIED = 100
BOILERPLATE = "boilerplate"
# The reasons whose details are worth counting, and what the report calls those.
TALLIED = {"decontaminate": "benchmark", "blocklist": "blocklist"}


class Near(msgspec.Struct, array_like=True, order=True):
    """A row near a cut. Those that the threshold alone decides on come first."""

    fails_another: bool
    distance: float
    row: int
    value: float


class Side(msgspec.Struct, array_like=True):
    """The rows that pass a threshold, or those that fail it."""

    rows: int = 0
    quantiles: bytes = b""  # Of their values, as float32.
    nearest: list[Near] = []


class Spread(msgspec.Struct, array_like=True):
    """How the values that one threshold was tried on lie about its cut."""

    stage: str
    threshold: Threshold
    passing: Side
    failing: Side
    failing_alone: int  # Rows that fail no other threshold of the stage.


class Notes(msgspec.Struct):
    spreads: list[Spread] = []
    dropped: dict[str, list[int]] = {}  # A few rows for each reason.
    tallies: dict[str, list[tuple[str, int]]] = {}  # For each subject, its commonest values.
    quotes: dict[int, Quote] = {}

    def rows_to_quote(self) -> list[int]:
        sides = (side for spread in self.spreads for side in (spread.passing, spread.failing))
        rows = {near.row for side in sides for near in side.nearest}
        return sorted(rows.union(*self.dropped.values()))


def notes_on(measurements: Iterable[Measurements], dropped: pa.Table, row_column: str) -> Notes:
    """Notes with no quotes yet. `dropped` has each row's number and reason."""
    notes, lines = Notes(), []
    pieces = defaultdict(list)
    for found in measurements:
        if found.removed_lines is not None:
            lines.append(found.removed_lines)
        failures = np.sum([measured.fails for measured in found.measured], axis=0)
        for measured in found.measured:
            fails_another = failures > measured.fails
            piece = measured.values, measured.fails, fails_another, found.rows
            pieces[found.cleaner, measured.threshold].append(piece)
    for (stage, threshold), arrays in pieces.items():
        values, fails, fails_another, rows = map(np.concatenate, zip(*arrays, strict=True))
        measured = Measured(threshold, values.astype(np.float64), fails)
        notes.spreads.append(_spread(stage, measured, fails_another, rows))
    if lines:
        notes.tallies[BOILERPLATE] = commonest(pa.concat_arrays(lines))
    for reason, rows in rows_by_value(dropped[REASON].combine_chunks()) if len(dropped) else ():
        spaced = rows[:: math.ceil(len(rows) / EXAMPLES)]
        notes.dropped[reason] = dropped[row_column].take(spaced).to_pylist()
        if subject := TALLIED.get(reason.partition(":")[0]):
            notes.tallies.setdefault(subject, []).extend(commonest(dropped[DETAIL].take(rows)))
    return notes


def commonest(values: pa.Array) -> list[tuple[str, int]]:
    counted = pc.value_counts(values.drop_null())
    counted = counted.take(pc.sort_indices(counted, [("counts", "descending")])[:MOST_TALLIED])
    return [(row["values"][:TAKEN_CHARACTERS], row["counts"]) for row in counted.to_pylist()]


def _spread(stage: str, measured: Measured, fails_another: BoolArray, rows: Int64Array) -> Spread:
    def side(chosen: BoolArray) -> Side:
        if not chosen.any():
            return Side()
        values, others, numbers = measured.values[chosen], fails_another[chosen], rows[chosen]
        distances = np.abs(values - measured.threshold.cut)
        ranks = np.where(others, distances + distances.max() + 1, distances)  # Those others last.
        nearest = [
            Near(bool(others[i]), float(distances[i]), int(numbers[i]), float(values[i]))
            for i in _smallest(ranks)
        ]
        if len(values) > QUANTILES:
            places = (np.arange(QUANTILES) + 0.5) * len(values) / QUANTILES
            values = np.sort(values)[places.astype(int)]
        return Side(len(numbers), values.clip(-1e38, 1e38).astype(np.float32).tobytes(), nearest)

    applies, fails = np.isfinite(measured.values), measured.fails
    alone = int((applies & fails & ~fails_another).sum())
    return Spread(stage, measured.threshold, side(applies & ~fails), side(applies & fails), alone)


def _smallest(values: Float64Array) -> Int64Array:
    return np.argpartition(values, min(NEAREST, len(values)) - 1)[:NEAREST]


def write_notes(objects: Objects, notes: Notes) -> str:
    with objects.adding("notes", ".msgpack") as new:
        new.path.write_bytes(msgspec.msgpack.encode(notes))
    return new.key


def read_notes(objects: Objects, key: str) -> Notes:
    """Notes only illustrate, so a file that is lost or damaged holds nothing up."""
    try:
        return msgspec.msgpack.decode(objects.path(key).read_bytes(), type=Notes)
    except (GramlineError, OSError, msgspec.DecodeError):
        return Notes()
