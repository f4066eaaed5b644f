"""A JSON array, or values that span lines, as one value a line, in constant memory."""

import codecs
from collections.abc import Iterator, Sequence

import numpy as np

from gramline.core.arrays import ByteArray, Int64Array
from gramline.kernels import kernel
from gramline.storage.readers.reading import BadRow, Reading

_NEWLINE, _SPACE, _QUOTE, _COMMA, _BACKSLASH, _OPEN, _CLOSE = b'\n ",\\[]'
_BRACE = 32  # The bit by which { and } differ from [ and ].


def value_blocks(reading: Reading) -> Iterator[tuple[bytes, Sequence[int]]]:
    """Blocks with a value on each line, and the line of the file on which each value starts."""
    state = np.array([0, 0, 0, 1, 0])  # As `_unwrap` unpacks it.
    row_depth = int(reading.head.lstrip().startswith(b"["))
    held: list[bytearray] = []
    starts: list[int] = []
    size = 0
    for number, chunk in enumerate(reading.chunks()):
        data = bytearray(chunk if number else chunk.removeprefix(codecs.BOM_UTF8))
        found = np.empty(len(data), np.int64)
        count = _unwrap(np.frombuffer(data, np.uint8), row_depth, state, found)
        starts += found[:count].tolist()
        if end := data.rfind(b"\n") + 1:
            done = data.count(b"\n")
            yield b"".join([*held, data[:end]]), starts[:done]
            held, starts, size = [], starts[done:], 0
        held.append(data[end:])
        size += len(data) - end
        reading.check_size(starts[0] if starts else None, size)
    line, rest = starts[0] if starts else int(state[3]), b"".join(held).strip()
    if reading.check_end(line, rest):
        if state[0] or state[1]:
            reading.reject([BadRow(line, "the JSON is cut short: it ends inside a value", rest)])
        elif rest:
            yield rest, [line]


@kernel
def _unwrap(data: ByteArray, row_depth: int, state: Int64Array, starts: Int64Array) -> int:
    """Blanks out, in place, all between the rows, and puts a line break after each and only there.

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
            wrapper = row_depth == 1 and byte == (_CLOSE if depth else _OPEN)
            if wrapper or byte == _COMMA or (byte == _NEWLINE and depth == 0):
                depth ^= wrapper
                data[i] = _NEWLINE if in_row else _SPACE
                in_row = 0
                continue
            if byte > _SPACE and not in_row:
                starts[count] = line
                count += 1
                in_row = 1
        if byte == _QUOTE:
            in_string = 1
        elif byte & ~_BRACE == _OPEN:
            depth += 1
        elif byte & ~_BRACE == _CLOSE and depth > row_depth:
            depth -= 1
    state[0], state[1], state[2], state[3], state[4] = depth, in_string, escaped, line, in_row
    return count
