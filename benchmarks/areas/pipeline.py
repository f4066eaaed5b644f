"""Projects: start-up, ingest, export, increments, many batches, and filtering a crawl.

Rows that time a step use a server that is up, or the step would share the cores with its start.
datatrove runs under DATATROVE_PYTHON, as for the `files` area, with the `kenlm` module as well.
"""

import json
import os
import shutil
import sys

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from harness import Row, Timing
from projects import CORPUS, Trial, first_run, server

import gramline
from gramline.core.arrays import lists_from
from gramline.storage.readers import Input, ReadOptions
from gramline.storage.schemas import concatenate
from gramline.storage.writers import write_rows

MODEL = '[models.lm]\nkind = "ngram"\ncorpus = "main"\n'
# Its model cuts text as the peer's does.
CRAWL = """tokenizer = "whitespace"
[corpora.crawl]
paths = "crawl"
[exports.clean]
corpus = "crawl"
where = "lm.perplexity < 200"
to = "kept"
format = "jsonl"
"""
MANY_FILES = "english/10m in 2,000 files"
COPIED = """
[corpora.{name}]
paths = "landing/{name}.*"
[exports.{name}]
corpus = "{name}"
where = "{where}"
to = "out/{name}"
format = "{format}"
"""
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
    if bench.wants("ingest step") or bench.wants("export step"):
        yield from in_and_out(bench)
    name = {"tiny": "1m", "usual": "10m", "large": "32m"}[bench.size]
    if bench.wants("*", input=f"english/{name}*"):
        with server(bench):
            trial, first = first_run(bench.once(), CORPUS + MODEL, english(bench, name))
            if bench.size == "usual" and bench.wants("*", input=MANY_FILES):
                yield from many_batches(bench, trial)
            yield from increment(bench, trial, name, first)
    if bench.wants("filter a crawl"):
        yield from crawl(bench.once())


def english(bench, name):
    return bench.plain(f"english/{name}.train.txt.zst")


def load(path):
    return concatenate(Input(path, ReadOptions(), ["id", "label", "text"]))


def megabytes(*paths):
    return f"{sum(path.stat().st_size for path in paths) / 2**20:,.3g} MB"


def start_up(bench):
    text, size = bench.plain("english/1m.test.txt.zst"), "5,000 lines"
    yield Row("--help", "command", "", bench.gramline("--help"))
    trial, whole = first_run(bench, CORPUS + MODEL, text)
    yield Row("run", "flow", size, whole)
    yield Row("run with nothing to do", "command", size, trial.command("run"))
    with server(bench):
        whole = first_run(bench, CORPUS + MODEL, text)[1]
    yield Row("run, with a server that is up", "flow", size, whole)
    yield Row("demo", "flow", "5 days", bench.gramline("demo", "demo", repeats=1))


def in_and_out(bench):
    """Files go into Parquet, and about half of their rows come out again in the same format."""
    scale = {"tiny": 0.01, "usual": 1, "large": 10}[bench.size]

    def scaled(table):
        return pa.concat_tables([table] * max(int(scale), 1))[: int(scale * len(table))]

    posts = load(bench.data / "documents/20news.train.jsonl.zst")
    matrix = np.random.default_rng(0).normal(size=(32, int(100_000 * scale)))
    lines = "read_csv('{}', delim = '\t', quote = '', header = false, names = ['text'])"
    # The rows, how DuckDB reads and writes their format, and which to export.
    files = {
        "posts.jsonl": (
            scaled(pa.concat_tables([posts] * 4)),
            "'{}'",
            "FORMAT json",
            "label < 'rec.s'",
        ),
        "english.txt": (
            scaled(load(bench.data / "english/10m.train.txt.zst")),
            lines,
            "FORMAT csv, DELIMITER '\t', QUOTE '', HEADER false",
            "strlen(text) % 2 = 0",
        ),
        "numbers.parquet": (
            pa.table({f"x{i}": column for i, column in enumerate(matrix)}),
            "'{}'",
            "FORMAT parquet",
            "x0 > 0",
        ),
    }
    settings = "".join(
        COPIED.format(name=file.split(".")[0], format=file.split(".")[1], where=where)
        for file, (*_, where) in files.items()
    )
    landing = bench.work / "files"
    for file, (table, *_) in files.items():
        write_rows(table.to_batches(), landing / file)
    with server(bench):
        trial, whole = first_run(bench, settings, *(landing / file for file in files))
    steps = json.loads(whole.result)

    def beside_duckdb(job, path, copy):
        timed = [step for step in steps if (step["step"], step["target"]) == (job, path.stem)]
        ours = Timing(sum(step["seconds"] for step in timed), None, runs=whole.runs)
        peer = bench.call(lambda: duckdb.execute(copy).fetchone()[0])
        rows, size = sum(step["rows"] for step in timed), f"{path.name}, {megabytes(path)}"
        return Row(
            f"{job} step",
            "flow",
            size,
            ours,
            f"{rows:,} rows",
            "DuckDB",
            peer,
            f"{peer.result:,} rows",
        )

    for file, (_, source, form, where) in files.items():
        path, stored, out = (
            landing / file,
            bench.work / "copy.parquet",
            bench.work / file,
        )
        yield beside_duckdb("ingest", path, f"COPY (FROM {source.format(path)}) TO '{stored}'")
        export = f"COPY (FROM '{stored}' WHERE {where}) TO '{out}' ({form})"
        yield beside_duckdb("export", path, export)
        if path.stem == "posts":
            query = f"SELECT id, label, text FROM corpora.posts WHERE {where}"
            ours = trial.command("sql", query, "--out", out)
            peer = bench.process(
                [sys.executable, "-c", f"import duckdb; duckdb.execute({export!r})"]
            )
            size = f"{file}, {megabytes(path)}"
            yield Row("export with sql --out", "command", size, ours, "", "DuckDB", peer)
        out.unlink()
    shutil.rmtree(trial.folder)


def increment(bench, trial, name, first_whole):
    first, size = trial.steps("ingest", "count"), english(bench, name).stat().st_size
    yield from watching(trial, f"english/{name}, first run")
    more = bench.plain(f"english/{name}.test.txt.zst").read_bytes()[: size // 100]
    (trial.folder / "landing/more.txt").write_bytes(more[: more.rindex(b"\n") + 1])
    whole = trial.run()
    label, steps = f"english/{name}", trial.slowest_steps()
    yield Row(
        "run with 1% more, with a server that is up",
        "flow",
        label,
        whole,
        steps,
        "the first run",
        first_whole,
    )
    ours = trial.steps("ingest", "count")
    share = f"{ours.seconds / first.seconds:.1%} of the first"
    yield Row("ingest and count 1% more", "flow", label, ours, share, "the first run", first)
    yield from watching(trial, f"english/{name}, 1% more")


def watching(trial, size):
    """The steps that make a run safe, as shares of all the last run's steps."""
    for step in ("monitor", "split"):
        share = f"{trial.seconds[step] / trial.seconds.total():.0%} of all steps"
        yield Row(f"{step} step", "flow", size, trial.steps(step), share)


def many_batches(bench, one):
    many = Trial(bench, "many", CORPUS + MODEL)
    lines = bench.plain("english/10m.train.txt.zst").read_bytes().splitlines(keepends=True)
    ends = np.linspace(0, len(lines), 2001).astype(int)
    for number in range(2000):
        stretch = lines[ends[number] : ends[number + 1]]
        (many.folder / f"landing/{number}.txt").write_bytes(b"".join(stretch))
    many.run()
    size = MANY_FILES
    for steps in (("ingest",), ("monitor",), ("count", "train")):
        job = f"{' and '.join(steps)} step{'s' * (len(steps) > 1)}"
        yield Row(job, "flow", size, many.steps(*steps), "", "one file", one.steps(*steps))
    yield Row("status", "command", size, many.command("status"))
    yield Row("run with nothing to do", "command", size, many.command("run"))
    shutil.rmtree(many.folder)


def crawl(bench):
    """Documents of ten lines each, scored under one model and kept below a perplexity of 200."""
    corpus, crawled = ("1m", "1m") if bench.size == "tiny" else ("10m", "32m")
    trial = first_run(bench, CORPUS + MODEL + CRAWL, english(bench, corpus))[0]
    lines = load(bench.data / f"english/{crawled}.train.txt.zst")["text"].combine_chunks()
    documents = pc.binary_join(lists_from(lines, np.arange(0, len(lines), 10)), "\n")
    table = pa.table({"id": pa.array(np.arange(len(documents))).cast("string"), "text": documents})
    copies = {"tiny": 1, "usual": 1, "large": 5}[bench.size]
    for half, rows in enumerate((table[: len(table) // 2], table[len(table) // 2 :])):
        write_rows(rows.to_batches() * copies, trial.folder / f"crawl/{half}.jsonl")

    def kept(folder):
        return f"{sum(path.read_bytes().count(10) for path in folder.iterdir()):,} kept"

    size = f"jsonl, {megabytes(*trial.folder.glob('crawl/*'))}"
    row = Row("filter a crawl", "flow", size, trial.run(), kept(trial.folder / "kept"))
    if (python := os.environ.get("DATATROVE_PYTHON")) and shutil.which("build_binary"):
        arpa, binary = bench.work / "lm.arpa", bench.work / "lm.binary"
        gramline.Project(trial.folder).load("lm").export("arpa", arpa)
        bench.process(["build_binary", arpa, binary], repeats=1)
        command = [python, "-c", FILTER, trial.folder / "crawl", binary, bench.work / "theirs"]
        row.peer, row.theirs = "datatrove, kenlm", bench.process(command, repeats=1)
        row.peer_quality = kept(bench.work / "theirs/kept")
    yield row
