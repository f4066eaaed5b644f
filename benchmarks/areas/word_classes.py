"""A hundred word classes, measured on their own corpus.

The peer's time grows with the square of the vocabulary, so it gets only the tiny input.
"""

import io
from contextlib import redirect_stderr
from importlib.util import find_spec
from itertools import pairwise

import numpy as np
from contests import contest, resized

CLASSES = 100
QUALITY = "{mutual_information:.3f} bits"


def brown(lines, classes):
    import numba
    from brown_clustering import BigramCorpus, BrownClustering

    numba.set_num_threads(
        1
    )  # Its parallel loops are short, and crawl if another process has a core.
    # Its default smoothing would swamp the counts, and none at all breaks its logarithms.
    with redirect_stderr(io.StringIO()):
        return BrownClustering(BigramCorpus(lines, alpha=1e-6, min_count=0), m=classes).train()


def information(lines, clusters):
    classes = {word: number for number, words in enumerate(clusters) for word in words}
    pairs = np.array([pair for line in lines for pair in pairwise(map(classes.get, line))])
    joint = np.zeros((len(clusters), len(clusters)))
    np.add.at(joint, tuple(pairs.T), 1 / len(pairs))
    chance, occurs = np.outer(joint.sum(1), joint.sum(0)), joint > 0
    return joint[occurs] @ np.log2(joint[occurs] / chance[occurs])


def run(bench):
    if bench.size == "large":
        path, label = bench.plain("english/10m.train.txt.zst"), "english/10m"
    else:
        path, count = resized(bench, "chinese/peoples-daily.min3.txt.zst", 250)
        label = f"peoples-daily, {count:,} lines"
    settings = {"classes": CLASSES, "tokenizer": "whitespace"}
    trained, *others = contest(
        bench, "word-classes", [label] * 2, [path] * 2, settings, QUALITY, None, "found.parquet"
    )
    if bench.size == "tiny" and find_spec("brown_clustering"):
        lines = [line.split() for line in path.read_text("utf-8").splitlines()]
        brown([line[:5] for line in lines[:2]], 2)  # It compiles on first use.
        trained.peer = "brown-clustering"
        trained.theirs = bench.call(lambda: brown(lines, CLASSES), repeats=1)
        trained.peer_quality = f"{information(lines, trained.theirs.result):.3f} bits"
    yield from (trained, *others)
