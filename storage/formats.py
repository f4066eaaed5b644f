"""What a file's name says about its format and compression."""

import re
from functools import lru_cache
from posixpath import splitext
from urllib.parse import unquote

from gramline.core.errors import InputError

FORMULA = r"'*[-=+@\t\r]"
"""The start of a CSV cell that a spreadsheet would run, after any apostrophes that escape it."""

ESCAPED_HEADER = rb'(?s)"[^",;\n]*"(,[^"]|(?=\n)(?!.*\n"[^",;\s][^",;\t\r\n]*"\n))'
"""How a CSV file that we wrote says that its formulas are escaped, in a way that no reader minds.

Its first name has needless quotes, which the next name lacks, or in one column every other row.
"""

PARTITION = re.compile(r"(\w[\w.% -]*)=([^/]*)")
"""The name of a folder that gives a column's value for all the rows below it, such as lang=en."""

NAMES_REMEMBERED = 1 << 17
"""A landing folder is listed again and again, so what follows from so many names is kept."""

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_EXTENSIONS = {
    "text": "txt text",
    "jsonl": "jsonl ndjson",
    "json": "json",
    "csv": "csv",
    "tsv": "tsv tab",
    "parquet": "parquet pq",
    "arrow": "arrow arrows feather ipc",
    "tmx": "tmx",
    "warc": "warc wet",
    "html": "html htm xhtml",
    "image": "png jpg jpeg gif bmp tif tiff webp pbm pgm ppm",
    "font": "ttf otf ttc",
}
_FORMATS = {f".{end}": name for name, ends in _EXTENSIONS.items() for end in ends.split()}
_COMPRESSIONS = {".gz": "gzip", ".zst": "zstd", ".zstd": "zstd", ".bz2": "bz2", ".xz": "xz"}
_MARKUP = "xml sgm sgml svg xlf xliff rss tex rtf po srt vtt ass ssa sbv ttml conllu eml mbox css"
_WEB_ASSETS = "css js map ico svg woff woff2 eot"
_UNSUPPORTED = {  # Each with its remedy.
    **dict.fromkeys([".xlsx", ".xls", ".ods"], "Use CSV, which spreadsheets open and save."),
    **dict.fromkeys([".zip", ".tar", ".tgz", ".7z", ".rar"], "Use the files outside an archive."),
    **dict.fromkeys([".pdf", ".docx", ".doc", ".odt"], "Use plain text."),
    **dict.fromkeys([".npy", ".npz", ".pkl"], "Use Parquet, or pass the array in Python."),
}


def compression_of(name: str) -> str | None:
    return _COMPRESSIONS.get(splitext(name.lower())[1])


@lru_cache(NAMES_REMEMBERED)
def _extension(name: str) -> str:
    stem, suffix = splitext(name.lower().rstrip("/"))
    return splitext(stem)[1] if suffix in _COMPRESSIONS else suffix


def format_of(name: str) -> str | None:
    return _FORMATS.get(_extension(name))


def is_markup(name: str) -> bool:
    return _extension(name)[1:] in _MARKUP.split()


def is_image(name: str) -> bool:
    """A font counts, as it is read for the images of its letters."""
    return format_of(name) in ("image", "font")


def is_web_asset(name: str) -> bool:
    """Whether it is of a kind that is saved beside a web page."""
    return is_image(name) or _extension(name)[1:] in _WEB_ASSETS.split()


def partitions_of(name: str) -> dict[str, str | None]:
    """The values that a file's `key=value` folders give, as Hive and Spark write them."""
    folders = filter(None, map(PARTITION.fullmatch, name.split("/")[:-1]))
    values = {unquote(folder[1]): unquote(folder[2]) for folder in folders}
    return {key: None if value == _NULL_PARTITION else value for key, value in values.items()}


def refuse_unsupported(name: str) -> None:
    """Refuses a well-known format that would only be garbled as text."""
    if remedy := _UNSUPPORTED.get(_extension(name)):
        raise InputError(f"{name}: {_extension(name)} files are not supported. {remedy}")
