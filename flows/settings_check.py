"""Says when the settings that `serve` works by no longer load, which no run can then do."""

import math
import time
import uuid
from pathlib import Path

from gramline.core.errors import GramlineError
from gramline.core.progress import say
from gramline.reports.health.reading import read_health
from gramline.reports.publishing import publish_unless_running
from gramline.storage.store.edits import with_rows
from gramline.storage.store.ledger import Change
from gramline.tasks.notify import Notify
from gramline.workspace.config import Config, load_config
from gramline.workspace.redaction import without_row_text
from gramline.workspace.store import ProjectStore
from gramline.workspace.workers import Workers
from gramline.workspace.workspace import Workspace

LOADING = "load"  # The step, in the `runs` table.
CHECK_SECONDS = 10.0
RETRY_SECONDS = 300.0


class SettingsCheck:
    """It goes by the last settings that loaded, for the store, the report and the webhook."""

    def __init__(self, path: Path) -> None:
        self._path, self._due_at = path, -math.inf
        self._good: Workspace | None = None
        self._fault: str | None = None  # At the last look. It is empty if they loaded.
        self._told: str | None = None

    def check_if_due(self) -> None:
        if time.monotonic() < self._due_at:
            return
        self._due_at = time.monotonic() + CHECK_SECONDS
        try:
            self._good, fault = Workspace(load_config(self._path)), ""
        except (GramlineError, OSError) as error:
            fault = without_row_text(str(error))
        # A file that is being edited or deployed is no news, so a fault must be seen twice.
        is_settled, self._fault = not fault or fault == self._fault, fault
        if self._good and is_settled and fault != self._told:
            try:
                self._tell(self._good, fault)
                self._told = fault
            except (GramlineError, OSError) as error:
                say(f"The check of {self._path.name} could not be reported: {error}")
                self._due_at = time.monotonic() + RETRY_SECONDS

    def _tell(self, workspace: Workspace, fault: str) -> None:
        config = workspace.config
        store = ProjectStore(workspace.store.objects.location)  # `gc` may have fenced the old one.
        findings = read_health(store, config).findings
        on_record = next((f.message for f in findings if f.step == LOADING), "")
        if not fault and not on_record:
            return
        if fault != on_record:
            _record(store, config, fault)
        try:
            for step in (Notify(store, target) for target in Notify.targets(workspace)):
                for job in step.due(ledger := store.read()):
                    step.run(job, ledger, Workers(store))
        finally:
            publish_unless_running(store, config)


def _record(store: ProjectStore, config: Config, fault: str) -> None:
    """Under a flow's name of its own, since it clears none of the failures that a run would."""
    row = {
        "run": str(uuid.uuid4()),
        "flow": "serve",
        "step": LOADING,
        "target": config.path.name,
        "status": "refused" if fault else "done",
        "started": time.time(),
        "seconds": 0.0,
        "error": fault or None,
    }
    store.commit(lambda ledger: with_rows(store.objects, Change(), {"runs": [row]}))
