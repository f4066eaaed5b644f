"""The n-gram model on shapes of input that nothing was tuned on, with the default tokeniser.

KenLM gets the same tokens in one file, and is not charged for making it. The Russian text is from
Debian's fortunes-ru.
"""

from pathlib import Path

import kenlm_peer
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from harness import Row

import gramline
from gramline.core.arrays import lists_from
from gramline.storage.readers import Input, ReadOptions
from gramline.storage.schemas import concatenate
from gramline.storage.writers import write_rows

RUSSIAN = Path("/usr/share/games/fortunes/ru")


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


def run(bench):
    if bench.size != "usual":
        return
    for number, (name, texts, files) in enumerate(shapes(bench)):
        folder, table = bench.work / f"shape-{number}", pa.table({"text": texts})
        ends = np.linspace(0, len(table), files + 1).astype(int)
        for i in range(files):
            write_rows(table[ends[i] : ends[i + 1]].to_batches(), folder / f"{i}.jsonl")
        ours = bench.gramline("train", "ngram", folder, "--out", "lm")
        model = gramline.load(bench.work / "lm")
        training = Row("ngram train", "command", name, ours, f"{len(model.vocabulary):,} words")
        scoring = Row(
            "ngram apply", "python", name, bench.call(lambda m=model, t=table: m.apply(t))
        )
        if kenlm_peer.INSTALLED:
            lines = pc.split_pattern(texts, "\n").flatten()
            tokens = pc.binary_join(model.tokenize(lines)["tokens"], " ")
            tokens = tokens.filter(pc.not_equal(tokens, "")).to_pylist()
            (bench.work / "tokens.txt").write_text("\n".join(tokens) + "\n", "utf-8")
            training.peer, scoring.peer = kenlm_peer.TRAINER, kenlm_peer.SCORER
            training.theirs = kenlm_peer.train(bench, "tokens.txt", "k")
            score = kenlm_peer.load(bench, "k").score
            scoring.theirs = bench.call(lambda s=score, t=tokens: list(map(s, t)))
        yield from (training, scoring)
