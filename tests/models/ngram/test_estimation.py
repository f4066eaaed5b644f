import shutil
import subprocess
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gramline
from gramline.core import spill
from gramline.core.errors import GramlineError
from gramline.models import saved
from gramline.models.common.language.trie import ngrams_of
from gramline.models.counting import count, merged, open_run, write_run
from gramline.models.ngram.automaton import NO_CONTEXT, advance
from gramline.models.ngram.model import Ngram
from gramline.models.text.sentences import BOS, EOS, FIRST_WORD

needs_lmplz = pytest.mark.skipif(not shutil.which("lmplz"), reason="needs KenLM's lmplz")
sentences = st.lists(st.sampled_from([*"aabbcde", "<unk>"]), max_size=9).map(" ".join)
corpora = st.lists(sentences, max_size=25).map(lambda lines: [*lines, "a b a"])


def train(lines, **settings):
    return gramline.train("ngram", lines, tokenizer="whitespace", **settings)


def total_after(model, context):
    """The sum over the vocabulary, with each word scored separately."""
    words = [word for word in model.vocabulary.words.to_pylist() if word != "<s>"]
    state = model.begin(context)
    return sum(10 ** model.advance(state, word)[0] for word in words)


def token_log_probs(model, lines):
    explained = model.apply(lines, explain=True)["explanation"].combine_chunks()
    return explained.flatten().field("log10_prob").to_numpy()


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*"))


def test_a_tiny_model_matches_arithmetic():
    # Words follow 1, 2, 1 and 2 distinct words (a, b, c, </s>), and the discounts are 0.5 and 1.
    model = train(["a b", "b c"], order=2)
    unigram_b = (2 - 1) / 6 + (3 / 6) / 5
    assert 10 ** model.score("b", bos=False, eos=False) == pytest.approx(unigram_b)
    assert 10 ** model.score("zzz", bos=False, eos=False) == pytest.approx((3 / 6) / 5)
    assert 10 ** model.score("b", eos=False) == pytest.approx((1 - 0.5) / 2 + 0.5 * unigram_b)


@given(
    corpora,
    sentences,
    st.integers(1, 8),
    st.sampled_from([{}, {"prune": [0, 1]}, {"prune": [1]}, {"max_words": 2}]),
    st.booleans(),
)
def test_probabilities_sum_to_one(corpus, context, order, pruning, interpolate):
    order = max(order, len(pruning.get("prune", ())))
    model = train(corpus, order=order, interpolate_unigrams=interpolate, **pruning)
    assert total_after(model, context) == pytest.approx(1, abs=1e-5)


@needs_lmplz
@pytest.mark.parametrize(
    ("order", "flags", "settings"),
    [
        *((order, [], {}) for order in range(2, 7)),
        *((order, ["--prune", 0, 1], {"prune": "0,1"}) for order in range(2, 7)),
        (4, ["--prune", 1, 1, 2, 3], {"prune": "1,1,2,3"}),
        (3, ["--vocab_pad", 10**6], {"vocabulary_padding": 10**6}),
        (3, ["--interpolate_unigrams", 0], {"interpolate_unigrams": False}),
        (3, ["--limit_vocab_file", "words.txt"], {"vocabulary": "words.txt"}),
    ],
)
def test_every_token_agrees_with_lmplz(lines, tmp_path, monkeypatch, order, flags, settings):
    kenlm = pytest.importorskip("kenlm")
    monkeypatch.chdir(tmp_path)
    # lmplz leaves its last n-gram out of the discounts, unless that is of a new word.
    corpus, held_out = [*lines[:3000], "last-of-all"], lines[3000:]
    Path("corpus.txt").write_text("\n".join(corpus) + "\n")
    Path("words.txt").write_text(" ".join(lines[:200]) + "\n")
    command = [
        "lmplz",
        "-o",
        order,
        "-S",
        "30M",
        "--text",
        "corpus.txt",
        "--arpa",
        "k.arpa",
        *flags,
    ]
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    theirs, ours = kenlm.Model("k.arpa"), train(corpus, order=order, **settings)
    expected = [score for line in held_out for score, _, _ in theirs.full_scores(line)]
    np.testing.assert_allclose(token_log_probs(ours, held_out), expected, atol=1e-4, rtol=0)
    assert (
        np.diff(ours.trie.levels).tolist() == np.diff(gramline.load("k.arpa").trie.levels).tolist()
    )


def perplexity(model, data):
    return model.evaluate(data)["value"][1].as_py()


def test_penn_treebank_has_the_published_perplexity():
    penn = pytest.importorskip("treebank").penn
    model = train(penn["train"].splitlines())
    assert perplexity(model, penn["test"].splitlines()) == pytest.approx(141.2, abs=0.05)


@pytest.mark.parametrize(("name", "expected"), [("1m", 250.523), ("10m", 128.676)])
def test_english_has_the_perplexity_that_kenlm_gives(data, name, expected):
    model = train(data / f"english/{name}.train.txt.zst")
    found = perplexity(model, data / f"english/{name}.test.txt.zst")
    assert found == pytest.approx(expected, abs=1e-3)


def test_stored_runs_give_the_same_model_as_the_text(lines, tmp_path):
    whole = train(lines, order=4, prune="0,0,1").inner
    for number, batch in enumerate((lines[:3], lines[3:2900], lines[2900:])):
        write_run(count([pa.array(batch)], whole.tokenizer, 4), tmp_path / str(number))
    run = merged([open_run(folder) for folder in tmp_path.iterdir()])
    again = Ngram.from_counts(run, whole.params, whole.tokenizer.state)
    assert saved.fingerprint(again) == saved.fingerprint(whole)


def test_a_model_made_on_disk_is_the_same(lines, monkeypatch):
    in_memory = train(lines, max_size="900KB")
    monkeypatch.setattr(spill, "spare_memory", lambda: 30_000)
    on_disk = train(lines, max_size="900KB")
    assert not on_disk.trie.log_probs.base.flags.owndata
    assert saved.fingerprint(on_disk.inner) == saved.fingerprint(in_memory.inner)


def test_too_little_disk_or_memory_is_explained(lines, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(spill, "spare_memory", lambda: 30_000)
        patch.setattr(shutil, "disk_usage", lambda _: shutil._ntuple_diskusage(9, 9, 1 << 20))
        with pytest.raises(GramlineError, match=r"has 1 MB free.*TMPDIR"):
            train(lines)
    monkeypatch.setattr("gramline.models.counting.corpus.BYTES_PER_WORD", 1 << 20)
    with pytest.raises(gramline.InputError, match=r"distinct words.*need about [\d,]+MB"):
        train(lines, order=1, memory="256MB")


@pytest.mark.parametrize("quantize", [0, 8])
def test_a_size_budget_is_kept_and_mostly_used(lines, tmp_path, quantize):
    budget = 400_000 if quantize else 1_400_000
    model = train(lines[:3000], max_size=budget, quantize=quantize)
    model.save(tmp_path / "model")
    assert 0.9 * budget < size_of(tmp_path / "model") <= budget
    assert total_after(model, "return the") == pytest.approx(1, abs=0.02 if quantize else 1e-5)
    with pytest.raises(gramline.InputError, match="words alone need"):
        train(lines, max_size="20KB", quantize=quantize)


def test_a_size_budget_beats_count_thresholds_of_the_same_size(lines, tmp_path):
    by_count = train(lines[:3000], prune="0,1")
    by_count.save(tmp_path / "model")
    by_size = train(lines[:3000], max_size=size_of(tmp_path / "model") + 8192)
    assert perplexity(by_size, lines[3000:]) < perplexity(by_count, lines[3000:])


def test_the_compact_form_is_small_and_scores_nearly_the_same(lines, tmp_path):
    plain = train(lines[:3000])
    plain.save(tmp_path / "plain")
    gramline.train("ngram", uses={"source": plain}, quantize=8).save(tmp_path / "compact")
    compact = gramline.load(tmp_path / "compact")
    assert size_of(tmp_path / "compact") < 0.35 * size_of(tmp_path / "plain")
    assert perplexity(compact, lines[3000:]) == pytest.approx(
        perplexity(plain, lines[3000:]), 0.005
    )
    nodes = slice(*plain.trie.levels[-2:])
    assert (ngrams_of(compact.plain_trie, 5, nodes) == ngrams_of(plain.trie, 5, nodes)).all()
    assert compact.complete("return the ")[0].text == plain.complete("return the ")[0].text


@given(corpora, sentences, st.integers(1, 4), st.integers(4, 16))
def test_any_width_of_the_compact_form_keeps_the_ngrams(corpus, text, order, bits):
    plain, compact = train(corpus, order=order), train(corpus, order=order, quantize=bits)
    for ours, theirs in zip(compact.token_scores(text), plain.token_scores(text), strict=True):
        assert ours.length == theirs.length
        assert ours.log10_prob == pytest.approx(theirs.log10_prob, abs=max(8 / 2**bits, 2e-3))


@given(st.lists(st.lists(st.integers(0, 3), min_size=1), min_size=1), st.integers(1, 5))
def test_the_automaton_scores_as_the_batch_kernel_does(corpus, order):
    lengths = np.cumsum([0, *map(len, corpus)])
    model = Ngram.from_ids(np.concatenate(corpus), lengths, 5, order)
    words = [*(FIRST_WORD + word for word in [*corpus[0], 4, *corpus[-1][::-1]]), EOS]
    for state, start in ((model.automaton.start, [BOS]), (NO_CONTEXT, [])):
        ids = np.array([*start, *words], np.int32)
        for word, expected in zip(
            words, model.score_ids(ids, np.array([0, len(ids)]))[0][len(start) :], strict=True
        ):
            log_prob, state = advance(model.automaton, state, word)
            assert log_prob == pytest.approx(expected)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"prune": "0,2,1"}, "never fall"),
        ({"prune": "-1"}, "never fall"),
        ({"prune": "0,0,1", "order": 2}, "order 2"),
        ({"prune": "9"}, "leaves no word"),
        ({"quantize": 2}, "4 to 16"),
        ({"max_size": "big"}, "not a size"),
        ({"order": 17}, "<= 16"),
    ],
)
def test_wrong_parameters_are_explained(settings, message):
    with pytest.raises(gramline.InputError, match=message):
        train(["a b"], **settings)
