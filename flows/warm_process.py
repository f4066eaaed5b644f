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

from gramline.core.errors import GramlineError, InputError
from gramline.core.progress import say
from gramline.core.resident import resident, trim_allocators
from gramline.core.telemetry import without_telemetry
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
# A new process takes over once this one holds so much more between runs than it did after its
# first, since libraries and plug-ins may keep something of every run.
MOST_GROWTH_BYTES = 256 << 20
_NEEDED_LATER = ("duckdb", "gramline.reports.page.html", "prefect.artifacts")


class WarmProcess:
    def __init__(self, arguments: WarmArguments) -> None:
        self._arguments = arguments
        self._stopping = threading.Event()
        self._runs = 0
        self._last_run: tuple[UUID, int] | None = None  # Its id, and how many tasks it had.

    def work(self) -> None:
        arguments = self._arguments
        code, code_checked = LoadedCode(arguments.started), -math.inf
        threading.Thread(target=self._follow_parent, daemon=True).start()
        if arguments.watch and not arguments.is_successor:
            say("Watching for new files. Stop with Ctrl-C.")
        watcher = Watcher(Path(arguments.project), arguments.quiet)
        collector = Collector(arguments.project)
        settings_check = SettingsCheck(
            Path(arguments.project), os.fdopen(arguments.last_good, "r+b", 0)
        )
        least_held = math.inf
        while not self._stopping.is_set():
            settings_check.check_if_due()
            is_due = arguments.watch and watcher.is_due()
            if is_due or time.monotonic() - code_checked > CODE_CHECK_SECONDS:
                code_checked = time.monotonic()
                if changed := code.changed_file():
                    say(f"{changed} has changed, so the code is loaded again.")
                    break
            if is_due:
                never_quiet.set(watcher.streams())
                watcher.note_run(self._run())
                self._runs += 1
                gc.collect()  # A run's models are in reference cycles, and would stay mapped.
                trim_allocators()
                least_held = min(least_held, held := resident().allocated)
                if held > least_held + MOST_GROWTH_BYTES:
                    say("The process for new files has grown, so a fresh one takes over.")
                    break
            collector.collect_if_due(self._runs)
            if not is_due:
                self._stopping.wait(watcher.seconds_to_next_look() if arguments.watch else 1)
        if arguments.private_url and self._last_run:
            await_final_states(arguments.private_url, *self._last_run)

    def _follow_parent(self) -> None:
        """A run gets some seconds to end, and then some to record that it did not."""
        while os.read(0, 1):
            pass
        self._stopping.set()
        time.sleep(FINISH_SECONDS)
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(FINISH_SECONDS)
        os._exit(1)

    def _run(self) -> bool:
        """Says whether the files are settled: taken, or refused for what they hold."""
        run = None
        try:
            with get_client(sync_client=True) as client:
                # As it is not Scheduled, the runner leaves it alone.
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


class LoadedCode:
    """The files of the modules that this process has imported since it `started`."""

    def __init__(self, started: float) -> None:
        self._started = started
        self._seen: dict[str, tuple[int, int, int]] = {}

    def changed_file(self) -> str | None:
        """One that has been edited or upgraded, if there is any."""
        for name, module in list(sys.modules.items()):
            file = getattr(module, "__dict__", {}).get("__file__")
            if isinstance(file, str) and name.partition(".")[0] not in sys.stdlib_module_names:
                with suppress(OSError):
                    if self._has_changed(file):
                        return file
        return None

    def _has_changed(self, file: str) -> bool:
        status = os.stat(file)  # noqa: PTH116
        version = status.st_ino, status.st_size, status.st_mtime_ns
        if file in self._seen:
            return self._seen[file] != version
        self._seen[file] = version
        # It may have changed since its import. This time also moves when an installer links to it.
        return self._started <= status.st_ctime <= time.time()


def main(arguments: str) -> None:
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    for module in _NEEDED_LATER:
        import_module(module)
    gc.freeze()  # Or each full collection would walk all that was imported, and delay a file.
    gc.set_threshold(100_000)  # As for commands. A large ledger makes each full collection slow.
    with SyncClientContext():  # Every run shares this client, which takes long to make.
        WarmProcess(msgspec.json.decode(arguments, type=WarmArguments)).work()


if __name__ == "__main__":
    main(sys.argv[1])
