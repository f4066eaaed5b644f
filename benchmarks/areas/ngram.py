"""N-gram models beside KenLM: training, scoring, pruning, completion, and KenLM's files."""

import random
import sys
from dataclasses import replace
from functools import partial

import kenlm_peer
from harness import ONE_THREAD, Row
from projects import CORPUS as PROJECT
from projects import first_run, flow_row, server

import gramline
import gramline.kenlm

CORPUS = {"tiny": "english/1m", "usual": "english/10m", "large": "english/32m"}
WHITESPACE = ("--tokenizer", "whitespace")
BOUNDED = "ngram train in 1 GB"
BY_COUNTS, BY_ENTROPY = "ngram train --prune 0,1", "ngram train and prune"
QUICK_REPEATS = 5  # For both sides of a row that takes a fraction of a second.
KENLM_APPLY = """
import json, sys, kenlm
model = kenlm.Model(sys.argv[1])
with open(sys.argv[2]) as lines, open(sys.argv[3], "w") as out:
    for line in lines:
        out.write(json.dumps({"text": line[:-1], "log10_prob": model.score(line)}) + "\\n")
"""
SCORED_BY_KENLM = """
[models.lm]
kind = "ngram"
uses = { source = "../k.bin" }
score = "main"
"""


def run(bench):
    name = CORPUS[bench.size]
    train, test = (bench.plain(f"{name}.{side}.txt.zst") for side in ("train", "test"))
    lines = test.read_text("utf-8").splitlines()
    bench.gramline("train", "ngram", test, *WHITESPACE, "--out", "lm", repeats=1)  # Compiles.
    training = bench.gramline("train", "ngram", train, *WHITESPACE, "--out", "lm")
    model = gramline.load(bench.work / "lm")
    quality, peer, theirs = _perplexity(model, lines), (), None
    if kenlm_peer.INSTALLED:
        built, theirs = kenlm_peer.train(bench, train, "k"), kenlm_peer.load(bench, "k")
        peer = kenlm_peer.TRAINER, built, _peer_perplexity(theirs, lines)
    yield Row("ngram train", "command", name, training, quality, *peer)
    if bench.wants("ngram train", "python"):
        ours = bench.call(lambda: gramline.train("ngram", train, tokenizer="whitespace") and None)
        yield Row("ngram train", "python", name, ours, quality, *peer)
    if bench.wants("ngram run"):
        yield flow_row(bench, "ngram", train, name, "", *peer[:2])
    if bench.wants(job := "ngram run, with a server that is up"):
        with server(bench):
            row = flow_row(bench, "ngram", train, name, "", *peer[:2])
        yield replace(row, job=job)
    yield from _arpa(bench, name, lines, train, training)
    yield from _scoring(bench, f"{name}.test", model, theirs, test, lines)
    yield from _small_calls(bench, f"{name}.test", model, theirs, lines)
    if bench.wants(BY_COUNTS) or bench.wants(BY_ENTROPY):
        yield from _pruning(bench, name, lines, train, training)
    yield from _completion(bench, name, model, lines)
    if bench.size == "large" and bench.wants(BOUNDED, "command", name):
        yield Row(BOUNDED, "command", name, _within_1gb(bench, train), quality, *peer)
    if bench.size == "large" and bench.wants(BOUNDED, "command", label := "100M tokens"):
        yield Row(BOUNDED, "command", label, _within_1gb(bench, _three_times(bench, train)))


def _perplexity(model, lines):
    return f"perplexity {model.evaluate(lines)['value'][1].as_py():.3f}"


def _peer_perplexity(model, lines):
    return f"perplexity {kenlm_peer.perplexity(model, lines):.3f}"


def _scoring(bench, name, model, theirs, test, lines):
    """KenLM scores on one thread, so Gramline gets one too, or else KenLM gets two processes."""
    single, peer = bench.one_thread(), kenlm_peer.SCORER if theirs else ""
    shared = theirs and kenlm_peer.score_on_every_core(theirs, lines, QUICK_REPEATS)
    ours = bench.call(lambda: model.apply(lines), QUICK_REPEATS)
    yield Row("ngram apply", "python", name, ours, "", peer and f"{peer}, a process a core", shared)

    module = theirs and bench.call(lambda: list(map(theirs.score, lines)), QUICK_REPEATS)
    script = theirs and bench.process([sys.executable, "-c", KENLM_APPLY, "k.bin", test, "k.jsonl"])
    query = theirs and bench.process(["sh", "-c", f"query -v summary k.bin < '{test}'"])
    models = {"ngram": "lm"} | ({"KenLM's probing file,": "k.bin"} if theirs else {})
    for label, path in models.items():
        opened = gramline.load(bench.work / path)
        for verb, options, *program in (
            ("apply", ("--out", "scores.jsonl"), peer, script),
            ("evaluate", (), "query" if theirs else "", query),
        ):
            if bench.wants(job := f"{label} {verb}{ONE_THREAD}", "python"):
                ours = single.call(partial(getattr(opened, verb), lines), QUICK_REPEATS)
                yield Row(job, "python", name, ours, "", peer, module)
            if bench.wants(job, "command"):
                ours = single.gramline(verb, path, test, *options)
                yield Row(job, "command", name, ours, "", *program)
    if theirs and bench.wants(job := "KenLM's probing file, scoring in a run"):
        trial, whole = first_run(bench, PROJECT + SCORED_BY_KENLM, test)
        yield Row(job, "flow", name, whole, trial.slowest_steps(), peer + ONE_THREAD, script)


def _small_calls(bench, name, model, theirs, lines):
    peer, some = kenlm_peer.SCORER if theirs else "", lines[:20_000]

    def row(job, calls, our_work, their_work):
        ours = bench.one_thread().call(our_work, QUICK_REPEATS)
        peers = theirs and bench.call(their_work, QUICK_REPEATS)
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


def _pruning(bench, name, lines, train, training):
    """`lmplz --prune 0 1` drops the n-grams that were seen once, and so does `--prune 0,1`.

    `gramline prune` does other work: it ranks all n-grams of the whole model, and keeps as many.
    """
    job, whitespace, peer = BY_ENTROPY, {"tokenizer": "whitespace"}, ()
    if kenlm_peer.INSTALLED:
        built = kenlm_peer.train(bench, train, "small", flags=("--prune", 0, 1))
        their_quality = _peer_perplexity(kenlm_peer.load(bench, "small"), lines)
        peer = f"{kenlm_peer.TRAINER}, --prune 0 1", built, their_quality

    def described(folder):
        model = gramline.load(bench.work / folder)
        return int(model.trie.levels[-1]), _perplexity(model, lines)

    ours = bench.gramline("train", "ngram", train, *WHITESPACE, "--prune", "0,1", "--out", "counts")
    size, perplexity = described("counts")
    yield Row(BY_COUNTS, "command", name, ours, f"{size:,} n-grams, {perplexity}", *peer)
    ours = training + bench.gramline("prune", "lm", "--max-ngrams", size, "--out", "small")
    quality = "{:,} n-grams, {}".format(*described("small"))
    yield Row(job, "command", name, ours, quality, *peer)
    if bench.wants(job, "python"):
        ours = bench.call(
            lambda: gramline.prune(gramline.train("ngram", train, **whitespace), max_ngrams=size)
        )
        yield Row(job, "python", name, ours, quality, *peer)
    if bench.wants(job, "flow"):
        row = flow_row(bench, "ngram", train, name, f"max_ngrams = {size}", *peer[:2])
        yield replace(row, job=job)


def _arpa(bench, name, lines, train, training):
    """Both sides write an ARPA file, and both read KenLM's."""
    jobs = "ngram train and export ARPA", "ngram read ARPA", "ngram read ARPA, to the compact form"
    if not any(map(bench.wants, jobs)):
        return
    writing, reading, compacting = jobs
    ours = training + bench.gramline("export", "lm", "--format", "arpa", "--out", "k.arpa")
    peer = ("lmplz", kenlm_peer.estimate(bench, train, "k")) if kenlm_peer.INSTALLED else ()
    yield Row(writing, "command", name, ours, "", *peer)

    convert = "train", "ngram", "--use", "source=k.arpa"
    if bench.wants(reading):
        row = Row(reading, "command", name, bench.gramline(*convert, "--out", "read"))
        if peer:
            row.peer = "build_binary"
            row.theirs = bench.process(["build_binary", "k.arpa", "read.bin"])
        yield row
    if bench.wants(compacting):
        ours = bench.gramline(*convert, "--quantize", 8, "--out", "q")
        size = sum(path.stat().st_size for path in (bench.work / "q").iterdir())
        quality = f"{size / 1e6:.1f} MB, {_perplexity(gramline.load(bench.work / 'q'), lines)}"
        row = Row(compacting, "command", name, ours, quality)
        if peer:
            flags = ["-q", 8, "-b", 8, "-a", 22, "-S", "1G", "trie"]
            row.peer = "build_binary trie -q 8 -b 8 -a 22"
            row.theirs = bench.process(["build_binary", *flags, "k.arpa", "q.bin"])
            size, theirs = (bench.work / "q.bin").stat().st_size, kenlm_peer.load(bench, "q")
            row.peer_quality = f"{size / 1e6:.1f} MB, {_peer_perplexity(theirs, lines)}"
        yield row
    (bench.work / "k.arpa").unlink()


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


def _three_times(bench, train):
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
    return path


def _within_1gb(bench, path):
    return bench.gramline("train", "ngram", path, *WHITESPACE, "--memory", "1GB", "--out", "1gb")
