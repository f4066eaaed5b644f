"""Which failures in the `runs` table still stand."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from gramline.reports.health.findings import Finding, Remedy, Row

# Either flow tries these steps if they are due, so a run of either that has no such failure
# shows that it has passed.
_OF_EVERY_RUN = ["ingest", "announce", "report", "publish", "notify"]
_FEEDS = {
    "report": "The report is behind",
    "publish": "The PostgreSQL feed is behind",
    "notify": "The webhook has not been told",
    "announce": "The monitor's webhook has not been told",
}
_FILE = re.compile(r"(.+?)(?:, line \d|: | has )")  # A refusal starts with its file.


class LastRuns(NamedTuple):
    """The last step of the last run that came to its end, or None if there is none."""

    whole: Row | None
    of_any_flow: Row | None

    @classmethod
    def of(cls, runs: pa.Table) -> "LastRuns":
        runs = runs.select(["run", "flow", "status", "started", "seconds"])
        interrupted = runs["run"].filter(pc.equal(runs["status"], "interrupted"))
        is_finished = pc.invert(pc.is_in(runs["run"], interrupted.combine_chunks()))

        def last(*flows: str) -> Row | None:
            chosen = pc.and_(is_finished, pc.is_in(runs["flow"], pa.array(flows)))
            started = pc.if_else(chosen, runs["started"], None)
            latest = runs.filter(pc.equal(started, pc.max(started))).to_pylist()
            return latest[-1] if latest else None

        return cls(last("update"), last("update", "arrivals"))


def standing(runs: pa.Table, last: LastRuns) -> list[Row]:
    """The steps that failed, and that no later run has done or found to be needless."""

    def since(step: Row | None) -> Any:
        if step is None:
            return pa.repeat(True, len(runs))
        is_later = pc.greater(runs["started"], step["started"])
        return pc.or_(is_later, pc.equal(runs["run"], step["run"]))

    is_tried_on_arrival = pc.or_(
        pc.equal(runs["flow"], "arrivals"), pc.is_in(runs["step"], pa.array(_OF_EVERY_RUN))
    )
    is_current = pc.if_else(is_tried_on_arrival, since(last.of_any_flow), since(last.whole))
    failed = runs.filter(pc.and_(is_current, pc.not_equal(runs["status"], "done"))).to_pylist()

    def is_made_good(step: Row) -> bool:
        is_same = pc.and_(*(pc.equal(runs[name], step[name]) for name in ("step", "target")))
        is_later = pc.greater(runs["started"], step["started"])
        later = runs["status"].filter(pc.and_(is_same, is_later))
        return bool(pc.any(pc.equal(later, "done")).as_py())

    # Only a run of new files after the last whole one can have done a step again.
    return [step for step in failed if step["step"] in _OF_EVERY_RUN or not is_made_good(step)]


def failure_findings(steps: list[Row], run_command: str) -> Iterator[Finding]:
    for step in steps:
        name, target, kind = step["step"], step["target"], step["status"]
        message = (step["error"] or "").removeprefix(f"{name} {target}: ") or None
        place, when = f"{name}:{target}", "Once the cause has passed"
        if kind == "interrupted":
            place, when = step["flow"], "To finish its work"
            title = "A run was stopped before its end"
        elif name in _FEEDS:
            title = _FEEDS[name]
            kind = "behind" if kind == "failed" else kind
        elif kind == "failed":
            title = f"The {name} step failed for {target}"
        elif name == "ingest" and message == step["error"] and (file := _FILE.match(message or "")):
            place, title = f"{place}:{file[1]}", f"{file[1]} was refused by {target}"
            when = "Once you have mended or removed the file, or changed the setting"
        else:
            title = f"The {name} step refused its input for {target}"
            when = "Once the input or the setting is right"
        yield Finding(
            kind=kind,
            id=f"{kind}:{place}",
            title=title,
            message=message,
            since=step["started"].timestamp(),
            step=name,
            remedies=[Remedy(when, [run_command])],
        )
