"""The two flows. Call them from your own Prefect code, with the path of a `gramline.toml`."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, ParamSpec, cast
from uuid import UUID

from gramline.core.progress import say
from gramline.core.telemetry import without_telemetry
from gramline.flows.artifacts import show_artifacts
from gramline.flows.cluster import Cluster
from gramline.flows.head_start import head_start
from gramline.flows.outcome import Outcome
from gramline.flows.past_runs import end_interrupted_runs, show_early_jobs
from gramline.flows.prefect_tasks import PrefectTasks, logged
from gramline.flows.run import Run
from gramline.flows.steps import STEPS
from gramline.reports.health.reading import is_record_due, read_health
from gramline.reports.publishing import database_due
from gramline.storage.store.journal import interrupted_runs
from gramline.tasks.notify import Notify
from gramline.workspace.redaction import without_row_text
from gramline.workspace.store import ProjectStore
from gramline.workspace.workspace import open_workspace

with without_telemetry():
    from prefect import Flow
    from prefect.runtime import flow_run
    from prefect.states import Completed

P = ParamSpec("P")
# By project, the store of its last `arrivals` run. The next one starts from that ledger.
_open_stores: dict[str, ProjectStore] = {}


class _FlowWithoutTelemetry(Flow[P, Outcome]):
    """Prefect also reports that a flow has succeeded, after the flow's function has returned."""

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        with without_telemetry():
            return super().__call__(*arguments, **options)


def _flow(function: Callable[P, Outcome]) -> Flow[P, Outcome]:
    name = f"gramline-{function.__name__}"
    with without_telemetry():
        return _FlowWithoutTelemetry(function, name, flow_run_name=_run_name, persist_result=False)


def _run_name() -> str:
    path = Path(flow_run.parameters["project"]).resolve()
    folder = path if path.is_dir() else path.parent
    return f"{str(flow_run.flow_name).removeprefix('gramline-')} {folder.name}"


@_flow
def update(project: str, quiet: float = 0, scheduled: bool = True) -> Outcome:
    """Does whatever is out of date. Files must have been unchanged for `quiet` seconds.

    A `scheduled` run is always recorded, even if it finds nothing to do.
    """
    return _run("update", project, quiet, scheduled)


@_flow
def arrivals(project: str, quiet: float = 0) -> Outcome:
    """Ingests, monitors, scores and exports new files, and trains nothing."""
    return _run("arrivals", project, quiet, scheduled=True)


def _run(name: str, project: str, quiet: float, scheduled: bool) -> Outcome:
    tasks, early = PrefectTasks(), head_start.get()
    with logged(), without_telemetry(), ExitStack() as stack:
        if early:
            run, run.tasks = early.run, tasks
            show_early_jobs(early.jobs, UUID(flow_run.id), tasks)
        else:
            earlier = _open_stores.pop(project, None) if name == "arrivals" else None
            run = Run(open_workspace(project, quiet, earlier), name, tasks)
            stack.enter_context(run.journal.kept())
        run.set_id(str(flow_run.id))
        with run.in_turn() as is_alone:
            _walk_and_report(run, name, scheduled)
            store = run.workspace.store
            # A guest must not trim: its host has files in the cache that are not committed yet.
            if is_alone and store.objects.is_remote:
                store.objects.trim_cache(set(store.read().files()))
        run.journal.close()
    if name == "arrivals":
        _open_stores[project] = store
    outcome = run.outcome
    outcome.tasks += tasks.count
    outcome.check(without_row_text)
    # Prefect gives the caller the state's data.
    health = outcome.health
    return cast(Outcome, Completed(name=health.state, message=health.headline, data=outcome))


def _walk_and_report(run: Run, name: str, scheduled: bool) -> None:
    store, config, outcome = run.workspace.store, run.workspace.config, run.outcome
    steps = [step for step in STEPS if step.on_arrival or name == "update"]
    if interrupted_runs(store):
        # People hear of a killed run first. This run will clear that finding, or be killed too.
        run.walk([Notify])
    with ExitStack() as resources:
        if config.top.cluster:
            run.workers = Cluster(store, config.top, resources)
        run.walk([step for step in steps if not step.concludes])
    if isinstance(run.workers, Cluster):
        outcome.tasks += run.workers.tasks
    if name == "update" and (scheduled or not outcome.steps):
        run.check_store()
    if not outcome.steps:
        _record_idle_run(run, always=scheduled and name == "update")
    run.conclude([step for step in steps if step.concludes])
    outcome.health = read_health(store, config, outcome.steps)
    _tell_prefect(run)


def _record_idle_run(run: Run, always: bool) -> None:
    """A run that did no step goes into the `runs` table only where that tells something."""
    store, config = run.workspace.store, run.workspace.config
    if database_due(config, store.read()):
        run.note("the database is behind")  # A later run on record clears the earlier failure.
    elif always or is_record_due(read_health(store, config)):
        say("Nothing to do: everything is up to date.")
        run.note("nothing to do")  # The record tells a quiet project from a dead scheduler.


def _tell_prefect(run: Run) -> None:
    """The work is committed by now, so a fault of Prefect's does not fail the run."""
    try:
        if run.outcome.steps:
            show_artifacts(run.workspace, run.outcome.decisions)
    except Exception as error:
        say(f"Prefect did not take the run's artifacts: {error}")
    try:
        end_interrupted_runs(run.workspace.store)
    except Exception as error:
        say(f"Prefect could not be told of an interrupted run: {error}")
