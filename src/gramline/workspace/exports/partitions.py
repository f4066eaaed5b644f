"""Writes a unit's rows as files: one for each partition, each cut to a size."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.batches import Spool, rebatch
from gramline.core.errors import InputError
from gramline.core.files import Scratch
from gramline.models.roles import rows_by_value
from gramline.storage.writers import write_rows

NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
MOST_PARTITIONS = 1000
SLICES_IN_FILE = 32
MARGIN = 0.95  # The share of the largest size that a file aims at.


class PartitionFile(NamedTuple):
    location: str
    path: Path
    rows: int


def partition_folders(values: pa.Table) -> pa.Array:
    """For each row, such as `lang=en/day=2026-01-02`. Each distinct value is escaped once."""
    folders = []
    for name, column in zip(values.column_names, values.columns, strict=True):
        encoded = column.cast(pa.string()).fill_null("").combine_chunks().dictionary_encode()
        escaped = [
            quote(value, safe="") or NULL_PARTITION for value in encoded.dictionary.to_pylist()
        ]
        folders.append(
            pa.array([f"{name}={value}" for value in escaped], pa.string()).take(encoded.indices)
        )
    return pc.binary_join_element_wise(*folders, "/")


def write_partitions(
    tables: Iterable[tuple[pa.Table, pa.Array | None]],
    location: str,
    most_bytes: int | None,
    scratch: Scratch,
) -> Iterator[PartitionFile]:
    """Each table comes with the folder of each of its rows, if there are partitions."""
    spools: dict[str, Spool] = defaultdict(Spool)
    for table, folders in tables:
        for folder, rows in [("", None)] if folders is None else rows_by_value(folders):
            for batch in (table if rows is None else table.take(rows)).to_batches():
                spools[folder].add(batch)
        if len(spools) > MOST_PARTITIONS:
            raise InputError(
                f"partition_by gives over {MOST_PARTITIONS:,} folders. Choose a coarser one."
            )
    root, _, name = location.rpartition("/")
    stem, dot, extension = name.partition(".")
    for folder, spool in spools.items():
        place = "/".join(filter(None, [root, folder]))
        for number, (path, size) in enumerate(_cut(spool, dot + extension, most_bytes, scratch)):
            numbered = f"{stem}-{number:04}" if most_bytes else stem
            yield PartitionFile(f"{place}/{numbered}{dot}{extension}", path, size)


def _cut(
    spool: Spool, suffix: str, most_bytes: int | None, scratch: Scratch
) -> list[tuple[Path, int]]:
    """Only writing tells how large rows come out, so it starts again if a file is too large."""

    def written(batches: Iterable[pa.RecordBatch]) -> tuple[Path, int]:
        path = scratch.path(suffix)
        return path, write_rows(batches, path)

    first = next(iter(spool), None)
    if most_bytes is None or first is None:
        return [written(spool)]
    sample = next(rebatch([first], most_bytes))
    memory_per_byte = sample.nbytes / max(written([sample])[0].stat().st_size, 1)
    budget = MARGIN * most_bytes * memory_per_byte
    while True:
        # A file is written in slices, to save memory. Rows that outgrow a slice get a file each.
        slices = rebatch(spool, int(budget / SLICES_IN_FILE) + 1)
        per_file = SLICES_IN_FILE if budget >= SLICES_IN_FILE * sample.nbytes / len(sample) else 1
        files = [written(chain([start], islice(slices, per_file - 1))) for start in slices]
        largest = max((path.stat().st_size for path, rows in files if rows > 1), default=0)
        if largest <= most_bytes:
            return files
        for path, _ in files:
            path.unlink()
        budget *= MARGIN * most_bytes / largest
