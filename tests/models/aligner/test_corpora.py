"""Quality on real corpora, with the same defaults for each."""

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import csv

import gramline


def error_rate(model, gold):
    return next(row["value"] for row in model.evaluate(gold).to_pylist() if row["metric"] == "aer")


def read_pairs(data, name):
    options = csv.ParseOptions(delimiter="\t", quote_char=False)
    return csv.read_csv(data / f"bitext/{name}.tsv.zst", parse_options=options)


def test_hansards(data):
    model = gramline.train("aligner", data / "bitext/hansards-100k.tsv.zst")
    assert error_rate(model, data / "bitext/hansards.test.jsonl") <= 0.051


@pytest.mark.parametrize(("tokenizer", "most"), [("word", 0.17), ("whitespace", 0.18)])
def test_three_languages_with_little_text(data, tokenizer, most):
    rates = []
    for language in ("es", "et", "nl"):
        name = f"bitext/xlwa-en-{language}"
        model = gramline.train("aligner", data / f"{name}.tsv.zst", tokenizer=tokenizer)
        rates.append(error_rate(model, data / f"{name}.test.jsonl"))
    assert np.mean(rates) <= most


def test_chinese_from_a_few_hundred_pairs(data):
    """The best of eflomal's symmetrisations has 0.33."""
    pairs = data / "bitext/zh-en.dev.jsonl.zst"
    assert error_rate(gramline.train("aligner", pairs), pairs) <= 0.25


@pytest.mark.parametrize("is_known", [True, False])
def test_four_noises_are_found_by_a_model_trained_on_them(data, is_known):
    """With its letters exchanged, German is a language that no identifier knows."""
    rows = read_pairs(data, "multi30k-en-de.train")[:6000]
    french = read_pairs(data, "multi30k-en-fr.train")["target"][:6000].to_pylist()
    cipher = {} if is_known else str.maketrans("aeioubdgkmnrst", "ouaeigbdtnmsrk")
    sources = rows["source"].to_pylist()
    targets = [text.translate(cipher) for text in rows["target"].to_pylist()]
    for n in range(0, len(rows), 40):
        targets[n] = french[n]
        sources[n + 1], targets[n + 1] = targets[n + 1], sources[n + 1]
        words = targets[n + 2].split()
        targets[n + 2] = " ".join(words[: len(words) // 2])
        targets[n + 3] += " " + targets[n + 20]
    noisy = pa.table({"source": sources, "target": targets})
    found = gramline.train("aligner", noisy).apply(noisy, clean=True)
    keep = np.asarray(found["keep"]).reshape(-1, 40)
    assert (keep[:, :4].mean(axis=0) <= 0.1).all()
    assert keep[:, 4:].mean() >= 0.98
    reasons = np.array(found["reason"].to_pylist()).reshape(-1, 40)
    assert (reasons[:, 4:] == "language").mean() < 0.001


def test_swapped_targets_are_found_by_a_model_trained_on_them(data):
    roc_auc_score = pytest.importorskip("sklearn.metrics").roc_auc_score
    rows = read_pairs(data, "tatoeba-en-fr")
    targets = np.arange(len(rows))
    swapped = np.random.default_rng(0).choice(len(rows), len(rows) // 5, replace=False)
    targets[swapped] = np.roll(swapped, 1)
    noisy = pa.table({"source": rows["source"], "target": rows["target"].take(targets)})
    found = gramline.train("aligner", noisy).apply(
        noisy.take(np.arange(0, len(rows), 4)), clean=True
    )
    sound, keep = (targets == np.arange(len(rows)))[::4], np.asarray(found["keep"])
    assert roc_auc_score(sound, found["score"]) >= 0.98
    assert keep[sound].mean() > 0.98
    assert keep[~sound].mean() < 0.03
