"""The segmenter beside rjieba and jieba. They cannot train, and their dictionary follows other
conventions than these corpora, so one row gives Gramline that same dictionary.
"""

from dataclasses import replace
from importlib.util import find_spec
from itertools import accumulate, pairwise
from pathlib import Path

import opencc
from harness import Bench, Row
from verbs import Peer, Verbs, read, write_lines

import gramline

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


def cutter(bench: Bench, name: str, raw: Path, gold: list[str]) -> Peer | None:
    if not find_spec(name):
        return None
    peer = Peer.run(bench, name, CUTTER, name, raw)
    peer.quality = f1(
        [line.split() for line in lines_of(bench.work / "cut.txt")[: len(gold)]], gold
    )
    return peer


def run(bench: Bench):
    corpus = "gsdsimp" if bench.size == "tiny" else "peoples-daily"
    train, gold = (
        lines_of(bench.plain(f"chinese/{corpus}.{n}.txt.zst")) for n in ("train", "test")
    )
    times, suffix = (10, " x 10") if bench.size == "large" else (1, "")
    raw = unspaced(bench, "raw", gold if bench.size == "tiny" else (gold + train) * times)
    inputs = {
        "train": (f"{corpus}.train{suffix}", write_lines(bench.work / "seen.txt", train * times)),
        "apply": (f"{corpus}, {raw.stat().st_size / 1e6:.2g} MB", raw),
        "evaluate": (f"{corpus}.test{suffix}", write_lines(bench.work / "gold.txt", gold * times)),
    }
    peers = {}
    if rjieba := cutter(bench, "rjieba", raw, gold):
        scoring = Peer.run(bench, "rjieba", CUTTER + SCORER, "rjieba", inputs["evaluate"][1])
        peers = {"apply": rjieba, "evaluate": replace(scoring, quality=rjieba.quality)}
    verbs = Verbs(bench, "segmenter", inputs, "F1 {f1:.3f}", peers=peers)
    yield from verbs.rows('score = "main"')
    if bench.size != "usual":
        return

    def applying(model, label, path, right, peer):
        rows = read(path)
        ours = bench.call(lambda: model.apply(rows))
        quality = f1(ours.result["words"][: len(right)].to_pylist(), right)
        beside = peer.beside("python") if peer else ()
        return Row("segmenter apply", "python", label, ours, quality, *beside)

    for label, right in {
        "gsdsimp.test, another domain": lines_of(bench.plain("chinese/gsdsimp.test.txt.zst")),
        f"{corpus}.test as one row": [" ".join(gold)],
    }.items():
        path = unspaced(bench, "other", right)
        yield applying(verbs.model, label, path, right, cutter(bench, "rjieba", path, right))
    path = unspaced(bench, "test", gold)
    test = read(path)
    ranked = bench.call(lambda: verbs.model.apply(test, nbest=10))
    yield Row("segmenter apply, 10-best", "python", f"{corpus}.test", ranked)
    if jieba := cutter(bench, "jieba", path, gold):
        yield applying(verbs.model, f"{corpus}.test", path, gold, jieba)
        jieba_words = Path(find_spec("jieba").origin).with_name("dict.txt")
        listed = gramline.train("segmenter", jieba_words)
        label = f"{inputs['apply'][0]}, jieba's dictionary"
        yield applying(listed, label, raw, gold, rjieba)
        label = f"{corpus}.test, with jieba's dictionary added"
        uses = {"segmenter": verbs.model}
        extended = gramline.train("segmenter", uses=uses, dictionary=jieba_words)
        yield applying(extended, label, path, gold, jieba)
        convert = opencc.OpenCC("s2twp").convert
        right = list(map(convert, lines_of(bench.plain("chinese/gsdsimp.test.txt.zst"))))
        path, label = unspaced(bench, "other", right), "gsdsimp.test in traditional characters"
        jieba = cutter(bench, "jieba", path, right)
        yield applying(verbs.model, label, path, right, jieba)
        yield applying(listed, f"{label}, jieba's dictionary", path, right, jieba)
