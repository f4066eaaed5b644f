"""A hundred word classes. Brown clustering, the peer, is slow, so it gets only a small corpus."""

import json
from importlib.util import find_spec
from itertools import pairwise

import numpy as np
from harness import Row

import gramline

CLASSES = 100
PEER_LINES = 150
CORPORA = {
    "tiny": ["chinese/gsdsimp.test"],
    "usual": ["chinese/peoples-daily.min3", "english/1m.train"],
    "large": ["english/10m.train"],
}


def run(bench):
    for name in CORPORA[bench.size]:
        yield from in_python(bench, name, bench.plain(f"{name}.txt.zst"))
    name = CORPORA[bench.size][0]
    if bench.size == "usual" and find_spec("brown_clustering"):
        yield beside_brown(bench, name)
    path, options = (
        bench.plain(f"{name}.txt.zst"),
        ("--classes", CLASSES, "--tokenizer", "whitespace"),
    )
    trained = bench.gramline("train", "word-classes", path, *options, "--out", "model")
    evaluated = bench.gramline("evaluate", "model", path, "--json")
    quality = describe(json.loads(evaluated.result))
    yield Row("word-classes train", "command", name, trained, quality)
    applied = bench.gramline("apply", "model", path, "--out", "classes.parquet")
    yield Row("word-classes apply", "command", name, applied)
    yield Row("word-classes evaluate", "command", name, evaluated, quality)


def in_python(bench, name, path):
    trained = bench.call(
        lambda: gramline.train("word-classes", path, classes=CLASSES, tokenizer="whitespace")
    )
    evaluated = bench.call(lambda: trained.result.evaluate(path))
    quality = describe(evaluated.result.to_pylist())
    yield Row("word-classes train", "python", name, trained, quality)
    yield Row("word-classes apply", "python", name, bench.call(lambda: trained.result.apply(path)))
    yield Row("word-classes evaluate", "python", name, evaluated, quality)


def beside_brown(bench, name):
    texts = bench.plain(f"{name}.txt.zst").read_text("utf-8").split("\n")[:PEER_LINES]
    lines = [text.split() for text in texts]
    brown(lines[:2], 2)  # It compiles on first use.
    theirs = bench.call(lambda: brown(lines, CLASSES), repeats=1)
    ours = bench.call(
        lambda: gramline.train("word-classes", texts, classes=CLASSES, tokenizer="whitespace")
    )
    quality = describe(ours.result.evaluate(texts).to_pylist())
    peer = "brown-clustering", theirs, f"{information(lines, theirs.result):.3f} bits"
    return Row("word-classes train", "python", f"{PEER_LINES} lines of it", ours, quality, *peer)


def brown(lines, classes):
    from brown_clustering import BigramCorpus, BrownClustering

    # Its default smoothing would swamp the counts, and none at all breaks its logarithms.
    return BrownClustering(BigramCorpus(lines, alpha=1e-6, min_count=0), m=classes).train()


def information(lines, clusters):
    classes = {word: number for number, words in enumerate(clusters) for word in words}
    pairs = np.array([pair for line in lines for pair in pairwise(map(classes.get, line))])
    joint = np.zeros((len(clusters), len(clusters)))
    np.add.at(joint, tuple(pairs.T), 1 / len(pairs))
    chance, seen = np.outer(joint.sum(1), joint.sum(0)), joint > 0
    return joint[seen] @ np.log2(joint[seen] / chance[seen])


def describe(metrics):
    return f"{metrics[1]['value']:.3f} bits"
