"""What a new user waits for, and the least that any command or flow can take on these libraries."""

import json
import os
import shutil
import sys
import time
from pathlib import Path
from unittest.mock import patch

from harness import PYTHON, Row, Timing
from projects import Trial, server

ROOT = Path(__file__).parents[2]
LIBRARIES = "import click, llvmlite.binding, numpy, pyarrow.compute"
EMPTY_FLOW = "from prefect import flow, task; flow(lambda: task(lambda: 1)())()"
WITH_OWN_SERVER = f"""
import gc; gc.disable()
from gramline.flows.server import prefect_server
with prefect_server():
    {EMPTY_FLOW}
"""


def run(bench):
    if bench.size != "usual":
        return
    if bench.wants("pip install"):
        bench.process(["git", "clone", "--quiet", ROOT, "source"], repeats=1)
        bench.process([sys.executable, "-m", "venv", "fresh"], repeats=1)
        pip = ["fresh/bin/pip", "install", "--no-cache-dir", "./source"]
        yield Row("pip install", "command", "a package index nearby", bench.process(pip, repeats=1))

    text = bench.plain("english/1m.test.txt.zst")
    firsts = {
        "first ngram train, with compiling": ("train", "ngram", text, "--out", "lm"),
        "compile": ("compile",),
    }
    for job, arguments in firsts.items():
        with patch.dict(os.environ, GRAMLINE_CACHE=str(bench.work / "cache")):
            yield Row(job, "command", "an empty cache", bench.gramline(*arguments, repeats=1))
        shutil.rmtree(bench.work / "cache")

    (bench.work / "line.txt").write_text("one line of text\n")
    ours = bench.gramline("apply", "lm", "line.txt", repeats=5)
    yield Row("ngram apply", "command", "one line", ours)
    command = [sys.executable, "-m", "gramline", "apply", "lm", "line.txt"]
    beside_pandas = bench.process(command, repeats=5)
    yield Row("ngram apply, where pandas is installed", "command", "one line", beside_pandas)
    yield from _first_runs(bench)
    with patch.dict(os.environ, OPENBLAS_NUM_THREADS="1"):
        floor = bench.process([PYTHON, "-c", LIBRARIES], repeats=5)
        yield Row("importing NumPy, Arrow, LLVM and click alone", "command", "", floor)
        with server(bench):
            floor = bench.process([PYTHON, "-c", EMPTY_FLOW])
        yield Row("an empty Prefect flow alone", "flow", "a server that is up", floor)
        floor = bench.process([PYTHON, "-c", WITH_OWN_SERVER])
        yield Row("an empty Prefect flow alone", "flow", "its own server", floor)


def _first_runs(bench):
    """With a private server, which has to make its database only the first time."""
    settings = '[corpora.main]\npaths = "landing"\n[models.lm]\nkind = "ngram"\ncorpus = "main"'
    text = bench.plain("english/1m.train.txt.zst")
    with patch.dict(os.environ, PREFECT_HOME=str(bench.work / "prefect")):
        for number, home in enumerate(["a new Prefect home", "a used Prefect home"]):
            trial, started = Trial(bench, f"first-{number}", settings).land(text), time.time()
            whole = trial.run()
            wait = json.loads(whole.result)[0]["started"] - started
            label = f"english/1m, its own server, {home}"
            yield Row("a project's first run", "flow", label, whole)
            yield Row("the wait for its first step", "flow", label, Timing(wait, None))
