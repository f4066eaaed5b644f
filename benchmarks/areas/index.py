"""An index beside tokengrams, which is given the same token ids, and n-grams beside a Counter."""

import sys
from collections import Counter
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
from harness import Row
from projects import Trial, server

import gramline
from gramline.models.index.shard import build_shard

CORPUS = {"tiny": "1m", "usual": "10m", "large": "32m"}
PHRASES = 200_000
PROJECT = """
[corpora.main]
paths = "landing"
entropy = false
monitor = false
[models.find]
kind = "index"
corpus = "main"
tokenizer = "whitespace"
"""


def peer_index(path, words):
    # This helper of its would import all of Hugging Face's libraries.
    helper = SimpleNamespace(tokenize_hf_dataset=None)
    sys.modules["tokengrams.utils.tokenize_hf_dataset"] = helper
    from tokengrams import InMemoryIndex

    return InMemoryIndex.from_token_file(str(path), vocab=max(words, 2**16 + 1))


def commonest_trigram(path):
    counts = Counter()
    with path.open(encoding="utf-8") as file:
        for words in map(str.split, file):
            counts.update(zip(words, words[1:], words[2:], strict=False))
    return counts.most_common(1)[0][1]


def run(bench):
    name = f"english/{CORPUS[bench.size]}"
    train, test = (bench.plain(f"{name}.{split}.txt.zst") for split in ("train", "test"))
    yield from from_files(bench, name, train, test)
    yield from in_a_project(bench, name, train, test)
    ours = bench.call(lambda: gramline.ngrams(train, tokenizer="whitespace"))
    row = Row("commonest 3-grams", "python", name, ours, f"top count {ours.result['count'][0]}")
    if bench.size != "large":
        row.peer, row.theirs = "Counter", bench.call(lambda: commonest_trigram(train), 1)
        row.peer_quality = f"top count {row.theirs.result}"
    yield row


def from_files(bench, name, train, test):
    trained = bench.call(lambda: gramline.train("index", train, tokenizer="whitespace"))
    index = trained.result
    (shard,) = index.shards
    size = sum(array.nbytes for array in index.state.arrays.values()) / shard.tokens
    yield Row("index train", "python", name, trained, f"{size:.2f} bytes a token")

    rows = shard.encoded_rows()
    built = bench.call(lambda: build_shard(rows._replace(tokens=rows.tokens.copy())))
    building = Row("index from ids", "python", name, built, f"{size:.2f} bytes a token")

    starts = np.random.default_rng(0).integers(len(rows.tokens) - 5, size=PHRASES)
    ids = rows.tokens[starts[:, None] + np.arange(5)]
    ids = ids[ids.all(axis=1)]  # Those within a row.
    phrases = list(map(" ".join, np.array(rows.words.to_pylist(), object)[ids]))
    counted = bench.call(lambda: index.count(phrases))
    label = f"{len(ids):,} 5-grams in {name}"
    counting = Row("index count", "python", label, counted, f"sum {counted.result.sum():,}")
    if find_spec("tokengrams"):
        rows.tokens.tofile(path := bench.work / "ids")
        building.peer = counting.peer = "tokengrams"
        building.theirs = bench.call(lambda: peer_index(path, len(rows.words)))
        peer, lists = building.theirs.result, ids.tolist()
        counting.theirs = bench.call(lambda: list(map(peer.count, lists)))
        counting.peer_quality = f"sum {sum(counting.theirs.result):,}"
    yield from (building, counting)

    applied = bench.call(lambda: index.apply(test))
    overlap = f"mean overlap {np.mean(applied.result['overlap']):.3f}"
    yield Row("index apply", "python", f"{name}.test", applied, overlap)


def in_a_project(bench, name, train, test):
    more = bench.work / "more.txt"
    lines = test.read_bytes().splitlines(keepends=True)
    more.write_bytes(b"".join(lines[: train.read_bytes().count(b"\n") // 100]))
    trial = Trial(bench, "flow", PROJECT)
    with server(bench):
        for job, path in (("index train step", train), ("index train step, 1% more", more)):
            whole = trial.land(path).run()
            yield Row(job, "flow", name, trial.steps("train"), f"whole run {whole.seconds:.1f} s")
    yield Row("search in a project", "command", name, trial.command("search", "find", "of the"))
