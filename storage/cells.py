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
from gramline.storage.lists import is_list, with_items

_BINARY = (pa.binary(), pa.large_binary(), pa.binary_view())
_QUOTE, _BACKSLASH, _SPACE = b'"\\ '


def _escape_table(escape: Callable[[bytes], bytes]) -> ByteArray:
    """For each ASCII byte, the length of what stands for it inside quotes, and then those bytes."""
    table = np.zeros((128, 8), np.uint8)
    for byte in range(128):
        escaped = escape(bytes([byte]))
        table[byte, : len(escaped) + 1] = [len(escaped), *escaped]
    return frozen(table)


_JSON_ESCAPES = _escape_table(lambda byte: msgspec.json.encode(byte.decode())[1:-1])
_CSV_ESCAPES = _escape_table(lambda byte: byte.replace(b'"', b'""'))


def decoded(column: pa.Array) -> pa.Array:
    """The same values without a dictionary, run-end, map or extension type."""
    dtype = column.type
    if pa.types.is_dictionary(dtype):
        return decoded(column.dictionary_decode())
    if pa.types.is_run_end_encoded(dtype):
        return decoded(pc.run_end_decode(column))
    if pa.types.is_map(dtype):
        return column.cast(pa.list_(pa.struct([dtype.key_field, dtype.item_field])))
    if isinstance(dtype, pa.BaseExtensionType) and dtype != pa.uuid():
        return decoded(column.storage)
    return column


def as_text(column: pa.Array) -> pa.Array:
    """Values as strings: dates as ISO 8601, bytes as base64, nested values as JSON."""
    column = decoded(column)
    dtype = column.type
    if is_list(dtype) or pa.types.is_struct(dtype):
        return pc.if_else(column.is_valid(), as_json(column), None)
    if dtype in _BINARY or pa.types.is_fixed_size_binary(dtype):
        encoded = [value and b64encode(value) for value in column.to_pylist()]
        return pa.array(encoded, pa.binary()).cast(pa.string())
    if pa.types.is_duration(dtype) or pa.types.is_nested(dtype) or dtype == pa.uuid():
        values = msgspec.to_builtins(column.to_pylist(), enc_hook=str)
        return pa.array([None if value is None else str(value) for value in values], pa.string())
    text = column.cast(pa.string())
    if pa.types.is_timestamp(dtype):
        return pc.replace_substring(text, " ", "T")
    if pa.types.is_floating(dtype):
        return _with_decimal_point(text, column.cast(pa.float64()))
    return text


def _with_decimal_point(text: pa.Array, numbers: pa.Array) -> pa.Array:
    """Writes 2 as 2.0, so that it reads back as a float."""
    whole = pc.equal(pc.floor(numbers), numbers).fill_null(False)
    if not whole.true_count:
        return text
    pointed = pc.replace_substring_regex(text.filter(whole), r"^-?\d+$", r"\0.0")
    return pc.replace_with_mask(text, whole, pointed)


def as_json(column: pa.Array) -> pa.Array:
    """Each value as JSON. JSON has no NaN or infinity, so they become null."""
    column = decoded(column)
    dtype = column.type
    if pa.types.is_struct(dtype):
        text = json_objects(dtype.names, column.flatten(), len(column))
    elif is_list(dtype):
        items = pc.binary_join(with_items(column, as_json(column.flatten())), ",")
        text = pc.binary_join_element_wise("[", items, "]", "")
    elif pa.types.is_floating(dtype):
        text = pc.if_else(pc.is_finite(column.cast(pa.float64())), as_text(column), None)
    elif pa.types.is_integer(dtype) or pa.types.is_boolean(dtype) or pa.types.is_decimal(dtype):
        text = as_text(column)
    else:
        text = _in_quotes(as_text(column), _JSON_ESCAPES, np.ones(len(column), np.bool_))
    if column.null_count:
        text = pc.if_else(column.is_valid(), text, None)
    return text.fill_null("null") if text.null_count else text


def json_objects(names: list[str], columns: list[pa.Array], rows: int, end: str = "") -> pa.Array:
    if not columns:
        return pa.repeat("{}" + end, rows)
    pieces: list[str | pa.Array] = []
    for name, column in zip(names, columns, strict=True):
        key = msgspec.json.encode(name).decode()
        pieces += [f"{',' if pieces else '{'}{key}:", as_json(column)]
    return pc.binary_join_element_wise(*pieces, "}" + end, "")


def csv_quoted(strings: pa.Array, to_quote: BoolArray) -> pa.Array:
    """The strings, in double quotes where `to_quote` is true. Nulls become empty."""
    return _in_quotes(strings, _CSV_ESCAPES, to_quote)


def _in_quotes(strings: pa.Array, escapes: ByteArray, to_quote: BoolArray) -> pa.Array:
    data, offsets = string_bytes(strings)
    # Pages that are never written are never allocated, so sizing for the worst case is free.
    buffer = pa.allocate_buffer(int(escapes[:, 0].max()) * len(data) + 2 * len(offsets) + 8)
    quoted, ends = np.frombuffer(buffer, np.uint8), np.zeros_like(offsets)
    _quote(data, offsets, frozen(to_quote), escapes, quoted, ends)
    return strings_from(quoted[: ends[-1]], ends)


@kernel
def _quote(
    data: ByteArray,
    offsets: Int64Array,
    to_quote: BoolArray,
    escapes: ByteArray,
    quoted: ByteArray,
    ends: Int64Array,
) -> None:
    """Copies eight bytes at a time, up to the first that may need an escape.

    Quotes are always written, and are overwritten in a row that needs none, to save a branch.
    """
    out = 0
    for row in range(to_quote.size):
        at, stop = offsets[row], offsets[row + 1]
        quoted[out] = _QUOTE
        out += to_quote[row]
        while at < stop:
            if at + 8 <= data.size:
                word = load_word(data, at)
                store_word(quoted, out, word)
                special = below(word, _SPACE) | equal(word, _QUOTE) | equal(word, _BACKSLASH)
                if not special and at + 8 <= stop:
                    at, out = at + 8, out + 8
                    continue
                plain_bytes = min(before_first(special), stop - at)
                at, out = at + plain_bytes, out + plain_bytes
                if at == stop:
                    break
            byte = data[at]
            if to_quote[row] and byte < 128:
                for i in range(escapes[byte, 0]):
                    quoted[out + i] = escapes[byte, i + 1]
                out += escapes[byte, 0]
            else:
                quoted[out] = byte
                out += 1
            at += 1
        quoted[out] = _QUOTE
        out += to_quote[row]
        ends[row + 1] = out
