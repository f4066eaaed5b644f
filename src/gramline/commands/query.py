"""SQL over a project: its corpora, counts, scores and report tables."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import pyarrow as pa

from gramline.core.columns import column_path
from gramline.core.duck import connect, explained, identifier, literal
from gramline.core.errors import InputError
from gramline.models.roles import Columns, Role, bind
from gramline.reports.tables.schemas import TABLES
from gramline.reports.tables.stored import completed, stored_tables
from gramline.reports.tables.views import VIEWS
from gramline.storage.store.ledger import Ledger
from gramline.storage.store.parts import ORIGINAL, scan_sql
from gramline.storage.store.views import View, counted
from gramline.workspace.cleaned import dropped_views
from gramline.workspace.conditions import enclosed
from gramline.workspace.count_folders import runs_in
from gramline.workspace.items import ProjectCorpus
from gramline.workspace.recipes import selections
from gramline.workspace.row_keys import first_names
from gramline.workspace.sql import corpus_sql
from gramline.workspace.workspace import Workspace

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_CATALOGUE = r"\b(show|information_schema|duckdb_(tables|views|columns))\b"
_HIDDEN = "_duplicate, _place"


@contextmanager
def session(workspace: Workspace, query: str) -> "Iterator[DuckDBPyConnection]":
    """A connection with the relations that `query` may name. Opening the others would only cost."""
    ledger, objects = workspace.store.read(), workspace.store.objects

    def is_named(name: str) -> bool:
        return bool(re.search(rf"{_CATALOGUE}|\b{re.escape(name)}\b", query, re.IGNORECASE))

    with connect(fresh=True) as connection, explained("SQL"):
        for schema in ("corpora", "duplicates", "discarded", "dropped"):
            connection.execute(f"CREATE SCHEMA {schema}")
        wants_views = any(map(is_named, VIEWS))
        tables = [name for name in TABLES if wants_views or is_named(name)]
        if {"health", "findings"} & set(tables):
            tables = list({*tables, "runs"})
        stored, _ = stored_tables(objects, ledger, tables)
        for name, table in completed(stored, ledger, workspace.config).items():
            connection.register(name, table)
        relations = dict(VIEWS) if wants_views else {}
        for corpus in (corpus for corpus in workspace.corpora.values() if is_named(corpus.name)):
            name, unique = identifier(corpus.name), f"* EXCLUDE ({_HIDDEN}, {', '.join(ORIGINAL)})"
            rows = _rows(connection, workspace, ledger, corpus, corpus.views(ledger))
            relations[f"corpora.{name}"] = f"SELECT {unique} FROM ({rows}) WHERE NOT _duplicate"
            relations[f"duplicates.{name}"] = (
                f"SELECT * EXCLUDE ({_HIDDEN}) FROM ({rows}) WHERE _duplicate"
            )
            raw = corpus.raw
            if is_named("discarded"):
                discarded = raw.whole_parts(b for b in ledger.batches_of(raw.name) if b.discarded)
                rows = corpus_sql(connection, objects, ledger, raw, discarded, [])
                relations[f"discarded.{name}"] = f"SELECT {unique} FROM ({rows})"
            if is_named("dropped"):
                dropped = dropped_views(ledger, corpus, corpus.present_batches(ledger))
                rows = corpus_sql(connection, objects, ledger, corpus, dropped, [], examples=[])
                why = "" if dropped else ", NULL::VARCHAR AS reason, NULL::VARCHAR AS detail"
                relations[f"dropped.{name}"] = f"SELECT {unique}{why} FROM ({rows})"
        if is_named("counts"):
            relations["counts"] = _counts(workspace, ledger)
        if is_named("scores"):
            relations["scores"] = _scores(workspace, ledger)
        for name, select in relations.items():
            connection.execute(f"CREATE VIEW {name} AS {select}")
        yield connection


def _rows(
    connection: "DuckDBPyConnection",
    workspace: Workspace,
    ledger: Ledger,
    corpus: ProjectCorpus,
    views: list[View],
) -> str:
    models = [model for model in workspace.models.values() if corpus in model.scored]
    return corpus_sql(connection, workspace.store.objects, ledger, corpus, views, models)


def named_rows(
    workspace: Workspace, name: str, roles: tuple[Role, ...], given: Columns, where: str | None
) -> Iterator[pa.RecordBatch]:
    """The rows of a corpus, or those in a model's window, for which a condition holds, by role."""
    ledger = workspace.store.read()
    if corpus := workspace.corpora.get(name):
        views, columns = corpus.views(ledger), first_names(corpus.columns) | given
    elif corpus := (model := workspace.models[name]).corpus:
        views = corpus.views(ledger, selections(ledger, model)[-1])
        columns = model.columns(corpus) | given
    else:
        raise InputError(f"{name} has no corpus, so it has no rows.")
    if not views:
        raise InputError(f"{name} has no rows. Use `gramline run` to ingest what has landed.")
    conditions = ["NOT _duplicate"] + [
        f"(_part != '{view.part.id}' OR _day >= DATE '1970-01-01' + {view.first_day})"
        for view in views
        if view.first_day is not None
    ]
    if where:
        conditions.append(enclosed(where, corpus.folder))
    with connect(memory_share=0.25) as connection, explained(where or name):
        rows = connection.sql(_rows(connection, workspace, ledger, corpus, views))
        paths = [column_path(rows.columns, columns.get(r.name, [r.name])[0]) for r in roles]
        # If a column is missing, all are read, so that the message can say which there are.
        wanted = {identifier(path[0]) if path else "*" for path in paths}
        chosen = rows.filter(" AND ".join(conditions)).select(
            "*" if "*" in wanted else ", ".join(wanted)
        )
        for batch in chosen.to_arrow_reader(8192):
            yield bind(batch.replace_schema_metadata({"source": name}), roles, columns)


def _counts(workspace: Workspace, ledger: Ledger) -> str:
    """The n-gram counts of each model's training rows, and of each corpus that keeps some."""
    from gramline.models.counting import counts_sql

    selects = [
        "SELECT '' AS model, '' AS corpus, 0 AS n, '' AS ngram, 0 AS count, '' AS \"group\" "
        "WHERE false"
    ]
    for model, corpus, key, views in _counted(workspace, ledger):
        records = counted(ledger, ledger.done.get(key, ""), views)[0].values()
        folders = [workspace.store.objects.path(f) for record in records for f in record.folders]
        if runs := {run: group for folder in folders for run, group in runs_in(folder).items()}:
            groups = ", ".join(map(_text, runs.values()))
            selects.append(
                f"SELECT {_text(model)}, {literal(corpus)}, n, ngram, sum(count)::BIGINT, "
                f"[{groups}][run + 1] FROM ({counts_sql(*runs)}) GROUP BY ALL"
            )
    return " UNION ALL ".join(selects)


def _counted(
    workspace: Workspace, ledger: Ledger
) -> Iterator[tuple[str | None, str, str, list[View]]]:
    """Whatever may have counts: its model, its corpus, the key of its spec, and its views."""
    for name, corpus in workspace.corpora.items():
        if corpus.settings.counts:
            yield None, name, f"ngrams:{name}", corpus.views(ledger)
        for model in corpus.models:
            versions = ledger.versions_of(model.name)
            if versions and not versions[-1].shared:  # Or its spec is that of shards.
                views = corpus.views(ledger, selections(ledger, model)[-1])
                yield model.name, name, f"counts:{model.name}", views


def _text(value: str | None) -> str:
    return "NULL::VARCHAR" if value is None else literal(value)


def _scores(workspace: Workspace, ledger: Ledger) -> str:
    """What each promoted version adds to each row, which `_part` and `_row` name."""
    selects = ["SELECT '' AS model, 0 AS version, '' AS corpus, '' AS _part, 0 AS _row WHERE false"]
    for name, model in workspace.models.items():
        if (version := ledger.current(name)) is None:
            continue
        for corpus in model.scored:
            records = (ledger.scores_of(version, view.part) for view in corpus.views(ledger))
            if files := [record.file for record in records if record]:
                scores = scan_sql(workspace.store.objects, files)
                selects.append(
                    f"SELECT {literal(name)} AS model, {version.number} AS version, "
                    f"{literal(corpus.name)} AS corpus, * FROM {scores}"
                )
    return " UNION ALL BY NAME ".join(selects)
