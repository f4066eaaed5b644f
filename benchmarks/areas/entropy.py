"""Entropy figures, beside counting words in Python and SciPy's entropy of the counts."""

import json
import math
from collections import Counter

from harness import Row
from scipy import stats

from gramline.measures import entropy


def run(bench):
    corpus = {"tiny": "1m.test", "usual": "1m.train", "large": "10m.train"}[bench.size]
    name = f"english/{corpus}.txt.zst"
    path = bench.plain(name)

    def theirs():
        counts = Counter()
        with path.open(encoding="utf-8") as file:
            while lines := file.readlines(1 << 20):
                counts.update("".join(lines).split())
        return stats.entropy(list(counts.values())) / math.log(2)

    ours = bench.call(lambda: entropy(path, tokenizer="whitespace", held_out_size="0"))
    peer = bench.call(theirs)
    bits = last(ours.result.to_pylist(), "unigram_entropy_bits")
    qualities = f"{bits:.6f} bits", "Counter and SciPy", peer, f"{peer.result:.6f} bits"
    yield Row("entropy of words", "python", name, ours, *qualities)

    for other in (name, "chinese/peoples-daily.train.txt.zst")[: 1 if bench.size == "tiny" else 2]:
        timing = bench.gramline("entropy", bench.data / other, "--json")
        bits = last(json.loads(timing.result), "held_out_bits_per_character")
        yield Row("entropy, all figures", "command", other, timing, f"{bits:.3f} bits a character")


def last(rows, metric):
    return [row["value"] for row in rows if row["metric"] == metric][-1]
