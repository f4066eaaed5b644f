"""The start of a row as the report quotes it, less whatever the project masks."""

from collections.abc import Iterable, Sequence
from html import unescape
from urllib.parse import unquote

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from gramline.cleaning.chain import DETAIL, REASON
from gramline.cleaning.contract import Context
from gramline.cleaning.registry import Entry, make_cleaner
from gramline.models.roles import Columns
from gramline.storage.cells import as_text
from gramline.storage.store.aliases import column_at
from gramline.storage.store.objects import Objects
from gramline.storage.store.parts import RESERVED, as_models_read, read_table
from gramline.storage.store.views import View

SHOWN_CHARACTERS = 300
# More is taken than is shown, since an address that is cut in two at the end would not be masked.
TAKEN_CHARACTERS, _UNSAFE_END = 600, 120
_MOST_CELLS, _CELL_CHARACTERS = 12, 60


class Quote(msgspec.Struct, array_like=True):
    batch: int
    text: str | None
    url: str | None
    reason: str | None = None  # If it was dropped.
    detail: str | None = None


def quotes_of(rows: pa.Table, columns: Columns, batch: int, dropped: bool = False) -> list[Quote]:
    """A few rows' text, or the two sides of their pairs, or else their cells."""

    def cells(name: str) -> list[str | None]:
        column = column_at(rows, name)
        if column is None or "binary" in str(column.type) or pa.types.is_nested(column.type):
            return [None] * len(rows)
        starts: list[str | None] = pc.utf8_slice_codeunits(
            as_text(column), 0, TAKEN_CHARACTERS
        ).to_pylist()
        return starts

    def of_role(role: str) -> list[str | None]:
        return cells(columns.get(role, [role])[0])

    texts, urls = of_role("text"), of_role("url")
    if all(text is None for text in texts):
        pairs = zip(of_role("source"), of_role("target"), strict=True)
        half = SHOWN_CHARACTERS // 2
        texts = [f"{_whole_words(a, half)} ||| {b}" if a and b else None for a, b in pairs]
    if all(value is None for value in (*texts, *urls)):
        hidden = {*RESERVED, REASON, DETAIL, *columns.get("html", ["html"])}
        names = [name for name in rows.column_names if name not in hidden][:_MOST_CELLS]

        def listed(row: tuple[str | None, ...]) -> str:
            filled = ((name, cell) for name, cell in zip(names, row, strict=True) if cell)
            return ", ".join(f"{name} = {_whole_words(c, _CELL_CHARACTERS)}" for name, c in filled)

        if names:
            texts = [listed(row) for row in zip(*map(cells, names), strict=True)]
    why = [cells(REASON), cells(DETAIL)] if dropped else []
    return [Quote(batch, *row) for row in zip(texts, urls, *why, strict=True)]


def _whole_words(text: str, most: int) -> str:
    """It ends after a word with a letter, so that no address or number is cut in two."""
    if len(text) <= most:
        return text
    words = text[:most].split(" ")[:-1]
    while words and not words[-1].isalpha():
        words.pop()
    return " ".join([*words, "…"])


def read_quotes(
    objects: Objects, view: View, rows: Sequence[int], columns: Columns
) -> dict[int, Quote]:
    """Some rows of a stored part, by their numbers."""
    if not len(rows):
        return {}
    table = as_models_read(read_table(objects, view.part.file).take(rows), view)
    return dict(zip(rows, quotes_of(table, columns, view.batch.number), strict=True))


def shown(texts: Iterable[str | None], masks: Sequence[Entry]) -> list[str | None]:
    """Texts masked and shortened. Any may be from a row that never got as far as `mask`."""
    taken = [text and text[:TAKEN_CHARACTERS] for text in texts]
    results = []
    for before, text in zip(taken, masked(taken, masks), strict=True):
        end = SHOWN_CHARACTERS
        if before and text and len(before) == TAKEN_CHARACTERS:
            end = max(min(end, len(text) - _UNSAFE_END), 0)
        results.append(text[:end].rstrip() + "…" if text and len(text) > end else text)
    return results


def masked(texts: list[str | None], masks: Sequence[Entry]) -> list[str | None]:
    if not (texts and masks):
        return texts
    # What only shows as an address once it is decoded, as in jo%40example.org, is hidden too.
    decoded = [text and unquote(unescape(text)) for text in texts]
    batch = pa.record_batch({"text": pa.array([*texts, *decoded], pa.string())})
    for entry in masks:
        batch = make_cleaner(entry, Context()).conceal(batch)
    concealed = batch["text"].to_pylist()
    as_written, as_decoded = concealed[: len(texts)], concealed[len(texts) :]
    # A text is shown decoded only if that form had anything to hide.
    return [
        written if hidden == plain else hidden
        for written, plain, hidden in zip(as_written, decoded, as_decoded, strict=True)
    ]
