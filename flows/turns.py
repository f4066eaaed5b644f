"""Lets new files in while a run trains.

A run holds the store's lock from start to end. During a job that `arrivals` never does, it also
holds the lock `training`, and an `arrivals` run may then work beside it as its guest. Such runs
are as safe as runs on two machines. The host waits for its guest before it goes on.
"""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from msgspec.structs import replace

from gramline.core.progress import say
from gramline.storage.store.ledger import Ledger
from gramline.storage.store.store import Store
from gramline.tasks.promote import newly_set_aside

if TYPE_CHECKING:
    from filelock import BaseFileLock

POLL_SECONDS = 0.05
SILENT_SECONDS = 2.0  # After waiting so long, a run says that it waits.


def _lock(store: Store, name: str) -> "BaseFileLock":
    from filelock import FileLock

    return FileLock(store.objects.home / "turns" / name / ".lock")


@contextmanager
def turn(store: Store, may_be_guest: bool) -> Iterator[bool]:
    """Waits until the run may work. Gives whether it is alone, and not a guest."""
    started, has_spoken = time.monotonic(), False
    while True:
        with store.exclusively(wait=not may_be_guest) as is_alone:
            if is_alone:
                _await_guest(store)  # A guest may have outlived a host that was killed.
                yield True
                return
        with ExitStack() as stack:
            # It may go in if there is no other guest, and the host holds `training`.
            if _try_lock(stack, store, "guest") and not _try_lock(stack, store, "training"):
                yield False
                return
        if not has_spoken and time.monotonic() - started > SILENT_SECONDS:
            say("Waiting for another run on this store to finish.")
            has_spoken = True
        time.sleep(POLL_SECONDS)


def _try_lock(stack: ExitStack, store: Store, name: str) -> bool:
    from filelock import Timeout

    try:
        stack.enter_context(_lock(store, name).acquire(timeout=0))
    except Timeout:
        return False
    return True


@contextmanager
def with_guests(store: Store) -> Iterator[None]:
    """Lets guests in during the block, and then waits for the last. Ctrl-C does not wait."""
    try:
        with _lock(store, "training"):
            yield
    except Exception:
        _await_guest(store)
        raise
    _await_guest(store)


def _await_guest(store: Store) -> None:
    with _lock(store, "guest"):
        pass


def with_rows_of(earlier: Ledger, ledger: Ledger) -> Ledger:
    """The ledger without the rows that have arrived since `earlier`.

    A version is evaluated and promoted only if it has seen every row, which under a steady stream
    none would have. If rows were forgotten or set aside meanwhile, this is the whole ledger, so
    that those rows are never trained on.
    """
    has_forgotten = ledger.forget_requests != earlier.forget_requests
    if ledger.batches == earlier.batches or has_forgotten or newly_set_aside(earlier, ledger):
        return ledger
    cleaning = {key: state for key, state in earlier.done.items() if key.startswith("clean:")}
    return replace(
        ledger,
        batches=earlier.batches,
        cleaned=earlier.cleaned,
        duplicate_rows=earlier.duplicate_rows,
        monitor_results=earlier.monitor_results,
        done=ledger.done | cleaning,
    )
