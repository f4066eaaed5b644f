"""One stored form of a corpus's rows, to find rows in: as ingested, as cleaned, or as dropped."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property, partial

import numpy as np

from gramline.cleaning.duplicates import Nearness, find_originals
from gramline.core.arrays import BoolArray, Int64Array, UInt64Array, among
from gramline.core.duck import connect, explained
from gramline.core.errors import InputError
from gramline.core.threads import parallel_map
from gramline.models.roles import rows_by_value
from gramline.storage.store.ledger import Ledger
from gramline.storage.store.parts import NO_CONTENT, PART, RAW_ROW, ROW, read_table, read_view
from gramline.storage.store.views import View
from gramline.workspace.items import ProjectCorpus
from gramline.workspace.row_keys import Content, content_of, texts_in
from gramline.workspace.sql import corpus_sql
from gramline.workspace.workspace import Workspace

Masks = dict[str, BoolArray]  # By part.


def with_any(masks: Iterable[tuple[str, BoolArray]]) -> Masks:
    return {part: mask for part, mask in masks if mask.any()}


def either(first: Masks, second: Masks) -> Masks:
    return first | {part: mask | first.get(part, False) for part, mask in second.items()}


def without(masks: Masks, others: Masks) -> Masks:
    return {part: mask & ~others[part] if part in others else mask for part, mask in masks.items()}


class StoredForm:
    def __init__(
        self, workspace: Workspace, ledger: Ledger, corpus: ProjectCorpus, views: list[View]
    ) -> None:
        self._workspace, self._ledger, self._objects = workspace, ledger, workspace.store.objects
        self.corpus, self.views = corpus, {view.part.id: view for view in views}
        dropped = {record.dropped.id for record in ledger.cleaned.values() if record.dropped}
        self.holds_kept_rows = dropped.isdisjoint(self.views)

    def matching(self, condition: str) -> Masks:
        ledger, corpus = self._ledger, self.corpus
        marked = {view.part.id: view for view in corpus.views(ledger)}
        moves = ledger.moves.get(corpus.name)
        views = [marked.get(part, view._replace(moves=moves)) for part, view in self.views.items()]
        models = self._workspace.models_in([condition])
        with connect() as connection, explained("--where"):
            rows = corpus_sql(connection, self._objects, ledger, corpus, views, models, examples=[])
            query = f"SELECT _part, _row FROM ({rows}) WHERE ({condition}\n)"
            matched = connection.sql(query).to_arrow_table()
        masks, numbers = {}, matched[ROW].to_numpy()
        for part, positions in rows_by_value(matched[PART].combine_chunks()):
            masks[part] = np.zeros(self.views[part].part.rows, np.bool_)
            masks[part][numbers[positions]] = True
        return masks

    def with_copies(self, rows: Masks) -> Masks:
        if not self.holds_kept_rows:
            return rows
        if rows and self.corpus.similarity:
            rows = self._with_near_copies(rows, self.corpus.similarity)
        return either(rows, self.rows_with(self.hashes_of(rows), list(self.views)))

    def _with_near_copies(self, rows: Masks, similarity: float) -> Masks:
        """Each row with its original, and all the other duplicates of that."""
        near = Nearness(similarity, partial(texts_in, self._objects, self.corpus.keying))
        starts, distances, _ = find_originals(self._objects, list(self.views.values()), near)
        originals = np.arange(len(distances)) - distances
        firsts = dict(zip(self.views, starts, strict=False))
        chosen = np.concatenate(
            [firsts[part] + np.flatnonzero(mask) for part, mask in rows.items()]
        )
        together = np.isin(originals, originals[chosen])
        return with_any(zip(self.views, np.split(together, starts[1:-1]), strict=True))

    def as_raw(self, rows: Masks, raw: "StoredForm") -> Masks:
        """The ingested rows that these were made from."""
        if self is raw:
            return rows
        masks: Masks = {}
        for part, mask in rows.items():
            raw_part = self._raw_parts[part]
            nothing = np.zeros(raw.views[raw_part].part.rows, np.bool_)
            masks.setdefault(raw_part, nothing)[self._raw_rows(part)[mask]] = True
        return masks

    def made_from(self, rows: Masks, raw: "StoredForm") -> Masks:
        """The rows that were made from these ingested ones."""
        if self is raw:
            return rows
        parts = [part for part in self.views if self._raw_parts[part] in rows]
        return with_any((part, rows[self._raw_parts[part]][self._raw_rows(part)]) for part in parts)

    @cached_property
    def _raw_parts(self) -> dict[str, str]:
        records = self._ledger.cleaned.values()
        return {part.id: r.raw_part for r in records for part in (r.kept, r.dropped) if part}

    def _raw_rows(self, part: str) -> Int64Array:
        return np.asarray(read_table(self._objects, self.views[part].part.file, [RAW_ROW])[RAW_ROW])

    def contents(self, rows: Masks) -> list[Content]:
        contents = []
        for part, mask in rows.items():
            with suppress(InputError):  # The rows lack the columns that the corpus now names.
                batches = read_view(self._objects, self.views[part]).filter(mask).to_batches()
                contents += [content_of(b, self.corpus.keying).unlabelled() for b in batches]
        return contents

    def _hashes(self, part: str) -> UInt64Array:
        rows = self.views[part].part.rows
        hashes = [content.hashes() for content in self.contents({part: np.ones(rows, np.bool_)})]
        return np.concatenate(hashes) if hashes else np.full(rows, NO_CONTENT, np.uint64)

    def hashes_of(self, rows: Masks) -> UInt64Array:
        chosen = parallel_map(lambda part: self._hashes(part)[rows[part]], rows)
        hashes: UInt64Array = np.unique(np.concatenate([np.zeros(0, np.uint64), *chosen]))
        return np.extract(hashes != NO_CONTENT, hashes)

    def rows_with(self, hashes: UInt64Array, parts: list[str]) -> Masks:
        parts = parts if len(hashes) else []
        masks = parallel_map(lambda part: among(self._hashes(part), hashes), parts)
        return with_any(zip(parts, masks, strict=True))
