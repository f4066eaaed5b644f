"""Web pages: from a crawl's WARC or WET archive, or from an HTML file."""

import codecs
import re
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import pyarrow as pa
import webencodings  # type: ignore[import-untyped]
from fastwarc.warc import ArchiveIterator, WarcRecord

from gramline.core.batches import BATCH_BYTES
from gramline.core.progress import quantity
from gramline.storage.readers.reading import BadRow, Reading
from gramline.storage.readers.sniffing import declared_encoding, is_binary, sniff
from gramline.storage.readers.streams import ChunkFile
from gramline.storage.readers.values import batch_of, no_rows

_CHARSET = r"""(?i)charset\s*=\s*["']?\s*([\w:.-]+)"""
_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16le",
    codecs.BOM_UTF16_BE: "utf-16be",
}
_GARBLED = "bytes outside the page's charset became U+FFFD"


class _Content(NamedTuple):
    kind: str  # "html" or "text" for a page, and else what it is instead.
    media_type: str
    body: bytes


def read_html(reading: Reading) -> Iterator[pa.RecordBatch]:
    html, is_exact = _decoded(_Content("html", "", reading.content()), reading)
    if not is_exact:
        reading.note(None, f"{_GARBLED}. Name the charset, as in --encoding cp1252")
    date = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(reading.source.modified or None))
    page = batch_of([{"url": reading.source.name, "date": date, "html": html}])
    yield page if html else page[:0]


def read_warc(reading: Reading) -> Iterator[pa.RecordBatch]:
    pages: list[dict[str, str | None]] = []
    skipped: Counter[str] = Counter()
    size = garbled = 0
    yield no_rows(["url", "date", "text" if "text" in reading.wanted else "html"])
    for number, record, block in _records(reading):
        url = (record.headers.get("WARC-Target-URI") or "").strip("<>")
        try:
            content = _content(record, block, reading.options.row_limit)
        except OSError as error:
            reading.reject([BadRow(number, f"the page is damaged ({error})", block)])
            continue
        if content.kind not in ("html", "text"):
            skipped[content.kind] += 1
            continue
        reading.check_size(number, max(len(content.body), len(block)))
        text, is_exact = _decoded(content, reading)
        pages.append({"url": url, "date": record.headers.get("WARC-Date"), content.kind: text})
        size, garbled = size + len(content.body), garbled + (not is_exact)
        if size >= BATCH_BYTES:
            yield batch_of(pages)
            pages, size = [], 0
    if pages:
        yield batch_of(pages)
    if skipped:
        kinds = ", ".join(f"{kind}: {count:,}" for kind, count in skipped.most_common())
        total = f"{skipped.total():,} of {quantity(number, 'record')}"
        reading.note(None, f"skipped {total}, which are not pages ({kinds})")
    if garbled:
        reading.note(None, f"in {quantity(garbled, 'page')}, {_GARBLED}")


def _records(reading: Reading) -> Iterator[tuple[int, WarcRecord, bytes]]:
    """Each whole record with its number, and its content up to just past the limit for a row."""
    number, cut = 0, None
    try:
        file = ChunkFile(reading.raw_chunks(may_be_cut=True))
        for record in ArchiveIterator(file, parse_http=False, stream_detect=False):
            number, length = number + 1, record.content_length
            block = record.reader.read(min(length, reading.options.row_limit + 1))
            size = len(block) + record.consume()
            is_whole = size == length and "Content-Length" in record.headers
            if cut is not None or (not is_whole and (number == 1 or b"\nWARC/1." in block)):
                raise OSError("a record's length is missing or wrong")
            if is_whole:
                yield number, record, block
            else:
                cut = BadRow(number, "the file is cut short", block)
    except OSError as error:  # Nobody can tell how many pages the rest holds.
        raise reading.error(max(number, 1), f"it is damaged or not WARC ({error})") from None
    if cut or reading.is_cut_short:
        reading.reject([cut or BadRow(number + 1, "the file is cut short", b"")])


def _content(record: WarcRecord, block: bytes, limit: int) -> _Content:
    kind, media_type = (record.headers.get(name) or "" for name in ("WARC-Type", "Content-Type"))
    status, body = 200, block
    if kind == "response" and block.startswith(b"HTTP/"):
        status, media_type, body = _response(block, limit)
    if not 200 <= status < 300:
        kind = f"status {status}"
    elif kind == "conversion":
        kind = "text"
    elif kind in ("response", "resource"):
        is_html = "html" in (media_type.lower() or sniff(body, ()))
        is_readable = (
            declared_encoding(body) or "utf-16" in media_type.lower() or not is_binary(body)
        )
        kind = "html" if is_html and is_readable else "not HTML"
    return _Content(kind, media_type, body)


def _response(block: bytes, limit: int) -> tuple[int, str, bytes]:
    """The status, the type and the body of an HTTP response, unchunked and decompressed."""
    stored, decoded = WarcRecord(), WarcRecord()
    for response in stored, decoded:
        response.is_http = True
        response.set_bytes_content(block)
    stored.parse_http("none", quirks_mode=True)
    headers, body = stored.http_headers, stored.reader.read()
    if "Content-Encoding" in headers or "Transfer-Encoding" in headers:
        try:
            decoded.parse_http("all", quirks_mode=True)
            body = decoded.reader.read(limit + 1)
        except OSError:
            if is_binary(body):  # If not, the crawler decoded it and left the header as it was.
                raise
    return headers.status_code or 0, headers.get("Content-Type") or "", body


def _decoded(content: _Content, reading: Reading) -> tuple[str, bool]:
    """The text in the first declared charset that fits it, and whether one does."""
    kind, media_type, body = content
    start = body[:8192].decode("latin-1") if kind == "html" else ""
    # A tag that could be read as ASCII is wrong to claim UTF-16.
    tags = re.sub("(?i)utf-?16", "utf-8", " ".join(re.findall("(?i)<meta[^>]+", start)))
    labels = [*re.findall(_CHARSET, f"{media_type} {tags}"), declared_encoding(body) or "", "utf-8"]
    labels = [label for mark, label in _MARKS.items() if body.startswith(mark)] or labels
    # By the web's own table of labels, in which latin1 means cp1252.
    charsets = [known.codec_info for known in map(webencodings.lookup, labels) if known]
    charsets.append(codecs.lookup(reading.options.encoding))
    for charset in charsets:
        with suppress(UnicodeError):
            # A crawler may cut a page inside its last character, which this leaves out.
            return charset.incrementaldecoder().decode(body).removeprefix("\ufeff"), True
    return charsets[0].decode(body, "replace")[0], False
