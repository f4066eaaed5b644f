"""The manual's examples run, its links lead somewhere, and its reference matches the code.

On each page, `sh` and `python` blocks run in order in an empty folder. A block of any language
whose first line is a comment with a file's name, such as `# gramline.toml`, is saved there instead.
A `console` block needs the reader's own files or servers, so only its options are checked.
"""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from forking import MODULES, MODULES_OF_RUNS, fork_server

from gramline.cli import gramline

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
FILE_NAME = re.compile(r"# ([\w./-]+\.(?:toml|py|txt))\n")
LINK = re.compile(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)")


def anchors(page):
    titles = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text("utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_to_files(page):
    prose = BLOCK.sub("", page.read_text("utf-8"))
    for file, anchor in LINK.findall(re.sub(r"`[^`]*`", "", prose)):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"
    if page.name != "README.md":
        assert page.relative_to(ROOT).as_posix() in (ROOT / "README.md").read_text("utf-8")


def examples(page):
    return [
        (language, code)
        for language, code in BLOCK.findall(page.read_text("utf-8"))
        if language in ("sh", "python") or FILE_NAME.match(code)
    ]


@pytest.fixture(scope="module")
def environment(prefect):
    with fork_server(prefect.environment, MODULES + MODULES_OF_RUNS) as forked:
        yield prefect.environment | forked


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.stem)
def test_examples_run(page, tmp_path, environment, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, code in examples(page):
        if named := FILE_NAME.match(code):
            Path(named[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(named[1]).write_text(code, "utf-8")
        elif language == "python":
            exec(code, names)
        else:
            command = ["bash", "-euo", "pipefail", "-c", code]
            done = subprocess.run(command, env=environment, capture_output=True, text=True)
            assert done.returncode == 0, f"{code}\n{done.stderr}"


def test_commands_that_cannot_run_here_have_their_options():
    text = "\n".join(page.read_text("utf-8") for page in PAGES)
    commands = [shlex.split(own) for own in re.findall(r"^\$ gramline (.*)", text, re.MULTILINE)]
    assert commands
    for words in commands:
        shown = CliRunner().invoke(gramline, [*words[: 1 + (words[0] == "train")], "--help"])
        assert shown.exit_code == 0, words
        assert {word for word in words if word.startswith("--")} <= set(shown.output.split())


def test_the_reference_is_up_to_date(tmp_path):
    subprocess.run([sys.executable, "-P", ROOT / "docs/reference.py", tmp_path], check=True)
    written = {page.name: page.read_text("utf-8") for page in tmp_path.iterdir()}
    assert written
    for name, text in written.items():
        assert text == (ROOT / "docs/reference" / name).read_text("utf-8"), "Run `make docs`."
