"""The peak resident memory of whole processes, against the `memory` that they were given.

Each input is awkward in one way. A job passes if it stays within the limit, whether it finishes
or refuses.
"""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from harness import GRAMLINE, Row
from projects import Trial, server

CORPUS = {"tiny": "1m.train", "usual": "10m.train", "large": "32m.train"}
WORD_KINDS = ("ngram", "word-classes", "topics", "naive-bayes", "index", "corrector", "segmenter")
PROJECT = """memory = "512MB"
[corpora.main]
paths = "landing"
dedup = "near"
[models.lm]
kind = "ngram"
corpus = "main"
order = 3
[exports.clean]
corpus = "main"
where = "lm.perplexity < 1000"
to = "out"
"""


def run(bench):
    path = bench.plain(f"english/{CORPUS[bench.size]}.txt.zst")
    text = path.read_text()
    lines, words = text.splitlines(), text.count(" ")

    def texts(name, rows):
        table = pa.table({"text": rows, "label": np.arange(len(rows)) % 3})
        pq.write_table(table, bench.work / name, row_group_size=50_000)
        return name

    def measured(job, megabytes, *arguments):
        source = next(name for name in arguments if name.endswith(".parquet"))
        timing, verdict = peak(bench, megabytes, *arguments, "--memory", f"{megabytes}MB")
        return Row(job, "command", source.removesuffix(".parquet"), timing, verdict)

    many = texts("sentences.parquet", lines)
    giant = texts("one giant row.parquet", [*lines[:2000], text.replace("\n", " ")])
    distinct = [" ".join(f"w{n + i:x}" for i in range(10)) for n in range(0, words // 2, 10)]
    distinct = texts("distinct words.parquet", distinct)
    small = texts("small.parquet", lines[:2000])
    for kind in (*WORD_KINDS, "gaussian-mixture"):
        train = "train", kind, "--column", "text=text"
        for source, megabytes in ((many, 256), (distinct, 800), (giant, 1024)):
            yield measured(f"{kind} train", megabytes, *train, source, "--out", "large")
        bench.gramline(*train, small, "--out", kind, repeats=1)
        yield measured(f"{kind} apply", 1024, "apply", kind, giant, "--out", "out.parquet")
    yield measured("ngram evaluate", 256, "evaluate", "ngram", many)
    for command in ("ngrams", "entropy"):
        yield measured(command, 256, command, many)
    cleaning = "--with", "repair", "--dedup", "near", "--out", "out.parquet"
    yield measured("clean, near dedup", 512, "clean", many, *cleaning)

    pairs = bench.work / "pairs.parquet"
    pq.write_table(pa.table({"source": lines[::10], "target": lines[::10]}), pairs)
    for kind in ("aligner", "translator"):
        yield measured(f"{kind} train", 512, "train", kind, pairs.name, "--out", "large")

    for name, columns in (("tall table.parquet", 8), ("wide table.parquet", 700)):
        values = np.random.default_rng(0).normal(size=(columns, 2 * words // columns))
        names = ["target", *(f"x{number}" for number in range(1, columns))]
        pq.write_table(pa.table(list(values), names), bench.work / name)
        for kind in ("regression", "gaussian-mixture"):
            yield measured(f"{kind} train", 256, "train", kind, name, "--out", "large")

    copies = bench.work / "copies.txt"
    copies.write_text("".join(f"{line} too\n" for line in lines[::2]))
    trial = Trial(bench, "flow", PROJECT).land(path).land(copies)
    with server(bench):
        timing, verdict = peak(bench, 512, "run", "--project", trial.folder)
    yield Row("near dedup, ngram and export", "flow", "sentences", timing, verdict)


def peak(bench, megabytes, *arguments):
    shell = "sh", "-c", '"$@" 2>&1 >/dev/null; echo $?', "sh"
    timing = bench.process([*shell, *GRAMLINE, *arguments], repeats=1)
    outcome = "done"
    if timing.result.split()[-1] not in ("0", "3"):
        outcome = "refused" if "Raise memory" in timing.result else "FAILED"
    side = "within" if timing.peak_bytes <= megabytes << 20 else "OVER"
    return timing, f"{outcome}, {side} {megabytes:,} MB"
