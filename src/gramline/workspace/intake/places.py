"""Where a batch's file is or was, by which two corpora are known to read the same files."""

import os
from pathlib import Path

from gramline.storage.store.ledger import Batch, Ledger
from gramline.workspace.config import locate


def names_of(ledger: Ledger, batch: Batch) -> set[str]:
    """Its file's name as it came and as it is now, and the name of each file of a pair."""
    record = ledger.sources.get(batch.source)
    return {*batch.name.split(" + "), batch.name, record.name if record else batch.name}


def place_of(folder: Path, name: str) -> str:
    """It is the same however a pattern spells the name."""
    return os.path.realpath(locate(folder, name))


def places_of(folder: Path, ledger: Ledger, batch: Batch) -> set[str]:
    return {place_of(folder, name) for name in names_of(ledger, batch)}
