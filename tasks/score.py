"""Stores a promoted version's scores beside the rows, so a new threshold needs no rescoring."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from gramline.core.threads import parallel_map
from gramline.models import operations
from gramline.storage.store.edits import Row, with_rows
from gramline.storage.store.ledger import Change, Ledger, Scores, Version
from gramline.storage.store.objects import Objects
from gramline.storage.store.parts import (
    DAY,
    EVERY_ROW,
    PART_BYTES,
    as_models_read,
    chosen_rows,
    read_table,
    with_positions,
    write_tables,
)
from gramline.storage.store.views import View, by_pack, in_shares, rows_in
from gramline.tasks.step import Done, Step, champion_of, rows_of, scores_of
from gramline.workspace.items import ProjectCorpus, ProjectModel
from gramline.workspace.readiness import check_ready, fit_champion, unscored
from gramline.workspace.store import ProjectStore, held_out_range
from gramline.workspace.totals import DailyTotals
from gramline.workspace.workers import Workers
from gramline.workspace.workspace import Workspace

GROUP_BYTES = 32 * PART_BYTES


class ScoringJob(NamedTuple):
    model: ProjectModel
    version: Version
    corpus: ProjectCorpus
    views: list[View]


@dataclass
class ScoredCorpus:
    name: str
    level: int
    model: ProjectModel
    corpus: ProjectCorpus


class Score(Step[ScoredCorpus, ScoringJob]):
    name = "score"

    @staticmethod
    def targets(workspace: Workspace) -> Iterable[ScoredCorpus]:
        return [
            ScoredCorpus(model.name, max(model.level, corpus.level), model, corpus)
            for model in workspace.models.values()
            for corpus in model.scored
        ]

    def reads(self) -> list[str]:
        return [rows_of(self.target.corpus), champion_of(self.target.name)]

    def changes(self) -> str:
        return scores_of(self.target.model)

    def due(self, ledger: Ledger) -> Iterator[ScoringJob]:
        model, corpus = self.target.model, self.target.corpus
        # Rows under an alert are scored too, which helps a person to judge them.
        trusted, present = corpus.trusted_views(ledger), corpus.views(ledger)
        views = unscored(ledger, model, corpus, present)
        if trusted != present:
            views = unscored(ledger, model, corpus, trusted) + views
            views = list({view.part.id: view for view in views}.values())
        if views and (version := fit_champion(ledger, model.name)):
            check_ready(ledger, corpus, views)
            yield ScoringJob(model, version, corpus, views)

    def why(self, job: ScoringJob) -> str:
        return f"{job.corpus.name} has rows with no scores"

    def run(self, job: ScoringJob, snapshot: Ledger, workers: Workers) -> Done:
        shares = [
            job._replace(views=some) for some in in_shares(job.views, workers.count, GROUP_BYTES)
        ]
        for share, records in zip(shares, workers.map(score_views, shares), strict=True):
            self._commit(snapshot, share, records)
        return Done(rows=rows_in(job.views), summary=f"of {job.corpus.name}")

    def _commit(self, snapshot: Ledger, job: ScoringJob, records: list[Scores]) -> None:
        """Commits scores, and the totals of each batch that they complete."""
        name = job.model.name

        def decide(ledger: Ledger) -> Change:
            change = Change(Ledger(scores={f"{r.version}:{r.part}": r for r in records}))
            if outdated := _outdated_scores(ledger, name):
                change.drop["scores"] = outdated
            rows = _totals_of_whole_batches(change.applied_to(ledger), job)
            batches = sorted({row["batch"] for row in rows})
            replaced = [{"model": name, "corpus": job.corpus.name, "batch": batches}]
            return with_rows(self.store.objects, change, {"totals": rows}, {"totals": replaced})

        self.store.commit_work(snapshot, decide)


def _outdated_scores(ledger: Ledger, model: str) -> list[str]:
    """The keys of a model's old scores. The version before stays scored, for a quick rollback."""
    kept = {f"{model}@{number}" for number in ledger.promotion_states[model].promoted[-2:]}
    scored_by = {record.version for record in ledger.scores.values()}
    old = {version for version in scored_by - kept if version.startswith(f"{model}@")}
    return [key for key, record in ledger.scores.items() if record.version in old] if old else []


def _totals_of_whole_batches(ledger: Ledger, job: ScoringJob) -> list[Row]:
    """Rows of the `totals` table, for those of the job's batches that have every part scored."""
    place = {"model": job.model.name, "version": job.version.number, "corpus": job.corpus.name}
    rows = []
    for batch in {view.batch.number: view.batch for view in job.views}.values():
        scored = [scores for part in batch.parts if (scores := ledger.scores_of(job.version, part))]
        if len(scored) == len(batch.parts):
            totals = DailyTotals(entry for scores in scored for entry in scores.daily_totals)
            rows += [place | {"batch": batch.number} | row for row in totals.rows()]
    return rows


def score_views(store: ProjectStore, job: ScoringJob) -> list[Scores]:
    """Duplicates are scored too, since one comes back when its original goes."""
    model, columns = store.model(job.version), job.model.serving_columns(job.corpus)
    # After a change of kind, the champion may not know the options that the project now gives.
    is_current_kind = job.version.kind == job.model.spec.kind
    options = job.model.options if is_current_kind else model.options_type()
    settings = job.model.score_identity(job.corpus)

    def score(batch: pa.RecordBatch) -> pa.RecordBatch:
        return operations.added_columns(model, batch, columns, options)

    def scored(view: View) -> tuple[pa.Table, DailyTotals]:
        table = read_table(store.objects, view.part.file)
        pieces = operations.pieces(model, as_models_read(table, view).to_batches())
        # Several parts are scored side by side. A lone one has the threads for its pieces.
        scored_pieces = parallel_map(score, pieces) if len(job.views) == 1 else map(score, pieces)
        scores = pa.Table.from_batches(scored_pieces)
        totals = DailyTotals()
        if {"log10_prob", "tokens", "perplexity"} <= set(scores.column_names):
            rows = held_out_range(job.version) if job.version.saw(view.batch.number) else EVERY_ROW
            unseen = chosen_rows(store.objects, view, table, rows)
            days = table[DAY].to_numpy()[unseen] if view.part.days else None
            totals.add(
                days, *(scores[name].to_numpy()[unseen] for name in ("log10_prob", "tokens"))
            )
        return with_positions(scores, view.part.id), totals

    def score_group(objects: Objects, views: list[View]) -> list[Scores]:
        tables, totals = zip(*map(scored, views), strict=True)
        keys = write_tables(objects, "scores", list(tables), [view.part.id for view in views])
        return [
            Scores(job.version.key, view.part.id, settings, key, its_totals.entries())
            for view, key, its_totals in zip(views, keys, totals, strict=True)
        ]

    with store.objects.in_background() as objects:
        groups = parallel_map(lambda views: score_group(objects, views), by_pack(job.views))
        return [record for records in groups for record in records]
