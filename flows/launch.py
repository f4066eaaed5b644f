"""`gramline run`: plans without Prefect, and starts it only if there is work."""

from contextvars import copy_context
from importlib import import_module

from gramline.core.errors import GramlineError, InputError
from gramline.core.progress import say
from gramline.flows.agenda import agenda
from gramline.flows.head_start import HeadStart, head_start
from gramline.flows.outcome import Outcome
from gramline.flows.server import await_final_states, prefect_server
from gramline.reports.health.reading import is_record_due, read_health
from gramline.storage.store.journal import interrupted_runs, note_prefect_untold
from gramline.storage.store.ledger import Ledger
from gramline.workspace.workspace import Workspace


def run_once(workspace: Workspace) -> Outcome:
    if idle := _idle_outcome(workspace):
        say("Nothing to do: everything is up to date.")
        idle.say_what_waits()
        return idle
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
        try:
            state = context.run(lambda: update(path, scheduled=False, return_state=True))
        except Exception:  # The server has gone. The flow's own errors are in its state.
            note_prefect_untold(workspace.store, early.run.id)
            raise
        result = state.result(raise_on_failure=False)
        outcome = result.outcome if isinstance(result, GramlineError) else result
        if not isinstance(outcome, Outcome):
            assert isinstance(result, BaseException)
            raise result
        if private:
            await_final_states(private, state.state_details.flow_run_id, outcome.tasks)
    outcome.say_what_waits()
    outcome.check()
    return outcome


def _idle_outcome(workspace: Workspace) -> Outcome | None:
    """None if there is work, or something to put on record."""
    try:
        with workspace.limited():
            if agenda(workspace, dry_run=False) or interrupted_runs(workspace.store):
                return None
    except InputError:
        if workspace.store.read() == Ledger():
            raise  # A first try with wrong settings leaves no store behind.
        return None  # The flow meets the same fault, and reports it.
    health = read_health(workspace.store, workspace.config)
    return None if is_record_due(health) else Outcome(health=health)


def _load() -> None:
    """Imports what nearly every run needs later. Prefect encodes a flow's arguments by FastAPI."""
    for module in ("gramline.flows.pipeline", "fastapi.encoders", "gramline.reports.page.html"):
        import_module(module)
