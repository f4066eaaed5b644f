"""The store: files that never change, and numbered manifests that say which of them count.

A commit creates the next manifest with put-if-absent, so readers see all of a step or none of it,
and racing writers each get their turn. The checkpoint only saves replaying the manifests.

Two things are deleted, and each deletion is announced before it starts, so that a writer which was
paused for any length of time finds out. A *fence* is a commit that counts a collection of files:
work that began before it cannot be committed after it. A *base* declares old manifests void:
whoever reads or creates a manifest then looks for a base that covers it.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from time import sleep

from gramline.core.errors import GramlineError
from gramline.core.progress import say
from gramline.storage.store.checksums import MISSING, size_fault
from gramline.storage.store.leases import await_leases, leased
from gramline.storage.store.ledger import Change, Ledger
from gramline.storage.store.manifests import (
    CHECKPOINT,
    base_key,
    beyond_repair,
    combined,
    decode,
    encode,
    manifest_key,
    numbers_in,
)
from gramline.storage.store.objects import Damaged, FolderObjects, Objects

COMMITS_BETWEEN_CHECKPOINTS = 200
MANIFESTS_KEPT = 500  # Compaction leaves so many, and is due at twice as many.
BUSY_PAUSES = (0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.4)  # Seconds.
_FENCES = "collections"  # The name of the ledger's counter of fences.


class Conflict(GramlineError):
    """Another writer changed what a step was working on. Planning it again resolves that."""


class Store:
    """Opening and reading a store writes nothing, not even its folder."""

    def __init__(self, location: str) -> None:
        self.objects = _open_objects(location)
        self._lock = threading.RLock()
        self._ledger: Ledger | None = None
        self._number = 0
        self._checkpointed = 0  # The number of the checkpoint.
        self._checkpoint_bytes = 0
        self._replay_bytes = 0  # The cost of reading the manifests since then.
        self._fences: int | None = None  # How many there were when this writer's work began.
        self._is_running = False
        self._last_commit = b""  # This writer's last manifest.

    def resume(self, earlier: "Store") -> None:
        """Starts from what an earlier run in this process has read, which saves opening it again.

        That is only if the store still has that run's last manifest, and so was not put back.
        """
        if earlier.objects.get(manifest_key(earlier._number)) == earlier._last_commit:
            self.objects, self._last_commit = earlier.objects, earlier._last_commit
            self._ledger, self._number = earlier._ledger, earlier._number
            self._checkpointed, self._replay_bytes = earlier._checkpointed, earlier._replay_bytes
            self._checkpoint_bytes = earlier._checkpoint_bytes

    def read(self) -> Ledger:
        """The ledger as of the latest commit."""
        return self.numbered()[1]

    def numbered(self) -> tuple[int, Ledger]:
        """The number of the latest commit, and the ledger as of that."""
        with self._lock:
            while True:
                is_opening = self._ledger is None
                ledger, number = self._ledger or self._read_whole(), self._number
                changes, size = self._changes_after(number)
                if number >= self._last_void():
                    break
                self._ledger = None  # It has fallen behind a compaction.
            if changes:
                ledger = combined(changes).applied_to(ledger)
            if is_opening:
                self._check_last(number + len(changes))
            self._advance(ledger, len(changes), size)
            if self._fences is None:
                self._fences = ledger.counters.get(_FENCES, 0)
            return self._number, ledger

    def commit(self, decide: Callable[[Ledger], Change | None]) -> Ledger:
        """Commits what `decide` makes of the latest ledger, asking again after a lost race."""
        with self._lock:
            while (change := decide(ledger := self.read())) is not None:
                self._check_fence(ledger, change)
                content = encode(self._number + 1, change)
                if self._create_manifest(self._number + 1, content):
                    ledger = change.applied_to(ledger)
                    self._advance(ledger, 1, len(content))
                    self._last_commit = content
                    if self._number - self._checkpointed >= COMMITS_BETWEEN_CHECKPOINTS:
                        self.checkpoint()
                    break
            return ledger

    def _advance(self, ledger: Ledger, commits: int, size: int) -> None:
        self._ledger = ledger
        self._number += commits
        self._replay_bytes += size + commits * self.objects.request_bytes

    def _check_fence(self, ledger: Ledger, change: Change) -> None:
        is_fenced = ledger.counters.get(_FENCES, 0) != self._fences
        if is_fenced and (self._is_running or any(change.put.files())):
            raise Conflict(
                "This work lost its lease on the store, and `gramline gc` may have deleted its "
                "files. It was not committed, and the next run redoes it."
            )

    def _create_manifest(self, number: int, content: bytes) -> bool:
        """False if another writer has taken the number."""
        key = manifest_key(number)
        self.objects.check_writable()
        for pause in BUSY_PAUSES:
            # A request that was retried can find that its own first try got through.
            found = content if self.objects.create(key, content) else self.objects.get(key)
            if found == content and number <= self._last_void():
                self._ledger = None
                raise Conflict(
                    "The store moved on by hundreds of commits while this one was being made, so "
                    "it may not count. Try again."
                )
            if found is not None or number <= self._last_void():
                return found == content
            sleep(pause)  # The server has a rival's write of this key in hand.
        raise GramlineError(
            f"{self.objects.url(key)}: the server keeps answering 409 Conflict, but has no such "
            "object. Nothing was committed. Try again later."
        )

    def checkpoint(self) -> None:
        """Writes one if that at least halves the cost of opening the store.

        So a larger ledger is written less often, and the cost for each commit stays the same.
        """
        with self._lock:
            if self._ledger is not None and self._replay_bytes > self._checkpoint_bytes:
                with suppress(OSError, GramlineError):  # The commits stand without it.
                    self._put_checkpoint(encode(self._number, self._ledger))

    def _put_checkpoint(self, content: bytes) -> None:
        self.objects.put(CHECKPOINT, content)
        self._note_checkpoint(content)

    def _note_checkpoint(self, content: bytes) -> None:
        self._checkpointed, self._checkpoint_bytes = self._number, len(content)
        self._replay_bytes = 0

    def compact(self, wholly: bool = False) -> None:
        """Replaces old manifests by a base, if there are many. `wholly` replaces them all."""
        with self._lock:
            number, ledger = self.numbered()
            if not wholly and number - self._last_void() < 2 * MANIFESTS_KEPT:
                return
            # The latest manifests stay, so a writer who has just committed sees that it counts.
            self.write_base(number, ledger, number if wholly else number - MANIFESTS_KEPT)

    def write_base(self, number: int, ledger: Ledger, last_void: int) -> None:
        """Makes the ledger of commit `number` the base, which voids manifests up to `last_void`."""
        content, objects = encode(number, ledger), self.objects
        objects.put(base_key(last_void), content)
        self._put_checkpoint(content)  # Either copy is enough to open the store.
        objects.delete(base_key(n) for n in numbers_in(objects, "bases") if n < last_void)
        objects.delete(manifest_key(n) for n in numbers_in(objects, "manifests") if n <= last_void)

    @contextmanager
    def exclusively(self, wait: bool = True) -> Iterator[bool]:
        """Waits for other runs on this machine, and tells other machines that one is going on.

        Commits are safe without this. It saves doing work twice, and holds `gc` off files that
        are written but not yet committed. Without `wait`, it gives False if a run is going on.
        """
        with self.machine_lock(wait) as is_alone:
            if not is_alone:
                yield False
                return
            self.objects.check_writable()
            with leased(self.objects) if self.objects.is_remote else nullcontext():
                self._fences, self._is_running = self.read().counters.get(_FENCES, 0), True
                try:
                    yield True
                finally:
                    self._is_running = False

    @contextmanager
    def machine_lock(self, wait: bool = True) -> Iterator[bool]:
        """Takes turns with the other writers on this machine."""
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
            yield True
        finally:
            lock.release()

    def sweep(self, wait: bool = True) -> dict[str, int] | None:
        """Deletes the files that no record names, and gives their sizes. None if it must wait.

        It holds no lease, so that two machines which both sweep do not wait for each other.
        """

        def fence(ledger: Ledger) -> Change:
            return Change(Ledger(counters={_FENCES: ledger.counters.get(_FENCES, 0) + 1}))

        with self.machine_lock(wait) as is_alone:
            if not is_alone:
                return None
            listed, garbage = self.objects.units(), {}
            needed = set(self.read().files())
            if listed.keys() - needed:
                if self.objects.is_remote and not await_leases(self.objects, wait):
                    return None
                ledger = self.commit(fence)
                self._fences, needed = ledger.counters[_FENCES], set(ledger.files())
                garbage = {key: size for key, size in listed.items() if key not in needed}
                self.objects.delete(garbage)
            self.objects.trim_cache(needed)
            return garbage

    def check_listing(self) -> None:
        """Raises if a file that a record names is missing or has the wrong size. It opens none."""
        named, listed = set(self.read().files()), self.objects.units()
        faults = {key: fault for key in named if (fault := size_fault(key, listed.get(key)))}
        # `gc` may have freed some meanwhile, so the ledger is read again.
        if faults and (still_named := faults.keys() & self.read().files()):
            key = min(still_named)
            raise self.objects.damaged(key, faults[key])

    def history_faults(self) -> dict[str, str]:
        """What is wrong with the files that hold the ledger, among those that it can do without."""
        last_listed = max(numbers_in(self.objects, "manifests"), default=0)
        number, last_void, faults = self.numbered()[0], self._last_void(), {}
        if last_listed > number:
            raise beyond_repair(self.objects, manifest_key(number + 1), MISSING)
        kinds: dict[str, type] = {manifest_key(n + 1): Change for n in range(last_void, number)}
        kinds |= dict.fromkeys([CHECKPOINT, *([base_key(last_void)] if last_void else [])], Ledger)
        for key, kind in kinds.items():
            try:
                if (content := self.objects.get(key)) is not None:
                    decode(self.objects, key, content, kind)
                elif key != CHECKPOINT and last_void == self._last_void():
                    faults[key] = MISSING
            except Damaged:
                faults[key] = "it fails its checksum"
        return faults

    def drop_erased_copies(self) -> None:
        """Clears this machine's cache of what `forget` or `gc` has let go on any machine."""
        if not self.objects.is_remote or not self.objects.home.exists():
            return
        ledger, marker = self.read(), self.objects.home / "erasures"
        erasures = str(ledger.forget_requests + ledger.counters.get(_FENCES, 0))
        if not marker.exists() or marker.read_text() != erasures:
            # A run that holds the lock has files here that are not committed yet, and trims later.
            with self.machine_lock(wait=False) as is_alone:
                if is_alone:
                    self.objects.trim_cache(set(ledger.files()))
                    marker.write_text(erasures)

    def _last_void(self) -> int:
        """The number of the last manifest that is void."""
        return max(numbers_in(self.objects, "bases"), default=0)

    def _read_whole(self) -> Ledger:
        """The checkpoint if it will do, and else the base."""
        while True:
            last_void = self._last_void()
            with suppress(Damaged):
                if (ledger := self._read_ledger(CHECKPOINT)) and self._number >= last_void:
                    return ledger
            if not last_void:
                self._number = 0
                self._note_checkpoint(b"")
                return Ledger()
            base = base_key(last_void)
            if ledger := self._read_ledger(base):  # Or a later base has replaced it.
                if self._number < last_void:
                    raise beyond_repair(self.objects, base, "it holds an older ledger")
                return ledger
            if last_void == self._last_void():
                raise beyond_repair(self.objects, base, MISSING)

    def _read_ledger(self, key: str) -> Ledger | None:
        if (content := self.objects.get(key)) is None:
            return None
        self._number, ledger = decode(self.objects, key, content, Ledger)
        self._note_checkpoint(content)
        return ledger

    def _changes_after(self, number: int) -> tuple[list[Change], int]:
        """The commits after a number, and the bytes of their manifests."""
        changes: list[Change] = []
        size = 0
        while True:
            key = manifest_key(number + len(changes) + 1)
            if (content := self.objects.get(key)) is None:
                return changes, size
            changes.append(decode(self.objects, key, content, Change)[1])
            size += len(content)

    def _check_last(self, number: int) -> None:
        """Raises if there is a gap after this manifest. They appear in order, so one was lost."""
        if number:
            has_later = self.objects.get(manifest_key(number + 2)) is not None
        else:
            has_later = bool(numbers_in(self.objects, "manifests"))
        key = manifest_key(number + 1)
        if has_later and self.objects.get(key) is None and number >= self._last_void():
            raise beyond_repair(self.objects, key, MISSING)


def _open_objects(location: str) -> Objects:
    if "://" not in location:
        return FolderObjects(location)
    from gramline.storage.store.remote_objects import RemoteObjects

    return RemoteObjects(location)
