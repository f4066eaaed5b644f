import json
import math
import shutil
import subprocess
from collections import defaultdict
from itertools import groupby, product

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gramline
from gramline.api.decoding import Decoder

LETTERS = ["<pad>", "<s>", "<unk>", "|", *"abcdefghijklmnopqrstuvwxyz'-"]
LINES = ["the cat sat on the mat", "the dog sat on the cat", "a cat's hat", "a t-shirt"] * 3
WIDE = {"beam_size": 3000, "beam_width": 200, "label_width": 200}


def heard(sounds, labels=LETTERS):
    """Logits with a frame and a blank for each sound. A pair is a label and a close second."""
    frames = np.full((2 * len(sounds), len(labels)), -12, np.float32)
    frames[1::2, 0] = 0
    for frame, sound in zip(frames[::2], sounds, strict=True):
        for rank, label in enumerate(sound if isinstance(sound, tuple) else [sound]):
            frame[labels.index(label)] = -0.5 * rank
    return frames


def transcript(model, frames, labels=LETTERS, **settings):
    return gramline.decode(model, frames, labels, **settings)["transcript"][0].as_py()


KAT = [*"the|", ("k", "c"), *"at|sat"]


@pytest.fixture(scope="module")
def lm():
    return gramline.train("ngram", LINES, order=3)


@pytest.fixture(scope="module")
def small_models(tmp_path_factory):
    lines = ["a b ab", "ab ba a", "b b a", "ba ab", "a"]
    plain, other = (gramline.train("ngram", lines, order=n) for n in (3, 2))
    arpa = tmp_path_factory.mktemp("speech") / "model.arpa"
    plain.export("arpa", arpa)
    return {
        "ngram": plain,
        "arpa": gramline.load(arpa),
        "compact": gramline.train("ngram", uses={"source": plain}, quantize=8),
        "no marks": gramline.train("ngram", lines, order=3, sentence_marks=False),
        "classes": gramline.train("word-classes", lines, classes=2),
        "cache": gramline.train("mixture", lines, uses={"a": plain, "b": other}, cache=True),
        "characters": gramline.train("ngram", lines, order=4, tokenizer="char"),
    }


@pytest.mark.parametrize(
    "kind", ["ngram", "arpa", "compact", "classes", "cache", "characters", "no marks"]
)
def test_scores_are_those_of_summing_every_alignment(small_models, kind):
    model, labels = small_models[kind], "_ ab"
    probs = np.random.default_rng(1).dirichlet(np.ones(4), 6)
    acoustic = defaultdict(float)
    for path in product(range(4), repeat=6):
        text = "".join(labels[label] for label, _ in groupby(path) if label)
        acoustic[" ".join(text.split())] += probs[range(6), path].prod()
    settings = {"lm_weight": 0.7, "word_bonus": 2, "nbest": 1000, "blank": "_", **WIDE}
    (found,) = gramline.decode(model, np.log(probs), list(labels), **settings)["nbest"].to_pylist()
    assert sorted(row["transcript"] for row in found) == sorted(acoustic)
    assert [row["score"] for row in found] == sorted((row["score"] for row in found), reverse=True)
    for text, score, acoustic_score in map(dict.values, found):
        assert acoustic_score == pytest.approx(math.log(acoustic[text]), abs=1e-4)
        if kind == "characters" or all(word in model for word in text.split()):
            prior = 0.7 * math.log(10) * model.score(text) + 2 * len(text.split())
            assert score == pytest.approx(acoustic_score + prior, abs=1e-4)


@pytest.mark.skipif(not shutil.which("build_binary"), reason="needs build_binary")
@pytest.mark.parametrize("layout", ["probing", "trie"])
def test_a_kenlm_binary_decodes_as_its_arpa_file_does(small_models, layout, tmp_path):
    arpa, binary = tmp_path / "model.arpa", tmp_path / "model.bin"
    small_models["ngram"].export("arpa", arpa)
    command = ["build_binary", "-S", "10M", layout, arpa, binary]
    subprocess.run(command, check=True, capture_output=True)
    frames = np.random.default_rng(0).normal(0, 2, (30, 4))
    expected, found = (
        gramline.decode(path, frames, ["", *" ab"], nbest=2, **WIDE)["nbest"][0].as_py()[0]
        for path in (arpa, binary)
    )
    assert found == pytest.approx(expected, abs=1e-3)


def test_the_language_model_decides_between_close_sounds(lm):
    assert transcript(lm, heard(KAT)) == "the cat sat"
    assert transcript(lm, heard(KAT), lm_weight=0, unknown_penalty=0) == "the kat sat"
    assert transcript(lm, heard("the|zebra|sat")) == "the zebra sat"
    assert transcript(lm, heard([*"a|t-sh", ("u", "i"), *"rt"])) == "a t-shirt"


def test_hot_words_win_whether_or_not_the_model_knows_them(lm):
    assert transcript(lm, heard(KAT), hot_words=["Kat"]) == "the kat sat"
    sounds = [*"the|", ("c", "h"), *"at|sat"]
    assert transcript(lm, heard(sounds), hot_words="hat,hatter") == "the hat sat"
    assert transcript(lm, heard(sounds), hot_words="hatter") == "the cat sat"


@pytest.mark.parametrize(
    ("labels", "sounds", "expected"),
    [
        (["<blk>", "▁the", "▁c", "▁k", "at"], ["▁the", ("▁k", "▁c"), "at"], "the cat"),
        (["[PAD]", "the", "c", "k", "##at"], ["the", ("k", "c"), "##at"], "the cat"),
        (["", "the</w>", "c", "k", "at</w>"], ["the</w>", ("k", "c"), "at</w>"], "the cat"),
        (["<pad>", *"|THECKA"], [*"THE|", ("K", "C"), *"AT"], "THE CAT"),
    ],
)
def test_kinds_of_label(lm, labels, sounds, expected):
    assert transcript(lm, heard(sounds, labels), labels) == expected


@pytest.mark.parametrize("tokenizer", ["whitespace", "char"])
def test_a_script_without_spaces(tokenizer):
    lines = ["我们 在 北京", "他们 在 北京"]
    lines = [line.replace(" ", "") for line in lines] if tokenizer == "char" else lines
    model, labels = gramline.train("ngram", lines, tokenizer=tokenizer), ["<pad>", *"我们在再北京"]
    frames = heard([*"我们", ("再", "在"), *"北京"], labels)
    assert transcript(model, frames, labels) == "我们在北京"


def test_a_model_of_sentence_pieces(english):
    lines = english["text"][:300].to_pylist() + LINES * 5
    model = gramline.train("ngram", lines, tokenizer="sentencepiece", pieces=500, order=3)
    assert transcript(model, heard(KAT)) == "the cat sat"


def test_files_of_labels(lm, tmp_path):
    numbers = {label: number for number, label in reversed(list(enumerate(LETTERS)))}
    files = {
        "vocab.json": json.dumps(numbers),
        "by-language.json": json.dumps({"eng": numbers}),
        "tokenizer.json": json.dumps({"model": {"vocab": [[label, 0] for label in LETTERS]}}),
        "vocab.txt": "\r\n".join(LETTERS),
        "tokens.txt": "".join(f"{label} {number} \n\n" for label, number in numbers.items()),
    }
    for name, content in files.items():
        (tmp_path / name).write_text(content, "utf-8-sig")
    for name in [*files, "."]:
        assert transcript(lm, heard(KAT), tmp_path / name) == "the cat sat"


def test_forms_of_logits(lm, tmp_path):
    frames = heard(KAT)
    np.save(tmp_path / "one.npy", frames)
    for data in (
        frames + 7,
        np.exp(frames) / np.exp(frames).sum(axis=1, keepdims=True),
        np.where(frames < -1, -np.inf, frames).astype(np.float16)[None],
        np.pad(frames, ((0, 0), (0, 2)), constant_values=-20),
        [frames, frames[:3]],
        frames.tolist(),
        {"logits": [frames]},
        pa.table({"logits": [frames.ravel()]}),
        pa.table({"logits": [[frames.tolist()]]}),
        tmp_path / "one.npy",
    ):
        assert transcript(lm, data) == "the cat sat"
    assert (
        transcript(lm, np.roll(frames, -1, axis=1)[:, [*range(2, 32)]], LETTERS[3:])
        == "the cat sat"
    )
    rows = pa.table({"logits": [None, [], frames.tolist()]})
    found = gramline.decode(lm, rows, LETTERS, nbest=2, word_times=True)
    assert found["transcript"].to_pylist() == [None, "", "the cat sat"]
    assert gramline.decode(lm, rows[:0], LETTERS, nbest=2, word_times=True).schema == found.schema


def test_padding_rounding_and_other_rows_change_no_transcript(lm):
    frames = heard(KAT)
    probs = np.exp(frames) / np.exp(frames).sum(axis=1, keepdims=True)
    padding = ((0, 20), (0, 0))
    rows = [
        probs,
        np.pad(probs, padding),
        np.floor(probs * 10) / 10,
        np.pad(frames, padding),
        np.pad(frames + 7, padding, constant_values=-100),
    ]
    found = gramline.decode(lm, rows, LETTERS, nbest=1)
    assert found["transcript"].to_pylist() == ["the cat sat"] * len(rows)
    scores = [nbest[0]["acoustic"] for nbest in found["nbest"].to_pylist()]
    assert [scores[row] for row in (1, 3, 4)] == pytest.approx([scores[0]] * 3, abs=1e-4)


def test_labels_without_a_space_get_a_note(lm, capsys, monkeypatch):
    monkeypatch.delenv("GRAMLINE_QUIET", raising=False)
    Decoder(lm, LETTERS)
    assert "no label is a space" not in capsys.readouterr().err
    Decoder(lm, [label.replace("|", "") for label in LETTERS])
    assert "no label is a space" in capsys.readouterr().err


def test_word_times(lm):
    frames = np.insert(heard(KAT), 4, heard("e")[0], axis=0)  # The e lasts two frames.
    found = gramline.decode(lm, frames, LETTERS, word_times=True, frame_seconds=0.1)
    assert [tuple(word.values()) for word in found["words"][0].as_py()] == [
        ("the", 0.0, 0.6),
        ("cat", 0.9, 1.4),
        ("sat", 1.7, 2.2),
    ]


@pytest.mark.parametrize("kind", ["ngram", "cache"])
def test_chunks_change_nothing(small_models, kind):
    frames = np.random.default_rng(0).normal(0, 2, (300, 4))
    decoder = Decoder(small_models[kind], ["", *" ab"], nbest=3, word_times=True)
    (whole,) = decoder.decode(frames).drop("logits").to_pylist()
    recording, chunks = decoder.start(), np.split(frames, [1, 1, 50, 177])
    assert [recording.feed(chunk) for chunk in chunks][-1] == whole
    rows = {"logits": [frames[:9], *chunks], "call": [1, 2, 2, 2, 2, 2]}
    found = decoder.decode(rows, {"recording": "call"}).drop(["logits", "call"])
    assert found.to_pylist()[-1] == whole


def test_error_rates(lm):
    rows = {
        "logits": [heard("the|cat|sat"), heard("a|dog"), heard("a")],
        "text": ["The cat, it sat!", "the dog", None],
    }
    wer, cer = Decoder(lm, LETTERS).evaluate(rows).to_pylist()
    assert (wer["value"], wer["low"], wer["high"], wer["n"]) == (2 / 6, 1 / 4, 1 / 2, 2)
    assert cer["value"] == (2 + 3) / (11 + 6)


def test_tuning_finds_that_the_model_misleads_and_keeps_given_weights(lm):
    dev = {"logits": [heard([*"the|", ("h", "c"), *"at"])], "text": ["the hat"]}
    decoder = Decoder(lm, LETTERS, lm_weight=1)
    assert decoder.tune(dev)["lm_weight"] == 1
    assert transcript(lm, dev) == "the cat"
    assert transcript(lm, dev, dev=dev) == "the hat"


def test_the_command_with_one_group_of_a_model(cli, tmp_path):
    rows = {"text": ["the cat sat", "the kat sat"], "lang": ["en", "nl"]}
    gramline.train("ngram", rows, by="lang").save(tmp_path / "lm")
    (tmp_path / "vocab.json").write_text(json.dumps(LETTERS))
    row = {"id": 7, "text": "the cat sat", "logits": heard(KAT).tolist()}
    (tmp_path / "rows.jsonl").write_text(json.dumps(row))
    done = cli("decode", "lm", "rows.jsonl", "--labels", ".", "--group", "nl", cwd=tmp_path)
    assert json.loads(done.stdout) == {"id": 7, "text": "the cat sat", "transcript": "the kat sat"}
    assert "WER 0.3333" in done.stderr
    with pytest.raises(gramline.InputError, match="Add --group"):
        Decoder(tmp_path / "lm", LETTERS)


def test_wrong_requests_are_explained(lm):
    frames, broken = heard(KAT), heard(KAT)
    broken[2, 5] = np.nan
    for message, data, labels, settings in (
        ("row 2: frame 3 of the logits has nan", [frames, broken], LETTERS, {}),
        ("has 22 numbers, but there are 32 labels", frames.T, LETTERS, {}),
        (r"shape \(22,\), but must be frames by labels", frames.argmax(axis=1), LETTERS, {}),
        ("row 2: a frame has 31 numbers", [frames, frames[:, 1:]], LETTERS, {}),
        ("Name it with --blank", frames[:, 3:], LETTERS[3:], {}),
        ("no label with the number 1", frames, {"": 0, "a": 2}, {}),
        ("cannot be read", frames, "nowhere.json", {}),
        ('no column "logits"', {"text": ["a"]}, LETTERS, {}),
        ("must be a list of frames", {"logits": ["[[0]]"]}, LETTERS, {}),
        ('hot word "R2D2"', frames, LETTERS, {"hot_words": "R2D2"}),
        ('Did you mean "nbest"', frames, LETTERS, {"n_best": 2}),
        ('no column "text"', frames, LETTERS, {"dev": frames}),
    ):
        with pytest.raises(gramline.InputError, match=message):
            gramline.decode(lm, data, labels, **settings)


def test_real_speech_has_no_more_errors_than_with_pyctcdecode(data):
    """pyctcdecode 0.5 has a WER of 0.152 on these rows under the same model."""
    model = gramline.train("ngram", data / "speech/text.txt.zst", order=4)
    decoder = Decoder(model, data / "speech/vocab.json")
    assert decoder.evaluate(pq.read_table(data / "speech/dev.parquet"))["value"][0].as_py() < 0.152
