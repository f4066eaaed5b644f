"""One pass over one source: its bytes as blocks of whole lines, and what becomes of bad rows."""

import codecs
from collections.abc import Callable, Collection, Generator, Iterable, Iterator
from functools import cached_property
from itertools import chain
from typing import NamedTuple, Self, TypeVar

import pyarrow as pa

from gramline.core.errors import InputError
from gramline.core.threads import parallel_map
from gramline.storage.formats import format_of, refuse_unsupported
from gramline.storage.readers.listing import Source
from gramline.storage.readers.options import ReadOptions
from gramline.storage.readers.sniffing import sniff
from gramline.storage.readers.streams import (
    DamagedError,
    compression_in,
    count_lines,
    decompressed,
    stored_chunks,
    transcoded,
)

T = TypeVar("T")
R = TypeVar("R")
OnReject = Callable[[pa.Table], None]
REJECTS = pa.schema({"line": pa.int64(), "reason": pa.string(), "raw": pa.string()})
_MOST_PEEKED_BYTES = 1 << 20


class Block(NamedTuple):
    """Whole lines. Only the last block of a source may lack its final line break."""

    data: bytes
    line: int  # The number of its first line, counting from 1 where the reading starts.


class BadRow(NamedTuple):
    line: int
    reason: str
    raw: bytes


class Reading:
    """`wanted` has the columns that the caller needs as text, in lower case."""

    def __init__(
        self,
        source: Source,
        options: ReadOptions,
        text_columns: Collection[str],
        start: int = 0,
        stop: int | None = None,
        on_reject: OnReject | None = None,
    ) -> None:
        self.source, self.options = source, options
        self.wanted = frozenset(name.strip().lower() for name in text_columns)
        self.start, self.stop = start, stop
        self._on_reject = on_reject
        self._stored = stored_chunks(source, start, stop)
        self._peeked: list[bytes] = []
        self._damage: DamagedError | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if isinstance(self._stored, Generator):
            self._stored.close()

    def reopened(self, start: int = 0, stop: int | None = None) -> "Reading":
        """Another pass, whose bad rows go unreported."""
        return Reading(self.source, self.options, self.wanted, start, stop, lambda rows: None)

    @property
    def wants_pairs(self) -> bool:
        return {"source", "target"} <= self.wanted

    @cached_property
    def _first_chunk(self) -> bytes:
        return next(self._stored, b"")

    @cached_property
    def _compression(self) -> str | None:
        return compression_in(self.source.name, self._first_chunk) if self._first_chunk else None

    @property
    def is_compressed(self) -> bool:
        return self._compression is not None

    @cached_property
    def _decompressed(self) -> Iterator[bytes]:
        chunks: Iterator[bytes] = chain([self._first_chunk], self._stored)
        try:
            if self._compression:
                chunks = decompressed(self._compression, chunks)
            yield from filter(None, chunks)
        except DamagedError as damage:
            self._damage = damage

    @cached_property
    def first_bytes(self) -> bytes:
        """The start of the file, with its first line where that is not huge."""
        if self.start or self.stop not in (None, self.source.size):
            with self.reopened() as whole:
                return whole.first_bytes
        size = 0
        for chunk in self._decompressed:
            self._peeked.append(chunk)
            size += len(chunk)
            if b"\n" in chunk or size > _MOST_PEEKED_BYTES:
                break
        return b"".join(self._peeked)

    @cached_property
    def _has_mac_lines(self) -> bool:
        first = b"".join(self._decoded([self.first_bytes]))
        return b"\n" not in first and (first.endswith(b"\r") or first.count(b"\r") > 1)

    @property
    def line_end(self) -> bytes:
        return b"\r" if self._has_mac_lines else b"\n"

    @cached_property
    def head(self) -> bytes:
        """The start of the file as text, even where the reading starts later."""
        head = b"".join(self._decoded([self.first_bytes])).removeprefix(codecs.BOM_UTF8)
        return head.replace(self.line_end, b"\n")

    @cached_property
    def format(self) -> str:
        if self.options.input_format != "auto":
            return self.options.input_format
        refuse_unsupported(self.source.name)
        named = format_of(self.source.name)
        if named in ("text", None) and self.options.delimiter is not None:
            return "tsv" if self.options.separator == b"\t" else "csv"
        if named in ("json", "jsonl"):
            # Each is often found under the other's name.
            sniffed = sniff(self.first_bytes, self.head, self.wanted)
            return sniffed if sniffed in ("json", "jsonl") else named
        return named or sniff(self.first_bytes, self.head, self.wanted)

    def _decoded(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        try:
            yield from chunks if self.options.is_utf8 else transcoded(chunks, self.options.encoding)
        except UnicodeError as error:
            raise self.error(None, f"it is not {self.options.encoding} ({error})") from None

    def raw_chunks(self) -> Iterator[bytes]:
        """The decompressed bytes, not decoded. Any damage is an error for the whole file."""
        yield from chain(self._peeked, self._decompressed)
        if self._damage:
            raise self.error(None, str(self._damage))

    def chunks(self) -> Iterator[bytes]:
        """The text in UTF-8, up to the end or to damage: see `check_end`."""
        line_end = self.line_end
        if self.options.is_utf8 and self.first_bytes[:2] in (b"\xff\xfe", b"\xfe\xff"):
            raise self.error(1, 'it is UTF-16, not UTF-8. Set encoding = "utf-16" (--encoding)')
        for chunk in self._decoded(chain(self._peeked, self._decompressed)):
            yield chunk if line_end == b"\n" else chunk.replace(line_end, b"\n")

    def check_end(self, line: int, rest: bytes) -> bool:
        """Whether the bytes ended without damage. If not, `rest` is reported as a bad row."""
        if self._damage:
            self.reject([BadRow(line, str(self._damage), rest)])
        return not self._damage

    def blocks(self) -> Iterator[Block]:
        unfinished: list[bytes | memoryview] = []
        size, line = 0, 1
        for chunk in self.chunks():
            end = chunk.rfind(b"\n") + 1
            first_line_size = size + (chunk.find(b"\n") if end else len(chunk))
            self.check_size(line, first_line_size)
            if end:
                data = _without_byte_order_marks(b"".join([*unfinished, memoryview(chunk)[:end]]))
                self._check_lines(data, line)
                yield Block(data, line)
                line += count_lines(data)
                unfinished, size = [], 0
            unfinished.append(chunk[end:])
            size += len(chunk) - end
        rest = _without_byte_order_marks(b"".join(unfinished))
        if self.check_end(line, rest) and rest:
            yield Block(rest, line)

    def _check_lines(self, data: bytes, line: int) -> None:
        """Refuses a line that is too long, by seeking a line break in each stretch of the limit."""
        at, limit = 0, self.options.row_limit
        while at + limit < len(data):
            end = data.rfind(b"\n", at, at + limit + 1)
            if end < 0:
                self.check_size(line + data.count(b"\n", 0, at), limit + 1)
            at = end + 1

    def check_size(self, line: int | None, size: int, hint: str = "") -> None:
        if size > self.options.row_limit:
            limit = self.options.max_row_size
            raise self.error(line, f"a row is larger than {limit}, which max_row_size sets{hint}")

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """On threads, unless reading ahead would hold back the lines of a pipe."""
        return map(function, items) if self.source.is_pipe else parallel_map(function, items)

    @cached_property
    def _lines_before(self) -> int:
        if not self.start:
            return 0
        with self.reopened(0, self.start) as before:
            return sum(map(count_lines, before.chunks()))

    def place(self, line: int | None) -> str:
        return self.source.name + (f", line {self._lines_before + line}" if line else "")

    def error(self, line: int | None, problem: str) -> InputError:
        return InputError(f"{self.place(line)}: {problem}.")

    @property
    def encoding_problem(self) -> str:
        name = "UTF-8" if self.options.is_utf8 else self.options.encoding
        return f"it is not valid {name}. Name the file's encoding, as in --encoding cp1252"

    def reject(self, rows: Collection[BadRow]) -> None:
        if not rows:
            return
        rows = sorted(rows)
        if self.options.bad_rows == "refuse" or self._on_reject is None:
            remedy = 'To keep the other rows, set bad_rows = "quarantine" (--bad-rows quarantine)'
            raise self.error(rows[0].line, f"{rows[0].reason}.\n{remedy}")
        lines = [self._lines_before + row.line for row in rows]
        raw = [row.raw.rstrip(b"\r\n").decode(errors="backslashreplace") for row in rows]
        self._on_reject(pa.table([lines, [row.reason for row in rows], raw], REJECTS))


def _without_byte_order_marks(lines: bytes) -> bytes:
    """Files that were joined end to end have byte-order marks at the start of later lines too."""
    if b"\xef" not in lines:
        return lines
    return lines.removeprefix(codecs.BOM_UTF8).replace(b"\n" + codecs.BOM_UTF8, b"\n")
