"""Finds the stored rows that a request to forget names."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.cleaning.duplicates import Nearness, find_originals
from gramline.core.arrays import BoolArray, UInt64Array, among
from gramline.core.columns import column_path
from gramline.core.duck import connect, explained, literal
from gramline.core.errors import InputError, unknown
from gramline.core.threads import parallel_map
from gramline.models.roles import rows_by_value
from gramline.storage.store.ledger import Batch, Ledger
from gramline.storage.store.parts import NO_CONTENT, PART, ROW, read_table, read_view
from gramline.workspace.conditions import located
from gramline.workspace.items import ProjectCorpus
from gramline.workspace.row_keys import Content, content_of, texts_in
from gramline.workspace.sql import corpus_sql
from gramline.workspace.workspace import Workspace

Masks = dict[str, BoolArray]  # By part.
_NO_HASHES = np.zeros(0, np.uint64)


class Choice(NamedTuple):
    rows: Masks
    hashes: UInt64Array  # Of the content that no row will have once these are gone.
    rejects: Masks  # The quarantined rows whose text is erased.
    whole: set[int]  # The batches that go with all their rejects.
    copies: int = 0  # Rows with the same content that stay.


class Chooser:
    """It also looks in duplicates, and in batches that are discarded or have left the corpus."""

    def __init__(self, workspace: Workspace, ledger: Ledger, corpus: ProjectCorpus) -> None:
        self._workspace, self._ledger, self._corpus = workspace, ledger, corpus
        self._objects = workspace.store.objects
        self.batches = ledger.batches_of(corpus.name)
        self._views = {view.part.id: view for view in corpus.whole_parts(self.batches)}

    def by_batches(self, batches: list[Batch]) -> Choice:
        """A file takes only its own rows, so junk that quotes good rows does not take those."""
        rows = {part.id: np.ones(part.rows, np.bool_) for batch in batches for part in batch.parts}
        hashes = self._hashes_of(rows)
        copies = self._rows_with(hashes, [part for part in self._views if part not in rows])
        return Choice(
            rows=rows,
            hashes=np.setdiff1d(hashes, self._hashes_of(copies)),
            rejects=self._quarantined(batches),
            whole={batch.number for batch in batches if batch.parts or batch.rejects},
            copies=count(copies),
        )

    def by_id(self, ids: Sequence[str]) -> Choice:
        names = self._corpus.columns.get("id", ["id"])
        columns = [name for batch in self.batches for name in batch.columns]
        has_former_name = any("id" in batch.roles for batch in self.batches)
        if columns and not has_former_name and not any(column_path(columns, n) for n in names):
            raise InputError(
                f'{self._corpus.name} has no column "{names[0]}". '
                'Name its ids with columns = { id = "NAME" }.'
            )
        choice = self._by_sql(f"id::VARCHAR IN ({', '.join(map(literal, ids))})")
        # A malformed row has no columns, so it goes if an id stands anywhere in it.
        pattern = rf"(^|\W)({'|'.join(map(re.escape, ids))})(\W|$)".replace("\\ ", " ")
        return choice._replace(rejects=self._quarantined(self.batches, pattern))

    def by_condition(self, condition: str) -> Choice:
        """A malformed row has no columns to test, so if any stored row is meant, it may be too."""
        condition = located(condition, self._corpus.folder)[0]
        choice = self._by_sql(condition)
        rejects = self._quarantined(self.batches) if choice.rows else self._as_text(condition)
        return choice._replace(rejects=rejects)

    def _by_sql(self, condition: str) -> Choice:
        """The rows take their copies along, or their text would stay."""
        rows = self._matching(condition) if self._views else {}
        if rows and self._corpus.similarity:
            rows = self._with_near_copies(rows, self._corpus.similarity)
        hashes = self._hashes_of(rows)
        for part, copies in self._rows_with(hashes, list(self._views)).items():
            rows[part] = copies | rows.get(part, False)
        return Choice(rows, hashes, {}, set())

    def _with_near_copies(self, rows: Masks, similarity: float) -> Masks:
        """Each row with its original, and all the other duplicates of that."""
        views = list(self._views.values())
        near = Nearness(similarity, partial(texts_in, self._objects, self._corpus.keying))
        starts, distances, _ = find_originals(self._objects, views, near)
        originals = np.arange(len(distances)) - distances
        chosen = [
            start + np.flatnonzero(rows.get(v.part.id, []))
            for v, start in zip(views, starts, strict=False)
        ]
        together = np.isin(originals, originals[np.concatenate(chosen)])
        return _with_any(zip(self._views, np.split(together, starts[1:-1]), strict=True))

    def _quarantined(self, batches: list[Batch], pattern: str = "") -> Masks:
        """The batches' quarantined rows that still have their text, with `pattern` in it."""
        raws = self._raw_rejects(batches).items()
        matches = ((part, pc.match_substring_regex(raw, pattern)) for part, raw in raws)
        return _with_any((part, np.asarray(match.fill_null(False))) for part, match in matches)

    def _as_text(self, condition: str) -> Masks:
        """The quarantined rows that the condition holds for, if each is taken as one whole text."""
        masks, names = {}, {"text", *self._corpus.columns.get("text", [])}
        for part, raw in self._raw_rejects(self.batches).items():
            with suppress(InputError), connect() as connection, explained("--where"):
                connection.register("rows", pa.table(dict.fromkeys(names, raw)))
                holds = connection.sql(
                    f"SELECT ({condition}\n) IS TRUE AND text IS NOT NULL FROM rows"
                )
                masks[part] = np.asarray(holds.to_arrow_table()[0])
        return _with_any(masks.items())

    def _raw_rejects(self, batches: list[Batch]) -> dict[str, pa.ChunkedArray]:
        parts = [part for batch in batches for part in batch.rejects]
        return {part.id: read_table(self._objects, part.file, ["raw"])["raw"] for part in parts}

    def batches_from(self, source: str) -> list[Batch]:
        """A file goes by a name that it has had, a path from here, a glob, or its last part."""
        config = self._workspace.config
        places = {os.path.realpath(source), os.path.realpath(config.locate(source))}

        def named(test: Callable[[str], bool]) -> list[Batch]:
            return [batch for batch in self.batches if any(map(test, self._names(batch)))]

        batches = named(lambda name: os.path.realpath(config.locate(name)) in places)
        if batches := batches or named(lambda name: fnmatchcase(name, source)):
            return batches
        batches = named(lambda name: Path(name).name == source)
        if len(alike := sorted({batch.name for batch in batches})) > 1:
            raise InputError(f'"{source}" could be {" or ".join(alike[:3])}. Name its folder.')
        if not batches:
            latest = [batch.name for batch in self.batches][-50:]
            raise unknown(f"file of {self._corpus.name},", source, latest)
        return batches

    def _names(self, batch: Batch) -> set[str]:
        record = self._ledger.sources.get(batch.source)
        return {*batch.name.split(" + "), batch.name, record.name if record else batch.name}

    def _matching(self, condition: str) -> Masks:
        ledger, corpus = self._ledger, self._corpus
        views = self._views | {view.part.id: view for view in corpus.views(ledger)}
        with_moves = [view._replace(moves=ledger.moves.get(corpus.name)) for view in views.values()]
        models = self._workspace.models_in([condition])
        with connect() as connection, explained("--where"):
            rows = corpus_sql(connection, self._objects, ledger, corpus, with_moves, models)
            query = f"SELECT _part, _row FROM ({rows}) WHERE ({condition}\n)"
            matched = connection.sql(query).to_arrow_table()
        masks, numbers = {}, matched[ROW].to_numpy()
        for part, positions in rows_by_value(matched[PART].combine_chunks()):
            masks[part] = np.zeros(views[part].part.rows, np.bool_)
            masks[part][numbers[positions]] = True
        return masks

    def contents(self, part: str, rows: BoolArray | None = None) -> list[Content]:
        table = read_view(self._objects, self._views[part])
        batches = (table if rows is None else table.filter(rows)).to_batches()
        return [content_of(batch, self._corpus.keying) for batch in batches]

    def _hashes(self, part: str) -> UInt64Array:
        try:
            return np.concatenate([content.hashes() for content in self.contents(part)])
        except InputError:  # The rows lack the columns that the corpus now names.
            return np.full(self._views[part].part.rows, NO_CONTENT, np.uint64)

    def _hashes_of(self, rows: Masks) -> UInt64Array:
        chosen = parallel_map(lambda part: self._hashes(part)[rows[part]], rows)
        hashes: UInt64Array = np.unique(np.concatenate([_NO_HASHES, *chosen]))
        return np.extract(hashes != NO_CONTENT, hashes)

    def _rows_with(self, hashes: UInt64Array, parts: list[str]) -> Masks:
        parts = parts if len(hashes) else []
        masks = parallel_map(lambda part: among(self._hashes(part), hashes), parts)
        return _with_any(zip(parts, masks, strict=True))


def _with_any(masks: Iterable[tuple[str, BoolArray]]) -> Masks:
    return {part: mask for part, mask in masks if mask.any()}


def count(masks: Masks) -> int:
    return sum(int(mask.sum()) for mask in masks.values())
