"""Samples of the latest accepted batches of one column."""

from collections import deque

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import offsets_of
from gramline.evaluation.drift.labels import UsualLabels
from gramline.evaluation.drift.measures import Measure
from gramline.evaluation.drift.numbers import UsualNumbers
from gramline.evaluation.drift.texts import UsualText

HISTORY_BATCHES = 100
ROW_CHARACTERS = 1200  # Of a longer text, only the start is read.
BATCH_ROWS = 1500
BATCH_BYTES = 250_000
LEAST_SAMPLE_ROWS = 100
KEPT_BYTES = 1_000_000
RUN_ROWS = 32  # Neighbouring rows are often alike, and a sample should show that as a batch does.
LEAST_RUNS = 24
# What is usual is worked out again once this share of rows has been added. A full history changes
# little from batch to batch, so it may turn over a few times first.
GROWTH, TURNOVER = 0.4, 4

Usual = UsualText | UsualNumbers | UsualLabels


class History:
    def __init__(self, usual_type: type[Usual]) -> None:
        self._usual_type = usual_type
        self._samples: deque[tuple[pa.Array, int]] = deque()
        self._bytes = 0
        self._usual: Usual | None = None
        self._rows_until_stale = 0.0
        self._is_full = self._has_changed = False

    def add(self, column: pa.Array, has_alerted: bool) -> None:
        """A batch that was accepted despite an alert changes what is usual at once."""
        sample = sample_of(column)
        self._samples.append((sample, sample.nbytes))
        self._bytes += sample.nbytes
        while len(self._samples) > HISTORY_BATCHES or (
            self._bytes - self._samples[0][1] >= KEPT_BYTES
        ):
            self._bytes -= self._samples.popleft()[1]
            self._is_full = True
        self._has_changed = True
        self._rows_until_stale -= len(sample)
        if has_alerted or self._rows_until_stale <= 0:
            self._usual = None

    def usual(self) -> Usual:
        if self._usual is None:
            samples = [sample for sample, _ in self._samples]
            rows, offsets = pa.concat_arrays(samples), offsets_of(np.array([*map(len, samples)]))
            self._usual = self._usual_type(rows, offsets)
            self._rows_until_stale = (TURNOVER if self._is_full else GROWTH) * len(rows)
            self._has_changed = False
        return self._usual

    def measure(self, sample: pa.Array) -> list[Measure]:
        """Before a full history raises an alert, it works out anew what is usual."""
        measures = self.usual().measure(sample)
        if self._is_full and self._has_changed and any(each.excess > 0 for each in measures):
            self._usual = None
            return self.usual().measure(sample)
        return measures


def sample_of(column: pa.Array) -> pa.Array:
    """A bounded part of a column, spread over all of it. Null texts become empty."""
    if column.type != pa.string():
        return _spread(column, column.nbytes / len(column))
    lengths = np.asarray(pc.binary_length(column).fill_null(0))
    texts = _spread(column, float(np.minimum(lengths, ROW_CHARACTERS).mean())).fill_null("")
    if lengths.max() <= ROW_CHARACTERS:
        return texts
    return pc.utf8_slice_codeunits(texts, 0, ROW_CHARACTERS)


def _spread(column: pa.Array, row_bytes: float) -> pa.Array:
    """Runs of rows at even distances. The result shares no memory with a larger batch."""
    most = int(np.clip(BATCH_BYTES / max(row_bytes, 1), LEAST_SAMPLE_ROWS, BATCH_ROWS))
    if len(column) <= most:
        return pa.concat_arrays([column])
    run = min(RUN_ROWS, most // LEAST_RUNS)
    starts = np.linspace(0, len(column) - run, most // run).astype(int)
    return column.take((starts[:, None] + np.arange(run)).ravel())
