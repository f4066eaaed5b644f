"""The segmenter beside rjieba and jieba, which cannot train.

Their dictionary follows other conventions than the corpus that Gramline trains on. So quality is
given first on another domain, which neither has seen, and some rows give Gramline that dictionary.
No row's input is training text.
"""

from functools import partial
from importlib.util import find_spec
from itertools import accumulate, pairwise
from pathlib import Path

import opencc
from harness import ONE_THREAD, Bench, Row
from verbs import Peer, Verbs, read, write_lines

import gramline

APPLY = f"segmenter apply{ONE_THREAD}"
CUTTER = """
import importlib, sys
module = importlib.import_module(sys.argv[1])
cut = getattr(module, "lcut", module.cut)
cut("预热")  # Its dictionary loads here, as our model does before `apply`.
lines = open(sys.argv[2], encoding="utf-8").read().split("\\n")[:-1]
def work():
    return [cut(line) for line in lines]
def write(rows):
    with open("cut.txt", "w", encoding="utf-8") as out:
        out.writelines(" ".join(words) + "\\n" for words in rows)
"""
SCORER = """
from itertools import accumulate, pairwise
def spans(words):
    return set(pairwise(accumulate(map(len, words), initial=0)))
def work():
    right = total = 0
    for gold in map(str.split, lines):
        words = cut("".join(gold))
        right, total = right + len(spans(words) & spans(gold)), total + len(words) + len(gold)
    return 2 * right / total
write = print
"""


def f1(segmented: list[list[str]], gold: list[str]) -> str:
    """Only the first rows of `segmented` are scored: as many as `gold` has."""

    def spans(rows):
        return set(pairwise(accumulate((len(word) for row in rows for word in row), initial=0)))

    predicted, right = spans(segmented[: len(gold)]), spans(line.split() for line in gold)
    return f"F1 {2 * len(predicted & right) / (len(predicted) + len(right)):.3f}"


def lines_of(path: Path) -> list[str]:
    return read(path)["text"].to_pylist()


def unspaced(bench: Bench, name: str, lines: list[str]) -> Path:
    return write_lines(bench.work / f"{name}.txt", (line.replace(" ", "") for line in lines))


def jieba_dictionary() -> Path:
    return Path(find_spec("jieba").origin).with_name("dict.txt")


def cutter(bench: Bench, name: str, raw: Path, gold: list[str]) -> Peer | None:
    if not find_spec(name):
        return None
    peer = Peer.run(bench, name, CUTTER, name, raw)
    peer.quality = f1(
        [line.split() for line in lines_of(bench.work / "cut.txt")[: len(gold)]], gold
    )
    return peer


def cut_by(bench: Bench, name: str, gold: list[str]) -> list[list[str]]:
    Peer.run(bench.once(), name, CUTTER, name, unspaced(bench, "sample", gold))
    return [line.split() for line in lines_of(bench.work / "cut.txt")]


def run(bench: Bench):
    corpus = "peoples-daily"
    train, gold = (
        lines_of(bench.plain(f"chinese/{corpus}.{n}.txt.zst")) for n in ("train", "test")
    )
    other = lines_of(bench.plain("chinese/gsdsimp.test.txt.zst"))
    unseen = gold + lines_of(bench.plain("chinese/gsdsimp.train.txt.zst"))
    train, unseen = {
        "tiny": (train[::20], unseen[::20]),
        "usual": (train, unseen * 5),
        "large": (train * 10, unseen * 50),
    }[bench.size]
    raw = unspaced(bench, "raw", unseen)
    label = f"held-out Chinese, {raw.stat().st_size / 1e6:.2g} MB"
    inputs = {
        "train": (f"{corpus}, {len(train):,} lines", write_lines(bench.work / "seen.txt", train)),
        "apply": (label, raw),
        "evaluate": (label, write_lines(bench.work / "gold.txt", unseen)),
    }

    def on_both_domains(cut):
        return f"{f1(cut(other), other)} on gsdsimp; {f1(cut(gold), gold)} on {corpus}"

    def quality(model):
        def cut(lines):
            return model.apply([line.replace(" ", "") for line in lines])["words"].to_pylist()

        return on_both_domains(cut)

    peers = {}
    if find_spec("rjieba"):
        peers["apply"] = Peer.run(bench, "rjieba", CUTTER, "rjieba", raw)
        if bench.wants("segmenter evaluate*"):
            answers = inputs["evaluate"][1]
            peers["evaluate"] = Peer.run(bench, "rjieba", CUTTER + SCORER, "rjieba", answers)
        their_quality = on_both_domains(partial(cut_by, bench, "rjieba"))
        for peer in peers.values():
            peer.quality = their_quality
    verbs = Verbs(bench, "segmenter", inputs, quality, peers=peers)
    yield from verbs.rows('score = "main"')
    listed_label = f"{label}, from jieba's dictionary alone"
    if find_spec("jieba") and peers and bench.wants(APPLY, "python", listed_label):
        listed, rows = gramline.train("segmenter", jieba_dictionary()), read(raw)
        ours = bench.one_thread().call(lambda: listed.apply(rows))
        beside = peers["apply"].beside("python", bench.one_thread())
        yield Row(APPLY, "python", listed_label, ours, quality(listed), *beside)
    if bench.size != "large" and bench.wants(APPLY, "python", "gsdsimp.test*"):
        yield from variations(bench.one_thread(), verbs.model, gold, other)


def variations(bench: Bench, trained, gold: list[str], other: list[str]):
    def applying(model, label, right, peer_name):
        path = unspaced(bench, "other", right)
        rows, peer = read(path), cutter(bench, peer_name, path, right)
        ours = bench.call(lambda: model.apply(rows))
        quality = f1(ours.result["words"].to_pylist(), right)
        beside = peer.beside("python", bench) if peer else ()
        return Row(APPLY, "python", label, ours, quality, *beside)

    yield applying(trained, "peoples-daily.test as one row", [" ".join(gold)], "rjieba")
    test = read(unspaced(bench, "test", gold))
    ranked = bench.call(lambda: trained.apply(test, nbest=10))
    yield Row(f"segmenter apply, 10-best{ONE_THREAD}", "python", "peoples-daily.test", ranked)
    if not find_spec("jieba"):
        return
    words = jieba_dictionary()
    listed = gramline.train("segmenter", words)
    extended = gramline.train("segmenter", uses={"segmenter": trained}, dictionary=words)
    yield applying(trained, "gsdsimp.test", other, "jieba")
    yield applying(listed, "gsdsimp.test, from jieba's dictionary alone", other, "rjieba")
    yield applying(extended, "gsdsimp.test, with jieba's dictionary added", other, "rjieba")
    traditional = list(map(opencc.OpenCC("s2twp").convert, other))
    label = "gsdsimp.test in traditional characters"
    yield applying(trained, label, traditional, "jieba")
    yield applying(listed, f"{label}, from jieba's dictionary alone", traditional, "jieba")
