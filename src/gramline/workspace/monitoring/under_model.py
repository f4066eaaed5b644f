"""A batch's main metric and share of unknown words under a promoted version."""

from typing import Any, NamedTuple

import numpy as np

from gramline.core.arrays import Arrays
from gramline.core.columns import column_path
from gramline.core.threads import parallel_map
from gramline.evaluation.drift.detector import Measure
from gramline.models import operations
from gramline.models.metrics import Metric, Tally
from gramline.storage.store.ledger import Batch, Ledger, Version
from gramline.storage.store.parts import DAY, EVERY_ROW, KEY, chosen_rows, read_table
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

    def measure(self, batch: Batch) -> tuple[list[Measure], dict[str, float], list[dict[str, Any]]]:
        """The measures, how much worse each is than on the model's own rows, and `totals`."""
        corpus, loaded = self._monitor.corpus, self._loaded
        columns = self._model.serving_columns(corpus)
        answers = [role.name for role in loaded.input_roles() if role.gold and not role.optional]
        if not all(column_path(batch.columns, columns.get(role, [role])[0]) for role in answers):
            return [], {}, []
        was_trained_on = self._version.saw(batch.number)
        rows = held_out_range(self._version) if was_trained_on else EVERY_ROW
        perplexity = next((m for m in loaded.metrics if m.name == "perplexity"), None)
        tally, totals = Tally(loaded.metrics), DailyTotals()
        for view in corpus.whole_parts([batch]):
            view = view._replace(moves=self._moves)
            days, done = self._days(view, rows), 0
            pieces = operations.pieces(loaded, self._store.rows([view], rows))
            for statistics in parallel_map(
                lambda p: operations.statistics(loaded, p, columns), pieces
            ):
                start, done = done, done + len(next(iter(statistics.values())))
                tally.add(statistics)
                if perplexity and set(perplexity.statistics) <= statistics.keys():
                    tokens = statistics[perplexity.statistics[-1]]
                    log10 = -tokens * np.log10(perplexity.of(statistics))
                    totals.add(None if days is None else days[start:done], log10, tokens)

        measures, excess = [], {}
        for metric in tally.measured:
            if usual := self._usual.get(metric):
                value, sign = float(metric.of(tally.totals)), -1 if metric.higher_is_better else 1
                earlier = [e[metric.name] for e in self._history if metric.name in e][
                    -HISTORY_BATCHES:
                ]
                allowed = usual.margin(tally.rows) + max(float(np.median(earlier or [0])), 0)
                # Another corpus may always be unlike the model's. Its first batch shows how much.
                has_baseline = earlier or corpus is self._model.corpus
                threshold = usual.value + sign * allowed if has_baseline else None
                measures.append(Measure(metric.name, value, usual.value, threshold, sign > 0))
                if not was_trained_on:
                    excess[metric.name] = sign * (value - usual.value)
        return measures, excess, totals.rows()

    def _days(self, view: View, rows: tuple[float, float]) -> np.ndarray | None:
        if view.part.days is None:
            return None
        table = read_table(self._store.objects, view.part.file, [KEY, DAY])
        return np.asarray(
            table[DAY].to_numpy()[chosen_rows(self._store.objects, view, table, rows)]
        )
