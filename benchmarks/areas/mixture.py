"""The lowest perplexity: a mixture with a cache, beside KenLM's 5-gram model.

The two sides do different work. KenLM has only the 5-gram model, which is one part of the mixture,
so the rows show what the lower perplexity costs.

The Penn Treebank comes from the `treebank` package. Nothing was tuned on the large size's posts.
"""

import json
from importlib.util import find_spec

import kenlm_peer
from harness import ONE_THREAD, Row
from projects import flow_row
from verbs import describe, write_lines

import gramline

SETTINGS = {"tokenizer": "whitespace", "cache": True}
TRAIN = "mixture train, with patterns and caches"
EVALUATE = f"mixture evaluate, with patterns and caches{ONE_THREAD}"
ALONE = ", a 5-gram model alone"
QUALITY = "perplexity {perplexity:.1f}"


def corpus(bench):
    """Its name, and the rows to train on, to weight on and to test on."""
    if bench.size == "large":
        train, test = (
            bench.plain(f"documents/20news-words.{side}.txt.zst").read_text("utf-8").splitlines()
            for side in ("train", "test")
        )
        return "20news-words", [row for n, row in enumerate(train) if n % 10], train[::10], test
    import treebank

    train, dev, test = (treebank.penn[side].splitlines() for side in ("train", "valid", "test"))
    if bench.size == "tiny":
        return "a tenth of the Penn Treebank", *(s[: len(s) // 10] for s in (train, dev, test))
    return "Penn Treebank", train, dev, test


def run(bench):
    if bench.size != "large" and not find_spec("treebank"):
        return
    name, *sides = corpus(bench)
    sides = [[row for row in rows if row.strip()] for rows in sides]
    train, dev, test = (
        write_lines(bench.work / f"{side}.txt", rows)
        for side, rows in zip(("train", "dev", "test"), sides, strict=True)
    )
    options = "--dev", dev, "--cache", "--tokenizer", "whitespace", "--out", "mixed"
    ours = bench.gramline("train", "mixture", train, *options)
    model = gramline.load(bench.work / "mixed")
    quality, trainer, scorer = describe(QUALITY, model.evaluate(test)), (), ()
    if kenlm_peer.INSTALLED:
        trainer, scorer = five_gram(bench, sides[0], sides[2])
    yield Row(TRAIN, "command", name, ours, quality, *trainer)
    if bench.wants(TRAIN, "python"):
        ours = bench.call(lambda: gramline.train("mixture", train, dev=dev, **SETTINGS))
        yield Row(TRAIN, "python", name, ours, quality, *trainer)
    if bench.wants("mixture run"):
        toml = "\n".join(f"{key} = {json.dumps(value)}" for key, value in SETTINGS.items())
        yield flow_row(bench, "mixture", train, f"{name}, with a cache", toml, *trainer[:2])

    single = bench.one_thread()
    for row_per in ("line", "file"):
        label = f"{name}, a row per {row_per}"
        ours = single.call(lambda row_per=row_per: model.evaluate(test, row_per=row_per))
        quality = describe(QUALITY, ours.result)
        yield Row(EVALUATE, "python", label, ours, quality, *scorer)
        if bench.wants(EVALUATE, "command", label):
            ours = single.gramline("evaluate", "mixed", test, "--row-per", row_per)
            yield Row(EVALUATE, "command", label, ours, quality)


def five_gram(bench, train, test):
    """KenLM's training and scoring. It would skip <unk>, so that word gets another name."""
    train, test = ([row.replace("<unk>", "UNK") for row in rows] for rows in (train, test))
    built = kenlm_peer.train(bench, write_lines(bench.work / "renamed.txt", train), "k")
    model = kenlm_peer.load(bench, "k")
    scored = bench.call(lambda: kenlm_peer.perplexity(model, test))
    quality = QUALITY.format(perplexity=scored.result)
    return (kenlm_peer.TRAINER + ALONE, built, quality), (
        kenlm_peer.SCORER + ALONE,
        scored,
        quality,
    )
