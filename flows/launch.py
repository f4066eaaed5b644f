"""`gramline run`: plans without Prefect, and starts it only if there is work."""

from importlib import import_module

from gramline.core.errors import GramlineError
from gramline.core.progress import say
from gramline.flows.agenda import agenda
from gramline.flows.outcome import Outcome
from gramline.flows.server import await_final_states, prefect_server
from gramline.workspace.workspace import Workspace


def run_once(workspace: Workspace) -> Outcome:
    with workspace.limited():
        if not agenda(workspace, dry_run=False):
            say("Nothing to do: everything is up to date.")
            if alerts := {alert.batch for alert in workspace.store.read().open_alerts()}:
                say(f"Batches that wait for your decision: {len(alerts)}. See `gramline status`.")
            return Outcome()
    workspace.check_conditions()
    with prefect_server(meanwhile=_warm_up) as private:
        from gramline.flows.pipeline import update

        state = update(str(workspace.config.path), scheduled=False, return_state=True)
        result = state.result(raise_on_failure=False)
        outcome = result.outcome if isinstance(result, GramlineError) else result
        if not isinstance(outcome, Outcome):
            assert isinstance(result, BaseException)
            raise result
        if private:
            await_final_states(private, state.state_details.flow_run_id, outcome.tasks)
    outcome.check()
    return outcome


def _warm_up() -> None:
    """Loads what nearly every run needs, while the server is starting on another core."""
    for module in ("gramline.flows.pipeline", "gramline.reports.page.html", "duckdb"):
        import_module(module)
