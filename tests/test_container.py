"""Gramline works under a container's conditions, which need no container engine to set up.

Those are: a user who is not root and has no home, a read-only install and cache, 1,024 open files,
and a proxy that knows nothing of loopback. Tests that are not run by root keep their own user, for
whom the install stays writable.
"""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx
import pytest
from projects import CORPUS, EXPORT, MODEL, Folder, wait_until

import gramline
from gramline.core.files import cache_folder
from gramline.storage.store.remote_objects import RemoteObjects

DOCKERFILE = (Path(__file__).parents[1] / "deploy/Dockerfile").read_text().replace("\\\n", "")
OPEN_FILES = 1024
CONFINED = ["prlimit", f"--nofile={OPEN_FILES}"]
USER = os.getuid() or 54321  # One with no name, as under `docker run --user`.
if os.getuid() != USER:
    CONFINED += ["setpriv", f"--reuid={USER}", f"--regid={USER}", "--clear-groups"]
    # The one right that is kept lets the user read a Python that is installed in root's home.
    CONFINED += ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
GRAMLINE = [*CONFINED, sys.executable, "-P", "-m", "gramline"]


class Container:
    def __init__(self, folder, proxy):
        self._folder, cache = folder, folder / "cache"
        cache_folder("kernels").mkdir(parents=True, exist_ok=True)
        drafts = shutil.ignore_patterns(".*")
        shutil.copytree(cache_folder("kernels"), cache / "kernels", ignore=drafts)
        (cache / "kernels").chmod(0o555)
        cache.chmod(0o555)
        self.environment = {
            name: value
            for name, value in os.environ.items()
            if name == "PYTHONPATH" or name.startswith("NUMBA_")
        }
        self.environment |= dict.fromkeys(["HTTP_PROXY", "HTTPS_PROXY", "http_proxy"], proxy)
        self.environment |= {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "HOME": "/",
            "GRAMLINE_CACHE": str(cache),
            "TMPDIR": str(self._volume("tmp")),
        }

    def _volume(self, name):
        (path := self._folder / name).mkdir()
        os.chown(path, USER, -1)
        return path

    def project(self, name):
        return Folder(self._volume(name))

    def run(self, project, command):
        done = subprocess.run(
            [*GRAMLINE, *command.split()],
            cwd=project.folder,
            env=self.environment,
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert done.returncode == 0, done.stderr
        assert not re.search("Traceback|Warning|cannot", done.stderr), done.stderr


@pytest.fixture(scope="module")
def container():
    if not shutil.which("prlimit") or subprocess.run([*CONFINED, "true"]).returncode:
        pytest.skip("needs prlimit, and as root also setpriv and the right to change user")
    # The proxy's port is held and not listened on, so whatever is sent there is refused.
    with tempfile.TemporaryDirectory() as folder, socket.socket() as proxy:
        proxy.bind(("127.0.0.1", 0))
        Path(folder).chmod(0o755)
        yield Container(Path(folder), f"http://127.0.0.1:{proxy.getsockname()[1]}")


def test_commands_train_and_apply(container, lines):
    project = container.project("commands")
    text = project.write("text.txt", lines[:200])
    expected = gramline.train("ngram", text, order=3).apply(text)["log10_prob"].to_pylist()
    container.run(project, "train ngram text.txt --order 3 --out model")
    container.run(project, "apply model text.txt --out scores.jsonl")
    scores = (project.folder / "scores.jsonl").read_text().splitlines()
    assert [json.loads(row)["log10_prob"] for row in scores] == pytest.approx(expected)


def test_a_project_runs_on_more_files_than_can_be_open(container, lines):
    project, rows = container.project("many"), lines[: OPEN_FILES + 100]
    project.configure(CORPUS + MODEL + EXPORT)
    for number, row in enumerate(rows):
        project.write(f"landing/{number}.jsonl", [{"text": row}])
    container.run(project, "run")
    assert project.exported() == sorted(rows)
    assert project.promoted() == 1
    assert (project.store / "reports/report.html").stat().st_uid == USER


def test_serving_on_another_address_asks_for_a_password(container, lines, tmp_path):
    project = container.project("served").configure(CORPUS + EXPORT + "[schedule]\nquiet = 0.1")
    project.write("landing/a.txt", lines[:50])
    with socket.create_server(("127.0.0.2", 0)) as free:
        host, port = free.getsockname()
    command, log = [*GRAMLINE, "serve", "--host", host, "--port", str(port)], tmp_path / "log"
    with log.open("w") as output:
        serving = subprocess.Popen(
            command, cwd=project.folder, env=container.environment, stdout=output, stderr=output
        )

    def is_healthy():
        check = re.search(r"^HEALTHCHECK .*? CMD (.*)", DOCKERFILE, re.MULTILINE)[1]
        check = check.replace("127.0.0.1", host).replace("4200", str(port))
        done = subprocess.run(check, shell=True, env=container.environment, capture_output=True)
        return done.returncode == 0

    try:
        report = project.store / "reports/report.html"
        wait_until(lambda: report.exists() or serving.poll() is not None, 300)
        assert project.exported() == sorted(lines[:50])
        assert is_healthy()
        login = re.search(r"password for Prefect's UI is (\w+):(\S+)", log.read_text()).groups()
        with httpx.Client(base_url=f"http://{host}:{port}", trust_env=False, timeout=60) as client:
            assert "<html" in client.get("/", follow_redirects=True).text
            api = client.get("/ui-settings").json()["api_url"]
            assert client.post(f"{api}/deployments/count").status_code == 401
            assert client.post(f"{api}/deployments/count", auth=login).json() > 0
    finally:
        serving.send_signal(signal.SIGTERM)
        serving.wait(60)
        print(log.read_text())
    assert not is_healthy()
    assert not re.search("Traceback|Warning", log.read_text())


def test_a_store_on_s3_needs_no_writable_cache(s3, monkeypatch, tmp_path):
    (tmp_path / "file").touch()  # Not even root can make a folder in a file.
    monkeypatch.setenv("GRAMLINE_CACHE", str(tmp_path / "file"))
    monkeypatch.setattr("gramline.core.files.scratch_root", lambda: tmp_path)
    objects = RemoteObjects(s3.url("uncached"))
    objects.put("data/rows/a.txt", b"rows")
    assert objects.path("data/rows/a.txt").read_bytes() == b"rows"
