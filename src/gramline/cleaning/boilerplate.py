"""`boilerplate`: removes the lines that many different documents share."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.cleaning.contract import Cleaner, Outcome, reasons_from
from gramline.cleaning.lines import Lines, hash_strings
from gramline.core.arrays import (
    BoolArray,
    UInt64Array,
    among,
)
from gramline.core.duck import connect
from gramline.core.settings import Settings, about
from gramline.models.text.patterns import has

LINE, DOCUMENT = "line", "document"
OBSERVATIONS = pa.schema({LINE: pa.uint64(), DOCUMENT: pa.uint64()})
"""Pairs of hashes. Counts would not do, since copies of a page may be in different batches."""

_LEAST_ARTICLE_BYTES = 1000


class BoilerplateSettings(Settings, frozen=True, kw_only=True):
    min_documents: Annotated[
        int, about("A line goes once this many different documents have it.", ge=2)
    ] = 5
    max_share: Annotated[
        float,
        about(
            "A document that would lose more than this share, and over 1,000 bytes, is a near "
            "copy of others. It stays whole, so that deduplication can keep one.",
            ge=0,
            le=1,
        ),
    ] = 0.8


class Boilerplate(Cleaner[BoilerplateSettings]):
    """Removes the lines that many different documents share."""

    name = "boilerplate"
    settings_type = BoilerplateSettings

    def observe(self, batch: pa.RecordBatch) -> pa.Table:
        """Each line with the documents that have it, but no more of them than can matter."""
        if not len(batch):
            return OBSERVATIONS.empty_table()
        lines = Lines.of(self.context.read(batch))
        lines = lines.filter(_has_letter(lines))
        hashes, rows = hash_strings(pc.utf8_trim_whitespace(lines.texts)), lines.rows
        documents = np.zeros(len(batch), np.uint64)
        np.add.at(documents, rows, hashes)
        order = np.lexsort((documents[rows], hashes))
        hashes, documents = hashes[order], documents[rows[order]]
        distinct = np.ones(len(hashes), np.bool_)
        distinct[1:] = (hashes[1:] != hashes[:-1]) | (documents[1:] != documents[:-1])
        hashes, documents = hashes[distinct], documents[distinct]
        enough = self.settings.min_documents
        needed = np.ones(len(hashes), np.bool_)
        needed[enough:] = hashes[enough:] != hashes[:-enough]
        return pa.table([hashes[needed], documents[needed]], OBSERVATIONS)

    def clean(self, batch: pa.RecordBatch) -> Outcome:
        raise TypeError("boilerplate needs the corpus's common lines, so a chain calls `without`.")

    def without(self, batch: pa.RecordBatch, common: UInt64Array) -> Outcome:
        """The batch without the lines whose hashes are in the sorted array `common`."""
        texts = self.context.read(batch)
        lines = Lines.of(texts)
        if not len(common):
            return Outcome(batch)
        trimmed, has_letter = pc.utf8_trim_whitespace(lines.texts), _has_letter(lines)
        removed = has_letter & among(hash_strings(trimmed), common)
        sizes = pc.binary_length(trimmed).to_numpy()
        lost, size = lines.per_row(sizes * removed), lines.per_row(sizes)
        near_copy = (lost > self.settings.max_share * size) & (lost > _LEAST_ARTICLE_BYTES)
        changed = (lost > 0) & ~near_copy
        emptied = changed & (lines.per_row(has_letter & ~removed) == 0)
        gone = trimmed.filter(changed[lines.rows] & removed)
        changed &= ~emptied
        rest = lines.filter(changed[lines.rows] & ~removed).joined()
        rest = pc.replace_substring_regex(pc.utf8_trim(rest, "\r\n"), r"\n\n\n+", "\n\n")
        batch = self.context.write(batch, pc.if_else(changed, rest, texts))
        return Outcome(batch, reasons_from(emptied, ["nothing else"]), removed_lines=gone)


def _has_letter(lines: Lines) -> BoolArray:
    """Other lines, such as blank ones and "}", are never boilerplate."""
    return has(lines.texts, r"[\pL]")


def common_lines(observations: Iterable[pa.Table | Path], min_documents: int) -> UInt64Array:
    """The sorted hashes of the lines that enough different documents have. It spills to disk."""
    stream = pa.RecordBatchReader.from_batches(OBSERVATIONS, _batches(observations))
    with connect() as connection:
        connection.register("observations", stream)
        found = connection.sql(
            f"SELECT {LINE} FROM (SELECT DISTINCT * FROM observations) "
            f"GROUP BY {LINE} HAVING count(*) >= {min_documents} ORDER BY {LINE}"
        ).to_arrow_table()
    return np.array(found.column(0), np.uint64)


def common_among(observations: pa.Table | Path, common: UInt64Array) -> UInt64Array:
    """The common lines that some rows have. While these stay the same, so do the cleaned rows."""
    if not len(common):
        return common
    lines = (batch.column(LINE).to_numpy() for batch in _batches([observations]))
    return np.unique(np.concatenate([common[:0], *(some[among(some, common)] for some in lines)]))


def _batches(observations: Iterable[pa.Table | Path]) -> Iterator[pa.RecordBatch]:
    for source in observations:
        if isinstance(source, Path):
            import pyarrow.parquet as pq

            with pq.ParquetFile(source) as file:
                yield from file.iter_batches(columns=OBSERVATIONS.names)
        else:
            yield from source.select(OBSERVATIONS.names).to_batches()
