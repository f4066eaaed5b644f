"""The private Prefect server. It takes a mode, `brief` or `full`, and a listening socket's number.

It keeps a database of its own for each version of Prefect, since a server migrates the database
that it is given, and an older Prefect of the user's could then no longer open theirs.
"""

import gc
import json
import os
import socket
import sys
import threading
from importlib.metadata import version
from pathlib import Path
from typing import Any

from gramline.core.files import made_writable, remove, writable_cache_folder
from gramline.flows.retry_advice import RetryAdvice

_BRIEF = {
    "PREFECT_SERVER_UI_ENABLED": "false",
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    # Even to skip them, Prefect would import every installed integration, and so all of Dask.
    "PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION": "false",
    # Prefect rounds intervals down to whole seconds, and with 0 it spins.
    "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_FLUSH_INTERVAL": "1",
    "PREFECT_SERVER_SERVICES_TRIGGERS_ENABLED": "false",
}
_USED_ROUTES = ("/flows", "/flow_runs", "/task_runs", "/logs", "/artifacts", "/events", "/admin")
_ROUTINE_EVENTS = [
    f"prefect.{kind}-run.{state}"
    for kind in ("flow", "task")
    for state in ("Pending", "Running", "Completed", "Held", "Alerted", "Failed", "heartbeat")
] + ["prefect.artifact.created", "prefect.artifact-collection.updated"]
# These keep the database bounded, with `delete_old_runs`. A user's own setting comes first.
_VACUUM = {
    "PREFECT_SERVER_SERVICES_DB_VACUUM_ENABLED": "events,flow_runs",
    "PREFECT_SERVER_SERVICES_DB_VACUUM_LOOP_SECONDS": "600",
    "PREFECT_SERVER_SERVICES_DB_VACUUM_EVENT_RETENTION_OVERRIDES": json.dumps(
        dict.fromkeys(_ROUTINE_EVENTS, 3600)  # Seconds.
    ),
}


def private_home() -> Path:
    users_home = Path(os.environ.get("PREFECT_HOME") or "~/.prefect").expanduser()
    own = Path("gramline", version("prefect"))
    if made_writable(users_home / own):
        return users_home / own
    return writable_cache_folder("prefect") / own


def _used_first(routers: Any) -> Any:
    """FastAPI builds each group of routes that a request has to pass, which is slow."""
    return tuple(sorted(routers, key=lambda router: router.prefix not in _USED_ROUTES))


def main(mode: str, descriptor: str) -> None:
    wanted = threading.Event()

    def follow_parent() -> None:
        while os.read(0, 1):
            wanted.set()
        os._exit(0)

    threading.Thread(target=follow_parent, daemon=True).start()
    home = private_home()
    home.mkdir(parents=True, exist_ok=True)
    for name in [name for name in os.environ if name.startswith("PREFECT_") and "DATABASE" in name]:
        del os.environ[name]
    os.environ.pop("PREFECT_PROFILE", None)
    os.environ.update(_VACUUM | dict(os.environ))
    os.environ.update(
        _BRIEF if mode == "brief" else {},
        PREFECT_HOME=str(home),
        PREFECT_SERVER_DATABASE_CONNECTION_URL=f"sqlite+aiosqlite:///{home / 'prefect.db'}",
        PREFECT_UI_STATIC_DIRECTORY=str(home / "ui"),  # The default is inside site-packages.
    )
    gc.disable()  # Importing makes no garbage, and looking for some takes a third of the time.
    import uvicorn
    from filelock import FileLock
    from prefect.server.api import server as api
    from prefect.settings import temporary_settings

    api.API_ROUTERS = _used_first(api.API_ROUTERS)
    wanted.wait()
    # Two servers that migrate one database at once collide.
    lock, migrated = FileLock(home / "gramline.lock"), home / "migrated"
    lock.acquire()
    is_ready = migrated.exists() and (home / "prefect.db").exists()
    for path in [] if is_ready else [migrated, *home.glob("prefect.db*")]:
        remove(path)  # A migration that was cut short cannot go on.

    class Server(uvicorn.Server):
        async def startup(self, sockets: list[socket.socket] | None = None) -> None:
            await super().startup(sockets)
            if self.started:
                migrated.touch()
            lock.release()
            gc.freeze()
            gc.enable()

    with temporary_settings({"server.database.migrate_on_start": not is_ready}):
        app = RetryAdvice(api.create_app(ephemeral=mode == "brief"))
        config = uvicorn.Config(app, log_level="error", lifespan="on", timeout_keep_alive=60)
        Server(config).run([socket.socket(fileno=int(descriptor))])


if __name__ == "__main__":
    main(*sys.argv[1:])
