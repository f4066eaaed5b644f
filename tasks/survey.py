"""Finds real rows and distributions for the report, from a bounded sample of a corpus's parts."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from gramline.core.errors import InputError
from gramline.core.identity import identity
from gramline.storage.store.edits import with_rows
from gramline.storage.store.ledger import Change, Ledger
from gramline.tasks.step import Done, Step, rows_of, scores_of
from gramline.workspace.batches import masks_over
from gramline.workspace.items import ProjectCorpus, ProjectExport, ProjectModel
from gramline.workspace.readiness import Waiting, check_ready, check_scored
from gramline.workspace.survey.buckets import BucketSurvey
from gramline.workspace.survey.corpus import CorpusSurvey
from gramline.workspace.survey.export import ExportSurvey, is_selective
from gramline.workspace.workers import Workers
from gramline.workspace.workspace import Workspace

Surveyor = CorpusSurvey | ExportSurvey | BucketSurvey


class Subject(NamedTuple):
    """A corpus, with the exports that choose among its rows and the models that rank them."""

    name: str
    corpus: ProjectCorpus
    exports: list[ProjectExport]
    models: list[ProjectModel]


class SurveyJob(NamedTuple):
    key: str
    identity: str  # Empty if there is nothing to show, which clears the earlier rows.
    surveyor: Surveyor


class TakeSurvey(Step[Subject, list[SurveyJob]]):  # type: ignore[type-var]
    name = "survey"

    @staticmethod
    def targets(workspace: Workspace) -> Iterable[Subject]:
        ranking = [model for model in workspace.models.values() if model.spec.buckets]
        return [
            Subject(
                name,
                corpus,
                [export for export in workspace.exports.values() if export.corpus is corpus],
                [model for model in ranking if model.bucket_corpus is corpus],
            )
            for name, corpus in workspace.corpora.items()
        ]

    def reads(self) -> list[str]:
        _, corpus, exports, models = self.target
        if not (corpus.chain or corpus.similarity or models or any(map(is_selective, exports))):
            return []  # It seldom has anything to show, so a dry run does not announce it.
        scoring = [*models, *(model for export in exports for model in export.models)]
        return [rows_of(corpus), *map(scores_of, scoring)]

    def due(self, ledger: Ledger) -> Iterator[list[SurveyJob]]:
        """Whatever waits for an earlier step is passed over, since that step says so itself."""
        name, corpus, exports, models = self.target
        try:
            check_ready(ledger, corpus, corpus.views(ledger))
        except Waiting:
            return
        planners: dict[str, Callable[[], Surveyor]] = {name: partial(CorpusSurvey, ledger, corpus)}
        planners |= {f"exports.{e.name}": partial(_export_survey, ledger, e) for e in exports}
        planners |= {f"models.{m.name}": partial(BucketSurvey, ledger, m) for m in models}
        jobs, masks = [], masks_over(corpus.corpora, name)
        for subject, plan in planners.items():
            with suppress(Waiting):
                key, surveyor = f"survey:{subject}", plan()
                if wanted := surveyor.identity():
                    wanted = identity(wanted, masks, ledger.forget_requests)
                if ledger.done.get(key, "") != wanted:
                    jobs.append(SurveyJob(key, wanted, surveyor))
        if jobs:
            yield jobs

    def why(self, job: list[SurveyJob]) -> str:
        return "the rows that the report shows of it changed"

    def run(self, job: list[SurveyJob], snapshot: Ledger, workers: Workers) -> Done:
        objects = self.store.objects
        masks = masks_over(self.target.corpus.corpora, self.target.name)
        change = Change(Ledger(done={due.key: due.identity for due in job}))
        for _, wanted, surveyor in job:
            try:
                tables = surveyor.run(objects).tables(masks) if wanted else {}
            except InputError:
                if not isinstance(surveyor, ExportSurvey):
                    raise
                # The export's own step reports a condition that fails, and one finding is enough.
                tables = {}
            with_rows(objects, change, tables, _earlier_rows(surveyor.place))
        self.store.commit_work(snapshot, change)
        return Done()


def _export_survey(ledger: Ledger, export: ProjectExport) -> ExportSurvey:
    views = export.corpus.trusted_views(ledger)
    check_ready(ledger, export.corpus, views)
    if views:
        check_scored(ledger, export.models, export.corpus, views, with_buckets=True)
    return ExportSurvey(ledger, export)


def _earlier_rows(place: dict[str, str]) -> dict[str, list[dict[str, str | None]]]:
    """The patterns of the rows that a survey replaces."""
    if model := place.get("model"):
        return {table: [{"model": model}] for table in ("histograms", "buckets", "examples")}
    if export := place.get("export"):
        return {
            table: [{"export": export}] for table in ("thresholds", "distributions", "examples")
        }
    of_corpus: dict[str, str | None] = {"corpus": place["corpus"], "export": None}
    return {
        "thresholds": [of_corpus],
        "distributions": [of_corpus],
        "examples": [of_corpus | {"model": None}],
        "tallies": [{"corpus": place["corpus"]}],
    }
