"""Entropy figures, beside counting words in Python and SciPy's entropy of the counts."""

import inspect
import json
import sys
from collections import Counter

from harness import Row
from projects import Trial, server
from scipy.special import entr

import gramline

CORPUS = {"tiny": "1m.test", "usual": "1m.train", "large": "10m.train"}
PEER = "Counter and SciPy"


def counted_bits(path):
    counts = Counter()
    with open(path, encoding="utf-8") as file:  # noqa: PTH123
        while lines := file.readlines(1 << 20):
            counts.update("".join(lines).split())
    total = counts.total()
    return entr([count / total for count in counts.values()]).sum() / 0.6931471805599453


def run(bench):
    name = f"english/{CORPUS[bench.size]}"
    path = bench.plain(f"{name}.txt.zst")
    ours = bench.call(lambda: gramline.entropy(path, tokenizer="whitespace", held_out_size="0"))
    peer = bench.call(lambda: counted_bits(path))
    bits = last(ours.result.to_pylist(), "unigram_entropy_bits")
    qualities = f"{bits:.6f} bits", PEER, peer, f"{peer.result:.6f} bits"
    yield Row("entropy of words", "python", name, ours, *qualities)

    ours = bench.gramline("entropy", path, "--tokenizer", "whitespace", "--held-out-size", 0)
    program = "from collections import Counter\nfrom scipy.special import entr\n"
    program += f"{inspect.getsource(counted_bits)}\nprint(counted_bits({str(path)!r}))"
    script = bench.process([sys.executable, "-c", program])
    yield Row("entropy of words", "command", name, ours, "", PEER, script)

    ours = bench.gramline("entropy", path, "--json")
    bits = last(json.loads(ours.result), "held_out_bits_per_character")
    yield Row("entropy, all figures", "command", name, ours, f"{bits:.3f} bits a character")

    trial = Trial(bench, "flow", '[corpora.main]\npaths = "landing"\n').land(path)
    with server(bench):
        trial.run()
    yield Row("entropy step, all figures", "flow", name, trial.steps("entropy"))

    if bench.size == "usual":
        corpus = '[corpora.main]\npaths = "landing"\n'
        model = '[models.lm]\nkind = "ngram"\ncorpus = "main"\n'
        for number, (job, toml) in enumerate({"with": corpus + model, "without": corpus}.items()):
            trial = Trial(bench, f"web-{number}", toml).land(bench.plain("web/hplt.jsonl.zst"))
            with server(bench):
                whole = trial.run()
            step = trial.steps("entropy")
            share = f"{step.seconds / whole.seconds:.0%} of the run"
            yield Row(f"entropy step, {job} a model", "flow", "web/hplt", step, share)


def last(rows, metric):
    return [row["value"] for row in rows if row["metric"] == metric][-1]
