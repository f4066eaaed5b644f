"""Finds the stored rows that a request to forget names."""

import os
import re
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from gramline.core.arrays import BoolArray, UInt64Array, among
from gramline.core.duck import connect, explained, identifier, literal
from gramline.core.errors import InputError, unknown
from gramline.core.threads import parallel_map
from gramline.models.roles import rows_by_value
from gramline.storage.store.ledger import Batch, Ledger
from gramline.storage.store.parts import PART, ROW, own_columns, read_table
from gramline.storage.store.views import View
from gramline.tasks.plan.corpora import keying_of
from gramline.tasks.plan.uses import with_groups
from gramline.workspace.row_keys import content_hashes
from gramline.workspace.sql import models_named
from gramline.workspace.workspace import Workspace

_NO_HASHES = np.zeros(0, np.uint64)


class Choice(NamedTuple):
    rows: dict[str, BoolArray]  # By part.
    hashes: UInt64Array  # Of the content that no row will have once these are gone.
    rejects: dict[str, BoolArray]  # By part, the quarantined rows whose text is erased.
    whole: set[int]  # The batches that go with all their rejects.
    copies: int = 0  # Rows with the same content that stay.


class Chooser:
    """It also looks in duplicates, and in batches that have left the corpus."""

    def __init__(self, workspace: Workspace, ledger: Ledger, corpus: str) -> None:
        self._workspace, self._ledger, self._corpus = workspace, ledger, corpus
        self.keying = keying_of(workspace, corpus)
        self.batches = [batch for batch in ledger.batches.values() if batch.corpus == corpus]
        self.parts = {part.id: part for batch in self.batches for part in batch.parts}

    def by_source(self, sources: Sequence[str]) -> Choice:
        """A file takes only its own rows, so junk that quotes good rows does not take those."""
        batches = [batch for source in sources for batch in self._batches_from(source)]
        rows = {part.id: np.ones(part.rows, np.bool_) for batch in batches for part in batch.parts}
        hashes = self._hashes_of(rows)
        copies = self._rows_with(hashes, [part for part in self.parts if part not in rows])
        unique = np.setdiff1d(hashes, self._hashes_of(copies))
        count = sum(int(mask.sum()) for mask in copies.values())
        return Choice(rows, unique, self._quarantined(batches), {b.number for b in batches}, count)

    def by_id(self, ids: Sequence[str]) -> Choice:
        name = self.keying.columns.get("id", ["id"])[0]
        known = {column.lower() for batch in self.batches for column in batch.columns}
        path = [name] if name.lower() in known else name.split(".")
        if known and path[0].lower() not in known:
            raise InputError(
                f'{self._corpus} has no column "{name}". '
                'Name its ids with columns = { id = "NAME" }.'
            )
        column = ".".join(map(identifier, path))
        choice = self._by_sql(f"{column}::VARCHAR IN ({', '.join(map(literal, ids))})")
        # A malformed row has no columns, so it goes if an id stands anywhere in it.
        pattern = rf"(^|\W)({'|'.join(map(re.escape, ids))})(\W|$)".replace("\\ ", " ")
        return choice._replace(rejects=self._quarantined(self.batches, pattern))

    def by_condition(self, condition: str) -> Choice:
        """No condition can be tested on a malformed row, so any of them may be meant."""
        return self._by_sql(condition)._replace(rejects=self._quarantined(self.batches))

    def _by_sql(self, condition: str) -> Choice:
        """The rows take their exact copies along, or their text would stay."""
        rows = self._matching(condition) if self.parts else {}
        hashes = self._hashes_of(rows)
        for part, copies in self._rows_with(hashes, list(self.parts)).items():
            rows[part] = copies | rows.get(part, False)
        return Choice(rows, hashes, {}, set())

    def _quarantined(self, batches: list[Batch], pattern: str = "") -> dict[str, BoolArray]:
        """The batches' quarantined rows that still have their text, with `pattern` in it."""
        masks = {}
        for part in (part for batch in batches for part in batch.rejects):
            raw = read_table(self._workspace.objects, part.file, ["raw"])["raw"]
            masks[part.id] = np.asarray(pc.match_substring_regex(raw, pattern).fill_null(False))
        return {part: mask for part, mask in masks.items() if mask.any()}

    def _batches_from(self, source: str) -> list[Batch]:
        """A file goes by a name that it has had, a path from here, a glob, or its last part."""
        config = self._workspace.config
        places = {os.path.realpath(source), os.path.realpath(config.locate(source))}

        def where(test: Callable[[str], bool]) -> list[Batch]:
            return [batch for batch in self.batches if any(map(test, self._names(batch)))]

        found = where(lambda name: os.path.realpath(config.locate(name)) in places)
        if found := found or where(lambda name: fnmatchcase(name, source)):
            return found
        found = where(lambda name: Path(name).name == source)
        if len(alike := sorted({batch.name for batch in found})) > 1:
            raise InputError(f'"{source}" could be {" or ".join(alike[:3])}. Name its folder.')
        if not found:
            raise unknown(f"file of {self._corpus},", source, [b.name for b in self.batches][-50:])
        return found

    def _names(self, batch: Batch) -> set[str]:
        record = self._ledger.sources.get(batch.source)
        return {*batch.name.split(" + "), batch.name, record.name if record else batch.name}

    def _matching(self, condition: str) -> dict[str, BoolArray]:
        workspace, ledger = self._workspace, self._ledger
        marked = {view.part.id: view for view in workspace.views(ledger, self._corpus)}
        views = [marked.get(p.id, View(b, p, "", None)) for b in self.batches for p in b.parts]
        models = with_groups(workspace, models_named(workspace.config, [condition]))
        with connect() as connection, explained("--where"):
            rows = workspace.select(connection, ledger, self._corpus, views, models)
            query = f"SELECT _part, _row FROM ({rows}) WHERE ({condition}\n)"
            found = connection.sql(query).to_arrow_table()
        masks, numbers = {}, found[ROW].to_numpy()
        for part, own in rows_by_value(found[PART].combine_chunks()):
            masks[part] = np.zeros(self.parts[part].rows, np.bool_)
            masks[part][numbers[own]] = True
        return masks

    def _hashes(self, part: str) -> UInt64Array:
        """Zeros for rows that lack the columns that the corpus now names."""
        table = own_columns(read_table(self._workspace.objects, self.parts[part].file))
        try:
            return np.concatenate([content_hashes(b, self.keying) for b in table.to_batches()])
        except InputError:
            return np.zeros(len(table), np.uint64)

    def _hashes_of(self, rows: dict[str, BoolArray]) -> UInt64Array:
        found = parallel_map(lambda part: self._hashes(part)[rows[part]], rows)
        hashes: UInt64Array = np.unique(np.concatenate([_NO_HASHES, *found]))
        return np.extract(hashes != 0, hashes)

    def _rows_with(self, hashes: UInt64Array, parts: list[str]) -> dict[str, BoolArray]:
        parts = parts if len(hashes) else []
        masks = parallel_map(lambda part: among(self._hashes(part), hashes), parts)
        return {part: mask for part, mask in zip(parts, masks, strict=True) if mask.any()}
