"""Everything that a run would do, and why."""

from typing import NamedTuple

from gramline.core.errors import InputError
from gramline.flows.steps import STEPS, AnyStep, stages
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
    changing: set[str] = set()
    listed: set[tuple[str, int]] = set()  # A step may be in the table twice.
    problems: list[str] = []
    idle: list[AnyStep] = []
    for stage in list(stages(workspace, STEPS)):
        for step in stage:
            if (step.name, id(step.target)) in listed:
                continue
            try:
                if changed := next((name for name in step.reads() if name in changing), None):
                    reasons = [f"{changed} may change"]
                else:
                    reasons = [
                        line for job in step.due(ledger) for line in step.why(job).splitlines()
                    ]
            except (InputError, Waiting) as error:
                if isinstance(error, InputError | Stuck):
                    waits = " waits" if isinstance(error, Stuck) else ""
                    problems.append(f"{step.name} {step.target_name}{waits}: {error}")
                break
            due += [Due(step.name, step.target_name, reason) for reason in reasons]
            if reasons:
                listed.add((step.name, id(step.target)))
                changing.update(filter(None, [step.changes(), EVERYTHING]))
            else:
                idle.append(step)
    if not dry_run:
        for step in idle:
            step.note_idle(ledger)
    if not due:
        workspace.store.check_listing()
    if problems and not due:
        raise InputError("\n".join(problems))
    return due
