"""An index beside tokengrams, which is given the same token ids, and n-grams beside a Counter."""

import inspect
import sys
from collections import Counter
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
from harness import ONE_THREAD, Row
from projects import CORPUS as MAIN
from projects import first_run

import gramline
from gramline.models.index.shard import build_shard

CORPUS = {"tiny": "1m", "usual": "10m", "large": "32m"}
PHRASES = 200_000
INDEXED = MAIN + '[models.find]\nkind = "index"\ncorpus = "main"\n'
COUNTED = MAIN + "counts = 3\n"
WHITESPACE = ("--tokenizer", "whitespace")


def peer_index(path, words):
    # This helper of its would import all of Hugging Face's libraries.
    helper = SimpleNamespace(tokenize_hf_dataset=None)
    sys.modules["tokengrams.utils.tokenize_hf_dataset"] = helper
    from tokengrams import InMemoryIndex

    return InMemoryIndex.from_token_file(str(path), vocab=max(words, 2**16 + 1))


def commonest_trigram(path):
    counts = Counter()
    with open(path, encoding="utf-8") as file:  # noqa: PTH123
        for words in map(str.split, file):
            counts.update(zip(words, words[1:], words[2:], strict=False))
    return counts.most_common(1)[0][1]


def run(bench):
    name = f"english/{CORPUS[bench.size]}"
    train, test = (bench.plain(f"{name}.{split}.txt.zst") for split in ("train", "test"))
    yield from from_files(bench, name, train, test)
    yield from commands(bench, name, train, test)
    if bench.wants("index run"):
        yield from in_a_project(bench, name, train, test)
    if bench.wants("commonest 3-grams*"):
        yield from commonest(bench, name, train)


def commonest(bench, name, train):
    job, single = f"commonest 3-grams{ONE_THREAD}", bench.one_thread()
    if bench.wants(job, "python"):
        ours = single.call(lambda: gramline.ngrams(train, tokenizer="whitespace"))
        theirs = bench.call(lambda: commonest_trigram(train))
        peer = "Counter", theirs, f"top count {theirs.result}"
        yield Row(job, "python", name, ours, f"top count {ours.result['count'][0]}", *peer)
    program = f"from collections import Counter\n{inspect.getsource(commonest_trigram)}"
    script = bench.process([sys.executable, "-c", f"{program}commonest_trigram({str(train)!r})"])
    yield Row(
        job, "command", name, single.gramline("ngrams", train, *WHITESPACE), "", "Counter", script
    )
    if bench.wants(job := "commonest 3-grams, in a run that keeps counts"):
        trial, whole = first_run(bench, COUNTED, train)
        whole += trial.command("ngrams", "main")
        yield Row(job, "flow", name, whole, trial.slowest_steps(), f"Counter{ONE_THREAD}", script)


def commands(bench, name, train, test):
    ours = bench.gramline("train", "index", train, *WHITESPACE, "--out", "find")
    yield Row("index train", "command", name, ours)
    ours = bench.gramline("apply", "find", test, "--out", "overlaps.jsonl")
    yield Row("index apply", "command", f"{name}.test", ours)
    yield Row("index search", "command", name, bench.gramline("search", "find", "of the"))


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
    counted = bench.one_thread().call(lambda: index.count(phrases))
    label = f"{len(ids):,} 5-grams in {name}"
    counting = Row(
        f"index count{ONE_THREAD}", "python", label, counted, f"sum {counted.result.sum():,}"
    )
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
    trial, whole = first_run(bench, INDEXED, train)
    yield Row("index run", "flow", name, whole, trial.slowest_steps())
    yield Row("index run, 1% more", "flow", name, trial.land(more).run(), trial.slowest_steps())
    yield Row("search in a project", "command", name, trial.command("search", "find", "of the"))
