"""N-gram models beside KenLM: training, scoring, completion and ARPA files."""

import os
import random
import re
import subprocess
import sys
import time
from pathlib import Path

import kenlm_peer
from harness import GRAMLINE, Row, Timing
from projects import flow_row

import gramline
import gramline.kenlm
from gramline.models.ngram.model import Ngram

CORPUS = {"tiny": "english/1m", "usual": "english/10m", "large": "english/32m"}
WHITESPACE = ("--tokenizer", "whitespace")
BOUNDED = "ngram train in 1 GB (peak without mapped files)"
KENLM_APPLY = """
import json, sys, kenlm
model = kenlm.Model(sys.argv[1])
with open(sys.argv[2]) as lines, open(sys.argv[3], "w") as out:
    for line in lines:
        out.write(json.dumps({"text": line[:-1], "log10_prob": model.score(line)}) + "\\n")
"""
READ_ARPA = """
import sys, pathlib
from gramline.models import saved
from gramline.models.ngram.model import Ngram
saved.save(Ngram.from_arpa(pathlib.Path(sys.argv[1])), pathlib.Path("read"))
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
    quality, peer, theirs, steps = _perplexity(model, lines), (), None, (None, None)
    if kenlm_peer.INSTALLED:
        steps = kenlm_peer.estimate(bench, train, "k"), kenlm_peer.build(bench, "k")
        theirs = kenlm_peer.load(bench, "k")
        peer = kenlm_peer.TRAINER, steps[0] + steps[1], _peer_perplexity(theirs, lines)
    yield Row(BOUNDED if large else "ngram train", "command", name, ours, quality, *peer)
    inside = bench.call(lambda: gramline.train("ngram", train, tokenizer="whitespace") and None)
    yield Row("ngram train", "python", name, inside, quality, *peer)
    yield from _scoring(bench, name, model, theirs, test, lines)
    yield flow_row(bench, "ngram", train, name, 'tokenizer = "whitespace"', *peer[:2])
    if large:
        yield _three_times_the_text(bench, train)
    elif bench.size == "usual":
        yield from _formats(bench, name, lines, *steps)
        yield from _pruning(bench, name, model, lines, train)
        yield from _completion(bench, name, model, lines)


def _perplexity(model, lines):
    return f"perplexity {model.evaluate(lines)['value'][1].as_py():.3f}"


def _peer_perplexity(model, lines):
    return f"perplexity {kenlm_peer.perplexity(model, lines):.3f}"


def _scoring(bench, name, model, theirs, test, lines):
    name, peer = f"{name} test", kenlm_peer.SCORER if theirs else ""
    batch = theirs and bench.call(lambda: list(map(theirs.score, lines)), 5)
    for job, threads in (("ngram apply", None), ("ngram apply, one thread", 1)):
        ours = bench.call(lambda threads=threads: model.apply(lines, threads=threads), 5)
        yield Row(job, "python", name, ours, "", peer, batch)
    yield Row(
        "ngram evaluate", "python", name, bench.call(lambda: model.evaluate(lines)), "", peer, batch
    )
    yield from _small_calls(bench, name, model, theirs, lines)
    if theirs:
        probing = gramline.load(bench.work / "k.bin")
        ours = bench.call(lambda: probing.apply(lines, threads=1), 5)
        yield Row("KenLM's probing file, apply, one thread", "python", name, ours, "", peer, batch)
    ours = bench.gramline("apply", "lm", test, "--out", "scores.jsonl")
    script = theirs and bench.process([sys.executable, "-c", KENLM_APPLY, "k.bin", test, "k.jsonl"])
    yield Row("ngram apply", "command", name, ours, "", peer, script)
    ours = bench.gramline("evaluate", "lm", test)
    query = theirs and bench.process(["sh", "-c", f"query -v summary k.bin < '{test}'"])
    yield Row("ngram evaluate", "command", name, ours, "", "query" if query else "", query)


def _small_calls(bench, name, model, theirs, lines):
    peer, some = kenlm_peer.SCORER if theirs else "", lines[:20_000]

    def row(job, calls, our_work, their_work):
        ours, peers = bench.call(our_work, 5), theirs and bench.call(their_work, 5)
        costs = [f"{t.seconds / calls * 1e6:.1f} µs a call" if t else "" for t in (ours, peers)]
        return Row(job, "python", name, ours, costs[0], peer, peers, costs[1])

    yield row(
        "ngram score, one sentence a call",
        len(some),
        lambda: list(map(model.score, some)),
        lambda: list(map(theirs.score, some)),
    )
    lists = _n_best_lists(lines)
    yield row(
        "ngram apply, one n-best list a call",
        len(lists),
        lambda: [model.apply(rows) for rows in lists],
        lambda: [list(map(theirs.score, rows)) for rows in lists],
    )
    sentences, stand_in = (
        [line.split() for line in some[:5000]],
        gramline.kenlm.Model(bench.work / "lm"),
    )
    yield row(
        "gramline.kenlm BaseScore, one word a call",
        sum(map(len, sentences)),
        lambda: _word_by_word(gramline.kenlm, stand_in, sentences),
        lambda: _word_by_word(sys.modules["kenlm"], theirs, sentences),
    )


def _n_best_lists(lines, lists=50, rows=74):
    """Each row is a sentence with one word replaced."""
    draw, words = random.Random(0), " ".join(lines[:1000]).split()

    def varied(line):
        tokens = line.split()[:25]
        tokens[draw.randrange(len(tokens))] = draw.choice(words)
        return " ".join(tokens)

    return [[varied(line) for _ in range(rows)] for line in lines[:lists]]


def _word_by_word(module, model, sentences):
    state, after = module.State(), module.State()
    for words in sentences:
        model.BeginSentenceWrite(state)
        for word in words:
            model.BaseScore(state, word, after)
            state, after = after, state


def _pruning(bench, name, model, lines, train):
    """Beside dropping the n-grams that were seen once, as `lmplz --prune 0 1` does."""
    by_counts = bench.call(
        lambda: gramline.train("ngram", train, tokenizer="whitespace", prune="0,1"), 1
    )
    size = int(by_counts.result.trie.levels[-1])
    gramline.prune(gramline.train("ngram", lines[:50]), max_words=9, max_ngrams=50)  # Compiles.
    ours = bench.call(lambda: gramline.prune(model, max_ngrams=size), 1)
    quality = [_perplexity(timing.result, lines) for timing in (ours, by_counts)]
    peer = "train --prune 0,1", by_counts, quality[1]
    yield Row(f"ngram prune to {size:,} n-grams", "python", name, ours, quality[0], *peer)


def _formats(bench, name, lines, estimating, building):
    gramline.train("ngram", lines[:50], quantize=8).export("arpa", bench.work / "lm.arpa")
    Ngram.from_arpa(bench.work / "lm.arpa")  # Compiles.
    ours = bench.gramline("export", "lm", "--format", "arpa", "--out", "lm.arpa", repeats=1)
    ours += bench.gramline(
        "train",
        "ngram",
        bench.plain(f"{name}.train.txt.zst"),
        *WHITESPACE,
        "--out",
        "lm",
        repeats=1,
    )
    peer = ("lmplz", estimating) if estimating else ()
    yield Row("ngram train and export ARPA", "command", name, ours, "", *peer)

    arpa = "k.arpa" if building else "lm.arpa"
    ours = bench.process([sys.executable, "-P", "-c", READ_ARPA, arpa], repeats=1)
    peer = ("build_binary", building) if building else ()
    yield Row("ngram read ARPA", "command", name, ours, "", *peer)

    arguments = "--use", "source=lm", "--quantize", 8, "--out", "q"
    ours = bench.gramline("train", "ngram", *arguments, repeats=1)
    size = sum(path.stat().st_size for path in (bench.work / "q").iterdir())
    quality = f"{size / 1e6:.1f} MB, {_perplexity(gramline.load(bench.work / 'q'), lines)}"
    row = Row("ngram compact form", "command", name, ours, quality)
    if building:
        flags = ["-q", 8, "-b", 8, "-a", 22, "-S", "1G", "trie"]
        row.peer = "build_binary trie -q 8 -b 8 -a 22"
        row.theirs = bench.process(["build_binary", *flags, arpa, "q.bin"], repeats=1)
        size, theirs = (bench.work / "q.bin").stat().st_size, kenlm_peer.load(bench, "q")
        row.peer_quality = f"{size / 1e6:.1f} MB, {_peer_perplexity(theirs, lines)}"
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
    match = re.search(r"RssAnon:\s*(\d+)", status.read_text()) if status.exists() else None
    return int(match[1]) << 10 if match else 0
