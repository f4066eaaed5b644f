"""The two flows. Call them from your own Prefect code, with the path of a `gramline.toml`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any, cast

from gramline.core.files import sweep_scratch
from gramline.core.progress import say
from gramline.core.telemetry import without_telemetry
from gramline.flows.artifacts import show_artifacts
from gramline.flows.cluster import Cluster
from gramline.flows.outcome import Outcome, state_name
from gramline.flows.prefect_tasks import logged
from gramline.flows.run import Run
from gramline.flows.steps import STEPS
from gramline.reports.publishing import database_due
from gramline.workspace.redaction import without_row_text
from gramline.workspace.workers import Workers
from gramline.workspace.workspace import open_workspace

with without_telemetry():
    from prefect import flow
    from prefect.runtime import flow_run
    from prefect.states import Completed


def _run_name() -> str:
    path = Path(flow_run.parameters["project"]).resolve()
    folder = path if path.is_dir() else path.parent
    return f"{str(flow_run.flow_name).removeprefix('gramline-')} {folder.name}"


_OPTIONS: dict[str, Any] = {"flow_run_name": _run_name, "persist_result": False}


@flow(name="gramline-update", **_OPTIONS)
def update(project: str, quiet: float = 0, scheduled: bool = True) -> Outcome:
    """Does whatever is out of date. Files must have been unchanged for `quiet` seconds.

    Nobody watches a `scheduled` run, so it is recorded even if it did nothing but refuse files.
    """
    return _run("update", project, quiet, scheduled)


@flow(name="gramline-arrivals", **_OPTIONS)
def arrivals(project: str, quiet: float = 0) -> Outcome:
    """Ingests, monitors, scores and exports new files, and trains nothing."""
    return _run("arrivals", project, quiet, scheduled=True)


def _run(name: str, project: str, quiet: float, scheduled: bool) -> Outcome:
    """Runs alone on the store, and ends with the report."""
    workspace = open_workspace(project, quiet)
    store, config = workspace.store, workspace.config
    steps = [step for step in STEPS if step.on_arrival or name == "update"]
    with logged(), workspace.limited(), store.exclusively(), ExitStack() as resources:
        sweep_scratch()
        before = store.read()
        workers = Cluster(store, config.top, resources) if config.top.cluster else Workers(store)
        run = Run(workspace, name, str(flow_run.id), workers)
        outcome = run.outcome
        run.walk([step for step in steps if not step.concludes])
        resources.close()
        outcome.tasks += workers.tasks if isinstance(workers, Cluster) else 0
        if not outcome.steps and database_due(config, store.read()):
            run.note("the database is behind")  # Being recorded clears the earlier failure.
        elif not outcome.steps and scheduled and name == "update":
            run.note("nothing to do")  # The record tells a quiet project from a dead scheduler.
        if scheduled or outcome.exit_status != 2 or store.read() is not before:
            run.conclude([step for step in steps if step.concludes])
            try:
                if outcome.steps:
                    show_artifacts(workspace, outcome.decisions)
            except Exception as error:
                say(f"Prefect did not take the run's artifacts: {error}")
        store.objects.trim_cache(set(store.read().files()))
    outcome.check(without_row_text)
    # Prefect gives the caller the state's data.
    return cast(
        Outcome, Completed(name=state_name(outcome.decisions, outcome.alerts), data=outcome)
    )
