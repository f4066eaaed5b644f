"""Hashes by which a row is known again in another delivery, whatever types its columns have."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import UInt64Array
from gramline.kernels.hashing import hash_pieces
from gramline.models.common.row_hashes import row_bytes
from gramline.storage.cells import as_text
from gramline.storage.store.aliases import column_at
from gramline.storage.store.ledger import Batch
from gramline.storage.store.objects import Objects
from gramline.storage.store.parts import KEY, read_table

# Patterns and their replacements, in order, for text that may be a number, a time or a boolean.
_MAY_BE_A_VALUE = r"^(-?\d[\d .:+TZ-]*|True|TRUE|False|FALSE)$"
_PLAINER = (
    (r"^(\d{4}-\d\d-\d\d)[T ]([\d:.]+)(Z|\+00:?00|\+00)?$", r"\1T\2"),
    (r"^([^.]*)(\.\d*[1-9]|\.)0*$", r"\1\2"),
    (r"(T00:00:00)?\.?$", ""),
)


class PartFile(NamedTuple):
    file: str
    answers: tuple[tuple[str, ...], ...]  # The names that its target and its label may have.


def files_of(batches: Iterable[Batch], tails: bool = True) -> tuple[PartFile, ...]:
    return tuple(
        PartFile(part.file, tuple(tuple(batch.roles.get(r, [r])) for r in ("target", "label")))
        for batch in batches
        for part in batch.parts
        if tails or not part.tail
    )


def shared_columns(batch: Batch, other: Batch) -> tuple[str, ...]:
    """A column that a later dump adds does not make its rows new."""
    first, second = ({name.strip().lower() for name in each.columns} for each in (batch, other))
    return tuple(sorted(first & second))


def hashes_of(objects: Objects, part: PartFile, columns: Sequence[str] = ()) -> UInt64Array:
    """Of each row's input, its answers and `columns`."""
    wanted = [*part.answers, *((name,) for name in columns)]
    names = {name.strip().lower() for aliases in wanted for name in aliases}
    table = read_table(objects, part.file, {KEY, *names, *(n.partition(".")[0] for n in names)})
    hashes: UInt64Array = table[KEY].to_numpy().copy()
    for aliases in wanted:
        found = (column_at(table, name) for name in aliases)
        texts = [_plainly_spelled(column) for column in found if column is not None]
        text = pc.coalesce(*texts) if texts else pa.nulls(len(table), pa.string())
        hash_pieces(*row_bytes(text), hashes)
    return hashes


def _plainly_spelled(column: pa.Array) -> pa.Array:
    """One text for each value: 1 for 1.0, null for NaN, and times in UTC without idle zeros."""
    if pa.types.is_integer(column.type):
        return as_text(column)
    if pa.types.is_floating(column.type):
        numbers = column.cast(pa.float64())
        is_whole = pc.and_(pc.equal(pc.floor(numbers), numbers), pc.less(pc.abs(numbers), 2.0**63))
        integers = pc.if_else(is_whole, numbers, None).cast(pa.int64())
        others = pc.if_else(pc.is_nan(numbers), None, column.cast(pa.string()))
        return pc.coalesce(as_text(integers), others)
    if pa.types.is_timestamp(column.type):
        column = column.cast(pa.timestamp(column.type.unit))
    text = as_text(column)
    is_value = pc.match_substring_regex(text, _MAY_BE_A_VALUE).fill_null(False)
    if not is_value.true_count:
        return text
    values = text.filter(is_value)
    for pattern, replacement in _PLAINER:
        values = pc.replace_substring_regex(values, pattern, replacement)
    return pc.replace_with_mask(text, is_value, pc.ascii_lower(values))
