"""DuckDB as an engine: in memory, within the limits, offline, and spilling to a scratch folder."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from gramline.core.errors import GramlineError, InputError
from gramline.core.files import Scratch
from gramline.core.limits import limits
from gramline.core.memory import TooLarge, release_freed, usable_memory

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_LEAST_BYTES = 64 << 20
_BYTES_PER_THREAD = 96 << 20


def memory_for(share: float) -> int:
    """The bytes that a connection gets. Even a small query needs buffers for each operator."""
    return max(int(usable_memory() * share), _LEAST_BYTES)


@contextmanager
def connect(memory_share: float = 0.75) -> "Iterator[DuckDBPyConnection]":
    """A connection that may use `memory_share` of the spare memory."""
    import duckdb

    release_freed()
    size = memory_for(memory_share)
    with closing(Scratch()) as scratch:
        config: dict[str, str | bool | int | float | list[str]] = {
            "threads": min(limits().threads, max(size // _BYTES_PER_THREAD, 1)),
            "memory_limit": f"{size}B",
            "temp_directory": str(scratch.folder),
            "autoinstall_known_extensions": False,
            "python_enable_replacements": False,
        }
        with duckdb.connect(config=config) as connection:
            connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
            try:
                yield connection
            except duckdb.OutOfMemoryException:
                raise _out_of_memory() from None
    release_freed()


@contextmanager
def explained(place: str) -> Iterator[None]:
    """Turns an error in a user's SQL into a message, less DuckDB's echo of the whole query."""
    import duckdb

    try:
        yield
    except duckdb.OutOfMemoryException:
        raise TooLarge(f"{place}: {_out_of_memory()}") from None
    except duckdb.Error as error:
        engine_failed = isinstance(error, duckdb.OperationalError | duckdb.InternalError)
        message = str(error).partition("\n\nLINE")[0].strip()
        error_class = GramlineError if engine_failed else InputError
        raise error_class(f"{place}: {message}") from None


def _out_of_memory() -> TooLarge:
    return TooLarge(f"The query does not fit in {limits().total_memory >> 20:,}MB. Raise memory.")


def identifier(name: str) -> str:
    """`name` quoted for use as a column or table name."""
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    """`text` quoted for use where DuckDB takes no parameter."""
    return "'" + text.replace("'", "''") + "'"
