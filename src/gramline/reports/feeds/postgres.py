"""Publishes the report tables and views to PostgreSQL, for Grafana, Metabase or Superset."""

import io
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import xxhash

from gramline.core.errors import GramlineError, InputError
from gramline.reports.tables.records import Tables, with_all_columns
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
# These limit the wait for a server that stops answering. The address can override them.
_DEFAULT_TIMEOUTS = {"connect_timeout": 5, "keepalives_idle": 30, "tcp_user_timeout": 60_000}
# Starts the comment on each table and view, which tells ours from a user's of the same name.
_COMMENT_PREFIX = "Gramline: "
_MOST_NAME_BYTES = 63  # PostgreSQL would silently cut a longer name short.
_CHUNK_ROWS = 20_000


def publish(tables: Tables, url: str, schema: str) -> None:
    """Makes `schema` hold exactly these rows, in one transaction that writes only what differs."""
    try:
        import psycopg
    except ImportError:
        raise InputError(
            'Publishing to PostgreSQL needs psycopg. Install Gramline with its "postgres" extra.'
        ) from None
    if not 0 < len(schema.encode()) <= _MOST_NAME_BYTES:
        raise InputError(
            f'The PostgreSQL schema "{schema}" must have a name of 1 to {_MOST_NAME_BYTES} bytes.'
        )
    address: dict[str, Any] = _DEFAULT_TIMEOUTS | _parse_address(url) | {"client_encoding": "utf8"}
    try:
        with psycopg.connect(**address, prepare_threshold=None) as connection:
            comments = _lock_schema(connection, schema)
            for name, table in with_all_columns(tables).items():
                _define_table(connection, name, exists=name in comments)
                _write_table(connection, name, table, comments.get(name))
            _define_views(connection, comments)
    except psycopg.Error as error:
        problem = str(error).strip().partition("\n")[0].rstrip(".")
        raise GramlineError(
            f"Could not publish to PostgreSQL: {problem}. "
            "The store has everything, and the next run publishes it."
        ) from None


def _parse_address(url: str) -> dict[str, Any]:
    """The address's parts. libpq's errors are replaced, since they can quote the password."""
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


def _lock_schema(connection: "Connection[Any]", schema: str) -> dict[str, str]:
    """Creates, locks and selects the schema. Gives the comment on each of our tables and views."""
    from psycopg.sql import SQL, Identifier

    connection.execute("SET LOCAL lock_timeout = '60s'")
    connection.execute("SELECT pg_advisory_xact_lock(hashtext(%s))", [_COMMENT_PREFIX + schema])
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
        if not comment.startswith(_COMMENT_PREFIX):
            raise InputError(
                f'The PostgreSQL schema "{schema}" has a "{name}" that Gramline did not make. '
                "Publish to a schema of its own."
            )
    return comments


def _set_comment(connection: "Connection[Any]", target: str, text: str) -> None:
    from psycopg.sql import quote

    connection.execute(f"COMMENT ON {target} IS {quote(text)}")


def _define_table(connection: "Connection[Any]", name: str, exists: bool) -> None:
    """Altering a table waits for its readers, so that is done only when something is missing."""
    if not exists:
        connection.execute(f'CREATE TABLE "{name}" ()')
    # Rows have no keys. Where the database is replicated, none could be deleted without this.
    ((replica_identity,),) = connection.execute(
        "SELECT relreplident::text FROM pg_class WHERE oid = %s::regclass", [f'"{name}"']
    ).fetchall()
    if replica_identity == "d":  # The default, which needs a primary key.
        connection.execute(f'ALTER TABLE "{name}" REPLICA IDENTITY FULL')
    present = {c.name for c in connection.execute(f'TABLE "{name}" LIMIT 0').description or ()}
    for column, (column_type, meaning) in TABLES[name].columns.items():
        if column not in present:
            connection.execute(f'ALTER TABLE "{name}" ADD "{column}" {_TYPES[column_type]}')
            _set_comment(connection, f'COLUMN "{name}"."{column}"', meaning)


def _write_table(
    connection: "Connection[Any]", name: str, table: pa.Table, comment: str | None
) -> None:
    """Appends the new rows if the published ones are unchanged, and else compares all rows.

    The table's comment holds a digest of the published rows, which tells whether they changed.
    """
    digest = xxhash.xxh3_64()

    def comment_after_adding(rows: pa.Table) -> str:
        for chunk in _csv_chunks(rows):
            digest.update(chunk)
        return f"{_COMMENT_PREFIX}one row for each {TABLES[name].row}. Digest {digest.hexdigest()}."

    ((published,),) = connection.execute(f'SELECT count(*) FROM "{name}"').fetchall()
    unchanged = comment_after_adding(table[:published]) == comment and published <= len(table)
    if unchanged or published == 0:
        _copy(connection, name, table[published:])
    else:
        _match_rows(connection, name, table)
    new_comment = comment_after_adding(table[published:])
    if new_comment != comment:
        _set_comment(connection, f'TABLE "{name}"', new_comment)


def _match_rows(connection: "Connection[Any]", name: str, table: pa.Table) -> None:
    """Rows have no keys and may repeat, so the two sides are compared as multisets."""
    columns = _column_list(table)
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


def _column_list(table: pa.Table) -> str:
    return ", ".join(f'"{column}"' for column in table.column_names)


def _copy(connection: "Connection[Any]", name: str, table: pa.Table) -> None:
    statement = f'COPY "{name}" ({_column_list(table)}) FROM STDIN (FORMAT csv)'
    with connection.cursor().copy(statement) as copy:
        for chunk in _csv_chunks(table):
            copy.write(chunk)


def _csv_chunks(table: pa.Table) -> Iterator[bytes]:
    from pyarrow import csv

    for batch in table.to_batches(max_chunksize=_CHUNK_ROWS):
        sink = io.BytesIO()
        csv.write_csv(batch, sink, csv.WriteOptions(include_header=False))
        # PostgreSQL's text cannot hold NUL.
        yield sink.getvalue().replace(b"\0", "\ufffd".encode())


def _define_views(connection: "Connection[Any]", comments: dict[str, str]) -> None:
    for name, query in VIEWS.items():
        comment = f"{_COMMENT_PREFIX}definition {xxhash.xxh3_64_hexdigest(query.encode())}."
        if comments.get(name) != comment:
            connection.execute(f'CREATE OR REPLACE VIEW "{name}" AS {query}')
            _set_comment(connection, f'VIEW "{name}"', comment)
