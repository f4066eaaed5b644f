from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gramline import InputError
from gramline.models.text.bags import BagParams, Bags, bags_of
from gramline.models.text.lexicon import find_lexicon
from gramline.models.text.tokenizer import Tokenizer

documents = st.lists(st.lists(st.integers(-1, 6), max_size=12), max_size=8)


def lexicon_of(texts, batch=50, **settings):
    params, column = BagParams.parse(settings), pa.array(texts, pa.string())
    batches = [column[start : start + batch] for start in range(0, len(column), batch)]
    return find_lexicon(lambda: batches, Tokenizer(params), params)


def words_of(texts, **settings):
    return set(lexicon_of(texts, **settings).vocabulary.words.to_pylist())


def counters(found):
    spans = zip(found.offsets, found.offsets[1:], strict=False)
    return [dict(zip(found.words[a:b], found.counts[a:b], strict=True)) for a, b in spans]


@given(documents)
def test_a_bag_counts_the_known_words_of_its_row(rows):
    ids = np.array([word for row in rows for word in row], np.int32)
    found = Bags.of(ids, np.cumsum([0, *map(len, rows)]), 7)
    expected = [Counter(word for word in row if word >= 0) for row in rows]
    assert counters(found) == expected
    assert counters(Bags.joined([found, found.take(np.arange(len(rows))[::-1])])) == [
        *expected,
        *expected[::-1],
    ]
    odd = found.renumbered(np.array([-1, 0, -1, 1, -1, 2, -1], np.int32))
    assert counters(odd) == [{w // 2: n for w, n in row.items() if w % 2} for row in expected]


def test_frequencies_and_bags_match_scikit_learn(english):
    text = pytest.importorskip("sklearn.feature_extraction.text")
    rows = english["text"][:1500].to_pylist()
    lexicon = lexicon_of(rows, tokenizer="whitespace", min_documents=3, max_share=0.2)
    peer = text.CountVectorizer(analyzer=str.split, min_df=3, max_df=0.2)
    matrix = peer.fit_transform(rows).toarray()
    words = lexicon.vocabulary.words.to_pylist()
    assert set(words) == set(peer.vocabulary_)
    matrix = matrix[:, [peer.vocabulary_[word] for word in words]]
    assert lexicon.frequencies.tolist() == np.count_nonzero(matrix, axis=0).tolist()
    tokens = Tokenizer(BagParams.parse({"tokenizer": "whitespace"}))(pa.array(rows))
    found = counters(bags_of(tokens, lexicon.vocabulary))
    assert found == [{word: row[word] for word in np.flatnonzero(row)} for row in matrix]


def test_trimming_drops_punctuation_numbers_function_words_and_rare_words():
    rows = ["The cat, 42 x.", "A dog and the cat!", "dog 42 x", "中 dog"] * 30 + ["aardvark"]
    assert words_of(rows) == {"cat", "dog", "中"}


def test_whitespace_is_left_as_it_is_unless_trimming_is_asked_for():
    rows = ["The cat , 42", "the dog"] * 60 + ["aardvark"]
    assert words_of(rows, tokenizer="whitespace") == set(" ".join(rows).split())
    assert words_of(rows, tokenizer="whitespace", trim=True) == {"cat", "dog"}


def test_function_words_are_found_in_a_language_with_no_list():
    random = np.random.default_rng(0)
    rows = []
    for subject in random.integers(4, size=400):
        subject_words = [f"sana{subject}x{n}" for n in random.integers(100, size=20)]
        rows.append(
            " ".join([*subject_words, *[f"aihe{subject}"] * 5, *["ja"] * random.poisson(0.8)])
        )
    assert set(" ".join(rows).split()) - words_of(rows) == {"ja"}


def test_counts_stay_exact_when_rare_words_had_to_be_forgotten(monkeypatch):
    monkeypatch.setattr("gramline.models.text.lexicon.MOST_CANDIDATES", 100)
    rows = [f"rare{i} common{i % 5} " + "late" * (i % 60 == 0 or i > 700) for i in range(1000)]
    lexicon = lexicon_of(rows, tokenizer="whitespace", max_words=6)
    found = dict(zip(lexicon.vocabulary.words.to_pylist(), lexicon.frequencies, strict=True))
    assert found == dict(Counter(" ".join(rows).split()).most_common(6))


def test_limits_that_leave_no_word_are_refused_with_the_remedy():
    with pytest.raises(InputError, match="lower min_documents"):
        lexicon_of(["one two", "three"], min_documents=2)
