"""`gramline run`: plans without Prefect, and starts it only if there is work."""

from contextvars import copy_context
from importlib import import_module

from gramline.core.errors import GramlineError
from gramline.core.progress import say
from gramline.flows.agenda import agenda
from gramline.flows.head_start import HeadStart, head_start
from gramline.flows.outcome import Outcome
from gramline.flows.server import await_final_states, prefect_server
from gramline.storage.store.journal import interrupted_runs
from gramline.workspace.workspace import Workspace


def run_once(workspace: Workspace) -> Outcome:
    with workspace.limited():
        if not agenda(workspace, dry_run=False) and not interrupted_runs(workspace.store):
            say("Nothing to do: everything is up to date.")
            if alerts := {alert.batch for alert in workspace.store.read().open_alerts()}:
                say(f"Batches that wait for your decision: {len(alerts)}. See `gramline status`.")
            return Outcome()
    workspace.check_conditions()
    early = HeadStart(workspace)
    with (
        early.run.journal.kept(),
        prefect_server(meanwhile=early.work_until, load=_load) as private,
    ):
        from gramline.flows.pipeline import update

        context = copy_context()
        context.run(head_start.set, early)
        path = str(workspace.config.path)
        state = context.run(lambda: update(path, scheduled=False, return_state=True))
        result = state.result(raise_on_failure=False)
        outcome = result.outcome if isinstance(result, GramlineError) else result
        if not isinstance(outcome, Outcome):
            assert isinstance(result, BaseException)
            raise result
        if private:
            await_final_states(private, state.state_details.flow_run_id, outcome.tasks)
    outcome.check()
    return outcome


def _load() -> None:
    """Imports what the end of nearly every run needs."""
    for module in ("gramline.flows.pipeline", "gramline.reports.page.html"):
        import_module(module)
