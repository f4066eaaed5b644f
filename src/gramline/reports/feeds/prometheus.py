"""A project's state, in Prometheus's text format.

Versions and batches are values, never labels, so the number of series does not grow with time.
"""

import math
from collections import Counter
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from gramline.reports.health.findings import KINDS
from gramline.reports.state import ProjectState
from gramline.reports.tables.records import Tables, rows, total, where
from gramline.reports.tables.row_counts import RowCounts

GAUGES = {
    "exit_status": "0 if all is well, and otherwise what `gramline status --check` exits with.",
    "findings": "How many findings of this kind wait for a person.",
    "stale_timestamp_seconds": "When the next run is overdue.",
    "last_run_timestamp_seconds": "When the flow's last run ended.",
    "last_run_duration_seconds": "How long the flow's last run took.",
    "last_run_success": "1 if every step of the flow's last run succeeded.",
    "failing_steps": "Failures and refusals that no later run has cleared.",
    "corpus_rows": "Rows read, by what became of them.",
    "corpus_keep_ratio": "The share of the rows read that is kept, over the accepted batches.",
    "corpus_last_keep_ratio": "The same share for the newest of those batches.",
    "funnel_rows": "Rows of the accepted batches, by the stage at which they ended.",
    "export_rows": "Rows in the export.",
    "export_keep_ratio": "The share of its corpus's kept rows that the export has.",
    "corpus_batches": "Batches ingested.",
    "corpus_bytes": "Bytes read.",
    "corpus_last_arrival_timestamp_seconds": "When the newest batch was ingested.",
    "model_version": "The promoted version, or 0 if there is none.",
    "model_held": "1 if a held version waits for a decision.",
    "model_created_timestamp_seconds": "When the promoted version was trained.",
    "model_size_bytes": "The promoted version's size on disk.",
    "model_metric": "A metric of the promoted version.",
    "model_metric_low": "The lower end of the metric's 95% interval.",
    "model_metric_high": "The upper end of the metric's 95% interval.",
    "open_alerts": "Batches with an open alert.",
    "drift": "A measure's value on the newest monitored batch.",
    "drift_threshold": "The value of that measure that raises an alert.",
}

Sample = tuple[str, dict[str, str], float | None]  # A gauge, its labels, and its value if any.
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


def render(tables: Tables) -> str:
    state = ProjectState(tables)
    lines: dict[str, list[str]] = {name: [] for name in GAUGES}
    for samples in (_health, _runs, _corpora, _funnel, _models, _monitors):
        for name, labels, value in samples(state):
            if value is not None:
                series = f"gramline_{name}{_labels(labels | {'project': state.health.project})}"
                lines[name].append(f"{series} {_number(value)}\n")
    return "".join(
        f"# HELP gramline_{name} {meaning}\n# TYPE gramline_{name} gauge\n{''.join(lines[name])}"
        for name, meaning in GAUGES.items()
        if lines[name]
    )


def _labels(labels: dict[str, str]) -> str:
    pairs = [f'{name}="{(value or "").translate(_ESCAPES)}"' for name, value in labels.items()]
    return "{" + ",".join(pairs) + "}"


def _number(value: float) -> str:
    if math.isfinite(value):
        return repr(float(value)).removesuffix(".0")
    if math.isnan(value):
        return "NaN"
    return "+Inf" if value > 0 else "-Inf"


def _health(state: ProjectState) -> Iterator[Sample]:
    health = state.health
    yield "exit_status", {}, health.exit_status
    for kind in KINDS:
        yield "findings", {"kind": kind}, len(health.of_kind(kind))
    yield "failing_steps", {}, sum(finding.step is not None for finding in health.findings)
    yield "stale_timestamp_seconds", {}, health.stale_at


def _runs(state: ProjectState) -> Iterator[Sample]:
    last_runs = {run.flow: run for run in state.runs}
    for flow, run in last_runs.items():
        yield "last_run_timestamp_seconds", {"flow": flow}, run.ended.timestamp()
        yield "last_run_duration_seconds", {"flow": flow}, run.seconds
        yield "last_run_success", {"flow": flow}, not run.failures


def _corpora(state: ProjectState) -> Iterator[Sample]:
    for corpus in state.corpora:
        labels, batches = {"corpus": corpus}, where(state.tables["batches"], corpus=corpus)
        counts = RowCounts.of(batches)
        for outcome in ("kept", "duplicate", "rejected", "waiting"):
            yield "corpus_rows", labels | {"state": outcome}, getattr(counts, outcome)
        yield "corpus_batches", labels, len(batches)
        yield "corpus_bytes", labels, total(batches, "bytes")
        last = pc.max(batches["ingested"]).as_py()  # `arrived` may be a date of long ago.
        yield "corpus_last_arrival_timestamp_seconds", labels, last.timestamp()


def _funnel(state: ProjectState) -> Iterator[Sample]:
    funnel, batches = state.tables["funnel"], state.tables["batches"]
    for corpus in state.corpora:
        accepted = where(batches, corpus=corpus, status="accepted")["batch"].combine_chunks()
        fates = where(funnel, corpus=corpus)
        fates = fates.filter(
            pc.and_(pc.is_null(fates["export"]), pc.is_in(fates["batch"], accepted))
        )
        labels = {"corpus": corpus}
        for row in rows(fates.group_by("stage").aggregate([("rows", "sum")]), "stage"):
            yield "funnel_rows", labels | {"stage": row.stage}, row.rows_sum
        yield "corpus_keep_ratio", labels, _keep_ratio(fates)
        newest = where(fates, batch=pc.max(fates["batch"]).as_py())
        yield "corpus_last_keep_ratio", labels, _keep_ratio(newest)
    for export in sorted(funnel["export"].drop_null().unique().to_pylist()):
        fates = where(funnel, export=export)
        yield "export_rows", {"export": export}, _kept_rows(fates)
        yield "export_keep_ratio", {"export": export}, _keep_ratio(fates)


def _kept_rows(fates: pa.Table) -> int:
    return total(fates.filter(pc.is_null(fates["reason"])), "rows")


def _keep_ratio(fates: pa.Table) -> float | None:
    read = total(fates, "rows")
    return _kept_rows(fates) / read if read else None


def _models(state: ProjectState) -> Iterator[Sample]:
    for name, history in state.models.items():
        labels, promoted = {"model": name}, history.promoted
        yield "model_version", labels, promoted.version if promoted else 0
        yield "model_held", labels, history.held is not None
        if promoted is None:
            continue
        yield "model_created_timestamp_seconds", labels, promoted.created.timestamp()
        yield "model_size_bytes", labels, promoted.size
        for row in history.metrics:
            if row.version == promoted.version:
                metric = {"corpus": row.corpus, "split": row.split, "metric": row.metric}
                yield "model_metric", labels | metric, row.value
                yield "model_metric_low", labels | metric, row.low
                yield "model_metric_high", labels | metric, row.high


def _monitors(state: ProjectState) -> Iterator[Sample]:
    alerts = Counter(measures[0].monitor for measures in state.alerts)
    drift = state.tables["drift"]
    for monitor in sorted(drift["monitor"].unique().to_pylist()):
        yield "open_alerts", {"monitor": monitor}, alerts[monitor]
        measured = rows(drift, "batch", "measured", monitor=monitor)
        latest = {row.measure: row for row in measured}
        for measure, row in latest.items():
            if row.batch == measured[-1].batch:
                labels = {"monitor": monitor, "measure": measure}
                yield "drift", labels, row.value
                yield "drift_threshold", labels, row.threshold
