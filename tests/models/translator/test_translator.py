import numpy as np
import pyarrow as pa
import pytest

import gramline
from gramline.demo.samples import bitext
from gramline.models import saved
from gramline.models.translator import phrases


def table(pairs):
    return pa.table({"source": list(pairs), "target": list(pairs.values())})


def bleu(model, rows):
    return model.evaluate(rows)["value"][0].as_py()


@pytest.fixture(scope="module")
def few():
    pairs = {
        "John sleeps": "Jean dort",
        "Mary sleeps": "Marie dort",
        "John loves Paul": "Jean aime Paul",
        "Paul loves Mary": "Paul aime Marie",
        "Paul sings (often), really!": "Paul chante (souvent), vraiment !",
    }
    return gramline.train("translator", table(pairs))


@pytest.mark.parametrize("weights", ["tuned", "noisy-channel"])
def test_john_loves_mary(few, weights):
    assert few.translate("John loves Mary", weights=weights) == "Jean aime Marie"
    assert "weights are the defaults" in few.notes[0]


def test_spacing_follows_the_training_text(few):
    assert few.translate("Mary sings (often), really!") == "Marie chante (souvent), vraiment !"


def test_new_sentences_of_the_generated_grammar_are_translated(translator):
    assert bleu(translator, bitext.rows(100, 60)) > 90


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("The cat sees a red car.", "Le chat voit une voiture rouge."),
        ("the cat sees John", "le chat voit Jean"),
        ("John sees the KING. My dog hides us.", "Jean voit le roi. Mon chien nous cache."),
        ("John sees Zorblax.", "Jean voit Zorblax."),
        ("John sees [https://example.org/a?b=1].", "Jean voit [https://example.org/a?b=1]."),
        ("9:30", "9:30"),
        (" \n", ""),
    ],
)
def test_raw_text_comes_back_cased_and_spaced(translator, source, expected):
    assert translator.translate(source) == expected


def test_tokenised_text_stays_tokenised():
    rows = table({"the cat .": "le chat .", "The dog .": "Le chien ."})
    model = gramline.train("translator", rows, tokenizer="whitespace")
    assert model.translate("the cat . &amp;") == "le chat . &amp;"


def test_subword_pieces_give_back_plain_text(generated):
    model = gramline.train(
        "translator", generated[:300], tokenizer="sentencepiece", pieces=600, weights="default"
    )
    assert model.translate("John") == "Jean"


def test_a_very_long_row_is_translated_in_pieces(translator):
    assert translator.translate("John sees Mary " * 400).split().count("voit") == 400


@pytest.mark.parametrize("source", ["The cat sees a car.", "John sees us. Mary hides a red key."])
def test_nbest_lists_are_distinct_sorted_and_explain_their_scores(translator, source):
    (row,) = translator.apply(pa.table({"source": [source]}), nbest=8).to_pylist()
    texts, scores = ([entry[name] for entry in row["nbest"]] for name in ("translation", "score"))
    assert texts[0] == row["translation"] == translator.translate(source)
    assert len(set(texts)) == 8
    assert scores == sorted(scores, reverse=True)
    for entry in row["nbest"]:
        parts = [weight * entry["features"][name] for name, weight in translator.weights.items()]
        assert sum(parts) == pytest.approx(entry["score"])


def test_tuning_corrects_weights_that_suit_the_pairs_badly(generated):
    """The references to tune on leave adjectives where English has them."""
    dev = bitext.rows(150, 61)
    plain = gramline.train(
        "translator", generated, weights="default", distortion_limit=0, phrase_length=1
    )
    dev = pa.table({"source": dev["source"], "target": plain.apply(dev)["translation"]})
    tuned = gramline.train("translator", generated, dev=dev, phrase_length=1, tuning_rounds=3)
    assert bleu(tuned, dev) > tuned.trace["objective"][0].as_py() + 5


def test_a_larger_language_model_decides_between_translations():
    rows = table(
        {"a bank": "une banque", "the bank": "la rive", "the": "la", "a": "une", "bank": "banque"}
    )
    for word in ("rive", "banque"):
        lm = gramline.train("ngram", [f"une {word}", f"la {word}"] * 5 + ["rive banque"], order=2)
        model = gramline.train("translator", rows, uses={"lm": lm}, weights="default,extra_lm=20")
        assert model.translate("a bank") == f"une {word}"


def test_phrase_probabilities_sum_to_at_most_one(translator):
    entries = translator.inner.export("phrases")
    entries = entries.append_column("p", [np.exp(entries["target_given_source"].to_numpy())])
    sums = entries.group_by("source").aggregate([("p", "sum")])
    assert np.max(sums["p_sum"]) < 1.01
    best = max(
        (row for row in entries.to_pylist() if row["source"] == "red car"), key=lambda row: row["p"]
    )
    assert best["target"] == "voiture rouge"


def test_a_table_made_in_small_batches_is_the_same(generated, monkeypatch):
    def table(**limits):
        settings = {"weights": "default", "phrase_options": 2}
        model = gramline.train("translator", generated[:300], **settings, **limits)
        return saved.fingerprint(model.inner)

    whole = table()
    monkeypatch.setattr(phrases, "_BYTES_PER_PAIR", 30_000)
    monkeypatch.setattr(phrases, "_ROWS_AT_ONCE", 101)
    assert table(memory="256MB", threads=8) == whole


def test_text_that_cannot_fit_is_refused(generated, monkeypatch):
    monkeypatch.setattr("gramline.models.translator.bitext._BYTES_PER_TOKEN", 100_000)
    with pytest.raises(gramline.InputError, match="do not fit in 256MB"):
        gramline.train("translator", generated, memory="256MB")


@pytest.mark.parametrize(
    ("weights", "message"),
    [("noisy", "noisy-channel"), ("word=1", '"words"'), ("lm=nan", "from -1000"), ("lm=", "lm")],
)
def test_wrong_weights_are_explained(few, weights, message):
    with pytest.raises(gramline.InputError, match=message):
        few.translate("John", weights=weights)


def test_multi30k(data):
    name = "bitext/multi30k-en-de"
    settings = {"tokenizer": "whitespace", "weights": "default"}
    model = gramline.train("translator", data / f"{name}.train.tsv.zst", **settings)
    assert bleu(model, data / f"{name}.test2016.tsv.zst") >= 33.5


def test_everyday_sentences_after_tatoeba(data):
    from pyarrow import csv

    options = csv.ParseOptions(delimiter="\t", quote_char=False)
    rows = csv.read_csv(data / "bitext/tatoeba-en-fr.tsv.zst", parse_options=options)
    model = gramline.train("translator", rows.take(np.arange(0, len(rows), 5)), weights="default")
    assert model.translate("Where is the station?") in (
        "Où est la gare ?",
        "Où se trouve la gare ?",
    )
    assert model.translate("My brother has a red car.") == "Mon frère a une voiture rouge."
