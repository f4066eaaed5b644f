"""Whole columns as text: as JSON values, or as the cells of a table."""

from base64 import b64encode
from collections.abc import Callable

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import (
    BoolArray,
    ByteArray,
    Int64Array,
    frozen,
    string_bytes,
    strings_from,
)
from gramline.kernels import kernel
from gramline.kernels.intrinsics import load_word, store_word
from gramline.kernels.scanning import before_first, below, equal
from gramline.storage.schemas import is_list, with_items

_BINARY = (pa.binary(), pa.large_binary(), pa.binary_view())
_QUOTE, _BACKSLASH, _SPACE = b'"\\ '


def _escape_table(form_of: Callable[[bytes], bytes]) -> ByteArray:
    """For each ASCII byte, the length of its form between quotes, and then that form."""
    table = np.zeros((128, 8), np.uint8)
    for byte in range(128):
        form = form_of(bytes([byte]))
        table[byte, : len(form) + 1] = [len(form), *form]
    return frozen(table)


_JSON_ESCAPES = _escape_table(lambda byte: msgspec.json.encode(byte.decode())[1:-1])
_CSV_ESCAPES = _escape_table(lambda byte: byte.replace(b'"', b'""'))


def _plain(column: pa.Array) -> pa.Array:
    """The same values without a special encoding."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return _plain(column.dictionary_decode())
    if pa.types.is_run_end_encoded(kind):
        return _plain(pc.run_end_decode(column))
    if pa.types.is_map(kind):
        return column.cast(pa.list_(pa.struct([kind.key_field, kind.item_field])))
    if isinstance(kind, pa.BaseExtensionType) and kind != pa.uuid():
        return _plain(column.storage)
    return column


def as_text(column: pa.Array) -> pa.Array:
    """Values as strings: dates as ISO 8601, bytes as base64, nested values as JSON."""
    column = _plain(column)
    kind = column.type
    if is_list(kind) or pa.types.is_struct(kind):
        return pc.if_else(column.is_valid(), as_json(column), None)
    if kind in _BINARY or pa.types.is_fixed_size_binary(kind):
        encoded = [value and b64encode(value) for value in column.to_pylist()]
        return pa.array(encoded, pa.binary()).cast(pa.string())
    if pa.types.is_duration(kind) or pa.types.is_nested(kind) or kind == pa.uuid():
        values = msgspec.to_builtins(column.to_pylist(), enc_hook=str)
        return pa.array([None if value is None else str(value) for value in values], pa.string())
    text = column.cast(pa.string())
    if pa.types.is_timestamp(kind):
        return pc.replace_substring(text, " ", "T")
    if pa.types.is_floating(kind):
        return _with_point(text, column.cast(pa.float64()))
    return text


def _with_point(text: pa.Array, numbers: pa.Array) -> pa.Array:
    """Writes 2 as 2.0, so that it reads back as a float."""
    whole = pc.equal(pc.floor(numbers), numbers).fill_null(False)
    if not whole.true_count:
        return text
    pointed = pc.replace_substring_regex(text.filter(whole), r"^-?\d+$", r"\0.0")
    return pc.replace_with_mask(text, whole, pointed)


def as_json(column: pa.Array) -> pa.Array:
    """Each value as JSON. JSON has no NaN or infinity, so they become null."""
    column = _plain(column)
    kind = column.type
    if pa.types.is_struct(kind):
        text = json_objects(kind.names, column.flatten(), len(column))
    elif is_list(kind):
        items = pc.binary_join(with_items(column, as_json(column.flatten())), ",")
        text = pc.binary_join_element_wise("[", items, "]", "")
    elif pa.types.is_floating(kind):
        text = pc.if_else(pc.is_finite(column.cast(pa.float64())), as_text(column), None)
    elif pa.types.is_integer(kind) or pa.types.is_boolean(kind) or pa.types.is_decimal(kind):
        text = as_text(column)
    else:
        text = _in_quotes(as_text(column), _JSON_ESCAPES, np.ones(len(column), np.bool_))
    if column.null_count:
        text = pc.if_else(column.is_valid(), text, None)
    return text.fill_null("null") if text.null_count else text


def json_objects(names: list[str], columns: list[pa.Array], rows: int, end: str = "") -> pa.Array:
    if not columns:
        return pa.repeat("{}" + end, rows)
    parts: list[str | pa.Array] = []
    for name, column in zip(names, columns, strict=True):
        key = msgspec.json.encode(name).decode()
        parts += [f"{',' if parts else '{'}{key}:", as_json(column)]
    return pc.binary_join_element_wise(*parts, "}" + end, "")


def csv_quoted(strings: pa.Array, chosen: BoolArray) -> pa.Array:
    """The chosen strings in double quotes, and the others as they are. Nulls become empty."""
    return _in_quotes(strings, _CSV_ESCAPES, chosen)


def _in_quotes(strings: pa.Array, escapes: ByteArray, chosen: BoolArray) -> pa.Array:
    data, offsets = string_bytes(strings)
    # Pages that are never written are never allocated, so room for the worst case is free.
    room = pa.allocate_buffer(int(escapes[:, 0].max()) * len(data) + 2 * len(offsets) + 8)
    quoted, ends = np.frombuffer(room, np.uint8), np.zeros_like(offsets)
    _quote(data, offsets, frozen(chosen), escapes, quoted, ends)
    return strings_from(quoted[: ends[-1]], ends)


@kernel
def _quote(
    data: ByteArray,
    offsets: Int64Array,
    chosen: BoolArray,
    escapes: ByteArray,
    quoted: ByteArray,
    ends: Int64Array,
) -> None:
    """Copies eight bytes at a time, up to the first that may need an escape."""
    out = 0
    for row in range(chosen.size):
        at, stop = offsets[row], offsets[row + 1]
        quoted[out] = _QUOTE
        out += chosen[row]
        while at < stop:
            if at + 8 <= data.size:
                word = load_word(data, at)
                store_word(quoted, out, word)
                special = below(word, _SPACE) | equal(word, _QUOTE) | equal(word, _BACKSLASH)
                if not special and at + 8 <= stop:
                    at, out = at + 8, out + 8
                    continue
                plain = min(before_first(special), stop - at)
                at, out = at + plain, out + plain
                if at == stop:
                    break
            byte = data[at]
            if chosen[row] and byte < 128:
                for i in range(escapes[byte, 0]):
                    quoted[out + i] = escapes[byte, i + 1]
                out += escapes[byte, 0]
            else:
                quoted[out] = byte
                out += 1
            at += 1
        quoted[out] = _QUOTE
        out += chosen[row]
        ends[row + 1] = out
