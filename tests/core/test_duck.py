"""A connection shows no trace of those before it, though it may have their engine."""

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gramline.core.duck import connect
from gramline.core.limits import limited

SETTINGS = "SELECT name, value FROM duckdb_settings() WHERE name != 'temp_directory' ORDER BY 1"


@pytest.fixture(autouse=True)
def generous_limit():
    with limited(2, "4GB"):
        yield


def test_tables_settings_and_copies_of_files_go_with_their_connection(tmp_path):
    pq.write_table(pa.table({"text": ["secret"]}), tmp_path / "a.parquet")
    with connect() as connection:
        usual = dict(connection.sql(SETTINGS).fetchall())
        connection.execute(f"CREATE TABLE rows AS FROM '{tmp_path}/a.parquet'")
        connection.register("more", pa.table({"n": [1]}))
        connection.execute("SET threads = 1; SET file_search_path = '/'; SET TimeZone = 'Japan'")
    with connect(fresh=True) as connection:
        connection.execute("SET GLOBAL default_order = 'DESC'")
    with connect() as connection:
        assert connection.sql("SHOW ALL TABLES").fetchall() == []
        assert connection.sql("FROM duckdb_external_file_cache()").fetchall() == []
        now = dict(connection.sql(SETTINGS).fetchall())
    assert {name for name in usual if now[name] != usual[name]} <= {"max_memory", "memory_limit"}


def test_one_connection_after_another_can_spill():
    for _ in range(2):
        with connect(memory_share=0) as connection:
            connection.execute("CREATE TABLE numbers AS SELECT hash(range) FROM range(10_000_000)")
            assert connection.sql("FROM duckdb_temporary_files()").fetchall()


def test_a_query_cannot_name_a_python_variable():
    rows = pa.table({"n": [1]})  # noqa: F841
    with connect() as connection, pytest.raises(duckdb.CatalogException):
        connection.sql("FROM rows")
