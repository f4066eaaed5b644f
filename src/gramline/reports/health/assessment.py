"""The one function that says how a project stands."""

import time
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pyarrow as pa

from gramline.reports.health.decisions import PendingDecisions
from gramline.reports.health.failures import LastRuns, failure_findings, open_failures
from gramline.reports.health.findings import KINDS, Finding, Health, Remedy, command_in
from gramline.storage.store.ledger import Ledger
from gramline.workspace.config import FILE_NAME, Config, Schedule
from gramline.workspace.days import DAY_SECONDS

SCHEDULE_GRACE = DAY_SECONDS  # How long a scheduled run may take before it is overdue.
USUAL_STALE_SECONDS = 2 * DAY_SECONDS  # With no run, unless a schedule or a setting allows more.
# Schedules that run at least daily need no entry, since the usual time covers them.
_CRON_NAMES = {
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


def assess(ledger: Ledger, config: Config, runs: pa.Table) -> Health:
    """`runs` is the report table. No other file is read, since this runs on every arrival."""
    project = str(config.path.parent if config.path.name == FILE_NAME else config.path)
    run_command, last = command_in(project, "run"), LastRuns.of(runs)
    # With a schedule, runs for new files alone must not hide that the whole ones have stopped.
    sign_of_life = last.whole if config.top.schedule.cron and last.whole else last.of_any_flow
    last_run = sign_of_life.ended if sign_of_life else None
    stale_at = _stale_at(last_run, config) if last_run else None

    failed = open_failures(runs, last)
    findings = list(failure_findings(failed, project))
    if last_run or ledger.batches:
        # If a step failed for a model, that already says why the model is untrained.
        failed_targets = {step["target"] for step in failed}
        last_start = last.of_any_flow.started.timestamp() if last.of_any_flow else 0
        findings += [
            finding
            for finding in PendingDecisions(ledger, config, project).findings(last_start)
            if finding.kind != "untrained" or finding.model not in failed_targets
        ]
    if last_run and stale_at and time.time() > stale_at:
        findings.append(staleness(last_run, stale_at, run_command))
    distinct = {finding.id: finding for finding in findings}.values()
    gravest_first = list(KINDS)
    return Health(
        project=config.top.report.title or config.path.parent.name,
        path=project,
        findings=sorted(distinct, key=lambda finding: gravest_first.index(finding.kind)),
        last_run=last_run,
        stale_at=stale_at,
    )


def staleness(last_run: float, stale_at: float, run_command: str) -> Finding:
    day = datetime.fromtimestamp(last_run, UTC)
    return Finding(
        kind="stale",
        id="stale",
        title=f"Nothing has run since {day.day} {day:%b %Y}",
        detail="Check that `gramline serve`, or whatever starts the runs, is still going.",
        since=stale_at,
        remedies=[Remedy("To catch up now", [run_command])],
    )


def _stale_at(last_run: float, config: Config) -> float | None:
    days = config.top.report.stale_after
    if days is not None:
        return last_run + days * DAY_SECONDS if days else None
    next_run = _next_scheduled(config.top.schedule, last_run) or last_run
    return max(last_run + USUAL_STALE_SECONDS, next_run + SCHEDULE_GRACE)


def _next_scheduled(schedule: Schedule, after: float) -> float | None:
    if not schedule.cron:
        return None
    from cronsim import CronSim, CronSimError

    try:
        start = datetime.fromtimestamp(after, ZoneInfo(schedule.timezone))
        return next(CronSim(_CRON_NAMES.get(schedule.cron, schedule.cron), start)).timestamp()
    except (CronSimError, KeyError, ValueError, StopIteration):
        return None  # Such as `@daily`. `serve` says what is wrong with a schedule.
