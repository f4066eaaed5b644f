"""DuckDB as an engine: in memory, within the limits, offline, and spilling to a scratch folder."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import TYPE_CHECKING

from gramline.core.errors import GramlineError, InputError
from gramline.core.files import Scratch
from gramline.core.limits import TIGHT_BYTES, limits
from gramline.core.memory import TooLarge, release_freed, usable_memory

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_LEAST_BYTES = 64 << 20
_BYTES_PER_THREAD = 96 << 20
# An idle engine has no tables, no threads of its own, and no copy of any file that it has read.
_MAKE_IDLE = """
    DETACH scratch;
    SET threads = 1;
    SET enable_external_file_cache = false;
    RESET enable_external_file_cache;
"""
_MOST_USES = 100  # An engine grows by some kilobytes with each.
_idle_engines: "list[tuple[DuckDBPyConnection, int]]" = []  # Each with its uses so far.


def memory_for(share: float) -> int:
    """The bytes that a connection gets. Even a small query needs buffers for each operator."""
    return max(int(usable_memory() * share), _LEAST_BYTES)


@contextmanager
def connect(memory_share: float = 0.75, *, fresh: bool = False) -> "Iterator[DuckDBPyConnection]":
    """A connection to an empty database, which may use `memory_share` of the spare memory.

    Starting an engine takes longer than most queries of a small run, so engines are used again.
    A user's own statements can change any setting, and need a `fresh` one.
    """
    import duckdb

    release_freed()
    size = memory_for(memory_share)
    threads = min(limits().threads, max(size // _BYTES_PER_THREAD, 1))
    with closing(Scratch()) as scratch, ExitStack() as unless_kept:
        engine, uses = (_new_engine(), 0) if fresh else _idle_or_new_engine()
        unless_kept.enter_context(engine)
        spill = scratch.folder / "spill"
        engine.execute(
            f"SET threads = {threads}; SET memory_limit = '{size}B';"
            f"SET temp_directory = {literal(str(spill))}"
        )
        with engine.cursor() as connection:
            connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
            if not fresh:
                connection.execute("ATTACH ':memory:' AS scratch; USE scratch")
            try:
                yield connection
            except duckdb.OutOfMemoryException:
                raise _out_of_memory() from None
        # An engine that has spilled cannot be given another folder.
        is_spent = fresh or spill.exists() or uses + 1 == _MOST_USES
        if not is_spent and limits().memory >= TIGHT_BYTES:
            engine.execute(_MAKE_IDLE)
            unless_kept.pop_all()
            _idle_engines.append((engine, uses + 1))
    release_freed()


def close_idle_engines() -> None:
    """Gives their memory back, for a process that is about to wait."""
    with suppress(IndexError):  # Another thread may take the last one.
        while True:
            engine, _ = _idle_engines.pop()
            engine.close()


def _new_engine() -> "DuckDBPyConnection":
    import duckdb

    return duckdb.connect(
        config={
            "threads": 1,
            "autoinstall_known_extensions": False,
            "python_enable_replacements": False,
        }
    )


def _idle_or_new_engine() -> "tuple[DuckDBPyConnection, int]":
    try:
        return _idle_engines.pop()
    except IndexError:
        return _new_engine(), 0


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
