"""The stages of a run. Each asks the plan what is out of date, and calls the tasks for that."""

import time
from typing import Any

from gramline.core.progress import say
from gramline.flows.run import Run
from gramline.reports import publishing
from gramline.storage.landing import changed_at
from gramline.storage.locations import is_url
from gramline.storage.store.parts import PART_BYTES
from gramline.storage.store.views import View, in_groups
from gramline.tasks import count, export, ingest, report
from gramline.tasks.admit import Wave, admit
from gramline.tasks.announce import announce
from gramline.tasks.buckets import cut_buckets
from gramline.tasks.deduplicate import deduplicate
from gramline.tasks.draw import draw
from gramline.tasks.entropy import measure_entropy, word_counting
from gramline.tasks.evaluate import evaluate
from gramline.tasks.monitor import Watching, monitor
from gramline.tasks.plan import corpora, training, uses
from gramline.tasks.plan.exports import awaited, exporting
from gramline.tasks.promote import promote
from gramline.tasks.rekey import rekey
from gramline.tasks.score import Scoring, keep_scores, score
from gramline.tasks.train import train
from gramline.workspace.datasets import Counting, counting_for


def take_in(run: Run, corpus: str, quiet: float) -> None:
    """Ingests the files that have been unchanged for `quiet` seconds, and marks duplicates."""
    workspace = run.workspace
    if stale := corpora.to_rekey(workspace, run.ledger, corpus):
        with run.step("rekey", corpus) as step:
            step.rows = run.call(rekey, run.ledger, corpus, stale)
    seen = run.ledger
    found = corpora.survey(workspace, seen, corpus)
    ready = [
        arrival
        for arrival in found.arrivals
        if is_url(arrival.file.location) or abs(time.time() - changed_at(arrival.file)) >= quiet
    ]
    here = not (ready and run.cluster and run.cluster.sees([arrival.file for arrival in ready]))
    for wave in ingest.waves(ready, workers := 1 if here else run.workers):
        with run.step("ingest", corpus) as step:
            loads = ingest.loads(workspace, seen, corpus, wave, workers)
            pieces = Wave(p for own in run.spread(ingest.ingest, loads, here) for p in own)
            files, step.rows, refusals = run.call(admit, seen, corpus, found, pieces)
            step.summary = f"{files:,} file{'s' * (files != 1)}"
        for refusal in refusals:
            run.refuse("ingest", corpus, refusal)
    if not ready and (found.gone or found.updated):
        with run.step("mirror" if found.gone else "rename", corpus):
            run.call(admit, seen, corpus, found, Wave([]))
    if corpora.unmarked(workspace, run.ledger, corpus):
        with run.step("deduplicate", corpus) as step:
            step.rows = run.call(deduplicate, corpus)


def watch(run: Run, name: str) -> None:
    ledger = run.ledger
    if batches := uses.unwatched(run.workspace, ledger, name):
        version = ledger.current(run.config.monitors[name].model)
        assert version
        with run.step("monitor", name) as step:
            watches = run.call(monitor, ledger, Watching(name, version, batches))
            step.rows = sum(part.rows for batch in batches for part in batch.parts)
        for batch, found in zip(batches, watches, strict=True):
            if found.status == "open":
                run.outcome.alerts.append(found)
                say(f"ALERT from {name} on batch {batch.number}, {batch.name}: {found.summary}.")


def announce_alerts(run: Run) -> None:
    for key in uses.unsent(run.workspace, run.ledger):
        name = key.rpartition(":")[0]
        with run.attempt("announce", name), run.step("announce", name):
            run.call(announce, key)


def retrain(run: Run, name: str) -> None:
    """Count, train, evaluate, and promote or hold."""
    workspace, seen = run.workspace, run.ledger
    if (recipe := training.recipe_of(workspace, seen, name)) is None:
        say(f"{name} waits: its window has no rows, or a model that it uses has no version.")
        return
    if training.version_for(seen, recipe) is None:
        if counting := counting_for(workspace, recipe):
            _count(run, name, counting, recipe.views, windowed=bool(workspace.window(name)))
        with run.step("train", name) as step:
            host = run.cluster.host if run.cluster else None
            step.rows = run.call(train, seen, recipe, counting.spec if counting else "", host)
    version = training.version_for(run.ledger, recipe)
    assert version
    for job in training.measurings(workspace, run.ledger, recipe, version):
        with run.step("evaluate", name) as step:
            step.rows, step.summary = run.call(evaluate, seen, job), f"of {job.corpus}"
    if question := training.question(workspace, ledger := run.ledger, version):
        with run.step("promote", name) as step:
            decision = run.call(promote, ledger, recipe, version, question)
            verb = "HELD" if decision.action == "hold" else "promoted"
            step.summary = f"{verb} {version.key}. {decision.reason}"
        run.outcome.decisions.append(decision)
        if recipe.stopgap and decision.action == "promote":
            retrain(run, name)  # Now on every batch, for the gate to hold.


def _count(run: Run, target: str, counting: Counting, views: list[View], windowed: bool) -> None:
    workspace, seen = run.workspace, run.ledger
    made: list[str] = []
    if groups := count.groups_to_count(seen, counting, views, run.workers, windowed):
        with run.step("count", target) as step:
            for counts in run.spread(count.count, groups):
                count.keep_counts(workspace, seen, counts, [])
                made += [] if windowed or not run.cluster else counts.folders
            step.rows = sum(view.part.rows for group in groups for view in group.views)
    if runs := count.runs_to_merge(run.ledger, counting, views, made):
        with run.step("merge", target):
            folders = [folder for own in runs.values() for folder in own.folders]
            jobs = [count.Merging(folders, part, run.workers) for part in range(run.workers)]
            merged = count.merged_run(runs, list(run.spread(count.merge_counts, jobs)))
            count.keep_counts(workspace, seen, merged, list(runs))


def illustrate(run: Run, name: str) -> None:
    version = (ledger := run.ledger).current(name)
    if version and (wanted := training.pictures_identity(ledger, name)):
        with run.step("draw", name):
            run.call(draw, ledger, version, wanted)


def score_corpora(run: Run, name: str) -> None:
    workspace, seen = run.workspace, run.ledger
    for corpus in workspace.scored_corpora(name):
        if views := uses.unscored(workspace, seen, name, corpus):
            version = uses.in_service(seen, name)
            assert version
            size = min(sum(view.part.bytes for view in views) // run.workers + 1, 32 * PART_BYTES)
            jobs = [Scoring(version, corpus, group) for group in in_groups(views, size)]
            with run.step("score", name) as step:
                for job, scores in zip(jobs, run.spread(score, jobs), strict=True):
                    keep_scores(workspace, seen, job, scores)
                step.rows, step.summary = sum(view.part.rows for view in views), f"of {corpus}"


def freeze_buckets(run: Run, name: str) -> None:
    version = (ledger := run.ledger).current(name)
    if version and (wanted := uses.cuts_identity(run.workspace, ledger, name)):
        with run.step("buckets", name) as step:
            step.rows = run.call(cut_buckets, ledger, version, wanted)


def write_out(run: Run, name: str) -> None:
    workspace, seen = run.workspace, run.ledger
    if waiting := awaited(workspace, seen, name):
        say(f"The export {name} waits for {waiting} to have a promoted version.")
    if job := exporting(workspace, seen, name):
        with run.step("export", name) as step:
            writings = export.writings(workspace, seen, job, run.workers)
            written = [done for own in run.spread(export.write_export, writings) for done in own]
            step.rows = run.call(export.deliver_export, seen, export.Delivery(job, written))
            step.summary = f"to {run.config.exports[name].to}"
            if written and not step.rows:
                files = sum(own.export == name for own in run.ledger.exported.values())
                step.summary += f". The filter kept nothing{' new' * (files > len(written))}"


def describe(run: Run, corpus: str) -> None:
    workspace, seen = run.workspace, run.ledger
    if wanted := corpora.entropy_identity(workspace, seen, corpus):
        counting = word_counting(workspace, seen, corpus)
        _count(run, f"words of {corpus}", counting, workspace.views(seen, corpus), windowed=False)
        with run.step("entropy", corpus) as step:
            step.rows = run.call(measure_entropy, seen, corpus, wanted)


def conclude(run: Run) -> None:
    """Records the run's steps, writes the report, and copies the tables to the database."""
    steps = run.outcome.steps
    if not steps and publishing.database_due(run.workspace, run.ledger):
        run.note("the database is behind")  # Being recorded clears the earlier failure.
    _write_report(run, steps)
    with run.attempt("report", "prefect"):
        if steps:
            run.call(report.show_in_prefect, [decision.model for decision in run.outcome.decisions])
    if publishing.database_due(run.workspace, run.ledger):
        with run.attempt("publish", "postgres"), run.step("publish", "postgres"):
            run.call(report.publish_to_database)
        if steps[-1]["error"]:
            _write_report(run, steps[-1:])


def _write_report(run: Run, steps: list[dict[str, Any]]) -> None:
    with run.attempt("report", "report"):
        if steps:
            report.record_steps(run.workspace, steps)
        if publishing.report_due(run.workspace, run.ledger):
            run.call(report.report)
