"""Training, with tuning, and decoding. At the tiny size, beside Thot (`sil-machine[thot]`).

THOT_PYTHON names the interpreter of another environment that has Thot. Above the tiny size, Thot
takes many minutes.
"""

import importlib.util
import os
import sys

import pyarrow as pa
from harness import Bench, Row
from verbs import Peer, Verbs, describe, read, write_lines

import gramline
from gramline.models.translator.scoring import METRICS, statistics

QUALITY = "BLEU {bleu:.1f}, chrF {chrf:.1f}"
# Thot has the settings that its package starts from, and sets its own tuning pairs aside. Its
# tuning is cut to the first step, since in full it takes many times as long as all the rest.
THOT_TRAIN = """
import shutil
from importlib.resources import files
from machine.corpora import TextFileTextCorpus
from machine.translation.thot import ThotSmtModelTrainer

shutil.copytree(files("machine") / "jobs/thot/thot-new-model", "thot", dirs_exist_ok=True)
source, target = (TextFileTextCorpus(f"{side}/pairs.txt") for side in ("source", "target"))
def work():
    trainer = ThotSmtModelTrainer("hmm", source.align_rows(target), "thot/smt.cfg")
    trainer._model_weight_tuner.max_function_evaluations = 1
    trainer.train()
    return trainer
def write(trainer):
    trainer.save()
    trainer.close()
"""
THOT_APPLY = """
from machine.translation.thot import ThotSmtModel

model, lines = ThotSmtModel("hmm", "thot/smt.cfg"), open("test.txt").read().splitlines()
def work():
    return model.translate_batch(lines)
def write(results):
    with open("thot.txt", "w") as out:
        out.writelines(f"{result.translation}\\n" for result in results)
"""


def thot(bench: Bench, rows: pa.Table, test: pa.Table) -> dict[str, Peer]:
    """Its evaluation is its decoding, with the scoring left out."""
    python = os.environ.get("THOT_PYTHON") or (importlib.util.find_spec("thot") and sys.executable)
    if not python:
        return {}
    texts = {"source/pairs": rows["source"], "target/pairs": rows["target"], "test": test["source"]}
    for name, column in texts.items():
        (bench.work / name).parent.mkdir(exist_ok=True)
        write_lines(bench.work / f"{name}.txt", column.to_pylist())
    training, decoding = (
        Peer.run(bench, "Thot", script, python=python, one_thread=False)
        for script in (THOT_TRAIN, THOT_APPLY)
    )
    per_row = statistics(read(bench.work / "thot.txt")["text"].chunk(0), test["target"].chunk(0))
    sums = {name: counts.sum() for name, counts in per_row.items()}
    training.quality = decoding.quality = QUALITY.format_map({m.name: m.of(sums) for m in METRICS})
    return {"train": training, "apply": decoding, "evaluate": decoding}


def corpora(bench: Bench) -> dict[str, list[str]]:
    """The training lines and the test lines, with their header, by label."""

    def lines(name):
        return bench.plain(f"bitext/{name}.tsv.zst").read_text("utf-8").split("\n")[:-1]

    if bench.size == "large":
        # Raw text. No test source is among the training pairs.
        header, *pairs = lines("tatoeba-en-fr")
        test = pairs[::16][:10_000]
        sources = {line.partition("\t")[0] for line in test}
        rest = [line for line in pairs if line.partition("\t")[0] not in sources]
        return {"tatoeba-en-fr": [header, *rest], "tatoeba-en-fr, 10,000 others": [header, *test]}
    train, test = lines("multi30k-en-de.train"), lines("multi30k-en-de.test2016")
    if bench.size == "tiny":
        return {"multi30k-en-de, 500 pairs": train[:501], "multi30k-en-de.test, 100": test[:101]}
    return {"multi30k-en-de": train, "multi30k-en-de.test": test}


def run(bench: Bench):
    train, test = (
        (label, write_lines(bench.work / f"pairs-{number}.tsv", lines))
        for number, (label, lines) in enumerate(corpora(bench).items())
    )
    settings = {} if bench.size == "large" else {"tokenizer": "whitespace"}
    peers = thot(bench, read(train[1]), read(test[1])) if bench.size == "tiny" else {}
    inputs = {"train": train, "apply": test, "evaluate": test}
    verbs = Verbs(bench, "translator", inputs, QUALITY, settings, peers)
    yield from verbs.rows()
    if bench.size == "usual" and bench.wants("translator train", "python", "multi30k-en-fr"):
        pairs, held_out = (
            bench.plain(f"bitext/multi30k-en-fr.{part}.tsv.zst") for part in ("train", "test2016")
        )
        trained = bench.call(lambda: gramline.train("translator", pairs, **settings))
        quality = describe(verbs.quality, trained.result.evaluate(held_out))
        yield Row("translator train", "python", "multi30k-en-fr", trained, quality)
