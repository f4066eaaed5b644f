"""Watches a project's landing places, and says when the `arrivals` flow has something to take.

It polls, since change notices do not work on network disks or object stores.
"""

import math
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gramline.core.errors import GramlineError
from gramline.core.progress import say
from gramline.reports.health.failures import OF_EVERY_RUN
from gramline.reports.health.reading import read_health
from gramline.storage.landing import compare_listing
from gramline.storage.locations import is_url
from gramline.storage.readers import Source
from gramline.storage.store.journal import interrupted_runs, record_interruptions
from gramline.tasks.step import each_raw_corpus
from gramline.workspace.config import as_list
from gramline.workspace.config_file import load_config
from gramline.workspace.intake import unfinished
from gramline.workspace.intake.arrivals import inventory_of, landing_files
from gramline.workspace.workspace import Workspace, open_workspace

LOCAL_POLL_SECONDS = 0.25
REMOTE_POLL_SECONDS = 10.0
REMOTE_STORE_POLL_SECONDS = 0.5  # With local files. Each look at such a store is a request.
FAULT_POLL_SECONDS = 1.0
MOST_LISTING_SHARE = 0.2  # Of the time, however long a listing takes.
LEAST_STREAM_SECONDS = 1.0  # Between the batches of a file that never goes quiet.
RETRY_SECONDS = 300.0
REOPEN_SECONDS = 60.0  # The store may have been restored from a backup.

Name = tuple[str, str]  # Of a corpus, and of its file.


@dataclass
class _Change:
    """A file that differs from the store's record of it. Times are monotonic."""

    file: Source | None  # None if it has gone from a mirror.
    first: float  # When it first changed, since it was last offered to a run.
    last: float
    # How long it had been still when a run last had the chance to take it.
    offered_after: float = -math.inf


class Watcher:
    def __init__(self, path: Path, quiet: float) -> None:
        self._path, self._quiet = path, quiet
        self._workspace: Workspace | None = None
        self._opened = self._polled = -math.inf
        self._changes: dict[Name, _Change] = {}
        self._retry_at = math.inf
        self._complaint = ""
        self._unlisted: dict[str, str] = {}  # Why a corpus's files cannot be listed, by its name.
        self._next_poll = 0.0

    def is_due(self) -> bool:
        """Looks once. If it says yes, run the flow and then call `note_run`."""
        start, workspace = time.monotonic(), None
        try:
            workspace = self._current_workspace()
            self._look(workspace, start)
            is_due = self._has_work(workspace)
        except (GramlineError, OSError) as error:
            if is_new := self._complaint != str(error):
                say(str(error))
            self._complaint, self._workspace = str(error), None
            self._next_poll = time.monotonic() + FAULT_POLL_SECONDS
            return is_new and workspace is not None  # A run puts it on record.
        self._complaint, seconds_taken = "", time.monotonic() - start
        self._next_poll = start + max(_poll_seconds(workspace), seconds_taken / MOST_LISTING_SHARE)
        return is_due

    def _look(self, workspace: Workspace, now: float) -> None:
        before = self._changes
        differences, unlisted = _differences(workspace)
        self._note(differences, now)
        if unlisted != self._unlisted:  # A run puts the fault on record, or clears it.
            self._retry_at = min(self._retry_at, now + self._quiet)
        self._unlisted = unlisted
        if _any_left_untaken(workspace, self._quiet, before, self._changes):
            self._retry_at = 0.0  # A run clears the refusal of a file that has been removed.

    def seconds_to_next_look(self) -> float:
        """It looks at the very moment when a file has become quiet."""
        now = time.monotonic()
        ends = [change.last + self._quiet for change in self._changes.values()]
        return max(min([self._next_poll, *(end for end in ends if end > self._polled)]) - now, 0.01)

    def streams(self) -> set[str]:
        """The files that have been changing for longer than `quiet`."""
        span = max(self._quiet, LEAST_STREAM_SECONDS)
        return {name for (_, name), c in self._changes.items() if c.last - c.first >= span}

    def note_run(self, is_settled: bool) -> None:
        """What a run has left waits until it changes, unless the run's fault may pass."""
        streams = self.streams()
        for (_, name), change in self._changes.items():
            change.offered_after = self._seconds_still(change)
            if name in streams or change.offered_after >= self._quiet:
                change.first = change.last
        self._retry_at = math.inf if is_settled else time.monotonic() + RETRY_SECONDS

    def _current_workspace(self) -> Workspace:
        is_edited = self._workspace and load_config(self._path) != self._workspace.config
        if not self._workspace or is_edited or time.monotonic() - self._opened > REOPEN_SECONDS:
            if is_edited or (self._workspace is None and self._complaint):
                for change in self._changes.values():
                    change.offered_after = -math.inf  # A refused file may be welcome now.
            self._workspace = open_workspace(self._path, self._quiet)
            with suppress(GramlineError):  # A damaged report must not hold up new files.
                self._follow_up(self._workspace)
            self._opened = time.monotonic()
        return self._workspace

    def _follow_up(self, workspace: Workspace) -> None:
        """Plans a run for what scheduled runs, or those before `serve`, have left open."""
        store, is_first_look = workspace.store, self._opened == -math.inf
        record_interruptions(store)
        findings = read_health(store, workspace.config).findings
        has_failure = any(finding.step in OF_EVERY_RUN for finding in findings)
        if (is_first_look and has_failure) or interrupted_runs(store):
            self._retry_at = 0.0
        elif any(finding.kind == "behind" for finding in findings):
            self._retry_at = min(self._retry_at, time.monotonic() + RETRY_SECONDS)

    def _note(self, files: dict[Name, Source | None], now: float) -> None:
        known, self._changes = self._changes, {}
        for name, file in files.items():
            change = known.get(name)
            if change is None or change.file != file:
                # The file's own time says when between the two looks it changed.
                moment = time.monotonic() - (time.time() - file.modified) if file else now
                moment = min(max(moment, self._polled), time.monotonic())
                change = _Change(file, change.first if change else moment, moment)
            self._changes[name] = change
        self._polled = now

    def _seconds_still(self, change: _Change) -> float:
        """As of the last look. The run goes by the file's own time, so that must agree."""
        seconds = self._polled - change.last
        if change.file is None:
            return seconds
        return min(seconds, unfinished.seconds_still(change.file) - time.monotonic() + self._polled)

    def _has_work(self, workspace: Workspace) -> bool:
        """A file is offered when it is quiet, and once more in case it then looked cut off."""
        waits = self._quiet, self._quiet + unfinished.PATIENCE_SECONDS
        for change in self._changes.values():
            still = self._seconds_still(change)
            if any(change.offered_after < wait <= still for wait in waits):
                return True
        if self._polled >= self._retry_at:
            return True
        return bool(self.streams()) and self._streams_have_rows(workspace)

    def _streams_have_rows(self, workspace: Workspace) -> bool:
        """A long copy of a Parquet file has none, and is not worth a run every few seconds."""
        streams, ledger = self.streams(), workspace.store.read()
        token = unfinished.never_quiet.set(streams)
        try:
            for corpus in each_raw_corpus(workspace):
                with suppress(GramlineError):  # A run reports it when the file is quiet.
                    if any(a.file.name in streams for a in inventory_of(ledger, corpus).arrivals):
                        return True
        finally:
            unfinished.never_quiet.reset(token)
        for (_, name), change in self._changes.items():
            if name in streams:
                change.first = change.last
        return False


def _poll_seconds(workspace: Workspace) -> float:
    places = [p for corpus in workspace.config.corpora.values() for p in as_list(corpus.paths)]
    if any(map(is_url, places)):
        return REMOTE_POLL_SECONDS
    return REMOTE_STORE_POLL_SECONDS if workspace.store.objects.is_remote else LOCAL_POLL_SECONDS


def _any_left_untaken(
    workspace: Workspace, quiet: float, before: dict[Name, _Change], now: dict[Name, _Change]
) -> bool:
    """Whether a change that a run was offered has gone, though no run took it."""
    gone = {
        (*name, change.file and change.file.stamp)
        for name, change in before.items()
        if name not in now and change.offered_after >= quiet  # A stream is taken as it is by then.
    }
    records = workspace.store.read().sources.values() if gone else ()
    return bool(gone - {(record.corpus, record.name, record.stamp) for record in records})


def _differences(workspace: Workspace) -> tuple[dict[Name, Source | None], dict[str, str]]:
    """The files that differ from their records, and why any corpus cannot be listed."""
    ledger = workspace.store.read()
    differences: dict[Name, Source | None] = {}
    unlisted = {}
    for corpus in each_raw_corpus(workspace):
        try:
            files = landing_files(corpus)
        except (GramlineError, OSError) as error:
            unlisted[corpus.name] = str(error)  # It must not hold up the others.
            continue
        records = ledger.sources_of(corpus.name)
        changed, unclaimed = compare_listing(files, records, corpus.reading_identity)
        if corpus.settings.mirror:
            gone = (record.name for record in unclaimed.values() if not record.replaced)
            differences |= {(corpus.name, name): None for name in gone}
        differences |= {(corpus.name, file.name): file for file in changed}
    return differences, unlisted
