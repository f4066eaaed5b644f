"""Each state of a project is told alike everywhere, and the commands on its page lead out of it."""

import errno
import html
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import msgspec
import pytest
from click.testing import CliRunner
from projects import CORPUS, EXPORT, MODEL, Folder, spam

import gramline
from gramline.cli import gramline as command_line
from gramline.storage.store.ledger import Decision

pytestmark = pytest.mark.usefixtures("tracking")
SETTINGS = CORPUS + MODEL + "gate = { tolerance = 0 }" + EXPORT
HEALTH_QUERY = (Path(__file__).parents[2] / "deploy/dashboards/queries/health.sql").read_text()
DAY = 86400


def page_of(project):
    return (project.store / "reports/report.html").read_text("utf-8")


def read_overview(page):
    """The headline, and the commands of each choice by its label."""
    page = re.sub("<template.*?</template>", "", page.partition('id="corpora"')[0], flags=re.DOTALL)
    choices = re.findall('<span>([^<]*)</span><pre class="command">(.*?)</pre>', page, re.DOTALL)
    commands = {html.unescape(when): html.unescape(lines).splitlines() for when, lines in choices}
    return re.search("<h1>(.*?)</h1>", page)[1], commands


def typed(*words):
    """A command's exit status and output, without the cost of a process."""
    result = CliRunner().invoke(command_line, list(map(str, words)))
    if not isinstance(result.exception, SystemExit | gramline.GramlineError | None):
        raise result.exception
    return getattr(result.exception, "exit_status", result.exit_code), result.stdout


def follow(project, label):
    """Runs a choice on the page. The tests' own folder is not the project's."""
    (commands,) = [c for when, c in read_overview(page_of(project))[1].items() if label in when]
    for command in commands:
        assert typed(*shlex.split(command)[1:])[0] in (0, 3), command


def assert_all_say(project, headline, exit_status):
    status = ("status", "--check", "--project", project.folder)
    assert read_overview(page_of(project))[0] == headline
    code, text = typed(*status)
    assert (code, text.splitlines()[0]) == (exit_status, headline)
    assert json.loads(typed(*status, "--json")[1])["health"]["headline"] == headline
    code, gauges = typed(*status, "--format", "prometheus")
    assert (code, re.search(r"\ngramline_exit_status{.*} (\d)", gauges)[1]) == (code, str(code))
    assert project.sql(HEALTH_QUERY)["exit_status"].to_pylist() == [exit_status] == [code]


def run(project):
    try:
        return project.run()
    except gramline.GramlineError as error:
        return error.outcome


def fill_the_disk(*arguments):
    raise OSError(errno.ENOSPC, "No space left on device")


class State(NamedTuple):
    headline: str
    exit_status: int
    prefect: str | None  # The name of the last run's state, if a run led to this.


STATES = {
    "well": State("All is well", 0, "Completed"),
    "refused": State("1 input was refused", 2, "Failed"),
    "failed": State("1 step failed", 1, "Failed"),
    "alert": State("1 alert is open and 1 model is held", 3, "Held"),
    "held": State("1 model is held", 3, "Held"),
    "forgotten": State("2 changes wait for a run", 3, None),
    "withdrawn": State("1 input was refused and 1 model was withdrawn", 2, "Failed"),
    "interrupted": State("1 run was interrupted", 1, None),
}
KILLED_RUN = """
import os, sys
from gramline.storage.store.journal import Journal
from gramline.storage.store.store import Store
journal = Journal(Store(sys.argv[1]))
with journal.kept():
    step = {"run": "00000000-0000-0000-0000-000000000001", "flow": "update", "step": "train"}
    journal.write([], step | {"target": "lm", "started": float(sys.argv[2])})
    os._exit(9)
"""


class Stage:
    """One project folder, and a copy of it in each state, which a real flow has led to."""

    def __init__(self, folder, lines, prefect):
        self.project, self._folder = Folder(folder / "it's $my; project"), folder
        self._lines, self._prefect, self.last_states = lines, prefect, {}
        for state in STATES:
            self._make(state)

    def enter(self, state):
        shutil.rmtree(self.project.folder)
        shutil.copytree(self._folder / state, self.project.folder, symlinks=True)
        return self.project

    def _make(self, state):
        project = self.project
        if state != "well":
            self.enter("well")
        with pytest.MonkeyPatch.context() as patch:
            self._bring_about(state, patch)
            if STATES[state].prefect:
                assert run(project).exit_status == STATES[state].exit_status
                (last,) = self._prefect.ask("/flow_runs/filter", sort="START_TIME_DESC", limit=1)
                self.last_states[state] = last["state"]["name"]
        shutil.copytree(project.folder, self._folder / state, symlinks=True)

    def _bring_about(self, state, patch):
        project, lines = self.project, self._lines
        if state == "well":
            project.configure(SETTINGS).write("landing/1.txt", lines[:400])
            project.write("landing/2.txt", lines[400:600])
        elif state == "refused":
            project.write("landing/bad.jsonl", ['{"text": "one"}', "{oops"])
        elif state == "failed":
            project.configure(SETTINGS + 'columns = ["text"]')
            patch.setattr("gramline.tasks.export.Export.run", fill_the_disk)
        elif state == "alert":
            project.write("landing/spam.txt", spam(300))
        elif state == "held":
            project.configure(CORPUS + MODEL + "lowercase = true" + EXPORT)
        elif state == "forgotten":
            project.forget("main", source="landing/2.txt")
        elif state == "withdrawn":
            project.discard("main", [1, 2])
        else:
            subprocess.run([sys.executable, "-c", KILLED_RUN, project.store, str(time.time())])
            project.status()

    def page(self, state):
        return self._folder / state / "store/reports/report.html"


@pytest.fixture(scope="module")
def stage(tmp_path_factory, lines, prefect):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gramline.flows.prefect_tasks.RETRY_SECONDS", [0.0])
        yield Stage(tmp_path_factory.mktemp("states"), lines, prefect)


@pytest.mark.parametrize("state", STATES)
def test_every_account_of_a_state_agrees(stage, state):
    headline, exit_status, prefect_state = STATES[state]
    assert_all_say(stage.enter(state), headline, exit_status)
    assert stage.last_states.get(state) == prefect_state


@pytest.mark.parametrize(
    ("state", "label", "promoted", "exported"),
    [
        ("alert", "If it is fine", 1, 900),
        ("alert", "If it is junk", 1, 600),
        ("alert", "To use it anyway", 2, 900),
        ("held", "To keep v1", 1, 600),
        ("held", "To use it anyway", 2, 600),
        ("forgotten", "To finish the erasure", 2, 400),
        ("failed", "Once the cause has passed", 1, 600),
        ("interrupted", "To finish its work", 1, 600),
    ],
)
def test_each_choice_ends_with_all_well(stage, state, label, promoted, exported):
    project = stage.enter(state)
    follow(project, label)
    assert read_overview(page_of(project)) == ("All is well", {})
    assert (project.promoted(), len(project.exported())) == (promoted, exported)
    assert project.run().exit_status == 0


def test_a_refusal_is_counted_gives_advice_for_a_project_and_clears(stage):
    project = stage.enter("refused")
    page = html.unescape(page_of(project))
    assert "landing/bad.jsonl was refused" in page
    assert ('bad_rows = "quarantine"' in page, "--bad-rows" in page) == (True, False)
    gauges = typed("status", "--format", "prometheus", "--project", project.folder)[1]
    assert re.search(r"gramline_failing_steps{.*} 1\n", gauges)
    (project.folder / "landing/bad.jsonl").unlink()
    follow(project, "mended or removed")
    assert_all_say(project, "All is well", 0)


def test_each_refused_file_is_a_finding_also_once_errors_are_erased(stage):
    project = stage.enter("well")
    names = ["landing/a has: b.bin", "landing/a has: c.bin", "landing/d.bin"]
    for name in names:
        (project.folder / name).write_bytes(name.encode() + bytes(range(256)))
    assert run(project).exit_status == 2
    assert_all_say(project, "3 inputs were refused", 2)
    project.forget("main", batch=[1])
    titles = project.values("SELECT title FROM findings WHERE kind = 'refused' ORDER BY 1")
    assert titles == [f"{name} was refused by main" for name in names]


def test_a_hold_after_a_change_of_settings_does_not_blame_the_new_rows(stage, lines):
    project = stage.enter("well")
    project.configure(re.sub(r"order = \d", "order = 1", SETTINGS))
    project.write("landing/3.txt", lines[600:650])
    project.run()
    assert list(read_overview(page_of(project))[1]) == ["To keep v1", "To use it anyway"]
    assert "Its settings have changed." in page_of(project)


def test_a_fault_that_planning_finds_is_on_record(stage):
    project = stage.enter("well")
    project.configure(
        SETTINGS
        + '[corpora.new]\npaths = "none"\n'
        + MODEL.replace("lm", "new").replace("main", "new")
    )
    assert run(project).exit_status == 2
    assert_all_say(project, "1 input was refused", 2)


def test_an_idle_run_exits_as_the_project_stands(stage):
    project = stage.enter("alert")
    outcome = project.run()
    assert (outcome.steps, outcome.exit_status) == ([], 3)
    (corpus,) = project.status()["corpora"]
    assert (corpus["rows_kept"], corpus["rows_waiting"]) == (600, 300)


def test_a_batch_named_by_a_string_is_not_taken_digit_by_digit(stage):
    project = stage.enter("well")
    with pytest.raises(gramline.InputError, match="12"):
        project.discard("main", "12")
    assert project.values("SELECT status FROM batches") == ["accepted", "accepted"]


def test_a_hold_never_cites_a_closed_alert(stage):
    project = stage.enter("alert")
    project.acknowledge("main")
    (finding,) = project.status()["health"]["findings"]
    assert finding["title"] == "lm v2 has yet to meet the gate"
    project.run()
    follow(project, "If the rows that it adds are junk")
    assert_all_say(project, "All is well", 0)


def test_a_hold_for_an_alert_is_known_though_its_reason_is_cut_short(stage):
    project = stage.enter("well")
    project.write("landing/'tis spam.txt", spam(300))
    (hold,) = project.run().decisions
    assert "alert" not in hold.reason  # A reason ends where it may start to quote a row.
    project.acknowledge("main")
    (finding,) = project.status()["health"]["findings"]
    assert finding["title"] == "lm v2 has yet to meet the gate"


@pytest.mark.parametrize(
    ("reason", "for_alert"),
    [("It was trained on a.txt, under an open alert.", True), ("lowercase changed.", False)],
)
def test_an_older_stores_hold_is_known_by_its_reason(reason, for_alert):
    stored = {"model": "lm", "decided": 0, "champion": 1, "challenger": 2, "action": "hold"}
    assert msgspec.convert(stored | {"reason": reason}, Decision).is_hold_for_alert == for_alert


def test_a_hold_goes_with_the_setting_that_caused_it_and_comes_back_with_it(stage):
    project = stage.enter("held")
    held = project.path.read_text()
    assert project.configure(SETTINGS).run().exit_status == 0
    assert project.configure(held).run().exit_status == 3


def test_a_forgotten_champion_is_said_to_serve_until_it_is_withdrawn(stage):
    project = stage.enter("forgotten")
    assert "lm v1 still serves" in page_of(project)
    assert "no version in use" not in page_of(project)
    assert project.values("SELECT version FROM current_models") == [1]
    assert "200 forgotten" in page_of(project)
    assert "lm has no version in use" in stage.page("withdrawn").read_text("utf-8")


def test_a_forget_leaves_what_does_not_quote_its_rows(stage, lines):
    project = stage.enter("alert")
    project.write("landing/errors.txt", [f"zorblax error {n} on page {n}" for n in range(300)])
    project.run()
    pictures = project.values("SELECT picture FROM pictures")
    assert pictures and "zorblax" in page_of(project)
    project.forget("main", source="landing/errors.txt")
    assert project.values("SELECT picture FROM pictures") == pictures
    assert ("cheap pills" in page_of(project), "zorblax" in page_of(project)) == (True, False)


def test_small_files_that_alert_together_are_one_decision(stage):
    project = stage.enter("well")
    for number in range(3):
        project.write(f"landing/junk{number}.txt", spam(24)[8 * number :][:8])
    assert [f.batches for f in project.run().health.of_kind("alert")] == [[3, 4, 5]]
    follow(project, "If it is junk")
    assert_all_say(project, "All is well", 0)


@pytest.mark.parametrize(
    ("setting", "days", "is_stale"),
    [
        ("", 1.9, False),
        ("", 2.1, True),
        ('[schedule]\ncron = "0 0 29 2 *"', 0.9, False),
        ("[report]\nstale_after = 30", 23, False),
        ("[report]\nstale_after = 0.5", 0.6, True),
        ("[report]\nstale_after = 0", 999, False),
    ],
)
def test_when_runs_count_as_stopped(stage, monkeypatch, setting, days, is_stale):
    project, now = stage.enter("well").configure(SETTINGS + setting), time.time()
    monkeypatch.setattr("time.time", lambda: now + days * DAY)
    assert project.status()["health"]["exit_status"] == 3 * is_stale


def test_a_weekly_schedule_is_not_late_after_two_days(stage):
    weekday = (time.gmtime().tm_wday + 6) % 7  # Five days from now, as cron counts.
    project = stage.enter("well").configure(f'{SETTINGS}[schedule]\ncron = "0 0 * * {weekday}"')
    health = project.status()["health"]
    assert 5 < (health["stale_at"] - health["last_run"]) / DAY < 6.1


def test_an_idle_run_is_a_sign_of_life(stage, monkeypatch):
    project, clock = stage.enter("well"), time.time
    monkeypatch.setattr("time.time", lambda: clock() + 23 * DAY)
    project.report()
    assert_all_say(project, "Runs have stopped", 3)
    follow(project, "To catch up")
    assert_all_say(project, "All is well", 0)
    assert project.did() == []


def test_a_shell_takes_the_commands_in_any_folder(stage, tmp_path):
    project = stage.enter("held")
    script = "\n".join(read_overview(page_of(project))[1]["To keep v1"])
    function = f'gramline() {{ {shlex.quote(sys.executable)} -P -m gramline "$@"; }}\n'
    subprocess.run(["sh", "-ec", function + script], cwd=tmp_path, check=True)
    assert_all_say(project, "All is well", 0)
    assert project.values("SELECT action FROM decisions ORDER BY decided")[-1] == "keep"
    assert project.promote("lm@2").challenger == 2


def test_a_report_in_an_object_store_leads_back_to_all_well(project, lines, s3):
    from gramline.storage.store.store import Store

    def overview():
        return read_overview(Store(location).objects.get("reports/report.html").decode())

    location = s3.url("health/store")
    project.configure(f'store = "{location}"\n{CORPUS}{EXPORT}').write("landing/1.txt", lines[:400])
    project.run()
    project.write("landing/2.txt", spam(300))
    project.run()
    headline, choices = overview()
    assert headline == "1 alert is open"
    assert [typed(*shlex.split(command)[1:])[0] for command in choices["If it is junk"]] == [0, 0]
    assert overview() == ("All is well", {})


@pytest.fixture(scope="module")
def pages(stage):
    return {state: stage.page(state).as_uri() for state in STATES}


@pytest.mark.parametrize("width", [1280, 390])
def test_a_browser_shows_each_state_and_a_keyboard_reaches_its_commands(pages, browser, width):
    with browser.new_context(
        permissions=["clipboard-read", "clipboard-write"], viewport={"width": width, "height": 800}
    ) as context:
        page = context.new_page()
        for state, address in pages.items():
            page.goto(address)
            buttons = set()
            for scheme in ("light", "dark"):
                page.emulate_media(color_scheme=scheme)
                assert page.locator("h1:visible").inner_text() == STATES[state].headline
                assert page.evaluate("document.documentElement.scrollWidth") <= width
                buttons.add(page.locator("a:visible, button:visible").count())
                if folder := os.environ.get("GRAMLINE_SCREENSHOTS"):
                    page.screenshot(path=f"{folder}/{state}-{width}-{scheme}.png", full_page=True)
            assert len(buttons) == 1, "Both schemes have the same things to press."
            if state != "well":
                for _ in range(7):  # Four pages, the last run, the finding, and its button.
                    page.keyboard.press("Tab")
                page.keyboard.press("Enter")
                page.get_by_text("Copied").wait_for()
                command = page.locator(".command").first.text_content()
                assert page.evaluate("navigator.clipboard.readText()") == command


def test_a_page_that_is_opened_weeks_later_warns(pages, browser):
    with browser.new_context() as context:
        context.clock.install(time=time.time() + 23 * DAY)
        page = context.new_page()
        page.goto(pages["well"])
        assert page.locator("h1:visible").inner_text() == "Runs have stopped"
        assert page.title().endswith(": Runs have stopped")
        assert "23 days ago" in page.locator(".headline.warn").inner_text()
        assert page.locator(".finding button:visible").count() == 1
        page.goto(pages["refused"])
        assert (
            page.locator("h1:visible").inner_text() == "1 input was refused and runs have stopped"
        )


def test_firefox_shows_each_state(pages, monkeypatch):
    webdriver = pytest.importorskip("selenium.webdriver")
    firefox, driver = shutil.which("firefox-esr"), shutil.which("geckodriver")
    if not (firefox and driver):
        pytest.skip("needs firefox-esr and geckodriver")
    options = webdriver.FirefoxOptions()
    options.binary_location = firefox
    options.add_argument("-headless")
    options.set_preference("network.dns.disabled", True)  # It must call no service of its own.
    options.set_preference("network.proxy.type", 0)
    monkeypatch.setenv("no_proxy", "localhost,127.0.0.1")
    with webdriver.Firefox(options, webdriver.FirefoxService(driver)) as window:
        for state, address in pages.items():
            window.get(address)
            assert window.find_element("tag name", "h1").text == STATES[state].headline
            buttons = window.find_elements("css selector", "#overview button")
            assert bool(buttons) == (state != "well")
        window.get(pages["alert"])
        webdriver.ActionChains(window).send_keys(webdriver.Keys.TAB * 7).perform()
        assert window.switch_to.active_element.text == "Copy"
        if folder := os.environ.get("GRAMLINE_SCREENSHOTS"):
            window.save_screenshot(f"{folder}/firefox.png")
