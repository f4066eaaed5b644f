"""Writing and reading the Parquet parts of a corpus."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from itertools import chain, groupby

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from msgspec.structs import replace

from gramline.core.arrays import BoolArray, UInt64Array
from gramline.core.columns import column_path
from gramline.core.duck import literal
from gramline.core.errors import GramlineError
from gramline.core.identity import identity
from gramline.core.threads import parallel_map
from gramline.storage.store.aliases import with_aliases
from gramline.storage.store.ledger import Part
from gramline.storage.store.objects import Objects
from gramline.storage.store.packs import file_of, fill_their_pack, is_packed, labels_for, slice_of
from gramline.storage.store.views import View, in_groups

PART_BYTES = 16 << 20
# Short rows take more memory in their hashes than in their text, above all in MinHash keys.
PART_ROWS, NEAR_PART_ROWS = 1 << 19, 1 << 17
# Stored columns of our own: where the row is, its hash for the split, its hash for exact
# duplicates, its MinHash keys for near-duplicates, and its day if it has a date.
PART, ROW, KEY, CONTENT, BANDS, DAY = "_part", "_row", "_key", "_content", "_bands", "_day"
BATCH, SOURCE = "_batch", "_source"  # Added on reading.
ORIGINAL = ("_original_part", "_original_row", "_similarity")  # What a duplicate repeats.
# A cleaned row keeps its raw row's key, so that no cleaner moves it to another side of the split.
# So it needs a second hash of its own for exact duplicates. It also has its raw row's number.
CHECK, RAW_ROW = "_check", "_raw_row"
SLICE = "_slice_label"  # Only in a pack. It is never read back.
RESERVED = (
    *(CHECK, RAW_ROW, SLICE),
    *(PART, ROW, KEY, CONTENT, BANDS, DAY, BATCH, SOURCE, *ORIGINAL),
    *("_split", "_duplicate", "_place"),
)
NO_CONTENT = 0  # The content hash of a row without input, which repeats no other.
KEY_SHIFT = 11  # A split goes by the top 53 bits of a key, which a float holds exactly.
SAMPLED_HASHES = 8
HEAD_ROWS = 1024
_HEAD_BUFFER_BYTES = 1 << 20  # With no buffer, a column's bytes are read whole.
PACKS_KEPT_OPEN = 6

Range = tuple[float, float]
"""The rows whose key, as a share of 2^64, is at least the first number and below the second."""
EVERY_ROW = (0.0, 1.0)


def write_table(objects: Objects, group: str, table: pa.Table) -> str:
    with objects.adding(group, ".parquet") as new:
        _write(table, new.path)
    return new.key


def write_tables(objects: Objects, group: str, tables: list[pa.Table], ids: list[str]) -> list[str]:
    """One table is a file of its own, and several are packed."""
    if len(tables) == 1:
        return [write_table(objects, group, tables[0])]
    return write_packs(objects, group, tables, ids)


def write_packs(objects: Objects, group: str, tables: list[pa.Table], ids: list[str]) -> list[str]:
    """Writes the tables as slices of one pack for each schema, and gives their keys."""
    keys = [""] * len(tables)
    alike: dict[pa.Schema, list[int]] = defaultdict(list)
    # A schema is slow to hash, and most tables have that of the one before.
    for schema, neighbours in groupby(range(len(tables)), lambda place: tables[place].schema):
        alike[schema.remove_metadata()] += neighbours
    for places in alike.values():
        rows = [len(tables[place]) for place in places]
        labels, owners = labels_for(rows), np.repeat(np.arange(len(rows), dtype=np.int32), rows)
        pack = pa.concat_tables(tables[place] for place in places).combine_chunks()
        pack = pack.append_column(SLICE, pa.DictionaryArray.from_arrays(owners, labels))
        file = write_table(objects, group, pack)
        for place, label in zip(places, labels, strict=True):
            keys[place] = f"{file}/{label}/{ids[place]}"
    return keys


def write_part(objects: Objects, table: pa.Table, tail: bool = False) -> Part:
    table = table.drop_columns([name for name in (PART, ROW) if name in table.column_names])
    with objects.adding("rows", ".parquet") as new:
        _write(with_positions(table, new.id), new.path)
    shape = shape_of(table)
    is_cleaned = RAW_ROW in table.column_names
    part = Part(new.key, len(table), table.nbytes, shape, tail, is_cleaned=is_cleaned)
    return described(part, table)


def shape_of(table: pa.Table) -> str:
    return identity([str(field) for field in table.schema])


def described(part: Part, table: pa.Table) -> Part:
    """The part's record, with what planning needs to know of its rows."""
    if DAY in table.column_names:
        days = table[DAY].to_numpy()
        part = replace(
            part, days=(int(days.min()), int(days.max())), median_day=int(np.median(days))
        )
    if KEY in table.column_names:
        part = replace(part, sample=sample_of(table[KEY].to_numpy()))
    return part


def sample_of(hashes: UInt64Array) -> list[int]:
    """The smallest hashes and the first row's, by which a file is known when it comes again.

    Files with most rows in common share the smallest, and one that has grown keeps its first row.
    """
    smallest = np.partition(hashes, min(SAMPLED_HASHES, len(hashes) - 1))[:SAMPLED_HASHES]
    return sorted({*smallest.astype(np.uint32).tolist(), int(hashes[0].astype(np.uint32))})


def filtered_part(objects: Objects, part: Part, keep: BoolArray) -> list[Part]:
    """The part itself if all its rows are kept, nothing if none is, and else a new part."""
    if keep.all():
        return [part]
    if not keep.any():
        return []
    return [write_part(objects, read_table(objects, part.file).filter(keep), part.tail)]


def with_positions(table: pa.Table, part: str) -> pa.Table:
    """Adds the columns by which duplicates and scores are joined to their rows."""
    name = pa.DictionaryArray.from_arrays(np.zeros(len(table), np.int32), [part])
    return table.append_column(PART, name).append_column(ROW, pa.array(np.arange(len(table))))


def _write(table: pa.Table, path: object) -> None:
    pq.write_table(
        table,
        path,
        compression="lz4",  # Larger than zstd, but much quicker to read, and parts are read often.
        use_dictionary=[PART, SLICE],
        column_encoding={ROW: "DELTA_BINARY_PACKED"},
        write_statistics=[PART],
        write_page_checksum=True,
    )


def read_table(
    objects: Objects, key: str, columns: Collection[str] | None = None, head: bool = False
) -> pa.Table:
    """A stored file, or those of its columns whose lower-case names are in `columns`.

    With `head`, it may stop after the first rows.
    """
    if is_packed(key):
        where = slice_of(key)
        pack = _read_pack(objects, where.pack, None if columns is None else frozenset(columns))
        return pack.slice(where.start, where.stop - where.start)
    path = objects.path(key)
    try:
        with pq.ParquetFile(
            path,
            page_checksum_verification=True,
            pre_buffer=False,
            buffer_size=_HEAD_BUFFER_BYTES if head else 0,
        ) as file:
            names = file.schema_arrow.names
            chosen = [n for n in names if columns is None or n.strip().lower() in columns]
            chosen = [name for name in chosen if name != SLICE]
            if head and file.metadata.num_rows > HEAD_ROWS:
                batches = file.iter_batches(HEAD_ROWS, columns=chosen, use_threads=False)
                return pa.Table.from_batches([next(batches)])
            return file.read(chosen, use_threads=False)
    except (pa.ArrowInvalid, OSError) as error:
        objects.path(key)  # It says so if the file has been damaged or deleted meanwhile.
        raise GramlineError(f"{objects.url(key)} cannot be read: {error}") from None


@lru_cache(maxsize=PACKS_KEPT_OPEN)
def _read_pack(objects: Objects, key: str, columns: frozenset[str] | None) -> pa.Table:
    """It is cached, since a pack's slices are mostly read one after another."""
    return read_table(objects, key, columns)


def release_packs() -> None:
    """Frees the packs that were kept in memory since they were last read."""
    _read_pack.cache_clear()


def read_schema(objects: Objects, key: str) -> pa.Schema:
    schema = pq.read_schema(objects.path(file_of(key)))
    return schema.remove(schema.get_field_index(SLICE)) if is_packed(key) else schema


def scan_sql(objects: Objects, keys: Iterable[str]) -> str:
    """Stored files and slices as one SQL relation."""
    labels: dict[str, list[str]] = defaultdict(list)  # By file.
    for key in keys:
        labels[file_of(key)] += [slice_of(key).label] if is_packed(key) else []
    # DuckDB takes each path as a pattern, in which brackets make a wildcard literal.
    paths = (re.sub(r"[*?[]", r"[\g<0>]", str(path)) for path in parallel_map(objects.path, labels))
    listed = ", ".join(map(literal, paths))
    files = f"read_parquet([{listed}], union_by_name = true, hive_partitioning = false)"
    if not any(labels.values()):
        return files
    if all(fill_their_pack(some) for some in labels.values() if some):
        return f"(SELECT * EXCLUDE ({SLICE}) FROM {files})"
    # One long string is parsed far quicker than a list of many.
    wanted = f"SELECT unnest(string_split('{','.join(chain(*labels.values()))}', ','))"
    return (
        f"(SELECT * EXCLUDE ({SLICE}) FROM {files} WHERE {SLICE} IS NULL OR {SLICE} IN ({wanted}))"
    )


def user_columns(table: pa.Table) -> pa.Table:
    return table.select([name for name in table.column_names if name not in RESERVED])


def duplicate_rows(objects: Objects, view: View) -> BoolArray:
    duplicate = np.zeros(view.part.rows, np.bool_)
    if view.duplicate_rows and view.duplicate_rows.file:
        duplicate[read_table(objects, view.duplicate_rows.file, [ROW])[ROW].to_numpy()] = True
    return duplicate


def key_bound(share: float) -> int:
    """Where a share of the keys ends, once they are shifted by KEY_SHIFT."""
    return round(round(share, 12) * (1 << (64 - KEY_SHIFT)))


@lru_cache(maxsize=2)
def read_moves(objects: Objects, key: str) -> tuple[UInt64Array, UInt64Array]:
    """The sorted keys of the rows that follow a near copy's split, and the key that each takes."""
    table = read_table(objects, key)
    return table["old"].to_numpy(), table["new"].to_numpy()


def chosen_rows(objects: Objects, view: View, table: pa.Table, rows: Range) -> BoolArray:
    """Which of a part's rows are in the view and the range. `table` has `_key` and any `_day`."""
    chosen = ~duplicate_rows(objects, view)[: len(table)]
    if view.first_day is not None:
        chosen &= table[DAY].to_numpy() >= view.first_day
    if rows != EVERY_ROW:
        keys = table[KEY].to_numpy()
        if view.moves:
            old, new = read_moves(objects, view.moves)
            places = np.minimum(np.searchsorted(old, keys), len(old) - 1)
            keys = np.where(old[places] == keys, new[places], keys)
        keys = keys >> np.uint64(KEY_SHIFT)
        chosen &= (keys >= key_bound(rows[0])) & (keys < key_bound(rows[1]))
    return chosen


def rows_within(objects: Objects, views: Iterable[View], rows: Range) -> int:
    tables = ((view, read_table(objects, view.part.file, [KEY, DAY])) for view in views)
    return sum(int(chosen_rows(objects, view, table, rows).sum()) for view, table in tables)


def as_models_read(table: pa.Table, view: View) -> pa.Table:
    """The user's columns of a part, under the names that the project now has for them."""
    table = with_aliases(user_columns(table), view.aliases)
    return table.replace_schema_metadata({"source": view.batch.name})


def read_named(
    objects: Objects, view: View, names: Collection[str] | None, head: bool = False
) -> pa.Table:
    """A whole part, or its key and day with the columns that `names` refer to."""
    aliases = [alias for name in names or () for alias in view.aliases.get(name, [name])]
    paths = [column_path(view.batch.columns, alias) for alias in aliases]
    wanted = {path[0].strip().lower() for path in paths if path}
    # A file that has none of the columns is read whole, so that the message can say what it has.
    return read_table(objects, view.part.file, {*wanted, KEY, DAY} if wanted else None, head)


def read_view(
    objects: Objects,
    view: View,
    rows: Range = EVERY_ROW,
    names: Collection[str] | None = None,
    head: bool = False,
) -> pa.Table:
    """The view's rows within a range, with the user's columns or those that `names` refer to."""
    table = read_named(objects, view, names, head)
    chosen = chosen_rows(objects, view, table, rows)
    table = as_models_read(table, view)
    return table if chosen.all() else table.filter(chosen)


def read_views(
    objects: Objects,
    views: Iterable[View],
    rows: Range = EVERY_ROW,
    names: Collection[str] | None = None,
    origins: bool = False,
) -> Iterator[pa.RecordBatch]:
    """The views' rows, part by part. `origins` adds `_batch` and `_source`."""

    def read(view: View) -> list[pa.RecordBatch]:
        table = read_view(objects, view, rows, names)
        if origins:
            table = table.append_column(BATCH, pa.repeat(view.batch.number, len(table)))
            table = table.append_column(SOURCE, pa.repeat(view.batch.name, len(table)))
        return [batch for batch in table.to_batches() if len(batch)]

    def read_group(group: list[View]) -> list[pa.RecordBatch]:
        return [batch for view in group for batch in read(view)]

    return chain.from_iterable(parallel_map(read_group, in_groups(views, PART_BYTES // 4, most=50)))
