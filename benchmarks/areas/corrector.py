"""The corrector beside symspellpy, which gets the same corpus and looks up one word at a time.

That is its fastest use. Its `lookup_compound`, which also splits and joins words, is far slower.
Gramline also learns from Birkbeck's misspellings, which symspellpy has no way to use. Quality is on
sentences of web pages, which neither has seen.
"""

import json
import random
import re
from importlib.util import find_spec

import pyarrow as pa
from harness import ONE_THREAD, Bench, Row
from verbs import Peer, Verbs, read, write_lines

from gramline.demo.samples import misspellings
from gramline.models.corrector.comparison import compare

QUALITY = "fixed {fixed:.1%}, broke {broken:.2%}"
SYMSPELL = """
import collections, re, sys
from symspellpy import SymSpell, Verbosity
WORD = re.compile(r"[A-Za-z]+(?:'[A-Za-z]+)*")
text = open(sys.argv[1], encoding="utf-8")
"""
TRAIN = """
chunks = list(iter(lambda: "".join(text.readlines(1 << 22)), ""))
def work():
    speller, counts = SymSpell(), collections.Counter()
    for chunk in chunks:
        counts.update(WORD.findall(chunk.lower()))
    for word, count in counts.items():
        if count > 1:  # It never changes a word that it knows, so it is better without these.
            speller.create_dictionary_entry(word, count)
    return speller
def write(speller):
    speller.save_pickle("speller", compressed=False)
"""
APPLY = """
speller, lines = SymSpell(), text.readlines()
speller.load_pickle("speller", compressed=False)
def respell(match):
    typed = match[0]
    best = speller.lookup(typed.lower(), Verbosity.TOP, include_unknown=True)[0].term
    if best == typed.lower():
        return typed
    return best.capitalize() if typed[0].isupper() else best
def work():
    return [WORD.sub(respell, line) for line in lines]
def write(lines):
    with open("respelt.txt", "w", encoding="utf-8") as out:
        out.writelines(lines)
"""
# This replaces the dictionary that it trained with the English one that it ships.
SHIPPED = """
from importlib.resources import files
speller = SymSpell()
speller.load_dictionary(str(files("symspellpy") / "frequency_dictionary_en_82_765.txt"), 0, 1)
"""
EVALUATE = """
import json
rows = list(map(json.loads, lines))
def work():
    sums = collections.Counter()
    for row in rows:
        texts = row["text"], WORD.sub(respell, row["text"]), row["target"]
        sums.update((a == c, b == c) for a, b, c in zip(*map(WORD.findall, texts)))
    return sums
write = print
"""


def in_context(rows: pa.Table, corrections: pa.ChunkedArray) -> str:
    columns = (column.combine_chunks() for column in (rows["text"], corrections, rows["target"]))
    sums = {name: counts.sum() for name, counts in compare(*columns).items()}
    return QUALITY.format(
        fixed=sums["fixed"] / sums["errors"], broken=sums["broken"] / sums["right"]
    )


def alone(rows: pa.Table, corrections: pa.ChunkedArray) -> str:
    return f"top-1 {(corrections.to_numpy() == rows['target'].to_numpy()).mean():.3f}"


def symspell(bench: Bench, rows: pa.Table, quality, shipped: bool = False) -> Peer:
    typed = write_lines(bench.work / "typed.txt", rows["text"].to_pylist())
    name = "symspellpy, with its own dictionary" if shipped else "symspellpy"
    peer = Peer.run(bench, name, SYMSPELL + APPLY + SHIPPED * shipped, typed)
    peer.quality = quality(rows, read(bench.work / "respelt.txt")["text"])
    return peer


def unshared_errors(bench: Bench, holbrook: pa.Table):
    """Birkbeck without any pair that Holbrook could also have."""
    typed, meant = (
        set(" ".join(column.to_pylist()).lower().split()) for column in holbrook.columns
    )
    lines = (bench.data / "spelling/birkbeck.train.tsv").read_text("utf-8").splitlines()[1:]
    pairs = (line.split("\t") for line in lines)
    kept = [f"{a}\t{b}" for a, b in pairs if not (a in typed and b in meant)]
    return write_lines(bench.work / "errors.tsv", ["text\ttarget", *kept])


def edited_prose(bench: Bench) -> tuple[list[str], list[str]]:
    """Sentences of web pages' main text, and each with one letter lost, doubled or swapped."""
    lines = pa.input_stream(bench.data / "web/pages.jsonl.zst").read().splitlines()
    pages = [json.loads(line)["gold"] or "" for line in lines]
    pattern = r"(?<=\. )[A-Z][a-z]+ [^.\n]{20,100} the [a-z]{4,}[^.\n]{0,80}\.(?= )"
    draw = random.Random(0)
    right, typed = draw.sample(sorted(set(re.findall(pattern, "\n".join(pages)))), 1000), []
    for sentence in right:
        word = draw.choice(list(re.finditer(r"(?<= )[a-z]{4,}", sentence)))
        at = draw.randrange(word.start(), word.end() - 1)
        a, b = sentence[at : at + 2]
        slip = draw.choice([b, a + a + b, b + a if a != b else a])
        typed.append(sentence[:at] + slip + sentence[at + 2 :])
    return right, typed


def sentences(rows: pa.Table, corrections: pa.ChunkedArray) -> str:
    right = corrections.to_numpy() == rows["target"].to_numpy()
    clean = rows["text"].to_numpy() == rows["target"].to_numpy()
    changed, fixed = 1 - right[clean].mean(), right[~clean].mean()
    return f"changed {changed:.1%} of right sentences, fixed {fixed:.1%} of the others"


def run(bench: Bench):
    size, count = {"tiny": ("1m", 100), "usual": ("10m", 3000), "large": ("32m", 30_000)}[
        bench.size
    ]
    corpus, rows = bench.plain(f"english/{size}.train.txt.zst"), misspellings.rows(count, seed=7)
    holbrook = read(bench.data / "spelling/holbrook.test.jsonl")
    label = f"{count:,} paragraphs with generated slips"
    inputs = {
        "train": (f"english/{size}", corpus),
        "apply": (label, write_lines(bench.work / "slips.txt", rows["text"].to_pylist())),
        "evaluate": (
            label,
            write_lines(bench.work / "gold.jsonl", map(json.dumps, rows.to_pylist())),
        ),
    }
    right, typed = edited_prose(bench)
    prose = pa.table({"text": right + typed, "target": right + right})
    peers = {}
    if find_spec("symspellpy"):
        peers["train"] = Peer.run(bench, "symspellpy", SYMSPELL + TRAIN, corpus)
        if bench.wants("corrector apply*"):
            peers["apply"] = symspell(bench, rows, in_context)
        if bench.wants("corrector evaluate*"):
            script = SYMSPELL + APPLY + EVALUATE
            peers["evaluate"] = Peer.run(bench, "symspellpy", script, inputs["evaluate"][1])
        their_quality = symspell(bench.once(), prose, sentences).quality
        for peer in peers.values():
            peer.quality = their_quality

    def quality(model):
        return sentences(prose, model.apply(prose)["correction"])

    verbs = Verbs(
        bench, "corrector", inputs, quality, {"errors": unshared_errors(bench, holbrook)}, peers
    )
    yield from verbs.rows()
    wikipedia = read(bench.data / "spelling/wikipedia.test.tsv")
    job, single = f"corrector apply{ONE_THREAD}", bench.one_thread()
    for name, real, measure, shipped in (
        ("wikipedia.test", wikipedia, alone, False),
        ("holbrook.test", holbrook, in_context, False),
        ("2,000 sentences of web pages, half with a slip", prose, sentences, True),
    ):
        if bench.size != "large" and bench.wants(job, "python", name):
            ours = single.call(lambda real=real: verbs.model.apply(real))
            peer = symspell(bench, real, measure, shipped) if peers else None
            beside = peer.beside("python", single) if peer else ()
            yield Row(job, "python", name, ours, measure(real, ours.result["correction"]), *beside)
