"""One pass over one source: its bytes as blocks of whole lines, and what becomes of bad rows."""

import codecs
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import chain
from typing import NamedTuple, Self, TypeVar

import numpy as np
import pyarrow as pa

from gramline.core.arrays import Array, BoolArray, string_bytes
from gramline.core.errors import InputError
from gramline.core.long_rows import check_readable
from gramline.core.progress import say
from gramline.core.threads import parallel_map
from gramline.storage.formats import format_of
from gramline.storage.readers import sniffing, streams
from gramline.storage.readers.lines import Block, block_of, is_utf8
from gramline.storage.readers.listing import Source
from gramline.storage.readers.options import ReadOptions

T = TypeVar("T")
R = TypeVar("R")
OnReject = Callable[[pa.Table], None]
REJECTS = pa.schema({"line": pa.int64(), "reason": pa.string(), "raw": pa.string()})
_MOST_PEEKED_BYTES = 1 << 20
_NEVER_SNIFFED = ("parquet", "arrow", "image", "font", "warc", "tmx")

# Bytes that cannot be decoded become a lone surrogate, so their row is later rejected as not UTF-8.
codecs.register_error("gramline", lambda error: ("\udcff", error.end))


class BadRow(NamedTuple):
    line: int
    reason: str  # It quotes no value, since it outlasts `forget` and no `mask` sees it.
    raw: bytes


@dataclass
class Reading:
    source: Source
    options: ReadOptions
    wanted: frozenset[str]  # The columns that the caller needs as text, in lower case.
    start: int = 0
    stop: int | None = None
    on_reject: OnReject = lambda rows: None

    def __post_init__(self) -> None:
        self.wanted = frozenset(name.strip().lower() for name in self.wanted)
        self._stored = streams.stored_chunks(self.source, self.start, self.stop)
        self.is_cut_short = False  # Known once the bytes have ended.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._stored.close()

    @property
    def wants_pairs(self) -> bool:
        return {"source", "target"} <= self.wanted

    @cached_property
    def compression(self) -> str | None:
        self._first_chunk = next(self._stored, b"")
        return sniffing.compression_in(self.source.name, self._first_chunk)

    @cached_property
    def _unread(self) -> Iterator[bytes]:
        compression, chunks = self.compression, chain([self._first_chunk], self._stored)
        try:
            yield from streams.decompressed(compression, chunks) if compression else chunks
        except EOFError:
            self.is_cut_short = True
        except streams.DAMAGE as error:  # Nobody can tell how many rows it hides.
            raise self.error(None, f"its data is damaged ({error})") from None

    @cached_property
    def _peeked(self) -> bytes:
        peeked = b""
        for chunk in self._unread:
            peeked += chunk
            if b"\n" in chunk or len(peeked) > _MOST_PEEKED_BYTES:
                break
        return peeked

    @cached_property
    def first_bytes(self) -> bytes:
        """The start of the file, even where the reading starts later."""
        if self.start == 0 and self.stop in (None, self.source.size):
            return self._peeked
        with replace(self, start=0, stop=None) as whole:
            return whole.first_bytes

    @cached_property
    def encoding(self) -> str:
        """As the user names it, or else as the file does. None is ever guessed."""
        if codecs.lookup(self.options.encoding).name in ("utf-8", "utf-8-sig"):
            return sniffing.declared_encoding(self.first_bytes) or "UTF-8"
        return self.options.encoding

    def _as_utf8(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        try:
            if self.encoding == "UTF-8":
                yield from chunks
            else:
                for text in codecs.iterdecode(chunks, self.encoding, "gramline"):
                    yield text.encode(errors="surrogatepass")
        except (UnicodeError, LookupError):
            raise self.error(None, self.encoding_problem) from None

    @cached_property
    def line_end(self) -> bytes:
        first = b"".join(self._as_utf8([self.first_bytes]))
        has_mac_lines = b"\n" not in first and (first.endswith(b"\r") or first.count(b"\r") > 1)
        return b"\r" if has_mac_lines else b"\n"

    @cached_property
    def head(self) -> bytes:
        """The start of the file as text."""
        head = b"".join(self._as_utf8([self.first_bytes])).removeprefix(codecs.BOM_UTF8)
        return head.replace(self.line_end, b"\n")

    @cached_property
    def format(self) -> str:
        if self.source.sides or self.options.input_format != "auto":
            return "parallel" if self.source.sides else self.options.input_format
        if (named := format_of(self.source.name)) in _NEVER_SNIFFED:
            return named
        return sniffing.format_in(self.source.name, self.head, self.options, self.wanted)

    def raw_chunks(self, may_be_cut: bool = False) -> Iterator[bytes]:
        """The decompressed bytes. If they `may_be_cut`, the caller must look at `is_cut_short`."""
        yield from filter(None, chain([self._peeked], self._unread))
        if self.is_cut_short and not may_be_cut:
            raise self.error(None, "it is cut short")

    def content(self) -> bytes:
        """All the bytes of a file that is one row."""
        data = bytearray()
        for chunk in self.raw_chunks():
            data += chunk
            self.check_size(None, len(data))
        return bytes(data)

    def chunks(self) -> Iterator[bytes]:
        """The text in UTF-8, which may be cut short."""
        for chunk in self._as_utf8(self.raw_chunks(may_be_cut=True)):
            yield chunk if self.line_end == b"\n" else chunk.replace(self.line_end, b"\n")

    def blocks(self) -> Iterator[Block]:
        unfinished, line = bytearray(), 1
        for chunk in self.chunks():
            if end := chunk.rfind(b"\n") + 1:
                data = _without_byte_order_marks(b"".join([unfinished, memoryview(chunk)[:end]]))
                sizes = np.diff((block := block_of(data, line)).offsets) - 1
                self.check_size(line + int(sizes.argmax()), sizes.max())
                yield block
                unfinished, line = bytearray(), line + len(sizes)
            unfinished += memoryview(chunk)[end:]
            self.check_size(line, len(unfinished))
        if self.is_cut_short:
            self.reject([BadRow(line, "the file is cut short", bytes(unfinished))])
        elif rest := _without_byte_order_marks(bytes(unfinished)):
            yield block_of(rest + b"\n", line)

    def check_size(self, line: int | None, size: int, hint: str = "") -> None:
        if size > self.options.row_limit:
            limit = self.options.max_row_size
            raise self.error(line, f"a row is larger than {limit}, which max_row_size sets{hint}")
        check_readable(size, self.source.name)

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """On threads, unless reading ahead would hold back the lines of a pipe."""
        return map(function, items) if self.source.is_pipe else parallel_map(function, items)

    @cached_property
    def _lines_before(self) -> int:
        with replace(self, start=0, stop=self.start) as before:
            return sum(chunk.count(b"\n") for chunk in before.chunks()) if self.start else 0

    def place(self, line: int | None) -> str:
        unit = "record" if line and self.format == "warc" else "line"
        return self.source.name + (f", {unit} {self._lines_before + line}" if line else "")

    def error(self, line: int | None, problem: str) -> InputError:
        return InputError(f"{self.place(line)}: {problem}.")

    def note(self, line: int | None, remark: str) -> None:
        say_once(self.source, f"Note: {self.place(line)}: {remark}.")

    @property
    def encoding_problem(self) -> str:
        return f"it is not valid {self.encoding}. Name the file's encoding, as in --encoding cp1252"

    def sort_out(
        self, rows: pa.Array, lines: Array, problems: Mapping[int, str]
    ) -> tuple[BoolArray, list[BadRow]]:
        """Which rows are good, and the others: those with `problems`, and those not in UTF-8."""
        problems, good = dict(problems), np.ones(len(rows), np.bool_)
        if not is_utf8(string_bytes(rows)[0].data):
            garbled = [row for row, raw in enumerate(rows.to_pylist()) if not is_utf8(raw)]
            problems |= dict.fromkeys(garbled, self.encoding_problem)
        good[list(problems)] = False
        return good, [BadRow(int(lines[i]), why, rows[i].as_py()) for i, why in problems.items()]

    def reject(self, rows: Collection[BadRow]) -> None:
        if not (rows := sorted(rows)):
            return
        if self.options.bad_rows == "refuse":
            remedy = 'To keep the other rows, set bad_rows = "quarantine" (--bad-rows quarantine)'
            raise self.error(rows[0].line, f"{rows[0].reason}.\n{remedy}")
        lines = [self._lines_before + row.line for row in rows]
        raw = [row.raw.rstrip(b"\r\n").decode(errors="backslashreplace") for row in rows]
        self.on_reject(pa.table([lines, [row.reason for row in rows], raw], REJECTS))


@lru_cache(maxsize=1024)
def say_once(source: Source, message: str) -> None:
    """Training reads a file many times, and must not repeat itself."""
    say(message)


def _without_byte_order_marks(lines: bytes) -> bytes:
    """Files that were joined end to end have byte-order marks at the start of later lines too."""
    if b"\xef" not in lines:
        return lines
    return lines.removeprefix(codecs.BOM_UTF8).replace(b"\n" + codecs.BOM_UTF8, b"\n")
