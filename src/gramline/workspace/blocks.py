"""A block keeps forgotten rows from coming back. It holds hashes of them, and never their text."""

import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.cleaning.minhash import Banding, banding
from gramline.core.arrays import BoolArray, ByteArray, UInt64Array, among
from gramline.core.errors import InputError
from gramline.storage.store.ledger import ForgottenRows, Keying
from gramline.storage.store.objects import Objects
from gramline.storage.store.parts import read_table, write_table
from gramline.workspace.row_keys import Content, content_of, id_hashes, reject_hashes

# One byte of each of many MinHash values: enough to measure a likeness, too little to guess a word.
_SIGNATURE = Banding(bands=256, hashes=1)


def block_number(key: str) -> str:
    """One request to forget may make a record for rows and one for ids. People see them as one."""
    return key.partition("-")[0]


def write_block(
    objects: Objects,
    corpus: str,
    keying: Keying,
    hashes: UInt64Array,
    by_id: bool = False,
    near: Sequence[Content] = (),
    similarity: float | None = None,
) -> ForgottenRows:
    """Writes a block's files. With a `similarity`, it also keeps out near copies of `near`."""
    file = write_table(objects, "blocks", pa.table({"hash": np.unique(hashes)}))
    near_file = None
    if similarity and (texts := [content for content in near if content.texts]):
        bands = np.concatenate([content.band_keys(banding(similarity)) for content in texts])
        signatures = np.concatenate([_signatures(content) for content in texts])
        table = pa.table({"bands": list(bands), "signature": list(signatures)})
        near_file = write_table(objects, "blocks", table)
    return ForgottenRows(
        corpus, keying, by_id, file, created=time.time(), near_file=near_file, similarity=similarity
    )


def _signatures(content: Content) -> ByteArray:
    return content.band_keys(_SIGNATURE).astype(np.uint8)


class _NearCopies:
    """A row is a near copy if it shares a band with a forgotten row, and their signatures agree."""

    def __init__(self, table: pa.Table, similarity: float) -> None:
        bands, self._signatures = (
            pc.list_flatten(column).to_numpy().reshape(len(table), -1) for column in table.columns
        )
        order = np.argsort(bands, axis=None)
        self._keys, self._owners = bands.ravel()[order], order // bands.shape[1]
        self._similarity = similarity

    def among(self, content: Content) -> BoolArray:
        blocked = np.zeros(len(content.input), np.bool_)
        if content.texts:
            keys = content.band_keys(banding(self._similarity))
            rows, bands = np.nonzero(among(keys, self._keys))
            if len(rows):
                owners = self._owners[np.searchsorted(self._keys, keys[rows, bands])]
                agreeing = (_signatures(content)[rows] == self._signatures[owners]).mean(axis=1)
                blocked[rows[agreeing >= self._similarity]] = True
        return blocked


class _Check(NamedTuple):
    keying: Keying
    by_id: bool
    hashes: UInt64Array
    near: _NearCopies | None


class BlockFilter:
    """Takes the forgotten rows out of a batch. `keying` is the corpus's present one, if known."""

    def __init__(
        self, objects: Objects, blocks: Iterable[ForgottenRows], keying: Keying | None = None
    ) -> None:
        self._checks = []
        for block in blocks:
            hashes, near = read_table(objects, block.file)[0].to_numpy(), None
            if block.near_file and block.similarity:
                near = _NearCopies(read_table(objects, block.near_file), block.similarity)
            # The rows may come again under the columns' old names, or under their new ones.
            keyings = [block.keying] + ([keying] if keying and keying != block.keying else [])
            self._checks += [_Check(columns, block.by_id, hashes, near) for columns in keyings]

    def __call__(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        return batch.filter(self.allows(batch)) if self._checks else batch

    def allows(self, batch: pa.RecordBatch) -> BoolArray:
        blocked = np.zeros(len(batch), np.bool_)
        for keying, by_id, hashes, near in self._checks:
            # A batch that lacks the columns behind the hashes has none of those rows.
            with suppress(InputError):
                if by_id:
                    blocked |= among(id_hashes(batch, keying), hashes)
                else:
                    content = content_of(batch, keying)
                    blocked |= among(content.hashes(), hashes)  # Format 1 hashed the label too.
                    blocked |= among(content.unlabelled().hashes(), hashes)
                    if near:
                        blocked |= near.among(content.unlabelled())
        return ~blocked

    def screened(self, rejects: pa.Table) -> pa.Table:
        """Quarantined rows, less the text that was forgotten when they came before."""
        for check in self._checks:
            rejects = without_text(rejects, among(reject_hashes(rejects), check.hashes))
        return rejects


def without_text(rejects: pa.Table, erased: BoolArray) -> pa.Table:
    """Quarantined rows, of which those that are `erased` keep only their line and reason."""
    raw = pc.if_else(erased, None, rejects["raw"])
    return rejects.select(["line", "reason"]).append_column("raw", raw)
