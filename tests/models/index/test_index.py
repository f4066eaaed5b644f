"""An index gives the answers of a plain scan of its rows."""

from collections import Counter
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gramline
from gramline.models.index import sorting, training

# Few words, so that phrases repeat. One is long, and one is a sentence mark elsewhere.
WORDS = st.sampled_from(["a", "b", "é", "<s>", "a-word-of-many-bytes"])
ROWS = st.lists(st.lists(WORDS, max_size=12), min_size=1, max_size=8).filter(any)
QUERIES = st.lists(st.lists(WORDS | st.just("unseen"), max_size=10), min_size=1, max_size=8)


def texts(rows):
    return pa.table({"text": [" ".join(row) for row in rows]})


def index_of(rows, **arguments):
    return gramline.train("index", texts(rows), tokenizer="whitespace", **arguments)


def in_shards(rows, size):
    """The same index, from shards of `size` rows that are built apart."""
    table = texts(rows).append_column("id", [[str(n + 1) for n in range(len(rows))]])
    starts = [start for start in range(0, len(rows), size) if any(rows[start : start + size])]
    first, *others = (
        gramline.train("index", table[start : start + size], tokenizer="whitespace")
        for start in starts
    )
    first.state.parts |= {str(number): other.inner for number, other in enumerate(others)}
    return first


def places(rows, phrase):
    return [
        (number, at)
        for number, row in enumerate(rows)
        for at in range(len(row))
        if phrase and row[at : at + len(phrase)] == phrase
    ]


def matches_in(rows, query):
    spans = [(a, b) for a in range(len(query)) for b in range(a + 1, len(query) + 1)]
    return [(a, b) for a, b in spans if places(rows, query[a:b])]


def covered(spans, least):
    return len({at for a, b in spans if b - a >= least for at in range(a, b)})


@given(st.lists(st.integers(0, 3), min_size=1, max_size=40), st.integers(1, 9))
def test_suffixes_are_in_the_order_that_python_sorts_them(piece, times):
    text = piece * times
    suffixes, counts = sorting.sorted_suffixes(np.array(text, np.int32), 4)
    assert suffixes.tolist() == sorted(range(len(text)), key=lambda at: text[at:])
    assert counts.tolist() == [text.count(symbol) for symbol in range(4)]


@given(ROWS, QUERIES, st.integers(1, 8))
def test_counts_places_and_next_tokens_are_those_of_a_scan(rows, phrases, size):
    apart = in_shards(rows, size)
    for index in (index_of(rows), apart, apart.merged([])):
        counts = index.count(texts(phrases)["text"])
        assert counts.tolist() == [len(places(rows, phrase)) for phrase in phrases]
        for phrase in filter(None, [phrases[0][:2], rows[0][1:4]]):
            found, expected = index.search(" ".join(phrase), 100, 1), places(rows, phrase)
            assert found.count == len(expected)
            assert [(m.id, m.position, m.context.split()) for m in found.matches] == [
                (str(n + 1), at, rows[n][max(at - 1, 0) : at + len(phrase) + 1])
                for n, at in expected
            ]
            following = Counter([*rows[n], None][at + len(phrase)] for n, at in expected)
            assert {each.token: each.count for each in found.next} == following
            assert all(a.count >= b.count for a, b in pairwise(found.next))


@given(ROWS, QUERIES, st.integers(1, 8), st.integers(2, 4))
def test_apply_agrees_with_trying_every_stretch(rows, queries, size, least):
    queries = [*queries, rows[0] + rows[-1], rows[0][1:]]
    results = in_shards(rows, size).apply(texts(queries), min_match=least).to_pylist()
    for query, result in zip(queries, results, strict=True):
        spans, long = matches_in(rows, query), min(least, len(query))
        longest = max((b - a for a, b in spans), default=0)
        assert result["count"] == len(places(rows, query))
        assert result["longest_match"] == longest
        assert result["overlap"] == covered(spans, long) / max(len(query), 1)
        assert (result["match_id"] is None) == (longest == 0)
        if longest:
            by_row = [matches_in([row], query) for row in rows]
            chosen = by_row[int(result["match_id"]) - 1]
            if longest < long:
                assert covered(chosen, longest)
            else:
                assert covered(chosen, long) == max(covered(each, long) for each in by_row)


def test_the_source_is_the_row_that_shares_most_and_not_the_one_with_the_longest_match():
    rows = {"id": ["long", "most"], "text": ["a b c d e", "a b c d x p q r s"]}
    index = gramline.train("index", pa.table(rows))
    (result,) = index.apply(["a b c d e y p q r s"], min_match=3).to_pylist()
    assert (result["longest_match"], result["overlap"], result["match_id"]) == (5, 0.9, "most")


def test_a_phrase_may_span_lines_but_not_rows():
    index = gramline.train("index", pa.table({"text": ["one\ntwo", "three"]}))
    assert index.count(["one two", "two three", "", None]).tolist() == [1, 0, 0, 0]


def test_real_text_is_counted_exactly_in_many_shards_with_a_large_vocabulary(
    english, monkeypatch, tmp_path
):
    rows = [text.split() for text in english["text"].to_pylist()[:2000]]
    rows += [[f"w{number}" for number in range(70_000)]]
    monkeypatch.setattr(training, "MOST_TOKENS", 20_000)
    monkeypatch.setattr(training, "SMALL_BATCH_BYTES", 30_000)
    index_of(rows).save(tmp_path / "index")
    index = gramline.load(tmp_path / "index")
    assert len(index.shards) > 2
    expected = Counter(
        " ".join(row[at : at + n]) for row in rows for n in (1, 3) for at in range(len(row) - n + 1)
    )
    assert index.count(list(expected)).tolist() == list(expected.values())
    assert index.search(" ".join(rows[-1][5:]), context=0).matches[0].id == str(len(rows))


@pytest.mark.parametrize("separator", ["\n", " "], ids=["as rows", "in one row"])
def test_a_line_repeated_a_million_times_takes_linear_work(separator, monkeypatch):
    passes, induce = [], sorting._induce
    monkeypatch.setattr(
        sorting, "_induce", lambda t, *rest: passes.append(len(t)) or induce(t, *rest)
    )
    rows = separator.join(["to be or not to be"] * 1_000_000).split("\n")
    index = gramline.train("index", pa.table({"text": rows}), tokenizer="whitespace")
    assert sum(passes) <= 4 * 7_000_000
    across = 999_999 if separator == " " else 0
    assert index.count(["to be", "be to"]).tolist() == [2_000_000, across]


def test_a_long_copy_with_one_change_is_measured_whole():
    words = [f"w{number}" for number in np.random.default_rng(0).integers(1000, size=200_000)]
    changed = [*words[:80_000], "new", *words[80_001:]]
    (result,) = index_of([words]).apply(texts([changed])).to_pylist()
    assert (result["longest_match"], result["overlap"]) == (119_999, 199_999 / 200_000)


def test_a_text_that_repeats_itself_for_longer_than_the_index_does_is_measured():
    (result,) = index_of([["a", "b"] * 100_000]).apply(texts([["a", "b"] * 300_000])).to_pylist()
    assert (result["count"], result["longest_match"], result["overlap"]) == (0, 200_000, 1)


@pytest.mark.parametrize("tokenizer", ["char", "sentencepiece"])
def test_other_tokenisers_find_a_phrase_and_spell_its_context(english, tokenizer):
    table = pa.table({"text": [*english["text"].to_pylist()[:300], "the Quagga grazes here"]})
    index = gramline.train("index", table, tokenizer=tokenizer, lowercase=True, pieces=500)
    (match,) = index.search("quagga grazes", context=30).matches
    assert (match.id, match.context.strip()) == ("301", "the quagga grazes here")


def test_a_phrase_without_tokens_is_refused():
    with pytest.raises(gramline.InputError, match="no tokens"):
        index_of([["a"]]).search("  ")


@pytest.mark.parametrize("call", ["count", "search"])
def test_a_phrase_with_half_a_character_is_refused(call):
    with pytest.raises(gramline.InputError, match=r"'a \\ud800' is not valid UTF-8"):
        getattr(index_of([["a"]]), call)("a \ud800")
