"""What a new user waits for, and the least that any command or flow can take on these libraries."""

import os
import shutil
import sys
from pathlib import Path
from unittest.mock import patch

from harness import Row
from projects import server

ROOT = Path(__file__).parents[2]
LIBRARIES = "import click, llvmlite.binding, numpy, pyarrow.compute"
EMPTY_FLOW = "from prefect import flow, task; flow(lambda: task(lambda: 1)())()"


def run(bench):
    if bench.size != "usual":
        return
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
    with patch.dict(os.environ, OPENBLAS_NUM_THREADS="1"):
        floor = bench.process([sys.executable, "-c", LIBRARIES], repeats=5)
        yield Row("importing NumPy, Arrow, LLVM and click alone", "command", "", floor)
        with server(bench):
            floor = bench.process([sys.executable, "-c", EMPTY_FLOW])
        yield Row("an empty Prefect flow alone", "flow", "a server that is up", floor)
