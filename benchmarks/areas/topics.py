"""Twenty topics, beside tomotopy's 200 sweeps of Gibbs sampling on the same cores."""

import json
from importlib.util import find_spec

import numpy as np
from harness import Row

import gramline
from gramline.core.limits import limits

TOPICS = 20


def run(bench):
    name, seen, new = corpus(bench, "documents/20news-words")
    rows = in_python(bench, name, seen, new)
    yield from rows

    options = "--topics", TOPICS, "--tokenizer", "whitespace"
    trained = bench.gramline("train", "topics", seen, *options, "--out", "model", repeats=1)
    evaluated = bench.gramline("evaluate", "model", new, "--json")
    quality = f"perplexity {json.loads(evaluated.result)[0]['value']:,.0f}"
    peer = rows[0].peer, rows[0].theirs, rows[0].peer_quality
    yield Row("topics train", "command", name, trained, quality, *peer)
    applied = bench.gramline("apply", "model", new, "--out", "mixtures.parquet")
    yield Row("topics apply", "command", "20news-words test", applied)
    yield Row("topics evaluate", "command", "20news-words test", evaluated, quality)
    if bench.size == "usual":
        yield from in_python(bench, *corpus(bench, "chinese/peoples-daily"))


def corpus(bench, stem):
    lines = bench.plain(f"{stem}.train.txt.zst").read_bytes().splitlines(keepends=True)
    lines, suffix = {
        "tiny": (lines[::40], " / 40"),
        "usual": (lines, ""),
        "large": (lines * 10, " × 10"),
    }[bench.size]
    path = bench.work / "train.txt"
    path.write_bytes(b"".join(lines))
    return stem.partition("/")[2] + suffix, path, bench.plain(f"{stem}.test.txt.zst")


def in_python(bench, name, seen, new):
    trained = bench.call(
        lambda: gramline.train("topics", seen, topics=TOPICS, tokenizer="whitespace"),
        1 if bench.size == "large" else None,
    )
    model = trained.result
    applied, evaluated = (
        bench.call(lambda: model.apply(new)),
        bench.call(lambda: model.evaluate(new)),
    )
    quality = f"perplexity {evaluated.result['value'][0].as_py():,.0f}"
    rows = [
        Row("topics train", "python", name, trained, quality),
        Row("topics apply", "python", name, applied),
        Row("topics evaluate", "python", name, evaluated, quality),
    ]
    if find_spec("tomotopy"):
        fitted = bench.call(lambda: sample_topics(seen), repeats=1)
        inferred = bench.call(lambda: mixtures(fitted.result, documents(new)), repeats=1)
        completed = bench.call(lambda: complete(fitted.result, new), repeats=1)
        for row, theirs in zip(rows, (fitted, inferred, completed), strict=True):
            row.peer, row.theirs = "tomotopy", theirs
            row.peer_quality = f"perplexity {completed.result:,.0f}" if row.quality else ""
    return rows


def documents(path):
    return [line.split() for line in path.read_text("utf-8").split("\n") if line.strip()]


def sample_topics(path):
    import tomotopy

    model = tomotopy.LDAModel(k=TOPICS, alpha=0.1, eta=0.01, seed=1)
    for words in documents(path):
        model.add_doc(words)
    model.train(200, workers=limits().threads)
    return model


def mixtures(model, rows):
    return model.infer(list(map(model.make_doc, rows)), workers=limits().threads)[0]


def complete(model, path):
    """The perplexity of the known tokens at odd positions, given those at even ones."""
    ids = {word: i for i, word in enumerate(model.used_vocabs)}
    rows = [known for row in documents(path) if len(known := [w for w in row if w in ids]) > 1]
    phi = np.array([model.get_topic_word_dist(topic) for topic in range(TOPICS)]).T
    thetas = mixtures(model, [row[::2] for row in rows])
    pairs = zip(rows, thetas, strict=True)
    chances = np.concatenate([phi[[ids[w] for w in row[1::2]]] @ theta for row, theta in pairs])
    return np.exp(-np.log(chances, dtype=np.float64).mean())
