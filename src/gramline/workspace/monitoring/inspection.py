"""Judges batches in turn. Each one that passes becomes part of what is usual."""

import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
from msgspec.structs import replace

from gramline.core.identity import identity
from gramline.core.threads import parallel_map
from gramline.evaluation.drift.detector import DriftDetector
from gramline.evaluation.drift.measures import MEASURES, Measure
from gramline.evaluation.names import plain_name
from gramline.storage.store.ledger import Batch, Ledger, MonitorResult
from gramline.workspace.items import ProjectMonitor
from gramline.workspace.monitoring.losses import LossMeasures
from gramline.workspace.monitoring.pools import fill_a_pool, in_pools, is_small
from gramline.workspace.monitoring.samples import Sampler, joined
from gramline.workspace.monitoring.under_model import ModelMeasures
from gramline.workspace.store import ProjectStore

MOVED_NGRAMS = 20
AGREEING_BATCHES = 2  # In a corpus's first load, so many must agree before they can judge another.
MEANINGS = {
    **MEASURES,
    "rejected_share": "too many of its rows are bad",
    "dropped_share": "the cleaners drop far more of its rows than usual",
    "rows": "it has no rows",
}


def settings_identity(ledger: Ledger, monitor: ProjectMonitor) -> list[str]:
    """The identity that new results get, and then any other under which a result is up to date."""
    with_model = identity(monitor.settings.model, monitor.settings.thresholds)
    if monitor.model and ledger.current(monitor.model.name) is None:
        return [identity(None, monitor.settings.thresholds), with_model]
    return [with_model]


class Inspection:
    """One monitor's look at some batches, which are in order of arrival."""

    def __init__(
        self, store: ProjectStore, ledger: Ledger, monitor: ProjectMonitor, batches: list[Batch]
    ) -> None:
        self._ledger, self._monitor = ledger, monitor
        self._sampler = Sampler(store.objects, monitor.corpus)
        self.rows: dict[str, list[dict[str, Any]]] = defaultdict(list)  # For the report tables.
        self._settings = settings_identity(ledger, monitor)[0]
        self._statuses = defaultdict(set)  # By batch, those of its results that are not fine.
        for result in ledger.monitor_results.values():
            if result.status != "fine":
                self._statuses[result.batch].add(result.status)
        self._champions = list(filter(None, map(ledger.current, ledger.promotion_states)))
        self._exported = set[int]().union(*(record.batches for record in ledger.exported.values()))

        version = monitor.model and ledger.current(monitor.model.name)
        self._under_model = None
        if monitor.model and version and version.folder:
            self._under_model = ModelMeasures(store, ledger, monitor, monitor.model, version)

        history = self._history_of(batches)
        self._detector = DriftDetector()
        for sample in self._sampler.of_history(history):
            self._detector.accept(sample)
        self._pools = in_pools(batches)
        # In a first load, nothing says yet what the corpus should hold. Its content is judged only
        # once some batches agree, and not at all if they turn out to be a mix.
        self._is_first_load = not any(batch.parts for batch in history)
        self._agreeing, self._is_mixed = 0, False
        is_cleaned = monitor.corpus.chain is not None
        self._losses = LossMeasures(
            ledger, history, is_cleaned=is_cleaned, is_first_load=self._is_first_load
        )

    def _history_of(self, batches: list[Batch]) -> list[Batch]:
        """The other batches before the last of these that were fine, or that a person accepted."""
        left_out = {batch.number for batch in batches} | self._ledger.discarded()
        left_out |= {n for n, statuses in self._statuses.items() if statuses != {"acknowledged"}}
        return [
            batch
            for batch in self._monitor.corpus.all_batches(self._ledger)
            if batch.number < batches[-1].number and batch.number not in left_out
        ]

    def results(self) -> Iterator[MonitorResult]:
        """Judges each of the batches, and fills `rows`."""
        batches = [batch for pool in self._pools for batch in pool]
        samples = parallel_map(self._sampler.of_new, batches)
        for pool in self._pools:
            yield from self._judge_pool(pool, [next(samples) for _ in pool])

    def _judge_pool(
        self, pool: list[Batch], samples: list[pa.RecordBatch | None]
    ) -> Iterator[MonitorResult]:
        sample = joined(samples)
        of_content = [] if sample is None else self._detector.measure(sample)
        is_too_small = is_small(pool[0]) and not fill_a_pool(pool)
        is_too_early = self._is_mixed or (self._is_first_load and self._agreeing < AGREEING_BATCHES)
        if is_too_early and not is_too_small:
            self._is_mixed |= any(map(_is_past, of_content))
        if is_too_early or is_too_small:
            of_content = [measure._replace(threshold=None) for measure in of_content]
        accepted = []
        for batch, batch_sample in zip(pool, samples, strict=True):
            result = self._judge(batch, of_content, sample)
            if result.status == "fine" and is_too_small and self._is_judged(batch):
                result = replace(result, awaits_pool=True)
            if result.status == "open" and len(pool) > 1 and any(map(_is_past, of_content)):
                together = f"in {len(pool)} small batches together, {result.summary}"
                result = replace(result, summary=together, pool=pool[0].number)
            statuses = {result.status, *self._statuses[batch.number]}
            if statuses <= {"fine", "acknowledged"}:
                accepted.append(batch_sample)
                self._losses.accept(batch)
                if self._under_model:
                    self._under_model.accept(result.excess)
            yield result
        if (usual := joined(accepted)) is not None:
            self._detector.accept(usual)
            self._agreeing += 1

    def _earlier_result(self, batch: Batch) -> MonitorResult | None:
        return self._ledger.monitor_results.get(f"{self._monitor.name}:{batch.number}")

    def _is_judged(self, batch: Batch) -> bool:
        """Whether it may raise an alert. One that is already in use is only measured.

        Such a batch was let in before there was a monitor, or by another one.
        """
        if (earlier := self._earlier_result(batch)) and earlier.awaits_pool:
            return True
        if any(champion.saw(batch.number) for champion in self._champions):
            return False
        return bool(self._monitor.settings.thresholds) or batch.number not in self._exported

    def _judge(
        self, batch: Batch, of_content: list[Measure], sample: pa.RecordBatch | None
    ) -> MonitorResult:
        """The measures of content, and the sample, are those of the batch's pool."""
        monitor, is_judged = self._monitor, self._is_judged(batch)
        fixed = monitor.settings.thresholds
        place = {"monitor": monitor.name, "corpus": batch.corpus, "batch": batch.number}
        with_model = place | (self._under_model.place if self._under_model else {})
        measures = [*self._losses.measure(batch), *of_content]
        excess: dict[str, float] = {}
        if self._under_model and batch.parts:
            of_model, excess, totals = self._under_model.measure(batch)
            measures += of_model
            self.rows["totals"] += [with_model | row for row in totals]
        measures = [
            m._replace(threshold=fixed.get(m.name, m.threshold) if is_judged else None)
            for m in measures
        ]
        self.rows["drift"] += [with_model | _drift_row(batch, measure) for measure in measures]
        alerts = list(filter(_is_past, measures))
        if sample is not None and is_judged and (alerts or monitor.model):
            self.rows["moved"] += [
                place | m._asdict() for m in self._detector.moved(sample, MOVED_NGRAMS)
            ]
        status: Any = "open" if alerts else "fine"
        if alerts and "acknowledged" in self._statuses[batch.number]:
            status = "acknowledged"
        if (earlier := self._earlier_result(batch)) and earlier.status != "fine":
            status = earlier.status  # An alert that has been closed is not raised again.
        return MonitorResult(
            monitor=monitor.name,
            batch=batch.number,
            settings=self._settings,
            excess=excess,
            status=status,
            summary="; ".join(map(_described, alerts)),
            notified=bool(earlier and earlier.notified),
        )


def _drift_row(batch: Batch, measure: Measure) -> dict[str, Any]:
    return {
        "source": batch.name,
        "measure": measure.name,
        "value": measure.value,
        "reference": measure.reference,
        "threshold": measure.threshold,
        "alert": _is_past(measure),
        "measured": time.time(),
    }


def _is_past(measure: Measure) -> bool:
    return bool(measure.excess > 0)


def _described(measure: Measure) -> str:
    if measure.name == "rows":
        return MEANINGS["rows"]
    figures = f"{measure.name} is {measure.value:.3g}, past {measure.threshold:.3g}"
    meaning = MEANINGS.get(measure.name) or f"it stands out by {plain_name(measure.name).lower()}"
    return f"{meaning} ({figures})"
