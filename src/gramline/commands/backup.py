"""Copies a store as of one commit, while runs and `gc` go on."""

from collections.abc import Collection
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

from gramline.core.errors import InputError
from gramline.core.progress import track
from gramline.core.threads import parallel_map
from gramline.storage.store.checksums import sealed_size, size_fault
from gramline.storage.store.ledger import Ledger
from gramline.storage.store.manifests import numbers_in
from gramline.storage.store.objects import Damaged, Objects
from gramline.storage.store.promotions import link_current
from gramline.storage.store.store import Store

MARKER = "backup.txt"
ROUNDS_BESIDE_RUNS = 4  # After so many are overtaken by `gc`, it makes runs and `gc` wait.


class Backup(NamedTuple):
    files: int
    copied: int  # The others were there already.


def back_up(store: Store, destination: Store) -> Backup:
    """The ledger goes last, so a backup that is cut short leaves the one before it whole."""
    source, target = store.objects, destination.objects
    _check_destination(store, destination)
    with destination.machine_lock():
        target.put(MARKER, b"`gramline backup` wrote this store, and may write over it.\n")
        there, whole, copied, rounds = target.units(), set[str](), 0, 0
        while True:
            rounds += 1
            with store.exclusively() if rounds > ROUNDS_BESIDE_RUNS else nullcontext():
                number, ledger = store.numbered()
                keys = sorted(set(ledger.files()) - whole)
                whole |= _whole_in(target, [key for key in keys if key in there], there)
                keys = [key for key in keys if key not in whole]
                faults = _copy(source, target, keys)
            whole |= set(keys) - faults.keys()
            copied += len(keys) - len(faults)
            if not faults:
                break
            # A file that is still named is damaged. The others have been freed by `gc` meanwhile.
            for key in sorted(faults.keys() & set(store.read().files())):
                raise source.damaged(key, faults[key])
        destination.write_base(number, ledger, number)
        _copy_reports(source, target)
        for model in ledger.promotion_states:
            link_current(target, ledger, model)
        needed = set(ledger.files())
        target.delete(target.units().keys() - needed)
    return Backup(len(needed), copied)


def _check_destination(store: Store, destination: Store) -> None:
    source, target = store.objects, destination.objects
    number, ledger = store.numbered()
    if ledger == Ledger():
        raise InputError(f"{source.location} holds nothing to back up. Use `gramline run`.")
    inner, outer = (
        f"{o.location.rstrip('/') if o.is_remote else Path(o.location).resolve()}/"
        for o in (target, source)
    )
    if inner.startswith(outer):
        raise InputError(f"{target.location} is in the store itself. Name a place outside it.")
    remedy = "Name a new or empty place."
    if not target.is_remote and target.home.is_file():
        raise InputError(f"{target.location} is a file, but a backup is a folder. {remedy}")
    if target.get(MARKER) is None:
        if others := sorted(target.list("").keys() - {".lock", "put-if-absent.txt"}):
            raise InputError(f'{target.location} has "{others[0]}", and is no backup. {remedy}')
        return
    if numbers_in(target, "manifests"):
        raise InputError(f"{target.location} has been used as a store since its backup. {remedy}")
    try:
        earlier, old = destination.numbered()
    except Damaged:
        earlier, old = max(numbers_in(target, "bases"), default=0), Ledger()
    # A store that was lost and begun again must not wipe out the backup of the old one.
    first = next(iter(old.batches.items()), None)
    batch = first and ledger.batches.get(first[0])
    if earlier > number or (first and not (batch and batch.ingested == first[1].ingested)):
        raise InputError(f"{target.location} is a backup of another or a later store. {remedy}")


def _whole_in(target: Objects, keys: list[str], sizes: dict[str, int]) -> set[str]:
    """An object store checks its own bytes, and fetching them all again would cost too much."""

    def is_whole(key: str) -> bool:
        if target.is_remote and sealed_size(key) is not None:
            return not size_fault(key, sizes[key])
        with target.original(key) as path:
            return not target.fault_in(key, path)

    return {key for key, kept in zip(keys, parallel_map(is_whole, keys), strict=True) if kept}


def _copy(source: Objects, target: Objects, keys: Collection[str]) -> dict[str, str]:
    """Gives what was wrong with each file that could not be copied."""

    def copy(key: str) -> str | None:
        with source.original(key) as path:
            if fault := source.fault_in(key, path):
                return fault
            try:
                target.copy_in(key, path)
            except OSError:
                if not source.fault_in(key, path):
                    raise
            return source.fault_in(key, path)  # A folder may have been deleted as it was read.

    results = track(parallel_map(copy, keys), "Copying", lambda fault: 1, "file")
    return {key: fault for key, fault in zip(keys, results, strict=True) if fault}


def _copy_reports(source: Objects, target: Objects) -> None:
    """They may be of a later commit, until the first run on the copy replaces them."""
    keys = {key for key in source.names("reports") if "/." not in key}
    for key in keys:
        if (content := source.get(key)) is not None:
            target.put(key, content)
    target.delete(set(target.names("reports")) - keys)
