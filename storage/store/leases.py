"""A lease tells `gc` on other machines that a run has files which are not committed yet.

It is only a courtesy. If a lease lapses, `gc` goes ahead, and `Store.commit` refuses the run.
"""

import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from gramline.core.errors import GramlineError
from gramline.core.progress import say
from gramline.storage.store.objects import Objects

LEASE_SECONDS = 120
_CLOCK = "leases/clock.txt"
_KEY_FILE = "lease"  # On this machine. It holds the key of the lease that was last taken here.


@contextmanager
def leased(objects: Objects) -> Iterator[None]:
    """Call it with this machine's lock held."""
    key, key_file = f"leases/{uuid.uuid4().hex}.txt", objects.home / _KEY_FILE
    if killed := _key_here(objects):
        objects.delete([killed])
    key_file.write_text(key)
    finished = threading.Event()

    def renew() -> None:
        while not finished.wait(LEASE_SECONDS / 6):
            with suppress(GramlineError):
                objects.put(key, b"running")

    objects.put(key, b"running")
    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        yield
    finally:
        finished.set()
        renewer.join()
        with suppress(GramlineError):
            objects.delete([key])
            key_file.unlink(missing_ok=True)


def _key_here(objects: Objects) -> str:
    """The lease of this machine's run, which may have been killed."""
    try:
        return (objects.home / _KEY_FILE).read_text()
    except FileNotFoundError:
        return ""


def await_leases(objects: Objects, wait: bool) -> bool:
    """Waits until every lease has ended or lapsed. Without `wait`, says whether they have."""
    if is_busy_elsewhere(objects):
        if not wait:
            return False
        say("Waiting for a run on another machine to finish.")
        while is_busy_elsewhere(objects):
            time.sleep(1)
    return True


def is_busy_elsewhere(objects: Objects) -> bool:
    """Whether another machine's lease is live. Only the server's clock has a say."""
    objects.put(_CLOCK, b"now")
    renewed = objects.times("leases")
    now = renewed.pop(_CLOCK)
    renewed.pop(_key_here(objects), None)
    lapsed = [key for key, moment in renewed.items() if now - moment >= LEASE_SECONDS]
    objects.delete(lapsed)
    return len(lapsed) < len(renewed)
