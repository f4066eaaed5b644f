"""Keeps a private Prefect server going."""

import os
import secrets
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from typing import IO, Self

from gramline.core.errors import GramlineError, InputError
from gramline.core.progress import say
from gramline.core.telemetry import NO_TELEMETRY

LOOPBACK = "127.0.0.1"
START_SECONDS = 300
CHECK_SECONDS = 20  # Between checks that it answers.
ANSWER_SECONDS = 60
MOST_RESTARTS = 3  # Within RESTART_SECONDS.
RESTART_SECONDS = 120
_LOGIN = "PREFECT_SERVER_API_AUTH_STRING"
_GONE = b"HTTP/1.1 410 Gone\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"


class PrivateServer:
    """It is started again if it dies or hangs. A `port` adds the UI and the scheduler.

    This process owns the listening socket, so requests wait for a new server and do not fail. The
    server ends when its standard input closes, so it never outlives a killed parent.
    """

    def __init__(self, port: int | None, host: str = LOOPBACK) -> None:
        try:
            self._listener = socket.create_server((host, port or 0))
        except (OSError, OverflowError, TypeError) as error:
            cause = getattr(error, "strerror", "there is no such address")
            raise InputError(
                f"Cannot listen on port {port} of {host}: {cause}. Use --port or --host."
            ) from None
        address, bound_port = self._listener.getsockname()
        self.host = LOOPBACK if address == "0.0.0.0" else address
        self.url = f"http://{self.host}:{bound_port}/api"
        # Whoever can use the server can have code run, so beyond loopback it needs a password.
        self.login = os.environ.get(_LOGIN) or None
        if address != LOOPBACK and not self.login:
            self.login = f"gramline:{secrets.token_urlsafe(18)}"
            say(f"The password for Prefect's UI is {self.login} (set {_LOGIN} to choose one).")
        self.failure: GramlineError | None = None  # Set when it has been given up.
        self._mode = "brief" if port is None else "full"
        # A browser may reach the UI under any name and port, such as a container's published one.
        self._environment = os.environ | NO_TELEMETRY | {"PREFECT_UI_API_URL": "/api"}
        self._environment |= {_LOGIN: self.login} if self.login else {}
        self._settled = threading.Event()  # It has answered for the first time, or never will.
        self._closed = False
        self._lock = threading.Lock()
        self._log: IO[bytes] = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = self._spawn()

    def go(self) -> None:
        """Until this call, the server only imports, and has not touched its database."""
        threading.Thread(target=self._supervise, name="gramline-server", daemon=True).start()

    def wait(self) -> None:
        self._settled.wait()
        if self.failure:
            raise self.failure

    def _spawn(self) -> "subprocess.Popen[bytes]":
        descriptor = self._listener.fileno()
        module = "gramline.flows.server_process"
        return subprocess.Popen(
            [sys.executable, "-P", "-m", module, self._mode, str(descriptor)],
            stdin=subprocess.PIPE,
            stdout=self._log,
            stderr=self._log,
            pass_fds=[descriptor],
            env=self._environment,
            start_new_session=True,  # Ctrl-C must reach the flow first, to be recorded.
        )

    def _supervise(self) -> None:
        deaths: list[float] = []
        while True:
            self._follow(self._process)
            now = time.monotonic()
            deaths = [*(death for death in deaths if now - death < RESTART_SECONDS), now]
            has_started = self._settled.is_set()
            with self._lock:
                if self._closed:
                    return
                cause = self._cause_of_death()
                self._process.communicate()
                if len(deaths) > MOST_RESTARTS or (
                    not has_started and self._process.returncode > 0
                ):
                    break
                say(f"The private Prefect server stopped ({cause}). Starting it again.")
                self._process = self._spawn()
        what = "keeps stopping" if has_started else "did not start"
        self.failure = GramlineError(f"The private Prefect server {what}: {cause}")
        self._settled.set()
        self._turn_requests_away()

    def _follow(self, process: "subprocess.Popen[bytes]") -> None:
        """Returns when the process has ended."""
        with self._lock, suppress(BrokenPipeError):
            if not self._closed and process.stdin:
                os.write(process.stdin.fileno(), b"\n")
        threading.Thread(target=self._kill_if_hung, args=[process], daemon=True).start()
        process.wait()

    def _kill_if_hung(self, process: "subprocess.Popen[bytes]") -> None:
        patience = START_SECONDS
        while process.returncode is None and self._answers(patience) and not self.failure:
            self._settled.set()
            patience = ANSWER_SECONDS
            with self._lock:
                if not self._closed and process.returncode is None:
                    self._empty_log()
            time.sleep(CHECK_SECONDS)
        process.kill()

    def _answers(self, seconds: float) -> bool:
        """A server that is starting, or busy, takes the request when it can."""
        from http.client import HTTPConnection, HTTPException

        connection = HTTPConnection(self.url.split("/")[2], timeout=seconds)
        try:
            connection.request("GET", "/api/health")
            return connection.getresponse().status == 200
        except (OSError, HTTPException):
            return False
        finally:
            connection.close()

    def _cause_of_death(self) -> str:
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").splitlines()
        self._empty_log()
        if (status := self._process.returncode) < 0:
            return f"signal {-status}"
        return next((line for line in reversed(lines) if "Error" in line), f"status {status}")

    def _empty_log(self) -> None:
        """Only its last words are ever read, and a year of others would fill the disk."""
        os.ftruncate(self._log.fileno(), 0)
        os.lseek(self._log.fileno(), 0, os.SEEK_SET)

    def _turn_requests_away(self) -> None:
        """Prefect's client would try a closed port again for minutes, but accepts this answer."""
        with suppress(OSError):  # The run may have ended, and closed it.
            self._listener.settimeout(1)
        while not self._closed:
            with suppress(OSError), self._listener.accept()[0] as connection:
                connection.settimeout(1)
                connection.sendall(_GONE)
                while connection.recv(1 << 16):  # Closing with bytes unread would lose the answer.
                    pass

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._closed = True
            self._process.kill()
            if self._process.stdin:
                self._process.stdin.close()
            self._process.wait()
            self._listener.close()
            self._log.close()
