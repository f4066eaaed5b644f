"""Finds the rows that repeat an earlier row, from the hashes that parts hold."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np
import pyarrow as pa
import xxhash

from gramline.core.arrays import Int64Array
from gramline.core.duck import connect
from gramline.storage.store.ledger import DuplicateRows
from gramline.storage.store.objects import Objects
from gramline.storage.store.parts import BANDS, CONTENT, KEY, PART, ROW, write_table
from gramline.storage.store.views import View
from gramline.workspace.sql import scan

_ROW_BITS = 32


def find_duplicates(
    objects: Objects, views: Sequence[View], near: bool
) -> dict[str, DuplicateRows]:
    """Marks for the views that have none, by their chain.

    A near-duplicate shares a MinHash band with an earlier row. Only the keys of unmarked rows are
    grouped, so memory follows what is new and not the whole corpus.
    """
    marks = {view.chain: DuplicateRows(view.part.id) for view in views if view.marks is None}
    for index, rows in _repeats(objects, views, near):
        view = views[index]
        table = pa.table({PART: pa.repeat(view.part.id, len(rows)), ROW: rows})
        digest = xxhash.xxh3_64_hexdigest(rows.tobytes())
        marks[view.chain] = DuplicateRows(
            view.part.id, len(rows), digest, write_table(objects, "marks", table)
        )
    return marks


def _repeats(
    objects: Objects, views: Sequence[View], near: bool
) -> Iterator[tuple[int, Int64Array]]:
    order = {
        "part": [view.part.id for view in views],
        "start": np.arange(len(views)) << _ROW_BITS,
        "new": [view.marks is None for view in views],
    }
    # Rows that have no bands, such as numbers, are compared whole.
    band = f"unnest(coalesce({BANDS}, [{CONTENT}])) AS a, 0 AS b"
    keys = band if near else f"{CONTENT} AS a, {KEY} AS b"
    with connect() as connection:
        connection.register("parts", pa.table(order))
        connection.execute(
            f"CREATE VIEW keys AS SELECT {keys}, start + {ROW} AS place, new "
            f"FROM {scan(objects, [view.part.file for view in views])} JOIN parts ON part = {PART}"
        )
        rivals = (
            "keys"
            if all(view.marks is None for view in views)
            else "keys SEMI JOIN (FROM keys WHERE new) USING (a, b)"
        )
        found = connection.sql(
            f"SELECT DISTINCT place FROM keys JOIN (SELECT a, b, min(place) AS first FROM {rivals} "
            "GROUP BY a, b HAVING count(*) > 1) USING (a, b) WHERE new AND place > first "
            "ORDER BY place"
        ).to_arrow_reader()
        pieces = (
            piece
            for batch in found
            if len(places := batch.column(0).to_numpy())
            for piece in np.split(places, np.flatnonzero(np.diff(places >> _ROW_BITS)) + 1)
        )
        for index, own in groupby(pieces, lambda piece: int(piece[0] >> _ROW_BITS)):
            yield index, np.concatenate(list(own)) - (index << _ROW_BITS)
