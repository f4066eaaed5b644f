"""What `serve` clears away by itself: the store's garbage, and old runs in a private server."""

import time
from typing import Any
from uuid import UUID

from gramline.commands.gc import collect
from gramline.core.errors import GramlineError
from gramline.core.progress import quantity, say
from gramline.workspace.workspace import open_workspace

# gc runs after so many seconds or runs. Each run leaves behind the report tables that it replaced.
GC_SECONDS = 3600.0
GC_RUNS = 500
BUSY_SECONDS = 60.0  # Until the next try, if a run is going on.
KEPT_RUNS = 1000  # Of each deployment.


class Collector:
    """Runs gc now and then, between runs."""

    def __init__(self, project: str) -> None:
        self._project = project
        self._due_at, self._due_after_runs = time.monotonic() + GC_SECONDS, GC_RUNS

    def collect_if_due(self, runs: int) -> None:
        if time.monotonic() >= self._due_at or runs >= self._due_after_runs:
            pause = GC_SECONDS if self._collect() else BUSY_SECONDS
            self._due_at, self._due_after_runs = time.monotonic() + pause, runs + GC_RUNS

    def _collect(self) -> bool:
        """False if a run is in the way. It does not wait, since new files would wait too."""
        try:
            workspace = open_workspace(self._project)
            with workspace.store.machine_lock(wait=False) as is_free:
                if not is_free:
                    return False
            with workspace.limited():
                freed = collect(workspace, wait=False, automatic=True)
            if freed.files:
                say(f"gc: freed {quantity(freed.files, 'file')}, {freed.bytes / 1e6:,.1f} MB.")
        except (GramlineError, OSError) as error:
            say(f"gc is put off for an hour: {error}")
        return True


async def delete_old_runs(client: Any, deployment: UUID) -> None:
    """Prefect's own vacuum goes by age alone, and a stream makes a run every few seconds."""
    from prefect.client.schemas import filters
    from prefect.client.schemas.objects import TERMINAL_STATES
    from prefect.client.schemas.sorting import FlowRunSort

    ended = filters.FlowRunFilterStateType(any_=list(TERMINAL_STATES))
    wanted = filters.FlowRunFilter(
        deployment_id=filters.FlowRunFilterDeploymentId(any_=[deployment]),
        state=filters.FlowRunFilterState(type=ended),
    )
    newest_first = FlowRunSort.EXPECTED_START_TIME_DESC
    while old := await client.read_flow_runs(
        flow_run_filter=wanted, sort=newest_first, offset=KEPT_RUNS, limit=100
    ):
        for run in old:
            await client.delete_flow_run(run.id)
