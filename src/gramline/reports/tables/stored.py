"""The report tables as of one ledger: stored rows, pending rows, and what the records imply."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.memo import each
from gramline.core.threads import parallel_map
from gramline.reports.health.assessment import assess
from gramline.reports.tables.batches import batch_rows
from gramline.reports.tables.fates import fates_by_batch
from gramline.reports.tables.funnel import FUNNEL_COLUMNS, corpus_rows, export_rows
from gramline.reports.tables.records import with_column
from gramline.reports.tables.retention import thinned
from gramline.reports.tables.schemas import TABLES
from gramline.reports.tables.stretches import Stretch, stretches_of
from gramline.reports.tables.versions import version_status
from gramline.storage.store.edits import Edit, read_edits
from gramline.storage.store.ledger import Ledger
from gramline.storage.store.objects import Objects
from gramline.storage.store.parts import read_table
from gramline.workspace.batches import masks_over
from gramline.workspace.config import Config, CorpusSettings, ExportSettings

Row = dict[str, Any]


class StoredTables(NamedTuple):
    tables: dict[str, pa.Table]
    changed: set[str]  # The names of those that differ from their files.


def stored_tables(
    objects: Objects, ledger: Ledger, names: Collection[str] = TABLES
) -> StoredTables:
    """The tables, with the edits that are pending applied to them."""

    def stored(name: str) -> pa.Table:
        empty = TABLES[name].schema.empty_table()
        if name not in ledger.tables:
            return empty
        pieces = [empty, read_table(objects, ledger.tables[name])]
        return pa.concat_tables(pieces, promote_options="default")  # Adds columns that are new.

    tables = dict(zip(names, parallel_map(stored, names), strict=True))
    # Added rows are gathered, and only appended before an edit that may drop or blank them.
    added: dict[str, list[Row]] = defaultdict(list)
    for edit in read_edits(objects, ledger):
        for name in tables.keys() & {*edit.drop, *edit.blank}:
            rows, added[name] = added[name], []
            tables[name] = _edited(with_added_rows(name, tables[name], rows), name, edit)
        for name in tables.keys() & edit.add.keys():
            added[name] += edit.add[name]
    for name, rows in added.items():
        tables[name] = thinned(name, with_added_rows(name, tables[name], rows), ledger)
    return StoredTables(tables, changed=set(added))


def with_added_rows(name: str, table: pa.Table, rows: list[Row]) -> pa.Table:
    columns = {}
    for field in TABLES[name].schema:
        values = [row.get(field.name) for row in rows]
        if pa.types.is_timestamp(field.type):
            values = [None if seconds is None else round(seconds * 1000) for seconds in values]
        columns[field.name] = pa.array(values, field.type)
    return pa.concat_tables([table, pa.table(columns)])


def _edited(table: pa.Table, name: str, edit: Edit) -> pa.Table:
    for pattern in edit.drop.get(name, ()):
        table = table.filter(pc.invert(_matching(table, pattern)))
    for column, pattern in edit.blank.get(name, ()):
        blanked = pc.if_else(_matching(table, pattern), None, table[column])
        table = with_column(table, column, blanked)
    return table


def _matching(table: pa.Table, pattern: Row) -> pa.Array:
    matching = pa.repeat(True, len(table))
    for name, value in pattern.items():
        values = pa.array(value if isinstance(value, list) else [value], table[name].type)
        matching = pc.and_(matching, pc.is_in(table[name], values))
    return matching


def completed(
    tables: Mapping[str, pa.Table], ledger: Ledger, config: Config
) -> dict[str, pa.Table]:
    """The tables as users see them, with the statuses and counts that the ledger has now."""
    result = dict(tables)
    if "runs" in tables and tables.keys() & {"health", "findings"}:
        for name, rows in assess(ledger, config, tables["runs"]).table_rows().items():
            result[name] = _table_of(name, rows)
    if tables.keys() & {"batches", "funnel"}:
        derived = _batches_and_funnel(ledger, config)
        result |= {name: table for name, table in derived.items() if name in tables}
    if "rejects" in tables:  # No cleaner has masked a bad row, so its text must not be shown.
        masked = [name for name in config.corpora if masks_over(config.corpora, name)]
        unquoted = Edit(blank={"rejects": [("text", {"corpus": masked})]})
        result["rejects"] = _edited(tables["rejects"], "rejects", unquoted)
    if "versions" in tables:
        result["versions"] = _with_version_statuses(tables["versions"], ledger, config)
    if "drift" in tables:
        result["drift"] = _with_alert_statuses(tables["drift"], ledger)
    return result


def _table_of(name: str, rows: list[Row]) -> pa.Table:
    return with_added_rows(name, TABLES[name].schema.empty_table(), rows)


def _batches_and_funnel(ledger: Ledger, config: Config) -> dict[str, pa.Table]:
    pieces = {name: [TABLES[name].schema.empty_table()] for name in ("batches", "funnel")}
    for name, settings in config.corpora.items():
        exports = {key: export for key, export in config.exports.items() if export.corpus == name}
        stretches = stretches_of(ledger, config, name)
        for batches, funnel in each(
            _tables_of_stretch, stretches, shared=(name, settings, exports)
        ):
            pieces["batches"].append(batches)
            pieces["funnel"].append(funnel)
    return {name: pa.concat_tables(some).combine_chunks() for name, some in pieces.items()}


def _tables_of_stretch(
    name: str, settings: CorpusSettings, exports: dict[str, ExportSettings], stretch: Stretch
) -> tuple[pa.Table, pa.Table]:
    by_batch, schema = list(fates_by_batch(settings, stretch)), TABLES["funnel"].schema
    rows = corpus_rows(name, settings, by_batch)
    for key, export in exports.items():
        rows += export_rows(key, export, stretch, by_batch)
    columns = dict(zip(FUNNEL_COLUMNS, zip(*rows, strict=True), strict=False))
    funnel = pa.table({field.name: columns.get(field.name, []) for field in schema}, schema)
    return _table_of("batches", batch_rows(name, settings, stretch, by_batch)), funnel


def _with_version_statuses(versions: pa.Table, ledger: Ledger, config: Config) -> pa.Table:
    discarded = ledger.discarded()
    statuses = [
        version_status(ledger, config, ledger.versions[f"{model}@{number}"], discarded)
        for model, number in _pairs(versions, "model", "version")
    ]
    return with_column(versions, "status", pa.array(statuses, pa.string()))


def _with_alert_statuses(drift: pa.Table, ledger: Ledger) -> pa.Table:
    is_alert = drift["alert"].fill_null(False).combine_chunks()
    alerts = _pairs(drift.filter(is_alert), "monitor", "batch")
    results = (ledger.monitor_results.get(f"{monitor}:{batch}") for monitor, batch in alerts)
    statuses = pa.array([result and result.status for result in results], pa.string())
    nulls = pa.nulls(len(drift), pa.string())
    return with_column(drift, "status", pc.replace_with_mask(nulls, is_alert, statuses))


def _pairs(table: pa.Table, first: str, second: str) -> list[tuple[Any, Any]]:
    return list(zip(table[first].to_pylist(), table[second].to_pylist(), strict=True))
