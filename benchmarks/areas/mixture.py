"""The lowest perplexity on the Penn Treebank, beside a 5-gram model's.

The corpus comes from the `treebank` package.
"""

from importlib.util import find_spec

from harness import Row

import gramline

NAME = "Penn Treebank"


def perplexity(model, path, row_per):
    values = {
        row["metric"]: row["value"] for row in model.evaluate(path, row_per=row_per).to_pylist()
    }
    return f"perplexity {values['perplexity']:.1f}"


def run(bench):
    if bench.size != "usual" or not find_spec("treebank"):
        return
    import treebank

    train, valid, test = paths = [bench.work / f"{name}.txt" for name in ("train", "valid", "test")]
    for path in paths:
        path.write_text(treebank.penn[path.stem], "utf-8")
    settings = {"tokenizer": "whitespace"}
    plain = bench.call(lambda: gramline.train("ngram", train, **settings))
    yield Row("ngram train", "python", NAME, plain, perplexity(plain.result, test, "line"))
    mixed = bench.call(lambda: gramline.train("mixture", train, dev=valid, cache=True, **settings))
    yield Row("mixture train, with a cache", "python", NAME, mixed)
    for row_per in ("line", "file"):
        scored = bench.call(lambda row_per=row_per: perplexity(mixed.result, test, row_per))
        yield Row(f"mixture evaluate, a row per {row_per}", "python", NAME, scored, scored.result)
