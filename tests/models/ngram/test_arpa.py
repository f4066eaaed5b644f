import gzip
import lzma
import random
import re

import numpy as np
import pytest

import gramline
from gramline.models.ngram.arpa import sections
from gramline.models.ngram.automaton import advance
from gramline.models.ngram.model import Ngram

CLEAN = """\\data\\
ngram 1=6
ngram 2=4
ngram 3=2

\\1-grams:
-2\t<unk>\t0
0\t<s>\t-0.5
-0.7\t</s>\t0
-0.6\tb\t-0.25
-0.5\ta\t-0.125
-0.9\té\t0

\\2-grams:
-0.3\t<s> a\t-0.1
-0.4\ta b\t-0.2
-0.45\tb </s>\t0
-0.55\tb a\t0

\\3-grams:
-0.05\t<s> a b
-0.06\ta b </s>

\\end\\
"""
TEXTS = ["a b", "b a é", "a b a b", "é", "a a b b"]


@pytest.fixture(autouse=True)
def load(tmp_path, monkeypatch):
    monkeypatch.setattr("gramline.models.ngram.arpa.cache.cache_folder", lambda n: tmp_path / n)

    def load(content, name="model.arpa", **settings):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return gramline.load(tmp_path / name, **settings)

    return load


def scores(model, texts=TEXTS):
    return model.apply(texts)["log10_prob"].to_pylist()


def test_scores_follow_the_backoff_rule(load):
    model = load(CLEAN)
    assert model.score("a b") == pytest.approx(-0.3 - 0.05 - 0.06)
    assert model.score("a b é") == pytest.approx(-0.3 - 0.05 + (-0.2 - 0.25 - 0.9) - 0.7)
    assert model.score("zebra") == pytest.approx(-0.5 - 2 - 0.7)


VARIANTS = {
    "crlf": CLEAN.replace("\n", "\r\n"),
    "spaces": CLEAN.replace("\t", "  "),
    "no unk": CLEAN.replace("-2\t<unk>\t0\n", "").replace("1=6", "1=5"),
    "capital unk": CLEAN.replace("<unk>", "<UNK>"),
    "-99": CLEAN.replace("0\t<s>\t", "-99\t<s>\t"),
    "-inf": CLEAN.replace("0\t<s>\t", "-inf\t<s>\t"),
    "missing backoffs": CLEAN.replace("\t0\n", "\n"),
    "exponents": CLEAN.replace("-0.05", "-5E-2").replace("-0.125", "-.0125e+01"),
    "irstlm": "\n"
    + re.sub(r"ngram (\d)=", r"ngram  \1=     ", CLEAN).replace("\n\n\\end", "\n\\end"),
    "comments and a byte-order mark": "\ufeff# made by hand\n" + CLEAN.rstrip(),
    "an empty order": CLEAN.replace("3=2", "3=2\nngram 4=0").replace("\\end", "\\4-grams:\n\\end"),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_variants_score_as_the_clean_file_does(load, name):
    assert scores(load(VARIANTS[name])) == pytest.approx(scores(load(CLEAN)))
    assert np.isfinite(load(VARIANTS[name]).score("zebra"))


def test_pieces_may_end_anywhere(load, monkeypatch, tmp_path):
    expected = scores(load(CLEAN))
    for size in range(52, 120):
        monkeypatch.setattr(sections, "PIECE_BYTES", size)
        assert scores(gramline.Model(Ngram.from_arpa(tmp_path / "model.arpa"))) == expected


def backed_off(table, context, word):
    if (*context, word) in table:
        return table[*context, word][0]
    return table.get(context, (0, 0))[1] + backed_off(table, context[1:], word)


@pytest.mark.parametrize("seed", range(15))
def test_ngrams_without_their_prefixes_or_suffixes_score_by_the_definition(load, seed):
    draw = random.Random(seed)
    grams = {(word,) for word in ["<s>", "</s>", "<unk>", *"abc"]}
    grams |= {tuple(draw.choices("abc", k=draw.randint(2, 4))) for _ in range(3 * seed)}
    table = {gram: (-draw.random(), -draw.random() * (len(gram) < 4)) for gram in sorted(grams)}
    text = "\\data\\\n"
    text += "".join(f"ngram {n}={sum(len(g) == n for g in grams)}\n" for n in range(1, 5))
    for n in range(1, 5):
        lines = [f"{p} {' '.join(g)} {b}\n" for g, (p, b) in table.items() if len(g) == n]
        text += f"\\{n}-grams:\n" + "".join(draw.sample(lines, len(lines)))
    model, words = load(text + "\\end\\\n"), ["<s>", *draw.choices("abc", k=1200)]
    expected = [
        backed_off(table, tuple(words[max(i - 3, 0) : i]), words[i]) for i in range(1, 1201)
    ]
    found = model.token_scores(" ".join(words), eos=False)
    assert [score.log10_prob for score in found] == pytest.approx(expected, abs=1e-5)
    state = model.automaton.start
    for word, wanted in zip(words[1:200], expected, strict=False):
        log_prob, state = advance(model.automaton, state, 3 + "abc".index(word))
        assert log_prob == pytest.approx(wanted, abs=1e-5)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN[: CLEAN.index("-0.45")], r"line 16, in the section \\2-grams: the file ends"),
        (CLEAN[: CLEAN.index("ngram 3")], r"line 3, in the section \\data\\ the file ends"),
        (CLEAN.replace("-0.45\tb </s>\t0\n", ""), r"line 19.*announces 4 n-grams.*only 3"),
        (CLEAN.replace("2=4", "2=3"), "announces 3 n-grams, but there are more"),
        (CLEAN.replace("1=6", "1=7"), r"1-grams.*only 6"),
        (CLEAN.replace("1=6", "1=" + "9" * 15), "memory"),
        (CLEAN.replace("-0.4\t", "0.4\t"), r"line 16.*at most 0.*0\.4"),
        (CLEAN.replace("-0.4\t", "nan\t"), "line 16"),
        (CLEAN.replace("a b\t-0.2", "a b\t-0.2x"), "line 16"),
        (CLEAN.replace("b a\t", "b q\t"), r'line 18.*"q" is not among the 1-grams'),
        (CLEAN.replace("b a\t", "a b\t"), r'"a b" more than once'),
        (CLEAN.replace("\té\t", "\ta\t"), r'"a" more than once'),
        (CLEAN.replace("\\3-grams", "\\4-grams"), r"expected \\3-grams: next"),
        (CLEAN.encode("latin-1"), r"line 12.*not UTF-8"),
        ("iARPA\n" + CLEAN, "compile-lm"),
        ("mmap lm http://kheafield.com/code format version 5\n\0", "cut short"),
        ("just some text\n", "neither a saved model nor an ARPA file"),
        ("", "neither a saved model nor an ARPA file"),
        pytest.param("x" * (9 << 20), "a line of over 4 MB", id="one huge line"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "file",
)
def test_a_damaged_file_gets_its_section_and_line(load, content, message):
    with pytest.raises(gramline.InputError, match=message):
        load(content)


def test_no_shortened_file_loads(load):
    whole = CLEAN.rstrip().encode()
    for size in range(len(whole)):
        with pytest.raises(gramline.InputError):
            load(whole[:size])
    with pytest.raises(gramline.InputError, match="cut short"):
        load(gzip.compress(whole)[:-12], "model.arpa.gz")


@pytest.mark.usefixtures("capped")
def test_fuzzed_files_are_refused_or_score_finitely(tmp_path):
    draw, path, loaded = random.Random(0), tmp_path / "fuzzed.arpa", 0
    pieces = re.findall(rb"\s|\S+", CLEAN.encode())
    extras = [*pieces, b"1e999", b"-1e999", b"9" * 40, b"\xff", b"\0", b"\\", b"-", b".", b"1e"]
    for _ in range(1500):
        damaged = list(pieces)
        for _ in range(draw.randint(1, 3)):
            at = draw.randrange(len(damaged))
            damaged[at : at + draw.randint(0, 2)] = draw.choices(extras, k=draw.randint(0, 2))
        path.write_bytes(b"".join(damaged))
        try:
            model = Ngram.from_arpa(path)
        except gramline.InputError:
            continue
        loaded += 1
        assert np.isfinite([model.score(text) for text in [*TEXTS, "zebra"]]).all()
        assert b"".join(model.export("arpa")).endswith(b"\\end\\\n")
    assert 20 < loaded < 1000


def test_a_file_converts_once_and_again_when_it_changes(load, monkeypatch, tmp_path):
    first = load(CLEAN)
    assert load(CLEAN.replace("-0.06", "-0.16")).score("a b") == pytest.approx(-0.51)
    with monkeypatch.context() as patch:
        patch.setattr(Ngram, "from_arpa", None)
        assert load(CLEAN, "copy.lm", lowercase=True).score("A B") == first.score("a b")
    for path in (tmp_path / "arpa").glob("*/words.npy"):
        path.write_bytes(b"damaged")
    assert scores(load(CLEAN)) == scores(first)


@pytest.mark.parametrize("suffix", ["", ".gz", ".zst", ".bz2", ".xz"])
def test_an_export_loads_again_with_the_same_scores(english, tmp_path, suffix):
    model, path = gramline.train("ngram", english[:200], order=4), tmp_path / f"model.arpa{suffix}"
    model.export("arpa", path)
    held_out = english[200:260]
    loaded = gramline.load(path, tokenizer="word")
    assert scores(loaded, held_out) == pytest.approx(scores(model, held_out), rel=1e-6)
    if suffix == ".xz":
        assert lzma.decompress(path.read_bytes()).startswith(b"\\data\\")


@pytest.mark.parametrize("settings", [{}, {"prune": "0,1"}, {"max_size": "400KB"}, {"quantize": 8}])
def test_an_export_scores_the_same_in_kenlm(english, tmp_path, settings):
    kenlm = pytest.importorskip("kenlm")
    model = gramline.train("ngram", english[:800], order=4, **settings)
    model.export("arpa", tmp_path / "model.arpa")
    theirs = kenlm.Model(str(tmp_path / "model.arpa"))
    for text in english["text"][780:860].to_pylist():
        ours = model.token_scores(text)
        expected = theirs.full_scores(" ".join(score.token for score in ours[:-1]))
        assert [score[1] for score in ours] == pytest.approx(
            [score[0] for score in expected], abs=1e-5
        )


def test_the_vocabulary_is_exported_one_word_a_line(load, tmp_path):
    load(CLEAN).export("vocabulary", tmp_path / "words.txt")
    assert (tmp_path / "words.txt").read_text("utf-8") == "a\nb\né\n"


def test_many_pairs_of_context_and_word_are_scored_in_one_call(load):
    start, end, a, b = 1, 2, 3, 4
    contexts = np.array([[start, a], [-1, start], [-1, -1], [b, b]], np.int32)
    log_probs = load(CLEAN).score_pairs(contexts, np.array([b, b, a, end], np.int32))
    assert log_probs == pytest.approx([-0.05, -0.5 - 0.6, -0.5, -0.45])


@pytest.mark.parametrize("section", ["\\3-grams:\n\n", ""])
def test_an_order_with_no_ngrams_is_read(load, section):
    start = CLEAN.replace("3=2", "3=0").partition("\\3-grams:")[0]
    model = load(f"{start}{section}\\end\\\n")
    assert scores(model, ["a b"]) == pytest.approx([-0.3 + (-0.1 - 0.4) + (-0.2 - 0.45)])
    assert model.complete("a ", k=1)[0].text == "b"
    assert scores(load(b"".join(model.inner.export("arpa")), "again.arpa")) == scores(model)
