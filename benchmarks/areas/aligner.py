"""Aligning a corpus beside eflomal, whose one job is our train plus apply.

Gramline trains on a repeated pair once, so both sides get the corpus without its repeats. One row
has it as it comes. Both train on the sentences that they are measured on, and neither sees their
links. systran-align (fast_align) is the faster peer only at the tiny size.
"""

import importlib.util
import shutil
import sys
from pathlib import Path

import pyarrow as pa
from harness import Bench, Row, Timing
from projects import flow_row
from verbs import Verbs, read, write_lines

import gramline

CORPORA = {"tiny": "xlwa-en-et", "usual": "hansards-100k", "large": "hansards-360k"}
MOST_GOLD_PAIRS = 500
BOTH = "aligner train and apply"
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
        timing = bench.process(command)
        best = min(quality(gold, *files) for files in (outputs, outputs[:1], outputs[1:]))
        results["eflomal"] = timing, best
    if bench.size == "tiny" and importlib.util.find_spec("systran_align"):
        timing = bench.process([sys.executable, "-c", SYSTRAN, pairs])
        results["systran-align"] = timing, quality(gold, work / "systran.txt")
    return results


def without_repeats(corpus: Path) -> Path:
    """The first pairs all stay, since gold links are given by their place."""
    lines = corpus.read_text("utf-8").split("\n")[:-1]
    first = lines[: 1 + MOST_GOLD_PAIRS]
    others = dict.fromkeys(lines[len(first) :])
    for line in first:
        others.pop(line, None)
    return write_lines(corpus.with_name("distinct.tsv"), [*first, *others])


def run(bench: Bench):
    name = CORPORA[bench.size]
    corpus = bench.plain(f"bitext/{name}.tsv.zst")
    gold = bench.data / f"bitext/{name.removesuffix('-100k').removesuffix('-360k')}.test.jsonl"
    distinct = without_repeats(corpus)
    label = f"{name}, {len(read(distinct)):,} distinct pairs"
    yield from beside_peers(bench, label, distinct, gold)
    if bench.size == "usual":
        as_it_comes = f"{name}, with its repeats"
        if bench.wants(BOTH, input=as_it_comes):
            yield from beside_peers(bench, as_it_comes, corpus, gold)
        yield chinese(bench)
        if bench.wants("aligner train and clean"):
            yield clean(bench)
            yield clean_four_noises(bench)
    if any(bench.wants(f"aligner {verb}") for verb in ("train", "apply", "evaluate")):
        pairs = label, distinct
        inputs = {"train": pairs, "apply": pairs, "evaluate": (gold.stem, gold)}
        yield from Verbs(bench, "aligner", inputs, "AER {aer:.3f}").verbs()


def beside_peers(bench: Bench, label: str, corpus: Path, gold: Path):
    rows = read(corpus)
    ours = bench.gramline("train", "aligner", corpus, "--out", "both")
    ours += bench.gramline("apply", "both", corpus, "--out", "found.txt")
    aer, others = quality(gold, bench.work / "found.txt"), peers(bench, rows, gold)
    for peer, theirs in others.items():
        yield Row(BOTH, "command", label, ours, aer, peer, *theirs)
    if not others:
        yield Row(BOTH, "command", label, ours, aer)
    # eflomal's Python interface starts the same program on files, so one timing serves both.
    eflomal = ("eflomal", *others["eflomal"]) if "eflomal" in others else ()
    if bench.wants(BOTH, "python", label):
        ours = bench.call(lambda: gramline.train("aligner", rows).apply(rows))
        yield Row(BOTH, "python", label, ours, aer, *eflomal)
    if bench.wants("aligner run", "flow", label):
        yield flow_row(bench, "aligner", corpus, label, 'score = "main"', *eflomal[:2])


def chinese(bench: Bench) -> Row:
    """450 pairs of distant languages, with no other training text."""
    gold = bench.plain("bitext/zh-en.dev.jsonl.zst")
    rows = read(gold).drop_columns("links")
    timing = bench.call(lambda: gramline.train("aligner", rows).apply(rows))
    found = write_lines(bench.work / "found.txt", timing.result["links"].to_pylist())
    eflomal = peers(bench, rows, gold).get("eflomal")
    peer = ("eflomal", *eflomal) if eflomal else ()
    return Row(BOTH, "python", "zh-en, 450 pairs", timing, quality(gold, found), *peer)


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
    timing = bench.call(lambda: gramline.train("aligner", noisy).apply(noisy, clean=True))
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
    timing = bench.call(lambda: gramline.train("aligner", noisy).apply(noisy, clean=True))
    keep = timing.result["keep"].to_numpy()
    shares = f"keeps {keep[swapped].mean():.1%} of swapped pairs"
    shares += f" and {keep[[not swap for swap in swapped]].mean():.1%} of the rest"
    return Row("aligner train and clean", "python", "tatoeba-en-fr", timing, shares)
