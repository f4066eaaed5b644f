"""A JSON array, or values that span lines, as one value a line, in constant memory."""

import codecs
import re
from collections.abc import Iterator, Sequence

import numpy as np

from gramline.core.arrays import ByteArray, Int64Array
from gramline.kernels import kernel
from gramline.storage.readers.reading import BadRow, Reading

_NEWLINE, _SPACE, _QUOTE, _COMMA, _BACKSLASH, _OPEN, _CLOSE = b'\n ",\\[]'
ROWS_APART = rb"}[\s\x01,]*{"  # In a malformed value, this may be where the next row starts.
_BRACE_BIT = 32  # The bit by which { and } differ from [ and ].


def value_blocks(reading: Reading) -> Iterator[tuple[bytes, Sequence[int]]]:
    """Blocks with a value on each line, and the line of the file on which each value starts."""
    state = np.array([0, 0, 0, 1, 0])  # Depth, in a string, escaped, line, in a row.
    row_depth = int(reading.head.lstrip().startswith(b"["))  # 1 inside an outer array.
    unfinished: list[bytearray] = []
    starts: list[int] = []
    size = 0
    for number, chunk in enumerate(reading.chunks()):
        data = bytearray(chunk if number else chunk.removeprefix(codecs.BOM_UTF8))
        start_lines = np.empty(len(data), np.int64)
        count = _separate_rows(np.frombuffer(data, np.uint8), row_depth, state, start_lines)
        starts += start_lines[:count].tolist()
        if end := data.rfind(b"\n") + 1:
            finished = data.count(b"\n")
            yield b"".join([*unfinished, data[:end]]), starts[:finished]
            unfinished, starts, size = [], starts[finished:], 0
        unfinished.append(data[end:])
        size += len(data) - end
        reading.check_size(starts[0] if starts else None, size)
    depth, in_string, _, last_line, _ = state.tolist()
    line, rest = starts[0] if starts else last_line, b"".join(unfinished).strip()
    if depth or in_string or reading.is_cut_short:
        if re.search(ROWS_APART, rest):
            raise reading.error(line, "the JSON is cut short or malformed, and may hide other rows")
        reading.reject([BadRow(line, "the JSON is cut short: it ends inside a value", rest)])
    elif rest:
        yield rest + b"\n", [line]


@kernel
def _separate_rows(data: ByteArray, row_depth: int, state: Int64Array, starts: Int64Array) -> int:
    """Rewrites `data` with one row on each line, and spaces for what lay between the rows.

    Gives the number of rows that start in `data`, whose lines are then in `starts`.
    """
    depth, in_string, escaped, line, in_row = state[0], state[1], state[2], state[3], state[4]
    count = 0
    for i in range(data.size):
        byte = data[i]
        if byte == _NEWLINE:
            line += 1
            data[i] = 1 if in_string else _SPACE  # Inside a string it must stay an error.
        if in_string:
            in_string = escaped or byte != _QUOTE
            escaped = not escaped and byte == _BACKSLASH
            continue
        if depth <= row_depth:
            is_outer_bracket = row_depth == 1 and byte == (_CLOSE if depth else _OPEN)
            if is_outer_bracket or byte == _COMMA or (byte == _NEWLINE and depth == 0):
                depth ^= is_outer_bracket
                data[i] = _NEWLINE if in_row else _SPACE
                in_row = 0
                continue
            if byte > _SPACE and not in_row:
                starts[count] = line
                count += 1
                in_row = 1
        if byte == _QUOTE:
            in_string = 1
        elif byte & ~_BRACE_BIT == _OPEN:
            depth += 1
        elif byte & ~_BRACE_BIT == _CLOSE and depth > row_depth:
            depth -= 1
    state[0], state[1], state[2], state[3], state[4] = depth, in_string, escaped, line, in_row
    return count
