"""What a file's name says about its format and compression."""

import re
from posixpath import splitext

from gramline.core.errors import InputError

FORMULA = r"'*[-=+@\t\r]"
"""The start of a CSV cell that a spreadsheet would run, after any apostrophes that escape it."""

PARTITION = re.compile(r"(\w[\w.% -]*)=([^/]*)")
"""The name of a folder that gives a column's value for all the rows below it, such as lang=en."""

_EXTENSIONS = {
    "text": "txt text",
    "jsonl": "jsonl ndjson",
    "json": "json",
    "csv": "csv",
    "tsv": "tsv tab",
    "parquet": "parquet pq",
    "arrow": "arrow arrows feather ipc",
    "tmx": "tmx",
    "image": "png jpg jpeg gif bmp tif tiff webp pbm pgm ppm",
    "font": "ttf otf ttc",
}
_FORMATS = {f".{end}": name for name, ends in _EXTENSIONS.items() for end in ends.split()}
_COMPRESSIONS = {".gz": "gzip", ".zst": "zstd", ".zstd": "zstd", ".bz2": "bz2", ".xz": "xz"}
_UNSUPPORTED = {  # Each with its remedy.
    **dict.fromkeys([".xlsx", ".xls", ".ods"], "Use CSV, which spreadsheets open and save."),
    **dict.fromkeys([".zip", ".tar", ".tgz", ".7z", ".rar"], "Use the files outside an archive."),
    **dict.fromkeys([".pdf", ".docx", ".doc", ".odt"], "Use plain text."),
    **dict.fromkeys([".npy", ".npz", ".pkl"], "Use Parquet, or pass the array in Python."),
}


def compression_of(name: str) -> str | None:
    return _COMPRESSIONS.get(splitext(name.lower())[1])


def _extension(name: str) -> str:
    stem, suffix = splitext(name.lower().rstrip("/"))
    return splitext(stem)[1] if suffix in _COMPRESSIONS else suffix


def format_of(name: str) -> str | None:
    return _FORMATS.get(_extension(name))


def refuse_unsupported(name: str) -> None:
    """Refuses a well-known format that would only be garbled as text."""
    if remedy := _UNSUPPORTED.get(_extension(name)):
        raise InputError(f"{name}: {_extension(name)} files are not supported. {remedy}")
