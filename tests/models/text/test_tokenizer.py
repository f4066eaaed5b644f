import re
import unicodedata

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gramline.models.text.tokenizer import TextParams, Tokenizer, composed
from gramline.models.text.tokens import Tokens
from gramline.models.text.vocabulary import UNKNOWN, Vocabulary

texts = st.lists(
    st.text(st.sampled_from("ab1.,' \n\t\0é\u0301中<s>\u00a0") | st.characters(codec="utf-8"))
)


def tokens(rows, **settings):
    return Tokenizer(TextParams(**settings))(pa.array(rows, pa.string())).lists().to_pylist()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Hello, World!", "Hello , World !"),
        ("don't 'quote' 3.14, 1,000.", "don't ' quote ' 3.14 , 1,000 ."),
        ("well-known x2 a_b", "well - known x2 a_b"),
        ("Привет,\u00a0мир", "Привет , мир"),
        ("南京abc市", "南 京 abc 市"),
        ("हिन्दी भाषा।", "हिन्दी भाषा ।"),
        ("cafe\u0301", "café"),
        ("<s>a <unk></s> <b>", "<s> a <unk> </s> < b >"),
    ],
)
def test_word_tokens(text, expected):
    assert tokens([text]) == [expected.split(" ")]


@given(texts)
def test_whitespace_tokens_match_a_regular_expression(rows):
    expected = [re.findall(r"[^\0\t-\r ]+", row) for row in rows]
    assert tokens(rows, tokenizer="whitespace") == expected


@given(texts)
def test_word_tokens_lose_nothing_but_spaces(rows):
    expected = [re.sub(r"[\s\0\u200b\ufeff]", "", row) for row in rows]
    assert ["".join(row) for row in tokens(rows, unicode="none")] == expected


@given(st.lists(st.text("aeE\u0301\u0323é\u1100\u1161\u212b中 ")))
def test_composing_matches_unicodedata(rows):
    expected = [unicodedata.normalize("NFC", row) for row in rows]
    assert composed(pa.array(rows, pa.string())).to_pylist() == expected


@pytest.mark.parametrize("rule", ["word", "whitespace", "char"])
def test_lines_without_tokens_are_left_out(rule):
    found = Tokenizer(TextParams(tokenizer=rule))(pa.array(["a\r\n \r\n\nb\n", None, "", "c"]))
    assert found.lines.tolist() == [0, 1, 2, 3]
    assert found.rows.tolist() == [0, 2, 2, 2, 3]


def test_normalisers_and_characters():
    assert tokens(["Ａb 4٢"], lowercase=True, unicode="NFKC", fold_digits=True) == [["ab", "00"]]
    assert tokens(["é b"], tokenizer="char") == [["é", "▁", "b"]]


def test_trained_pieces_spell_the_text(english):
    params = TextParams(tokenizer="sentencepiece", pieces=500)
    tokenizer = Tokenizer.fit(params, {}, [english["text"].chunk(0)[:500]])
    found = Tokenizer(params, tokenizer.state)(pa.array(["the module\nraises errors", None]))
    assert "".join(found.strings().to_pylist()) == "▁the▁module▁raises▁errors"
    assert found.rows.tolist() == [0, 2, 2]


def test_ids_match_a_dictionary():
    random = np.random.default_rng(0)
    words = ["x" * (n % 23) + str(n) for n in random.integers(30_000, size=50_000)] + [""]
    expected = {word: i for i, word in enumerate(dict.fromkeys(words))}
    vocabulary = Vocabulary()
    assert vocabulary.add(Tokens.whole(pa.array(words))).tolist() == [expected[w] for w in words]
    assert vocabulary.words.to_pylist() == list(expected)
    asked = [*words[:500], "unseen", "x" * 40]
    found = Vocabulary.from_arrays(vocabulary.to_arrays()).find(Tokens.whole(pa.array(asked)))
    assert found.tolist() == [expected.get(word, UNKNOWN) for word in asked]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("  Déjà Vu, 1984!\t", "deja vu, 0000!"),
        ("«ΟΔΟΣ» İ ٣", '"οδος" i 0'),
        ("好，（１）…a—b", "好,(0)...a - b"),
        ("one\r\ntwo\x85\x7fthree", "onetwothree"),
        (None, None),
    ],
)
def test_ccnet_normalisation(text, expected):
    tokenizer = Tokenizer(TextParams(normalizer="ccnet"))
    assert tokenizer.normalize(pa.array(["A", text])).to_pylist() == ["a", expected]
    assert tokenizer.fingerprint != Tokenizer(TextParams(unicode="none")).fingerprint
