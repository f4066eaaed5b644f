"""The private Prefect server. It takes a mode, `brief` or `full`, and a listening socket's number.

It records into the user's Prefect database, so `prefect server start` shows the runs later.
"""

import asyncio
import gc
import os
import shutil
import socket
import sqlite3
import sys
import threading
from contextlib import closing, suppress
from importlib.metadata import version
from pathlib import Path

from gramline.core.files import Scratch, cache_folder, replacing

_BRIEF = {
    "PREFECT_SERVER_UI_ENABLED": "false",
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    # Even to skip them, Prefect would import every installed integration, and so all of Dask.
    "PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION": "false",
    # Prefect rounds intervals down to whole seconds, and with 0 it spins.
    "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_FLUSH_INTERVAL": "1",
    "PREFECT_SERVER_SERVICES_TRIGGERS_ENABLED": "false",
}


def main(mode: str, descriptor: str) -> None:
    wanted = threading.Event()

    def follow_parent() -> None:
        while os.read(0, 1):
            wanted.set()
        os._exit(0)

    threading.Thread(target=follow_parent, daemon=True).start()
    os.environ.update(_BRIEF if mode == "brief" else {})
    gc.disable()  # Importing makes no garbage, and looking for some takes a third of the time.
    import uvicorn
    from filelock import FileLock
    from prefect.server.api.server import create_app
    from prefect.settings import get_current_settings, temporary_settings

    wanted.wait()
    settings = get_current_settings()
    # Two servers that migrate one database at once collide.
    lock = FileLock(settings.home / "gramline.lock")
    lock.acquire()
    url = settings.server.database.connection_url
    scheme, _, path = (url.get_secret_value() if url else "").partition(":///")
    local = scheme.startswith("sqlite") and ":memory:" not in path
    if local and not Path(path).exists():
        with replacing(Path(path)) as draft:
            shutil.copyfile(_empty_database(), draft)
    migrate = settings.server.database.migrate_on_start and not (local and _is_current(Path(path)))

    class Server(uvicorn.Server):
        async def startup(self, sockets: list[socket.socket] | None = None) -> None:
            await super().startup(sockets)
            lock.release()
            gc.freeze()
            gc.enable()

    with temporary_settings({"server.database.migrate_on_start": migrate}):
        app = create_app(ephemeral=mode == "brief")
        config = uvicorn.Config(app, log_level="error", lifespan="on", timeout_keep_alive=60)
        Server(config).run([socket.socket(fileno=int(descriptor))])


def _template() -> Path:
    return cache_folder("prefect") / f"{version('prefect')}.db"


def _is_current(database: Path) -> bool:
    """Whether it has every migration, which Prefect takes a while to find out."""

    def revision(path: Path) -> list[tuple[str]]:
        with closing(sqlite3.connect(path)) as connection:
            return connection.execute("SELECT version_num FROM alembic_version").fetchall()

    with suppress(sqlite3.Error):
        return _template().exists() and revision(database) == revision(_template())
    return False


def _empty_database() -> Path:
    """A migrated database to copy. A first migration is slow, and one cut short cannot go on."""
    from prefect.server.database.configurations import AioSqliteConfiguration
    from prefect.server.database.dependencies import (
        provide_database_interface,
        temporary_database_config,
    )

    async def migrate() -> None:
        database = provide_database_interface()
        await database.create_db()
        await (await database.engine()).dispose()

    template = _template()
    if template.exists():
        return template
    with closing(Scratch()) as scratch:
        path = scratch.path(".db")
        with temporary_database_config(AioSqliteConfiguration(f"sqlite+aiosqlite:///{path}")):
            asyncio.run(migrate())
        with replacing(template) as draft, closing(sqlite3.connect(path)) as connection:
            connection.execute("VACUUM INTO ?", [str(draft)])
    return template


if __name__ == "__main__":
    main(*sys.argv[1:])
