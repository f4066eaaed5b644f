"""What a file holds, by its first bytes."""

import re
from collections.abc import Collection
from functools import cache

from gramline.core.errors import InputError
from gramline.storage.formats import compression_of, format_of, is_markup, refuse_unsupported
from gramline.storage.readers.lines import is_utf8
from gramline.storage.readers.options import ReadOptions

NUMBER = re.compile(r"\s*[-+−]?\.?\d[\d.,]*([eE][-+]?\d+)?\s*")
_COMPRESSIONS = {
    "gzip": rb"\x1f\x8b",
    "zstd": rb"\x28\xb5\x2f\xfd",
    "xz": rb"\xfd7zXZ\0",
    "bz2": rb"BZh\d1AY&SY",
}
_ENCODINGS = {
    "utf-32": rb"\xff\xfe\0\0|\0\0\xfe\xff",
    "utf-16": rb"\xff\xfe|\xfe\xff",
    "utf-16-le": rb"<\0\?\0x\0",  # XML needs no byte-order mark.
    "utf-16-be": rb"\0<\0\?\0x",
}
_FORMATS = {
    "parquet": rb"PAR1\x15",
    "arrow": rb"ARROW1\0|\xff\xff\xff\xff",
    "warc": rb"WARC/[01]\.\d+\s",
    "tmx": rb"(<[?!][^>]*>\s*)*<tmx\b",
    "html": rb"(?i)(<[?!][^>]*>\s*)*?<(!doctype\s+)?html\b",
    # An object that does not go on in an indented line; or an array on each of two lines.
    "jsonl": rb'\{ *"[^"\n]*" *:(?!.*[^}\s]\s*\n\s+["{])|(\[ *(".*|[-\d][-+\d.,eE ]*)]\s*\n){2}',
    "json": rb'\{\s*"[^"\n]*" *:|\[\s*(\{\s*"|"[^\n]*"\s*[,\]]|\[\s*["\d-])',
}
_MARKUP = {
    # <s> and </s> are words in text that was prepared for a language model.
    "markup": rb"(?si)<[?!][-a-z]|<(?!s>)[a-z][^<>]*>.*?(</(?!s>)[a-z]|/>)|\{\\rtf|\\documentclass",
    "subtitles": rb"WEBVTT|\[Script Info]|\{\d+}\{\d+}|(\d+\s+)?[\d:]{5,}[.,]\d+( --> |,\d+:)",
    "a PDF or PostScript document": rb"%PDF-|%!PS",
    "a web archive in the old ARC format": rb"filedesc://",
    "a Git LFS pointer (`git lfs pull` fetches the data)": rb"version https://git-lfs\.",
}
_CONTROLS = bytes([*range(9), *range(0x0E, 0x1B), *range(0x1C, 0x20)])
_COLUMN_NAME = re.compile(r'"[^"]*"|[\w.()/-]*( [\w.()/-]+){0,2}')  # Quoted, or up to three words.


_compiled = cache(re.compile)  # Quicker than the cache of `re`, which counts over many small files.


def _recognized(signatures: dict[str, bytes], start: bytes) -> str | None:
    """The name of the first signature that the bytes start with."""
    for name, pattern in signatures.items():
        if _compiled(pattern).match(start, 0, 1 << 16):
            return name
    return None


def compression_in(name: str, start: bytes) -> str | None:
    return (_recognized(_COMPRESSIONS, start) or compression_of(name)) if start else None


def declared_encoding(start: bytes) -> str | None:
    """What a byte-order mark or an XML declaration says, unless that is UTF-8."""
    declared = re.match(rb"""<\?xml[^>]*encoding=["'](?!utf|UTF)([\w-]+)""", start)
    return declared[1].decode() if declared else _recognized(_ENCODINGS, start)


def format_in(name: str, head: bytes, options: ReadOptions, wanted: Collection[str]) -> str:
    """What the name says, as far as the first lines agree. Only plain text is read as text."""
    refuse_unsupported(name)
    format = format_of(name)
    # A name such as x.warc may be on plain text. Under others, only a signature counts.
    sniffed = sniff(head, wanted) if format in (None, "warc") else _signed_format(head)
    if format in (None, "text") and options.separator:
        return "tsv" if options.separator == b"\t" else "csv"
    # JSON and JSON Lines are each often found under the other's name.
    if format is None or {format, sniffed} in ({"json", "jsonl"}, {"text", "warc"}):
        format = sniffed or "text"
    as_text = 'To read it as text all the same, set input_format = "text" (--input-format text).'
    kind = _recognized(_MARKUP, head.lstrip()) or ("markup" if is_markup(name) else None)
    if format in ("text", "html") and options.row_per == "file":
        format = "text"
    elif kind and (format == "text" or (format in ("csv", "tsv") and not format_of(name))):
        raise InputError(f"{name} is {kind}, which Gramline does not read. {as_text}")
    if format not in ("parquet", "arrow", "warc") and is_binary(head):
        order = "be" if head[:4096:2].count(0) > head[1:4096:2].count(0) else "le"
        raise InputError(
            f"{name} is binary, or UTF-16 with no byte-order mark. For UTF-16, set "
            f'encoding = "utf-16-{order}" (--encoding utf-16-{order}).\n{as_text}'
        )
    return format


def is_binary(head: bytes) -> bool:
    """Whether it has far more control characters than text has, as UTF-16 does too."""
    sample = head[:4096]
    controls = len(sample) - len(sample.translate(None, _CONTROLS))
    if not controls:
        return False
    if any(is_utf8(head[: 4096 + more]) for more in range(4)):  # A character has up to 4 bytes.
        return sample.count(0) > 1 and controls + sample.count(b"\t") >= max(0.4 * len(sample), 4)
    return controls > 0.01 * len(sample)


def _signed_format(head: bytes) -> str | None:
    return _recognized(_FORMATS, head.lstrip() + b"\n")


def sniff(head: bytes, wanted: Collection[str]) -> str:
    if format := _signed_format(head):
        return format
    first, second, *_ = [*head[:8192].decode(errors="replace").lstrip().splitlines(), "", ""]
    for delimiter in "\t,;":
        names, cells = first.split(delimiter), second.split(delimiter)
        like_names = all(_COLUMN_NAME.fullmatch(name) and name[:1] != " " for name in names)
        has_wanted = any(name.strip('"').lower() in wanted for name in names)
        numbers = sum(bool(NUMBER.fullmatch(cell)) for cell in cells)
        numeric = len(cells) == len(names) and 2 * numbers >= len(cells)
        if len(names) > 1 and like_names and (has_wanted or numeric):
            return "tsv" if delimiter == "\t" else "csv"
    return "text"
