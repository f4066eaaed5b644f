"""Says when the settings that `serve` works by no longer load, which no run can then do."""

import math
import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from gramline.core.errors import GramlineError
from gramline.core.progress import say
from gramline.reports.health.failures import LOADING
from gramline.reports.health.reading import read_health
from gramline.reports.publishing import publish_unless_running
from gramline.storage.store.edits import with_rows
from gramline.storage.store.ledger import Change
from gramline.tasks.notify import Notify
from gramline.workspace.config import Config
from gramline.workspace.config_file import parse_config
from gramline.workspace.redaction import without_row_text
from gramline.workspace.store import ProjectStore
from gramline.workspace.workers import Workers
from gramline.workspace.workspace import Workspace

CHECK_SECONDS = 10.0
RETRY_SECONDS = 300.0


class SettingsCheck:
    """It goes by the last settings that loaded, for the store, the report and the webhook.

    They are kept in the file `last_good`, which outlives this process: one deployment may bring
    both new code, which ends the process, and wrong settings.
    """

    def __init__(self, path: Path, last_good: BinaryIO) -> None:
        self._path, self._last_good, self._due_at = path, last_good, -math.inf
        self._fault: str | None = None  # At the last look. It is empty if they loaded.
        self._told: str | None = None

    def check_if_due(self) -> None:
        if time.monotonic() < self._due_at:
            return
        self._due_at, fault = time.monotonic() + CHECK_SECONDS, self._look()
        # A file that is being edited or deployed is no news, so a fault must be seen twice.
        is_settled, self._fault = not fault or fault == self._fault, fault
        if is_settled and fault != self._told:
            try:
                self._last_good.seek(0)
                if content := self._last_good.read():
                    _tell(parse_config(self._path, content), fault)
                self._told = fault
            except (GramlineError, OSError) as error:
                say(f"The check of {self._path.name} could not be reported: {error}")
                self._due_at = time.monotonic() + RETRY_SECONDS

    def _look(self) -> str:
        try:
            content = self._path.read_bytes()
            Workspace(parse_config(self._path, content))
        except (GramlineError, OSError) as error:
            return without_row_text(str(error))
        with suppress(OSError):  # A full disk is no fault of the settings.
            self._last_good.seek(0)
            self._last_good.write(content)
            self._last_good.truncate()
        return ""


def _tell(config: Config, fault: str) -> None:
    store = ProjectStore(config.store_location)
    findings = read_health(store, config).findings
    on_record = next((finding.message for finding in findings if finding.step == LOADING), "")
    if not fault and not on_record:
        return
    if fault != on_record:
        _record(store, config, fault)
    try:
        step, ledger = Notify(store, config), store.read()
        for job in step.due(ledger) if config.top.report.webhook else ():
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
