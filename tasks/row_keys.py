"""The hashes that stored rows carry: for the split, for duplicates, and for staying forgotten."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import BoolArray, UInt64Array, lists_from
from gramline.core.config import Corpus
from gramline.core.errors import InputError
from gramline.models.keys import row_hashes
from gramline.models.minhash import band_keys
from gramline.models.roles import Role, bind, find_column
from gramline.models.text.tokenizer import composed
from gramline.storage.ledger import Keying
from gramline.storage.parts import BANDS, CONTENT, KEY, RESERVED

_ANSWERS = (Role("target", "label", optional=True), Role("label", "label", optional=True))


def _identifying(batch: pa.RecordBatch, keying: Keying) -> list[pa.Array]:
    """A row's input, which decides its split, and then its answers, which tell it from a repeat."""

    def has(role: str) -> bool:
        return all(find_column(batch.schema, name) for name in keying.columns.get(role, [role]))

    if has("source") and has("target") and (keying.pairs or not has("text")):
        first = Role("source")
    elif "features" in keying.columns or (has("features") and not has("text")):
        first = Role("features", "features")
    elif has("text") or "text" in keying.columns:
        first = Role("text")
    elif has("image"):
        first = Role("image", "bytes")
    else:
        first = Role("source") if keying.pairs else Role("text")
        numbers = pa.types.is_integer, pa.types.is_floating
        names = [f.name.lower() for f in batch.schema if any(test(f.type) for test in numbers)]
        if set(names) - {"id", "index"} and not _has_prose(batch):
            first = Role("features", "features")
    answers = [role for role in _ANSWERS if has(role.name)]
    columns = bind(batch, [first, *answers], keying.columns).columns
    return [composed(column) if column.type == pa.string() else column for column in columns]


def _has_prose(batch: pa.RecordBatch) -> bool:
    """Whether a column holds text that the user has most likely forgotten to name."""
    strings = [column for column in batch.columns if column.type == pa.string()]
    return any((pc.mean(pc.binary_length(column)).as_py() or 0) > 100 for column in strings)


def content_hashes(batch: pa.RecordBatch, keying: Keying) -> UInt64Array:
    return row_hashes(_identifying(batch, keying), len(batch), seed=2)


def id_hashes(batch: pa.RecordBatch, keying: Keying) -> UInt64Array:
    return row_hashes(
        bind(batch, [Role("id", "label")], keying.columns).columns, len(batch), seed=3
    )


def among(values: UInt64Array, ordered: UInt64Array) -> BoolArray:
    """Which values are in a sorted array that is not empty."""
    return np.asarray(
        ordered[np.minimum(np.searchsorted(ordered, values), len(ordered) - 1)] == values
    )


def blocked(batch: pa.RecordBatch, keying: Keying, by_id: bool, hashes: UInt64Array) -> BoolArray:
    """The rows that were forgotten. A batch that lacks the columns behind `hashes` has none."""
    try:
        return among((id_hashes if by_id else content_hashes)(batch, keying), hashes)
    except InputError:
        return np.zeros(len(batch), np.bool_)


def with_keys(batch: pa.RecordBatch, keying: Keying, settings: Corpus) -> pa.RecordBatch:
    """The batch with its hashes. A user's column with a reserved name becomes `input_NAME`."""
    columns, rows = _identifying(batch, keying), len(batch)
    bands = pa.nulls(rows, pa.list_(pa.uint64()))
    if settings.dedup == "near" and columns[0].type == pa.string():
        texts = [column.fill_null("") for column in columns[: 1 + keying.pairs]]
        keys = band_keys(pc.binary_join_element_wise(*texts, " "), settings.similarity)
        bands = lists_from(keys.ravel(), np.arange(rows + 1) * keys.shape[1])
    names = [f"input{name}" if name.lower() in RESERVED else name for name in batch.schema.names]
    hashes = [row_hashes(columns[:1], rows), row_hashes(columns, rows, seed=2), bands]
    return pa.record_batch([*batch.columns, *hashes], [*names, KEY, CONTENT, BANDS])
