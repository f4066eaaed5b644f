"""A pack is one Parquet file that holds many small tables end to end, each as a *slice*.

A slice's key is `PACK/START-STOP-SLICES-SALT/ID`: the pack's key, a label, and the id that it had
as a file. The label has its rows' place and how many slices the pack has. So a slice can be read
with no other record at hand, and packing changes no identity.
"""

import uuid
from typing import NamedTuple

SMALL_BYTES = 1 << 20  # In memory. A table this large is worth a file of its own.
PACK_BYTES = 8 * SMALL_BYTES
PACK_SLICES = 2048
_FILE_DEPTH = 2  # The slashes in `data/GROUP/NAME`.


class Slice(NamedTuple):
    pack: str
    label: str  # The pack has it beside each of the slice's rows.
    start: int
    stop: int


def is_packed(key: str) -> bool:
    return key.count("/") > _FILE_DEPTH


def file_of(key: str) -> str:
    """The stored file that holds a table: its own, or its pack."""
    return key.rsplit("/", 2)[0] if is_packed(key) else key


def id_of(key: str) -> str:
    """The id of a table, which stays the same when it is moved into a pack."""
    return key.rpartition("/")[2].partition(".")[0]


def slice_of(key: str) -> Slice:
    pack, label, _ = key.rsplit("/", 2)
    start, stop, _ = label.split("-", 2)
    return Slice(pack, label, int(start), int(stop))


def fill_their_pack(labels: list[str]) -> bool:
    """Whether some slices of one pack are all that it has."""
    return len(set(labels)) == int(labels[0].split("-")[2])


def labels_for(rows: list[int]) -> list[str]:
    """For a new pack of tables with so many rows each."""
    labels, start, salt = [], 0, uuid.uuid4().hex[-8:]
    for count in rows:
        labels.append(f"{start}-{start + count}-{len(rows)}-{salt}")
        start += count
    return labels
