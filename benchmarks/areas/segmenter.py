"""The segmenter beside jieba and rjieba. They cannot train, and their dictionary follows other
conventions than these corpora, so one row gives Gramline that same dictionary.
"""

import importlib
import importlib.util
import logging
import sys
from itertools import accumulate, pairwise
from pathlib import Path

import pyarrow as pa
from harness import Row

import gramline

RJIEBA_COMMAND = """
import rjieba, sys
with open(sys.argv[1], encoding="utf-8") as lines, open(sys.argv[2], "w", encoding="utf-8") as out:
    out.writelines(" ".join(rjieba.cut(line.rstrip("\\n"))) + "\\n" for line in lines)
"""


def f1(found, lines):
    def spans(rows):
        return set(pairwise(accumulate((len(word) for row in rows for word in row), initial=0)))

    own, gold = spans(found[: len(lines)]), spans(line.split() for line in lines)
    return f"F1 {2 * len(own & gold) / (len(own) + len(gold)):.3f}"


def peers():
    found = {}
    for name, call in (("rjieba", "cut"), ("jieba", "lcut")):
        if importlib.util.find_spec(name):
            found[name] = getattr(importlib.import_module(name), call)
            logging.getLogger(name).setLevel(logging.WARNING)
            found[name]("预热")  # Its dictionary loads outside the timing, as our model does.
    return found


def applying(bench, model, name, raw, gold, cutters):
    """The first rows of `raw` are those of `gold`, and give the quality."""
    table = pa.table({"text": raw})
    ours = bench.call(lambda: model.apply(table))
    quality = f1(ours.result["words"][: len(gold)].to_pylist(), gold)
    if not cutters:
        yield Row("segmenter apply", "python", name, ours, quality)
    for peer, cut in cutters.items():
        theirs = bench.call(
            lambda cut=cut: [cut(line) for line in raw], 1 if peer == "jieba" else None
        )
        yield Row(
            "segmenter apply", "python", name, ours, quality, peer, theirs, f1(theirs.result, gold)
        )


def run(bench):
    cutters = peers()
    fastest = dict(list(cutters.items())[:1])
    corpus = "gsdsimp" if bench.size == "tiny" else "peoples-daily"
    train, test = (bench.plain(f"chinese/{corpus}.{part}.txt.zst") for part in ("train", "test"))
    gold, seen = (path.read_text("utf-8").splitlines() for path in (test, train))
    lines = {"tiny": gold, "usual": gold + seen, "large": (gold + seen) * 10}[bench.size]
    raw = [line.replace(" ", "") for line in lines]
    name = f"{corpus}, {sum(len(line.encode()) for line in raw) / 1e6:.2g} MB"

    trained = bench.call(lambda: gramline.train("segmenter", train))
    model, folder = trained.result, bench.work / "segmenter"
    yield Row("segmenter train", "python", f"{corpus}.train", trained)
    command = bench.gramline("train", "segmenter", train, "--out", folder, repeats=1)
    yield Row("segmenter train", "command", f"{corpus}.train", command)

    yield from applying(
        bench, model, name, raw, gold, fastest if bench.size == "large" else cutters
    )
    source, result = bench.work / "raw.txt", bench.work / "cut.txt"

    def written():
        return f1([line.split() for line in result.read_text("utf-8").splitlines()], gold)

    source.write_text("".join(f"{line}\n" for line in raw), "utf-8")
    ours = bench.gramline("apply", folder, source, "--out", result)
    row = Row("segmenter apply", "command", name, ours, written())
    if "rjieba" in cutters:
        row.theirs = bench.process([sys.executable, "-c", RJIEBA_COMMAND, source, result])
        row.peer, row.peer_quality = "rjieba", written()
    yield row

    measured = bench.call(lambda: model.evaluate(test))
    quality = "F1 {:.3f}, OOV recall {:.3f}".format(*measured.result["value"].to_pylist())
    yield Row("segmenter evaluate", "python", f"{corpus}.test", measured, quality)
    yield Row(
        "segmenter evaluate", "command", f"{corpus}.test", bench.gramline("evaluate", folder, test)
    )
    if bench.size != "usual":
        return

    ranked = bench.call(lambda: model.apply(raw[: len(gold)], nbest=10))
    yield Row("segmenter apply, 10-best", "python", f"{corpus}.test", ranked)
    other = bench.plain("chinese/gsdsimp.test.txt.zst").read_text("utf-8").splitlines()
    unspaced = [line.replace(" ", "") for line in other]
    yield from applying(bench, model, "gsdsimp.test, another domain", unspaced, other, fastest)
    yield from applying(
        bench,
        model,
        f"{corpus}.test as one row",
        ["".join(raw[: len(gold)])],
        [" ".join(gold)],
        fastest,
    )
    if "jieba" in cutters:
        words = Path(sys.modules["jieba"].__file__).with_name("dict.txt")
        listed = bench.call(lambda: gramline.train("segmenter", words))
        yield Row("segmenter train", "python", "jieba's dictionary", listed)
        yield from applying(bench, listed.result, f"{name}, jieba's dictionary", raw, gold, fastest)
