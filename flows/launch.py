"""`gramline run`: plans without Prefect, and starts it only if there is work."""

from importlib import import_module

from gramline.core.errors import GramlineError, InputError
from gramline.core.progress import say
from gramline.flows.outcome import Outcome
from gramline.flows.server import await_final_states, prefect_server
from gramline.tasks.plan.agenda import Agenda
from gramline.workspace.checks import check_conditions
from gramline.workspace.workspace import Workspace


def run_once(workspace: Workspace) -> Outcome:
    with workspace.limited():
        agenda = Agenda(workspace, note_touched=True)
    if not agenda.due:
        if agenda.problems:
            raise InputError("\n".join(agenda.problems))
        say("Nothing to do: everything is up to date.")
        return Outcome()
    check_conditions(workspace)
    with prefect_server(meanwhile=_warm_up) as private:
        from gramline.flows.pipeline import update

        state = update(str(workspace.config.path), scheduled=False, return_state=True)
        result = state.result(raise_on_failure=False)
        outcome = result.outcome if isinstance(result, GramlineError) else result
        if private and isinstance(outcome, Outcome):
            await_final_states(private, state.state_details.flow_run_id, outcome.tasks)
    if isinstance(result, BaseException):
        raise result
    return result


def _warm_up() -> None:
    """Loads what nearly every run needs, while the server is starting on another core."""
    for module in ("gramline.flows.pipeline", "gramline.reports.page.html", "duckdb"):
        import_module(module)
