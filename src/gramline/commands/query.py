"""SQL over a project: its corpora, counts, scores and report tables."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from gramline.core.duck import connect, explained, identifier, literal
from gramline.reports.tables.schemas import TABLES
from gramline.reports.tables.stored import completed, stored_tables
from gramline.reports.tables.views import VIEWS
from gramline.storage.store.ledger import Ledger
from gramline.storage.store.views import counted
from gramline.workspace.sql import scan
from gramline.workspace.workspace import Workspace

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_CATALOGUE = r"\b(show|information_schema|duckdb_(tables|views|columns))\b"


@contextmanager
def session(workspace: Workspace, query: str) -> "Iterator[DuckDBPyConnection]":
    """A connection with the relations that `query` may name. Opening the others would only cost."""
    ledger, config = workspace.store.read(), workspace.config

    def named(name: str, text: str = query) -> bool:
        return bool(re.search(rf"{_CATALOGUE}|\b{re.escape(name)}\b", text, re.IGNORECASE))

    with connect() as connection, explained("SQL"):
        connection.execute("SET TimeZone = 'UTC'; CREATE SCHEMA corpora; CREATE SCHEMA duplicates")
        views = {name: select for name, select in VIEWS.items() if named(name)}
        tables = [name for name in TABLES if views or named(name)]
        stored = stored_tables(workspace.objects, ledger, tables)[0]
        for name, table in completed(stored, ledger, config).items():
            connection.register(name, table)
        for name, select in VIEWS.items() if views else ():
            connection.execute(f"CREATE VIEW {name} AS {select}")
        for corpus in filter(named, config.corpora):
            models = [name for name in config.models if corpus in workspace.scored_corpora(name)]
            own = workspace.views(ledger, corpus)
            rows = workspace.select(connection, ledger, corpus, own, models)
            for schema, condition in (("corpora", "NOT _duplicate"), ("duplicates", "_duplicate")):
                connection.execute(
                    f"CREATE VIEW {schema}.{identifier(corpus)} AS "
                    f"SELECT * EXCLUDE (_duplicate, _place) FROM ({rows}) WHERE {condition}"
                )
        if named("counts"):
            connection.execute(f"CREATE VIEW counts AS {_counts(workspace, ledger)}")
        if named("scores"):
            connection.execute(f"CREATE VIEW scores AS {_scores(workspace, ledger)}")
        yield connection


def _counts(workspace: Workspace, ledger: Ledger) -> str:
    """The n-gram counts of each model's training rows."""
    from gramline.models.counting import counts_sql
    from gramline.workspace.datasets import runs_in

    selects = ["SELECT '' AS model, '' AS corpus, 0 AS n, '' AS ngram, 0 AS count WHERE false"]
    for name, spec in workspace.config.models.items():
        views = workspace.training_views(ledger, name)
        runs = counted(ledger, ledger.done.get(f"counts:{name}", ""), views)[0].values()
        folders = [workspace.objects.path(folder) for run in runs for folder in run.folders]
        if own := [f"({counts_sql(run)})" for folder in folders for run in runs_in(folder)]:
            selects.append(
                f"SELECT {literal(name)}, {literal(spec.corpus or '')}, n, ngram, "
                "sum(count)::BIGINT "
                f"FROM ({' UNION ALL '.join(own)}) GROUP BY n, ngram"
            )
    return " UNION ALL ".join(selects)


def _scores(workspace: Workspace, ledger: Ledger) -> str:
    """What each promoted version adds to each row, which `_part` and `_row` name."""
    selects = ["SELECT '' AS model, 0 AS version, '' AS corpus, '' AS _part, 0 AS _row WHERE false"]
    for name in workspace.config.models:
        for corpus in workspace.scored_corpora(name) if (version := ledger.current(name)) else ():
            assert version
            found = [
                ledger.scores_of(version, view.part) for view in workspace.views(ledger, corpus)
            ]
            if files := [scores.file for scores in found if scores]:
                selects.append(
                    f"SELECT {literal(name)} AS model, {version.number} AS version, "
                    f"{literal(corpus)} AS corpus, * FROM {scan(workspace.objects, files)}"
                )
    return " UNION ALL BY NAME ".join(selects)
