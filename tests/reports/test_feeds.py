"""The views and the dashboard queries in both engines, and publishing to a real PostgreSQL."""

import json
import math
import socket
import threading
import traceback
from contextlib import contextmanager
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest

from gramline import GramlineError, InputError
from gramline.core import duck
from gramline.reports.feeds.postgres import publish
from gramline.reports.tables.schemas import TABLES
from gramline.reports.tables.views import VIEWS

DASHBOARDS = Path(__file__).parents[2] / "deploy" / "dashboards"
QUERIES = {path.stem: path.read_text() for path in sorted(DASHBOARDS.glob("queries/*.sql"))}
NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)


@contextmanager
def in_duckdb(tables):
    with duck.connect() as connection:
        connection.execute("SET TimeZone = 'America/Los_Angeles'")
        for name, table in tables.items():
            connection.register(name, table)
        for name, query in VIEWS.items():
            connection.execute(f"CREATE VIEW {name} AS {query}")
        yield lambda query: [
            tuple(r.values()) for r in connection.sql(query).to_arrow_table().to_pylist()
        ]


class Database:
    """One schema of the server."""

    def __init__(self, server, schema):
        self.server, self.schema = server, schema

    def publish(self, tables):
        publish(tables, self.server.url, self.schema)

    def connect(self, **options):
        import psycopg

        options |= {"options": f'-c search_path="{self.schema}"'}
        return psycopg.connect(self.server.url, **options)

    def __call__(self, query):
        with self.connect() as connection:
            cursor = connection.execute(query)
            return cursor.fetchall() if cursor.description else None

    def holds(self, tables):
        return all(
            _sorted(self(f"TABLE {name}")) == _sorted(tuple(r.values()) for r in table.to_pylist())
            for name, table in tables.items()
        )


def _sorted(rows):
    return sorted(repr([_plain(value) for value in row]) for row in rows)


def _plain(value):
    if isinstance(value, datetime):
        return value.replace(tzinfo=value.tzinfo or UTC).timestamp()
    return float(value) if isinstance(value, Decimal) else value


@pytest.fixture
def database(postgres, request):
    return Database(postgres, request.node.originalname[:60].title())


@pytest.fixture(params=["duckdb", "postgres"])
def ask(request):
    """Runs one query over the given tables."""

    def in_postgres(tables, query):
        database = Database(request.getfixturevalue("postgres"), "views")
        database.publish(tables)
        return database(query)

    def in_memory(tables, query):
        with in_duckdb(tables) as run:
            return run(query)

    return in_postgres if request.param == "postgres" else in_memory


def test_daily_perplexity_pools_tokens_by_the_day_in_utc(ask, tables_of):
    arrivals = [NOON - timedelta(hours=11), NOON + timedelta(hours=11), NOON + timedelta(hours=13)]
    totals = [(-10.0, 10.0), (-290.0, 90.0), (-8.0, 4.0)]
    tables = tables_of(
        batches=[{"corpus": "web", "batch": i, "arrived": t} for i, t in enumerate(arrivals)],
        totals=[
            {"model": "lm", "corpus": "web", "batch": i, "log10_prob": log10, "tokens": tokens}
            for i, (log10, tokens) in enumerate(totals)
        ],
    )
    days = ask(tables, "SELECT day, perplexity, batches FROM daily_perplexity ORDER BY day")
    assert days == [(date(2026, 3, 1), 1000, 2), (date(2026, 3, 2), 100, 1)]


def test_views_follow_the_promoted_version_and_its_newest_measurement(ask, tables_of):
    def metric(version, slice, value, hours, split="test"):
        place = {"model": "lm", "version": version, "corpus": "web", "split": split, "slice": slice}
        return place | {"value": value, "main": True, "measured": NOON + timedelta(hours=hours)}

    tables = tables_of(
        versions=[
            {"model": "lm", "version": 1, "status": "promoted"},
            {"model": "lm", "version": 2, "status": "held"},
            {"model": "unmeasured", "version": 1, "status": "promoted"},
        ],
        metrics=[
            metric(1, "all", 1.0, 0),
            metric(1, "file=forgotten", 2.0, 0),
            metric(1, "all", 3.0, 1),
            metric(2, "all", 4.0, 2),
            metric(1, "all", 5.0, 3, split="all"),
        ],
        decisions=[
            {"model": "lm", "decided": NOON + timedelta(hours=i), "action": action}
            for i, action in enumerate(["promote", "hold"])
        ],
    )
    assert ask(tables, "SELECT value FROM latest_metrics ORDER BY 1") == [(3,), (5,)]
    current = ask(tables, "SELECT model, version, value, action FROM current_models ORDER BY 1")
    assert current == [("lm", 1, 3, "hold"), ("unmeasured", 1, None, None)]


def test_only_open_alerts_are_listed(ask, tables_of):
    statuses = [None, "open", "acknowledged", "forgotten"]
    drift = [{"batch": i, "alert": i > 0, "status": status} for i, status in enumerate(statuses)]
    assert ask(tables_of(drift=drift), "SELECT batch FROM open_alerts") == [(1,)]


def test_every_shipped_query_gives_the_same_rows_in_both_engines(database, history):
    database.publish(history)
    with in_duckdb(history) as run:
        for name, query in QUERIES.items():
            ours, theirs = run(query), database(query)
            assert len(ours) == len(theirs) > 0, name
            for one, other in zip(ours, theirs, strict=True):
                assert [*map(_plain, one)] == pytest.approx([*map(_plain, other)]), name
    assert database(QUERIES["health"])[0][:3] == (1, 1, 1)


def test_grafana_panels_run_the_shipped_queries():
    panels = json.loads((DASHBOARDS / "grafana.json").read_text())["panels"]
    shown = [f"-- {panel['description']}\n{panel['targets'][0]['rawSql']}\n" for panel in panels]
    assert sorted(shown) == sorted(QUERIES.values())


def test_publishing_twice_writes_nothing(database, history):
    def writers():
        return [database(f"SELECT xmin::text, ctid FROM {name}") for name in TABLES]

    database.publish(history)
    before = writers()
    database.publish(history)
    assert writers() == before
    assert database.holds(history)


def test_rows_change_vanish_and_repeat(database, tables_of):
    for statuses in ("aab", "aaba", "aa", "abbb", "aab", "c", "", "a"):
        tables = tables_of(versions=[{"status": status} for status in statuses])
        database.publish(tables)
        assert database.holds(tables)


def test_rows_are_deleted_from_a_database_that_is_replicated(database, tables_of):
    before, after = (tables_of(examples=[{"text": text} for text in each]) for each in ("ab", "a"))
    database.publish(before)
    database("ALTER TABLE examples REPLICA IDENTITY DEFAULT")  # As 0.1.0 left its tables.
    database("CREATE PUBLICATION everything FOR ALL TABLES")
    try:
        database.publish(after)
    finally:
        database("DROP PUBLICATION everything")
    assert database("SELECT text FROM examples") == [("a",)]


def test_rows_that_someone_deleted_or_added_are_put_right(database, tables_of):
    tables = tables_of(versions=[{"status": status} for status in "abc"])
    database.publish(tables)
    for meddling in (
        "DELETE FROM versions WHERE status = 'a'",
        "INSERT INTO versions VALUES ('x')",
    ):
        database(meddling)
        database.publish(tables)
        assert database.holds(tables)


def test_awkward_values_arrive_as_they_are(database, tables_of):
    texts = ["", None, "NULL", 'a,"b"', "one\n\\.\ntwo\r\n", "\\N", "中文 🙂", " "]
    numbers = [0.1 + 0.2, None, math.inf, -math.inf, math.nan, 5e-324, 1.7e308, 1.0]
    rows = [
        {"error": text, "seconds": x, "rows": 2**62} for text, x in zip(texts, numbers, strict=True)
    ]
    for order in (rows, rows[::-1], rows[::2], rows[1::2]):
        database.publish(tables_of(runs=order))
        assert database.holds(tables_of(runs=order))
    database.publish(tables_of(runs=[{"error": "a\0b"}]))
    assert database("SELECT error FROM runs") == [("a\ufffdb",)]


def test_a_new_column_and_a_changed_view_are_added(database, history, monkeypatch):
    database.publish(history)
    monkeypatch.setitem(TABLES["totals"].columns, "words", ("integer", "How many."))
    monkeypatch.setitem(VIEWS, "open_alerts", VIEWS["open_alerts"] + " AND batch < 0")
    totals = history["totals"].append_column("words", pa.array(range(len(history["totals"]))))
    database.publish(history | {"totals": totals})
    assert database.holds({"totals": totals})
    assert database("TABLE open_alerts") == []


def test_a_reader_neither_blocks_publishing_nor_sees_part_of_it(database, generate):
    short, long = generate(2, 1), generate(3, 1)
    database.publish(short)
    counts = "SELECT (SELECT count(*) FROM runs), (SELECT count(*) FROM daily_perplexity)"
    with database.connect() as reader:
        snapshots = {reader.execute(counts).fetchone()}
        writers = [threading.Thread(target=database.publish, args=[long]) for _ in range(2)]
        for writer in writers:
            writer.start()
        while any(writer.is_alive() for writer in writers):
            snapshots.add(reader.execute(counts).fetchone())
        snapshots.add(reader.execute(counts).fetchone())
    assert snapshots == {(len(short["runs"]), 2), (len(long["runs"]), 3)}
    assert database.holds(long)


def test_a_database_that_was_down_catches_up(database, generate):
    database.publish(generate(2, 1))
    database.server.stop()
    try:
        with pytest.raises(GramlineError, match=r"refused.*next run") as failure:
            database.publish(generate(3, 1))
    finally:
        database.server.start()
    assert failure.value.exit_status == 1
    database.publish(generate(4, 1))
    assert database.holds(generate(4, 1))


def test_a_server_that_never_answers_is_given_up(tables_of):
    pytest.importorskip("psycopg")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"postgresql://127.0.0.1:{silent.getsockname()[1]}/db?connect_timeout=2"
        with pytest.raises(GramlineError, match="timeout"):
            publish(tables_of(), url, "gramline")


@pytest.mark.parametrize(
    "template",
    [
        "postgresql://owner:hunter2@{host}/postgres",
        "postgresql://owner:hunter2%@{host}/postgres",
        "postgresql://owner:a@hunter2@{host}/postgres",
        "postgresql://owner:hunter2/b@{host}/postgres",
        "postgresql+psycopg://owner:hunter2@{host}/postgres",
    ],
)
def test_no_message_shows_the_password(postgres, tables_of, template):
    url = template.format(host=f"127.0.0.1:{postgres.port}")
    with pytest.raises(GramlineError) as failure:
        publish(tables_of(), url, "gramline")
    assert "hunter2" not in "".join(traceback.format_exception(failure.value))


def test_a_users_own_table_is_never_touched(database, history):
    database(f'CREATE SCHEMA "{database.schema}"; CREATE TABLE runs AS SELECT 42 AS miles')
    with pytest.raises(InputError, match='"runs" that Gramline did not make'):
        database.publish(history)
    assert database("TABLE runs") == [(42,)]


def test_a_role_that_owns_only_its_schema_can_publish(database, history):
    database(
        f"CREATE USER feed PASSWORD 'x'; CREATE SCHEMA \"{database.schema}\" AUTHORIZATION feed"
    )
    publish(
        history, f"postgresql://feed:x@127.0.0.1:{database.server.port}/postgres", database.schema
    )
    assert database.holds(history)
