"""Each kind through a flow: its count and train steps, and the scoring of its own corpus.

The `command` rows of the kinds' own areas have the peers.
"""

import numpy as np
import pyarrow as pa
from harness import Row
from projects import Trial, server

from gramline.storage.writers import write_rows

WHITESPACE = 'tokenizer = "whitespace"'
KINDS = {
    "ngram": ("english/10m.train.txt.zst", WHITESPACE),
    "selector": ("english/1m.train.txt.zst", 'general = "{data}/documents/20news.train.jsonl.zst"'),
    "aligner": ("bitext/hansards-100k.tsv.zst", WHITESPACE),
    "translator": ("bitext/multi30k-en-de.train.tsv.zst", WHITESPACE),
    "segmenter": ("chinese/peoples-daily.train.txt.zst", ""),
    "corrector": ("english/1m.train.txt.zst", ""),
    "gaussian-mixture": ("documents/20news.train.jsonl.zst", "clusters = 20"),
    "word-classes": ("chinese/peoples-daily.min3.txt.zst", WHITESPACE),
    "topics": ("documents/20news-words.train.txt.zst", WHITESPACE),
    "naive-bayes": ("documents/20news.train.jsonl.zst", ""),
    "regression": (None, ""),
    "glyphs": ("glyphs/digits.train.parquet", ""),
}
SLOW_TO_APPLY = ("translator", "corrector", "glyphs")


def run(bench):
    if bench.size != "usual":
        return
    numbers = np.random.default_rng(0).normal(size=(33, 1_000_000))
    table = pa.table(
        {f"x{i}": own for i, own in enumerate(numbers[1:])} | {"target": numbers.sum(0)}
    )
    write_rows(table.to_batches(), bench.work / "numbers.parquet")
    with server(bench):
        for kind, (name, more) in KINDS.items():
            settings = '[corpora.main]\npaths = "landing"\nentropy = false\n[models.model]\n'
            settings += f'kind = "{kind}"\ncorpus = "main"\n{more.format(data=bench.data)}\n'
            settings += 'score = "main"' * (kind not in SLOW_TO_APPLY)
            trial = Trial(bench, kind, settings)
            whole = trial.land(bench.data / name if name else bench.work / "numbers.parquet").run()
            steps = ("ingest", "count", "train", "evaluate", "score")
            split = ", ".join(
                f"{step} {trial.seconds[step]:.2g}" for step in steps if trial.seconds[step]
            )
            label = name.partition(".")[0] if name else "1,000,000 x 32"
            yield Row(f"run: {kind}", "flow", label, whole, f"seconds: {split}")
