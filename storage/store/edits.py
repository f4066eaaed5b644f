"""Edits to the report tables. A step commits them, and the report step applies them later."""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from gramline.core.identity import random_id
from gramline.core.threads import parallel_map
from gramline.storage.store.ledger import Change, Ledger
from gramline.storage.store.objects import Objects

Row = dict[str, Any]
Rows = Mapping[str, list[Row]]


class Edit(msgspec.Struct, omit_defaults=True):
    """By table. A pattern gives a value, or a list of values, for some columns."""

    add: dict[str, list[Row]] = {}
    drop: dict[str, list[Row]] = {}  # Patterns of rows to drop, before any are added.
    blank: dict[str, list[tuple[str, Row]]] = {}  # A column to empty, and the pattern of its rows.


def with_edit(objects: Objects, change: Change, edit: Edit) -> Change:
    """The edit goes in a file, which `gc` can delete, since it may hold corpus text."""
    with objects.adding("edits", ".json") as new:
        new.path.write_bytes(msgspec.json.encode(edit))
    change.put.pending[new.key] = ""
    return change


def with_rows(
    objects: Objects, change: Change, rows: Rows, replacing: Rows | None = None
) -> Change:
    """Adds rows, after dropping those that match the patterns in `replacing`."""
    return with_edit(objects, change, Edit(dict(rows), dict(replacing or {})))


def with_plain_rows(change: Change, rows: Rows) -> Change:
    """Puts a few rows that hold no corpus text in the manifest itself."""
    change.put.pending[random_id()] = msgspec.json.encode(Edit(dict(rows))).decode()
    return change


def with_report_due(change: Change) -> Change:
    """For a change that adds no row to a table, but alters what the report shows."""
    return with_plain_rows(change, {})


def read_edits(objects: Objects, ledger: Ledger) -> Iterator[Edit]:
    def read(key: str) -> Edit:
        return msgspec.json.decode(ledger.pending[key] or objects.path(key).read_bytes(), type=Edit)

    return parallel_map(read, ledger.pending)
