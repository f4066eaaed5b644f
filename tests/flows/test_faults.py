"""Kills, a full disk and racing runs: the store opens, and the next run ends as if undisturbed."""

import os
import resource
import signal
import subprocess
import sys
import time
import uuid

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from projects import CORPUS, MODEL, MONITOR, Folder, processes_with, untracked, wait_until

import gramline
from gramline.flows import private_server
from gramline.tasks.ingest import Ingest

pytestmark = pytest.mark.tracked
KILLS = int(os.environ.get("GRAMLINE_KILLS", "4"))
RUN = [sys.executable, "-P", "-m", "gramline", "run"]
EXPORT = """buckets = {}
[exports.clean]
corpus = "main"
where = "lm.bucket != 'tail'"
to = "out"
format = "jsonl"
"""


@pytest.fixture(scope="module")
def make(tmp_path_factory, lines, prefect):
    """Projects with one run behind them and new files ahead, the same each time."""

    def make_project():
        project = Folder(tmp_path_factory.mktemp("faults"))
        project.configure(CORPUS + 'dedup = "exact"' + MONITOR + MODEL + EXPORT)
        project.write("landing/0.txt", "\n".join(lines[:500]))
        with untracked():
            project.run()
        project.write("landing/0.txt", ["", *lines[500:700]], "a")
        project.write("landing/1.txt", lines[600:1200])
        return project

    return make_project


def ending(project):
    metrics = "SELECT version, slice, metric, value, low, high FROM metrics ORDER BY ALL"
    return {
        "rows": project.sql("SELECT text, _batch, lm FROM corpora.main ORDER BY ALL"),
        "metrics": project.sql(metrics),
        "decisions": project.values("SELECT action || challenger FROM decisions ORDER BY decided"),
        "feed": pq.read_table(project.store / "reports/metrics.parquet").num_rows,
        "export": {p.name: p.read_bytes() for p in project.folder.glob("out/part-*")},
        "stable path": (project.store / "current/lm.json").read_text()[:12],
        "left to do": project.plan(),
    }


@pytest.fixture(scope="module")
def undisturbed(make):
    project = make()
    with untracked():
        project.run()
    return ending(project)


@pytest.mark.parametrize("seed", range(KILLS))
def test_a_killed_run_loses_and_doubles_nothing(make, undisturbed, prefect, seed):
    """The kill comes a random while after a random commit. Every other run has its own server."""
    project, random, mark = make(), np.random.default_rng(seed), uuid.uuid4().hex
    manifests = project.store / "manifests"
    target = len(list(manifests.iterdir())) + random.integers(13)
    environment = (prefect.environment if seed % 2 else os.environ) | {"MARK": mark}
    run = subprocess.Popen(RUN, cwd=project.folder, env=environment, stderr=subprocess.DEVNULL)
    wait_until(
        lambda: len(list(manifests.iterdir())) >= target or run.poll() is not None, pause=0.005
    )
    time.sleep(random.exponential(0.03))
    run.kill()
    assert run.wait() == -signal.SIGKILL
    wait_until(lambda: not processes_with(mark), 20)
    assert project.status()["models"][0]["version"] in (1, 2)
    project.run()
    assert ending(project) == undisturbed


def test_a_full_disk_fails_cleanly(make, undisturbed, prefect):
    """A cap on the size of files fails writes part of the way, as a full disk does."""
    project = make()
    program = (
        "import gramline.flows.prefect_tasks as t; t.RETRY_SECONDS[:] = [0]\n"
        "import gramline.cli; gramline.cli.main()"
    )
    done = subprocess.run(
        [sys.executable, "-P", "-c", program, "run"],
        cwd=project.folder,
        env=prefect.environment,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)),
    )
    assert done.returncode == 1
    assert "Traceback" not in done.stderr
    assert project.promoted() == 1
    with untracked():
        project.run()
    found = ending(project)
    assert (found["metrics"], found["rows"]) == (undisturbed["metrics"], undisturbed["rows"])


def test_two_runs_at_once_with_gc_and_a_reader_of_the_feed(make, undisturbed, tmp_path):
    """Both start a private server in one new Prefect home, which must record every task."""
    import sqlite3

    project, mark = make(), uuid.uuid4().hex
    environment = os.environ | {"MARK": mark, "PREFECT_HOME": str(tmp_path / "home")}
    options = {"cwd": project.folder, "env": environment, "stderr": subprocess.PIPE, "text": True}
    runs = [subprocess.Popen(RUN, **options) for _ in range(2)]
    wait_until(lambda: project.status()["corpora"][0]["batches"] == 3, pause=0.1)
    runs.append(subprocess.Popen([*RUN[:-1], "gc"], **options))
    while any(run.poll() is None for run in runs):
        for path in project.store.glob("reports/[a-z]*.parquet"):
            pq.read_table(pa.BufferReader(path.read_bytes()))
        time.sleep(0.05)
    for run in runs:
        noise = run.communicate()[1]
        assert run.returncode == 0, noise
        assert not any(word in noise.lower() for word in ("error", "warning", "traceback"))
    assert not processes_with(mark)
    assert ending(project) == undisturbed
    database = sqlite3.connect(next(tmp_path.glob("home/gramline/*/prefect.db")))
    states = database.execute("SELECT name, state_type FROM task_run").fetchall()
    database.close()
    assert {state for _, state in states} == {"COMPLETED"}
    assert {"ingest main", "count lm", "train lm", "promote lm"} <= {name for name, _ in states}


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT], ids=["kill", "ctrl-c"])
def test_an_interrupted_run_is_on_record_and_ended_in_prefect(project, prefect, how):
    """A cleaner sends the signal, so the run has always finished ingesting."""
    project.configure(CORPUS + 'clean = [{ kind = "python", function = "ours.py:stop" }]')
    stopper = f"import os, time\ndef stop(batch): os.kill(os.getpid(), {int(how)}); time.sleep(1)"
    project.write("ours.py", stopper)
    project.write("landing/a.txt", ["one", "two"])
    done = subprocess.run(RUN, cwd=project.folder, env=prefect.environment, capture_output=True)
    assert done.returncode != 0
    assert b"Traceback" not in done.stderr

    rows = project.sql("SELECT run, step, status, rows FROM runs ORDER BY started").to_pylist()
    steps = [(row["step"], row["status"], row["rows"]) for row in rows]
    assert steps == [("ingest", "done", 2), ("clean", "interrupted", None)]
    project.write("ours.py", "def stop(batch): return batch")
    assert project.run().exit_status == 0
    assert project.values("SELECT count(*) FROM runs WHERE status = 'interrupted'") == [1]
    this_run = {"flow_runs": {"id": {"any_": [rows[0]["run"]]}}}
    assert prefect.ask("/flow_runs/filter", **this_run)[0]["state_type"] == "CRASHED"
    assert "RUNNING" not in {t["state_type"] for t in prefect.ask("/task_runs/filter", **this_run)}


def test_a_run_that_is_going_on_is_not_taken_for_interrupted(project, monkeypatch):
    project.configure(CORPUS).write("landing/a.txt", ["one"])
    ingest = Ingest.run
    monkeypatch.setattr(Ingest, "run", lambda *given: project.status() and ingest(*given))
    project.run()
    assert project.values("SELECT DISTINCT status FROM runs") == ["done"]


def test_a_server_refuses_wrong_credentials_and_fails_fast_once_given_up(project, monkeypatch):
    from prefect.settings import temporary_settings

    project.configure(CORPUS).write("landing/a.txt", ["one"])
    monkeypatch.setenv("PREFECT_SERVER_API_AUTH_STRING", "gramline:right")
    monkeypatch.setattr(private_server, "MOST_RESTARTS", 0)
    with private_server.PrivateServer(None) as server:
        server.go()
        server.wait()
        with temporary_settings({"api.url": server.url, "api.auth_string": "gramline:wrong"}):
            with pytest.raises(gramline.GramlineError, match="refuses the credentials"):
                project.run()
            server._process.kill()
            wait_until(lambda: server.failure)
            assert "keeps stopping: signal 9" in str(server.failure)
            with pytest.raises(gramline.GramlineError, match="status 410"):  # It is never retried.
                project.run()
