"""Moves small parts, duplicates and scores into packs. Only the records' keys of files change."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from gramline.core.threads import parallel_map
from gramline.storage.store.ledger import Change, Ledger, Part
from gramline.storage.store.packs import (
    PACK_BYTES,
    PACK_SLICES,
    SMALL_BYTES,
    file_of,
    fill_their_pack,
    id_of,
    is_packed,
    slice_of,
)
from gramline.storage.store.parts import read_table, write_packs
from gramline.workspace.store import ProjectStore

LOOSE_FILES = 64  # So many small files are worth packing.
THIN_SHARE = 0.25  # A pack that is less full than this is thin.
THIN_PACKS = 16  # So many thin packs are worth joining.
_RECENT_RECORDS = 4 * LOOSE_FILES
_DUPLICATE_BYTES = 48

T = TypeVar("T")


class _Stored(NamedTuple):
    key: str
    bytes: int  # In memory, roughly.
    # Tables of one family are read together, and so share packs. It is their kind, their corpus or
    # version, and the identity of their columns.
    family: tuple[str, str, str]


def has_loose_files(ledger: Ledger) -> bool:
    """Whether packing is due. It looks only at the latest records, so as to be quick."""

    def latest(records: dict[str, T]) -> dict[str, T]:
        return dict(islice(reversed(records.items()), _RECENT_RECORDS))

    recent = Ledger(
        batches=latest(ledger.batches),
        cleaned=latest(ledger.cleaned),
        duplicate_rows=latest(ledger.duplicate_rows),
    )
    return _has_many_loose(_small_tables(recent))


def _has_many_loose(tables: Iterable[_Stored]) -> bool:
    """Of one kind and corpus, whatever their columns."""
    loose = Counter(table.family[:2] for table in tables if not is_packed(table.key))
    return max(loose.values(), default=0) >= LOOSE_FILES


def compact(store: ProjectStore) -> int:
    """Packs what is worth it, and says how many tables moved. `gc` deletes the old files.

    A pack with a slice that no record names is always written anew: it may hold forgotten rows.
    """
    snapshot, moved = store.read(), 0
    packs = [pack for tables in _to_pack(snapshot) for pack in _in_packs(tables)]
    if not packs:
        return 0
    keys: dict[str, str] = {}
    with store.objects.in_background() as objects:

        def write(old: list[str]) -> list[str]:
            tables = [read_table(objects, key) for key in old]
            group = old[0].split("/")[1]  # A key reads data/GROUP/ID.
            return write_packs(objects, group, tables, list(map(id_of, old)))

        for old, new in zip(packs, parallel_map(write, packs), strict=True):
            keys.update(zip(old, new, strict=True))
            moved += len(old)
    store.commit_work(snapshot, lambda ledger: _with_keys(ledger, keys))
    return moved


def _small_tables(ledger: Ledger) -> Iterator[_Stored]:
    """A table that is in a pack counts as small, whatever its size."""
    sizes = {}
    parts = [
        (part, (kind, batch.corpus, part.shape))
        for batch in ledger.batches.values()
        for kind, some in (("rows", batch.parts), ("rejects", batch.rejects))
        for part in some
    ] + [
        (part, (kind, key.rpartition(":")[0], part.shape))
        for key, record in ledger.cleaned.items()
        for kind, part in (("kept", record.kept), ("dropped", record.dropped))
        if part
    ]
    tables = []
    for part, family in parts:
        sizes[part.id] = part.bytes
        tables.append(_Stored(part.file, part.bytes, family))
    tables += [
        _Stored(record.file, record.count * _DUPLICATE_BYTES, ("marks", "", str(record.revision)))
        for record in ledger.duplicate_rows.values()
        if record.file
    ]
    tables += [  # Scores may be as large as the rows, as translations are.
        _Stored(record.file, sizes.get(record.part, 0), ("scores", record.version, record.settings))
        for record in ledger.scores.values()
    ]
    return (table for table in tables if table.bytes < SMALL_BYTES or is_packed(table.key))


def _to_pack(ledger: Ledger) -> Iterator[list[_Stored]]:
    """For each family, the tables to move, in the order of their records."""
    families: dict[tuple[str, ...], list[_Stored]] = defaultdict(list)
    files: dict[str, list[_Stored]] = defaultdict(list)
    distinct = {table.key: table for table in _small_tables(ledger)}.values()
    for table in distinct:
        families[table.family].append(table)
        files[file_of(table.key)].append(table)
    moves_loose = _has_many_loose(distinct)
    for tables in families.values():
        packs = {file_of(table.key) for table in tables if is_packed(table.key)}
        rewritten = {pack for pack in packs if _has_dead_rows(files[pack])}
        if len(thin := [pack for pack in packs if _is_thin(files[pack])]) >= THIN_PACKS:
            rewritten.update(thin)
        yield [
            table
            for table in tables
            if file_of(table.key) in rewritten or (moves_loose and not is_packed(table.key))
        ]


def _has_dead_rows(tables: list[_Stored]) -> bool:
    return not fill_their_pack([slice_of(table.key).label for table in tables])


def _is_thin(tables: list[_Stored]) -> bool:
    size = sum(table.bytes for table in tables)
    return len(tables) < THIN_SHARE * PACK_SLICES and size < THIN_SHARE * PACK_BYTES


def _in_packs(tables: Iterable[_Stored]) -> list[list[str]]:
    packs: list[list[str]] = []
    filled = PACK_BYTES
    for table in tables:
        if filled >= PACK_BYTES or len(packs[-1]) >= PACK_SLICES:
            packs.append([])
            filled = 0
        packs[-1].append(table.key)
        filled += table.bytes
    return packs


def _with_keys(ledger: Ledger, keys: dict[str, str]) -> Change:
    """Puts each record that names one of the old keys again, with the new."""

    def moved(part: Part) -> Part:
        return replace(part, file=keys[part.file]) if part.file in keys else part

    put = Ledger()
    for number, batch in ledger.batches.items():
        if any(part.file in keys for part in (*batch.parts, *batch.rejects)):
            parts, rejects = ([*map(moved, some)] for some in (batch.parts, batch.rejects))
            put.batches[number] = replace(batch, parts=parts, rejects=rejects)
    for key, record in ledger.cleaned.items():
        if any(part and part.file in keys for part in (record.kept, record.dropped)):
            kept, dropped = (part and moved(part) for part in (record.kept, record.dropped))
            put.cleaned[key] = replace(record, kept=kept, dropped=dropped)
    put.duplicate_rows = {
        k: replace(r, file=keys[r.file]) for k, r in ledger.duplicate_rows.items() if r.file in keys
    }
    put.scores = {
        k: replace(r, file=keys[r.file]) for k, r in ledger.scores.items() if r.file in keys
    }
    return Change(put)
