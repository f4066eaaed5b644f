"""What reaches a webhook, which is a real HTTP server on loopback."""

import io
import json
import logging
import os
import re
import signal
import subprocess
import sys
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from projects import CORPUS, EXPORT, MODEL, spam, wait_until

import gramline
from gramline.flows import settings_check
from gramline.reports.feeds import webhook
from gramline.reports.health.findings import Finding, Health, Remedy
from gramline.storage.store.journal import Journal
from gramline.storage.store.store import Store

pytestmark = pytest.mark.tracked
SERVICES = ["slack", "discord", "google-chat", "teams", "json"]
NAME = "```<!channel> <users/all> @everyone <@U1> *bold* [a](b)\n.txt"
HOOK = '[report]\nwebhook = "$HOOK"\n'


@pytest.fixture
def hook(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.paths.append(self.path)
            server.bodies += [body] * (server.status < 300)
            self.send_response(server.status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.status, server.bodies, server.paths = 200, [], []
        server.url = f"http://127.0.0.1:{server.server_port}/secret-path?key=secret-key"
        server.kinds = lambda: [[f["kind"] for f in body["findings"]] for body in server.bodies]
        monkeypatch.setenv("HOOK", server.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr("gramline.flows.prefect_tasks.RETRY_SECONDS", [0.0])
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def send(hook, service, findings):
    text = webhook.text_of(Health(project="news", findings=findings, last_run=1), findings)
    webhook.post(hook.url, text, {"project": "news"}, service)
    return hook.bodies[-1]


def refusal(name, **more):
    remedies = [Remedy("Then", ["gramline promote lm@2"])]
    return Finding(kind="refused", id=name, title=f"{name} was refused", remedies=remedies, **more)


@pytest.mark.parametrize(
    ("url", "service"),
    [
        ("https://hooks.slack.com/services/T/B/x", "slack"),
        ("https://discord.com/api/webhooks/1/x", "discord"),
        ("https://discord.com/api/webhooks/1/x/slack", "json"),
        ("https://chat.googleapis.com/v1/spaces/A/messages?key=k", "google-chat"),
        ("https://prod-1.westeurope.logic.azure.com:443/workflows/x", "teams"),
        ("https://a.environment.api.powerplatform.com/powerautomate/x", "teams"),
        ("https://example.com/hooks.slack.com", "json"),
    ],
)
def test_the_host_names_the_service(url, service):
    assert webhook.service_of(url) == service


def test_each_service_gets_the_fields_that_it_documents(hook):
    slack, discord, chat, teams, plain = (send(hook, s, [refusal("a.txt")]) for s in SERVICES)
    assert (slack["mrkdwn"], "a.txt was refused" in slack["text"]) == (False, True)
    assert (discord["allowed_mentions"], "a.txt" in discord["content"]) == ({"parse": []}, True)
    assert hook.paths[1] == "/secret-path?key=secret-key&wait=true"
    assert (list(chat), set(plain)) == (["text"], {"project", "text"})
    (attachment,) = teams["attachments"]
    assert (teams["type"], attachment["content"]["type"]) == ("message", "AdaptiveCard")
    assert attachment["contentType"] == "application/vnd.microsoft.card.adaptive"
    assert {block["type"] for block in attachment["content"]["body"]} == {"RichTextBlock"}


@pytest.mark.parametrize("service", SERVICES)
def test_a_name_can_neither_ping_nor_leave_its_code_block(hook, service):
    body = json.dumps(send(hook, service, [refusal(NAME)]), ensure_ascii=False)
    assert not re.search(r"<[!@u]|@everyone|\\n\.txt", body)
    assert body.count("`") == (0 if service in ("slack", "teams") else 6)
    assert "gramline promote lm@2" in body


@pytest.mark.parametrize("service", SERVICES)
@pytest.mark.parametrize("names", [["😀<&" * 5000], [f"{n}.txt" for n in range(500)]])
def test_a_message_keeps_within_each_limit(hook, service, names):
    body = send(hook, service, list(map(refusal, names)))
    assert len(json.dumps(body, ensure_ascii=False).encode()) < 28_000
    assert len(body.get("content", "").encode("utf-16-le")) <= 2 * 2000
    assert ("more findings" in json.dumps(body)) == (len(names) > 1)


@pytest.mark.parametrize(
    "message",
    [
        'a.csv, line 2: cannot read "SECRET" as a number.',
        "a.txt has bad rows: too long.\nThe first is SECRET",
        'a.csv: no column "text". It has: SECRET, 2.',
        "Could not reach postgresql://me:SECRET@db/x or https://host/a?token=SECRET today.",
    ],
)
def test_a_message_loses_rows_and_secrets(message):
    shared = webhook.shareable(refusal("a", message=message), with_message=True).message
    assert ("SECRET" in shared, shared[:5]) == (False, message[:5])


@pytest.mark.parametrize("status", [302, 307, 400, 429, 500])
def test_a_redirect_or_an_error_is_not_sent_and_shows_no_url(hook, status, caplog):
    hook.status = status
    with caplog.at_level(logging.INFO), pytest.raises(gramline.GramlineError) as failure:
        webhook.post(hook.url, "text", {})
    assert (str(status) in str(failure.value), len(hook.paths)) == (True, 1)
    assert "secret" not in str(failure.value) + caplog.text


def test_each_finding_is_sent_once_and_tried_until_it_is(project, lines, hook):
    def run(error):
        with pytest.raises(error) as failure:
            project.run()
        return failure.value.outcome.health.headline

    project.configure(CORPUS + MODEL + HOOK).write("landing/1.txt", lines[:400])
    project.run()
    project.write("landing/spam.txt", spam(300))
    hook.status = 302
    assert run(gramline.GramlineError).startswith("1 feed is behind, 1 alert")
    assert "The webhook has not been told" in (project.store / "reports/report.html").read_text()
    hook.status = 200
    assert project.run().exit_status == project.run().exit_status == 3
    bad = project.write("landing/bad.jsonl", ['{"text": "Zorblax"}', '{"text": Zorblax'])
    assert run(gramline.InputError) == run(gramline.InputError)
    assert hook.kinds() == [["alert", "held"], ["refused"]]
    bad.rename(project.folder / "aside")
    project.run()
    (project.folder / "aside").rename(bad)
    run(gramline.InputError)
    assert hook.kinds()[2:] == [["refused"]]
    assert not re.search("Zorblax|pills|secret", json.dumps(hook.bodies))
    assert not any(b"secret-" in content for content in project.files().values())


def test_a_killed_run_is_sent_by_the_run_that_finishes_its_work(project, hook):
    project.configure(CORPUS + HOOK).write("landing/1.txt", ["a row"])
    step = {"run": str(uuid.uuid4()), "flow": "update", "step": "ingest", "target": "main"}
    Journal(Store(str(project.store))).write([], step | {"started": time.time()})
    assert (project.run().exit_status, hook.kinds()) == (0, [["interrupted"]])


def test_a_feed_that_stays_down_is_sent_once(project, hook, postgres):
    url = postgres.url.replace(postgres.password, "wrong")
    project.configure(f'{CORPUS}{HOOK}postgres = "{url}"').write("landing/1.txt", ["a row"])
    for _ in range(2):
        with pytest.raises(gramline.GramlineError):
            project.run()
    assert [[f["step"] for f in body["findings"]] for body in hook.bodies] == [["publish"]]


def test_under_serve_findings_come_and_go_by_themselves(project, lines, hook, prefect, tmp_path):
    def page_says(headline):
        path = project.store / "reports/report.html"
        wait_until(lambda: f"<h1>{headline}</h1>" in path.read_text("utf-8") or serving.poll())
        assert project.status()["health"]["headline"] == headline

    project.configure(CORPUS + EXPORT + HOOK + "[schedule]\nquiet = 0.1")
    project.write("landing/1.txt", lines[:400])
    project.run()
    command = [sys.executable, "-P", "-m", "gramline", "serve", "--project", project.folder]
    serving = subprocess.Popen(command, env=prefect.environment | os.environ)
    try:
        bad = project.write("landing/bad.jsonl", ['{"text": "one"}', "{oops"])
        page_says("1 input was refused")
        wait_until(lambda: hook.bodies)
        bad.unlink()
        page_says("All is well")
        project.write("landing/spam.txt", spam(300))
        page_says("1 alert is open")
        wait_until(lambda: len(hook.bodies) == 2)
        (junk,) = hook.bodies[1]["findings"][0]["remedies"][1:]
        function = f'gramline() {{ "{sys.executable}" -P -m gramline "$@"; }}\n'
        script = ["sh", "-ec", function + junk["commands"][0]]
        subprocess.run(script, cwd=tmp_path, check=True)
        page_says("All is well")
    finally:
        serving.send_signal(signal.SIGTERM)
        serving.wait(60)
    assert hook.kinds() == [["refused"], ["alert"]]


def test_serve_tells_the_last_good_webhook_of_settings_that_do_not_load(project, hook, monkeypatch):
    monkeypatch.setattr(settings_check, "CHECK_SECONDS", 0)
    monkeypatch.setattr(settings_check, "RETRY_SECONDS", 0)
    good = CORPUS + HOOK
    project.configure(good).write("landing/a.txt", ["one"])
    project.run()
    last_good = io.BytesIO()
    check = settings_check.SettingsCheck(project.path, last_good)

    def look(settings, times):
        project.configure(settings)
        for _ in range(times):
            check.check_if_due()

    look(good, 1)
    look("[half saved", 1)
    look(good, 1)
    assert hook.paths == []

    hook.status = 500
    look(CORPUS + "dedupe = 1", 2)
    hook.status = 200
    look(CORPUS + "dedupe = 1", 3)
    assert hook.kinds() == [["refused"]]
    assert "gramline.toml cannot be loaded" in hook.bodies[0]["text"]
    assert "cannot be loaded" in (project.store / "reports" / "report.html").read_text()

    look(good, 1)
    assert project.status()["health"]["findings"] == []
    check = settings_check.SettingsCheck(project.path, last_good)  # As in a new warm process.
    look("[broken again", 2)
    assert len(hook.bodies) == 2
