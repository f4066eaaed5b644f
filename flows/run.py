"""One run of a flow: it walks the table of steps, and keeps the record of each.

It imports no Prefect, so its first jobs can be done while Prefect is still starting.
"""

import os
import time
import traceback
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, Protocol

from gramline.core.errors import GramlineError, InputError
from gramline.core.files import sweep_scratch
from gramline.core.progress import quantity, say
from gramline.flows.outcome import Outcome
from gramline.flows.steps import AnyStep, stages
from gramline.flows.turns import turn, with_guests, with_rows_of
from gramline.storage.store.edits import Row, with_rows
from gramline.storage.store.journal import Journal, record_interruptions
from gramline.storage.store.ledger import Change, Ledger
from gramline.storage.store.objects import Damaged
from gramline.storage.store.parts import release_packs
from gramline.storage.store.store import Conflict
from gramline.tasks.report import Report
from gramline.tasks.step import Done
from gramline.workspace.advice import for_project
from gramline.workspace.batches import masks_of
from gramline.workspace.readiness import Waiting
from gramline.workspace.redaction import without_row_text
from gramline.workspace.survey.quotes import masked
from gramline.workspace.workers import Workers
from gramline.workspace.workspace import Workspace

# How often a stage, or the whole table, is repeated at most. Twice is all that is ever expected.
MOST_ROUNDS = 4
_STEPS_THAT_READ_COLUMNS = ("rekey", "count", "train", "score")


class Tasks(Protocol):
    """Does a run's jobs, so that each is a task in Prefect."""

    def do(self, step: AnyStep, work: Callable[[], Done]) -> Done: ...


def title_of(step: AnyStep) -> str:
    """Such as "train quality". A step for the whole project has only its name."""
    return step.name if step.target_name == step.name else f"{step.name} {step.target_name}"


def cause_of(error: Exception) -> str:
    return str(error) if isinstance(error, GramlineError | OSError) else repr(error)


def is_transient(error: BaseException) -> bool:
    """Whether trying the job again could help."""
    return not isinstance(error, InputError | Conflict | Damaged)


class Run:
    def __init__(self, workspace: Workspace, flow: str, tasks: Tasks) -> None:
        self.workspace, self._store, self._flow = workspace, workspace.store, flow
        self.tasks, self.workers = tasks, Workers(workspace.store)
        self.outcome = Outcome()
        self.journal = Journal(workspace.store)
        self.id = str(uuid.uuid4())  # Until Prefect has given it one.
        self._training_began: Ledger | None = None
        self._stored_steps = 0  # How many of the outcome's steps are in the `runs` table.
        self._failed: set[tuple[str, str]] = set()  # Each step's name and target.
        self._waits: list[str] = []  # Why steps could not run in the latest round.
        self._said_waits: set[str] = set()

    def set_id(self, id: str) -> None:
        self.id = id
        for row in self.outcome.steps:
            row["run"] = id

    @contextmanager
    def in_turn(self) -> Iterator[bool]:
        """Waits for its turn, and tidies up after killed runs. Gives whether it is alone."""
        record_interruptions(self._store)
        self._write_journal()
        may_be_guest = self._flow == "arrivals"
        with self.workspace.limited(), turn(self._store, may_be_guest) as is_alone:
            sweep_scratch()
            try:
                yield is_alone
            finally:
                release_packs()  # The process may live on, as it does under `serve`.

    def walk(self, steps: Sequence[type[AnyStep]]) -> None:
        """Does every job of these steps that is due.

        An alert or a withdrawal changes what earlier steps must do, and so starts a new round.
        """
        for _ in range(MOST_ROUNDS):
            self._waits = []
            before = self._alerts_and_withdrawals()
            for stage in stages(self.workspace, steps):
                for _ in range(MOST_ROUNDS):
                    if not self._run_stage(stage):
                        break
            if self._alerts_and_withdrawals() == before:
                break
        for message in self._waits:
            if message not in self._said_waits:
                self._said_waits.add(message)
                say(message)

    def _alerts_and_withdrawals(self) -> int:
        actions = [decision.action for decision in self.outcome.decisions]
        return len(self.outcome.alerts) + actions.count("withdraw")

    def _run_stage(self, stage: list[AnyStep]) -> bool:
        """Says whether the stage has more to do."""
        for step in stage:
            if (step.name, step.target_name) in self._failed:
                return False
            started, again = time.time(), False
            try:
                ledger = self._ledger_for(step)
                for job in step.due(ledger):
                    again |= self._run_job(step, job, ledger).again
                    started = time.time()
            except Waiting as reason:
                self._waits.append(f"{title_of(step)} waits: {reason}.")
                return False
            except Exception as error:
                self._record_failure(step, started, error)
                return False
            if again:
                return True
        return False

    def _ledger_for(self, step: AnyStep) -> Ledger:
        """The latest ledger. But the steps from count to promote all see the same rows.

        Those are the steps during which a guest run may bring in new ones.
        """
        ledger = self._store.read()
        if step.on_arrival:
            self._training_began = None
            return ledger
        self._training_began = self._training_began or ledger
        return with_rows_of(self._training_began, ledger)

    def _run_job(self, step: AnyStep, job: Any, ledger: Ledger) -> Done:
        started = time.time()

        def work() -> Done:
            with self.workspace.limited():
                done = step.run(job, ledger, self.workers)
            if not isinstance(step, Report):
                self._say_done(title_of(step), done, time.time() - started)
            return done

        self.workers.step = step.name, title_of(step)
        self._write_journal(step.name, step.target_name)
        with nullcontext() if step.on_arrival else with_guests(self._store):
            done = self.tasks.do(step, work)
        self.outcome.decisions += done.decisions
        self.outcome.alerts += done.alerts
        if not isinstance(step, Report):  # Recording it would make the report due again.
            self._record(step.name, step.target_name, started, "done", rows=done.rows)
        for file, why in done.refusals.items():
            self._record(step.name, step.target_name, time.time(), "refused", error=why, file=file)
            self._failed.add((step.name, step.target_name))
        return done

    def _say_done(self, title: str, done: Done, seconds: float) -> None:
        details = ["" if done.rows is None else quantity(done.rows, "row"), done.summary]
        detail = ", ".join(filter(None, details))
        heading = f"{title}: {detail}" if detail else title
        say(f"{heading} ({seconds:.1f} s)")
        for alert in done.alerts:
            batch = self._store.read().batches[str(alert.batch)]
            say(f"ALERT on batch {batch.number} of {batch.corpus}, {batch.name}: {alert.summary}.")

    def _record_failure(self, step: AnyStep, started: float, error: Exception) -> None:
        self._failed.add((step.name, step.target_name))
        if os.environ.get("GRAMLINE_DEBUG"):
            traceback.print_exception(error)
        cause = cause_of(error)
        if step.name in _STEPS_THAT_READ_COLUMNS and 'no column "' in cause:
            cause += " To set aside a batch that does not belong, use `gramline discard`."
        status = "refused" if isinstance(error, InputError) else "failed"
        message = f"{title_of(step)}: {cause}"
        self._record(step.name, step.target_name, started, status, error=message)

    def note(self, remark: str) -> None:
        """Gives a run that did no step a row in the `runs` table."""
        self._record("plan", remark, time.time(), "done")

    def check_store(self) -> None:
        """Fails the run if a stored file is missing, though no step has needed it."""
        try:
            self._store.check_listing()
        except Damaged as error:
            self._record("plan", "store", time.time(), "failed", error=str(error))

    def _record(
        self,
        step: str,
        target: str,
        started: float,
        status: str,
        *,
        rows: int | None = None,
        error: str | None = None,
        file: str | None = None,
    ) -> None:
        error = error and for_project(error)
        if error and status == "refused":  # It may quote a row that no `mask` has seen.
            (error,) = masked([error], masks_of(self.workspace.config.corpora.values()))
        result = {
            "status": status,
            "seconds": time.time() - started,
            "rows": rows,
            "error": error,
            "file": file,
        }
        self.outcome.steps.append(self._row(step, target, started) | result)
        self._write_journal()

    def _row(self, step: str, target: str | None, started: float) -> Row:
        return {
            "run": self.id,
            "flow": self._flow,
            "step": step,
            "target": target,
            "started": started,
        }

    def _write_journal(self, step: str = "plan", target: str | None = None) -> None:
        """Notes the finished steps and the current one, in case the run is killed.

        `forget` does not erase rows from a journal, so the errors there quote none.
        """
        finished = [
            row | {"error": row["error"] and without_row_text(row["error"])}
            for row in self.outcome.steps
        ]
        self.journal.write(finished, self._row(step, target, time.time()))

    def conclude(self, steps: Sequence[type[AnyStep]]) -> None:
        """Stores the run's record and reports it. A failure in that is stored and reported too."""
        for _ in range(MOST_ROUNDS):
            failures = len(self._failed)
            if rows := self.outcome.steps[self._stored_steps :]:
                try:
                    self._store_steps(rows)
                except Exception as error:
                    self._record_failure(Report(self._store, self.workspace), time.time(), error)
                    return
            self._stored_steps = len(self.outcome.steps)
            self.walk(steps)
            if len(self._failed) == failures:
                return

    def _store_steps(self, rows: list[Row]) -> None:
        change = with_rows(self._store.objects, Change(), {"runs": rows})
        self._store.commit(lambda ledger: change)
