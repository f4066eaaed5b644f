"""`gramline serve`, a work pool, and the flows inside someone else's flow."""

import asyncio
import os
import re
import signal
import socket
import subprocess
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from datetime import datetime
from pathlib import Path

import httpx
import pyarrow.parquet as pq
import pytest
from projects import (
    CORPUS,
    EXPORT,
    MODEL,
    MONITOR,
    Folder,
    Prefect,
    processes_with,
    shuffled_words,
    untracked,
    wait_until,
)

import gramline
from gramline.core.telemetry import NO_TELEMETRY
from gramline.flows import upkeep
from gramline.tasks.train import Train
from gramline.workspace.workspace import open_workspace

pytestmark = pytest.mark.tracked
PYTHON = [sys.executable, "-P", "-m"]


class Service:
    """`gramline serve` on a project that has a model, and whose cleaner uses a library."""

    def __init__(self, folder, lines):
        self.project = project = Folder(folder / "my project")
        schedule = '[schedule]\ncron = "30 2 * * *"\ntimezone = "Asia/Tokyo"\nquiet = 0.5\n'
        self.settings = CORPUS + MODEL + 'score = "main"' + MONITOR + schedule
        project.configure(self.settings).write("landing/a.txt", lines[:1500])
        with untracked():
            project.run()
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.server = Prefect(f"http://127.0.0.1:{self.port}/api")
        self.mark, self._log, self.library = uuid.uuid4().hex, folder / "log", folder / "library"
        self.library.mkdir()
        environment = os.environ | {"MARK": self.mark}
        paths = [str(self.library), *filter(None, [os.environ.get("PYTHONPATH")])]
        environment["PYTHONPATH"] = os.pathsep.join(paths)
        command = [*PYTHON, "gramline", "serve", "--port", str(self.port)]
        with self._log.open("w") as output:
            self.process = subprocess.Popen(
                command, cwd=project.folder, env=environment, stdout=output, stderr=output
            )
        self.await_log("Watching")

    def log(self):
        return self._log.read_text()

    def await_log(self, text, count=1):
        wait_until(lambda: self.log().count(text) >= count or self.process.poll() is not None)
        assert self.log().count(text) >= count, self.log()

    def deliver(self, name, rows):
        """Waits for the end of a run that began to ingest after the file had landed."""
        before = len(self.log())
        self.project.write(name, rows)
        wait_until(lambda: re.search(r"ingest (?s:.*)New files:", self.log()[before:]))

    def child(self, module):
        commands = {pid: Path(f"/proc/{pid}/cmdline") for pid in processes_with(self.mark)}
        (pid,) = [pid for pid, path in commands.items() if module in path.read_text()]
        return int(pid)


@pytest.fixture(scope="module")
def service(tmp_path_factory, lines, prefect):
    """The tests that share it run in order, and the last one stops it."""
    service = Service(tmp_path_factory.mktemp("serve"), lines)
    yield service
    service.process.kill()
    service.process.wait()
    print(service.log())


def test_serve_takes_files_as_they_land_and_retrains_on_schedule(service, lines):
    project, server = service.project, service.server
    page = httpx.get(f"http://127.0.0.1:{service.port}/", trust_env=False, follow_redirects=True)
    assert "<html" in page.text

    junk = [line[::-1] for line in shuffled_words(lines[:300])]
    service.deliver("landing/junk.txt", junk)
    assert "New files: alerted" in service.log()
    assert [alert["source"] for alert in project.status()["alerts"]] == ["landing/junk.txt"]
    assert project.values("SELECT count(lm.perplexity) FROM corpora.main") == [1500 + len(junk)]
    assert project.values("SELECT count(*) FROM versions") == [1]
    events = {"filter": {"event": {"name": ["gramline.monitor.alert"]}}}
    wait_until(lambda: server.ask("/events/filter", **events)["total"] >= 1)

    (run_id,) = project.values("SELECT DISTINCT run FROM runs WHERE flow = 'arrivals'")
    this_run = {"flow_runs": {"id": {"any_": [run_id]}}}
    (run,) = server.ask("/flow_runs/filter", **this_run)
    assert run["state_name"] == "Alerted"
    assert run["deployment_id"]
    wanted = {"ingest main", "score lm", "report"}
    wait_until(lambda: wanted <= {t["name"] for t in server.ask("/task_runs/filter", **this_run)})

    (nightly,) = [each for each in server.ask("/deployments/filter") if each["schedules"]]
    cron = nightly["schedules"][0]["schedule"]
    assert (cron["cron"], cron["timezone"]) == ("30 2 * * *", "Asia/Tokyo")
    scheduled = server.ask(f"/deployments/{nightly['id']}/create_flow_run")
    this_run = {"flow_runs": {"id": {"any_": [scheduled["id"]]}}}
    wait_until(lambda: server.ask("/flow_runs/filter", **this_run)[0]["end_time"], pause=0.3)
    artifacts = {each["key"]: each["data"] for each in server.ask("/artifacts/filter", **this_run)}
    assert "hold" in artifacts["my-project-decisions"]
    assert "bits_per_byte" in artifacts["my-project-metrics"]


def test_serve_replaces_a_model_that_saw_forgotten_rows(service):
    project, before = service.project, service.project.promoted()
    project.forget("main", where="_batch = 1 AND _row < 5")
    service.await_log("an update starts now")
    wait_until(lambda: project.promoted() != before, pause=0.3)
    updates = {"flows": {"name": {"any_": ["gramline-update"]}}}
    updates["flow_runs"] = {"state": {"type": {"any_": ["RUNNING"]}}}
    wait_until(lambda: not service.server.ask("/flow_runs/filter", **updates), pause=0.3)


def test_serve_takes_rows_from_a_file_that_is_never_quiet(service):
    """The file ends in half a row at every moment."""
    project, runs = service.project, service.log().count("New files:")
    project.configure(service.settings + '[corpora.log]\npaths = "log"\nentropy = false')
    project.write("log/app.jsonl", '{"text": "li')
    deadline, written = time.monotonic() + 120, 0
    while service.log().count("New files:") < runs + 2:
        assert time.monotonic() < deadline
        project.write("log/app.jsonl", f'ne {written}"}}\n{{"text": "li', "a")
        written += 1
        time.sleep(0.1)
    expected = sorted(f"line {number}" for number in range(written))
    wait_until(lambda: project.texts("log") == expected, pause=0.3)
    assert project.values("SELECT count(*) FROM runs WHERE status != 'done'") == [0]
    (project.folder / "log/app.jsonl").unlink()


def test_serve_runs_changed_code_and_outlives_its_server(service):
    project, library = service.project, service.library / "house_rules.py"
    cleaner = 'clean = [{ kind = "python", function = "ours.py:tag" }]'
    library.write_text("TAG = 'old'")
    project.write(
        "ours.py",
        "import house_rules\n"
        "def tag(batch): return batch.append_column('tag', [house_rules.TAG] * len(batch))",
    )
    project.configure(service.settings + f'[corpora.tagged]\npaths = "tagged"\n{cleaner}')
    service.deliver("tagged/1.txt", ["one"])
    reloads = service.log().count("is loaded again")
    library.write_text("TAG = 'newer'")
    os.kill(service.child("server_process"), signal.SIGKILL)
    service.deliver("tagged/2.txt", ["two"])
    assert service.log().count("is loaded again") > reloads
    assert "server stopped (signal 9). Starting it again." in service.log()
    rows = pq.read_table(project.store / "reports/runs.parquet").to_pylist()
    assert {row["status"] for row in rows} == {"done"}
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(service.library)
        assert project.values("SELECT tag FROM corpora.tagged WHERE text = 'two'") == ["newer"]


def test_a_cleaner_that_leaks_does_not_make_serve_grow_for_ever(service):
    project = service.project
    service.library.joinpath("hoard.py").write_text("KEPT = []")
    project.write(
        "ours.py",
        "import hoard\n"
        "def tag(batch):\n"
        "    if 'leak' in batch['text'].to_pylist():\n"
        "        hoard.KEPT.append(b'x' * (300 << 20))\n"
        "    return batch",
    )
    service.deliver("tagged/3.txt", ["three"])
    service.deliver("tagged/4.txt", ["leak"])
    service.await_log("a fresh one takes over")
    service.deliver("tagged/5.txt", ["five"])
    assert "five" in project.texts("tagged")


def test_sigterm_stops_serve_and_all_that_it_started(service):
    service.process.send_signal(signal.SIGTERM)
    assert service.process.wait(60) == 0
    wait_until(lambda: not processes_with(service.mark), 30)
    lines = service.log().splitlines()
    assert lines[-1].endswith("Stopped.")
    assert all(datetime.fromisoformat(line.split()[0]).tzinfo for line in lines)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ('cron = "61 * * * *"', "cron is"),
        ('cron = "0 0 2 * * *"', "6 fields"),
        ('cron = "0 0 30 2 *"', "cron is"),
        ('cron = "@nightly"', "cannot run"),
        ('timezone = "Europe/Pariss"', "Europe/Paris"),
    ],
)
def test_a_wrong_schedule_is_refused_at_once(project, setting, message):
    with pytest.raises(gramline.InputError, match=message):
        project.configure(f"{CORPUS}[schedule]\n{setting}").serve()


def test_a_worker_runs_the_deployment_in_prefect_yaml(project, lines, prefect):
    landed = project.configure(CORPUS + MODEL).write("landing/a.txt", lines[:200])
    os.utime(landed, (time.time() - 60,) * 2)  # The deployment leaves fresh files for later.
    environment = prefect.environment | {"GRAMLINE_PROJECT": str(project.path)}
    prefect.ask("/work_pools/", name="gramline", type="process")

    def command(*arguments):
        line = [*PYTHON, "prefect", "--no-prompt", *arguments]
        done = subprocess.run(
            line, cwd=project.folder, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr

    project.write("prefect.yaml", (Path(__file__).parents[2] / "deploy/prefect.yaml").read_text())
    command("deploy", "--all")
    (nightly,) = prefect.ask("/deployments/filter", deployments={"name": {"any_": ["nightly"]}})
    prefect.ask(f"/deployments/{nightly['id']}/create_flow_run")
    command("worker", "start", "--pool", "gramline", "--type", "process", "--run-once")
    assert project.promoted() == 1


def test_the_flow_runs_inside_a_teams_own(project, lines):
    from prefect import flow

    from gramline.flows.pipeline import update

    @flow
    def nightly():
        project.write("landing/a.txt", lines[:200])
        return update(str(project.path))

    project.configure(CORPUS + MODEL)
    assert [decision.action for decision in nightly().decisions] == ["promote"]
    update(str(project.path))
    assert project.values("SELECT target FROM runs ORDER BY started")[-1] == "nothing to do"


def test_importing_the_flows_leaves_the_environment_as_it_was():
    program = (
        "import os; before = dict(os.environ); import gramline.flows.pipeline\n"
        "from prefect.settings import get_current_settings as settings\n"
        "assert dict(os.environ) == before and not settings().server.analytics_enabled"
    )
    environment = {name: value for name, value in os.environ.items() if name not in NO_TELEMETRY}
    subprocess.run([sys.executable, "-P", "-c", program], env=environment, check=True)


def test_new_files_are_exported_while_a_model_trains_and_it_is_still_promoted(
    project, lines, monkeypatch
):
    from gramline.flows.pipeline import arrivals

    project.configure(CORPUS + 'dedup = "exact"\nclean = ["repair"]' + MODEL + EXPORT)
    project.write("landing/a.txt", lines[:300])
    train, exported, context = Train.run, [], copy_context()

    def train_slowly(*arguments):
        project.write("landing/b.txt", lines[300:400])
        with ThreadPoolExecutor(1) as pool:
            pool.submit(context.run, arrivals, str(project.path)).result(120)
        exported.append(len(project.exported()))
        return train(*arguments)

    monkeypatch.setattr(Train, "run", train_slowly)
    assert [decision.action for decision in project.run().decisions] == ["promote"]
    assert exported == [400]
    assert [due.target for due in project.plan() if due.step == "train"] == ["lm"]


def test_gc_by_itself_keeps_what_a_discard_would_bring_back(project, monkeypatch, capsys):
    project.configure(CORPUS + "mirror = true\nmonitor = false" + EXPORT)
    for text in ("first", "second", "third"):
        project.write("landing/a.txt", [text, "private"])
        project.run()
    monkeypatch.setattr(upkeep, "GC_SECONDS", 0)
    collector = upkeep.Collector(str(project.path))
    collector.collect_if_due(runs=0)
    assert "gc: freed" in capsys.readouterr().err
    batches = open_workspace(project.path).store.read().batches_of("main")
    assert [bool(batch.parts) for batch in batches] == [False, True, True]

    project.forget("main", where="text = 'private'")
    collector.collect_if_due(runs=0)
    assert "gc is put off" in capsys.readouterr().err
    project.discard("main", 3)
    project.run()
    assert project.exported() == ["second"]


def test_only_the_latest_ended_runs_stay_in_prefect(prefect, monkeypatch):
    from prefect import get_client

    flow = prefect.ask("/flows/", name=uuid.uuid4().hex)
    deployment = prefect.ask("/deployments/", name="trimmed", flow_id=flow["id"])["id"]
    for number, kind in enumerate(["RUNNING", "COMPLETED", "FAILED", "COMPLETED", "COMPLETED"]):
        run = {"name": str(number), "state": {"type": kind}}
        prefect.ask(f"/deployments/{deployment}/create_flow_run", **run)

    async def trim():
        async with get_client() as client:
            await upkeep.delete_old_runs(client, uuid.UUID(deployment))

    monkeypatch.setattr(upkeep, "KEPT_RUNS", 2)
    asyncio.run(trim())
    runs = prefect.ask("/flow_runs/filter", deployments={"id": {"any_": [deployment]}})
    assert sorted(run["name"] for run in runs) == ["0", "3", "4"]
