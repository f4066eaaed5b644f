"""`gramline serve`, a work pool, and the flows inside someone else's flow."""

import os
import signal
import socket
import subprocess
import sys
import time
import uuid
from pathlib import Path

import httpx
import pytest
from projects import CORPUS, MODEL, MONITOR, Prefect, processes_with, shuffled_words, wait_until

import gramline

PYTHON = [sys.executable, "-P", "-m"]


def test_serve_takes_files_as_they_land_and_retrains_on_schedule(project, lines, tmp_path):
    schedule = '[schedule]\ncron = "30 2 * * *"\ntimezone = "Asia/Tokyo"\nquiet = 1'
    project.configure(CORPUS + MODEL + 'score = "main"' + MONITOR + schedule)
    project.write("landing/a.txt", lines[:3000])
    project.run()
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    mark, log = uuid.uuid4().hex, tmp_path / "log"
    environment = os.environ | {"MARK": mark, "PREFECT_HOME": str(tmp_path / "home")}
    command = [*PYTHON, "gramline", "serve", "--port", str(port)]
    with log.open("w") as output:
        serving = subprocess.Popen(
            command, cwd=project.folder, env=environment, stdout=output, stderr=output
        )
    try:
        wait_until(lambda: "Watching" in log.read_text() or serving.poll() is not None)
        server = Prefect(f"http://127.0.0.1:{port}/api")
        page = httpx.get(f"http://127.0.0.1:{port}/", trust_env=False, follow_redirects=True)
        assert "<html" in page.text

        junk = [line[::-1] for line in shuffled_words(lines[:300])]
        for start in range(0, len(junk), 100):
            project.write("landing/junk.txt", junk[start : start + 100], "a")
            time.sleep(0.1)
        wait_until(lambda: "New files: alerted" in log.read_text())
        assert [alert["source"] for alert in project.status()["alerts"]] == ["landing/junk.txt"]
        assert project.values("SELECT count(lm.perplexity) FROM corpora.main") == [3000 + len(junk)]
        assert project.values("SELECT count(*) FROM versions") == [1]
        events = {"filter": {"event": {"name": ["gramline.monitor.alert"]}}}
        wait_until(lambda: server.ask("/events/filter", **events)["total"] == 1)

        (nightly,) = [own for own in server.ask("/deployments/filter") if own["schedules"]]
        cron = nightly["schedules"][0]["schedule"]
        assert (cron["cron"], cron["timezone"]) == ("30 2 * * *", "Asia/Tokyo")
        server.ask(f"/deployments/{nightly['id']}/create_flow_run")

        def artifacts():
            return {own["key"]: own["data"] for own in server.ask("/artifacts/filter")}

        wait_until(lambda: "my-project-decisions" in artifacts())
        assert "hold" in artifacts()["my-project-decisions"]
        assert "bits_per_byte" in artifacts()["my-project-metrics"]
    finally:
        serving.send_signal(signal.SIGTERM)
        serving.wait(60)
        print(log.read_text())
    wait_until(lambda: not processes_with(mark), 30)
    assert "Traceback" not in log.read_text()


@pytest.mark.parametrize(
    ("setting", "message"),
    [('cron = "61 * * * *"', "cron is"), ('timezone = "Europe/Pariss"', "Europe/Paris")],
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
