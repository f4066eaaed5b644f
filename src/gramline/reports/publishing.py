"""Publishes the report tables and the page. It needs no Prefect, so commands can call it too."""

from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq

from gramline.core.identity import identity
from gramline.reports.summary import PAGE
from gramline.reports.tables.stored import completed, stored_tables
from gramline.storage.store.ledger import Change, Ledger
from gramline.storage.store.objects import WAITING_THREADS
from gramline.storage.store.parts import write_table
from gramline.storage.store.promotions import link_current
from gramline.workspace.config import from_environment
from gramline.workspace.workspace import Workspace


def visible_tables(workspace: Workspace, ledger: Ledger) -> dict[str, pa.Table]:
    return _visible(workspace, ledger, stored_tables(workspace.objects, ledger)[0])


def _visible(
    workspace: Workspace, ledger: Ledger, stored: dict[str, pa.Table]
) -> dict[str, pa.Table]:
    from gramline.reports.tables.records import without_corpus_text

    tables = completed(stored, ledger, workspace.config)
    return tables if workspace.config.top.report.corpus_text else without_corpus_text(tables)


def _report_identity(workspace: Workspace) -> str:
    report, corpora = workspace.config.top.report, workspace.config.corpora
    return identity(
        report.title,
        report.corpus_text,
        {n: c.dedup for n, c in corpora.items()},
        list(workspace.config.models),
    )


def report_due(workspace: Workspace, ledger: Ledger) -> bool:
    changed = ledger.done.get("report", _report_identity(workspace)) != _report_identity(workspace)
    return changed or bool(ledger.pending)


def publish(workspace: Workspace) -> None:
    """Folds pending rows into the tables, and replaces each feed and the page atomically.

    The commit comes last, so whatever a crash leaves undone is still due.
    """
    from gramline.reports.page.html import render

    objects, settings = workspace.objects, workspace.config.top.report
    ledger = workspace.store.read()
    stored, changed = stored_tables(objects, ledger)
    tables = _visible(workspace, ledger, stored)

    def put_feed(name: str) -> None:
        buffer = pa.BufferOutputStream()
        pq.write_table(tables[name], buffer)
        objects.put(f"reports/{name}.parquet", buffer.getvalue().to_pybytes())

    with ThreadPoolExecutor(WAITING_THREADS) as pool:
        list(pool.map(put_feed, tables))
    title = settings.title or workspace.config.path.parent.name
    objects.put(PAGE, render(tables, title=title, corpus_text=settings.corpus_text).encode())
    for model in ledger.standings:
        link_current(objects, ledger, model)
    with objects.in_background() as hasty:
        files = {name: write_table(hasty, "tables", stored[name]) for name in changed}
    done = {"report": _report_identity(workspace), "postgres": ""}
    change = Change(Ledger(tables=files, done=done), {"pending": list(ledger.pending)})
    after = workspace.store.commit(lambda now: change if now.tables == ledger.tables else None)
    workspace.store.checkpoint()
    if after.tables != ledger.tables | files:  # Another machine's newer feeds were overwritten.
        publish(workspace)


def publish_unless_running(workspace: Workspace) -> None:
    """For commands that must not wait. A run that is going on publishes when it ends."""
    with workspace.store.exclusively(wait=False) as alone:
        if alone:
            publish(workspace)


def database_due(workspace: Workspace, ledger: Ledger) -> bool:
    settings = workspace.config.top.report
    wanted = _database_identity(workspace)
    return bool(settings.postgres and ledger.tables) and ledger.done.get("postgres") != wanted


def _database_identity(workspace: Workspace) -> str:
    """It leaves out the URL's user and password, since even a hash of those could be guessed."""
    settings = workspace.config.top.report
    url = (settings.postgres or "").rpartition("@")[2].partition("?")[0].partition("password")[0]
    return identity(url, settings.postgres_schema)


def publish_to_database(workspace: Workspace) -> None:
    from gramline.reports.feeds import postgres

    settings, ledger = workspace.config.top.report, workspace.store.read()
    url = from_environment(settings.postgres or "")
    postgres.publish(visible_tables(workspace, ledger), url, settings.postgres_schema)
    change = Change(Ledger(done={"postgres": _database_identity(workspace)}))
    workspace.store.commit(lambda now: change if now.tables == ledger.tables else None)
