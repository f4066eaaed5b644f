"""`decontaminate`: drops the rows that hold an item of a benchmark."""

import os
from pathlib import Path
from typing import Annotated

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.cleaning.contract import Cleaner, Context, Outcome, reasons_from
from gramline.cleaning.cuts import Measured, Threshold
from gramline.cleaning.matching import WINDOW, WindowSet, fold, window_hashes
from gramline.core.arrays import BoolArray, Int64Array, UInt64Array, offsets_of, owners_of
from gramline.core.errors import InputError
from gramline.core.progress import quantity, say
from gramline.core.settings import Settings, about
from gramline.models.roles import column_of, find_column
from gramline.storage.cells import as_text
from gramline.storage.readers import Input, ReadOptions

_LEAST_WINDOWS = 3  # A short item must be there whole.
_TEMPLATE_ITEMS = 10  # A window that this many items share is an instruction, or a stock phrase.


class DecontaminateSettings(Settings, frozen=True, kw_only=True):
    against: Annotated[str | tuple[str, ...], about("The benchmarks' files. Patterns with * work.")]
    column: Annotated[
        str | tuple[str, ...], about("Their column that holds the items, or several such columns.")
    ] = "text"
    min_overlap: Annotated[
        float, about("A row goes if it holds this share of an item.", gt=0, le=1)
    ] = 0.5


class Decontaminate(Cleaner[DecontaminateSettings]):
    """Drops rows that hold a benchmark's items, and names the item.

    Each item is cut into windows of letters, which are looked for at every letter of a row.
    """

    name = "decontaminate"
    settings_type = DecontaminateSettings

    def __init__(self, settings: DecontaminateSettings, context: Context) -> None:
        super().__init__(settings, context)
        if not settings.against or not settings.column:
            raise InputError("against and column cannot be empty.")

    def files(self) -> list[Path]:
        patterns = _several(self.settings.against)
        return list(dict.fromkeys(path for each in patterns for path in self.context.files(each)))

    def prepare(self) -> None:
        items = pa.concat_tables([self._items(path) for path in self.files()])
        # Copies of an item would make its words look like a template.
        texts = items["text"].combine_chunks()
        first = pc.index_in(pc.unique(texts.drop_null()), texts)
        self._names, folded = items["name"].combine_chunks().take(first), fold(texts.take(first))

        lengths = np.diff(folded.offsets)
        counts = np.where(lengths < WINDOW, 0, -(-lengths // WINDOW))
        if short := int((counts == 0).sum()):
            message = f"too short to look for, with under {WINDOW} letters"
            if not counts.any():
                raise InputError(f"decontaminate: every item is {message}. Check its `column`.")
            say(f"Note: decontaminate skips {quantity(short, 'item')} {message}.")
        if not len(counts):
            raise InputError("decontaminate: the benchmarks have no items.")
        owners, steps = _ranges(counts)
        starts = folded.offsets[owners] + np.minimum(steps * WINDOW, lengths[owners] - WINDOW)
        hashes = window_hashes(folded.letters, starts)

        every = WindowSet(hashes)
        sharing = np.bincount(every.find(folded)[1], minlength=len(every.hashes))
        telling = sharing[np.searchsorted(every.hashes, hashes)] < _TEMPLATE_ITEMS
        # An item that has few other windows is told from the others only by all of its windows.
        generic = np.bincount(owners, telling, len(counts)) < np.minimum(counts, _LEAST_WINDOWS)
        used = telling | generic[owners]
        self._index(hashes[used], owners[used], generic)

    def _index(self, hashes: UInt64Array, owners: Int64Array, whole: BoolArray) -> None:
        self._windows = WindowSet(hashes)
        pairs = np.unique(np.searchsorted(self._windows.hashes, hashes) * len(whole) + owners)
        windows, self._owners = np.divmod(pairs, len(whole))
        self._first_owner = offsets_of(np.bincount(windows))
        self._sizes = np.bincount(self._owners, minlength=len(whole))
        enough = np.maximum(np.ceil(self._sizes * self.settings.min_overlap), _LEAST_WINDOWS)
        self._needed = np.where(whole, self._sizes, np.minimum(enough, self._sizes))

    def _items(self, path: Path) -> pa.Table:
        """Each item's `text` and `name`."""
        file = os.path.relpath(path, self.context.folder)
        columns = _several(self.settings.column)
        pieces, rows_before, has_items = [], 0, False
        for batch in Input(path, ReadOptions(), columns):
            numbers = pa.array(np.arange(len(batch)) + rows_before + 1).cast(pa.string())
            names = pc.binary_join_element_wise(f"{file} row ", numbers, "")
            if id_column := find_column(batch.schema, "id"):
                ids = as_text(batch.column(id_column))
                names = pc.coalesce(pc.binary_join_element_wise(f"{file} id ", ids, ""), names)
            for name in filter(None, (find_column(batch.schema, name) for name in columns)):
                pieces.append(pa.table({"text": as_text(column_of(batch, name)), "name": names}))
                has_items = True
            if not has_items:
                raise InputError(
                    f'decontaminate: {file} has no column "{columns[0]}". It has: '
                    f'{", ".join(batch.schema.names)}. Name the one to read with column = "NAME".'
                )
            rows_before += len(batch)
        if not pieces:
            raise InputError(f"decontaminate: {file} is empty.")
        return pa.concat_tables(pieces)

    def clean(self, batch: pa.RecordBatch) -> Outcome:
        rows, windows = self._windows.find(fold(self.context.read(batch)))
        hits, steps = _ranges(np.diff(self._first_owner)[windows])
        items = self._owners[self._first_owner[windows[hits]] + steps]
        pairs, found = np.unique(rows[hits] * len(self._sizes) + items, return_counts=True)
        rows, items = np.divmod(pairs, len(self._sizes))
        shares, most = found / self._sizes[items], np.full(len(batch), np.nan)
        np.fmax.at(most, rows, shares)
        # Of several items, a row is named after the one that it holds most of.
        order = np.lexsort((items, -found, -shares))
        order = order[(found >= self._needed[items])[order]]
        held, best = np.unique(rows[order], return_index=True)
        item_of_row = np.full(len(batch), -1)
        item_of_row[held] = items[order[best]]
        names = self._names.take(pa.array(item_of_row, mask=item_of_row < 0))
        measure, holds = "Share of a benchmark item that the row holds", item_of_row >= 0
        overlap = Threshold("min_overlap", measure, "<", self.settings.min_overlap)
        reasons = reasons_from(holds, ["benchmark item"])
        return Outcome(batch, reasons, names, measured=[Measured(overlap, most, holds)])


def _several(names: str | tuple[str, ...]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else names


def _ranges(counts: Int64Array) -> tuple[Int64Array, Int64Array]:
    """The pairs (i, j) with j below `counts[i]`."""
    offsets = offsets_of(counts)
    owners = owners_of(offsets)
    return owners, np.arange(len(owners)) - offsets[owners]
