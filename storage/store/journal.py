"""What a run has done so far, kept so that one that is killed can still be put on record.

A run's journal is `running/KEY.json`, and it holds a file lock for as long as it lives. Whoever
finds a journal whose run has died moves its steps to the `runs` table, and leaves the run's id in
`interrupted/`, until a flow has told Prefect.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from gramline.core.errors import GramlineError
from gramline.core.files import remove
from gramline.core.identity import random_id
from gramline.storage.store.edits import Row, with_rows
from gramline.storage.store.leases import LEASE_SECONDS, is_busy_elsewhere
from gramline.storage.store.ledger import Change
from gramline.storage.store.store import Store

_EXPLANATION = "The run was stopped before it ended. The next run does what is left."


class _Entry(msgspec.Struct):
    written: float
    finished: list[Row]  # As in the `runs` table.
    current: Row  # What the run is doing.


class Journal:
    def __init__(self, store: Store) -> None:
        self._store, self._key = store, f"running/{random_id()}.json"

    @contextmanager
    def kept(self) -> Iterator[None]:
        """Goes around a run. If that is left by an exception, it is recorded as interrupted."""
        from filelock import FileLock

        lock = _lock_file(self._store, self._key)
        try:
            with FileLock(lock):
                yield
                self.close()
        except BaseException:
            record_interruptions(self._store)
            raise
        finally:
            remove(lock)

    def write(self, finished: list[Row], current: Row) -> None:
        """A store that cannot be written to fails the run's steps, which say so."""
        with suppress(OSError, GramlineError):
            entry = _Entry(time.time(), finished, current)
            self._store.objects.put(self._key, msgspec.json.encode(entry))

    def close(self) -> None:
        with suppress(OSError, GramlineError):
            self._store.objects.delete([self._key])


def record_interruptions(store: Store) -> None:
    """Puts the runs that have died on record. One who may only read the store leaves them."""
    with suppress(OSError, GramlineError):
        for key in _listed(store, "running"):
            _record_if_dead(store, key)


def interrupted_runs(store: Store) -> list[str]:
    """The ids of the interrupted runs that Prefect may still show as running."""
    return [Path(key).stem for key in _listed(store, "interrupted")]


def note_prefect_untold(store: Store, run: str) -> None:
    """For a run whose end Prefect may not have heard of."""
    store.objects.put(f"interrupted/{run}.json", b"{}")


def note_prefect_told(store: Store, run: str) -> None:
    store.objects.delete([f"interrupted/{run}.json"])


def _listed(store: Store, folder: str) -> list[str]:
    """Without drafts and locks, which are hidden."""
    try:
        return [key for key in store.objects.list(folder) if "/." not in key]
    except FileNotFoundError:  # A run replaced its journal while the folder was being listed.
        return []


def _lock_file(store: Store, key: str) -> Path:
    return store.objects.home / "running" / f".{Path(key).stem}.lock"


def _record_if_dead(store: Store, key: str) -> None:
    from filelock import FileLock, Timeout

    objects, lock = store.objects, _lock_file(store, key)
    is_of_other_machine = objects.is_remote and not lock.exists()
    if is_of_other_machine:
        entry = _read(store, key)
        if entry and time.time() - entry.written > LEASE_SECONDS and not is_busy_elsewhere(objects):
            _record(store, key, entry)
        return
    with suppress(Timeout), FileLock(lock, timeout=0):
        if entry := _read(store, key):
            _record(store, key, entry)
        remove(lock)


def _read(store: Store, key: str) -> _Entry | None:
    try:
        return msgspec.json.decode(store.objects.get(key) or b"", type=_Entry)
    except msgspec.DecodeError:  # It has gone, or is damaged and can tell nothing.
        store.objects.delete([key])
        return None


def _record(store: Store, key: str, entry: _Entry) -> None:
    """It replaces any rows that the run has already, so doing this twice does no harm."""
    run = entry.current["run"]
    last = entry.current | {"status": "interrupted", "seconds": None, "error": _EXPLANATION}
    rows, replaced = {"runs": [*entry.finished, last]}, {"runs": [{"run": run}]}
    store.commit(lambda ledger: with_rows(store.objects, Change(), rows, replaced))
    note_prefect_untold(store, run)
    store.objects.delete([key])
