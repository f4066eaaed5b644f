"""Compares each new batch of a corpus with the batches that were accepted before it."""

from collections.abc import Iterator

import pyarrow as pa

from gramline.evaluation.drift.history import HISTORY_BATCHES, History, Usual, sample_of
from gramline.evaluation.drift.labels import UsualLabels
from gramline.evaluation.drift.measures import MEASURES, Measure, Moved
from gramline.evaluation.drift.numbers import UsualNumbers
from gramline.evaluation.drift.texts import UsualText

__all__ = [
    "HISTORY_BATCHES",
    "HISTORY_BYTES",
    "MEASURES",
    "SAMPLE_BYTES",
    "DriftDetector",
    "Measure",
    "Moved",
]

SAMPLE_BYTES = 1 << 20  # More of a batch than this tells nothing new.
HISTORY_BYTES = 5 * SAMPLE_BYTES  # Nor do more samples of earlier batches.


class DriftDetector:
    """Rows come with their roles bound. A role with no history yet has no measures."""

    def __init__(self) -> None:
        # A column whose type changes, as when a feature is added, starts a history of its own.
        self._histories: dict[tuple[str, pa.DataType], History] = {}
        self._alerted = False

    def accept(self, rows: pa.RecordBatch) -> None:
        """Makes these rows part of what is usual."""
        for role, column, usual_type in _watched(rows):
            history = self._histories.setdefault((role, column.type), History(usual_type))
            history.add(column, has_alerted=self._alerted)
        self._alerted = False

    def measure(self, rows: pa.RecordBatch) -> list[Measure]:
        """Each measure once. Where it applies to several columns, it is that of the worst."""
        worst: dict[str, Measure] = {}
        for history, sample in self._samples(rows):
            for measure in history.measure(sample):
                if measure.name not in worst or measure.excess > worst[measure.name].excess:
                    worst[measure.name] = measure
        self._alerted = any(measure.excess > 0 for measure in worst.values())
        return list(worst.values())

    def moved(self, rows: pa.RecordBatch, most: int) -> list[Moved]:
        """The words and word pairs whose shares moved most, the furthest first."""
        found: dict[str, Moved] = {}
        every = [
            moved
            for history, sample in self._samples(rows)
            for moved in history.usual().moved(sample, most)
        ]
        for moved in sorted(every, key=lambda moved: -moved.contribution):
            found.setdefault(moved.ngram, moved)
        return list(found.values())[:most]

    def _samples(self, rows: pa.RecordBatch) -> Iterator[tuple[History, pa.Array]]:
        for role, column, _ in _watched(rows):
            if history := self._histories.get((role, column.type)):
                yield history, sample_of(column)


def _watched(rows: pa.RecordBatch) -> Iterator[tuple[str, pa.Array, type[Usual]]]:
    """The columns that can be judged. Where a role has several, each is named `ROLE:COLUMN`."""
    if not len(rows):
        return
    names = rows.schema.names
    for name, column in zip(names, rows.columns, strict=True):
        role = name.partition(":")[0]
        if role == "features" or (role == "target" and column.type == pa.float64()):
            yield name, column, UsualNumbers
        elif role in ("text", "source") or (role == "target" and "source" in names):
            yield name, column.cast(pa.string()), UsualText
        elif role == "label":
            yield name, column.cast(pa.string()), UsualLabels
