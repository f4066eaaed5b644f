"""Naive Bayes, beside scikit-learn's tf-idf vectoriser and complement form.

Gramline's default training also tunes and calibrates. The row "one form" leaves that out, as the
peer does.
"""

import json
import sys
from importlib.util import find_spec

import numpy as np
import pyarrow as pa
import pyarrow.json
from harness import Row

import gramline

PEER = "scikit-learn"
PEER_SCRIPT = """
import json, pickle, sys
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.naive_bayes import ComplementNB
from sklearn.pipeline import make_pipeline
rows = [json.loads(line) for line in open(sys.argv[1], encoding="utf-8")]
model = make_pipeline(TfidfVectorizer(), ComplementNB())
model.fit([row["text"] for row in rows], [row["label"] for row in rows])
with open("peer.pickle", "wb") as file:
    pickle.dump(model, file)
"""
ONE_FORM = {"form": "complement", "weighting": "tfidf", "smoothing": 1, "calibrate": False}


def run(bench):
    paths = [bench.plain(f"documents/20news.{part}.jsonl.zst") for part in ("train", "test")]
    name = {"tiny": "20news / 40", "usual": "20news", "large": "20news × 10"}[bench.size]
    lines = paths[0].read_bytes().splitlines(keepends=True)
    paths[0] = bench.work / "train.jsonl"
    lines = {"tiny": lines[::40], "usual": lines, "large": lines * 10}[bench.size]
    paths[0].write_bytes(b"".join(lines))
    seen, new = map(pyarrow.json.read_json, paths)
    yield from in_python(bench, name, seen, new, {}, {})

    ours = bench.gramline("train", "naive-bayes", paths[0], "--out", "model")
    evaluated = bench.gramline("evaluate", "model", paths[1], "--json")
    quality = describe(json.loads(evaluated.result))
    row = Row("naive-bayes train", "command", name, ours, quality)
    if find_spec("sklearn"):
        row.peer = PEER
        row.theirs = bench.process([sys.executable, "-c", PEER_SCRIPT, paths[0]], repeats=1)
    yield row
    applied = bench.gramline("apply", "model", paths[1], "--out", "labelled.parquet")
    yield Row("naive-bayes apply", "command", "20news test", applied)
    yield Row("naive-bayes evaluate", "command", "20news test", evaluated, quality)

    step = {"tiny": 400, "usual": 10, "large": 2}[bench.size]
    rows = sentences(bench, step)
    peer = {"analyzer": "char", "ngram_range": (1, 4)}
    name = f"{len(rows):,} Tatoeba sentences, en or fr, by characters"
    yield from in_python(bench, name, rows[::2], rows[1::2], {"tokenizer": "char"}, peer)


def sentences(bench, step):
    lines = bench.plain("bitext/tatoeba-en-fr.tsv.zst").read_text("utf-8").split("\n")[1:-1:step]
    pairs = [line.split("\t") for line in lines]
    texts = [pair[side] for side in (0, 1) for pair in pairs]
    return pa.table({"text": texts, "label": np.repeat(["en", "fr"], len(pairs))})


def in_python(bench, name, seen, new, settings, peer_settings):
    trained = bench.call(lambda: gramline.train("naive-bayes", seen, **settings))
    one = bench.call(lambda: gramline.train("naive-bayes", seen, **settings, **ONE_FORM))
    model = trained.result
    applied, evaluated = (
        bench.call(lambda: model.apply(new)),
        bench.call(lambda: model.evaluate(new)),
    )
    quality = describe(evaluated.result.to_pylist())
    rows = [
        Row("naive-bayes train", "python", name, trained, quality),
        Row(
            "naive-bayes train, one form",
            "python",
            name,
            one,
            describe(one.result.evaluate(new).to_pylist()),
        ),
        Row("naive-bayes apply", "python", name, applied),
        Row("naive-bayes evaluate", "python", name, evaluated, quality),
    ]
    if find_spec("sklearn"):
        fitted, predicted, peer_quality = scikit_learn(bench, seen, new, peer_settings)
        for row, theirs in zip(rows, (fitted, fitted, predicted, predicted), strict=True):
            row.peer, row.theirs = PEER, theirs
            row.peer_quality = peer_quality if row.quality else ""
    return rows


def scikit_learn(bench, seen, new, settings):
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.metrics import log_loss
    from sklearn.naive_bayes import ComplementNB
    from sklearn.pipeline import make_pipeline

    model = make_pipeline(TfidfVectorizer(**settings), ComplementNB())
    texts, labels = seen["text"].to_pylist(), seen["label"].to_pylist()
    fitted = bench.call(lambda: model.fit(texts, labels), 1 if bench.size == "large" else None)
    texts, labels = new["text"].to_pylist(), new["label"].to_pylist()
    predicted = bench.call(lambda: model.predict_proba(texts))
    accuracy = np.mean(model.classes_[predicted.result.argmax(1)] == labels)
    return (
        fitted,
        predicted,
        f"accuracy {accuracy:.4f}, log loss {log_loss(labels, predicted.result):.3f}",
    )


def describe(metrics):
    return f"accuracy {metrics[0]['value']:.4f}, log loss {metrics[1]['value']:.3f}"
