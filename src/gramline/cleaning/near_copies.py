"""Keeps a row's near copies on its side of the split, so that no held-out row has been half seen.

A row that shares a MinHash key with an earlier row takes that row's split key. Nothing confirms the
match, since two rows that share a side by chance do no harm. A row moves only when it first comes.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from gramline.cleaning.minhash import Banding, band_keys
from gramline.core.arrays import UInt64Array, among
from gramline.core.duck import connect
from gramline.storage.store.objects import Objects
from gramline.storage.store.parts import KEY_SHIFT, key_bound, read_moves, scan_sql

# Two texts of 15 words that differ in one share a key 9 times in 10, and two of 30 nearly always.
_SHINGLE_WORDS = 3
_BANDING = Banding(bands=8, hashes=4)
# A key that more rows have than both of these comes from a template or a common phrase.
_COMMON_ROWS, _COMMON_SHARE = 50, 0.002

# Only a match with a held-out row can change a side, so other keys are never grouped.
_LEADERS = """
    WITH bands AS (
        SELECT key, coalesce(moves.new, key) AS side, unnest(bands) AS band, place
        FROM sketches LEFT JOIN moves ON moves.old = key
    ),
    shared AS MATERIALIZED (
        FROM bands SEMI JOIN (FROM bands WHERE side >> {shift} >= {train}) USING (band)
    ),
    firsts AS (
        SELECT band, min(place) AS first, arg_min(side, place) AS leader
        FROM shared GROUP BY band HAVING count(*) BETWEEN 2 AND {common}
    )
    SELECT key, arg_min(leader, first) AS chosen
    FROM shared JOIN firsts USING (band) ANTI JOIN (FROM sketches WHERE settled) USING (key)
    GROUP BY key HAVING chosen != key ORDER BY key
"""


def sketch(texts: pa.Array, keys: pa.Array, first_place: int) -> pa.Table:
    """Each row's split key, its MinHash keys, and its place in the corpus's order."""
    bands = band_keys([texts], _BANDING, words=_SHINGLE_WORDS)
    return pa.table(
        {
            "key": keys,
            "bands": pa.FixedSizeListArray.from_arrays(pa.array(bands.ravel()), _BANDING.bands),
            "_row": first_place + np.arange(len(texts)),
        }
    )


def find_moves(
    objects: Objects,
    settled: Sequence[str],
    new: Sequence[str],
    moves: str | None,
    rows: int,
    shares: tuple[float, float, float],
) -> pa.Table | None:
    """The corpus's moves with those of the `new` sketches added, or None if there are none to add.

    The rows of `settled` sketches keep their sides. `rows` is how many there are in all.
    """
    nothing = np.zeros(0, np.uint64)
    old_keys, old_sides = read_moves(objects, moves) if moves else (nothing, nothing)
    selects = [
        f"SELECT key, bands, _row AS place, {is_settled} AS settled FROM {scan_sql(objects, files)}"
        for files, is_settled in ((settled, True), (new, False))
        if files
    ]
    common = max(_COMMON_ROWS, int(_COMMON_SHARE * rows))
    with connect() as connection:
        connection.register("moves", pa.table({"old": old_keys, "new": old_sides}))
        connection.execute(f"CREATE VIEW sketches AS {' UNION ALL '.join(selects)}")
        query = _LEADERS.format(shift=KEY_SHIFT, train=key_bound(shares[0]), common=common)
        leaders = connection.sql(query).to_arrow_table()
    keys, sides = (column.to_numpy() for column in leaders.columns)
    if not len(keys):
        return None
    sides = _followed(keys, sides)
    bounds = np.array([key_bound(shares[0]), key_bound(shares[0] + shares[1])], np.uint64)
    before, after = (np.digitize(some >> np.uint64(KEY_SHIFT), bounds) for some in (keys, sides))
    moving = before != after
    moving &= ~np.isin(keys, old_keys)
    if not moving.any():
        return None
    table = {"old": np.append(old_keys, keys[moving]), "new": np.append(old_sides, sides[moving])}
    return pa.table(table).sort_by("old")


def _followed(keys: UInt64Array, leaders: UInt64Array) -> UInt64Array:
    """A leader may follow another itself. Each round doubles how far the chains are followed."""
    for _ in range(len(keys).bit_length()):
        following = among(leaders, keys)
        if not following.any():
            break
        leaders = leaders.copy()
        leaders[following] = leaders[np.searchsorted(keys, leaders[following])]
    return leaders
