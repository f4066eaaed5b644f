"""The failures in the `runs` table that no later run has cleared, and their findings."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from gramline.reports.health.findings import Finding, Remedy, Row, command_in

# Both flows run these steps when they are due, so any later run clears a failure of one of them.
OF_EVERY_RUN = ["ingest", "announce", "report", "publish", "notify"]
LOADING = "load"  # `serve` records settings that no longer load as a failure of this step.
_FEED_TITLES = {
    "report": "The report is behind",
    "publish": "The PostgreSQL feed is behind",
    "notify": "The webhook has not been told",
    "announce": "The monitor's webhook has not been told",
}


class LastRun(NamedTuple):
    started: datetime
    ended: float  # In seconds since 1970.


class LastRuns(NamedTuple):
    """The last runs that were not interrupted. A run for new files may fall within a whole one."""

    whole: LastRun | None
    of_any_flow: LastRun | None

    @classmethod
    def of(cls, runs: pa.Table) -> "LastRuns":
        runs = runs.select(["run", "flow", "status", "started", "seconds"])
        interrupted = runs["run"].filter(pc.equal(runs["status"], "interrupted"))
        is_finished = pc.invert(pc.is_in(runs["run"], interrupted.combine_chunks()))

        def last(flow: str) -> LastRun | None:
            chosen = pc.and_(is_finished, pc.equal(runs["flow"], flow))
            started = pc.if_else(chosen, runs["started"], None)
            if not (latest := runs.filter(pc.equal(started, pc.max(started))).to_pylist()):
                return None
            step = latest[-1]
            starts = runs["started"].filter(pc.equal(runs["run"], step["run"]))
            ended = step["started"].timestamp() + (step["seconds"] or 0)
            return LastRun(pc.min(starts).as_py(), ended)

        whole = last("update")
        return cls(whole, max(filter(None, [whole, last("arrivals")]), default=None))


def open_failures(runs: pa.Table, last: LastRuns) -> list[Row]:
    """The steps that failed, and that no later run has done or found to be needless."""

    def was_done_later(step: Row) -> bool:
        is_same = pc.and_(*(pc.equal(runs[name], step[name]) for name in ("step", "target")))
        is_later = pc.greater(runs["started"], step["started"])
        later = runs["status"].filter(pc.and_(is_same, is_later))
        return bool(pc.any(pc.equal(later, "done")).as_py())

    def since(run: LastRun | None, steps: pa.Table) -> list[Row]:
        if run:
            steps = steps.filter(pc.greater_equal(steps["started"], run.started))
        return list(steps.to_pylist())

    failed = runs.filter(pc.not_equal(runs["status"], "done"))
    is_cleared_by_any_run = pc.or_(
        pc.equal(failed["flow"], "arrivals"),
        pc.and_(
            pc.is_in(failed["step"], pa.array(OF_EVERY_RUN)),
            pc.not_equal(failed["status"], "interrupted"),
        ),
    )
    steps = since(last.of_any_flow, failed.filter(is_cleared_by_any_run))
    # The others stand until the next whole run, unless a run for new files has done that very step.
    for step in since(last.whole, failed.filter(pc.invert(is_cleared_by_any_run))):
        if step["status"] == "interrupted" or not was_done_later(step):
            steps.append(step)
    return steps


def failure_findings(steps: list[Row], project: str) -> Iterator[Finding]:
    for step in steps:
        name, target, kind = step["step"], step["target"], step["status"]
        message = (step["error"] or "").removeprefix(f"{name} {target}: ") or None
        place, run = f"{name}:{target}", command_in(project, "run")
        remedy = Remedy("Once the cause has passed", [run])
        if kind == "interrupted":
            place, title = step["flow"], "A run was stopped before its end"
            remedy = Remedy("To finish its work", [run])
        elif name == LOADING:
            title = f"{target} cannot be loaded, so nothing runs"
            remedy = Remedy("To see the whole fault", [command_in(project, "status")])
        elif name in _FEED_TITLES:
            title = _FEED_TITLES[name]
            kind = "behind" if kind == "failed" else kind
        elif kind == "failed":
            title = f"The {name} step failed for {target}"
            if "gramline verify" in (message or ""):  # A stored file is damaged.
                repair = command_in(project, "verify", "--repair")
                remedy = Remedy("To rebuild what is damaged", [repair, run])
        elif file := step["file"]:
            place, title = f"{place}:{file}", f"{file} was refused by {target}"
            remedy = Remedy("Once it is mended or removed", [run])
        else:
            title = f"The {name} step refused its input for {target}"
            remedy = Remedy("Once the input or the setting is right", [run])
        yield Finding(
            kind=kind,
            id=f"{kind}:{place}",
            title=title,
            message=message,
            since=step["started"].timestamp(),
            step=name,
            remedies=[remedy],
        )
