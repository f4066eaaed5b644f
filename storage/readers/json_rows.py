"""JSON Lines and JSON arrays.

Arrow parses a block against the schema of the rows before it. A block that does not fit is parsed
line by line, which finds bad rows and new fields, and never turns text into dates.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from gramline.core.errors import InputError
from gramline.storage.formats import format_of
from gramline.storage.readers.json_values import ROWS_APART, value_blocks
from gramline.storage.readers.lines import Block, block_of, is_utf8, pieces_of
from gramline.storage.readers.options import MOST_NESTING
from gramline.storage.readers.reading import BadRow, Reading
from gramline.storage.readers.values import MOST_SPARSE_FIELDS, as_record, batch_of, no_rows
from gramline.storage.schemas import unified

Lines = tuple[Block, Sequence[int]]
"""A value on each line, and the line of the file on which each starts."""

_ROWS_AT_ONCE = 8192
_TOO_DEEP = f"values are nested more than {MOST_NESTING} deep"


def read_json(reading: Reading) -> Iterator[pa.RecordBatch]:
    blocks: Iterable[Lines]
    if reading.format == "json":
        blocks = ((block_of(data), lines) for data, lines in value_blocks(reading))
    else:
        blocks = ((block, block.numbers.tolist()) for block in reading.blocks())
    schema: pa.Schema | None = None
    yield no_rows(sorted(reading.wanted))
    # Text and lists are rows only in a file that does not start with an object.
    objects_only = reading.head.lstrip(b"[ \t\r\n").startswith(b"{")

    def parse_ahead(numbered: Lines) -> tuple[Lines, pa.Schema | None, pa.Table | None]:
        known = schema
        return numbered, known, _parse_as(numbered[0], known)

    for (block, lines), known, table in reading.map(parse_ahead, blocks):
        # A thread may have run ahead with an older schema, and the result must not depend on that.
        if known is not schema:
            table = _parse_as(block, schema)
        if table is not None:
            yield from table.to_batches()
            continue
        texts = block.data.split(b"\n")
        for first in range(0, len(texts), _ROWS_AT_ONCE):
            rows = zip(lines[first:], texts[first : first + _ROWS_AT_ONCE], strict=False)
            if records := _unwrapped(reading, _records(reading, rows, objects_only)):
                try:
                    batch = batch_of(records)
                except InputError as error:
                    raise reading.error(lines[first], str(error)) from None
                schema = _extended_schema(schema, batch.schema)
                yield batch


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


def _count_object_lines(block: Block) -> int | None:
    """How many lines start with { and end with }. None if any other line is not blank."""
    lines = pieces_of(block.data, block.offsets)
    if not pc.and_(pc.starts_with(lines, "{"), pc.ends_with(lines, "}\n")).false_count:
        return len(lines)  # The usual case, which needs no trimmed copy.
    lines = pc.ascii_trim_whitespace(lines.view(pa.string()))
    objects: int = pc.and_(pc.starts_with(lines, "{"), pc.ends_with(lines, "}")).true_count
    return objects if objects + pc.equal(lines, "").true_count == len(lines) else None


def _parse_as(block: Block, schema: pa.Schema | None) -> pa.Table | None:
    """None unless each line is blank, or is one object that fits the schema.

    Arrow alone would also take rows that share a line or span several, and a line of `null`. If
    that is the first line, Arrow 26 crashes.
    """
    if schema is None or (rows := _count_object_lines(block)) is None:
        return None
    try:
        table = pa.json.read_json(
            pa.BufferReader(block.data),
            pa.json.ReadOptions(use_threads=False, block_size=len(block.data) + 1),
            pa.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error"),
        )
    except pa.ArrowException:
        return None
    return table if len(table) == rows else None


def _records(
    reading: Reading, rows: Iterable[tuple[int, bytes]], objects_only: bool
) -> list[Mapping[str, Any]]:
    records, bad = [], []
    for line, text in rows:
        if not text or text.isspace():
            continue
        try:
            value = _decode(text)
            if type(value) is not dict:
                value = None if objects_only else as_record(value, reading.wanted)
            if value is None:
                raise ValueError('a row must be a JSON object, such as {"text": "..."}')
            records.append(value)
        except ValueError as error:
            if reading.format == "json" and re.search(ROWS_APART, text):
                raise reading.error(line, f"{error}, and may hide other rows") from None
            problem = str(error) if is_utf8(text) else reading.encoding_problem
            bad.append(BadRow(int(line), problem, text))
    reading.reject(bad)
    return records


def _unwrapped(reading: Reading, records: list[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    """The rows inside objects such as {"data": [...]}, which have no wanted field themselves."""
    first = records[0] if records else {}
    lists = [key for key, rows in first.items() if rows and _are_objects(rows)]
    if not lists or any(name.lower() in reading.wanted for name in first):
        return records
    roots = {name.partition(".")[0] for name in reading.wanted if "." in name}
    if named := [key for key in lists if key.lower() in roots]:
        return [{named[0]: row} for record in records for row in record.get(named[0]) or [None]]
    is_whole_file = len(records) == 1 and format_of(reading.source.name) == "json"
    holding = [key for key in lists if reading.wanted & {name.lower() for name in first[key][0]}]
    if not (keys := holding or (lists if is_whole_file and not roots else [])):
        return records
    if keys[1:]:
        remedy = f"Choose one with the names of columns, as in --column text={keys[0]}.text"
        raise reading.error(None, f"its rows may be those of {' or '.join(keys)}. {remedy}")
    inner: list[Any] = [record.get(keys[0]) for record in records]
    if not all(map(_are_objects, inner)):
        return records
    return [row for rows in inner for row in rows]


def _are_objects(rows: Any) -> bool:
    return type(rows) is list and all(type(row) is dict for row in rows)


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
