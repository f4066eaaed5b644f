"""Samples of a corpus's stored batches, with their columns named by role."""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pyarrow as pa

from gramline.core.errors import InputError
from gramline.core.threads import parallel_map
from gramline.evaluation.drift.detector import HISTORY_BATCHES, HISTORY_BYTES, SAMPLE_BYTES
from gramline.storage.store.ledger import Batch
from gramline.storage.store.objects import Objects
from gramline.storage.store.parts import PART_BYTES, read_view
from gramline.storage.store.views import View, spread_over
from gramline.workspace.items import ProjectCorpus
from gramline.workspace.monitoring.answers import answers_in
from gramline.workspace.row_keys import content_of

LEAST_SAMPLED_ROWS = 200  # Of a part, however long they are.
SAMPLED_PARTS = 6  # Of a new batch.


class Sampler:
    """A sample keeps its duplicates, since a file that repeats old rows is worth a look too."""

    def __init__(self, objects: Objects, corpus: ProjectCorpus) -> None:
        self._objects, self._corpus = objects, corpus

    def of_new(self, batch: Batch) -> pa.RecordBatch | None:
        """From parts all along the batch."""
        views = self._corpus.whole_parts([batch])
        return self._of_views(spread_over(views, SAMPLED_PARTS * PART_BYTES))

    def of_history(self, history: list[Batch]) -> list[pa.RecordBatch]:
        """From the largest part of each of the latest batches, oldest first."""
        with_rows = [batch for batch in history if batch.parts]
        latest, size = [], 0
        for batch in reversed(with_rows[-HISTORY_BATCHES:]):
            if size >= HISTORY_BYTES:
                break
            latest.append(batch)
            size += min(sum(part.bytes for part in batch.parts), SAMPLE_BYTES)

        def of_largest_part(batch: Batch) -> pa.RecordBatch | None:
            views = sorted(self._corpus.whole_parts([batch]), key=lambda view: view.part.rows)
            return self._of_views(views[-1:])

        samples = parallel_map(of_largest_part, reversed(latest))
        return [sample for sample in samples if sample is not None]

    def _of_views(self, views: list[View]) -> pa.RecordBatch | None:
        samples: list[pa.RecordBatch] = []
        stride = max(sum(view.part.bytes for view in views) / SAMPLE_BYTES, 1)
        for view in views:
            table = read_view(self._objects, view)
            if stride > 1:  # At random, since every n-th row may be the same sort of row.
                count = max(round(len(table) / stride), min(len(table), LEAST_SAMPLED_ROWS))
                chosen = np.random.default_rng(0).choice(len(table), count, replace=False)
                table = table.take(np.sort(chosen))
            with suppress(InputError):  # A batch that has left the corpus may lack today's columns.
                samples += map(self._by_role, table.to_batches())
        return joined(samples)

    def _by_role(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        watched = content_of(rows, self._corpus.keying).by_role()
        for name, column in answers_in(rows, self._corpus).items():
            watched = watched.append_column(name, column)
        return watched


def joined(samples: Iterable[pa.RecordBatch | None]) -> pa.RecordBatch | None:
    """Those that have the first one's columns, as one."""
    present = [sample for sample in samples if sample is not None]
    alike = [sample for sample in present if sample.schema == present[0].schema]
    return pa.concat_batches(alike) if alike else None
