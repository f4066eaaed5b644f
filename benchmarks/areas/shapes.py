"""The n-gram model on shapes of input that nothing was tuned on, with the default tokeniser.

KenLM gets the same tokens in one file, and is not charged for making it. A tenth of each input is
held out to be scored. The Russian text is from Debian's fortunes-ru.
"""

from functools import partial
from itertools import pairwise
from pathlib import Path

import kenlm_peer
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from harness import ONE_THREAD, Row
from verbs import write_lines

import gramline
from gramline.core.arrays import lists_from
from gramline.storage.readers import Input, ReadOptions
from gramline.storage.schemas import concatenate
from gramline.storage.writers import write_rows

RUSSIAN = Path("/usr/share/games/fortunes/ru")
APPLY = f"ngram apply{ONE_THREAD}"


def texts_of(path):
    return concatenate(Input(path, ReadOptions(), ["text"]))["text"].combine_chunks()


def joined(items, size, between):
    return pc.binary_join(lists_from(items, np.arange(0, len(items) + 1, size)), between)


def shapes(bench):
    """Each shape's name, its rows, and how many files they come in."""
    posts = texts_of(bench.data / "documents/20news.train.jsonl.zst")
    english = texts_of(bench.data / "english/10m.train.txt.zst")[:200_000]
    yield "documents of 1 MB", joined(posts, 500, "\n"), 1
    yield "rows of two words", joined(pc.split_pattern(english, " ").flatten(), 2, " "), 1
    yield "5,000 small files", english, 5000
    spaced = texts_of(bench.data / "chinese/peoples-daily.train.txt.zst")
    yield "Chinese, unspaced", pc.replace_substring(spaced, " ", ""), 1
    if RUSSIAN.is_dir():
        paths = [path for path in sorted(RUSSIAN.iterdir()) if not path.suffix]
        text = "\n".join(path.read_text("utf-8") for path in paths)
        yield "Russian", pa.array([line for line in text.split("\n") if line != "%"]), 1
    draws = np.random.default_rng(0).zipf(1.03, 5_000_000)
    yield "3 million distinct words", joined(pa.array(draws).cast("string"), 20, " "), 1


def tokenised(model, texts):
    tokens = pc.binary_join(model.tokenize(pc.split_pattern(texts, "\n").flatten())["tokens"], " ")
    return tokens.filter(pc.not_equal(tokens, "")).to_pylist()


def run(bench):
    if bench.size == "large":
        return
    for number, (name, texts, files) in enumerate(shapes(bench)):
        if not bench.wants("*", "*", name):
            continue
        texts = texts[: max(len(texts) // 50, 2)] if bench.size == "tiny" else texts
        cut = len(texts) * 9 // 10
        folder, train, test = bench.work / f"shape-{number}", texts[:cut], texts[cut:]
        ends = np.linspace(0, cut, min(files, cut) + 1).astype(int)
        for i, (start, stop) in enumerate(pairwise(ends)):
            write_rows([pa.record_batch({"text": train[start:stop]})], folder / f"{i}.jsonl")
        ours = bench.gramline("train", "ngram", folder, "--out", "lm")
        model = gramline.load(bench.work / "lm")
        training = Row("ngram train", "command", name, ours, f"{len(model.vocabulary):,} words")
        ours = bench.one_thread().call(partial(model.apply, pa.table({"text": test})))
        scoring = Row(APPLY, "python", name, ours)
        if kenlm_peer.INSTALLED:
            write_lines(bench.work / "tokens.txt", tokenised(model, train))
            training.peer, scoring.peer = kenlm_peer.TRAINER, kenlm_peer.SCORER
            training.theirs = kenlm_peer.train(bench, "tokens.txt", "k")
            score, lines = kenlm_peer.load(bench, "k").score, tokenised(model, test)
            scoring.theirs = bench.call(lambda score=score, lines=lines: list(map(score, lines)))
        yield from (training, scoring)
