"""Under `serve`, reports settings that no longer load. No run can, as none can start."""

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
    """It finds the store, the report and the webhook by the last settings that did load.

    They are kept in the file `last_good`, which outlives this process: one deployment may bring
    both new code, which ends the process, and wrong settings.
    """

    def __init__(self, path: Path, last_good: BinaryIO) -> None:
        self._path, self._last_good, self._due_at = path, last_good, -math.inf
        # A fault is an error's text, or "" if the settings load. None is for "not yet".
        self._last_fault: str | None = None
        self._reported_fault: str | None = None

    def check_if_due(self) -> None:
        if time.monotonic() < self._due_at:
            return
        self._due_at = time.monotonic() + CHECK_SECONDS
        fault = self._load()
        # The file may be half edited or half deployed, so a fault must be seen twice in a row.
        is_settled = not fault or fault == self._last_fault
        self._last_fault = fault
        if is_settled and fault != self._reported_fault:
            try:
                self._last_good.seek(0)
                if content := self._last_good.read():
                    _report(parse_config(self._path, content), fault)
                self._reported_fault = fault
            except (GramlineError, OSError) as error:
                say(f"The check of {self._path.name} could not be reported: {error}")
                self._due_at = time.monotonic() + RETRY_SECONDS

    def _load(self) -> str:
        """Gives the fault in the settings, or keeps them as the last good ones."""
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


def _report(config: Config, fault: str) -> None:
    store = ProjectStore(config.store_location)
    findings = read_health(store, config).findings
    on_record = next((finding.message for finding in findings if finding.step == LOADING), "")
    if not fault and not on_record:
        return
    if fault != on_record:
        _record(store, config, fault)
    try:
        if config.top.report.webhook:
            step, ledger = Notify(store, config), store.read()
            for job in step.due(ledger):
                step.run(job, ledger, Workers(store))
    finally:
        publish_unless_running(store, config)


def _record(store: ProjectStore, config: Config, fault: str) -> None:
    """Adds a row to `runs`. Its flow is "serve", so that it clears no failure of a real flow."""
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
