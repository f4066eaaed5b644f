"""`gramline serve`: deployments for the schedule and the landing folders, and a runner for them."""

import asyncio
import re
import threading
import time
from collections.abc import Iterator
from contextvars import copy_context
from typing import Any

from gramline.core.errors import GramlineError, InputError, unknown
from gramline.core.identity import identity
from gramline.core.progress import say
from gramline.flows.server import prefect_server
from gramline.storage.locations import is_url
from gramline.tasks.step import each_raw_corpus
from gramline.workspace.config import as_list, in_section, load_config
from gramline.workspace.intake.arrivals import landing_files
from gramline.workspace.workspace import Workspace, open_workspace

LOCAL_POLL_SECONDS = 0.5
REMOTE_POLL_SECONDS = 10.0
RETRY_SECONDS = 300.0


def serve(workspace: Workspace, port: int, host: str) -> None:
    config, schedule = workspace.config, workspace.config.top.schedule
    _check_schedule(workspace)
    workspace.check_conditions()
    with prefect_server(port, host=host) as private:
        from prefect.runner import Runner
        from prefect.schedules import Cron
        from prefect.types.entrypoint import EntrypointType

        from gramline.flows.pipeline import arrivals, update

        folder = re.sub(r"[^\w.-]+", "-", config.path.parent.name)
        name = f"{folder}-{identity(str(config.path))[:6]}"
        common: dict[str, Any] = {
            "name": name,
            "parameters": {"project": str(config.path), "quiet": schedule.quiet},
            "entrypoint_type": EntrypointType.MODULE_PATH,
            "paused": False,
        }
        runner = Runner(name, query_seconds=1, prefetch_seconds=0, limit=1)
        cron = [Cron(schedule.cron, timezone=schedule.timezone)] if schedule.cron else []
        runner.add_flow(update, schedules=cron, **common)
        landing = runner.add_flow(arrivals, **common)
        if private:
            say(f"Prefect's UI is at {private.removesuffix('/api')}")
        say(
            f"Schedule: {schedule.cron} in {schedule.timezone}."
            if cron
            else "No cron schedule is set."
        )
        if schedule.watch:
            say("Watching for new files. Stop with Ctrl-C.")
            watcher = (_trigger_on_arrivals, workspace, landing)
            threading.Thread(target=copy_context().run, args=watcher, daemon=True).start()
        asyncio.run(runner.start())


def _check_schedule(workspace: Workspace) -> None:
    from datetime import datetime
    from zoneinfo import ZoneInfo, available_timezones

    from cronsim import CronSim, CronSimError

    schedule = workspace.config.top.schedule
    with in_section(workspace.config.path, "schedule"):
        if schedule.timezone not in available_timezones():
            raise unknown("time zone", schedule.timezone, ["UTC", *sorted(available_timezones())])
        try:
            if schedule.cron and not schedule.cron.startswith("@"):
                CronSim(schedule.cron, datetime.now(ZoneInfo(schedule.timezone)))
        except CronSimError as error:
            raise InputError(
                f'cron is "{schedule.cron}": {error}. Write it like "0 2 * * *".'
            ) from None


def _trigger_on_arrivals(workspace: Workspace, deployment: Any) -> None:
    """Starts a run when files have changed and then stayed quiet, and waits for its end."""
    from prefect.deployments import run_deployment

    tried: set[tuple[str, ...]] = set()
    retry_at = float("inf")
    for changes in _quiet_changes(workspace):
        if changes - tried or (changes and time.monotonic() > retry_at):
            try:
                run: Any = run_deployment(deployment, poll_interval=0.5, as_subflow=False)
                say(f"New files: {run.state.name.lower()}. {run.state.message or ''}".strip())
                # A refused file waits until it changes. Any other fault may pass.
                settled = run.state.is_completed() or "InputError" in (run.state.message or "")
            except Exception as error:
                say(f"Could not start a run for the new files: {error}")
                settled = False
            tried, retry_at = changes, float("inf") if settled else time.monotonic() + RETRY_SECONDS


def _quiet_changes(workspace: Workspace) -> Iterator[set[tuple[str, ...]]]:
    """For ever: the files that differ from the store's records, and have been still for a while.

    It polls, since change notices do not work on network disks or object stores.
    """
    since: dict[tuple[str, ...], float] = {}
    complaint = ""
    while True:
        start, changes = time.monotonic(), set()
        try:
            if load_config(workspace.config.path) != workspace.config:
                workspace = open_workspace(workspace.config.path)
            changes, complaint = _changes(workspace), ""
        except (GramlineError, OSError) as error:
            if complaint != (complaint := str(error)):
                say(complaint)
        now = time.monotonic()
        since = {change: since.get(change, now) for change in changes}
        yield {
            change
            for change in changes
            if now - since[change] >= workspace.config.top.schedule.quiet
        }
        places = [p for corpus in workspace.config.corpora.values() for p in as_list(corpus.paths)]
        pause = REMOTE_POLL_SECONDS if any(map(is_url, places)) else LOCAL_POLL_SECONDS
        time.sleep(max(pause, 4 * (now - start)))


def _changes(workspace: Workspace) -> set[tuple[str, ...]]:
    records = [record for record in workspace.store.read().sources.values() if not record.replaced]
    changes: set[tuple[str, ...]] = set()
    for corpus in each_raw_corpus(workspace):
        name = corpus.name
        known = {(name, r.name, r.stamp, str(sum(r.sizes))) for r in records if r.corpus == name}
        files = landing_files(corpus)
        listed = {(name, file.name, file.stamp, str(file.size)) for file in files}
        known -= {(name, r.name, r.stamp, str(sum(r.sizes))) for r in records if r.reread}
        changes |= listed ^ known if corpus.settings.mirror else listed - known
    return changes
