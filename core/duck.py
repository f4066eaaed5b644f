"""DuckDB as an engine: in memory, within the limits, offline, and spilling to a scratch folder."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

import duckdb

from gramline.core.files import Scratch
from gramline.core.limits import limits


@contextmanager
def connect(memory_share: float = 0.75) -> Iterator[duckdb.DuckDBPyConnection]:
    """A connection that may use `memory_share` of the memory limit."""
    with closing(Scratch()) as scratch:
        config: dict[str, str | bool | int | float | list[str]] = {
            "threads": limits().threads,
            "memory_limit": f"{int(limits().memory * memory_share)}B",
            "temp_directory": str(scratch.folder),
            "autoinstall_known_extensions": False,
            "python_enable_replacements": False,
        }
        with duckdb.connect(config=config) as connection:
            connection.execute("SET enable_progress_bar = false")
            yield connection


def identifier(name: str) -> str:
    """`name` quoted for use as a column or table name."""
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    """`text` quoted for use where DuckDB takes no parameter."""
    return "'" + text.replace("'", "''") + "'"
