"""Measures a model's versions on the same rows, so that a chart of them shows what changed.

A version's own held-out rows would not do: a day of spam is easy to predict, and fills them too.
The rows stay the same for as long as they fairly stand for what the champion was trained on, so
most runs measure only the new version.
"""

import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from gramline.core.batches import Spool
from gramline.core.errors import InputError
from gramline.core.identity import identity
from gramline.core.progress import quantity
from gramline.evaluation.comparison import unfair_metrics
from gramline.models import operations
from gramline.storage.store.edits import with_rows
from gramline.storage.store.ledger import Change, Ledger, Version
from gramline.storage.store.views import View, ids_of, lack_duplicates, rows_in, spread_over
from gramline.tasks.step import Done, Step
from gramline.workspace.items import ProjectCorpus, ProjectModel
from gramline.workspace.readiness import fit_champion
from gramline.workspace.workers import Workers
from gramline.workspace.workspace import Workspace

MOST_ROWS = 2000
MOST_BYTES, MOST_VIEWS = 64 << 20, 100  # The rows are taken from at most so much of the corpus.
VERSIONS_MEASURED = 6  # When the rows change, this many are measured again.
# Rows are chosen anew once the batches that they came from are less than this share of the corpus.
LEAST_SHARE = 0.5


class Yardstick(msgspec.Struct):
    """Which rows a model's versions are measured on, and which versions have been."""

    first_batch: int = 0
    last_batch: int = 0
    identity: str = ""
    last_version: int = 0


class ComparisonJob(NamedTuple):
    champion: Version
    versions: list[Version]
    corpus: ProjectCorpus
    held_out: bool
    views: list[View]
    key: str
    yardstick: Yardstick
    is_new: bool  # Whether earlier measurements were on other rows.


class Compare(Step[ProjectModel, ComparisonJob]):
    name = "compare"
    on_arrival = False

    @staticmethod
    def targets(workspace: Workspace) -> Iterator[ProjectModel]:
        """Not `each_model`, so that no neighbouring step shares its stage and its failure."""
        return iter(workspace.models.values())

    def reads(self) -> list[str]:
        return []  # It only adds to the report, so a dry run does not announce it.

    def due(self, ledger: Ledger) -> Iterator[ComparisonJob]:
        model, champion = self.target, fit_champion(ledger, self.target.name)
        versions = [v for v in ledger.versions_of(model.name) if v.folder and not v.revoked]
        if champion is None or len(versions) < 2:
            return
        corpora = [(corpus, False) for corpus in model.evaluated_on]
        if model.corpus and not model.kind.holds_rows:
            corpora.insert(0, (model.corpus, True))
        for corpus, held_out in corpora:
            if job := self._job(ledger, champion, versions, corpus, held_out):
                yield job

    def _job(
        self,
        ledger: Ledger,
        champion: Version,
        versions: list[Version],
        corpus: ProjectCorpus,
        held_out: bool,
    ) -> ComparisonJob | None:
        """What is still to be measured on one corpus."""
        views = corpus.trusted_views(ledger)
        if held_out:
            views = [view for view in views if champion.saw(view.batch.number)]
        if not views or lack_duplicates(views):
            return None
        key = f"compared:{self.target.name}:{corpus.name}:{held_out}"
        known = msgspec.json.decode(ledger.done.get(key, "{}"), type=Yardstick)
        chosen = [v for v in views if known.first_batch <= v.batch.number <= known.last_batch]
        is_outgrown = rows_in(chosen) < LEAST_SHARE * rows_in(views)
        is_new = is_outgrown or known.identity != self._identity(champion, corpus, chosen)
        if is_new:
            chosen, wanted = views, versions[-VERSIONS_MEASURED:]
            if champion not in wanted:
                wanted.append(champion)
        else:
            wanted = [v for v in versions if v.number > known.last_version][-VERSIONS_MEASURED:]
        if not wanted:
            return None
        yardstick = Yardstick(
            first_batch=chosen[0].batch.number,
            last_batch=chosen[-1].batch.number,
            identity=self._identity(champion, corpus, chosen),
            last_version=versions[-1].number,
        )
        return ComparisonJob(
            champion=champion,
            versions=wanted,
            corpus=corpus,
            held_out=held_out,
            views=chosen,
            key=key,
            yardstick=yardstick,
            is_new=is_new,
        )

    def _identity(self, champion: Version, corpus: ProjectCorpus, views: list[View]) -> str:
        columns = self.target.serving_columns(corpus)
        return identity(ids_of(views), columns, champion.inputs.get("sides"), champion.test_share)

    def why(self, job: ComparisonJob) -> str:
        return f"its versions are not all measured on the same rows of {job.corpus.name}"

    def run(self, job: ComparisonJob, snapshot: Ledger, workers: Workers) -> Done:
        views = spread_over(job.views, MOST_BYTES)
        views = views[:: len(views) // MOST_VIEWS + 1]
        share = min(job.champion.test_share if job.held_out else 1, MOST_ROWS / rows_in(views))
        rows = Spool(self.store.rows(views, (1 - share, 1.0)))  # Held-out rows have the last keys.
        place = {"model": self.target.name, "corpus": job.corpus.name}
        place["split"] = "test" if job.held_out else "all"
        table: list[dict[str, Any]] = []
        for version in job.versions:
            has_same_split = version.inputs.get("sides") == job.champion.inputs.get("sides")
            is_unseen = has_same_split and version.test_share >= share
            if is_unseen or not job.held_out:
                with suppress(InputError):  # It may read columns that these rows lack.
                    table += [place | row for row in self._measured(job, version, rows)]
        change = Change(Ledger(done={job.key: msgspec.json.encode(job.yardstick).decode()}))
        earlier = place if job.is_new else place | {"version": [v.number for v in job.versions]}
        with_rows(self.store.objects, change, {"comparisons": table}, {"comparisons": [earlier]})
        self.store.commit_work(snapshot, change)
        return Done(summary=f"{quantity(len(job.versions), 'version')} on {job.corpus.name}")

    def _measured(self, job: ComparisonJob, version: Version, rows: Spool) -> list[dict[str, Any]]:
        """Its metrics, less those by which it cannot fairly be set beside the champion."""
        champion, model = self.store.model(job.champion), self.store.model(version)
        tally = operations.evaluate(model, rows, self.target.serving_columns(job.corpus))
        unfair = (
            {}
            if version == job.champion
            else unfair_metrics(champion, model, tally.measured, set())
        )
        return [
            estimate._asdict() | {"version": version.number, "measured": time.time()}
            for estimate in tally.estimates()
            if estimate.metric not in unfair
        ]
