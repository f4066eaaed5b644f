"""The report and its feeds, on generated tables of daily runs of ten models."""

import runpy
import shutil
import sys
from pathlib import Path

import pyarrow.parquet as pq
from harness import Row

from gramline.reports.feeds import prometheus
from gramline.reports.page.html import render

HISTORY = Path(__file__).parents[2] / "tests" / "reports" / "history.py"
DAYS = {"tiny": 2, "usual": 365, "large": 3650}
BUILD = """
import pathlib, pyarrow.parquet as pq
from gramline.reports.page.html import render
tables = {path.stem: pq.ParquetFile(path).read() for path in pathlib.Path().glob("*.parquet")}
pathlib.Path("report.html").write_text(render(tables, title="", corpus_text=True), "utf-8")
"""
PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


def run(bench):
    history = runpy.run_path(str(HISTORY))
    tables = history["generate"](DAYS[bench.size], models=10)
    about = f"{DAYS[bench.size]:,} days of 10 models, {len(tables['metrics']):,} metrics"
    for name, table in tables.items():
        pq.write_table(table, bench.work / f"{name}.parquet")

    built = bench.call(lambda: render(tables, title="", corpus_text=True))
    size = f"{len(built.result.encode()) / 1e6:.2f} MB"
    yield Row("report build", "python", about, built, size)
    yield Row("report build", "command", about, bench.process([sys.executable, "-c", BUILD]), size)
    yield Row("prometheus gauges", "python", about, bench.call(lambda: prometheus.render(tables)))
    yield from _in_browser(bench, about)


def _in_browser(bench, about):
    try:
        from playwright.sync_api import sync_playwright
    except ImportError:
        return
    if not (program := shutil.which("chromium")):
        return
    with sync_playwright() as driver:
        flags = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
        browser = driver.chromium.launch(executable_path=program, args=flags)

        def visit(section):
            page = browser.new_page()
            page.goto(f"{(bench.work / 'report.html').as_uri()}#{section}")
            page.evaluate(PAINTED)
            page.close()

        yield Row("report open", "browser", about, bench.call(lambda: visit("overview")))
        timing = bench.call(lambda: visit("model-model-1"))
        yield Row("report open at a model", "browser", about, timing)
