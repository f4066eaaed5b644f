"""A hundred word classes, measured on a tenth of the lines that is held out.

The peer's time grows with the square of the vocabulary, so it gets only the tiny input.
"""

import io
from contextlib import redirect_stderr
from importlib.util import find_spec
from itertools import pairwise

import numpy as np
from contests import contest
from harness import ONE_THREAD, Row
from verbs import write_lines

import gramline

CLASSES = 100
QUALITY = "{mutual_information:.3f} bits"


def brown(lines, classes):
    import numba
    from brown_clustering import BigramCorpus, BrownClustering

    # Its parallel loops are short, and crawl if another process has a core.
    numba.set_num_threads(1)
    # Its default smoothing would swamp the counts, and none at all breaks its logarithms.
    with redirect_stderr(io.StringIO()):
        return BrownClustering(BigramCorpus(lines, alpha=1e-6, min_count=0), m=classes).train()


def information(train, test, classes):
    """How much a word's class says of the next one's in `test`, by the counts in `train`."""

    def class_pairs(lines):
        pairs = (pair for line in lines for pair in pairwise(map(classes.get, line)))
        return tuple(np.array([pair for pair in pairs if None not in pair]).T)

    joint = np.full((max(classes.values()) + 1,) * 2, 0.5)  # So that no pair is impossible.
    np.add.at(joint, class_pairs(train), 1)
    gains = np.log2(joint * joint.sum() / np.outer(joint.sum(1), joint.sum(0)))
    return f"{gains[class_pairs(test)].mean():.3f} bits"


def run(bench):
    name = "english/10m.train" if bench.size == "large" else "chinese/peoples-daily.min3"
    lines = bench.plain(f"{name}.txt.zst").read_text("utf-8").splitlines()
    train = [line for number, line in enumerate(lines) if number % 10]
    sides = {"train": train[::225] if bench.size == "tiny" else train, "test": lines[::10]}
    label = f"{name}, {len(sides['train']):,} lines"
    paths = [write_lines(bench.work / f"{side}.txt", rows) for side, rows in sides.items()]
    labels, settings = (
        [label, f"{name}, held out"],
        {"classes": CLASSES, "tokenizer": "whitespace"},
    )
    yield from contest(
        bench, "word-classes", labels, paths, settings, QUALITY, None, "found.parquet"
    )
    if bench.size == "tiny" and find_spec("brown_clustering"):
        yield beside_brown(bench, label, settings, **sides)


def beside_brown(bench, label, settings, train, test):
    ours = bench.one_thread().call(lambda: gramline.train("word-classes", train, **settings))
    train, test = ([line.split() for line in lines] for lines in (train, test))
    brown([line[:5] for line in train[:2]], 2)  # It compiles on first use.
    theirs = bench.call(lambda: brown(train, CLASSES))
    table = ours.result.word_classes().to_pydict()
    our_classes = dict(zip(table["word"], table["class"], strict=True))
    their_classes = {word: number for number, words in enumerate(theirs.result) for word in words}
    peer = "brown-clustering", theirs, information(train, test, their_classes)
    job = f"word-classes train{ONE_THREAD}"
    return Row(job, "python", label, ours, information(train, test, our_classes), *peer)
