"""Text that breaks similar tools, and the calls for one sentence."""

import math
import pickle

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gramline
from gramline.models import saved

CORPUS = ["the cat sat on the mat", "the dog sat on the cat", "a dog ran", "the cat ran"]


def train(lines, **settings):
    return gramline.train("ngram", lines, **{"tokenizer": "whitespace", "order": 3} | settings)


def same(first, second):
    return saved.fingerprint(first.inner) == saved.fingerprint(second.inner)


@pytest.fixture(scope="module")
def model():
    return train(CORPUS)


@pytest.mark.parametrize("lines", [["a b", "b c"], CORPUS * 2, [" ".join("".join(CORPUS))] * 9])
def test_counts_without_discounts_give_a_sound_model_and_a_note(lines):
    model = train(lines)
    assert "default discounts" in model.notes[0]
    for context in ("", "a", "a b", "t h", "zzz"):
        probs = 10 ** model.next_log_probs(model.history(context)[0])
        assert np.delete(probs, 1).sum() == pytest.approx(1, abs=1e-6)


def test_a_discount_of_zero_leaves_every_sentence_possible():
    model = train(["b", "b c", "b d c"], order=2)
    for text in ("c b", "d d", "c c c", "never seen", "b"):
        assert 1 < model.perplexity(text) < 100


@pytest.mark.parametrize("order", [1, 8, 16])
def test_the_lowest_and_highest_orders_train_save_and_score(order, tmp_path):
    train(CORPUS, order=order).save(tmp_path / "model")
    lengths = [token.length for token in gramline.load(tmp_path / "model").token_scores(CORPUS[0])]
    assert lengths == [min(order, length) for length in range(2, 9)]


def test_unk_in_training_text_is_the_unknown_word():
    model = train(["a <unk> b", "c d"])
    assert model.token_scores("a zebra b")[1][2:] == (3, True)
    assert model.score("a zebra b") == model.score("a <unk> b")


@pytest.mark.parametrize("tokenizer", ["word", "whitespace"])
def test_marks_around_a_line_change_nothing(tokenizer):
    marked = train(["<s> a b </s>", "<s> b", "<s> </s>", "c </s>"], tokenizer=tokenizer)
    assert same(marked, train(["a b", "b", "c"], tokenizer=tokenizer))
    assert marked.score("<s> a b </s>") == marked.score("a b")


def test_a_mark_inside_a_line_is_an_ordinary_word(tmp_path):
    model = train(["use <s> for strike-out and </s> to end it"])
    plain = train(["use S for strike-out and E to end it"])
    model.export("arpa", tmp_path / "model.arpa")
    for loaded in (model, gramline.load(tmp_path / "model.arpa")):
        assert loaded.score("use <s> and </s> to") == pytest.approx(plain.score("use S and E to"))
        assert loaded.complete("use ")[0].text == "<s>"


@pytest.mark.parametrize("tokenizer", ["word", "whitespace", "char"])
@pytest.mark.parametrize("odd", ["\v", "\f", "\0", "\r", "\xa0", "\u2028", "\x85", "\x1c"])
def test_odd_spaces_split_alike_everywhere(odd, tokenizer, tmp_path):
    line = f"one{odd}two 3"
    model = train([line, "two 3 one"], tokenizer=tokenizer)
    scores = model.token_scores(line)
    assert scores[-2].token == "3"
    assert not any(token.oov for token in scores)
    model.export("arpa", tmp_path / "model.arpa")
    kenlm = pytest.importorskip("kenlm")
    spaced = " ".join(token.token for token in scores[:-1])
    theirs = kenlm.Model(str(tmp_path / "model.arpa")).score(spaced)
    assert theirs == pytest.approx(model.score(line), abs=1e-4)


def test_the_last_line_needs_no_line_break(tmp_path):
    (tmp_path / "with.txt").write_text("a b\nb c\n")
    (tmp_path / "without.txt").write_text("a b\nb c")
    assert same(train(tmp_path / "with.txt"), train(tmp_path / "without.txt"))


def test_each_line_of_a_document_is_a_sentence(model):
    assert same(train(["\n\n".join(CORPUS)]), model)
    assert model.score("a dog\n\nthe cat") == pytest.approx(
        model.score("a dog") + model.score("the cat")
    )


def test_a_line_of_a_million_words_is_summed_accurately(model):
    scores = [token.log10_prob for token in model.token_scores("the cat zzz sat " * 3)]
    exact = math.fsum([*scores[:4], *scores[4:8] * 249_999, scores[-1]])
    row = model.apply(["the cat zzz sat " * 250_000]).to_pylist()[0]
    assert row["log10_prob"] == pytest.approx(exact, rel=1e-9)
    assert (row["tokens"], row["oov"]) == (1_000_001, 250_000)


def test_a_model_applies_its_own_normaliser(tmp_path):
    settings = {"tokenizer": "word", "lowercase": True, "fold_digits": True, "unicode": "NFKC"}
    train(["hello, world 12", "ﬁne"], **settings).save(tmp_path / "model")
    model = gramline.load(tmp_path / "model")
    assert model.score("Hello, World ７５\nFINE") == model.score("hello , world 00\nfine")
    assert model.apply(["Hello, World"])["oov"][0].as_py() == 0
    assert model.knows("HELLO")


def test_sentencepiece_leaves_no_word_unknown(english):
    model = train(english[:300], tokenizer="sentencepiece", pieces=500)
    assert model.apply(["Return the objectionable"])["oov"][0].as_py() == 0
    assert "▁" not in model.sample(seed=1)[0]


def test_one_model_for_each_language():
    rows = pa.table({"text": ["the cat", "le chat", "the dog"], "lang": ["en", "fr", "en"]})
    model = train(rows, by="lang")
    assert same(model["en"], train(["the cat", "the dog"]))
    asked = pa.table({"text": ["le chat"] * 3, "lang": ["en", "fr", "de"]})
    assert model.apply(asked)["oov"].to_pylist() == [2, 0, None]


def test_seeing_less_wins_perplexity_but_not_bits_per_byte(english):
    held_out, corpus = english[3000:3300], english[:3000]
    one_line, whole = (train(rows).evaluate(held_out)["value"] for rows in (corpus[:1], corpus))
    assert one_line[1].as_py() < whole[1].as_py()
    assert one_line[0].as_py() > whole[0].as_py()


def test_spelling_is_a_distribution_over_strings(model):
    assert (10**model.spelling.table).sum(axis=1) == pytest.approx(np.ones(257), abs=1e-5)
    bits = model.evaluate(["the zebra"])["value"][0].as_py() * len("the zebra\n")
    spelt = model.spelling.log10_probs(pa.array(["zebra"]))[0]
    assert bits == pytest.approx(-(model.score("the zebra") + spelt) * math.log2(10))


@pytest.mark.parametrize("bos", [True, False])
@pytest.mark.parametrize("eos", [True, False])
@pytest.mark.parametrize("text", ["the cat sat on a zebra", "sat", ""])
def test_single_calls_agree_with_kenlm(model, tmp_path, text, bos, eos):
    kenlm = pytest.importorskip("kenlm")
    model.export("arpa", tmp_path / "model.arpa")
    expected = list(kenlm.Model(str(tmp_path / "model.arpa")).full_scores(text, bos, eos))
    found = model.token_scores(text, bos, eos)
    assert [token[2:] for token in found] == [token[1:] for token in expected]
    assert [token[1] for token in found] == pytest.approx(
        [token[0] for token in expected], abs=1e-5
    )
    assert model.score(text, bos, eos) == pytest.approx(
        sum(token[0] for token in expected), abs=1e-5
    )


@pytest.mark.parametrize("bos", [True, False])
@pytest.mark.parametrize("context", ["the", "a dog sat on the"])
def test_a_context_follows_the_chain_rule(model, context, bos):
    rows = [None, "cat sat", "", "cat\nthe dog", "mat"]
    before = model.score(context, bos, eos=False)
    found = model.apply(rows, context=context, bos=bos)["log10_prob"].to_pylist()
    expected = [model.score(f"{context} {row}", bos) - before if row else None for row in rows]
    assert found == pytest.approx(expected)


@given(
    st.lists(st.sampled_from(["The", "cat", "sat,", "<s>", "</s>", "é", " ", " ", "\n", "x" * 70])),
    st.sampled_from([{}, {"lowercase": True}, {"tokenizer": "word"}]),
)
def test_the_quick_path_of_score_agrees_with_the_tokens(pieces, settings):
    model, text = train([*CORPUS, "The é <s> sat, é"], **settings), "".join(pieces)
    assert model.score(text) == pytest.approx(sum(token[1] for token in model.token_scores(text)))


def test_word_by_word_states_add_up_and_recombine(model):
    state, total = model.begin(), 0.0
    for word in ["the", "zebra", "sat", "on", "the", "</s>"]:
        log_prob, state = model.advance(state, word)
        total += log_prob
    assert total == pytest.approx(model.score("the zebra sat on the"))
    assert model.advance(model.begin("cat sat"), "on")[1] == model.begin("a dog sat on")
    with pytest.raises(gramline.InputError, match="not a state"):
        model.advance((10**6,), "the")


def test_explain_names_the_surprising_tokens(model):
    rows = model.apply([None, "the cat sat on the zebra"], explain=True, eos=False).to_pylist()
    assert rows[0]["surprises"] == rows[0]["explanation"] == []
    assert rows[1]["surprises"][0] == "zebra"
    assert rows[1]["tokens"] == 6
    expected = model.token_scores("the cat sat on the zebra", eos=False)
    assert rows[1]["explanation"] == [token._asdict() for token in expected]


@pytest.mark.parametrize("lines", [[], ["", "  \n"], ["<s> </s>"]])
def test_no_usable_rows_is_an_error(lines):
    with pytest.raises(gramline.InputError, match="no usable rows"):
        train(lines)


@given(
    st.lists(
        st.lists(st.sampled_from("abcz\n"), min_size=1, max_size=12).map(" ".join), min_size=1
    ),
    st.integers(1, 5),
)
def test_a_list_of_similar_rows_gets_what_a_table_gets(rows, order):
    model = gramline.train("ngram", ["a b c a b", "b c a a", "c c b a b c"], order=order)
    quick, usual = model.apply(rows), model.apply(pa.table({"text": rows}))
    assert quick.schema == usual.schema
    for found, expected in zip(quick.to_pylist(), usual.to_pylist(), strict=True):
        assert found == pytest.approx(expected)


def test_a_model_pickles_after_it_has_scored():
    model = gramline.train("ngram", ["a b c", "b a"])
    results = model.score("a b"), model.advance(model.begin(), "a"), model.knows("a")
    again = pickle.loads(pickle.dumps(model))
    assert (again.score("a b"), again.advance(again.begin(), "a"), again.knows("a")) == results
