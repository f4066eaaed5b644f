"""A `gramline` that starts at once, for tests of what a command does and not of how it starts.

Each command is still a process of its own, but a fork of one that has done the imports. So a
variable that is read on import has the value that it had when the server started.
"""

import os
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

SCRIPTS = Path(__file__).with_name("fork_server")
MODULES = [
    *("duckdb", "numpy.ma", "pyarrow.dataset"),
    *("gramline.api.models", "gramline.cli.models", "gramline.models.ngram.model"),
]
MODULES_OF_RUNS = ["gramline.flows.pipeline", "gramline.reports.page.html", "fastapi.encoders"]


@contextmanager
def fork_server(environment, modules=MODULES):
    """Gives the variables under which `gramline` is that stand-in."""
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{folder}/socket")
        listener.listen()
        command = [sys.executable, "-P", SCRIPTS / "server.py", str(listener.fileno()), *modules]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, env=environment, pass_fds=[listener.fileno()], **pipes):
            listener.close()  # If the server dies, commands then fail instead of waiting.
            path = [SCRIPTS, Path(sys.executable).parent, environment["PATH"]]
            yield {"PATH": os.pathsep.join(map(str, path)), "FORK_SERVER": f"{folder}/socket"}
