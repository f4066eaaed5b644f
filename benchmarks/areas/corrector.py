"""The corrector beside symspellpy, which gets the same corpus and looks up one word at a time.

That is its fastest use. Its `lookup_compound`, which also splits and joins words, is far slower.
"""

import importlib.util
import json
import re
from collections import Counter

import pyarrow as pa
from harness import Row

import gramline
from gramline.demo.samples import misspellings
from gramline.models.corrector.comparison import compare

WORD = re.compile(r"[A-Za-z]+(?:'[A-Za-z]+)*")


def train_symspell(corpus):
    from symspellpy import SymSpell, Verbosity

    speller = SymSpell(max_dictionary_edit_distance=2, prefix_length=7)
    counts = Counter()
    with corpus.open(encoding="utf-8") as file:
        while lines := file.readlines(1 << 22):
            counts.update(WORD.findall("".join(lines).lower()))
    for word, count in counts.items():
        if count > 1:  # It never changes a word that it knows, so it is better without these.
            speller.create_dictionary_entry(word, count)

    def respell(match):
        typed = match[0]
        found = speller.lookup(typed.lower(), Verbosity.TOP, include_unknown=True)[0].term
        if found == typed.lower():
            return typed
        return found.capitalize() if typed[0].isupper() else found

    return lambda text: WORD.sub(respell, text)


def quality(rows, corrections, in_context):
    texts, targets = (rows[name].combine_chunks() for name in ("text", "target"))
    if not in_context:
        right = sum(a == b for a, b in zip(corrections, targets.to_pylist(), strict=True))
        return f"top-1 {right / len(targets):.3f}"
    sums = {name: own.sum() for name, own in compare(texts, pa.array(corrections), targets).items()}
    return f"fixed {sums['fixed'] / sums['errors']:.1%}, broke {sums['broken'] / sums['right']:.2%}"


def read_pairs(path):
    return [tuple(line.split("\t")) for line in path.read_text("utf-8").splitlines()[1:]]


def unshared_errors(bench, holbrook):
    """Birkbeck without any pair that Holbrook could also have."""
    typed, meant = (set(" ".join(own.to_pylist()).lower().split()) for own in holbrook.columns)
    pairs = read_pairs(bench.data / "spelling/birkbeck.train.tsv")
    lines = [f"{a}\t{b}\n" for a, b in pairs if not (a in typed and b in meant)]
    (bench.work / "errors.tsv").write_text("text\ttarget\n" + "".join(lines), "utf-8")
    return bench.work / "errors.tsv"


def run(bench):
    size = {"tiny": "1m", "usual": "10m", "large": "32m"}[bench.size]
    corpus, name = bench.plain(f"english/{size}.train.txt.zst"), f"english/{size}"
    running = bench.data / "spelling/holbrook.test.jsonl"
    holbrook = pa.Table.from_pylist(list(map(json.loads, running.read_text("utf-8").splitlines())))
    errors, folder = unshared_errors(bench, holbrook), bench.work / "corrector"

    repeats = 1 if bench.size == "large" else None
    trained = bench.call(lambda: gramline.train("corrector", corpus, errors=errors), repeats)
    model, row, respell = trained.result, Row("corrector train", "python", name, trained), None
    if importlib.util.find_spec("symspellpy"):
        row.peer, row.theirs = "symspellpy", bench.call(lambda: train_symspell(corpus), repeats=1)
        respell = row.theirs.result
    yield row
    arguments = "train", "corrector", corpus, "--errors", errors, "--out", folder
    yield Row("corrector train", "command", name, bench.gramline(*arguments, repeats=1))

    words = zip(*read_pairs(bench.data / "spelling/wikipedia.test.tsv"), strict=True)
    paragraphs = {"tiny": 100, "usual": 3000, "large": 30_000}[bench.size]
    inputs = {
        "wikipedia.test": pa.table(dict(zip(("text", "target"), words, strict=True))),
        "holbrook.test": holbrook,
        f"{paragraphs:,} paragraphs with generated slips": misspellings.rows(paragraphs, seed=7),
    }
    for label, rows in inputs.items():
        texts, in_context = rows["text"].to_pylist(), label != "wikipedia.test"
        ours = bench.call(lambda rows=rows: model.apply(rows))
        found = quality(rows, ours.result["correction"].to_pylist(), in_context)
        row = Row("corrector apply", "python", label, ours, found)
        if respell:
            row.theirs = bench.call(lambda texts=texts: list(map(respell, texts)), repeats=1)
            row.peer, row.peer_quality = "symspellpy", quality(rows, row.theirs.result, in_context)
        yield row
    applied = bench.gramline("apply", folder, running, "--out", bench.work / "corrected.jsonl")
    yield Row("corrector apply", "command", "holbrook.test", applied)
    measured = bench.call(lambda: model.evaluate(holbrook))
    accuracy = f"word accuracy {measured.result['value'][0].as_py():.3f}"
    yield Row("corrector evaluate", "python", "holbrook.test", measured, accuracy)
    yield Row(
        "corrector evaluate",
        "command",
        "holbrook.test",
        bench.gramline("evaluate", folder, running),
    )
