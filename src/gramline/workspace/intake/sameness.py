"""Hashes by which a row is known again in another delivery, whatever types its columns have.

Two deliveries are compared on a *basis*: the fields that both have, each in the narrower of its two
types. A nested column counts as its innermost fields, such as `meta.links[].url`. One that is to be
rounded names the type, as in `price::float`. Batches store their bases beside the hashes of the
rows that they left out, so a basis must always give the same hashes.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import UInt64Array
from gramline.kernels.hashing import hash_pieces
from gramline.models.common.row_hashes import row_bytes
from gramline.storage.cells import as_json, as_text, decoded
from gramline.storage.lists import is_list, with_items
from gramline.storage.store.aliases import column_at
from gramline.storage.store.ledger import Batch
from gramline.storage.store.objects import Objects
from gramline.storage.store.parts import KEY, RESERVED, read_schema, read_table

Basis = tuple[str, ...]
Fields = Mapping[str, int]
"""By the path of each field, its type's place in `_ROUNDING_TYPES`, or `_EXACT`."""

# The types that cannot hold every value of another, by Arrow's names. The narrowest come first.
_ROUNDING_TYPES = ("halffloat", "float", "double", "timestamp[ms]", "timestamp[us]")
_FLOAT32, _EXACT = _ROUNDING_TYPES.index("float"), len(_ROUNDING_TYPES)
_WITHOUT_KEY = f"-{KEY}"  # In a basis: the hash of the row's input is not to be compared.

_NUMBER = r"^-?\d+(\.\d*)?([eE][-+]?\d+)?$"
# Patterns and their replacements, in order, for text that may be a number, a time or a boolean.
_MAY_BE_A_VALUE = r"^(-?\d[\d .:+TZ-]*|True|TRUE|False|FALSE)$"
_PLAINER = (
    (r"^(\d{4}-\d\d-\d\d)[T ]([\d:.]+)(Z|\+00:?00|\+00)?$", r"\1T\2"),
    (r"^([^.]*)(\.\d*[1-9]|\.)0*$", r"\1\2"),
    (r"(T00:00:00)?\.?$", ""),
)


class PartFile(NamedTuple):
    file: str
    shape: str
    answers: tuple[tuple[str, ...], ...]  # The names that its target and its label may have.


def files_of(batches: Iterable[Batch], tails: bool = True) -> tuple[PartFile, ...]:
    return tuple(
        PartFile(part.file, part.shape, _answers_of(batch))
        for batch in batches
        for part in batch.parts
        if tails or not part.tail
    )


def _answers_of(batch: Batch) -> tuple[tuple[str, ...], ...]:
    return tuple(tuple(batch.roles.get(role, [role])) for role in ("target", "label"))


class Bases:
    """Chooses what stored parts are compared on. It reads one schema for each shape."""

    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self._fields_by_shape: dict[str, Fields] = {}

    def shared_by(self, *deliveries: Sequence[PartFile]) -> Basis:
        """A field that a later dump adds does not make its rows new."""
        fields = [self._fields(parts) for parts in deliveries]
        paths = sorted(set(fields[0]).intersection(*fields))
        types = [min(some[path] for some in fields) for path in paths]
        basis = tuple(map(_entry, paths, types))
        # A key made from features is never rounded. But if all the fields of one delivery are
        # compared, its input is among them, and the key says nothing more.
        if min(types, default=_EXACT) <= _FLOAT32 and len(paths) in map(len, fields):
            return (*basis, _WITHOUT_KEY)
        return basis

    def best_for(self, part: PartFile, bases: Iterable[Basis]) -> Basis:
        """The finest of those that ask for no field, and no digit, that the part lacks."""
        fields = self._fields([part])

        def coarseness(basis: Basis) -> tuple[int, int, int]:
            wanted = _fields_in(basis)
            lacking = sum(fields.get(path, -1) < rounding for path, rounding in wanted.items())
            return lacking, -len(wanted), -sum(wanted.values())

        return min(bases, key=coarseness)

    def _fields(self, parts: Iterable[PartFile]) -> Fields:
        """Those that any of the parts has, in the narrowest type that one has them in."""
        fields: dict[str, int] = {}
        for shape, part in {part.shape: part for part in parts}.items():
            if shape not in self._fields_by_shape:
                schema = read_schema(self._objects, part.file)
                self._fields_by_shape[shape] = {
                    path: rounding
                    for column in schema
                    if column.name not in RESERVED
                    for path, rounding in _innermost(_plain(column.name), column.type)
                }
            for path, rounding in self._fields_by_shape[shape].items():
                fields[path] = min(rounding, fields.get(path, _EXACT))
        return fields


def _plain(name: str) -> str:
    return name.strip().lower()


def _innermost(path: str, dtype: pa.DataType) -> Iterator[tuple[str, int]]:
    dtype = decoded(pa.nulls(0, dtype)).type
    if pa.types.is_struct(dtype):
        for field in dtype:
            yield from _innermost(f"{path}.{field.name}", field.type)
    elif is_list(dtype):
        yield from _innermost(f"{path}[]", dtype.value_type)
    else:
        name = str(pa.timestamp(dtype.unit) if pa.types.is_timestamp(dtype) else dtype)
        yield path, _ROUNDING_TYPES.index(name) if name in _ROUNDING_TYPES else _EXACT


def _entry(path: str, rounding: int) -> str:
    return path if rounding == _EXACT else f"{path}::{_ROUNDING_TYPES[rounding]}"


def _fields_in(basis: Basis) -> Fields:
    fields = {}
    for entry in basis:
        path, _, type_name = entry.rpartition("::")
        if path and type_name in _ROUNDING_TYPES:
            fields[path] = _ROUNDING_TYPES.index(type_name)
        elif entry != _WITHOUT_KEY:
            fields[entry] = _EXACT
    return fields


def hashes_of(objects: Objects, part: PartFile, basis: Basis) -> UInt64Array:
    """Of each row's input, its answers and the fields of the basis."""
    fields = _fields_in(basis)
    table = _read(objects, part, fields)
    texts = {
        path: text
        for name, column in zip(table.column_names, table.columns, strict=True)
        for path, text in _spelled_fields(_plain(name), column.combine_chunks(), fields)
    }

    def answer(name: str) -> pa.Array | None:
        if (column := column_at(table, name)) is None:
            return None
        for _, text in _spelled_fields(_plain(name), column, fields):
            return text
        return _plainly_spelled(column)

    hashes: UInt64Array = table[KEY].to_numpy().copy()
    if _WITHOUT_KEY in basis:
        hashes[:] = 0
    for aliases in part.answers:
        _add_first(hashes, map(answer, aliases))
    for path in fields:
        _add_first(hashes, [texts.get(path)])
    return hashes


def rough_hashes_of(objects: Objects, part: PartFile) -> UInt64Array:
    """Of each row's input and its answers as float32, which is enough to know a file again by."""
    table = _read(objects, part, ())

    def answer(name: str) -> pa.Array | None:
        if (column := column_at(table, name)) is None:
            return None
        fields = {path: _FLOAT32 for path, _ in _innermost(name, column.type)}
        texts = [text for _, text in sorted(_spelled_fields(name, column, fields))]
        return pc.binary_join_element_wise(*texts, "", null_handling="replace") if texts else None

    hashes: UInt64Array = table[KEY].to_numpy().copy()
    for aliases in part.answers:
        _add_first(hashes, map(answer, aliases))
    return hashes


def _read(objects: Objects, part: PartFile, paths: Iterable[str]) -> pa.Table:
    """The key, the answers, and each column that one of the paths may lead into."""
    names = {*paths, *(_plain(name) for aliases in part.answers for name in aliases)}
    outer = {name[: step.start()] for name in names for step in re.finditer(r"[.[]", name)}
    return read_table(objects, part.file, {KEY, *names, *outer})


def _add_first(hashes: UInt64Array, columns: Iterable[pa.Array | None]) -> None:
    """Mixes into each row's hash the first text that any of the columns has for it."""
    texts = [column for column in columns if column is not None]
    text = pc.coalesce(*texts) if texts else pa.nulls(len(hashes), pa.string())
    hash_pieces(*row_bytes(text), hashes)


def _spelled_fields(path: str, column: pa.Array, fields: Fields) -> Iterator[tuple[str, pa.Array]]:
    """Those of the fields that are in a column, with one text for each row."""
    column = decoded(column)
    if path in fields:
        yield path, _plainly_spelled(_rounded(column, fields[path]))
    elif pa.types.is_struct(column.type):
        for name, values in zip(column.type.names, column.flatten(), strict=True):
            yield from _spelled_fields(f"{path}.{name}", values, fields)
    elif is_list(column.type):
        for inner, items in _spelled_fields(f"{path}[]", column.flatten(), fields):
            yield inner, as_json(with_items(column, items))


def _rounded(column: pa.Array, rounding: int) -> pa.Array:
    """The values as they would be after a passage through one of `_ROUNDING_TYPES`."""
    if rounding == _EXACT:
        return column
    narrow, dtype = pa.type_for_alias(_ROUNDING_TYPES[rounding]), column.type
    if pa.types.is_timestamp(narrow):
        return column.cast(narrow, safe=False) if pa.types.is_timestamp(dtype) else column
    if pa.types.is_integer(dtype) or pa.types.is_floating(dtype):
        return column.cast(pa.float64(), safe=False).cast(narrow, safe=False)
    text = as_text(column)
    is_number = pc.match_substring_regex(text, _NUMBER)
    numbers = pc.if_else(is_number, text, None).cast(pa.float64())
    return pc.if_else(is_number, _plainly_spelled(_rounded(numbers, rounding)), text)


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
