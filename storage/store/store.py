"""The store: files that never change, and numbered manifests that say which of them count.

A commit creates the next manifest with put-if-absent, so readers see all of a step or none of it,
and racing writers each get their turn. The checkpoint only saves replaying the manifests.
"""

import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

import msgspec
import xxhash

from gramline.core.errors import GramlineError, InputError
from gramline.core.progress import say
from gramline.storage.store.ledger import Change, Ledger
from gramline.storage.store.objects import FolderObjects, Objects

FORMAT = 2  # Format 1 lacks some fields and tables, which have defaults.
CHECKPOINT = "checkpoint.json"
COMMITS_BETWEEN_CHECKPOINTS = 200
LEASE_SECONDS = 120
T = TypeVar("T")


class Conflict(GramlineError):
    """Another writer changed what a step was working on. Planning it again resolves that."""


class _Envelope(msgspec.Struct):
    format: int
    number: int
    writer: str
    checksum: str
    body: msgspec.Raw


class Store:
    """Opening and reading a store writes nothing, not even its folder."""

    def __init__(self, location: str) -> None:
        self.objects = _open_objects(location)
        self._lock = threading.RLock()
        self._ledger: Ledger | None = None
        self._number = 0
        self._checkpointed = 0

    def read(self) -> Ledger:
        """The ledger as of the latest commit."""
        with self._lock:
            opening = self._ledger is None
            ledger = self._ledger = self._ledger or self._read_checkpoint()
            while (content := self.objects.get(key := _manifest(self._number + 1))) is not None:
                ledger = self._ledger = self._decode(key, content, Change)[1].applied_to(ledger)
                self._number += 1
            # Manifests appear in order, so a later one without this one means that it was lost.
            later = opening and self.objects.get(_manifest(self._number + 2)) is not None
            if later and self.objects.get(key) is None:
                self._ledger, self._number = None, 0
                raise self._damaged(key, "it is missing")
            return ledger

    def commit(self, decide: Callable[[Ledger], Change | None]) -> Ledger:
        """Commits what `decide` makes of the latest ledger, asking again after a lost race."""
        with self._lock:
            while (change := decide(ledger := self.read())) is not None:
                key, content = _manifest(self._number + 1), _encode(self._number + 1, change)
                # A request that was retried can find that its own first try got through.
                if self.objects.create(key, content) or self.objects.get(key) == content:
                    ledger = self._ledger = change.applied_to(ledger)
                    self._number += 1
                    if self._number - self._checkpointed >= COMMITS_BETWEEN_CHECKPOINTS:
                        self.checkpoint()
                    break
            return ledger

    def checkpoint(self) -> None:
        with self._lock:
            if self._ledger is not None and self._number > self._checkpointed:
                self.objects.put(CHECKPOINT, _encode(self._number, self._ledger))
                self._checkpointed = self._number

    @contextmanager
    def exclusively(self, wait: bool = True) -> Iterator[bool]:
        """Waits for other runs on this machine, and tells other machines that one is going on.

        Commits are safe without this. It saves doing work twice, and holds `gc` off files that
        are written but not yet committed. Without `wait`, it gives False if a run is going on.
        """
        from filelock import FileLock, Timeout

        lock = FileLock(self.objects.home / ".lock")
        try:
            lock.acquire(timeout=0)
        except Timeout:
            if not wait:
                yield False
                return
            say("Waiting for another run on this store to finish.")
            lock.acquire()
        try:
            with self._lease():
                yield True
        finally:
            lock.release()

    def drop_erased_copies(self) -> None:
        """Clears this machine's cache of what `forget` or `gc` has let go on any machine."""
        if "://" not in self.objects.location or not self.objects.home.exists():
            return
        from filelock import FileLock, Timeout

        ledger, marker = self.read(), self.objects.home / "erasures"
        erasures = str(ledger.counters.get("forgets", 0) + ledger.counters.get("collections", 0))
        if not marker.exists() or marker.read_text() != erasures:
            # A run that holds the lock has files here that are not committed yet, and trims later.
            with suppress(Timeout), FileLock(self.objects.home / ".lock", timeout=0):
                self.objects.trim_cache(set(ledger.files()))
                marker.write_text(erasures)

    def busy_elsewhere(self) -> bool:
        """Whether another machine has lately renewed a lease. Call it inside `exclusively`."""
        others = self.objects.list("leases").keys() - {self._lease_key()}
        renewals = [float(self.objects.get(key) or 0) for key in others if "/." not in key]
        return any(time.time() - renewed < LEASE_SECONDS for renewed in renewals)

    def _lease_key(self) -> str:
        return "leases/" + xxhash.xxh3_64_hexdigest(f"{uuid.getnode()}{self.objects.home}".encode())

    @contextmanager
    def _lease(self) -> Iterator[None]:
        if "://" not in self.objects.location:
            yield
            return
        key, finished = self._lease_key(), threading.Event()

        def renew() -> None:
            while not finished.wait(LEASE_SECONDS / 6):
                with suppress(GramlineError):
                    self.objects.put(key, str(time.time()).encode())

        self.objects.put(key, str(time.time()).encode())
        renewer = threading.Thread(target=renew, daemon=True)
        renewer.start()
        try:
            yield
        finally:
            finished.set()
            renewer.join()
            with suppress(GramlineError):
                self.objects.delete([key])

    def _read_checkpoint(self) -> Ledger:
        if (content := self.objects.get(CHECKPOINT)) is not None:
            with suppress(_Damaged):
                self._number, ledger = self._decode(CHECKPOINT, content, Ledger)
                self._checkpointed = self._number
                return ledger
        return Ledger()

    def _decode(self, key: str, content: bytes, kind: type[T]) -> tuple[int, T]:
        try:
            envelope = msgspec.json.decode(content, type=_Envelope)
            if envelope.format > FORMAT:
                raise InputError(
                    f"{self.objects.location} is in store format {envelope.format}, and this "
                    f"Gramline reads up to format {FORMAT}. Upgrade Gramline."
                )
            if envelope.checksum != _checksum(envelope.number, bytes(envelope.body)):
                raise self._damaged(key, "its checksum does not match")
            if key not in (CHECKPOINT, _manifest(envelope.number)):
                raise self._damaged(key, f"it holds manifest {envelope.number}")
            return envelope.number, msgspec.json.decode(envelope.body, type=kind)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise self._damaged(key, str(error)) from None

    def _damaged(self, key: str, cause: str) -> GramlineError:
        return _Damaged(f"{self.objects.url(key)} is damaged: {cause}. Restore it from a backup.")


class _Damaged(GramlineError):
    pass


def _open_objects(location: str) -> Objects:
    if "://" not in location:
        return FolderObjects(location)
    from gramline.storage.store.remote_objects import RemoteObjects

    return RemoteObjects(location)


def _manifest(number: int) -> str:
    return f"manifests/{number:010}.json"


def _checksum(number: int, body: bytes) -> str:
    return xxhash.xxh3_64_hexdigest(body, number % 2**64)


def _encode(number: int, value: Change | Ledger) -> bytes:
    body = msgspec.json.encode(value)
    envelope = _Envelope(
        FORMAT, number, uuid.uuid4().hex, _checksum(number, body), msgspec.Raw(body)
    )
    return msgspec.json.encode(envelope)
