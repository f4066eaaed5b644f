"""Web pages: from a crawl's WARC or WET archive, or from an HTML file."""

import codecs
import re
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal, NamedTuple

import pyarrow as pa
import webencodings  # type: ignore[import-untyped]
from fastwarc.warc import ArchiveIterator, WarcRecord

from gramline.core.batches import BATCH_BYTES
from gramline.core.progress import quantity
from gramline.storage.readers.lines import is_utf8
from gramline.storage.readers.reading import BadRow, Reading
from gramline.storage.readers.sniffing import declared_encoding, is_binary, sniff
from gramline.storage.readers.streams import ChunkFile
from gramline.storage.readers.values import no_rows

_CHARSET = re.compile(r"""(?i)charset\s*=\s*["']?\s*([\w:.-]+)""")
_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16le",
    codecs.BOM_UTF16_BE: "utf-16be",
}
_GARBLED = "bytes outside the page's charset became U+FFFD"
_Page = dict[str, str | bytes | None]  # By column. Bytes are valid UTF-8.


class _Content(NamedTuple):
    kind: str  # "html" or "text" for a page, and else what it is instead.
    media_type: str
    body: bytes


def read_html(reading: Reading) -> Iterator[pa.RecordBatch]:
    html, is_exact = _in_utf8(_Content("html", "", reading.content()), reading)
    if not is_exact:
        reading.note(None, f"{_GARBLED}. Name the charset, as in --encoding cp1252")
    date = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(reading.source.modified or None))
    page = _batch_of([{"url": reading.source.name, "date": date, "html": html}])
    yield page if html else page[:0]


def read_warc(reading: Reading) -> Iterator[pa.RecordBatch]:
    pages: list[_Page] = []
    skipped: Counter[str] = Counter()
    size, garbled, limit = 0, 0, reading.options.row_limit
    yield no_rows(["url", "date", "text" if "text" in reading.wanted else "html"])
    for number, record, block in _records(reading, limit):
        url = (record.headers.get("WARC-Target-URI") or "").strip("<>")
        try:
            content = _content(record, block, limit)
        except OSError as error:
            reading.reject([BadRow(number, f"the page is damaged ({error})", block)])
            continue
        if content.kind not in ("html", "text"):
            skipped[content.kind] += 1
            continue
        reading.check_size(number, max(len(content.body), len(block)))
        text, is_exact = _in_utf8(content, reading)
        pages.append({"url": url, "date": record.headers.get("WARC-Date"), content.kind: text})
        size, garbled = size + len(content.body), garbled + (not is_exact)
        if size >= BATCH_BYTES:
            yield _batch_of(pages)
            pages, size = [], 0
    if pages:
        yield _batch_of(pages)
    if skipped:
        kinds = ", ".join(f"{kind}: {count:,}" for kind, count in skipped.most_common())
        total = f"{skipped.total():,} of {quantity(number, 'record')}"
        reading.note(None, f"skipped {total}, which are not pages ({kinds})")
    if garbled:
        reading.note(None, f"in {quantity(garbled, 'page')}, {_GARBLED}")


def _batch_of(pages: list[_Page]) -> pa.RecordBatch:
    names = dict.fromkeys(name for page in pages for name in page)
    columns = {name: [page.get(name) for page in pages] for name in names}
    return pa.record_batch(
        {name: pa.array(values, pa.binary()).view(pa.string()) for name, values in columns.items()}
    )


def _records(reading: Reading, limit: int) -> Iterator[tuple[int, WarcRecord, bytes]]:
    """Each whole record with its number, and its content up to just past the limit for a row."""
    number, cut = 0, None
    try:
        file = ChunkFile(reading.raw_chunks(may_be_cut=True))
        for record in ArchiveIterator(file, parse_http=False, stream_detect=False):
            number, length = number + 1, record.content_length
            block = record.reader.read(min(length, limit + 1))
            size = len(block) + record.consume()
            is_whole = size == length and bool(record.headers.get("Content-Length"))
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
    stored = _parsed_http(block, "none")
    headers, body = stored.http_headers, stored.reader.read()
    if "Content-Encoding" in headers or "Transfer-Encoding" in headers:
        try:
            body = _parsed_http(block, "all").reader.read(limit + 1)
        except OSError:
            if is_binary(body):  # If not, the crawler decoded it and left the header as it was.
                raise
    return headers.status_code or 0, headers.get("Content-Type") or "", body


def _parsed_http(block: bytes, decoding: Literal["none", "all"]) -> WarcRecord:
    response = WarcRecord()
    response.is_http = True
    response.set_bytes_content(block)
    response.parse_http(decoding, quirks_mode=True)
    return response


def _in_utf8(content: _Content, reading: Reading) -> tuple[bytes, bool]:
    """The text, read in the first charset that fits it, and whether one does."""
    body = content.body
    for charset in _charsets(content, reading):
        if charset.name == "utf-8" and is_utf8(body):
            return body.removeprefix(codecs.BOM_UTF8), True
        with suppress(UnicodeError):
            # A crawler may cut a page inside its last character, which this leaves out.
            return charset.incrementaldecoder().decode(body).removeprefix("\ufeff").encode(), True
    return next(_charsets(content, reading)).decode(body, "replace")[0].encode(), False


def _charsets(content: _Content, reading: Reading) -> Iterator[codecs.CodecInfo]:
    """Those that the page declares, and then the user's."""
    for label in _charset_labels(content):
        # By the web's own table of labels, in which latin1 means cp1252.
        if known := webencodings.lookup(label):
            yield known.codec_info
    yield codecs.lookup(reading.options.encoding)


def _charset_labels(content: _Content) -> Iterator[str]:
    kind, media_type, body = content
    for mark, label in _MARKS.items():
        if body.startswith(mark):
            yield label
            return
    yield from _CHARSET.findall(media_type)
    if kind == "html":
        tags = " ".join(re.findall("(?i)<meta[^>]+", body[:8192].decode("latin-1")))
        # A tag that could be read as ASCII is wrong to claim UTF-16.
        yield from _CHARSET.findall(re.sub("(?i)utf-?16", "utf-8", tags))
    if declared := declared_encoding(body):
        yield declared
    yield "utf-8"
