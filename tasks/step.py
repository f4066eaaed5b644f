"""What a step is. `flows/steps.py` puts the steps in order, and a flow runs each job as a task.

Planning imports no Prefect and no DuckDB, so that a run with nothing to do is quick.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, ClassVar, Generic, Protocol, TypeVar

import msgspec

from gramline.storage.store.ledger import Decision, Ledger, MonitorResult
from gramline.workspace.items import ProjectCorpus, ProjectModel, ProjectMonitor
from gramline.workspace.store import ProjectStore
from gramline.workspace.workers import Workers
from gramline.workspace.workspace import Workspace


class Named(Protocol):
    name: str


T = TypeVar("T", bound=Named)
J = TypeVar("J")


class Done(msgspec.Struct):
    """What a job did."""

    rows: int | None = None
    summary: str = ""
    decisions: list[Decision] = []
    alerts: list[MonitorResult] = []
    refusals: dict[str, str] = {}  # Why each of some files was refused. The rest was done.
    again: bool = False  # Whether the steps for its target have more to do now.


class Step(ABC, Generic[T, J]):
    """One kind of work on one target, such as training one model. J is a job that is due."""

    name: ClassVar[str]
    on_arrival: ClassVar[bool] = True  # Whether it also runs when files land.
    concludes: ClassVar[bool] = False  # Whether it comes after the run's steps have been recorded.

    def __init__(self, store: ProjectStore, target: T) -> None:
        self.store, self.target = store, target

    @property
    def target_name(self) -> str:
        return self.target.name

    @staticmethod
    def level(target: Any) -> int | None:
        """The level of the project at which a target is worked on. None is the last level."""
        return getattr(target, "level", None)

    @staticmethod
    @abstractmethod
    def targets(workspace: Workspace) -> Iterable[T]:
        """What it works on. Neighbouring steps with the same function here make one stage."""

    @abstractmethod
    def reads(self) -> Iterable[str]:
        """What it depends on. With `changes`, this gives the dry run and Prefect's graph."""

    def changes(self) -> str | None:
        return None

    @abstractmethod
    def due(self, ledger: Ledger) -> Iterable[J]:
        """The jobs to do. It changes nothing, and may raise Waiting or InputError."""

    def note_idle(self, ledger: Ledger) -> None:
        """Called if nothing is due, except in a dry run. It may record what makes `due` quicker."""

    @abstractmethod
    def why(self, job: J) -> str:
        """Why a job is due. The dry run shows each line of this as a row."""

    @abstractmethod
    def run(self, job: J, snapshot: Ledger, workers: Workers) -> Done:
        """Does a job that was due as of `snapshot`. It must do no harm if it runs twice."""


EVERYTHING = "everything"  # What a step `reads` if it depends on all the steps before it.


def each_raw_corpus(workspace: Workspace) -> Iterable[ProjectCorpus]:
    """Each corpus that has files, as they are ingested."""
    return [corpus.raw for corpus in workspace.corpora.values() if not corpus.upstream]


def each_model(workspace: Workspace) -> Iterable[ProjectModel]:
    return workspace.models.values()


def each_monitor(workspace: Workspace) -> Iterable[ProjectMonitor]:
    return workspace.monitors.values()


def the_project(workspace: Workspace) -> Iterable[Workspace]:
    return [workspace]


# These name the things that steps read and change, in the words of the dry run.


def rows_of(corpus: ProjectCorpus) -> str:
    return f"the rows of {corpus.name}"


def versions_of(model: ProjectModel) -> str:
    return f"the versions of {model.name}"


def champion_of(model: str) -> str:
    return f"the promoted version of {model}"


def counts_of(model: ProjectModel) -> str:
    return f"the counts of {model.name}"


def metrics_of(model: ProjectModel) -> str:
    return f"the metrics of {model.name}"


def scores_of(model: ProjectModel) -> str:
    return f"the scores of {model.name}"


def inputs_of(model: ProjectModel) -> list[str]:
    """What a model's next version is made from."""
    used = [champion_of(name) for name in model.used_models.values() if "@" not in name]
    return [rows_of(model.corpus), *used] if model.corpus else used
