"""One run of a flow: it calls tasks, here or on a cluster, and keeps the record of each step."""

import os
import time
import traceback
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

from gramline.core.errors import GramlineError, InputError
from gramline.core.progress import say
from gramline.flows.outcome import Outcome
from gramline.storage.store.ledger import Ledger
from gramline.tasks.step import Task
from gramline.workspace.workspace import Workspace

if TYPE_CHECKING:
    from gramline.flows.cluster import Cluster

P = ParamSpec("P")
J = TypeVar("J")
R = TypeVar("R")


class Step:
    """A row of the `runs` table in the making."""

    def __init__(self, name: str, target: str) -> None:
        self.name, self.target = name, target
        self.rows: int | None = None
        self.summary = ""
        self.started = time.time()


class Run:
    def __init__(self, workspace: Workspace, flow: str, id: str, resources: ExitStack) -> None:
        self.workspace = workspace
        self.config = workspace.config
        self.outcome = Outcome()
        self._flow, self._id, self._resources = flow, id, resources
        self._recorded: BaseException | None = None

    @property
    def ledger(self) -> Ledger:
        return self.workspace.store.read()

    @cached_property
    def cluster(self) -> "Cluster | None":
        """It is reached, or started, by the first step that can use it."""
        if not self.config.top.cluster:
            return None
        from gramline.flows.cluster import connect

        return self._resources.enter_context(connect(self.workspace))

    @property
    def workers(self) -> int:
        return self.cluster.workers if self.cluster else 1

    def call(
        self, task: Task[Concatenate[Workspace, P], R], *arguments: P.args, **keywords: P.kwargs
    ) -> R:
        self.outcome.tasks += 1
        result: R = task(self.workspace, *arguments, **keywords)
        return result

    def spread(self, task: Task[Any, R], jobs: Iterable[J], here: bool = False) -> Iterator[R]:
        """The task's result for each job, in order: from the cluster, unless there is none."""
        jobs = list(jobs)
        if here or not jobs or self.cluster is None:
            return (self.call(task, job) for job in jobs)
        self.outcome.tasks += len(jobs)
        return self.cluster.map(task, jobs)

    @contextmanager
    def step(self, name: str, target: str) -> Iterator[Step]:
        step = Step(name, target)
        try:
            yield step
        except Exception as error:
            self._record_failure(step, error)
            raise
        seconds = self._record(step, "done")
        rows = "" if step.rows is None else f"{step.rows:,} row{'s' * (step.rows != 1)}"
        detail = ", ".join(filter(None, [rows, step.summary]))
        say(f"{name} {target}{': ' * bool(detail)}{detail} ({seconds:.1f} s)")

    @contextmanager
    def attempt(self, name: str, target: str) -> Iterator[None]:
        """A failure inside ends the block, and is recorded, but does not stop the run."""
        step = Step(name, target)
        try:
            yield
        except Exception as error:
            if error is not self._recorded:
                self._record_failure(step, error)

    def note(self, finding: str) -> None:
        """Puts a run that has no other step on record."""
        with self.step("plan", finding):
            pass

    def refuse(self, name: str, target: str, message: str) -> None:
        self._record(Step(name, target), "refused", message)

    def _record_failure(self, step: Step, error: Exception) -> None:
        self._recorded = error
        if os.environ.get("GRAMLINE_DEBUG"):
            traceback.print_exception(error)
        cause = str(error) if isinstance(error, GramlineError | OSError) else repr(error)
        if step.name in ("count", "train", "score") and 'no column "' in cause:
            cause += " To drop a file that does not belong, use `gramline forget --source`."
        status = "refused" if isinstance(error, InputError) else "failed"
        self._record(step, status, f"{step.name} {step.target}: {cause}")

    def _record(self, step: Step, status: str, error: str | None = None) -> float:
        seconds = time.time() - step.started
        self.outcome.steps.append(
            {
                "run": self._id,
                "flow": self._flow,
                "step": step.name,
                "target": step.target,
                "status": status,
                "started": step.started,
                "seconds": seconds,
                "rows": step.rows,
                "error": error,
            }
        )
        return seconds
