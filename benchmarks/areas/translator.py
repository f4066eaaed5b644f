"""Training, with tuning, and decoding, beside Thot (`sil-machine[thot]`) if it is installed.

THOT_PYTHON names the interpreter of another environment that has Thot. Above the tiny size, Thot
takes many minutes.
"""

import importlib.util
import os
import sys
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
from harness import Bench, Row, Timing
from pyarrow import csv

import gramline
from gramline.models.translator.scoring import METRICS, statistics

# Thot has the settings that its package starts from, and sets its own tuning pairs aside. Its
# tuning is cut to the first step, since in full it takes many times as long as all the rest.
THOT = """
import shutil, sys
from importlib.resources import files
from machine.corpora import TextFileTextCorpus
from machine.translation.thot import ThotSmtModel, ThotSmtModelTrainer

if sys.argv[1] == "train":
    shutil.copytree(files("machine") / "jobs/thot/thot-new-model", "thot", dirs_exist_ok=True)
    source, target = (TextFileTextCorpus(f"{side}/pairs.txt") for side in ("source", "target"))
    with ThotSmtModelTrainer("hmm", source.align_rows(target), "thot/smt.cfg") as trainer:
        trainer._model_weight_tuner.max_function_evaluations = 1
        trainer.train()
        trainer.save()
else:
    with ThotSmtModel("hmm", "thot/smt.cfg") as model, open("thot.txt", "w") as out:
        for result in model.translate_batch(open("test.txt").read().splitlines()):
            print(result.translation, file=out)
"""
TSV = csv.ParseOptions(delimiter="\t", quote_char=False)


def quality(outputs: list[str], references: pa.ChunkedArray) -> str:
    found = statistics(pa.array(outputs), references.combine_chunks())
    bleu, chrf = (metric.of({name: own.sum() for name, own in found.items()}) for metric in METRICS)
    return f"BLEU {bleu:.1f}, chrF {chrf:.1f}"


def thot(bench: Bench, rows: pa.Table, test: pa.Table) -> tuple[Timing, Timing, str] | None:
    python = os.environ.get("THOT_PYTHON") or (importlib.util.find_spec("thot") and sys.executable)
    if not python:
        return None
    texts = {"source/pairs": rows["source"], "target/pairs": rows["target"], "test": test["source"]}
    for name, column in texts.items():
        (bench.work / name).parent.mkdir(exist_ok=True)
        (bench.work / f"{name}.txt").write_text("\n".join(column.to_pylist()) + "\n", "utf-8")
    training, decoding = (bench.process([python, "-c", THOT, job], 1) for job in ("train", "apply"))
    outputs = (bench.work / "thot.txt").read_text("utf-8").splitlines()
    return training, decoding, quality(outputs, test["target"])


def run(bench: Bench):
    if bench.size == "large":
        yield from raw_text(bench)
        return
    for pair in ("en-de", "en-fr") if bench.size == "usual" else ("en-de",):
        name = f"multi30k-{pair}"
        train, dev, test = (
            bench.plain(f"bitext/{name}.{n}.tsv.zst") for n in ("train", "val", "test2016")
        )
        settings = ["--tokenizer", "whitespace"]
        if bench.size == "tiny":
            train, name = dev, f"{name}.val"
        else:
            settings += ["--dev", dev]
        rows, held_out = (csv.read_csv(path, parse_options=TSV) for path in (train, test))
        repeats = None if pair == "en-de" else 1  # Kernels are compiled by then.
        training = bench.gramline(
            "train", "translator", train, *settings, "--out", "model", repeats=repeats
        )
        decoding = bench.gramline(
            "apply", "model", test, "--output-format", "text", repeats=repeats
        )
        ours = quality(decoding.result.splitlines(), held_out["target"])
        peer = thot(bench, rows, held_out) if pair == "en-de" else None
        for number, (job, timing) in enumerate((("train", training), ("apply", decoding))):
            theirs = ("Thot", peer[number], peer[2]) if peer else ()
            yield Row(f"translator {job}", "command", name, timing, ours, *theirs)
        if pair == "en-de":
            yield Row(
                "translator evaluate",
                "command",
                name,
                bench.gramline("evaluate", "model", test, repeats=1),
                ours,
            )
            model = gramline.load(bench.work / "model")
            yield Row(
                "translator apply", "python", name, bench.call(partial(model.apply, held_out)), ours
            )


def raw_text(bench: Bench):
    """Untokenised pairs under the defaults. No test source is among the training pairs."""
    rows = csv.read_csv(bench.plain("bitext/tatoeba-en-fr.tsv.zst"), parse_options=TSV)
    test = rows.take(list(range(0, len(rows), 100)))
    rows = rows.filter(pc.invert(pc.is_in(rows["source"], test["source"].combine_chunks())))
    trained = bench.call(lambda: gramline.train("translator", rows), 1)
    applied = bench.call(lambda: trained.result.apply(test))
    ours = quality(applied.result["translation"].to_pylist(), test["target"])
    yield Row("translator train", "python", "tatoeba-en-fr", trained, ours)
    yield Row("translator apply", "python", "tatoeba-en-fr", applied, ours)
    yield Row(
        "translator evaluate",
        "python",
        "tatoeba-en-fr",
        bench.call(lambda: trained.result.evaluate(test), 1),
        ours,
    )
