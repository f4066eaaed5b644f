"""Publishes the report tables and views to PostgreSQL, for Grafana, Metabase or Superset."""

import io
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import xxhash

from gramline.core.errors import GramlineError, InputError
from gramline.reports.tables.records import Tables, complete
from gramline.reports.tables.schemas import TABLES
from gramline.reports.tables.views import VIEWS

if TYPE_CHECKING:
    from psycopg import Connection

_TYPES = {
    "text": "text",
    "integer": "bigint",
    "number": "double precision",
    "boolean": "boolean",
    "time": "timestamptz",
}
# The address can set any of these otherwise. They bound the wait for a server that has gone quiet.
_PATIENCE = {"connect_timeout": 5, "keepalives_idle": 30, "tcp_user_timeout": 60_000}
# Starts the comment on each table and view, which tells ours from a user's of the same name.
_OURS = "Gramline: "


def publish(tables: Tables, url: str, schema: str) -> None:
    """Makes `schema` hold exactly these rows, in one transaction that writes only what differs."""
    try:
        import psycopg
    except ImportError:
        raise InputError(
            'Publishing to PostgreSQL needs psycopg. Install Gramline with its "postgres" extra.'
        ) from None
    if not 0 < len(schema.encode()) < 64:
        raise InputError(f'The PostgreSQL schema "{schema}" must have a name of 1 to 63 bytes.')
    address: dict[str, Any] = _PATIENCE | _parse(url) | {"client_encoding": "utf8"}
    try:
        with psycopg.connect(**address, prepare_threshold=None) as connection:
            comments = _enter(connection, schema)
            for name, table in complete(tables).items():
                _define_table(connection, name, exists=name in comments)
                _write_table(connection, name, table, comments.get(name))
            _define_views(connection, comments)
    except psycopg.Error as error:
        problem = str(error).strip().partition("\n")[0].rstrip(".")
        raise GramlineError(
            f"Could not publish to PostgreSQL: {problem}. "
            "The store has everything, and the next run publishes it."
        ) from None


def _parse(url: str) -> dict[str, Any]:
    """libpq quotes the parts of an address that it cannot use, which may hold the password."""
    from psycopg import ProgrammingError
    from psycopg.conninfo import conninfo_to_dict

    malformed = InputError(
        "The PostgreSQL address must look like postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
        "with any @, / or % in the password written as %40, %2F or %25."
    )
    try:
        parts = conninfo_to_dict(url)
    except (ProgrammingError, UnicodeError):
        raise malformed from None
    if "://" in url and any("@" in str(parts.get(key)) for key in ("host", "port", "dbname")):
        raise malformed
    return parts


def _enter(connection: "Connection[Any]", schema: str) -> dict[str, str]:
    """Takes the schema for this transaction, and gives the comment on all that it has of ours."""
    from psycopg.sql import SQL, Identifier

    connection.execute("SET LOCAL lock_timeout = '60s'")
    connection.execute("SELECT pg_advisory_xact_lock(hashtext(%s))", [_OURS + schema])
    # IF NOT EXISTS would need the right to create schemas even where this one exists.
    if not connection.execute("SELECT FROM pg_namespace WHERE nspname = %s", [schema]).rowcount:
        connection.execute(SQL("CREATE SCHEMA {}").format(Identifier(schema)))
    connection.execute(SQL("SET LOCAL search_path = {}").format(Identifier(schema)))
    comments = dict(
        connection.execute(
            """SELECT relname, coalesce(obj_description(c.oid, 'pg_class'), '')
               FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = relnamespace
               WHERE nspname = %s AND relname = ANY(%s)""",
            [schema, [*TABLES, *VIEWS]],
        ).fetchall()
    )
    for name, comment in comments.items():
        if not comment.startswith(_OURS):
            raise InputError(
                f'The PostgreSQL schema "{schema}" has a "{name}" that Gramline did not make. '
                "Publish to a schema of its own."
            )
    return comments


def _comment(connection: "Connection[Any]", target: str, text: str) -> None:
    from psycopg.sql import quote

    connection.execute(f"COMMENT ON {target} IS {quote(text)}")


def _define_table(connection: "Connection[Any]", name: str, exists: bool) -> None:
    """Altering a table waits for its readers, so that is done only when a column is missing."""
    if not exists:
        connection.execute(f'CREATE TABLE "{name}" ()')
    present = {c.name for c in connection.execute(f'TABLE "{name}" LIMIT 0').description or ()}
    for column, (kind, meaning) in TABLES[name].columns.items():
        if column not in present:
            connection.execute(f'ALTER TABLE "{name}" ADD "{column}" {_TYPES[kind]}')
            _comment(connection, f'COLUMN "{name}"."{column}"', meaning)


def _write_table(
    connection: "Connection[Any]", name: str, table: pa.Table, comment: str | None
) -> None:
    """Most tables only grow. The comment has a digest of the rows last sent, which shows that."""
    digest = xxhash.xxh3_64()

    def comment_after(rows: pa.Table) -> str:
        for piece in _csv(rows):
            digest.update(piece)
        return f"{_OURS}one row for each {TABLES[name].row}. Digest {digest.hexdigest()}."

    ((sent,),) = connection.execute(f'SELECT count(*) FROM "{name}"').fetchall()
    unchanged = comment_after(table[:sent]) == comment and sent <= len(table)
    if unchanged or sent == 0:
        _copy(connection, name, table[sent:])
    else:
        _match_rows(connection, name, table)
    if (latest := comment_after(table[sent:])) != comment:
        _comment(connection, f'TABLE "{name}"', latest)


def _match_rows(connection: "Connection[Any]", name: str, table: pa.Table) -> None:
    """Rows have no keys and may repeat, so the two sides are compared as multisets."""
    columns = _columns(table)
    published = f'SELECT {columns} FROM "{name}"'
    connection.execute(f"CREATE TEMPORARY TABLE wanted AS {published} LIMIT 0")
    _copy(connection, "wanted", table)
    connection.execute(
        f"""ANALYZE wanted;
            DELETE FROM "{name}" WHERE ROW({columns})::text IN (
                SELECT extra::text FROM ({published} EXCEPT ALL TABLE wanted) AS extra
            );
            INSERT INTO "{name}" ({columns}) TABLE wanted EXCEPT ALL {published};
            DROP TABLE wanted"""
    )


def _columns(table: pa.Table) -> str:
    return ", ".join(f'"{column}"' for column in table.column_names)


def _copy(connection: "Connection[Any]", name: str, table: pa.Table) -> None:
    statement = f'COPY "{name}" ({_columns(table)}) FROM STDIN (FORMAT csv)'
    with connection.cursor().copy(statement) as copy:
        for piece in _csv(table):
            copy.write(piece)


def _csv(table: pa.Table) -> Iterator[bytes]:
    from pyarrow import csv

    for batch in table.to_batches(max_chunksize=20_000):
        sink = io.BytesIO()
        csv.write_csv(batch, sink, csv.WriteOptions(include_header=False))
        # PostgreSQL's text cannot hold NUL.
        yield sink.getvalue().replace(b"\0", "\ufffd".encode())


def _define_views(connection: "Connection[Any]", comments: dict[str, str]) -> None:
    for name, query in VIEWS.items():
        comment = f"{_OURS}definition {xxhash.xxh3_64_hexdigest(query.encode())}."
        if comments.get(name) != comment:
            connection.execute(f'CREATE OR REPLACE VIEW "{name}" AS {query}')
            _comment(connection, f'VIEW "{name}"', comment)
