"""The format of a pipe, or of a file whose name does not tell."""

import json
import re
from collections.abc import Collection

_MAGIC = {b"PAR1\x15": "parquet", b"ARROW1\0": "arrow", b"\xff\xff\xff\xff": "arrow"}
NUMBER = re.compile(r"\s*[-+−]?\.?\d[\d.,]*([eE][-+]?\d+)?\s*")
_COLUMN_NAME = re.compile(r'"[^"]*"|[\w.()/-]*( [\w.()/-]+){0,2}')  # Quoted, or up to three words.


def sniff(first_bytes: bytes, head: bytes, wanted: Collection[str]) -> str:
    """Anything that is not plainly another format is text."""
    for magic, format in _MAGIC.items():
        if first_bytes.startswith(magic):
            return format
    text = head[:8192].decode(errors="replace").lstrip()
    if re.match(r'\{ *"[^"\n]*" *:', text):
        is_indented = re.match(r".*[^}\s]\s*\n\s+[\"{]", text)
        return "json" if is_indented else "jsonl"
    # An array on each line.
    if re.match(r'\[ *["\d-].*\]\s*\n\[ *["\d-]', text) and _is_json(text.partition("\n")[0]):
        return "jsonl"
    # One array of objects, strings or arrays; or an object whose first key is on the next line.
    if re.match(r'\[\s*(\{\s*"|"[^\n]*"\s*[,\]]|\[\s*["\d-])|\{\s*\n\s*"', text):
        return "json"
    if re.match(r"(<[?!][^>]*>\s*)*<tmx\b", text):
        return "tmx"
    first, second, *_ = [*text.splitlines(), "", ""]
    for delimiter in "\t,;":
        names, cells = first.split(delimiter), second.split(delimiter)
        like_names = all(_COLUMN_NAME.fullmatch(name) and name[:1] != " " for name in names)
        has_wanted = any(name.strip('"').lower() in wanted for name in names)
        numbers = sum(bool(NUMBER.fullmatch(cell)) for cell in cells)
        numeric = len(cells) == len(names) and 2 * numbers >= len(cells)
        if len(names) > 1 and like_names and (has_wanted or numeric):
            return "tsv" if delimiter == "\t" else "csv"
    return "text"


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True
