"""The process in which `serve` runs the `arrivals` flow, with everything imported already.

It takes `WarmArguments` as JSON. It ends when its standard input closes. It also ends when any
code that it has loaded changes or when it has grown, and `serve` then starts another.
"""

import gc
import math
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any
from uuid import UUID

import msgspec

from gramline.core.duck import close_idle_engines
from gramline.core.errors import GramlineError, InputError
from gramline.core.progress import say
from gramline.core.resident import resident, trim_allocators
from gramline.core.telemetry import without_telemetry
from gramline.flows.loaded_code import LoadedCode
from gramline.flows.pipeline import arrivals
from gramline.flows.run import cause_of
from gramline.flows.server import await_final_states
from gramline.flows.serving import FINISH_SECONDS, WarmArguments
from gramline.flows.settings_check import SettingsCheck
from gramline.flows.upkeep import Collector
from gramline.flows.watcher import Watcher
from gramline.storage.store.journal import note_prefect_untold
from gramline.workspace.intake.unfinished import never_quiet
from gramline.workspace.workspace import open_workspace

with without_telemetry():
    from prefect import get_client
    from prefect.context import SyncClientContext
    from prefect.exceptions import Abort, Pause
    from prefect.flow_engine import run_flow_sync
    from prefect.states import Pending

CODE_CHECK_SECONDS = 5.0
# A plug-in may keep something of every run, so the process is replaced once it has grown this much.
MOST_GROWTH_BYTES = 256 << 20
_NEEDED_LATER = ("duckdb", "gramline.reports.page.html", "prefect.artifacts")


class WarmProcess:
    def __init__(self, arguments: WarmArguments) -> None:
        self._arguments = arguments
        self._stopping = threading.Event()
        self._runs = 0
        self._code, self._code_checked_at = LoadedCode(arguments.started), -math.inf
        self._least_bytes = math.inf  # The least that the process has held after a run.
        self._last_run: tuple[UUID, int] | None = None  # Its id, and how many tasks it had.

    def work(self) -> None:
        arguments = self._arguments
        threading.Thread(target=self._stop_with_parent, daemon=True).start()
        if arguments.watch and not arguments.is_successor:
            say("Watching for new files. Stop with Ctrl-C.")
        watcher = Watcher(Path(arguments.project), arguments.quiet)
        collector = Collector(arguments.project)
        settings_check = SettingsCheck(
            Path(arguments.project), os.fdopen(arguments.last_good, "r+b", 0)
        )
        while not self._stopping.is_set():
            settings_check.check_if_due()
            is_due = arguments.watch and watcher.is_due()
            is_check_due = is_due or time.monotonic() - self._code_checked_at > CODE_CHECK_SECONDS
            if is_check_due and (changed := self._changed_code()):
                say(f"{changed} has changed, so the code is loaded again.")
                break
            if is_due:
                never_quiet.set(watcher.streams())
                watcher.note_run(self._run())
                self._runs += 1
                _free_memory()
                if self._has_grown():
                    say("The process for new files has grown, so a fresh one takes over.")
                    break
            collector.collect_if_due(self._runs)
            if not is_due:
                self._stopping.wait(watcher.seconds_to_next_look() if arguments.watch else 1)
        if arguments.private_url and self._last_run:
            await_final_states(arguments.private_url, *self._last_run)

    def _changed_code(self) -> str | None:
        self._code_checked_at = time.monotonic()
        return self._code.changed_file()

    def _has_grown(self) -> bool:
        held = resident().allocated
        self._least_bytes = min(self._least_bytes, held)
        return held > self._least_bytes + MOST_GROWTH_BYTES

    def _stop_with_parent(self) -> None:
        """Waits for standard input to close, and then ends the process by ever firmer means.

        A run in progress gets some seconds to finish, and then some to record that it was stopped.
        """
        while os.read(0, 1):
            pass
        self._stopping.set()
        time.sleep(FINISH_SECONDS)
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(FINISH_SECONDS)
        os._exit(1)

    def _run(self) -> bool:
        """Runs `arrivals`. False if it failed in a way that trying again may mend."""
        run = None
        try:
            with get_client(sync_client=True) as client:
                # It is Pending and not Scheduled, or the runner would start it too.
                run = client.create_flow_run_from_deployment(
                    self._arguments.deployment, state=Pending()
                )
            parameters = {"project": self._arguments.project, "quiet": self._arguments.quiet}
            state: Any = run_flow_sync(arrivals, run, parameters, return_type="state")
            result = state.result(raise_on_failure=False)
        except (Exception, Abort, Pause) as error:
            cause = cause_of(error) if isinstance(error, Exception) else "it was stopped in Prefect"
            say(f"The run for the new files did not end: {cause}")
            with suppress(GramlineError, OSError):
                if run:
                    note_prefect_untold(open_workspace(self._arguments.project).store, str(run.id))
            return False
        outcome = result.outcome if isinstance(result, GramlineError) else result
        self._last_run = run.id, getattr(outcome, "tasks", 0)
        cause = "\n".join(getattr(outcome, "errors", None) or [state.message or ""])
        say(f"New files: {state.name.lower()}. {cause}".strip())
        return bool(state.is_completed()) or isinstance(result, InputError)


def _free_memory() -> None:
    close_idle_engines()
    gc.collect()  # A run's models are in reference cycles, and would stay mapped.
    trim_allocators()


def main(arguments: str) -> None:
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    for module in _NEEDED_LATER:
        import_module(module)
    gc.freeze()  # Or each full collection would walk all that was imported, and delay a file.
    gc.set_threshold(100_000)  # Collect seldom, since a large ledger is slow to walk.
    with SyncClientContext():  # Every run shares this client, which takes long to make.
        WarmProcess(msgspec.json.decode(arguments, type=WarmArguments)).work()


if __name__ == "__main__":
    main(sys.argv[1])
