"""The hashes that stored rows carry: for the split, for duplicates, and for staying forgotten."""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.cleaning.minhash import band_keys
from gramline.core.arrays import BoolArray, UInt64Array, among, lists_from
from gramline.core.errors import InputError
from gramline.kernels.hashing import hash_pieces, hash_pieces_twice
from gramline.models.common.row_hashes import row_bytes, row_hashes
from gramline.models.roles import Columns, Role, bind, column_of, find_column, numeric_columns
from gramline.models.text.tokenizer import composed
from gramline.storage.cells import as_text
from gramline.storage.store.ledger import ForgottenRows, Keying
from gramline.storage.store.objects import Objects
from gramline.storage.store.parts import BANDS, CONTENT, KEY, RESERVED, read_table
from gramline.workspace.config import Corpus

_CONTENT_SEED, _ID_SEED, _REJECT_SEED = 2, 3, 4


def _identifying(batch: pa.RecordBatch, keying: Keying) -> list[pa.Array]:
    """A row's input, which decides its split, and then its answers, which tell it from a repeat."""
    role, columns = _input_of(batch, keying)
    found = bind(batch, [role], columns).columns
    for answer in ("target", "label"):
        if name := find_column(batch.schema, columns.get(answer, [answer])[0]):
            found.append(as_text(column_of(batch, name)))
    return [composed(column) if column.type == pa.string() else column for column in found]


def _input_of(batch: pa.RecordBatch, keying: Keying) -> tuple[Role, Columns]:
    def has(columns: Columns, *roles: str) -> bool:
        return all(find_column(batch.schema, n) for r in roles for n in columns.get(r, [r]))

    own, features = keying.columns, Role("features", "features")
    for columns in (own, keying.fallback):
        if has(columns, "source", "target") and (keying.pairs or not has(columns, "text")):
            return Role("source"), columns
        if "features" in own:
            return features, own
        if "text" in own or has(columns, "text"):
            return Role("text"), columns
        if has(columns, "image"):
            return Role("image", "bytes"), columns
    if has(own, "features") or (
        keying.numbers and numeric_columns(batch.schema, set()) and not _has_prose(batch)
    ):
        return features, own
    # Binding this finds the rows' input, or else says which column is missing.
    last = features if "features" in keying.fallback else Role("source" if keying.pairs else "text")
    return last, keying.fallback or own


def _has_prose(batch: pa.RecordBatch) -> bool:
    """Whether a column holds text that the user has most likely forgotten to name."""
    strings = [column for column in batch.columns if column.type == pa.string()]
    return any((pc.mean(pc.binary_length(column)).as_py() or 0) > 100 for column in strings)


def content_hashes(batch: pa.RecordBatch, keying: Keying) -> UInt64Array:
    return row_hashes(_identifying(batch, keying), len(batch), _CONTENT_SEED)


def id_hashes(batch: pa.RecordBatch, keying: Keying) -> UInt64Array:
    ids = bind(batch, [Role("id", "label")], keying.columns)
    return row_hashes(ids.columns, len(batch), _ID_SEED)


def reject_hashes(rejects: pa.Table) -> UInt64Array:
    return row_hashes([rejects["raw"].combine_chunks()], len(rejects), _REJECT_SEED)


def without_text(rejects: pa.Table, erased: BoolArray) -> pa.Table:
    """Quarantined rows, of which those that are `erased` keep only their line and reason."""
    return rejects.select(["line", "reason"]).append_column(
        "raw", pc.if_else(erased, None, rejects["raw"])
    )


class Blocklist:
    """Takes the forgotten rows out of a batch."""

    def __init__(self, objects: Objects, blocks: Iterable[ForgottenRows]) -> None:
        self._blocks = [(block, read_table(objects, block.file)[0].to_numpy()) for block in blocks]

    def __call__(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        for block, hashes in self._blocks:
            # A batch that lacks the columns behind the hashes has none of those rows.
            with suppress(InputError):
                own = (id_hashes if block.by_id else content_hashes)(batch, block.keying)
                batch = batch.filter(~among(own, hashes))
        return batch

    def screened(self, rejects: pa.Table) -> pa.Table:
        """Quarantined rows, less the text that was forgotten when they came before."""
        for _, hashes in self._blocks:
            rejects = without_text(rejects, among(reject_hashes(rejects), hashes))
        return rejects


def with_keys(batch: pa.RecordBatch, keying: Keying, settings: Corpus) -> pa.RecordBatch:
    """The batch with its hashes. A user's column with a reserved name becomes `input_NAME`."""
    columns, rows = _identifying(batch, keying), len(batch)
    bands = pa.nulls(rows, pa.list_(pa.uint64()))
    if settings.dedup == "near" and columns[0].type == pa.string():
        texts = [column.fill_null("") for column in columns[: 1 + keying.pairs]]
        keys = band_keys(pc.binary_join_element_wise(*texts, " "), settings.similarity)
        bands = lists_from(keys.ravel(), np.arange(rows + 1) * keys.shape[1])
    names = [f"input{name}" if name.lower() in RESERVED else name for name in batch.schema.names]
    key, content = np.zeros(rows, np.uint64), np.full(rows, _CONTENT_SEED, np.uint64)
    hash_pieces_twice(*row_bytes(columns[0]), key, content)
    for answer in columns[1:]:
        hash_pieces(*row_bytes(answer), content)
    return pa.record_batch([*batch.columns, key, content, bands], [*names, KEY, CONTENT, BANDS])
