"""Fixtures for tests that run projects, against a real Prefect server on loopback."""

import atexit
import inspect
import json
import os
import shutil
import tempfile
import time
import uuid
from contextlib import contextmanager, nullcontext
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest

import gramline
from gramline.core.telemetry import NO_TELEMETRY

# Prefect reads these when it is first imported. Tests never touch the developer's own home.
for name in [name for name in os.environ if name.startswith("PREFECT_")]:
    del os.environ[name]
os.environ.update(NO_TELEMETRY, PREFECT_HOME=tempfile.mkdtemp(prefix="prefect-home-"))
atexit.register(shutil.rmtree, os.environ["PREFECT_HOME"], ignore_errors=True)


class Prefect:
    def __init__(self, url):
        self.url = url
        self.environment = os.environ | {"PREFECT_API_URL": url}

    def ask(self, path, **body):
        import httpx

        for _ in range(20):
            answer = httpx.post(self.url + path, json=body, trust_env=False)
            if answer.status_code != 503:  # Prefect says so while SQLite is locked.
                break
            time.sleep(0.25)
        return answer.raise_for_status().json()


@pytest.fixture(scope="session")
def prefect():
    """A server that runs in this process report to. Commands need its `environment`."""
    from gramline.flows.server import prefect_server

    with prefect_server() as url:
        yield Prefect(url)


class Folder(gramline.Project):
    """A project, with shorthands for writing its files."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.store = self.folder / "store"
        self.path = self.folder / "gramline.toml"

    def configure(self, text):
        self.write("gramline.toml", text)
        return self

    def write(self, name, content, mode="w"):
        """Writes text as it is, a list of strings as lines, and a list of dicts as JSON Lines."""
        if not isinstance(content, str):
            content = "".join(f"{r if isinstance(r, str) else json.dumps(r)}\n" for r in content)
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open(mode, encoding="utf-8") as file:
            file.write(content)
        return path

    def values(self, query):
        """The first column of a query's result."""
        return self.sql(query).column(0).to_pylist()

    def texts(self, corpus="main"):
        return sorted(self.values(f"SELECT text FROM corpora.{corpus}"))

    def did(self):
        """Runs, and gives each step as `step target`."""
        return [f"{step['step']} {step['target']}" for step in self.run().steps]

    def promoted(self, model="lm"):
        return next(row["version"] for row in self.status()["models"] if row["model"] == model)

    def exported(self, pattern="out/*.parquet", column="text"):
        import pyarrow.parquet as pq

        tables = [pq.read_table(path) for path in self.folder.glob(pattern)]
        return sorted(value for table in tables for value in table[column].to_pylist())

    def knows(self, word, model="lm"):
        return word in self.load(model)

    def files(self):
        paths = [path for path in self.store.rglob("*") if path.is_file() and path.name != ".lock"]
        return {path: path.read_bytes() for path in paths}


@contextmanager
def untracked():
    """Runs in this process call the flow's function and its steps directly, with no retries.

    Prefect's records of flows and tasks are two thirds of the cost of a small run.
    """
    from prefect.states import Failed

    from gramline.flows import launch, pipeline

    function, flow_run = pipeline.update.fn, SimpleNamespace()

    def update(path, scheduled, return_state):
        flow_run.id = str(uuid.uuid4())
        try:
            return function(path, scheduled=scheduled)
        except Exception as error:
            return Failed(data=error)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pipeline, "update", update)
        patch.setattr(pipeline, "flow_run", flow_run)
        patch.setattr(pipeline, "logged", nullcontext)
        patch.setattr(pipeline, "show_artifacts", lambda workspace, decisions: None)
        patch.setattr(pipeline.PrefectTasks, "do", lambda tasks, step, work: work())
        patch.setattr(launch, "await_final_states", lambda url, flow_run, tasks: None)
        yield


@pytest.fixture
def tracking(prefect, request):
    """Makes a test's runs `untracked`, unless it takes `prefect` or is marked `tracked`."""
    takes_prefect = "prefect" in inspect.signature(request.function).parameters
    is_tracked = takes_prefect or request.node.get_closest_marker("tracked")
    with nullcontext() if is_tracked else untracked():
        yield


@pytest.fixture
def project(tmp_path, tracking):
    return Folder(tmp_path / "my project")


@pytest.fixture(scope="session")
def lines(english):
    """Distinct lines of real English, shuffled so that any stretch is like any other."""
    import numpy as np

    return english["text"].take(np.random.default_rng(0).permutation(len(english))).to_pylist()


CORPUS = """
[corpora.main]
paths = ["landing"]
entropy = false
split = { train = 0.8, dev = 0, test = 0.2 }
"""
MODEL = """
[models.lm]
kind = "ngram"
corpus = "main"
order = 3
"""
REGRESSION = """
[models.lm]
kind = "regression"
corpus = "main"
"""
EXPORT = """
[exports.clean]
corpus = "main"
to = "out"
"""
MONITOR = """
[monitors.watch]
corpus = "main"
model = "lm"
"""


def days_ago(days):
    return (datetime.now(UTC) - timedelta(days=days)).date().isoformat()


def spam(count):
    return [f"Buy cheap pills now, offer {n} ends on day {n % 30}!" for n in range(count)]


def plane(seed, shuffled=False):
    """Rows whose target is a + 2b, with noise of 0.1. Shuffled targets have nothing to learn."""
    import numpy as np

    random = np.random.default_rng(seed)
    a, b, noise = random.normal(size=(3, 400))
    targets = a + 2 * b + noise / 10
    rows = np.stack([a, b, random.permutation(targets) if shuffled else targets], axis=1)
    return [dict(zip(("a", "b", "target"), row, strict=True)) for row in rows.tolist()]


def shuffled_words(lines, seed=0):
    """Junk that has English's words and none of its order."""
    import numpy as np

    words = np.random.default_rng(seed).permutation(" ".join(lines).split()).tolist()
    return [" ".join(words[at : at + 20]) for at in range(0, len(words), 20)]


def processes_with(mark):
    found = []
    for path in Path("/proc").glob("[0-9]*/environ"):
        try:
            found += [path.parent.name] * (mark.encode() in path.read_bytes())
        except OSError:
            continue
    return found


def wait_until(condition, seconds=120, pause=0.02):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(pause)
