"""Measures a version, as a whole and slice by slice."""

import time
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import msgspec
import pyarrow as pa

from gramline.core.arrays import Arrays
from gramline.core.threads import parallel_map
from gramline.models import operations
from gramline.models.contract import Model
from gramline.models.metrics import Metric, Tally
from gramline.models.roles import Columns, column_of, find_column, rows_by_value
from gramline.storage.cells import as_text
from gramline.storage.store.edits import with_rows
from gramline.storage.store.ledger import Change, Ledger
from gramline.storage.store.parts import SOURCE
from gramline.tasks.plan.training import Measuring
from gramline.tasks.step import commit, step
from gramline.workspace.config import as_list
from gramline.workspace.workspace import Workspace

SLICES_TRACKED = 500
SLICES_REPORTED = 20  # For each column: the latest files, or else the commonest values.


@step
def evaluate(workspace: Workspace, seen: Ledger, job: Measuring) -> int:
    """Commits the metrics, and gives the number of rows behind them."""
    version, spec = job.version, workspace.config.models[job.version.model]
    model = workspace.model(version)
    rows = workspace.held_out(job.views, version) if job.held_out else workspace.rows(job.views)
    files = list(dict.fromkeys(view.batch.name for view in job.views))[-SLICES_REPORTED:]
    columns = workspace.columns(version.model, job.corpus)
    tallies = _tally_slices(model, rows, columns, as_list(spec.slices), set(files))
    main = main_metric(tallies["all"].measured, spec.gate.metric)
    place = {
        "model": version.model,
        "version": version.number,
        "corpus": job.corpus,
        "split": "test" if job.held_out else "all",
    }
    metrics, now = {metric.name: metric for metric in model.metrics}, time.time()
    table = [
        place
        | estimate._asdict()
        | {
            "slice": name,
            "higher_is_better": metrics[estimate.metric].higher_is_better,
            "meaning": metrics[estimate.metric].meaning,
            "main": metrics[estimate.metric] is main,
            "measured": now,
        }
        for name, tally in tallies.items()
        for estimate in tally.estimates()
    ]
    change = Change(Ledger(done={job.key: job.identity}))
    with_rows(workspace.objects, change, {"metrics": table}, {"metrics": [place]})

    def decide(ledger: Ledger) -> Change:
        latest = ledger.versions[version.key]
        if main and (job.held_out or latest.headline is None):
            headline = (main.name, float(main.of(tallies["all"].totals)))
            change.put.versions[version.key] = msgspec.structs.replace(latest, headline=headline)
        return change

    commit(workspace, seen, decide)
    return tallies["all"].rows


def main_metric(measured: Iterable[Metric], chosen: str | None) -> Metric | None:
    return next((metric for metric in measured if chosen in (None, metric.name)), None)


def _tally_slices(
    model: Model[Any],
    rows: Iterable[pa.RecordBatch],
    columns: Columns,
    slices: list[str],
    files: set[str],
) -> dict[str, Tally]:
    whole = Tally(model.metrics)
    parts: dict[str, dict[str, Tally]] = defaultdict(dict)

    def measure(batch: pa.RecordBatch) -> tuple[pa.RecordBatch, Arrays]:
        return batch, operations.statistics(model, batch, columns)

    for batch, statistics in parallel_map(measure, operations.pieces(model, rows)):
        whole.add(statistics)
        for name in slices:
            column = SOURCE if name == "file" else find_column(batch.schema, name)
            values = as_text(column_of(batch, column)) if column else pa.nulls(0)
            for value, chosen in rows_by_value(values):
                own = parts[name]
                wanted = value in files if name == "file" else len(own) < SLICES_TRACKED
                if value in own or wanted:
                    tally = own.setdefault(value, Tally(model.metrics))
                    tally.add({key: found[chosen] for key, found in statistics.items()})
    tallies = {"all": whole}
    for name, own in parts.items():
        largest = sorted(own, key=lambda value: -own[value].rows)[:SLICES_REPORTED]
        if largest and own[largest[0]].rows < whole.rows:
            tallies |= {f"{name}={value}": own[value] for value in sorted(largest)}
    return tallies
