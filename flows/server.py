"""The Prefect server that flows report to: the user's, or else a private one on loopback."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from contextvars import copy_context
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from gramline.core.environment import with_variables
from gramline.core.errors import GramlineError
from gramline.core.files import made_writable, writable_cache_folder
from gramline.core.telemetry import without_telemetry
from gramline.flows.private_server import LOOPBACK, PrivateServer

SETTLE_SECONDS = 10
_POLL_SECONDS = 0.03
_LOOPBACK_NAMES = ("127.0.0.1", "localhost", "::1")
_LOG_LEVELS = ("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "PREFECT_LOGGING_INTERNAL_LEVEL")
running: dict[str, PrivateServer] = {}  # This process's private servers, which inner blocks reuse.


@contextmanager
def prefect_server(
    port: int | None = None,
    meanwhile: Callable[[Callable[[], bool]], None] = lambda is_ready: None,
    load: Callable[[], None] = lambda: None,
    host: str = LOOPBACK,
) -> Iterator[str | None]:
    """Gives a private server's URL, or None where the user has a server. A `port` adds the UI.

    Importing Prefect takes about as long as starting its server, so the server starts first, and is
    stopped untouched if the settings then name another. Another thread imports Prefect and calls
    `load`, while this one calls `meanwhile` with a function that says when all is ready.
    """
    with ExitStack() as stack, ExitStack() as if_unwanted:
        stack.enter_context(prefect_environment())
        private = None
        if not os.environ.get("PREFECT_API_URL") and port is None and not running:
            private = if_unwanted.enter_context(PrivateServer(port))
            ready = _start_in_background(private, load)
            meanwhile(ready.done)
            ready.result()
        from prefect.settings import get_current_settings, temporary_settings

        current = get_current_settings()
        if configured := current.api.url:
            if_unwanted.close()
            if configured not in running:
                _check_usable(configured)
            yield configured if configured in running else None
            return
        stack.push(if_unwanted.pop_all())
        if private is None:
            private = stack.enter_context(PrivateServer(port, host))
            stack.enter_context(with_variables(_no_proxy_for(private.host)))
            private.go()
            private.wait()
        # Both checks are moot with our own server, which would build all its routes to answer.
        settings: dict[Any, object] = {
            "api.url": private.url,
            "client.server_version_check_enabled": False,
            "client.csrf_support_enabled": current.server.api.csrf_protection_enabled,
        }
        settings |= {"api.auth_string": private.login} if private.login else {}
        stack.enter_context(temporary_settings(settings))
        stack.callback(drain)
        running[private.url] = private
        stack.callback(running.pop, private.url)
        try:
            yield private.url
        except Exception:
            if private.failure:  # What Prefect made of that would only confuse.
                raise private.failure from None
            raise


@contextmanager
def prefect_environment() -> Iterator[None]:
    """Goes around a command's import and use of Prefect."""
    # Gramline says what happened in its own words. Prefect's logs still go to its server.
    quiet = {name: os.getenv(name, "CRITICAL") for name in _LOG_LEVELS}
    with (
        without_telemetry(),
        with_variables(quiet | _no_proxy_for(*_LOOPBACK_NAMES) | _home_if_missing()),
    ):
        yield


def _home_if_missing() -> dict[str, str]:
    """Prefect needs a folder even as a client, and a container's user may have no home."""
    home = Path(os.path.expanduser(os.environ.get("PREFECT_HOME") or "~/.prefect"))  # noqa: PTH111
    if os.path.exists(home) or made_writable(home.parent):  # noqa: PTH110
        return {}
    (stand_in := writable_cache_folder("prefect")).mkdir(exist_ok=True)
    return {"PREFECT_HOME": str(stand_in)}


def _no_proxy_for(*direct: str) -> dict[str, str]:
    """Prefect's client would send even calls to this machine to HTTP_PROXY."""
    if not any(name.lower().endswith("_proxy") for name in os.environ):
        return {}
    listed = os.environ.get("no_proxy") or os.environ.get("NO_PROXY") or ""
    hosts = "*" if listed == "*" else ",".join(dict.fromkeys([*listed.split(","), *direct]))
    return dict.fromkeys(("no_proxy", "NO_PROXY"), hosts.strip(","))


def _start_in_background(private: PrivateServer, load: Callable[[], None]) -> Future[None]:
    """An executor's thread would hold up the exit after Ctrl-C."""
    ready: Future[None] = Future()

    def start() -> None:
        try:
            from prefect.settings import get_current_settings

            if not get_current_settings().api.url:
                private.go()
                load()
                private.wait()
            ready.set_result(None)
        except Exception as error:
            ready.set_exception(error)

    threading.Thread(target=copy_context().run, args=[start], daemon=True).start()
    return ready


def drain() -> None:
    """Sends the events and logs that Prefect's background threads still hold."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    EventsWorker.drain_all(timeout=SETTLE_SECONDS)
    APILogWorker.drain_all(timeout=SETTLE_SECONDS)


def await_final_states(url: str, flow_run: Any, tasks: int) -> None:
    """A server records task states after a delay, and would lose those it is stopped before."""
    import httpx

    drain()
    finished = {
        "flow_runs": {"id": {"any_": [str(flow_run)]}},
        "task_runs": {"state": {"type": {"any_": ["COMPLETED", "FAILED", "CRASHED"]}}},
    }
    recorded, deadline = 0, time.monotonic() + SETTLE_SECONDS
    with httpx.Client(trust_env=False, verify=False) as client, suppress(httpx.HTTPError):
        while recorded < tasks and time.monotonic() < deadline:
            now = client.post(f"{url}/task_runs/count", json=finished).raise_for_status().json()
            if now > recorded:
                recorded, deadline = now, time.monotonic() + SETTLE_SECONDS
            if recorded < tasks:
                time.sleep(_POLL_SECONDS)


def _check_usable(url: str) -> None:
    """It asks for a record, since a server's health check needs no credentials."""
    import httpx
    from prefect.client.orchestration import get_client

    parts = urlsplit(url)
    place = f"The Prefect server at {parts.netloc.rpartition('@')[2]}{parts.path}"
    other_way = "or unset PREFECT_API_URL to let Gramline use a private one."
    try:
        with get_client(sync_client=True) as client:
            client.read_flows(limit=1)
    except httpx.HTTPStatusError as error:
        if (status := error.response.status_code) in (401, 403):
            remedy = "Set PREFECT_API_KEY for Prefect Cloud, or else PREFECT_API_AUTH_STRING."
            raise GramlineError(f"{place} refuses the credentials. {remedy}") from None
        remedy = f"Check the URL, which usually ends in /api, {other_way}"
        raise GramlineError(f"{place} answers with status {status}. {remedy}") from None
    except (httpx.HTTPError, httpx.InvalidURL, RuntimeError, ValueError):
        raise GramlineError(f"{place} does not answer. Start it, {other_way}") from None
