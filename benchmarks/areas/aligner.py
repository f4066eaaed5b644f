"""Aligning a corpus beside eflomal, whose one job is our train plus apply.

systran-align (fast_align) is the faster peer only at the tiny size. On a million pairs eflomal
takes minutes, so the large size meets it on the largest real corpus instead.
"""

import importlib.util
import shutil
import sys
from pathlib import Path

import pyarrow as pa
from harness import Bench, Row, Timing
from verbs import Verbs, read, write_lines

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


def cells(text: str, separators: str = "-") -> set[tuple[str, ...]]:
    return {tuple(link.split(sep)) for link in text.split() for sep in separators if sep in link}


def quality(gold: Path, *outputs: Path) -> str:
    """The AER of the links that all outputs share. The gold pairs are a corpus's first."""
    answers = read(gold)["links"].to_pylist()
    hits = sizes = 0
    for answer, *lines in zip(
        answers, *(o.read_text().splitlines() for o in outputs), strict=False
    ):
        links = set.intersection(*map(cells, lines))
        hits += len(links & cells(answer)) + len(links & cells(answer, "-?"))
        sizes += len(links) + len(cells(answer))
    return f"AER {1 - hits / sizes:.3f}"


def peers(bench: Bench, rows: pa.Table, gold: Path) -> dict[str, tuple[Timing, str]]:
    pairs, work, results = bench.work / "pairs.txt", bench.work, {}
    write_lines(pairs, (f"{row['source']} ||| {row['target']}" for row in rows.to_pylist()))
    if shutil.which("eflomal-align"):
        outputs = work / "forward.txt", work / "reverse.txt"
        command = ["eflomal-align", "--overwrite", "-i", pairs, "-f", outputs[0], "-r", outputs[1]]
        timing = bench.process(command, repeats=1)
        best = min(quality(gold, *files) for files in (outputs, outputs[:1], outputs[1:]))
        results["eflomal"] = timing, best
    if bench.size == "tiny" and importlib.util.find_spec("systran_align"):
        timing = bench.process([sys.executable, "-c", SYSTRAN, pairs], repeats=1)
        results["systran-align"] = timing, quality(gold, work / "systran.txt")
    return results


def million(corpus: Path) -> Path:
    """The pairs again and again. Each copy gets its own last word, or training would skip it."""
    header, *lines = corpus.read_text("utf-8").split("\n")[:-1]
    copies = [line.replace("\t", f" {n}\t") + f" {n}" for n in (1, 2) for line in lines]
    return write_lines(corpus.with_name("million.tsv"), [header, *(lines + copies)[:1_000_000]])


def run(bench: Bench):
    name = CORPORA[bench.size]
    corpus = bench.plain(f"bitext/{name}.tsv.zst")
    gold = bench.data / f"bitext/{name.removesuffix('-100k').removesuffix('-360k')}.test.jsonl"
    pairs = ("hansards, 1M pairs", million(corpus)) if bench.size == "large" else (name, corpus)
    inputs = {"train": pairs, "apply": pairs, "evaluate": (gold.stem, gold)}
    verbs = Verbs(bench, "aligner", inputs, "AER {aer:.3f}")
    yield from verbs.rows('score = "main"')

    both = {
        interface: verbs.timings["train", interface] + verbs.timings["apply", interface]
        for interface in ("python", "command")
    }
    if bench.size == "large":
        training = bench.gramline("train", "aligner", corpus, "--out", "model", repeats=1)
        both = {
            "command": training + bench.gramline("apply", "model", corpus, "--out", "found.txt")
        }
    ours = quality(gold, bench.work / "found.txt")
    for peer, theirs in peers(bench, read(corpus), gold).items():
        # eflomal's Python interface starts the same program on files, so one timing serves both.
        for interface in both if peer == "eflomal" else ["command"]:
            yield Row(
                "aligner train and apply", interface, name, both[interface], ours, peer, *theirs
            )
    if bench.size == "usual":
        yield clean(bench)
        yield clean_four_noises(bench)
        yield chinese(bench)


def chinese(bench: Bench) -> Row:
    """450 pairs of distant languages, with no other training text."""
    gold = bench.plain("bitext/zh-en.dev.jsonl.zst")
    rows = read(gold).drop_columns("links")
    timing = bench.call(lambda: gramline.train("aligner", rows).apply(rows))
    found = write_lines(bench.work / "found.txt", timing.result["links"].to_pylist())
    eflomal = peers(bench, rows, gold).get("eflomal")
    peer = ("eflomal", *eflomal) if eflomal else ()
    return Row("aligner train and apply", "python", "zh-en", timing, quality(gold, found), *peer)


def clean_four_noises(bench: Bench) -> Row:
    """12,000 English-German pairs, of which one in forty has each noise."""
    german, french = (
        read(bench.plain(f"bitext/multi30k-en-{code}.train.tsv.zst"))[:12_000].to_pylist()
        for code in ("de", "fr")
    )
    for n in range(0, len(german), 40):
        foreign, swapped, halved, longer = german[n : n + 4]
        foreign["target"] = french[n]["target"]
        swapped["source"], swapped["target"] = swapped["target"], swapped["source"]
        words = halved["target"].split()
        halved["target"] = " ".join(words[: len(words) // 2])
        longer["target"] += " " + german[n + 20]["target"]
    noisy = pa.Table.from_pylist(german)
    timing = bench.call(lambda: gramline.train("aligner", noisy).apply(noisy, clean=True), 1)
    kept = timing.result["keep"].to_numpy().reshape(-1, 40).mean(axis=0)
    names = "French", "swapped", "halved", "lengthened"
    shares = ", ".join(f"{kept[n]:.1%} of {name}" for n, name in enumerate(names))
    shares = f"keeps {shares} and {kept[4:].mean():.1%} of the rest"
    return Row("aligner train and clean", "python", "multi30k-en-de, 12,000 pairs", timing, shares)


def clean(bench: Bench) -> Row:
    """Raw text, in which every fifth pair has another's target."""
    rows = read(bench.plain("bitext/tatoeba-en-fr.tsv.zst"))
    swapped = [n % 5 == 0 for n in range(len(rows))]
    others = [
        (n + 5 * 7919) % (len(rows) // 5 * 5) if swap else n for n, swap in enumerate(swapped)
    ]
    noisy = pa.table({"source": rows["source"], "target": rows["target"].take(others)})
    timing = bench.call(lambda: gramline.train("aligner", noisy).apply(noisy, clean=True), 1)
    keep = timing.result["keep"].to_numpy()
    shares = f"keeps {keep[swapped].mean():.1%} of swapped pairs"
    shares += f" and {keep[[not swap for swap in swapped]].mean():.1%} of the rest"
    return Row("aligner train and clean", "python", "tatoeba-en-fr", timing, shares)
