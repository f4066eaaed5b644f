"""Naive Bayes, beside scikit-learn's tf-idf vectoriser and complement form.

Gramline's training also tunes and calibrates, which the peer's does not.
"""

import learners
import numpy as np
import pyarrow as pa
from contests import contest, installed, resized
from harness import ONE_THREAD, Row
from verbs import describe

import gramline

QUALITY = "accuracy {accuracy:.3f}"
TRAIN = f"naive-bayes train{ONE_THREAD}"


def languages(bench):
    lines = bench.plain("bitext/tatoeba-en-fr.tsv.zst").read_text("utf-8").split("\n")[1:-1:10]
    texts = [line.split("\t")[side] for side in (0, 1) for line in lines]
    rows = pa.table({"text": texts, "label": np.repeat(["en", "fr"], len(lines))})
    train, test = rows[::2], rows[1::2]
    ours = bench.one_thread().call(lambda: gramline.train("naive-bayes", train, tokenizer="char"))
    quality = describe(QUALITY, ours.result.evaluate(test))
    row = Row(TRAIN, "python", f"{len(train):,} sentences, by letters", ours, quality)
    if peer := installed(learners.Words(analyzer="char", ngram_range=(1, 4))):
        row.peer, row.theirs = peer.name, bench.call(lambda: peer.train(train))
        row.peer_quality = peer.evaluate(row.theirs.result, test)
    return row


def run(bench):
    parts = (resized(bench, f"documents/20news.{part}.jsonl.zst", 40) for part in ("train", "test"))
    paths, counts = zip(*parts, strict=True)
    labels = [f"20news, {count:,} posts" for count in counts]
    yield from contest(bench, "naive-bayes", labels, paths, {}, QUALITY, learners.Words())
    if bench.size == "usual" and bench.wants(TRAIN, "python", "* by letters"):
        yield languages(bench)
