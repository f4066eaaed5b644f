import os
import runpy
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pyarrow as pa
import pytest

from gramline.reports.tables.schemas import TABLES


@pytest.fixture(scope="session")
def generate():
    return runpy.run_path(str(Path(__file__).with_name("history.py")))["generate"]


@pytest.fixture(scope="session")
def history(generate):
    """Eight daily runs of three models. The last leaves a failure, an alert and a held model."""
    return generate()


@pytest.fixture(scope="session")
def tables_of():
    """Makes report tables from lists of rows, which may leave columns out."""
    return lambda **rows: {
        name: pa.Table.from_pylist(rows.get(name, []), table.schema)
        for name, table in TABLES.items()
    }


class Postgres:
    """A server on the loopback address. `stop` and `start` keep its port and its data."""

    password = "open-sesame"

    def __init__(self, programs, folder):
        self._programs, self._folder = programs, folder
        # PostgreSQL will not run as root.
        self._user = "nobody" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(folder, self._user)
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port = listener.getsockname()[1]
        self.url = f"postgresql://owner:{self.password}@127.0.0.1:{self.port}/postgres"
        (folder / "password").write_text(self.password)
        flags = "-U owner -A password --pwfile password -E UTF8 --no-locale --no-sync"
        self._run("initdb", *flags.split())

    def _run(self, program, *arguments):
        command = [self._programs / program, "-D", "data", *arguments]
        subprocess.run(command, cwd=self._folder, user=self._user, check=True, timeout=120)

    def start(self):
        # A zone far from UTC shows up any query that depends on the session's.
        options = f"-h 127.0.0.1 -p {self.port} -k '' -F -c timezone=Pacific/Auckland"
        self._run("pg_ctl", "start", "-l", "log", "-o", options)

    def stop(self):
        self._run("pg_ctl", "stop", "-m", "fast")


@pytest.fixture(scope="session")
def postgres():
    pytest.importorskip("psycopg")
    debian = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    initdb = shutil.which("initdb") or max(debian, default=None)
    if not initdb:
        pytest.skip("needs PostgreSQL's server programs")
    with tempfile.TemporaryDirectory() as folder:
        server = Postgres(Path(initdb).parent, Path(folder))
        server.start()
        yield server
        server.stop()
