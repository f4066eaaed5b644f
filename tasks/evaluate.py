"""Measures a version, as a whole and slice by slice."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa

from gramline.core.arrays import Arrays
from gramline.core.identity import identity
from gramline.core.threads import parallel_map
from gramline.models import operations
from gramline.models.contract import Model
from gramline.models.metrics import Metric, Tally
from gramline.models.roles import Columns, rows_by_value
from gramline.storage.cells import as_text
from gramline.storage.store.aliases import column_at
from gramline.storage.store.edits import with_rows
from gramline.storage.store.ledger import Change, Ledger, Version
from gramline.storage.store.parts import SOURCE
from gramline.storage.store.views import View, ids_of
from gramline.tasks.step import Done, Step, each_model, metrics_of, rows_of, versions_of
from gramline.workspace.config import as_list
from gramline.workspace.items import ProjectCorpus, ProjectModel
from gramline.workspace.recipes import next_recipe
from gramline.workspace.trials import main_metric
from gramline.workspace.workers import Workers

SLICES_TRACKED = 500  # For each column: the first values that are met.
SLICES_REPORTED = 20  # For each column: the latest files, or else the commonest values.


class EvaluationJob(NamedTuple):
    """One version on one corpus."""

    version: Version
    corpus: ProjectCorpus
    held_out: bool  # If not, the corpus is measured whole.
    views: list[View]
    columns: Columns
    key: str
    identity: str


class Evaluate(Step[ProjectModel, EvaluationJob]):
    name = "evaluate"
    on_arrival = False
    targets = staticmethod(each_model)

    def reads(self) -> list[str]:
        return [versions_of(self.target), *map(rows_of, self.target.evaluated_on)]

    def changes(self) -> str:
        return metrics_of(self.target)

    def due(self, ledger: Ledger) -> Iterator[EvaluationJob]:
        recipe = next_recipe(self.store, ledger, self.target)
        model = recipe.model  # Not the target: a replacement keeps its champion's columns.
        if (version := recipe.version(ledger)) is None:
            return
        trained_on = None if model.kind.holds_rows else model.corpus
        sets = [(trained_on, True, recipe.views)] if trained_on else []
        sets += [(corpus, False, corpus.views(ledger)) for corpus in model.evaluated_on]
        for corpus, held_out, views in sets:
            key, spec = f"metrics:{version.key}:{corpus.name}:{held_out}", model.spec
            wanted = identity(
                ids_of(views), spec.slices, model.mapped_columns(corpus), spec.gate.metric
            )
            if views and ledger.done.get(key) != wanted:
                yield EvaluationJob(
                    version=version,
                    corpus=corpus,
                    held_out=held_out,
                    views=views,
                    columns=model.columns(corpus),
                    key=key,
                    identity=wanted,
                )

    def why(self, job: EvaluationJob) -> str:
        return f"{job.version.key} is not measured on {job.corpus.name} as it stands"

    def run(self, job: EvaluationJob, snapshot: Ledger, workers: Workers) -> Done:
        version, spec, store = job.version, self.target.spec, self.store
        model = store.model(version)
        rows = store.held_out(job.views, version) if job.held_out else store.rows(job.views)
        files = list(dict.fromkeys(view.batch.name for view in job.views))[-SLICES_REPORTED:]
        tallies = _tally_slices(model, rows, job.columns, as_list(spec.slices), set(files))
        main = main_metric(tallies["all"].measured, spec.gate.metric)
        place = {
            "model": version.model,
            "version": version.number,
            "corpus": job.corpus.name,
            "split": "test" if job.held_out else "all",
        }
        table = [place | row for row in _metric_rows(model, tallies, main)]
        change = Change(Ledger(done={job.key: job.identity}))
        with_rows(store.objects, change, {"metrics": table}, {"metrics": [place]})

        def decide(ledger: Ledger) -> Change:
            latest = ledger.versions[version.key]
            if main and (job.held_out or latest.headline is None):
                headline = (main.name, float(main.of(tallies["all"].totals)))
                change.put.versions[version.key] = msgspec.structs.replace(
                    latest, headline=headline
                )
            return change

        store.commit_work(snapshot, decide)
        return Done(rows=tallies["all"].rows, summary=f"of {job.corpus.name}")


def _metric_rows(
    model: Model[Any], tallies: dict[str, Tally], main: Metric | None
) -> Iterator[dict[str, Any]]:
    """One row for each slice and metric."""
    metrics, now = {metric.name: metric for metric in model.metrics}, time.time()
    for name, tally in tallies.items():
        for estimate in tally.estimates():
            metric = metrics[estimate.metric]
            yield estimate._asdict() | {
                "slice": name,
                "higher_is_better": metric.higher_is_better,
                "meaning": metric.meaning,
                "main": metric is main,
                "measured": now,
            }


def _tally_slices(
    model: Model[Any],
    rows: Iterable[pa.RecordBatch],
    columns: Columns,
    slices: list[str],
    files: set[str],
) -> dict[str, Tally]:
    """The tally of all rows, and those of the largest slices, under names like "lang=en"."""
    whole = Tally(model.metrics)
    by_column: dict[str, dict[str, Tally]] = defaultdict(dict)

    def measure(batch: pa.RecordBatch) -> tuple[pa.RecordBatch, Arrays]:
        return batch, operations.statistics(model, batch, columns)

    for batch, statistics in parallel_map(measure, operations.pieces(model, rows)):
        whole.add(statistics)
        for name in slices:
            column = column_at(batch, SOURCE if name == "file" else name)
            if column is None:
                continue
            by_value = by_column[name]
            for value, chosen in rows_by_value(as_text(column)):
                is_wanted = value in files if name == "file" else len(by_value) < SLICES_TRACKED
                if value in by_value or is_wanted:
                    tally = by_value.setdefault(value, Tally(model.metrics))
                    tally.add({key: values[chosen] for key, values in statistics.items()})
    tallies = {"all": whole}
    for name, by_value in by_column.items():
        largest = sorted(by_value, key=lambda value: -by_value[value].rows)[:SLICES_REPORTED]
        if largest and by_value[largest[0]].rows < whole.rows:  # Or it only repeats the whole.
            tallies |= {f"{name}={value}": by_value[value] for value in sorted(largest)}
    return tallies
