"""Compares each new batch with the rows that the promoted model was trained on."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from gramline.core.batches import BATCH_BYTES
from gramline.core.threads import parallel_map
from gramline.evaluation.drift import Measure, Profile, Usual
from gramline.models import operations
from gramline.models.contract import Model
from gramline.models.metrics import Metric, Tally
from gramline.models.roles import column_of, find_column
from gramline.storage.store.edits import with_rows
from gramline.storage.store.ledger import Batch, Change, Ledger, MonitorResult, Version
from gramline.storage.store.views import View, spread_over
from gramline.tasks.plan.uses import monitor_settings
from gramline.tasks.step import commit, step
from gramline.workspace.workspace import Workspace

REFERENCE_BYTES = 256 << 20  # Read for their held-out rows.
PROFILE_BYTES = 8 << 20
HISTORY = 20
MOVED = 20


class Watching(msgspec.Struct, frozen=True):
    name: str
    version: Version
    batches: list[Batch]


@step
def monitor(workspace: Workspace, seen: Ledger, job: Watching) -> list[MonitorResult]:
    watcher = _Watcher(workspace, seen, job)
    watches = {f"{job.name}:{batch.number}": watcher.watch(batch) for batch in job.batches}
    numbers = [batch.number for batch in job.batches]
    own = {"monitor": job.name, "batch": numbers}
    totals = {"model": job.version.model, "batch": [row["batch"] for row in watcher.rows["totals"]]}
    replaced = {"drift": [own], "moved": [own], "totals": [totals]}
    change = with_rows(workspace.objects, Change(Ledger(watches=watches)), watcher.rows, replaced)
    commit(workspace, seen, change)
    return list(watches.values())


class _Watcher:
    def __init__(self, workspace: Workspace, ledger: Ledger, job: Watching) -> None:
        self._workspace, self._ledger, self._job = workspace, ledger, job
        self._settings = workspace.config.monitors[job.name]
        # Forgetting must not blind a monitor. Once gc has freed a version, its rows still serve.
        self._model = workspace.model(job.version) if job.version.folder else None
        self.rows: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self._views: dict[int, list[View]] = defaultdict(list)
        for view in workspace.views(ledger, self._settings.corpus):
            self._views[view.batch.number].append(view)
        # Batches that were fine, or that someone accepted, show how far this corpus usually is.
        self._history = [
            watch.excess
            for watch in ledger.watches.values()
            if watch.monitor == job.name
            and watch.excess
            and watch.status in ("fine", "acknowledged")
            and watch.settings == monitor_settings(workspace, job.name)
        ]

        corpus = workspace.config.models[job.version.model].corpus or ""
        trained_on = [v for v in workspace.views(ledger, corpus) if job.version.saw(v.batch.number)]
        self._usual = (
            self._measure_reference(self._model, corpus, trained_on) if self._model else {}
        )
        self._profile = Profile(self._texts(trained_on, corpus))

    def _measure_reference(
        self, model: Model[Any], corpus: str, views: list[View]
    ) -> dict[Metric, Usual | None]:
        workspace, version = self._workspace, self._job.version
        columns = workspace.columns(version.model, corpus)
        held_out = workspace.held_out(spread_over(views, REFERENCE_BYTES), version)
        pieces = operations.pieces(model, held_out)
        found = list(parallel_map(lambda b: operations.statistics(model, b, columns), pieces))
        return {
            metric: Usual.of(
                metric, {n: np.concatenate([own[n] for own in found]) for n in metric.statistics}
            )
            for metric in model.metrics
            if (metric is model.metrics[0] or metric.name == "oov_rate")
            and found
            and all(set(metric.statistics) <= own.keys() for own in found)
        }

    def watch(self, batch: Batch) -> MonitorResult:
        job, version = self._job, self._job.version
        place = {"monitor": job.name, "corpus": batch.corpus, "batch": batch.number}
        model = {"model": version.model, "version": version.number}
        # A batch that the model was trained on is part of the reference, and cannot drift from it.
        judged = not version.saw(batch.number)
        excess, alerts = {}, []
        for measure in self._measure(batch, place, model):
            history = [own[measure.name] for own in self._history[-HISTORY:] if measure.name in own]
            allowed = measure.margin + max(float(np.median(history or [0])), 0)
            threshold = self._settings.thresholds.get(
                measure.name, measure.reference + measure.sign * allowed
            )
            alert = judged and measure.sign * (measure.value - threshold) > 0
            if judged:
                excess[measure.name] = measure.sign * (measure.value - measure.reference)
            if alert:
                alerts.append(f"{measure.name} is {measure.value:.3g}, past {threshold:.3g}")
            self.rows["drift"].append(
                place
                | model
                | {"source": batch.name, "measure": measure.name, "measured": time.time()}
                | {"value": measure.value, "reference": measure.reference, "alert": alert}
                | {"threshold": threshold if judged else None}
            )
        settings = monitor_settings(self._workspace, job.name)
        watch = MonitorResult(job.name, batch.number, settings, excess, "fine", "; ".join(alerts))
        if not alerts:
            self._history += [excess] if excess else []
            return watch
        earlier = self._ledger.watches.get(f"{job.name}:{batch.number}")
        accepted = earlier is not None and earlier.status == "acknowledged"
        return msgspec.structs.replace(watch, status="acknowledged" if accepted else "open")

    def _measure(
        self, batch: Batch, place: dict[str, Any], model: dict[str, Any]
    ) -> Iterator[Measure]:
        workspace, version = self._workspace, self._job.version
        # A file that only repeats old rows is still worth a look, so duplicates count here.
        views = [view._replace(marks=None) for view in self._views[batch.number]]
        trained_on = version.saw(batch.number)
        rows = workspace.held_out(views, version) if trained_on else workspace.rows(views)
        columns = workspace.columns(version.model, batch.corpus)
        # Rows that arrive without their answers can be judged by their words alone.
        answers = [r.name for r in workspace.kind(version.model).roles if r.gold and not r.optional]
        names = {name.lower() for name in batch.columns}
        answered = all(columns.get(r, [r])[0].lower().partition(".")[0] in names for r in answers)
        tally = (
            operations.evaluate(self._model, rows, columns)
            if self._model and answered
            else Tally(())
        )
        for metric in tally.measured:
            value = float(metric.of(tally.totals))
            if usual := self._usual.get(metric):
                sign = -1 if metric.higher_is_better else 1
                yield Measure(metric.name, value, usual.value, usual.margin(tally.rows), sign)
        if totals := _language_totals(tally):
            self.rows["totals"].append(place | model | totals)
        measures, moved = self._profile.compare(self._texts(views, batch.corpus), MOVED)
        self.rows["moved"] += [place | ngram._asdict() for ngram in moved if not trained_on]
        yield from measures

    def _texts(self, views: list[View], corpus: str) -> Iterable[pa.Array]:
        """An even sample of the views' text, or of their source side."""
        columns = self._workspace.columns(self._job.version.model, corpus)
        kind = self._workspace.kind(self._job.version.model)
        roles = [role.name for role in kind.roles if role.name in ("text", "source")]
        views = spread_over(views, 8 * PROFILE_BYTES)
        share = min(PROFILE_BYTES / max(sum(view.part.bytes for view in views), 1), 1.0)
        rows = self._workspace.rows(views, (0.0, share))
        for batch in islice(rows, 4 * PROFILE_BYTES // BATCH_BYTES + len(views)):
            for role in roles:
                if name := find_column(batch.schema, columns.get(role, [role])[0]):
                    yield column_of(batch, name).cast(pa.string())


def _language_totals(tally: Tally) -> dict[str, float] | None:
    for metric in tally.measured:
        if metric.name == "perplexity":
            tokens = float(tally.totals[metric.statistics[-1]])
            return {
                "log10_prob": -tokens * float(np.log10(metric.of(tally.totals))),
                "tokens": tokens,
            }
    return None
