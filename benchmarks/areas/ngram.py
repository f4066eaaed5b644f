"""N-gram models beside KenLM: training, scoring, ARPA files, and the kinds built on them."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
import time
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
from harness import GRAMLINE, Row, Timing

import gramline
from gramline.models.selector.selection import select

CORPUS = {"tiny": "english/1m", "usual": "english/10m", "large": "english/32m"}
HAS_LMPLZ = bool(shutil.which("lmplz") and shutil.which("build_binary"))
HAS_KENLM = HAS_LMPLZ and importlib.util.find_spec("kenlm") is not None
WHITESPACE = ("--tokenizer", "whitespace")
BOUNDED = "ngram train in 1 GB (peak without mapped files)"
KENLM_APPLY = """
import json, sys, kenlm
model = kenlm.Model(sys.argv[1])
with open(sys.argv[2]) as lines, open(sys.argv[3], "w") as out:
    for line in lines:
        out.write(json.dumps({"text": line[:-1], "log10_prob": model.score(line)}) + "\\n")
"""


def run(bench):
    name = CORPUS[bench.size]
    train, test = (bench.plain(f"{name}.{side}.txt.zst") for side in ("train", "test"))
    lines = test.read_text("utf-8").splitlines()
    bench.gramline("train", "ngram", test, *WHITESPACE, "--out", "lm", repeats=1)  # Compiles.
    if large := bench.size == "large":
        ours = _within_1gb(bench, train)
    else:
        ours = bench.gramline("train", "ngram", train, *WHITESPACE, "--out", "lm", repeats=3)
    model = gramline.load(bench.work / "lm")
    quality = f"perplexity {_perplexity(model, lines):.3f}"
    estimating, building = _kenlm(bench, train, "k") if HAS_LMPLZ else (None, None)
    theirs = _open_kenlm(bench, "k.bin")
    yield Row(
        BOUNDED if large else "ngram train",
        "command",
        name,
        ours,
        quality,
        "lmplz, build_binary" if estimating else "",
        estimating and estimating + building,
        f"perplexity {_kenlm_perplexity(theirs, lines):.3f}" if theirs else "",
    )
    yield from _scoring(bench, name, model, theirs, test, lines)
    if large:
        yield _three_times_the_text(bench, train)
        return
    inside = bench.call(lambda: gramline.train("ngram", train, tokenizer="whitespace") and None, 1)
    yield Row("ngram train", "python", name, inside, quality)
    yield from _formats(bench, name, lines, estimating, building)
    yield from _completion(bench, name, model, lines)
    yield _chinese(bench)
    yield from _domains(bench)


def _perplexity(model, lines):
    return model.evaluate(lines)["value"][1].as_py()


def _kenlm(bench, text, stem):
    """lmplz's timing, whose result is the seconds that it spent writing, and build_binary's."""
    arpa = bench.work / f"{stem}.arpa"
    command = ["lmplz", "-o", "5", "-S", "1G", "-T", bench.work, "--text", text, "--arpa", arpa]
    before, start, writing = os.times(), time.perf_counter(), 0.0
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        for line in process.stderr:
            if b"Writing ARPA model" in line:
                writing = time.perf_counter()
    end, cpu = time.perf_counter(), sum(os.times()[2:4]) - sum(before[2:4])
    building = bench.process(["build_binary", arpa, f"{stem}.bin"], repeats=1)
    return Timing(end - start, cpu, None, end - writing), building


def _open_kenlm(bench, name):
    if not HAS_KENLM:
        return None
    import kenlm

    return kenlm.Model(str(bench.work / name))


def _kenlm_perplexity(model, lines):
    return 10 ** (-sum(map(model.score, lines)) / sum(len(line.split()) + 1 for line in lines))


def _scoring(bench, name, model, theirs, test, lines):
    name, peer = f"{name} test", "kenlm module" if theirs else ""
    batch = theirs and bench.call(lambda: list(map(theirs.score, lines)), 5)
    for job, threads in (("ngram apply", None), ("ngram apply, one thread", 1)):
        ours = bench.call(lambda threads=threads: model.apply(lines, threads=threads), 5)
        yield Row(job, "python", name, ours, "", peer, batch)
    yield Row(
        "ngram evaluate", "python", name, bench.call(lambda: model.evaluate(lines)), "", peer, batch
    )
    some = lines[:2000]
    ours = bench.call(lambda: list(map(model.score, some)))
    single = theirs and bench.call(lambda: list(map(theirs.score, some)))
    costs = [own and f"{own.seconds / len(some) * 1e6:.1f} µs a call" for own in (ours, single)]
    yield Row(
        "ngram score, one sentence a call",
        "python",
        name,
        ours,
        costs[0],
        peer,
        single,
        costs[1] or "",
    )
    ours = bench.gramline("apply", "lm", test, "--out", "scores.jsonl")
    script = theirs and bench.process([sys.executable, "-c", KENLM_APPLY, "k.bin", test, "k.jsonl"])
    yield Row("ngram apply", "command", name, ours, "", peer, script)
    ours = bench.gramline("evaluate", "lm", test)
    query = theirs and bench.process(["sh", "-c", f"query -v summary k.bin < '{test}'"])
    yield Row("ngram evaluate", "command", name, ours, "", "query" if query else "", query)


def _formats(bench, name, lines, estimating, building):
    from gramline.models.ngram.arpa.reader import read_arpa

    gramline.train("ngram", lines[:50], quantize=8).export("arpa", bench.work / "lm.arpa")
    read_arpa(bench.work / "lm.arpa")  # Compiles.
    ours = bench.gramline("export", "lm", "--format", "arpa", "--out", "lm.arpa", repeats=1)
    writing = estimating and Timing(estimating.result, estimating.result)
    yield Row(
        "ngram write ARPA",
        "command",
        name,
        ours,
        "",
        "lmplz's last step" if writing else "",
        writing,
    )
    arpa = bench.work / ("k.arpa" if building else "lm.arpa")
    script = (
        "import sys, pathlib, gramline.models.ngram.arpa.reader as r, gramline.models.saved as s;"
    )
    script += "s.save(r.read_arpa(pathlib.Path(sys.argv[1])), pathlib.Path('read'))"
    ours = bench.process([sys.executable, "-P", "-c", script, arpa], repeats=1)
    yield Row(
        "ngram read ARPA", "command", name, ours, "", "build_binary" if building else "", building
    )
    ours = bench.gramline(
        "train", "ngram", "--use", "source=lm", "--quantize", 8, "--out", "q", repeats=1
    )
    size = sum(path.stat().st_size for path in (bench.work / "q").iterdir())
    quality = (
        f"{size / 1e6:.1f} MB, perplexity {_perplexity(gramline.load(bench.work / 'q'), lines):.3f}"
    )
    row = Row("ngram compact form", "command", name, ours, quality)
    if HAS_KENLM:
        row.peer = "build_binary trie -q 8 -b 8 -a 22"
        flags = ["-q", 8, "-b", 8, "-a", 22, "-S", "1G", "trie"]
        row.theirs = bench.process(["build_binary", *flags, arpa, "q.bin"], repeats=1)
        size, found = (
            (bench.work / "q.bin").stat().st_size,
            _kenlm_perplexity(_open_kenlm(bench, "q.bin"), lines),
        )
        row.peer_quality = f"{size / 1e6:.1f} MB, perplexity {found:.3f}"
    yield row


def _completion(bench, name, model, lines):
    typed = [line[: len(line) // 2] for line in lines[:1000]]
    ours = bench.call(lambda: [model.complete(text) for text in typed])
    yield Row(
        "ngram complete", "python", name, ours, f"{ours.seconds / len(typed) * 1e6:.0f} µs a call"
    )
    ours = bench.call(lambda: gramline.Model(model.suggesting(5)).evaluate(lines[:2000]))
    top_1, top_5, saved = ours.result["value"].to_pylist()[-3:]
    quality = f"top 1 {top_1:.3f}, top 5 {top_5:.3f}, keystrokes saved {saved:.3f}"
    yield Row("ngram evaluate autocomplete", "python", f"{name}, 2,000 rows", ours, quality)


def _chinese(bench):
    name = "chinese/peoples-daily"
    train, test = (bench.plain(f"{name}.{side}.txt.zst") for side in ("train", "test"))
    ours = bench.gramline("train", "ngram", train, *WHITESPACE, "--out", "zh")
    lines = [line for line in test.read_text("utf-8").splitlines() if line.strip()]
    quality = f"perplexity {_perplexity(gramline.load(bench.work / 'zh'), lines):.3f}"
    row = Row("ngram train", "command", name, ours, quality)
    if HAS_KENLM:
        estimating, building = _kenlm(bench, train, "zh")
        row.peer, row.theirs = "lmplz, build_binary", estimating + building
        row.peer_quality = (
            f"perplexity {_kenlm_perplexity(_open_kenlm(bench, 'zh.bin'), lines):.3f}"
        )
    return row


def _domains(bench):
    """Parliament and image captions: mixed, and the first picked out of general English."""

    def sources(name, count):
        with bench.plain(name).open(encoding="utf-8") as file:
            return list(
                dict.fromkeys(line.split("\t")[0].lower() for line in islice(file, 1, count))
            )

    debates = (
        np.random.default_rng(0)
        .permutation(sources("bitext/hansards-100k.tsv.zst", 40_000))
        .tolist()
    )
    captions = sources("bitext/multi30k-en-de.train.tsv.zst", 29_000)
    parts = {
        name: gramline.train("ngram", own[2000:]) for name, own in (("a", debates), ("b", captions))
    }
    dev, test = debates[:1000] + captions[:1000], debates[1000:2000] + captions[1000:2000]
    ours = bench.call(lambda: gramline.train("mixture", dev, uses=parts))
    bits = [own.evaluate(test)["value"][0].as_py() for own in (ours.result, *parts.values())]
    quality = f"{bits[0]:.3f} bits a byte; best part {min(bits[1:]):.3f}"
    yield Row("mixture train", "python", "hansards and multi30k", ours, quality)
    yield Row(
        "mixture apply",
        "python",
        "hansards and multi30k",
        bench.call(lambda: ours.result.apply(debates)),
    )

    pool = [
        *bench.plain("english/1m.train.txt.zst").read_text("utf-8").splitlines(),
        *debates[7000:12000],
    ]
    (bench.work / "pool.txt").write_text("\n".join(pool), "utf-8")
    ours = bench.call(
        lambda: gramline.train("selector", debates[2000:7000], general=bench.work / "pool.txt")
    )
    name = "hansards in english/1m"
    yield Row("selector train", "python", name, ours)
    picking = bench.call(
        lambda: pa.Table.from_batches(select(ours.result.stream(pool), tokens=100_000))
    )
    shuffled = ours.result.apply(np.random.default_rng(0).permutation(pool).tolist())
    drawn = shuffled[: np.searchsorted(np.cumsum(shuffled["tokens"]), 100_000)]
    bits = [
        gramline.train("ngram", own).evaluate(debates[:2000])["value"][0].as_py()
        for own in (picking.result, drawn)
    ]
    quality = f"{bits[0]:.3f} bits a byte; random sample {bits[1]:.3f}"
    yield Row("selector select", "python", name, picking, quality)


def _three_times_the_text(bench, train):
    """Copies with their letters rotated share almost no n-gram, so the model grows in full."""
    letters, path = bytes(range(ord("a"), ord("z") + 1)), bench.work / "100m.txt"
    with path.open("wb") as file:
        for turn, size in enumerate((-1, -1, -1, 20 << 20)):
            with train.open("rb") as source:
                file.write(
                    source.read(size).translate(
                        bytes.maketrans(letters, letters[turn:] + letters[:turn])
                    )
                )
    return Row(BOUNDED, "command", "100M tokens", _within_1gb(bench, path))


def _within_1gb(bench, path):
    command = [*GRAMLINE, "train", "ngram", path, *WHITESPACE, "--memory", "1GB", "--out", "lm"]
    before, start, peak = os.times(), time.perf_counter(), 0
    with subprocess.Popen(command, cwd=bench.work) as process:
        while process.poll() is None:
            peak = max(peak, _private_bytes(process.pid))
            time.sleep(0.05)
    if process.returncode:
        raise RuntimeError(f"Training on {path} failed.")
    return Timing(time.perf_counter() - start, sum(os.times()[2:4]) - sum(before[2:4]), peak)


def _private_bytes(pid):
    status = Path(f"/proc/{pid}/status")
    found = re.search(r"RssAnon:\s*(\d+)", status.read_text()) if status.exists() else None
    return int(found[1]) << 10 if found else 0
