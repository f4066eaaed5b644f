"""Small tables on standard output, for people or as JSON."""

import unicodedata
from typing import Any

import click
import msgspec

Row = dict[str, Any]


def print_json(value: Any) -> None:
    encoder = msgspec.json.Encoder(enc_hook=str, decimal_format="number")
    click.echo(encoder.encode(value).decode())


def print_rows(rows: list[Row], as_json: bool = False) -> None:
    if as_json:
        print_json(rows)
        return
    if not rows:
        return
    names = list(rows[0])
    lines = [names, *([_cell(row[name]) for name in names] for row in rows)]
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]
    numeric = [any(type(row[name]) in (int, float) for row in rows) for name in names]
    for line in lines:
        cells = []
        for cell, width, right in zip(line, widths, numeric, strict=True):
            padding = " " * (width - _width(cell))
            cells.append(padding + cell if right else cell + padding)
        click.echo("  ".join(cells).rstrip())


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    text = "" if value is None else str(value)
    # Corpus text must not move the cursor or break the table.
    return "".join(repr(c)[1:-1] if unicodedata.category(c) == "Cc" else c for c in text)


def _width(text: str) -> int:
    """The columns that the text takes in a terminal."""
    wide = sum(unicodedata.east_asian_width(c) in "WF" for c in text)
    combining = sum(unicodedata.combining(c) != 0 for c in text)
    return len(text) + wide - combining
