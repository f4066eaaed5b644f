"""`gramline serve`: a Prefect runner for the schedule, and a warm process for new files."""

import asyncio
import multiprocessing
import os
import re
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from functools import partial
from typing import Any
from uuid import UUID

import msgspec

from gramline.commands.gc import awaiting_replacement
from gramline.core import machine
from gramline.core.environment import with_variables
from gramline.core.errors import GramlineError
from gramline.core.identity import identity
from gramline.core.progress import TIMES, say
from gramline.flows.run import cause_of
from gramline.flows.schedule_check import check_schedule
from gramline.flows.server import prefect_environment, prefect_server
from gramline.flows.upkeep import delete_old_runs
from gramline.workspace.workspace import Workspace, open_workspace

FINISH_SECONDS = 5.0  # How long a run for new files may go on after `serve` is stopped.
DELETE_RUNS_SECONDS = 60.0
FORGET_POLL_SECONDS = 2.0
# The pause before a warm process is started again doubles each time that one dies.
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 1.0, 300.0
LEAST_QUIET = 0.01  # With 0, a run takes every file as it is, as `gramline run` does.


class WarmArguments(msgspec.Struct):
    """What a warm process is told."""

    project: str
    quiet: float
    watch: bool
    deployment: UUID
    private_url: str | None  # None if the server is the user's own.
    last_good: int  # The descriptor of a nameless file, for the last settings that loaded.
    started: float = 0.0
    is_successor: bool = False  # Whether it replaces an earlier warm process.


def serve(workspace: Workspace, port: int, host: str) -> None:
    with prefect_environment():
        check_schedule(workspace)
    workspace.check_conditions()
    on_sigterm = signal.getsignal(signal.SIGTERM)
    with with_variables({TIMES: "1"}):
        try:
            with suppress(KeyboardInterrupt), prefect_server(port, host=host) as private:
                _serve(workspace, private)
        finally:
            if on_sigterm is not None and threading.current_thread() is threading.main_thread():
                signal.signal(signal.SIGTERM, on_sigterm)  # The runner leaves its handler set.
        say("Stopped.")


def _serve(workspace: Workspace, private: str | None) -> None:
    from prefect.runner import Runner
    from prefect.schedules import Cron
    from prefect.types.entrypoint import EntrypointType

    from gramline.flows.past_runs import end_interrupted_runs
    from gramline.flows.pipeline import arrivals, update

    config, schedule = workspace.config, workspace.config.top.schedule
    folder = re.sub(r"[^\w.-]+", "-", config.path.parent.name)
    name = f"{folder}-{identity(str(config.path))[:6]}"
    project, quiet = str(config.path), max(schedule.quiet, LEAST_QUIET)
    common: dict[str, Any] = {
        "name": name,
        "parameters": {"project": project, "quiet": quiet},
        "entrypoint_type": EntrypointType.MODULE_PATH,
        "paused": False,
    }
    runner = Runner(name, query_seconds=1, prefetch_seconds=0, limit=1)
    cron = [Cron(schedule.cron, timezone=schedule.timezone)] if schedule.cron else []
    try:
        update_id: Any = runner.add_flow(update, schedules=cron, **common)
        arrivals_id: Any = runner.add_flow(arrivals, **common)
        end_interrupted_runs(workspace.store)
        if private:
            say(f"Prefect's UI is at {private.removesuffix('/api')}")
        if cron:
            say(f"Schedule: {schedule.cron} in {schedule.timezone}.")
        else:
            say("No cron schedule is set.")
        with tempfile.TemporaryFile() as last_good:
            arguments = WarmArguments(
                project=project,
                quiet=quiet,
                watch=schedule.watch,
                deployment=arrivals_id,
                private_url=private,
                last_good=last_good.fileno(),
            )
            duties = [
                partial(_keep_warm, arguments),
                partial(_update_after_forgetting, workspace, update_id),
                partial(_keep_deleting_old_runs, [update_id, arrivals_id] if private else []),
            ]
            asyncio.run(_run_until_stopped(runner, duties))
    except GramlineError:
        raise
    except Exception as error:
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        raise GramlineError(f"Prefect's runner stopped: {cause_of(error)}") from None


async def _run_until_stopped(
    runner: Any, duties: Sequence[Callable[[], Coroutine[Any, Any, None]]]
) -> None:
    """The runner returns on SIGTERM, and raises if it has lost its server."""
    earlier_children = set(multiprocessing.active_children())
    helpers = [asyncio.create_task(duty()) for duty in duties]
    try:
        await runner.start()
    finally:
        for helper in helpers:
            helper.cancel()
        for child in set(multiprocessing.active_children()) - earlier_children:
            child.kill()  # A scheduled run that the runner could not cancel.
        await asyncio.wait(helpers)


def _warm_environment() -> dict[str, str]:
    from prefect.settings import get_current_settings

    # Each run starts new threads, which glibc spreads over up to eight heaps for each core. Every
    # heap keeps some freed memory that `malloc_trim` cannot release, so there are to be few.
    few_heaps = {"MALLOC_ARENA_MAX": str(machine.cores())}
    prefect_settings = get_current_settings().to_environment_variables(exclude_unset=True)
    return few_heaps | dict(os.environ) | prefect_settings


async def _keep_warm(arguments: WarmArguments) -> None:
    """Starts a warm process, and another whenever it ends."""
    environment = _warm_environment()
    pause = FIRST_PAUSE_SECONDS
    while True:
        arguments.started = time.time()
        command = [sys.executable, "-P", "-m", "gramline.flows.warm_process"]
        process = await asyncio.create_subprocess_exec(
            *command,
            msgspec.json.encode(arguments),
            stdin=asyncio.subprocess.PIPE,
            env=environment,
            pass_fds=[arguments.last_good],
            start_new_session=True,  # So that Ctrl-C lets its run end.
        )
        assert process.stdin
        try:
            status = await process.wait()
        finally:
            process.stdin.close()
            await process.wait()
        arguments.is_successor = True
        if time.time() - arguments.started > LONGEST_PAUSE_SECONDS:
            pause = FIRST_PAUSE_SECONDS
        if status:
            cause = f"signal {-status}" if status < 0 else f"status {status}"
            say(f"The process for new files stopped ({cause}). Another starts in {pause:.0f} s.")
            await asyncio.sleep(pause)
            pause = min(2 * pause, LONGEST_PAUSE_SECONDS)


async def _update_after_forgetting(workspace: Workspace, update: UUID) -> None:
    """Only the `update` flow can replace a model, and its exports cannot wait for the schedule."""
    from httpx import HTTPError
    from prefect import get_client
    from prefect.exceptions import PrefectException

    handled_requests = 0
    while True:
        # The store or the server may be down, or the settings half edited. It tries again soon.
        with suppress(GramlineError, OSError, HTTPError, PrefectException):
            ledger = await asyncio.to_thread(workspace.store.read)
            if ledger.forget_requests != handled_requests:
                if awaiting_replacement(open_workspace(workspace.config.path), ledger):
                    async with get_client() as client:
                        await client.create_flow_run_from_deployment(update)
                    say("Rows were forgotten, so an update starts now.")
                handled_requests = ledger.forget_requests
        await asyncio.sleep(FORGET_POLL_SECONDS)


async def _keep_deleting_old_runs(deployments: list[UUID]) -> None:
    from prefect import get_client

    while deployments:
        await asyncio.sleep(DELETE_RUNS_SECONDS)
        with suppress(Exception):  # The server may be restarting. It tries again later.
            async with get_client() as client:
                for deployment in deployments:
                    await delete_old_runs(client, deployment)
