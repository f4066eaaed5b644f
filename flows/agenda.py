"""Everything that a run would do, and why."""

from typing import NamedTuple

from gramline.core.errors import InputError
from gramline.flows.steps import STEPS, AnyStep, stages
from gramline.storage.store.ledger import Ledger
from gramline.tasks.step import EVERYTHING
from gramline.workspace.readiness import Stuck, Waiting
from gramline.workspace.workspace import Workspace


class Due(NamedTuple):
    step: str
    target: str
    reason: str


def agenda(workspace: Workspace, dry_run: bool) -> list[Due]:
    """What is out of date now, and what may be once that is done.

    If nothing can be done, it raises the faults that planning alone finds.
    """
    ledger = workspace.store.read()
    due: list[Due] = []
    changing: set[str] = set()  # What the steps that are due so far will change.
    listed: set[tuple[str, int]] = set()  # A step may be in the table twice.
    problems: list[str] = []
    idle: list[AnyStep] = []
    for stage in list(stages(workspace, STEPS)):
        for step in stage:
            if (step.name, id(step.target)) in listed:
                continue
            try:
                reasons = _reasons(step, ledger, changing)
            except Stuck as error:
                problems.append(f"{step.name} {step.target_name} waits: {error}")
                break
            except Waiting:
                break
            except InputError as error:
                problems.append(f"{step.name} {step.target_name}: {error}")
                break
            due += [Due(step.name, step.target_name, reason) for reason in reasons]
            if reasons:
                listed.add((step.name, id(step.target)))
                changing.add(EVERYTHING)
                if changed := step.changes():
                    changing.add(changed)
            else:
                idle.append(step)
    if not dry_run:
        for step in idle:
            step.note_idle(ledger)
    if not due:
        workspace.store.check_listing()
        if problems:
            raise InputError("\n".join(problems))
    return due


def _reasons(step: AnyStep, ledger: Ledger, changing: set[str]) -> list[str]:
    """Why a step is due, or may be once the steps before it have run. Empty if it is not."""
    for name in step.reads():
        if name in changing:
            return [f"{name} may change"]
    return [line for job in step.due(ledger) for line in step.why(job).splitlines()]
