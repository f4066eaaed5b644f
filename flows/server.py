"""The Prefect server that flows report to: the user's, or else a private one on loopback."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, Any

from gramline.core.errors import GramlineError, InputError
from gramline.core.telemetry import NO_TELEMETRY, without_telemetry

START_SECONDS = 300
SETTLE_SECONDS = 10
# Gramline says what happened in its own words. Prefect's logs still go to its server.
_QUIET = {"PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL"}
_running: set[str] = set()  # The URLs of this process's private servers, which inner blocks reuse.


@contextmanager
def prefect_server(
    port: int | None = None, meanwhile: Callable[[], Any] = lambda: None
) -> Iterator[str | None]:
    """Gives a private server's URL, or None where the user has a server. A `port` adds the UI.

    Importing Prefect takes about as long as starting its server, so the server starts first, and is
    stopped untouched if the settings then name another. `meanwhile` runs during the wait.
    """
    for name, value in _QUIET.items():
        os.environ.setdefault(name, value)
    with ExitStack() as stack:
        private = None
        if not os.environ.get("PREFECT_API_URL") and port is None and not _running:
            private = stack.enter_context(_Private(port))
        with without_telemetry():
            from prefect.settings import get_current_settings, temporary_settings
        current = get_current_settings()
        if configured := current.api.url:
            stack.close()
            if configured not in _running:
                _check_reachable(configured)
            yield configured if configured in _running else None
            return
        private = private or stack.enter_context(_Private(port))
        private.go()
        meanwhile()
        private.wait()
        # Both checks are moot with our own server, which would build all its routes to answer.
        settings: dict[Any, object] = {
            "api.url": private.url,
            "client.server_version_check_enabled": False,
            "client.csrf_support_enabled": current.server.api.csrf_protection_enabled,
        }
        stack.enter_context(temporary_settings(settings))
        stack.callback(drain)
        _running.add(private.url)
        stack.callback(_running.remove, private.url)
        yield private.url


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
            time.sleep(0.03 * (recorded < tasks))


def _check_reachable(url: str) -> None:
    from prefect.client.orchestration import get_client

    with get_client(sync_client=True) as client:
        if client.api_healthcheck() is not None:
            raise GramlineError(
                f"The Prefect server at {url.rpartition('@')[2]} does not answer. Start it, or "
                "unset PREFECT_API_URL to let Gramline use a private one."
            )


class _Private:
    """The server ends when its standard input closes, so it never outlives a killed parent."""

    def __init__(self, port: int | None) -> None:
        try:
            listener = socket.create_server(("127.0.0.1", port or 0))
        except OSError as error:
            raise InputError(
                f"Cannot listen on port {port}: {error.strerror}. Use --port."
            ) from None
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}/api"
        self._log: IO[bytes] = tempfile.TemporaryFile()  # noqa: SIM115
        mode = "brief" if port is None else "full"
        with listener:
            self._process = subprocess.Popen(
                [
                    sys.executable,
                    "-P",
                    "-m",
                    "gramline.flows.server_process",
                    mode,
                    str(listener.fileno()),
                ],
                stdin=subprocess.PIPE,
                stdout=self._log,
                stderr=self._log,
                pass_fds=[listener.fileno()],
                env=os.environ | NO_TELEMETRY | {"PREFECT_UI_API_URL": self.url},
                start_new_session=True,  # Ctrl-C must reach the flow first, to be recorded.
            )

    def go(self) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError):
            os.write(self._process.stdin.fileno(), b"\n")

    def wait(self) -> None:
        """The socket listens already, so the request waits until the server takes it."""
        import httpx

        try:
            httpx.get(f"{self.url}/health", timeout=START_SECONDS, trust_env=False, verify=False)
        except httpx.HTTPError:
            self._log.seek(0)
            lines = [
                line for line in self._log.read().decode(errors="replace").splitlines() if line
            ]
            cause = next((line for line in reversed(lines) if "Error" in line), "no answer")
            raise GramlineError(f"The private Prefect server did not start: {cause}") from None

    def __enter__(self) -> "_Private":
        return self

    def __exit__(self, *error: object) -> None:
        self._process.kill()
        self._process.communicate()
        self._log.close()
