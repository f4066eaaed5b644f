"""Narrows a search for the duplicates of a few new rows to the parts that could hold them."""

from itertools import compress

from gramline.core.duck import connect
from gramline.core.memo import each
from gramline.storage.store.objects import Objects
from gramline.storage.store.packs import file_of
from gramline.storage.store.parts import BANDS, CONTENT, ORIGINAL, PART, read_table, scan_sql
from gramline.storage.store.views import View, lack_duplicates, part_ids_of, rows_in

FEW_ROWS = 10_000  # More new rows would share a hash with most parts.
MANY_VIEWS = 100  # Fewer are as quick to search as to narrow.


def with_rivals(objects: Objects, views: list[View], near: bool) -> list[View]:
    """The views whose duplicates are not known yet, and those that may hold their originals."""
    new = lack_duplicates(views)
    if len(views) - len(new) < MANY_VIEWS or rows_in(new) > FEW_ROWS:
        return views
    # Whole packs are read, since a part too many does no harm.
    stored = scan_sql(objects, dict.fromkeys(each(_stored_file, views)))
    fresh = scan_sql(objects, [view.part.file for view in new])
    shared = " UNION ".join(
        f"SELECT {PART} FROM (SELECT {PART}, {key} AS hash FROM {stored}) "
        f"WHERE hash IN (SELECT {key} FROM {fresh})"
        for key in ([CONTENT, f"unnest({BANDS})"] if near else [CONTENT])
    )
    with connect() as connection:
        parts = {part for (part,) in connection.sql(shared).fetchall()}
    parts.update(view.part.id for view in new)
    ids = part_ids_of(views)
    if near:
        # If a new row resembles a duplicate, it is compared with that one's original.
        for view in list(compress(views, map(parts.__contains__, ids))):
            if view.duplicate_rows and view.duplicate_rows.file and not lack_duplicates([view]):
                originals = read_table(objects, view.duplicate_rows.file)[ORIGINAL[0]]
                parts.update(originals.unique().to_pylist())
    return list(compress(views, map(parts.__contains__, ids)))


def _stored_file(view: View) -> str:
    return file_of(view.part.file)
