"""JSON Lines and JSON arrays.

Arrow parses a block against the schema of the rows before it. A block that does not fit is parsed
line by line, which finds bad rows and new fields, and never turns text into dates.
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.json

from gramline.core.errors import InputError
from gramline.storage.readers.options import MOST_NESTING
from gramline.storage.readers.reading import BadRow, Reading
from gramline.storage.readers.streams import count_lines
from gramline.storage.readers.text import is_utf8
from gramline.storage.readers.values import MOST_SPARSE_FIELDS, as_record, batch_of, no_rows
from gramline.storage.schemas import unified

Lines = tuple[bytes, Sequence[int]]
"""A value on each line, and the line of the file on which each starts."""

_ROWS_AT_ONCE = 8192
_TOO_DEEP = f"values are nested more than {MOST_NESTING} deep"


def read_json(reading: Reading) -> Iterator[pa.RecordBatch]:
    blocks: Iterable[Lines]
    if reading.format == "json":
        from gramline.storage.readers.json_values import value_blocks

        blocks = value_blocks(reading)
    else:
        blocks = ((b.data, range(b.line, b.line + len(b.data) + 1)) for b in reading.blocks())
    schema: pa.Schema | None = None
    # Text and lists are rows only in a file that does not start with an object.
    objects_only = reading.head.lstrip(b"[ \t\r\n").startswith(b"{")

    def parse_ahead(block: Lines) -> tuple[Lines, pa.Schema | None, pa.Table | None]:
        known = schema
        return block, known, _parse_as(block[0], known)

    for (data, lines), known, table in reading.map(parse_ahead, blocks):
        # A thread may have run ahead with an older schema, and the result must not depend on that.
        if known is not schema:
            table = _parse_as(data, schema)
        if table is not None:
            yield from filter(len, table.to_batches())
            continue
        texts = data.split(b"\n")
        for first in range(0, len(texts), _ROWS_AT_ONCE):
            rows = zip(lines[first:], texts[first : first + _ROWS_AT_ONCE], strict=False)
            if records := _records(reading, rows, objects_only):
                try:
                    batch = batch_of(records)
                except InputError as error:
                    raise reading.error(lines[first], str(error)) from None
                schema = _extended_schema(schema, batch.schema)
                yield batch
    if schema is None:
        yield no_rows(sorted(reading.wanted))


def _extended_schema(known: pa.Schema | None, new: pa.Schema) -> pa.Schema:
    """Adds new fields, unless so many have piled up that most would be null."""
    if known is None:
        return new
    merged = unified([known, new])
    if merged == known:
        return known
    return new if sum(map(_count_leaves, merged.types)) > MOST_SPARSE_FIELDS else merged


def _count_leaves(dtype: pa.DataType) -> int:
    return sum(_count_leaves(dtype.field(i).type) for i in range(dtype.num_fields)) or 1


def _parse_as(data: bytes, schema: pa.Schema | None) -> pa.Table | None:
    if schema is None:
        return None
    try:
        table = pa.json.read_json(
            pa.BufferReader(data),
            pa.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
            pa.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error"),
        )
    except pa.ArrowException:
        return None
    # Arrow also takes rows that share a line or span several, which here are bad rows.
    if len(table) == count_lines(data) + (not data.endswith(b"\n")):
        return table
    filled_lines = sum(map(bool, map(bytes.strip, data.split(b"\n"))))
    return table if len(table) == filled_lines else None


def _records(
    reading: Reading, rows: Iterable[tuple[int, bytes]], objects_only: bool
) -> list[Mapping[str, Any]]:
    records, bad = [], []
    for line, text in rows:
        if not text or text.isspace():
            continue
        try:
            value = _decode(text)
            if type(value) is dict:
                record: Mapping[str, Any] | None = value
            else:
                record = None if objects_only else as_record(value, reading.wanted)
            if record is None:
                raise ValueError('a row must be a JSON object, such as {"text": "..."}')
            records.append(record)
        except ValueError as error:
            problem = str(error) if is_utf8(text) else reading.encoding_problem
            bad.append(BadRow(int(line), problem, text))
    reading.reject(bad)
    return records


def _decode(text: bytes) -> Any:
    try:
        try:
            value = msgspec.json.decode(text)
        except msgspec.DecodeError:
            value = json.loads(text.decode())  # It takes NaN and Infinity, which Python writes.
            msgspec.json.encode(value)  # It refuses the lone surrogates that `json` lets through.
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at").lower()
        raise ValueError(f"it is not valid JSON: {cause} at character {error.pos + 1}") from None
    except UnicodeEncodeError:
        raise ValueError("a \\u escape is half of a surrogate pair, which is not text") from None
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    if text.count(b"[") + text.count(b"{") > MOST_NESTING and _is_too_deep(value):
        raise ValueError(_TOO_DEEP)
    return value


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MOST_NESTING + 1):
        nested = [node for node in level if type(node) in (dict, list)]
        level = [
            child for node in nested for child in (node.values() if type(node) is dict else node)
        ]
    return bool(nested)
