"""A batch's main metric and share of unknown words under a promoted version."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gramline.core.arrays import Arrays
from gramline.core.columns import column_path
from gramline.core.threads import parallel_map
from gramline.evaluation.drift.measures import Measure
from gramline.models import operations
from gramline.models.metrics import Metric, Tally
from gramline.models.roles import Columns
from gramline.storage.store.ledger import Batch, Ledger, Version
from gramline.storage.store.parts import DAY, EVERY_ROW, KEY, Range, chosen_rows, read_table
from gramline.storage.store.views import View, spread_over
from gramline.workspace.items import ProjectModel, ProjectMonitor
from gramline.workspace.store import ProjectStore, held_out_range
from gramline.workspace.totals import DailyTotals

REFERENCE_BYTES = 256 << 20  # Read for their held-out rows.
HISTORY_BATCHES = 20
FEW_ROWS = 20


class Usual(NamedTuple):
    """A metric on the version's held-out rows, and its spread from row to row."""

    value: float
    spread: float
    rows: int

    @classmethod
    def of(cls, metric: Metric, statistics: Arrays) -> "Usual | None":
        values, weights = metric.of(statistics), np.abs(statistics[metric.statistics[-1]])
        counted = np.isfinite(values) & (weights > 0)
        if counted.sum() < 2:
            return None
        value = float(metric.of({name: column.sum() for name, column in statistics.items()}))
        variance = np.average((values[counted] - value) ** 2, weights=weights[counted])
        return cls(value, float(np.sqrt(variance)), int(counted.sum()))

    def margin(self, rows: int) -> float:
        """How much worse a batch may be: one row's spread, plus three standard errors.

        Batches differ by topic far more than chance explains, so a test of significance alone
        would alert every day. Single rows stray much further than a normal law says, so a batch of
        a few rows gets a wider margin still.
        """
        spread, rows = max(self.spread, 1 / self.rows), max(rows, 1)
        margin = spread * (1 + 3 * np.sqrt(1 / rows + 1 / self.rows))
        return float(margin * np.sqrt(max(FEW_ROWS / rows, 1)))


class UnderModel(NamedTuple):
    measures: list[Measure]
    excess: dict[str, float]  # How much worse each metric is than on the model's own rows.
    totals: list[dict[str, Any]]  # Rows of that table.


class ModelMeasures:
    def __init__(
        self,
        store: ProjectStore,
        ledger: Ledger,
        monitor: ProjectMonitor,
        model: ProjectModel,
        version: Version,
    ) -> None:
        self._store, self._monitor, self._model, self._version = store, monitor, model, version
        self._loaded = store.model(version)
        self.place = {"model": version.model, "version": version.number}
        self._usual = self._on_held_out_rows(ledger)
        # How much worse than its own rows the model found the batches that were let in.
        self._history = [
            result.excess
            for result in ledger.monitor_results.values()
            if result.monitor == monitor.name and result.status in ("fine", "acknowledged")
        ]
        self._moves = ledger.moves.get(monitor.corpus.name)

    def _on_held_out_rows(self, ledger: Ledger) -> dict[Metric, Usual | None]:
        corpus, loaded = self._model.corpus, self._loaded
        assert corpus
        views = [view for view in corpus.views(ledger) if self._version.saw(view.batch.number)]
        rows = self._store.held_out(spread_over(views, REFERENCE_BYTES), self._version)
        columns, pieces = self._model.serving_columns(corpus), operations.pieces(loaded, rows)
        results = list(
            parallel_map(lambda rows: operations.statistics(loaded, rows, columns), pieces)
        )
        return {
            metric: Usual.of(
                metric,
                {n: np.concatenate([result[n] for result in results]) for n in metric.statistics},
            )
            for metric in loaded.metrics
            if (metric is loaded.metrics[0] or metric.name == "oov_rate")
            and results
            and all(set(metric.statistics) <= result.keys() for result in results)
        }

    def accept(self, excess: dict[str, float]) -> None:
        self._history.append(excess)

    def measure(self, batch: Batch) -> UnderModel:
        corpus = self._monitor.corpus
        columns = self._model.serving_columns(corpus)
        answers = [r.name for r in self._loaded.input_roles() if r.gold and not r.optional]
        if not all(column_path(batch.columns, columns.get(role, [role])[0]) for role in answers):
            return UnderModel([], {}, [])
        was_trained_on = self._version.saw(batch.number)
        rows = held_out_range(self._version) if was_trained_on else EVERY_ROW
        tally, totals = self._tallied(batch, rows, columns)

        measures, excess = [], {}
        for metric in tally.measured:
            if usual := self._usual.get(metric):
                value = float(metric.of(tally.totals))
                sign = -1 if metric.higher_is_better else 1  # Makes a worse value the larger.
                allowed = self._allowed_excess(metric, usual, tally.rows)
                threshold = None if allowed is None else usual.value + sign * allowed
                measures.append(
                    Measure(metric.name, value, usual.value, threshold, higher_is_worse=sign > 0)
                )
                if not was_trained_on:
                    excess[metric.name] = sign * (value - usual.value)
        return UnderModel(measures, excess, totals.rows())

    def _allowed_excess(self, metric: Metric, usual: Usual, rows: int) -> float | None:
        earlier = [excess[metric.name] for excess in self._history if metric.name in excess]
        if not earlier and self._monitor.corpus is not self._model.corpus:
            return None  # Another corpus may always be unlike the model's. A first batch shows how.
        usual_excess = float(np.median(earlier[-HISTORY_BATCHES:] or [0]))
        return usual.margin(rows) + max(usual_excess, 0)

    def _tallied(self, batch: Batch, rows: Range, columns: Columns) -> tuple[Tally, DailyTotals]:
        loaded = self._loaded
        perplexity = next((m for m in loaded.metrics if m.name == "perplexity"), None)
        tally, totals = Tally(loaded.metrics), DailyTotals()

        def statistics_of(piece: pa.RecordBatch) -> Arrays:
            return operations.statistics(loaded, piece, columns)

        for view in self._monitor.corpus.whole_parts([batch]):
            view = view._replace(moves=self._moves)
            days, start = self._days(view, rows), 0
            pieces = operations.pieces(loaded, self._store.rows([view], rows))
            for statistics in parallel_map(statistics_of, pieces):
                stop = start + len(next(iter(statistics.values())))
                tally.add(statistics)
                if perplexity and set(perplexity.statistics) <= statistics.keys():
                    tokens = statistics[perplexity.statistics[-1]]
                    log10 = -tokens * np.log10(perplexity.of(statistics))
                    totals.add(None if days is None else days[start:stop], log10, tokens)
                start = stop
        return tally, totals

    def _days(self, view: View, rows: Range) -> np.ndarray | None:
        if view.part.days is None:
            return None
        table = read_table(self._store.objects, view.part.file, [KEY, DAY])
        return np.asarray(
            table[DAY].to_numpy()[chosen_rows(self._store.objects, view, table, rows)]
        )
