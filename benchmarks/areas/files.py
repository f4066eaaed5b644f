"""Reading and writing files beside DuckDB, and near-duplicate removal beside datatrove.

datatrove runs under DATATROVE_PYTHON, an interpreter with datatrove, orjson, regex, spacy,
tokenizers and xxhash<4.
"""

import gzip
import json
import os
from itertools import cycle, islice

import duckdb
import numpy as np
import pyarrow as pa
from fastwarc.warc import ArchiveIterator
from harness import ONE_THREAD, Row
from projects import first_run

from gramline.storage.readers import Input, ReadOptions
from gramline.storage.schemas import concatenate
from gramline.storage.writers import write_rows

RECORD = (
    "WARC/1.0\r\nWARC-Type: response\r\nWARC-Target-URI: {url}\r\n"
    "Content-Type: application/http; msgtype=response\r\nContent-Length: {size}\r\n\r\n"
)
RESPONSE = "HTTP/1.1 200 OK\r\nContent-Type: text/html; charset=utf-8\r\n\r\n"
PAGES_IN_BATCH = 40  # About the 4 MB that Gramline takes at once.
NEAR = """
[corpora.main]
paths = "landing"
dedup = "near"
[exports.clean]
corpus = "main"
to = "kept"
format = "jsonl"
"""
DATATROVE = """
import shutil, sys
from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.dedup import minhash as m
from datatrove.pipeline.readers import JsonlReader
from datatrove.pipeline.writers import JsonlWriter

source, out = sys.argv[1:]
shutil.rmtree(out, ignore_errors=True)  # Or it would skip the stages of an earlier run.
kept = JsonlWriter(f"{out}/kept", compression=None)
stages = [
    ([JsonlReader(source), m.MinhashDedupSignature(f"{out}/signatures")], 2),
    ([m.MinhashDedupBuckets(f"{out}/signatures", f"{out}/pairs")], 14),
    ([m.MinhashDedupCluster(f"{out}/pairs", f"{out}/removed")], 1),
    ([JsonlReader(source), m.MinhashDedupFilter(f"{out}/removed"), kept], 2),
]
for number, (steps, tasks) in enumerate(stages):
    LocalPipelineExecutor(steps, tasks, 2, f"{out}/log{number}", start_method="fork").run()
"""


def run(bench):
    if bench.wants("copy to Parquet"):
        yield from copies(bench)
    if bench.wants("read a crawl*"):
        yield from crawl(bench)
    if bench.wants("near-duplicate removal"):
        yield from near_duplicates(bench)


def load(path):
    return concatenate(Input(path, ReadOptions(), ["id", "label", "text", "source", "target"]))


def copies(bench):
    scale = {"tiny": 0.01, "usual": 1, "large": 10}[bench.size]

    def repeated(table):
        return pa.concat_tables([table] * max(int(scale), 1))[: int(scale * len(table))]

    news = repeated(load(bench.data / "documents/20news.train.jsonl.zst"))
    matrix = np.random.default_rng(0).normal(size=(12, int(100_000 * scale)))
    unquoted = "read_csv('{}', delim = '\t', quote = '')"
    files = {
        "news.jsonl": (news, "'{}'"),
        "news.jsonl.zst": (news, "'{}'"),
        "news.csv": (news, "'{}'"),
        "tatoeba.tsv": (repeated(load(bench.data / "bitext/tatoeba-en-fr.tsv.zst")), unquoted),
        "english.txt": (repeated(load(bench.data / "english/1m.train.txt.zst")), unquoted),
        "numbers.csv": (pa.table({f"x{i}": column for i, column in enumerate(matrix)}), "'{}'"),
    }
    for name, (table, source) in files.items():
        path, target = bench.work / name, bench.work / "copy.parquet"
        writing = bench.call(lambda table=table, path=path: write_rows(table.to_batches(), path))
        size = f"{name}, {path.stat().st_size / 2**20:,.3g} MB"
        if name in ("news.jsonl", "news.csv"):
            relation, other = duckdb.from_arrow(table), bench.work / f"duck-{name}"
            copy = f"COPY t TO '{other}'"
            peer = bench.call(lambda relation=relation, copy=copy: relation.query("t", copy))
            yield Row("write rows", "python", size, writing, peer="DuckDB", theirs=peer)

        def ours(path=path, target=target):
            path.touch()  # So that nothing is remembered from the last repeat.
            return write_rows(Input(path, ReadOptions(), ["id", "label", "text"]), target)

        copy = f"COPY (FROM {source.format(path)}) TO '{target}'"
        timing, peer = bench.call(ours), bench.call(lambda copy=copy: duckdb.sql(copy))
        yield Row(
            "copy to Parquet", "python", size, timing, f"{timing.result:,} rows", "DuckDB", peer
        )
        path.unlink()


def crawl(bench):
    """Real pages in a WARC file, as crawls store them. Both sides make the same Arrow rows."""
    rows = {"tiny": 15, "usual": 1488, "large": 14_880}[bench.size]
    pages = load(bench.data / "web/pages.jsonl.zst").select(["url", "html"]).to_pylist()
    path = bench.work / "pages.warc.gz"
    with path.open("wb") as file:
        for page in islice(cycle(pages), rows):
            content = (RESPONSE + page["html"]).encode()
            head = RECORD.format(url=page["url"], size=len(content)).encode()
            file.write(gzip.compress(head + content + b"\r\n\r\n", 3))

    def theirs():
        with path.open("rb") as file:
            records = (
                {
                    "url": record.headers["WARC-Target-URI"],
                    "date": record.headers.get("WARC-Date"),
                    "html": record.reader.read().decode(record.http_charset),
                }
                for record in ArchiveIterator(file)
            )
            batches = iter(lambda: list(islice(records, PAGES_IN_BATCH)), [])
            return sum(len(pa.RecordBatch.from_pylist(batch)) for batch in batches)

    timing = bench.one_thread().call(lambda: sum(map(len, Input(path, ReadOptions(), ["html"]))))
    size = f"pages.warc.gz, {path.stat().st_size / 2**20:,.3g} MB"
    quality = f"{timing.result:,} rows"
    job = f"read a crawl{ONE_THREAD}"
    yield Row(job, "python", size, timing, quality, "FastWARC into Arrow", bench.call(theirs))


def planted(bench):
    """Real posts, and a copy of each long one: near, with 1 word in 55 changed, or far, 1 in 10."""
    rows = {"tiny": 100, "usual": 1100, "large": 11_000}[bench.size]
    texts = load(bench.data / "documents/20news.train.jsonl.zst")["text"].to_pylist()[:rows]
    random, copied = np.random.default_rng(0), []
    for number, text in enumerate(texts):
        if len(words := text.split()) >= 220:
            kind, step = ("near", 55) if number % 2 else ("far", 10)
            for at in range(step // 2, len(words) - step // 2, step):
                words[at] = "".join(random.choice(list("bcdfghjklm"), 6))
            copied.append({"id": f"{kind} {number}", "text": " ".join(words)})
    return [{"id": f"post {number}", "text": text} for number, text in enumerate(texts)] + copied


def near_duplicates(bench):
    rows, landing = planted(bench), bench.work / "posts"
    for part in range(2):
        write_rows([pa.RecordBatch.from_pylist(rows[part::2])], landing / f"{part}.jsonl")

    def quality(folder):
        kept = {json.loads(line)["id"] for path in folder.iterdir() for line in path.open()}
        shares = []
        for kind in ("near", "far"):
            ids = [row["id"] for row in rows if row["id"].startswith(kind)]
            shares.append(np.mean([not {key, key.replace(kind, "post")} <= kept for key in ids]))
        return "recall {:.3f}, far copies dropped {:.3f}".format(*shares)

    trial, timing = first_run(bench, NEAR, *sorted(landing.iterdir()))
    size = f"20news, {len(rows):,} rows"
    row = Row("near-duplicate removal", "flow", size, timing, quality(trial.folder / "kept"))
    if python := os.environ.get("DATATROVE_PYTHON"):
        command = [python, "-c", DATATROVE, landing, bench.work / "theirs"]
        row.peer, row.theirs = "datatrove", bench.process(command)
        row.peer_quality = quality(bench.work / "theirs/kept")
    yield row
