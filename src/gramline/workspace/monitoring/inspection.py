"""Judges batches in turn. Each one that passes becomes part of what is usual."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from gramline.core.errors import InputError
from gramline.core.identity import identity
from gramline.core.threads import parallel_map
from gramline.evaluation.drift.detector import (
    HISTORY_BATCHES,
    HISTORY_BYTES,
    MEASURES,
    SAMPLE_BYTES,
    DriftDetector,
    Measure,
)
from gramline.evaluation.names import plain_name
from gramline.storage.store.ledger import Batch, Ledger, MonitorResult
from gramline.storage.store.parts import PART_BYTES, read_view
from gramline.storage.store.views import spread_over
from gramline.workspace.items import ProjectMonitor
from gramline.workspace.monitoring.answers import answers_in
from gramline.workspace.monitoring.pools import fill_a_pool, in_pools, is_small
from gramline.workspace.monitoring.under_model import ModelMeasures
from gramline.workspace.row_keys import content_of
from gramline.workspace.store import ProjectStore

MOVED_NGRAMS = 20
LEAST_SAMPLED_ROWS = 200  # Of a part, however long they are.
SAMPLED_PARTS = 6  # Of a new batch. An earlier batch gives one.
# A batch alerts if over half of its rows are bad, or if a good many are and that is unusual.
MOSTLY_REJECTED, UNUSUALLY_REJECTED, MANY_REJECTS = 0.5, 0.25, 20
LEAST_KEPT = 0.2  # Of the smallest share of rows that the cleaners kept of an earlier batch.
AGREEING_BATCHES = 2  # In a corpus's first load, so many must agree before they can judge another.
MEANINGS = {
    **MEASURES,
    "rejected_share": "too many of its rows are bad",
    "dropped_share": "the cleaners drop far more of its rows than usual",
    "rows": "it has no rows",
}


def settings_identity(ledger: Ledger, monitor: ProjectMonitor) -> list[str]:
    """The identity to give results, and then any other that is just as good."""
    with_model = identity(monitor.settings.model, monitor.settings.thresholds)
    if monitor.model and ledger.current(monitor.model.name) is None:
        return [identity(None, monitor.settings.thresholds), with_model]
    return [with_model]


class Inspection:
    def __init__(
        self, store: ProjectStore, ledger: Ledger, monitor: ProjectMonitor, batches: list[Batch]
    ) -> None:
        self._store, self._ledger, self._monitor = store, ledger, monitor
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
        numbers = {batch.number for batch in batches}
        left_out = numbers | {n for n, found in self._statuses.items() if found != {"acknowledged"}}
        left_out |= ledger.discarded()
        history = [
            batch
            for batch in monitor.corpus.all_batches(ledger)
            if batch.number < batches[-1].number and batch.number not in left_out
        ]
        self._detector = DriftDetector()
        for sample in self._latest_samples(history):
            self._detector.accept(sample)
        self._earlier_shares = [self._shares(batch) for batch in history[-HISTORY_BATCHES:]]
        self._pools = in_pools(batches)
        # Nothing says yet what this corpus should hold: its first files may well be a mix.
        self._is_first_load = not any(batch.parts for batch in history)
        self._agreeing, self._is_mixed = 0, False

    def _latest_samples(self, history: list[Batch]) -> list[pa.RecordBatch]:
        latest, size = [], 0
        for batch in reversed([batch for batch in history if batch.parts][-HISTORY_BATCHES:]):
            if size < HISTORY_BYTES:
                latest.append(batch)
                size += min(sum(part.bytes for part in batch.parts), SAMPLE_BYTES)
        samples = parallel_map(lambda batch: self._sample(batch, 1), reversed(latest))
        return [sample for sample in samples if sample is not None]

    def _sample(self, batch: Batch, parts: int) -> pa.RecordBatch | None:
        """An even sample of the rows, by role. A file that repeats old rows is worth a look too."""
        corpus = self._monitor.corpus
        samples: list[pa.RecordBatch] = []
        views = corpus.whole_parts([batch])
        views = (
            spread_over(views, parts * PART_BYTES)
            if parts > 1
            else sorted(views, key=lambda v: v.part.rows)[-1:]
        )
        stride = max(sum(view.part.bytes for view in views) / SAMPLE_BYTES, 1)
        for view in views:
            table = read_view(self._store.objects, view)
            if stride > 1:  # At random, since every n-th row may be the same sort of row.
                count = max(round(len(table) / stride), min(len(table), LEAST_SAMPLED_ROWS))
                table = table.take(
                    np.sort(np.random.default_rng(0).choice(len(table), count, replace=False))
                )
            with suppress(InputError):  # A batch that has left the corpus may lack today's columns.
                samples += map(self._by_role, table.to_batches())
        return _joined(samples)

    def _by_role(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        corpus = self._monitor.corpus
        watched = content_of(rows, corpus.keying).by_role()
        for name, column in answers_in(rows, corpus).items():
            watched = watched.append_column(name, column)
        return watched

    def results(self) -> Iterator[MonitorResult]:
        """Judges each of the batches, and fills `rows`."""
        batches = [batch for pool in self._pools for batch in pool]
        samples = parallel_map(lambda batch: self._sample(batch, SAMPLED_PARTS), batches)
        for pool in self._pools:
            yield from self._judge_pool(pool, [next(samples) for _ in pool])

    def _judge_pool(
        self, pool: list[Batch], samples: list[pa.RecordBatch | None]
    ) -> Iterator[MonitorResult]:
        sample = _joined(samples)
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
            if self._statuses[batch.number] | {result.status} <= {"fine", "acknowledged"}:
                accepted.append(batch_sample)
                self._earlier_shares.append(self._shares(batch))
                if self._under_model:
                    self._under_model.accept(result.excess)
            yield result
        if (usual := _joined(accepted)) is not None:
            self._detector.accept(usual)
            self._agreeing += 1

    def _earlier_result(self, batch: Batch) -> MonitorResult | None:
        return self._ledger.monitor_results.get(f"{self._monitor.name}:{batch.number}")

    def _is_judged(self, batch: Batch) -> bool:
        """What is already in use was let in before there was a monitor, or by another one."""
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
        measures = [*self._of_arrival(batch), *of_content]
        excess: dict[str, float] = {}
        if self._under_model and batch.parts:
            place_and_model = place | self._under_model.place
            of_model, excess, totals = self._under_model.measure(batch)
            measures += of_model
            self.rows["totals"] += [place_and_model | row for row in totals]
        measures = [
            m._replace(threshold=fixed.get(m.name, m.threshold) if is_judged else None)
            for m in measures
        ]
        common = place | (self._under_model.place if self._under_model else {})
        self.rows["drift"] += [
            common
            | {"source": batch.name, "measure": m.name, "value": m.value, "reference": m.reference}
            | {"threshold": m.threshold, "alert": _is_past(m), "measured": time.time()}
            for m in measures
        ]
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

    def _shares(self, batch: Batch) -> tuple[float, float]:
        """Of its rows that were bad, and of the others that the cleaners dropped."""
        raw = self._ledger.batches[str(batch.number)]
        rejected = raw.rejected_rows / max(raw.rows + raw.rejected_rows, 1)
        return rejected, 1 - batch.rows / raw.rows if raw.rows else 0

    def _of_arrival(self, batch: Batch) -> Iterator[Measure]:
        """Whether the file brought rows at all, and good ones."""
        raw = self._ledger.batches[str(batch.number)]
        earlier = self._earlier_shares[-HISTORY_BATCHES:]
        rejected, dropped = self._shares(batch)
        usually_rejected, usually_dropped = np.median(earlier or [(0, 0)], axis=0).tolist()
        if not (
            raw.rows or raw.rejected_rows or raw.forgotten or (raw.repeats and raw.repeats.rows)
        ):
            yield Measure("rows", 0, 0, 1, higher_is_worse=False)
        if raw.rejected_rows:
            threshold = min(usually_rejected + UNUSUALLY_REJECTED, 0.99)
            if raw.rejected_rows < MANY_REJECTS:
                threshold = max(threshold, MOSTLY_REJECTED)
            yield Measure(
                "rejected_share", rejected, usually_rejected, threshold, higher_is_worse=True
            )
        if self._monitor.corpus.chain and raw.rows:
            # Dropping junk is the cleaners' job. Only a day that they leave little of is news.
            worst = max((share for _, share in earlier), default=1)
            is_judged = raw.rows * (1 - worst) >= MANY_REJECTS and not self._is_first_load
            limit = 1 - LEAST_KEPT * (1 - worst) if is_judged else None
            yield Measure("dropped_share", dropped, usually_dropped, limit, higher_is_worse=True)


def _joined(samples: Iterable[pa.RecordBatch | None]) -> pa.RecordBatch | None:
    """Those that have the first one's columns, as one."""
    present = [sample for sample in samples if sample is not None]
    alike = [sample for sample in present if sample.schema == present[0].schema]
    return pa.concat_batches(alike) if alike else None


def _is_past(measure: Measure) -> bool:
    return bool(measure.excess > 0)


def _described(measure: Measure) -> str:
    figures = f"{measure.name} is {measure.value:.3g}, past {measure.threshold:.3g}"
    meaning = MEANINGS.get(measure.name) or f"it stands out by {plain_name(measure.name).lower()}"
    if measure.name == "rows":
        return MEANINGS["rows"]
    return f"{meaning} ({figures})"
