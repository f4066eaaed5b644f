"""Aligning a corpus beside eflomal and systran-align, whose one job is our train plus apply."""

import importlib.util
import json
import shutil
import sys
from pathlib import Path

import pyarrow as pa
from harness import Bench, Row, Timing
from pyarrow import csv

import gramline

CORPORA = {"tiny": "xlwa-en-et", "usual": "hansards-100k", "large": "hansards-360k"}
SYSTRAN = """
import sys, systran_align
usual = dict(favor_diagonal=True, optimize_tension=True, variational_bayes=True)  # -d -o -v
systran_align.generate_alignment_probabilities(sys.argv[1], "forward.tsv", "reverse.tsv", **usual)
aligner = systran_align.Aligner("forward.tsv", "reverse.tsv")
with open(sys.argv[1], encoding="utf-8") as pairs, open("systran.txt", "w") as out:
    sides = zip(*([side.split() for side in line.split(" ||| ")] for line in pairs))
    for result in aligner.align_batch(*map(list, sides)):
        print(*(f"{i}-{j}" for i, j in result["alignments"]), file=out)
"""


def cells(text: str, marks: str = "-") -> set[tuple[str, ...]]:
    return {tuple(link.split(mark)) for link in text.split() for mark in marks if mark in link}


def quality(gold: Path, *outputs: Path) -> str:
    """The AER of the links that all outputs share. The gold pairs are a corpus's first."""
    answers = [json.loads(line)["links"] for line in gold.read_text("utf-8").splitlines()]
    hits = sizes = 0
    for answer, *lines in zip(
        answers, *(o.read_text().splitlines() for o in outputs), strict=False
    ):
        found = set.intersection(*map(cells, lines))
        hits += len(found & cells(answer)) + len(found & cells(answer, "-?"))
        sizes += len(found) + len(cells(answer))
    return f"AER {1 - hits / sizes:.3f}"


def peers(bench: Bench, rows: pa.Table, gold: Path) -> dict[str, tuple[Timing, str]]:
    pairs, work, found = bench.work / "pairs.txt", bench.work, {}
    lines = (f"{row['source']} ||| {row['target']}\n" for row in rows.to_pylist())
    pairs.write_text("".join(lines), "utf-8")
    if shutil.which("eflomal-align"):
        outputs = work / "forward.txt", work / "reverse.txt"
        command = ["eflomal-align", "--overwrite", "-i", pairs, "-f", outputs[0], "-r", outputs[1]]
        timing = bench.process(command, repeats=1)
        best = min(quality(gold, *own) for own in (outputs, outputs[:1], outputs[1:]))
        found["eflomal"] = timing, best
    if importlib.util.find_spec("systran_align"):
        timing = bench.process([sys.executable, "-c", SYSTRAN, pairs], repeats=1)
        found["systran-align"] = timing, quality(gold, work / "systran.txt")
    return found


def read(path: Path) -> pa.Table:
    return csv.read_csv(path, parse_options=csv.ParseOptions(delimiter="\t", quote_char=False))


def run(bench: Bench):
    name = CORPORA[bench.size]
    corpus, links = bench.plain(f"bitext/{name}.tsv.zst"), bench.work / "links.txt"
    gold = bench.data / f"bitext/{name.removesuffix('-100k').removesuffix('-360k')}.test.jsonl"
    rows = read(corpus)

    training = bench.gramline("train", "aligner", corpus, "--out", "model")
    applying = bench.gramline("apply", "model", corpus, "--out", links)
    ours = quality(gold, links)
    yield Row("aligner train", "command", name, training)
    yield Row("aligner apply", "command", name, applying, ours)
    for peer, result in peers(bench, rows, gold).items():
        yield Row(
            "aligner train and apply", "command", name, training + applying, ours, peer, *result
        )
    yield Row(
        "aligner evaluate", "command", gold.name, bench.gramline("evaluate", "model", gold), ours
    )

    trained = bench.call(lambda: gramline.train("aligner", rows))
    yield Row("aligner train", "python", name, trained)
    yield Row("aligner apply", "python", name, bench.call(lambda: trained.result.apply(rows), 1))
    evaluated = bench.call(lambda: trained.result.evaluate(gold))
    yield Row(
        "aligner evaluate",
        "python",
        gold.name,
        evaluated,
        f"AER {evaluated.result['value'][1].as_py():.3f}",
    )
    if bench.size == "usual":
        yield clean(bench)


def clean(bench: Bench) -> Row:
    """Raw text, in which every fifth pair has another's target."""
    rows = read(bench.plain("bitext/tatoeba-en-fr.tsv.zst"))
    swapped = [n % 5 == 0 for n in range(len(rows))]
    others = [(n + 5 * 7919) % (len(rows) // 5 * 5) if own else n for n, own in enumerate(swapped)]
    noisy = pa.table({"source": rows["source"], "target": rows["target"].take(others)})
    timing = bench.call(lambda: gramline.train("aligner", noisy).apply(noisy, clean=True), 1)
    keep = timing.result["keep"].to_numpy()
    shares = f"keeps {keep[swapped].mean():.1%} of swapped pairs"
    shares += f" and {keep[[not own for own in swapped]].mean():.1%} of the rest"
    return Row("aligner train and clean", "python", "tatoeba-en-fr", timing, shares)
