"""The cleaners beside datatrove and trafilatura, each on one thread.

datatrove needs other versions of some libraries, so DATATROVE_PYTHON names a Python that has it,
with spacy, trafilatura, warcio, faust-cchardet, python-magic, orjson, py3langid and `xxhash<4`.
Run as a script, this file prints the weights of `cleaning/html/cleaner.py`. They are fitted on the
even-numbered pages, and only the others are measured. The large size is the same text ten
times, and has no peer, which would take twenty minutes.
"""

import gzip
import json
import os
import re
import sys
import textwrap
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa

import gramline
from gramline.cleaning.html.lines import features, visible_lines
from gramline.cleaning.html.tree import parse
from gramline.models.common.languages import known_languages

PEER_PYTHON = os.environ.get("DATATROVE_PYTHON")
TIMED = """
timings = []
for _ in range(int(sys.argv[2])):
    start, cpu = time.perf_counter(), time.process_time()
    result = work()
    timings.append([time.perf_counter() - start, time.process_time() - cpu])
print(json.dumps([*min(timings), result]))
"""
FILTERS = """
import json, sys, time
from datatrove.data import Document
from datatrove.pipeline.filters import *
filters = [GopherRepetitionFilter(), GopherQualityFilter(),
           C4QualityFilter(filter_no_terminal_punct=False), FineWebQualityFilter()]
"""
RULES = """
def kept(text):
    document = Document(text, "")
    return all(rules.filter(document) is True for rules in filters)
texts = json.load(open(sys.argv[1]))
kept(texts[0])
def work():
    return list(map(kept, texts))
"""
TRAFILATURA = """
import json, sys, time, trafilatura
pages = json.load(open(sys.argv[1]))
options = {"favor_precision": True, "include_comments": False}
trafilatura.extract(pages[0], **options)
def work():
    return [trafilatura.extract(page, **options) or "" for page in pages]
"""
# FineWeb's pipeline, less its URL filter, and with py3langid for fastText: both need a download.
PIPELINE = """
import py3langid
from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.dedup.minhash import *
from datatrove.pipeline.extractors import Trafilatura
from datatrove.pipeline.formatters import PIIFormatter
from datatrove.pipeline.readers import JsonlReader, WarcReader
from datatrove.pipeline.writers import JsonlWriter
def stage(*steps, tasks=1):
    LocalPipelineExecutor(list(steps), tasks=tasks, workers=1).run()
english = LambdaFilter(lambda document: py3langid.classify(document.text[:1500])[0] == "en")
stage(WarcReader("crawl"), Trafilatura(favour_precision=True, timeout=10), english, *filters,
      JsonlWriter("filtered"))
stage(JsonlReader("filtered"), MinhashDedupSignature("signatures"))
stage(MinhashDedupBuckets("signatures", "buckets"), tasks=MinhashConfig().num_buckets)
stage(MinhashDedupCluster("buckets", "removed"))
stage(JsonlReader("filtered"), MinhashDedupFilter("removed"), PIIFormatter(), JsonlWriter("shards"))
"""
CRAWL = ["html", '{ kind = "language", keep = ["en"] }', "fineweb", "mask"]
PROJECT = """
[corpora.pages]
paths = "landing"
clean = ["html", { kind = "language", keep = ["en"] }, "fineweb", "mask"]
dedup = "near"
[exports.shards]
corpus = "pages"
to = "out"
format = "jsonl.gz"
"""
# As identifiers are usually scored, since these differ more by country than by text.
ALIKE = {"bs": "hr", "sr": "hr", "ms": "id"}
CRAWL_JOB = "clean a crawl, one thread"


def load(data: Path, name: str) -> list[dict]:
    with pa.input_stream(data / f"web/{name}.jsonl.zst") as file:
        return [json.loads(line) for line in file.read().splitlines()]


def words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def word_f1(texts: list[str], pages: list[dict]) -> str:
    scores = []
    for text, page in zip(texts, pages, strict=True):
        found, gold = Counter(words(text)), Counter(words(page["gold"]))
        size = found.total() + gold.total()
        scores.append(2 * (found & gold).total() / size if size else 1)
    return f"word F1 {np.mean(scores):.3f}"


def write_warc(path: Path, pages: list[dict]) -> None:
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        for number, page in enumerate(pages):
            http = b"HTTP/1.1 200 OK\r\nContent-Type: text/html; charset=utf-8\r\n\r\n"
            http += page["html"].encode()
            url = page["url"] or f"https://example.org/{number}"
            head = (
                f"WARC/1.0\r\nWARC-Type: response\r\nWARC-Record-ID: <urn:page:{number}>\r\n"
                f"WARC-Date: 2025-01-01T00:00:00Z\r\nWARC-Target-URI: {url}\r\n"
                "WARC-Identified-Payload-Type: text/html\r\n"
                "Content-Type: application/http; msgtype=response\r\n"
                f"Content-Length: {len(http)}\r\n\r\n"
            )
            file.write(gzip.compress(head.encode() + http + b"\r\n\r\n", 1))


def sized(bench, rows):
    return {"tiny": rows[::25], "usual": rows, "large": rows * 10}[bench.size]


def run(bench):
    """Each side is warmed up on a few rows. The whole crawl runs once: its peer takes minutes."""
    bench = bench.one_thread()
    peer_python = PEER_PYTHON if bench.size != "large" else None
    pages = load(bench.data, "pages")
    yield from each_cleaner(bench, peer_python, pages)
    if bench.wants(CRAWL_JOB):
        yield from crawl(bench.once(), peer_python, pages)


def each_cleaner(bench, peer_python, every_page):
    from harness import ONE_THREAD, Row, Timing

    def clean(cleaner, **columns):
        table = pa.table(columns)
        table = table.append_column("n", pa.array(np.arange(len(table))))
        gramline.clean(table[:20], [cleaner])
        return bench.call(lambda: gramline.clean(table, [cleaner]))

    def peer(script, texts):
        (bench.work / "texts.json").write_text(json.dumps(texts))
        command = [peer_python, "-c", script + TIMED, "texts.json", bench.repeats]
        seconds, cpu_seconds, result = json.loads(bench.process(command, repeats=1).result)
        return Timing(seconds, cpu_seconds, result=result, runs=bench.repeats)

    documents = [row["text"] for row in sized(bench, load(bench.data, "documents"))]
    label, ours = f"web/documents, {len(documents):,}", clean("fineweb", text=documents)
    row = Row(f"clean fineweb{ONE_THREAD}", "python", label, ours)
    row.quality = f"keeps {len(row.ours.result) / len(documents):.1%}"
    if peer_python:
        row.peer, row.theirs = "datatrove", peer(FILTERS + RULES, documents)
        kept = np.isin(np.arange(len(documents)), row.ours.result["n"])
        row.quality += f", same verdict on {np.mean(kept == row.theirs.result):.1%}"
        row.peer_quality = f"keeps {np.mean(row.theirs.result):.1%}"
    yield row

    pages = sized(bench, every_page[1::2])
    html = [page["html"] for page in pages]
    ours = clean("html", html=html)
    found = dict(zip(ours.result["n"].to_pylist(), ours.result["text"].to_pylist(), strict=True))
    quality = word_f1([found.get(n, "") for n in range(len(pages))], pages)
    label = f"web/pages, {len(pages):,} held out"
    row = Row(f"clean html{ONE_THREAD}", "python", label, ours, quality)
    if peer_python:
        row.peer, row.theirs = "trafilatura", peer(TRAFILATURA, html)
        row.peer_quality = word_f1(row.theirs.result, pages)
    yield row

    sentences = [row for row in load(bench.data, "languages") if row["lang"] in known_languages()]
    sentences = sized(bench, sentences)
    ours = clean("language", text=[row["text"] for row in sentences])
    pairs = list(
        zip(ours.result["language"].to_pylist(), (s["lang"] for s in sentences), strict=True)
    )
    right = np.mean([ALIKE.get(found, found) == ALIKE.get(gold, gold) for found, gold in pairs])
    exact = np.mean([found == gold for found, gold in pairs])
    quality = f"accuracy {right:.3f}; {exact:.3f} with bs, hr, sr, id and ms apart"
    yield Row(
        f"clean language{ONE_THREAD}", "python", f"web/languages, {len(sentences):,}", ours, quality
    )

    changes = [str.upper, lambda s: re.sub(r"[^\w\s]", "", s), lambda s: textwrap.fill(s, 40)]
    planted = [
        f"{documents[n % len(documents)]} {changes[n % len(changes)](item['question'])}"
        for n, item in enumerate(sized(bench, load(bench.data, "gsm8k")))
    ]
    innocent = documents + [page["gold"] for page in sized(bench, every_page)]
    against = {"against": str(bench.data / "web/gsm8k.jsonl.zst"), "column": "question"}
    ours = clean({"kind": "decontaminate", **against}, text=planted + innocent)
    missed = int((ours.result["n"].to_numpy() < len(planted)).sum())
    wronged = len(innocent) - (len(ours.result) - missed)
    quality = f"finds {1 - missed / len(planted):.1%}, drops {wronged} clean pages"
    yield Row(
        f"clean decontaminate{ONE_THREAD}",
        "python",
        f"web/gsm8k, {len(planted):,} planted",
        ours,
        quality,
    )


def crawl(bench, peer_python, pages):
    """From WARC to deduplicated text in all three ways, and then with 1% more pages."""
    from harness import Row
    from projects import first_run, server

    def marked(chosen, start):
        """Each page gets its own comment, or a project would take a copy for a redelivery."""
        return [p | {"html": f"{p['html']}<!-- {n} -->"} for n, p in enumerate(chosen, start)]

    def kept_in(path):
        lines = gzip.decompress((bench.work / path).read_bytes()).splitlines()
        return f"keeps {len(lines):,} pages"

    few, path = bench.work / "few.warc.gz", bench.work / "crawl/pages.warc.gz"
    write_warc(few, pages[:20])
    pages = marked(sized(bench, pages), 0)
    write_warc(path, pages)
    label, peer = f"web/pages as WARC, {len(pages):,}", ()
    if peer_python:
        theirs = bench.process([peer_python, "-c", FILTERS + PIPELINE])
        peer = "datatrove", theirs, kept_in("shards/00000.jsonl.gz")

    options = [f"--with={cleaner}" for cleaner in CRAWL] + ["--dedup=near", "--out=kept.jsonl.gz"]
    bench.gramline("clean", few, *options)
    ours = bench.gramline("clean", path, *options)
    yield Row(CRAWL_JOB, "command", label, ours, kept_in("kept.jsonl.gz"), *peer)
    if bench.wants(CRAWL_JOB, "python"):
        cleaners = ["html", {"kind": "language", "keep": ["en"]}, "fineweb", "mask"]
        gramline.clean(few, cleaners, dedup="near")
        ours = bench.call(lambda: gramline.clean(path, cleaners, dedup="near"))
        yield Row(CRAWL_JOB, "python", label, ours, f"keeps {len(ours.result):,} pages", *peer)
    if bench.wants(CRAWL_JOB, "flow"):
        first_run(bench, PROJECT, few)
        trial, whole = first_run(bench, PROJECT, path)
        kept = json.loads((trial.folder / "out.manifest.json").read_text())["rows"]
        yield Row(CRAWL_JOB, "flow", label, whole, f"keeps {kept:,} pages", *peer)
        first = trial.steps("clean")
        write_warc(trial.folder / "landing/more.warc.gz", marked(pages[::100], len(pages)))
        with server(bench):  # Its start would take longer than the step.
            trial.run()
        ours = trial.steps("clean")
        share = f"{ours.seconds / first.seconds:.1%} of the first"
        yield Row("clean step, 1% more", "flow", label, ours, share, "the first run", first)


def is_gold(texts: list[str], gold: str) -> np.ndarray:
    """Which of a page's lines are in its gold text."""
    gold_words = words(gold)
    joined = f" {' '.join(gold_words)} "
    trigrams = set(zip(gold_words, gold_words[1:], gold_words[2:], strict=False))
    lines = list(map(words, texts))
    found = np.zeros(len(lines), bool)
    for n, line in enumerate(lines):
        if len(line) >= 4:
            found[n] = (
                np.mean([tuple(line[i : i + 3]) in trigrams for i in range(len(line) - 2)]) > 0.5
            )
    long, seen = found.copy(), Counter()
    for n, line in enumerate(lines):
        phrase = f" {' '.join(line)} "
        if 0 < len(line) < 4:  # A short line may be in the gold text by chance.
            found[n] = phrase in joined and long[max(n - 4, 0) : n + 5].any()
        seen[phrase] += found[n]
        found[n] &= seen[phrase] <= max(joined.count(phrase[1:-1]), 1)
    return found


def fit_html(data: Path) -> None:
    from sklearn.linear_model import LogisticRegression

    pages = [page for page in load(data, "pages")[::2] if words(page["gold"])]
    tree, runs = parse([page["html"] for page in pages])
    visible = visible_lines(tree, runs, len(pages))
    found, frame = features(tree, visible)
    labels, weights = [], []
    for number, page in enumerate(pages):
        texts = visible.lines.texts.filter(visible.lines.rows == number).to_pylist()
        labels.extend(is_gold(texts, page["gold"]))
        # A line weighs about as much as it can change its page's F1.
        size = len(words(page["gold"])) + 150
        weights.extend(min((len(words(text)) + 2) / size, 0.3) for text in texts)
    weights = np.array(weights) * ~frame
    model = LogisticRegression(C=0.01, solver="newton-cholesky")
    model.fit(np.column_stack(list(found.values())), labels, weights / weights.mean())
    print(f"BIAS = {model.intercept_[0]:.2f}")
    print("WEIGHTS =", dict(zip(found, model.coef_[0].round(2).tolist(), strict=True)))


if __name__ == "__main__":
    fit_html(Path(sys.argv[1]))
