"""Everything that a run would do, and why."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from gramline.core.errors import InputError
from gramline.reports import publishing
from gramline.storage.store.ledger import Ledger
from gramline.tasks.plan import corpora, training, uses
from gramline.tasks.plan.exports import awaited, exporting
from gramline.workspace.config import as_list
from gramline.workspace.sql import models_named
from gramline.workspace.workspace import Workspace


class Due(NamedTuple):
    step: str
    target: str
    reason: str


class Agenda:
    """What is out of date now, and what will be once that is done.

    `problems` are faults in the input that planning alone finds. With `note_touched`, files that
    were only touched or renamed are recorded as such.
    """

    def __init__(self, workspace: Workspace, note_touched: bool = False) -> None:
        self._workspace = workspace
        self._ledger: Ledger = workspace.store.read()
        self.due: list[Due] = []
        self.problems: list[str] = []
        self._changing: set[str] = set()  # Corpora whose rows will change.
        self._retraining: set[str] = set()
        config = workspace.config
        for name in config.corpora:
            with self._planning(f"corpora.{name}"):
                self._plan_corpus(name, note_touched)
        for name in workspace.training_order:
            with self._planning(f"models.{name}"):
                self._plan_model(name)
        for name in config.monitors:
            self._plan_monitor(name)
        for name in config.models:
            self._plan_scores(name)
        for name in config.exports:
            with self._planning(f"exports.{name}"):
                self._plan_export(name)
        self._plan_reports()

    @contextmanager
    def _planning(self, place: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.problems.append(f"{place}: {error}")

    def _add(self, step: str, target: str, reason: str) -> None:
        self.due.append(Due(step, target, reason))

    def _plan_corpus(self, name: str, note_touched: bool) -> None:
        workspace, ledger, before = self._workspace, self._ledger, len(self.due)
        found = corpora.survey(workspace, ledger, name)
        if note_touched:
            corpora.note_touched(workspace, ledger, found)
        for arrival in found.arrivals:
            self._add("ingest", name, f"{arrival.file.name} {arrival.why}")
        for key in found.gone:
            self._add("drop", name, f"the rows of {ledger.sources[key].name} left the mirror")
        if corpora.to_rekey(workspace, ledger, name):
            self._add("rekey", name, "its columns or its kind of duplicate changed")
        repeats = len(self.due) > before and workspace.config.corpora[name].dedup != "none"
        if repeats or corpora.unmarked(workspace, ledger, name):
            self._add("deduplicate", name, "its rows or its window changed")
        if len(self.due) > before:
            self._changing.add(name)
        if corpora.entropy_identity(workspace, ledger, name):
            self._add("entropy", name, "its rows changed")

    def _plan_model(self, name: str) -> None:
        workspace, ledger, spec = self._workspace, self._ledger, self._workspace.config.models[name]
        reason = None
        if spec.corpus in self._changing:
            reason = f"the rows of {spec.corpus} change"
        elif used := self._retraining & set(workspace.used_models(name).values()):
            reason = f"{min(used)} may get a new version"
        elif (recipe := training.recipe_of(workspace, ledger, name)) is None:
            return
        elif (version := training.version_for(ledger, recipe)) is None:
            reason = training.why_train(ledger, recipe)
        else:
            jobs = training.measurings(workspace, ledger, recipe, version)
            for corpus in {job.corpus for job in jobs} | (
                self._changing & set(as_list(spec.evaluate_on))
            ):
                self._add(
                    "evaluate", name, f"{version.key} is not measured on {corpus} as it stands"
                )
            if training.question(workspace, ledger, version):
                self._add("promote", name, f"the gate has not decided on {version.key}")
                self._retraining.add(name)
            elif training.pictures_identity(ledger, name):
                self._add("draw", name, "the promoted version has no pictures")
        if reason:
            self._retraining.add(name)
            self._add("train", name, reason)
            self._add("evaluate", name, "it gets a new version")
            self._add("promote", name, "it gets a new version")

    def _plan_monitor(self, name: str) -> None:
        monitor = self._workspace.config.monitors[name]
        if monitor.corpus in self._changing or uses.unwatched(self._workspace, self._ledger, name):
            self._add("monitor", name, f"{monitor.corpus} has batches that it has not seen")

    def _plan_scores(self, name: str) -> None:
        workspace, ledger = self._workspace, self._ledger
        scoring = False
        for corpus in workspace.scored_corpora(name):
            if corpus in self._changing or uses.unscored(workspace, ledger, name, corpus):
                self._add("score", name, f"{corpus} has rows with no scores")
                scoring = True
            elif name in self._retraining:
                self._add("score", name, f"a new version would score {corpus} again")
        cuts = uses.cuts_identity(workspace, ledger, name)
        current = ledger.current(name)
        uncut = name in self._retraining or (
            scoring and not (current and current.key in ledger.cuts)
        )
        if workspace.config.models[name].buckets and (cuts or uncut):
            self._add("buckets", name, "its promoted version has no cuts with these settings")

    def _plan_export(self, name: str) -> None:
        config, export = self._workspace.config, self._workspace.config.exports[name]
        named = models_named(config, [*as_list(export.where), export.rank])
        rescoring = any(
            due.step in ("score", "buckets") and due.target in named for due in self.due
        )
        if export.corpus in self._changing or rescoring:
            self._add("export", name, "its rows or their scores change")
        elif job := exporting(self._workspace, self._ledger, name):
            files = len(job.files) + len(job.obsolete)
            self._add("export", name, f"{files} of its files are missing or out of date")
        elif model := awaited(self._workspace, self._ledger, name):
            raise InputError(
                f"It waits for {model} to have a promoted version. See `gramline status`."
            )

    def _plan_reports(self) -> None:
        workspace, ledger = self._workspace, self._ledger
        for key in uses.unsent(workspace, ledger):
            self._add("announce", ledger.watches[key].monitor, "an alert has not been sent")
        if self.due or publishing.report_due(workspace, ledger):
            self._add("report", "report", "its tables change")
        if workspace.config.top.report.postgres and (
            self.due or publishing.database_due(workspace, ledger)
        ):
            self._add("publish", "postgres", "the database is behind")
