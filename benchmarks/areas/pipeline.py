"""Projects: start-up, ingest, nightly increments, many batches, and filtering a crawl.

datatrove runs under DATATROVE_PYTHON, as for the `files` area, with the `kenlm` module as well.
"""

import json
import os
import runpy
import shutil
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from harness import Row
from projects import Trial, server

import gramline
from gramline.core.arrays import lists_from
from gramline.storage.writers import write_rows

FILES = runpy.run_path(str(Path(__file__).with_name("files.py")))
CORPUS = '[corpora.main]\npaths = "landing"\nentropy = false\n'
MODEL = '[models.lm]\nkind = "ngram"\ncorpus = "main"\ntokenizer = "whitespace"\n'
FILTER = """
import sys, kenlm
from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.filters.base_filter import BaseFilter
from datatrove.pipeline.readers import JsonlReader
from datatrove.pipeline.writers import JsonlWriter

source, binary, out = sys.argv[1:]

class Perplexity(BaseFilter):
    name, model = "perplexity", None

    def filter(self, document):
        self.model = self.model or kenlm.Model(binary)
        lines = document.text.split("\\n")
        tokens = len(document.text.split()) + len(lines)
        return 10 ** (-sum(map(self.model.score, lines)) / tokens) < 200

steps = [JsonlReader(source), Perplexity(), JsonlWriter(f"{out}/kept", compression=None)]
LocalPipelineExecutor(steps, 2, 2, f"{out}/log", start_method="fork").run()
"""


def run(bench):
    if bench.size == "tiny":
        yield from start_up(bench)
        return
    with server(bench):
        Trial(bench, "warm-up", CORPUS + MODEL).land(bench.plain("english/1m.test.txt.zst")).run()
        for job in (ingest, increment, many_batches, crawl, near_duplicates):
            yield from job(bench)


def english(bench):
    name = {"usual": "10m", "large": "32m"}[bench.size]
    return f"english/{name}", bench.plain(f"english/{name}.train.txt.zst")


def start_up(bench):
    os.environ["PREFECT_HOME"] = str(bench.work / "prefect")
    yield Row("--help", "command", "", bench.gramline("--help"))
    text = bench.plain("english/1m.test.txt.zst")
    trials = [Trial(bench, name, CORPUS + MODEL).land(text) for name in ("first", "second")]
    timing = [trial.run() for trial in trials][-1]
    yield Row("run, with a private Prefect server", "flow", "5,000 lines", timing)
    with server(bench):
        timing = Trial(bench, "third", CORPUS + MODEL).land(text).run()
    yield Row("run, with a server that is up", "flow", "5,000 lines", timing)
    yield Row("run with nothing to do", "command", "5,000 lines", trials[0].command("run"))
    demo = bench.gramline("demo", bench.work / "demo", repeats=1)
    yield Row("demo", "flow", "13 kinds, 5 days", demo)


def ingest(bench):
    news = FILES["load"](bench.data / "documents/20news.train.jsonl.zst")
    posts = bench.work / "posts.jsonl"
    write_rows(news.to_batches() * {"usual": 4, "large": 40}[bench.size], posts)
    lines = "read_csv('{}', delim = '\t', quote = '', header = false)"
    for path, source in ((posts, "'{}'"), (english(bench)[1], lines)):
        trial = Trial(bench, f"ingest{path.suffix}", CORPUS).land(path)
        peak = trial.run().peak_bytes
        copy = f"COPY (FROM {source.format(path)}) TO '{bench.work}/copy.parquet'"
        ours, peer = trial.steps("ingest"), bench.call(lambda copy=copy: duckdb.sql(copy))
        ours.peak_bytes, size = peak, f"{path.suffix[1:]}, {path.stat().st_size >> 20} MB"
        yield Row("ingest step", "flow", size, ours, peer="DuckDB's COPY", theirs=peer)
    posts.unlink()


def increment(bench):
    name, text = english(bench)
    trial = Trial(bench, "increment", CORPUS + MODEL).land(text)
    yield Row("run: ngram", "flow", name, trial.run())
    first = trial.steps("ingest", "count")
    more = bench.plain(f"{name}.test.txt.zst").read_bytes()[: text.stat().st_size // 100]
    (trial.folder / "landing/more.txt").write_bytes(more[: more.rindex(b"\n") + 1])
    trial.run()
    ours = trial.steps("ingest", "count")
    share = f"{ours.seconds / first.seconds:.1%} of the first"
    yield Row("ingest and count 1% more", "flow", name, ours, share, "the first run", first)
    shutil.rmtree(trial.folder)


def many_batches(bench):
    name, text = english(bench)
    one, many = Trial(bench, "one", CORPUS + MODEL).land(text), Trial(bench, "many", CORPUS + MODEL)
    lines = text.read_bytes().splitlines(keepends=True)
    ends = np.linspace(0, len(lines), 2001).astype(int)
    for number in range(2000):
        own = lines[ends[number] : ends[number + 1]]
        (many.folder / f"landing/{number}.txt").write_bytes(b"".join(own))
    one.run()
    many.run()
    size = f"{name} in 2,000 files"
    for steps in (("ingest",), ("count", "train")):
        job = f"{' and '.join(steps)} step{'s' * (len(steps) > 1)}"
        yield Row(job, "flow", size, many.steps(*steps), "", "one file", one.steps(*steps))
    yield Row("status", "command", size, many.command("status"))
    yield Row("run with nothing to do", "command", size, many.command("run"))
    for trial in (one, many):
        shutil.rmtree(trial.folder)


def crawl(bench):
    """Documents of ten lines each, scored under one model and kept below a perplexity of 200."""
    settings = '[corpora.crawl]\npaths = "crawl"\nentropy = false\n[exports.clean]\n'
    settings += 'corpus = "crawl"\nwhere = "lm.perplexity < 200"\nto = "kept"\nformat = "jsonl"'
    trial = Trial(bench, "crawl", CORPUS + MODEL + settings)
    trial.land(bench.plain("english/10m.train.txt.zst")).run()
    lines = FILES["load"](bench.data / "english/32m.train.txt.zst")["text"].combine_chunks()
    documents = pc.binary_join(lists_from(lines, np.arange(0, len(lines), 10)), "\n")
    table = pa.table({"id": pa.array(np.arange(len(documents))).cast("string"), "text": documents})
    copies = {"usual": 1, "large": 5}[bench.size]
    for half, own in enumerate((table[: len(table) // 2], table[len(table) // 2 :])):
        write_rows(own.to_batches() * copies, trial.folder / f"crawl/{half}.jsonl")

    def kept(folder):
        return f"{sum(path.read_bytes().count(10) for path in folder.iterdir()):,} kept"

    size = f"{sum(path.stat().st_size for path in trial.folder.glob('crawl/*')) >> 20} MB"
    row = Row("filter a crawl", "flow", f"jsonl, {size}", trial.run(), kept(trial.folder / "kept"))
    if (python := os.environ.get("DATATROVE_PYTHON")) and shutil.which("build_binary"):
        arpa, binary = bench.work / "lm.arpa", bench.work / "lm.binary"
        gramline.Project(trial.folder).load("lm").export("arpa", arpa)
        bench.process(["build_binary", arpa, binary], repeats=1)
        command = [python, "-c", FILTER, trial.folder / "crawl", binary, bench.work / "theirs"]
        row.peer, row.theirs = "datatrove, kenlm", bench.process(command, repeats=1)
        row.peer_quality = kept(bench.work / "theirs/kept")
    yield row
    shutil.rmtree(trial.folder)


def near_duplicates(bench):
    rows = FILES["planted"](bench)
    export = '[exports.clean]\ncorpus = "main"\nto = "kept"\nformat = "jsonl"'
    trial = Trial(bench, "near", f'{CORPUS}dedup = "near"\n{export}')
    for part in range(2):
        write_rows(
            [pa.RecordBatch.from_pylist(rows[part::2])], trial.folder / f"landing/{part}.jsonl"
        )

    def recall(folder):
        kept = {json.loads(line)["id"] for path in folder.iterdir() for line in path.open()}
        near = [row["id"] for row in rows if row["id"].startswith("near")]
        found = [not {own, own.replace("near", "post")} <= kept for own in near]
        return f"recall {np.mean(found):.3f}"

    size = f"20news with copies, {len(rows):,} rows"
    row = Row("near-duplicate removal", "flow", size, trial.run(), recall(trial.folder / "kept"))
    if python := os.environ.get("DATATROVE_PYTHON"):
        command = [python, "-c", FILES["THEIRS"], trial.folder / "landing", bench.work / "minhash"]
        row.peer, row.theirs = "datatrove", bench.process(command, repeats=1)
        row.peer_quality = recall(bench.work / "minhash/kept")
    yield row
