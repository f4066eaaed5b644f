"""Publishes the report tables and the page. It needs no Prefect, so commands can call it too."""

from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq

from gramline.core.errors import GramlineError
from gramline.core.identity import identity
from gramline.core.progress import say
from gramline.reports.summary import PAGE
from gramline.reports.tables.stored import completed, stored_tables
from gramline.storage.store.ledger import Change, Ledger
from gramline.storage.store.objects import WAITING_THREADS
from gramline.storage.store.parts import write_table
from gramline.storage.store.promotions import link_current
from gramline.storage.store.store import Store
from gramline.workspace.config import Config, from_environment


def visible_tables(store: Store, config: Config, ledger: Ledger) -> dict[str, pa.Table]:
    """The tables as users see them: complete, and without corpus text if the project says so."""
    return _visible(config, ledger, stored_tables(store.objects, ledger).tables)


def _visible(config: Config, ledger: Ledger, stored: dict[str, pa.Table]) -> dict[str, pa.Table]:
    from gramline.reports.tables.records import without_corpus_text

    tables = completed(stored, ledger, config)
    return tables if config.top.report.corpus_text else without_corpus_text(tables)


def _report_identity(config: Config) -> str:
    """Of the settings that change the report without any step's having run."""
    report, corpora = config.top.report, config.corpora
    return identity(
        report.title,
        report.corpus_text,
        {name: (c.dedup, c.date, c.is_cleaned) for name, c in corpora.items()},
        list(config.models),
        report.stale_after,
    )


def report_due(config: Config, ledger: Ledger) -> bool:
    published = ledger.done.get("report")
    has_new_settings = published is not None and published != _report_identity(config)
    return has_new_settings or bool(ledger.pending)


def publish(store: Store, config: Config) -> None:
    """Applies the pending edits to the tables, and replaces each feed and the page atomically.

    The commit comes last, so whatever a crash leaves undone is still due.
    """
    from gramline.reports.page.html import render

    objects, settings = store.objects, config.top.report
    ledger = store.read()
    stored, changed = stored_tables(objects, ledger)
    tables = _visible(config, ledger, stored)

    def put_feed(name: str) -> None:
        buffer = pa.BufferOutputStream()
        pq.write_table(tables[name], buffer, write_statistics=False)  # They take half the time.
        objects.put(f"reports/{name}.parquet", buffer.getvalue().to_pybytes())

    with ThreadPoolExecutor(WAITING_THREADS) as pool:
        list(pool.map(put_feed, tables))
    title = settings.title or config.path.parent.name
    objects.put(PAGE, render(tables, title=title, corpus_text=settings.corpus_text).encode())
    for model in ledger.promotion_states:
        link_current(objects, ledger, model)
    with objects.in_background() as background:
        files = {name: write_table(background, "tables", stored[name]) for name in changed}
    done = {"report": _report_identity(config), "postgres": ""}  # The database is now behind.
    change = Change(Ledger(tables=files, done=done), {"pending": list(ledger.pending)})
    after = store.commit(lambda now: change if now.tables == ledger.tables else None)
    store.checkpoint()
    if after.tables != ledger.tables | files:
        # Another machine published meanwhile, and this one may have overwritten its newer feeds.
        publish(store, config)


def publish_everywhere(store: Store, config: Config) -> None:
    """For commands, so that dashboards agree with the page before the next run."""
    publish(store, config)
    if database_due(config, store.read()):
        try:
            publish_to_database(store, config)
        except GramlineError as error:
            say(f"The next run updates the database. {error}")


def publish_unless_running(store: Store, config: Config) -> None:
    """For commands that must not wait. A run that is going on publishes when it ends."""
    with store.exclusively(wait=False) as alone:
        if alone:
            publish_everywhere(store, config)


def database_due(config: Config, ledger: Ledger) -> bool:
    settings = config.top.report
    wanted = _database_identity(config)
    return bool(settings.postgres and ledger.tables) and ledger.done.get("postgres") != wanted


def _database_identity(config: Config) -> str:
    """It leaves out the URL's user and password, since even a hash of those could be guessed."""
    settings = config.top.report
    url = (settings.postgres or "").rpartition("@")[2].partition("?")[0].partition("password")[0]
    return identity(url, settings.postgres_schema)


def publish_to_database(store: Store, config: Config) -> None:
    from gramline.reports.feeds import postgres

    settings, ledger = config.top.report, store.read()
    url = from_environment(settings.postgres or "")
    postgres.publish(visible_tables(store, config, ledger), url, settings.postgres_schema)
    change = Change(Ledger(done={"postgres": _database_identity(config)}))
    store.commit(lambda now: change if now.tables == ledger.tables else None)
