"""The jobs that `gramline run` does in the seconds that Prefect and its server take to start.

The flow then takes the run over, and gives Prefect these jobs as tasks, with their times and logs.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field

from gramline.core.progress import listener
from gramline.flows.run import Run, is_transient
from gramline.flows.steps import STEPS, AnyStep
from gramline.storage.store.journal import interrupted_runs
from gramline.tasks.announce import Announce
from gramline.tasks.step import Done
from gramline.workspace.workspace import Workspace


@dataclass
class EarlyJob:
    step: AnyStep
    started: float
    ended: float = 0.0
    messages: list[tuple[float, str]] = field(default_factory=list)  # Each with its time.
    result: Done | Exception = field(default_factory=Done)


class _HandOver(BaseException):
    """Ends the walk. A run would take an Exception for the failure of one step."""


class HeadStart:
    def __init__(self, workspace: Workspace) -> None:
        self.run = Run(workspace, "update", self)
        self.jobs: list[EarlyJob] = []
        self._is_ready: Callable[[], bool] = lambda: True

    def work_until(self, is_ready: Callable[[], bool]) -> None:
        self._is_ready = is_ready
        workspace = self.run.workspace
        # A cluster's work is all Prefect's tasks. After a kill, the flow first tells people.
        if not workspace.config.top.cluster and not interrupted_runs(workspace.store):
            with suppress(_HandOver), self.run.in_turn():
                self.run.walk([step for step in STEPS if not step.concludes])

    def do(self, step: AnyStep, work: Callable[[], Done]) -> Done:
        if self._is_ready() or isinstance(step, Announce):  # That one sends Prefect events.
            raise _HandOver
        job = EarlyJob(step, time.time())
        token = listener.set(lambda message: job.messages.append((time.time(), message)))
        try:
            job.result = work()
        except Exception as error:
            if is_transient(error):
                raise _HandOver from None  # Prefect is the one that tries a job again.
            job.result = error
        finally:
            listener.reset(token)
        job.ended = time.time()
        self.jobs.append(job)
        if isinstance(job.result, Exception):
            raise job.result
        return job.result


head_start: ContextVar[HeadStart | None] = ContextVar("head_start", default=None)
"""What the flow that is called next takes over."""
