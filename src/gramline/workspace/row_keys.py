"""What identifies a row, and the hashes of it that parts hold: for the split and for duplicates."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.cleaning.minhash import Banding, band_keys, banding
from gramline.core.arrays import BoolArray, Int64Array, UInt64Array, lists_from
from gramline.core.columns import column_path
from gramline.core.errors import InputError
from gramline.kernels.hashing import hash_pieces, hash_pieces_twice
from gramline.models.common.row_hashes import row_bytes, row_hashes
from gramline.models.roles import (
    Columns,
    Role,
    bind,
    naming_source,
    numeric_columns,
    refuse_stray_text,
)
from gramline.models.text.tokenizer import composed
from gramline.storage.cells import as_text
from gramline.storage.store.aliases import column_at, with_aliases
from gramline.storage.store.ledger import Keying
from gramline.storage.store.objects import Objects
from gramline.storage.store.parts import BANDS, CONTENT, KEY, NO_CONTENT, read_view
from gramline.storage.store.views import View

_CONTENT_SEED, _ID_SEED, _REJECT_SEED = 2, 3, 4
_PROSE_BYTES = 100  # A column of strings that are longer than this on average holds prose.


def first_names(columns: Columns) -> Columns:
    """Models read a role that has several possible names under the first."""
    return {role: names if role == "features" else names[:1] for role, names in columns.items()}


def _aliases(columns: Columns) -> dict[str, list[str]]:
    """For each role that has several possible names, all of them under the first."""
    return {names[0]: names for role, names in columns.items() if role != "features" and names[1:]}


class Content(NamedTuple):
    """What some rows say. The input decides a row's split. Duplicates agree in all the columns."""

    role: str  # Of the input: text, source, image or features.
    input: pa.Array
    target: pa.Array | None
    label: pa.Array | None

    @property
    def columns(self) -> list[pa.Array]:
        return [column for column in (self.input, self.target, self.label) if column is not None]

    @property
    def lacking(self) -> BoolArray:
        """Which rows have no input."""
        return np.asarray(self.input.is_null())

    @property
    def texts(self) -> list[pa.Array]:
        """The columns in which a near-duplicate must be close. Empty if they are not text."""
        if self.input.type != pa.string():
            return []
        return [self.input] if self.target is None else [self.input, self.target]

    def by_role(self) -> pa.RecordBatch:
        """The input, and the target of a pair."""
        if self.role == "source" and self.target is not None:
            return pa.record_batch({"source": self.input, "target": self.target})
        return pa.record_batch({self.role: self.input})

    def unlabelled(self) -> "Content":
        """What `forget` goes by: a text, pair or image is the same one whatever its label is."""
        if self.role == "features":
            return self
        return self._replace(label=None, target=self.target if self.role == "source" else None)

    def hashes(self) -> UInt64Array:
        hashes = row_hashes(self.columns, len(self.input), _CONTENT_SEED)
        hashes[self.lacking] = NO_CONTENT
        return hashes

    def band_keys(self, shape: Banding) -> UInt64Array:
        """The MinHash keys of each row. Rows with different labels share none."""
        seeds = None if self.label is None else row_hashes([self.label], len(self.label))
        return band_keys(self.texts, shape, seeds)

    def key_columns(self, similarity: float | None) -> dict[str, pa.Array | UInt64Array]:
        """The hashes that a part holds. `similarity` asks for those of near-duplicates."""
        rows = len(self.input)
        # The key hashes the input alone. The content is `hashes()`, made in the same pass.
        key, content = np.zeros(rows, np.uint64), np.full(rows, _CONTENT_SEED, np.uint64)
        hash_pieces_twice(*row_bytes(self.input), key, content)
        for answer in self.columns[1:]:
            hash_pieces(*row_bytes(answer), content)
        if self.input.null_count:
            content[self.lacking] = NO_CONTENT
        bands = pa.nulls(rows, pa.list_(pa.uint64()))
        if similarity and self.texts:
            keys = self.band_keys(banding(similarity))
            bands = lists_from(keys.ravel(), np.arange(rows + 1) * keys.shape[1])
        return {KEY: key, CONTENT: content, BANDS: bands}


def content_of(batch: pa.RecordBatch, keying: Keying) -> Content:
    """It raises InputError if the batch has no column for its input."""
    batch = with_aliases(batch, _aliases(keying.fallback) | _aliases(keying.columns))
    role, columns = _input_role(batch, keying)
    try:
        (values,) = bind(batch, [role], columns).columns
    except InputError as error:
        if not keying.any_row:
            if role.name == "text" and "text" not in columns and keying.numbers:
                check_spoilt_features(batch, keying)
                remedy = 'For a table of features, name those: columns = { features = "a,b" }.'
                raise InputError(f"{error} {remedy}") from None
            raise
        role, values = Role("text"), pa.nulls(len(batch), pa.string())
    if keying.any_row and values.type == pa.string() and values.null_count:
        # A row without text is identified by all its columns.
        values = pc.coalesce(values, as_text(batch.to_struct_array()))

    def answer(name: str) -> pa.Array | None:
        column = column_at(batch, columns.get(name, [name])[0])
        return None if column is None else composed(as_text(column))

    values = composed(values) if values.type == pa.string() else values
    return Content(role.name, values, answer("target"), answer("label"))


def check_spoilt_features(batch: pa.RecordBatch, keying: Keying) -> None:
    """For rows with no input: raises if a stray word has turned a column of numbers into text."""
    if keying.numbers and "text" not in keying.columns | keying.fallback and not _has_prose(batch):
        with naming_source(batch):
            refuse_stray_text(batch, set())


def texts_in(objects: Objects, keying: Keying, view: View, rows: Int64Array) -> list[pa.Array]:
    """The texts of some rows of a part, side by side."""
    table = read_view(objects, view._replace(duplicate_rows=None, first_day=None)).take(rows)
    return content_of(table.combine_chunks().to_batches()[0], keying).texts


def _input_role(batch: pa.RecordBatch, keying: Keying) -> tuple[Role, Columns]:
    """What the rows' input is, and the columns by which to read it."""

    def has(columns: Columns, *roles: str) -> bool:
        names = [name for role in roles for name in columns.get(role, [role])]
        return all(column_at(batch, name) is not None for name in names)

    chosen, fallback = first_names(keying.columns), first_names(keying.fallback)
    features = Role("features", "features")
    for columns in (chosen, fallback):
        if has(columns, "source", "target") and (keying.pairs or not has(columns, "text")):
            return Role("source"), columns
        if "features" in chosen:
            return features, chosen
        if "text" in chosen or has(columns, "text"):
            return Role("text"), columns
        if has(columns, "image"):
            return Role("image", "bytes"), columns
    has_numbers = keying.numbers and numeric_columns(batch.schema, set())
    if has(chosen, "features") or (has_numbers and not _has_prose(batch)):
        return features, chosen
    # Nothing fits plainly. `bind` may still find the input, and else says which column is missing.
    if "features" in fallback:
        return features, fallback
    return Role("source" if keying.pairs else "text"), fallback or chosen


def _has_prose(batch: pa.RecordBatch) -> bool:
    """Whether a column holds text that the user has most likely forgotten to name."""
    strings = [column for column in batch.columns if column.type == pa.string()]
    return any((pc.mean(pc.binary_length(c)).as_py() or 0) > _PROSE_BYTES for c in strings)


def roles_in(columns: list[str], keying: Keying) -> Columns:
    """For each role that the project maps, those of its names that are among a batch's columns."""
    present = {
        role: [name for name in names if column_path(columns, name)]
        for role, names in (keying.fallback | keying.columns).items()
    }
    return {role: names for role, names in present.items() if names}


def id_hashes(batch: pa.RecordBatch, keying: Keying) -> UInt64Array:
    batch = with_aliases(batch, _aliases(keying.columns))
    ids = bind(batch, [Role("id", "label")], first_names(keying.columns))
    return row_hashes(ids.columns, len(batch), _ID_SEED)


def reject_hashes(rejects: pa.Table) -> UInt64Array:
    return row_hashes([rejects["raw"].combine_chunks()], len(rejects), _REJECT_SEED)
