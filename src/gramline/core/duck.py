"""DuckDB as an engine: in memory, within the limits, offline, and spilling to a scratch folder."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from gramline.core.errors import GramlineError, InputError
from gramline.core.files import Scratch
from gramline.core.limits import limits

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


@contextmanager
def connect(memory_share: float = 0.75) -> "Iterator[DuckDBPyConnection]":
    """A connection that may use `memory_share` of the memory limit."""
    import duckdb

    from gramline.core.memory import release_freed

    release_freed()
    with closing(Scratch()) as scratch:
        config: dict[str, str | bool | int | float | list[str]] = {
            "threads": limits().threads,
            "memory_limit": f"{int(limits().memory * memory_share)}B",
            "temp_directory": str(scratch.folder),
            "autoinstall_known_extensions": False,
            "python_enable_replacements": False,
        }
        with duckdb.connect(config=config) as connection:
            connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
            yield connection
    release_freed()


@contextmanager
def explained(place: str) -> Iterator[None]:
    """Turns an error in a user's SQL into a message, less DuckDB's echo of the whole query."""
    import duckdb

    try:
        yield
    except duckdb.Error as error:
        engine_failed = isinstance(error, duckdb.OperationalError | duckdb.InternalError)
        message = str(error).partition("\n\nLINE")[0].strip()
        raise (GramlineError if engine_failed else InputError)(f"{place}: {message}") from None


def identifier(name: str) -> str:
    """`name` quoted for use as a column or table name."""
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    """`text` quoted for use where DuckDB takes no parameter."""
    return "'" + text.replace("'", "''") + "'"
