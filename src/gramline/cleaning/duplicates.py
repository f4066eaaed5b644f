"""Finds the rows that repeat an earlier row, and the row that each repeats.

A row's *place* is its number among all the views' rows. Exact duplicates have equal hashes. Rows
that share a MinHash key are candidates, and a candidate is a near-duplicate only if its shingles
confirm it. A duplicate always points to an *original*, a row that is no duplicate itself, so that
a chain of small differences never removes a distant row.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from msgspec.structs import replace
from numpy.typing import DTypeLike

from gramline.cleaning.minhash import shingles_of, small_pieces
from gramline.core.arrays import (
    Array,
    BoolArray,
    Float32Array,
    Int64Array,
    UInt32Array,
    frozen,
    offsets_of,
)
from gramline.core.duck import connect
from gramline.core.files import Scratch
from gramline.core.mapping import map_file
from gramline.core.spill import Spill
from gramline.core.threads import parallel_map
from gramline.kernels import inline, kernel
from gramline.storage.store.ledger import DuplicateRows
from gramline.storage.store.objects import Objects
from gramline.storage.store.packs import file_of
from gramline.storage.store.parts import (
    BANDS,
    CHECK,
    CONTENT,
    DAY,
    KEY,
    NO_CONTENT,
    ORIGINAL,
    PART,
    ROW,
    read_table,
    scan_sql,
    write_tables,
)
from gramline.storage.store.views import DUPLICATES_REVISION, View, lack_duplicates

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

SIDES = 2  # A row has one text, or the two of a pair.
_SHARES = 1, 8, 64  # Into how many shares the MinHash keys are cut, at each try.
_STEP = 1 << 18  # Arrays with an item for each row may be on disk, so few are copied at a time.

_EXACT = """
    SELECT place, first FROM rows JOIN (
        SELECT content, key, min(place) AS first FROM {rivals} GROUP BY ALL HAVING count(*) > 1
    ) USING (content, key) WHERE new AND place > first
"""
# Thousands of pages may share a key through their template. So a row meets only the first two rows
# that have the key and the two before it. A true duplicate also shares keys that few others have.
_CANDIDATES = """
    WITH bands AS (
        FROM (SELECT unnest(bands) AS band, place, new FROM rows) WHERE band % {shares} = {share}
    ),
    shared AS (SELECT band FROM {rivals} GROUP BY band HAVING count(*) > 1),
    met AS (
        SELECT place, new, unnest([
            nth_value(place, 1) OVER alike, nth_value(place, 2) OVER alike,
            lag(place, 1) OVER alike, lag(place, 2) OVER alike
        ]) AS candidate
        FROM bands SEMI JOIN shared USING (band)
        WINDOW alike AS (PARTITION BY band ORDER BY place ROWS UNBOUNDED PRECEDING)
    )
    SELECT DISTINCT place, candidate FROM met ANTI JOIN exact USING (place)
    WHERE new AND candidate < place
"""


class Nearness(NamedTuple):
    threshold: float
    texts: Callable[[View, Int64Array], list[pa.Array]]  # Of some of a view's rows, by side.


def find_originals(
    objects: Objects, views: Sequence[View], near: Nearness | None
) -> tuple[Int64Array, Int64Array, Float32Array]:
    """Each view's first place. For each new place, how far back its original is and how alike.

    The distance of a row that is no duplicate is 0.
    """
    starts = offsets_of(np.array([view.part.rows for view in views]))
    new = {view.part.id for view in lack_duplicates(views)}
    spill = Spill()
    distances = spill.zeros(int(starts[-1]), np.int64)
    similarities = spill.zeros(int(starts[-1]), np.float32)
    with closing(Scratch()) as scratch:
        with connect() as connection:
            exact, candidates = _pairs(connection, objects, views, starts, new, bool(near), scratch)
        if near:
            needed = spill.zeros(int(starts[-1]), np.bool_)
            for pairs in _in_steps(exact):
                needed[pairs[:, 1]] = True
            needed[candidates] = True
            for index, view in enumerate(views):
                if view.part.id not in new and needed[starts[index] : starts[index + 1]].any():
                    _load_originals(objects, views, starts, index, distances, similarities)
            needed[:] = False
            needed[candidates] = True
            for pairs in _in_steps(exact):  # A copy stands for its first copy.
                needed[pairs[needed[pairs[:, 0]], 1]] = True
            for some in _places_of(needed):
                needed[some - distances[some]] = True
            places = _on_disk(_places_of(needed), np.int64, scratch)
            shingles = _shingle_sets(near, views, starts, places, scratch, spill)
            _confirm(candidates, exact, places, *shingles, near.threshold, distances, similarities)
        else:
            for pairs in _in_steps(exact):
                distances[pairs[:, 0]], similarities[pairs[:, 0]] = pairs[:, 0] - pairs[:, 1], 1
    return starts, distances, similarities


def _in_steps(array: Array) -> Iterator[Array]:
    return (array[start : start + _STEP] for start in range(0, len(array), _STEP))


def _places_of(flags: BoolArray) -> Iterator[Int64Array]:
    return (number * _STEP + np.flatnonzero(some) for number, some in enumerate(_in_steps(flags)))


def find_duplicates(
    objects: Objects, views: Sequence[View], near: Nearness | None
) -> dict[str, DuplicateRows]:
    """A record for each view that lacks one, by its chain."""
    starts, distances, similarities = find_originals(objects, views, near)
    new = {view.part.id for view in lack_duplicates(views)}
    part_ids = pa.array([view.part.id for view in views])

    def found(place: int) -> tuple[DuplicateRows, pa.Table | None]:
        part, start = views[place].part, starts[place]
        rows = np.flatnonzero(distances[start : starts[place + 1]])
        if not len(rows):
            return DuplicateRows(part.id, revision=DUPLICATES_REVISION), None
        originals = start + rows - distances[start + rows]
        owners = np.searchsorted(starts, originals, "right") - 1
        original = part_ids.take(owners), originals - starts[owners], similarities[start + rows]
        columns = {PART: pa.repeat(part.id, len(rows)), ROW: rows}
        table = pa.table(columns | dict(zip(ORIGINAL, original, strict=True)))
        digest = xxhash.xxh3_64_hexdigest(rows.tobytes())
        return DuplicateRows(part.id, len(rows), digest, revision=DUPLICATES_REVISION), table

    records: dict[str, DuplicateRows] = {}
    places = [place for place, view in enumerate(views) if view.part.id in new]
    # The duplicates of parts that share a pack share one too.
    for _, group in groupby(places, lambda place: file_of(views[place].part.file)):
        tables = {}
        for place in group:
            records[views[place].chain], table = found(place)
            if table is not None:
                tables[views[place].chain] = table
        ids = [records[chain].part for chain in tables]
        keys = write_tables(objects, "marks", list(tables.values()), ids)
        records |= {c: replace(records[c], file=key) for c, key in zip(tables, keys, strict=True)}
    return records


def _pairs(
    connection: "DuckDBPyConnection",
    objects: Objects,
    views: Sequence[View],
    starts: Int64Array,
    new: set[str],
    near: bool,
    scratch: Scratch,
) -> tuple[Int64Array, Int64Array]:
    """Pairs of a new place and an earlier one, in order: exact duplicates, and candidates."""
    parts = {
        "part": [view.part.id for view in views],
        "start": starts[:-1],
        "new": [view.part.id in new for view in views],
        "first_day": pa.array([view.first_day for view in views], pa.int32()),
    }
    connection.register("parts", pa.table(parts))
    windowed = any(view.first_day is not None for view in views)
    in_window = f"(first_day IS NULL OR {DAY} >= first_day)" if windowed else "true"
    # The parts' other columns are left behind first, since they may have any name.
    key = CHECK if views[0].part.is_cleaned else KEY
    stored = ", ".join([CONTENT, key, BANDS, PART, ROW, *([DAY] if windowed else [])])
    files = scan_sql(objects, [view.part.file for view in views])
    connection.execute(
        f"CREATE VIEW rows AS SELECT {CONTENT} AS content, {key} AS key, {BANDS} AS bands, "
        f"start + {ROW} AS place, new FROM (SELECT {stored} FROM {files}) "
        f"JOIN parts ON part = {PART} WHERE {CONTENT} != {NO_CONTENT} AND {in_window}"
    )

    def rivals(relation: str, keys: str) -> str:
        """Only the keys of new rows are grouped, so memory follows what is new."""
        if len(new) == len(views):
            return relation
        return f"{relation} SEMI JOIN (FROM {relation} WHERE new) USING ({keys})"

    def fetch(query: str) -> Int64Array:
        batches = connection.sql(query).to_arrow_reader()
        pairs = (np.column_stack([c.to_numpy() for c in batch.columns]) for batch in batches)
        return _on_disk(pairs, np.int64, scratch).reshape(-1, 2)

    connection.execute(
        "CREATE TABLE exact AS" + _EXACT.format(rivals=rivals("rows", "content, key"))
    )
    exact = fetch("FROM exact ORDER BY place")
    if not near:
        return exact, exact[:0]
    _find_candidates(connection, rivals("bands", "band"))
    return exact, fetch("SELECT DISTINCT * FROM candidates ORDER BY place, candidate")


def _find_candidates(connection: "DuckDBPyConnection", rivals: str) -> None:
    """Fills the table `candidates`. If DuckDB runs short, it takes the keys a share at a time."""
    from duckdb import OutOfMemoryException

    for shares in _SHARES:
        connection.execute("CREATE OR REPLACE TABLE candidates (place BIGINT, candidate BIGINT)")
        try:
            for share in range(shares):
                query = _CANDIDATES.format(rivals=rivals, shares=shares, share=share)
                connection.execute("INSERT INTO candidates" + query)
        except OutOfMemoryException:
            if shares == _SHARES[-1]:
                raise
        else:
            return


def _on_disk(arrays: Iterable[Array], dtype: DTypeLike, scratch: Scratch) -> Array:
    """The arrays end to end, in a mapped file, since their total size is not known in advance."""
    path = scratch.path()
    with path.open("wb") as file:
        for array in arrays:
            file.write(np.ascontiguousarray(array, dtype).data)
    return frozen(map_file(path).view(dtype))


def _load_originals(
    objects: Objects,
    views: Sequence[View],
    starts: Int64Array,
    index: int,
    distances: Int64Array,
    similarities: Float32Array,
) -> None:
    """Fills in what an earlier run found for one view."""
    if (record := views[index].duplicate_rows) and record.file:
        table = read_table(objects, record.file)
        part, row, similarity = (table[name] for name in ORIGINAL)
        owners = pc.index_in(part, pa.array([view.part.id for view in views])).to_numpy()
        places = starts[index] + table[ROW].to_numpy()
        distances[places] = places - starts[owners] - row.to_numpy()
        similarities[places] = similarity.to_numpy()


def _shingle_sets(
    near: Nearness,
    views: Sequence[View],
    starts: Int64Array,
    places: Int64Array,
    scratch: Scratch,
    spill: Spill,
) -> tuple[UInt32Array, Int64Array]:
    """The sorted, distinct shingles of each side of each place, and their offsets."""
    bounds = np.searchsorted(places, starts)
    offsets = spill.zeros(SIDES * len(places) + 1, np.int64)

    def pieces() -> Iterator[list[pa.Array]]:
        for index in np.flatnonzero(np.diff(bounds)).tolist():
            rows = places[bounds[index] : bounds[index + 1]] - starts[index]
            yield from (sides for _, sides in small_pieces(near.texts(views[index], rows)))

    def all_sets() -> Iterator[UInt32Array]:
        done = 0
        for shingles, counts in parallel_map(_sets_of, pieces()):
            offsets[done + 1 : done + 1 + len(counts)] = offsets[done] + np.cumsum(counts)
            done += len(counts)
            yield shingles

    return _on_disk(all_sets(), np.uint32, scratch), offsets


def _sets_of(sides: list[pa.Array]) -> tuple[UInt32Array, Int64Array]:
    """The sets of some rows, and their sizes."""
    rows, keyed = len(sides[0]), []
    for side, texts in enumerate(sides):
        hashes, offsets = shingles_of(texts)
        hashes >>= np.uint64(32)
        owners = (np.arange(rows, dtype=np.uint64) * SIDES + side) << 32
        hashes |= np.repeat(owners, np.diff(offsets))
        keyed.append(hashes)
    ordered = np.concatenate(keyed)
    del keyed, hashes
    ordered.sort()
    ordered = ordered[np.append(True, ordered[1:] != ordered[:-1])]
    firsts = np.searchsorted(ordered, np.arange(SIDES * rows + 1, dtype=np.uint64) << 32)
    return ordered.astype(np.uint32), np.diff(firsts)


@inline
def _position(places: Int64Array, place: int) -> int:
    low, high = 0, len(places)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if places[middle] <= place else (low, middle)
    return low


@kernel
def _jaccard(one: UInt32Array, other: UInt32Array) -> float:
    """Of two sorted sets. Two empty sets are equal."""
    i = j = shared = 0
    while i < len(one) and j < len(other):
        a, b = one[i], other[j]
        shared += a == b
        i += a <= b
        j += b <= a
    either = len(one) + len(other) - shared
    return shared / either if either else 1.0


@kernel
def _confirm(
    candidates: Int64Array,
    exact: Int64Array,
    places: Int64Array,
    shingles: UInt32Array,
    offsets: Int64Array,
    threshold: float,
    distances: Int64Array,
    similarities: Float32Array,
) -> None:
    """Goes through both lists in order of place, so that every earlier row is already decided."""
    next_exact, last_place, last_original = 0, -1, -1
    for pair in range(len(candidates) + 1):
        place = candidates[pair, 0] if pair < len(candidates) else len(distances)
        while next_exact < len(exact) and exact[next_exact, 0] < place:
            copy, first = exact[next_exact, 0], exact[next_exact, 1]
            distances[copy] = copy - first + distances[first]
            similarities[copy] = similarities[first] if distances[first] else 1
            next_exact += 1
        if pair == len(candidates) or distances[place]:
            continue
        original = candidates[pair, 1] - distances[candidates[pair, 1]]
        if place == last_place and original == last_original:
            continue
        one, other = _position(places, place), _position(places, original)
        last_place, last_original, similarity = place, original, 1.0
        for side in range(SIDES):
            a, b = one * SIDES + side, other * SIDES + side
            first_set, second_set = (
                shingles[offsets[a] : offsets[a + 1]],
                shingles[offsets[b] : offsets[b + 1]],
            )
            similarity = min(similarity, _jaccard(first_set, second_set))
        if similarity >= threshold:
            distances[place], similarities[place] = place - original, similarity
