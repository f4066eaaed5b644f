"""Checks every stored file against the ledger, and says what each damaged one holds."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from gramline.core.progress import quantity, track
from gramline.core.threads import parallel_map
from gramline.storage.store.ledger import Ledger
from gramline.storage.store.store import Store

NAMED_RECORDS = 3  # Of those that share a file.


class Damage(NamedTuple):
    file: str  # Its key in the store.
    fault: str
    holds: str


class Verification(NamedTuple):
    files: int  # How many were checked.
    damaged: list[Damage]
    lost: list[str]  # What a repair could not rebuild.


def verify(store: Store) -> Verification:
    """It reads the store's own bytes and not a cache's. It writes nothing, and waits for no run."""
    objects, history = store.objects, store.history_faults()
    keys = sorted(set(store.read().files()))

    def check(key: str) -> str | None:
        with objects.original(key) as path:
            return objects.fault_in(key, path)

    results = track(parallel_map(check, keys), "Verifying", lambda fault: 1, "file")
    faults = {key: fault for key, fault in zip(keys, results, strict=True) if fault}
    ledger = store.read()  # `gc` may have freed some of the files meanwhile.
    contents = defaultdict(list)
    for table, key, files in records_naming(ledger, faults):
        for file in files:
            contents[file].append(describe_files(table, key, getattr(ledger, table)[key]))
    damaged = [Damage(key, fault, "a copy of the ledger") for key, fault in history.items()]
    damaged += [Damage(key, faults[key], _some_of(contents[key])) for key in sorted(contents)]
    return Verification(len(keys), damaged, [])


def records_naming(ledger: Ledger, files: Collection[str]) -> Iterator[tuple[str, str, set[str]]]:
    """The table and key of each record that names any of the files, with those that it names."""
    for table in Ledger.__struct_fields__ if files else ():
        for key, record in getattr(ledger, table).items():
            alone = Ledger(**{table: {key: record}})
            if named := {file for file in alone.files() if file in files}:
                yield table, key, named


def describe_files(table: str, key: str, record: Any) -> str:
    """What the files of a record hold, in a user's words."""
    match table:
        case "batches":
            return f"rows of batch {record.number} of {record.corpus} ({record.name})"
        case "versions":
            return f"the model {key}"
        case "counts":
            return f"counts of {record.corpus}"
        case "scores":
            return f"scores of {record.version}"
        case "cleaned":
            return f"cleaned rows of {key.rpartition(':')[0]}"
        case "duplicate_rows":
            return "a list of duplicates"
        case "sketches" | "moves":
            return "hashes by which near copies are split"
        case "blocks":
            return f"block {key.partition('-')[0]} of {record.corpus}"
        case "exported":
            return f"hashes of the export {record.export}"
        case "tables":
            return f"the report table {key}"
        case "pending":
            return "new rows of the report tables"
    return f"the store's {table}"


def _some_of(contents: list[str]) -> str:
    distinct = list(dict.fromkeys(contents))
    others = len(distinct) - NAMED_RECORDS
    named = ", ".join(distinct[:NAMED_RECORDS])
    return f"{named} and {quantity(others, 'other')}" if others > 0 else named
