"""One run of a flow: it walks the table of steps, and keeps the record of each."""

import os
import time
import traceback
from collections.abc import Sequence
from typing import Any

from gramline.core.errors import InputError
from gramline.core.progress import quantity, say
from gramline.core.telemetry import without_telemetry
from gramline.flows.cluster import Cluster
from gramline.flows.outcome import Outcome, state_name
from gramline.flows.prefect_tasks import LocalWork, cause_of, task_for, unwrapped
from gramline.flows.steps import AnyStep, stages
from gramline.storage.store.edits import with_rows
from gramline.storage.store.ledger import Change, Ledger
from gramline.tasks.report import Report
from gramline.tasks.step import EVERYTHING, Done
from gramline.workspace.readiness import Waiting
from gramline.workspace.workers import Workers
from gramline.workspace.workspace import Workspace

with without_telemetry():
    from prefect import State
    from prefect.states import Completed

MOST_ROUNDS = 4  # Of a stage, and of the whole table. Two are all that is ever expected.


class Run:
    def __init__(self, workspace: Workspace, flow: str, id: str, workers: Workers) -> None:
        self._workspace, self._store, self._workers = workspace, workspace.store, workers
        self._flow, self._id = flow, id
        self.outcome = Outcome()
        self._stored_steps = 0
        self._failed: set[tuple[str, str]] = set()
        self._waits: list[str] = []
        # For Prefect's graph: the last task to change each thing, and the tasks that none follows.
        self._changers: dict[str, State[Any]] = {}
        self._loose_ends: list[State[Any]] = []

    def walk(self, steps: Sequence[type[AnyStep]]) -> None:
        """An alert or a withdrawal changes what earlier steps must do, and starts a new round."""
        for _ in range(MOST_ROUNDS):
            self._waits, upsets = [], self._upsets()
            for stage in stages(self._workspace, steps):
                for _ in range(MOST_ROUNDS):
                    if not self._run_stage(stage):
                        break
            if self._upsets() == upsets:
                break
        for message in dict.fromkeys(self._waits):
            say(message)

    def _upsets(self) -> int:
        withdrawals = [d for d in self.outcome.decisions if d.action == "withdraw"]
        return len(self.outcome.alerts) + len(withdrawals)

    def _run_stage(self, stage: list[AnyStep]) -> bool:
        """Says whether the stage has more to do."""
        for step in stage:
            if (step.name, step.target_name) in self._failed:
                return False
            started, again = time.time(), False
            try:
                ledger = self._store.read()
                for job in step.due(ledger):
                    again |= self._run_job(step, job, ledger).again
                    started = time.time()
            except Waiting as reason:
                self._waits.append(f"{step.name} {step.target_name} waits: {reason}.")
                return False
            except Exception as error:
                self._record_failure(step, started, unwrapped(error))
                return False
            if again:
                return True
        return False

    def _run_job(self, step: AnyStep, job: Any, ledger: Ledger) -> Done:
        title, started, results = f"{step.name} {step.target_name}", time.time(), []

        def work() -> State[Any]:
            with self._workspace.limited():
                done = step.run(job, ledger, self._workers)
            results.append(done)
            if not isinstance(step, Report):
                self._announce(title, done, time.time() - started)
            return Completed(name=state_name(done.decisions, done.alerts))

        if isinstance(self._workers, Cluster):
            self._workers.step = step.name, title
        self.outcome.tasks += 1
        task, upstream = task_for(step.name, title), self._upstream(step)
        state = task(LocalWork(work), wait_for=upstream, return_state=True)
        if not state.is_completed():
            state.result()
        self._loose_ends.append(state)
        if changed := step.changes():
            self._changers[changed] = state
        done = results[-1]
        self.outcome.decisions += done.decisions
        self.outcome.alerts += done.alerts
        if not isinstance(step, Report):  # It could not hold its own row.
            self._record(step.name, step.target_name, started, "done", rows=done.rows)
        for refusal in done.refusals:
            self._record(step.name, step.target_name, time.time(), "refused", error=refusal)
            self._failed.add((step.name, step.target_name))
        return done

    def _upstream(self, step: AnyStep) -> list[Any]:
        reads = {*step.reads(), step.changes()}
        states = [state for name, state in self._changers.items() if name in reads]
        states += self._loose_ends if EVERYTHING in reads else []
        self._loose_ends = [end for end in self._loose_ends if not any(end is s for s in states)]
        return states

    def _announce(self, title: str, done: Done, seconds: float) -> None:
        details = ["" if done.rows is None else quantity(done.rows, "row"), done.summary]
        detail = ", ".join(filter(None, details))
        say(f"{title}{': ' * bool(detail)}{detail} ({seconds:.1f} s)")
        for alert in done.alerts:
            batch = self._store.read().batches[str(alert.batch)]
            say(
                f"ALERT on batch {batch.number} of {batch.corpus}, {batch.name}: {alert.summary}.\n"
                f"  It is in no export and no promoted model until you decide. If it is junk: "
                f"gramline discard {batch.corpus} --batch {batch.number}\n"
                f"  If it is fine: gramline acknowledge {batch.corpus} --batch {batch.number}"
            )

    def _record_failure(self, step: AnyStep, started: float, error: Any) -> None:
        self._failed.add((step.name, step.target_name))
        if os.environ.get("GRAMLINE_DEBUG"):
            traceback.print_exception(error)
        cause = cause_of(error)
        if step.name in ("rekey", "count", "train", "score") and 'no column "' in cause:
            cause += " To set aside a batch that does not belong, use `gramline discard`."
        status = "refused" if isinstance(error, InputError) else "failed"
        message = f"{step.name} {step.target_name}: {cause}"
        self._record(step.name, step.target_name, started, status, error=message)

    def note(self, finding: str) -> None:
        """Puts a run that has no other step on record."""
        self._record("plan", finding, time.time(), "done")

    def _record(
        self,
        step: str,
        target: str,
        started: float,
        status: str,
        rows: int | None = None,
        error: str | None = None,
    ) -> None:
        row = {
            "run": self._id,
            "flow": self._flow,
            "step": step,
            "target": target,
            "status": status,
        }
        timing = {"started": started, "seconds": time.time() - started}
        self.outcome.steps.append(row | timing | {"rows": rows, "error": error})

    def conclude(self, steps: Sequence[type[AnyStep]]) -> None:
        """Stores the run's record and reports it. A failure in that is stored and reported too."""
        for _ in range(2):
            failures = len(self._failed)
            if rows := self.outcome.steps[self._stored_steps :]:
                try:
                    change = with_rows(self._store.objects, Change(), {"runs": rows})
                    self._store.commit(lambda ledger, change=change: change)  # type: ignore[misc]
                except Exception as error:
                    self._record_failure(Report(self._store, self._workspace), time.time(), error)
                    return
            self._stored_steps = len(self.outcome.steps)
            self.walk(steps)
            if len(self._failed) == failures:
                return
