"""A row is worked on whole, so one that is too long for the memory limit is refused."""

import string

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import ByteArray, string_bytes
from gramline.core.memory import check_fits, spare_memory

TOKEN_BYTES = 40  # What most work holds for each token of a row.
_COPIES = 4  # Of a row's bytes: as it is read, in its batch, normalised, and as it is written.
_USUAL_TOKEN_LENGTH = 5
_PROBES, _PROBE_BYTES = 64, 1024  # The pieces of a long text from which its tokens are estimated.

# About how many tokens each byte adds. Scripts without spaces have characters of three bytes.
_TOKENS = np.zeros(256)
_TOKENS[list(string.whitespace.encode())] = _TOKENS[list(string.punctuation.encode())] = 1
_TOKENS[ord("\n")] = 3  # With the marks of a line's start and end.
_TOKENS[0xE0:] = 1  # The first byte of such a character.


def work_bytes(batch: pa.RecordBatch, token_bytes: int) -> int:
    """About the memory that work on ordinary text of this size takes."""
    return int(batch.nbytes) * (_COPIES + token_bytes // _USUAL_TOKEN_LENGTH)


def check_long_rows(batch: pa.RecordBatch, token_bytes: int = TOKEN_BYTES) -> None:
    """Refuses a batch whose longest text will not fit, at `token_bytes` for each token."""
    most_per_byte = _COPIES + _TOKENS.max() * token_bytes
    texts = [column for column in batch.columns if column.type in (pa.string(), pa.large_string())]
    if not len(batch) or sum(column.nbytes for column in texts) * most_per_byte <= spare_memory():
        return
    row_bytes = sum(pc.binary_length(column).fill_null(0).to_numpy() for column in texts)
    longest = int(np.argmax(row_bytes))
    cells = [string_bytes(column[longest : longest + 1])[0] for column in texts]
    size, tokens = sum(map(len, cells)), sum(map(_tokens_in, cells))
    what = f"The tokens of a row of {size / 2**20:,.1f}MB"
    check_fits(_COPIES * size + token_bytes * tokens, what, "cut it into shorter rows")


def check_readable(size: int, name: str) -> None:
    """Stops before a row that is too long has been read to its end."""
    what = f"{name}: the copies of a row of {size >> 20:,}MB or more"
    check_fits(_COPIES * size, what, "cut it into shorter rows")


def _tokens_in(text: ByteArray) -> int:
    """An estimate, from pieces that are spread over the text."""
    if len(text) < _PROBES:
        return len(text)
    probes = text[: len(text) // _PROBES * _PROBES].reshape(_PROBES, -1)[:, :_PROBE_BYTES]
    return int(len(text) * max(_TOKENS[probes].mean(), 1 / _USUAL_TOKEN_LENGTH))
