"""An ARPA file as pieces of whole lines, each within one section."""

import lzma
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gramline.core.errors import InputError
from gramline.models.common.language.trie import MOST_ORDER
from gramline.models.ngram.binary.header import SIGNATURE

PIECE_BYTES = 4 << 20  # Also the most that a line, or all that comes before the unigrams, may take.
_HEADING = re.compile(rb"\\(?:(\d{1,3})-grams:|end\\)[ \t\r]*(?:\n|\Z)")
_DATA = re.compile(rb"^(?:\xef\xbb\xbf)?[ \t]*\\data\\[ \t\r]*$", re.MULTILINE)
_COUNT = re.compile(rb"ngram\s+(\d{1,3})\s*=\s*(\d{1,18})")
_NEWLINE, _BACKSLASH = b"\n\\"


class Piece(NamedTuple):
    path: Path
    n: int  # The length of the section's n-grams.
    line: int  # The number of the first line.
    text: bytes

    def error(self, offset: int, problem: str) -> InputError:
        """An error about the line that holds the byte at `offset`."""
        line = self.line + self.text.count(b"\n", 0, offset)
        section = f"\\{self.n}-grams:" if self.n else "\\data\\"
        return InputError(f"{self.path}, line {line}, in the section {section} {problem}")


def open_sections(path: Path) -> tuple[list[int], Iterator[Piece]]:
    """How many n-grams of each order the file announces, and then its pieces.

    An empty piece stands at the heading that ends each section.
    """
    blocks = _blocks(path)
    text = next(blocks, b"")
    if text.startswith(SIGNATURE):
        raise InputError(f"{path} is in KenLM's binary format, but compressed. Unpack it first.")
    data = _DATA.search(text)
    if data is None:
        raise InputError(f"{path} is neither a saved model nor an ARPA file: it has no \\data\\.")
    header = Piece(path, 0, 1, text)
    if re.match(rb"\s*[iq]ARPA", text):
        raise InputError(
            f"{path} is in IRSTLM's own format. Convert it with compile-lm --text=yes."
        )
    sizes: list[int] = []
    for line in re.compile(rb"\S[^\n]*").finditer(text, data.end()):
        if sizes and (heading := _HEADING.match(text, line.start())) and heading[1] == b"1":
            first = Piece(path, 1, text.count(b"\n", 0, heading.end()) + 1, text[heading.end() :])
            return sizes, _pieces(first, blocks, sizes)
        count = _COUNT.fullmatch(line[0].strip())
        if count is None or int(count[1]) != len(sizes) + 1:
            wanted = f'"ngram {len(sizes) + 1}=COUNT"' + (" or \\1-grams:" if sizes else "")
            raise header.error(line.start(), f"expected {wanted}, but found {quoted(line[0])}.")
        if len(sizes) == MOST_ORDER:
            raise header.error(line.start(), f"the order is above {MOST_ORDER}, which is the most.")
        sizes.append(int(count[2]))
    raise _cut_short(header)


def _pieces(piece: Piece, blocks: Iterator[bytes], sizes: list[int]) -> Iterator[Piece]:
    while True:
        data = np.frombuffer(piece.text, np.uint8)
        backslashes = np.flatnonzero(data == _BACKSLASH)
        headings = backslashes[(backslashes == 0) | (data[backslashes - 1] == _NEWLINE)]
        stop = int(headings[0]) if len(headings) else len(data)
        if stop:
            yield piece._replace(text=piece.text[:stop])
        line = piece.line + int(np.count_nonzero(data[:stop] == _NEWLINE))
        if not len(headings):
            if (text := next(blocks, None)) is None:
                raise _cut_short(piece)
            piece = piece._replace(line=line, text=text)
            continue
        heading = _HEADING.match(piece.text, stop)
        next_n = None if piece.n == len(sizes) else piece.n + 1  # None stands for the end.
        if heading and not heading[1] and not any(sizes[piece.n :]):
            next_n = None  # Sections that are announced as empty may be left out.
        if heading is None or (int(heading[1]) if heading[1] else None) != next_n:
            wanted = f"\\{next_n}-grams:" if next_n else "\\end\\"
            actual = quoted(piece.text[stop:].partition(b"\n")[0])
            raise piece.error(stop, f"expected {wanted} next, but found {actual}.")
        yield piece._replace(line=line, text=b"")
        if next_n is None:
            for _ in blocks:  # Decompression checks the file only at its end.
                pass
            return
        piece = Piece(piece.path, piece.n + 1, line + 1, piece.text[heading.end() :])


def _blocks(path: Path) -> Iterator[bytes]:
    """The file's bytes, cut after line breaks."""
    try:
        with lzma.open(path) if path.suffix == ".xz" else pa.input_stream(path) as file:
            unfinished = b""
            while block := file.read(PIECE_BYTES):
                if len(block) < PIECE_BYTES:
                    unfinished += block
                    continue
                cut = block.rfind(b"\n") + 1
                if not cut:
                    raise InputError(
                        f"{path} is not an ARPA file: it has a line of over {PIECE_BYTES >> 20} MB."
                    )
                yield unfinished + memoryview(block)[:cut]
                unfinished = block[cut:]
            yield unfinished
    except (OSError, EOFError, lzma.LZMAError) as error:
        raise InputError(f"{path} cannot be read: {error}. It may be cut short.") from None


def _cut_short(piece: Piece) -> InputError:
    last = len(piece.text.rstrip())
    return piece.error(last, "the file ends before \\end\\. It was cut short: copy it again.")


def quoted(text: bytes) -> str:
    """The start of `text` for a message, with control characters escaped but not backslashes."""
    escaped = repr(text[:60].strip().decode(errors="replace"))[1:-1]
    return '"' + escaped.replace("\\\\", "\\") + '"'
