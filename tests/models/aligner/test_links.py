"""What users of fast_align and eflomal rely on, and the inputs that break those."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

import gramline
from gramline.demo.samples import bitext
from gramline.models import saved
from gramline.models.aligner import em
from gramline.models.aligner.blocks import LONGEST
from gramline.models.aligner.counts import Counts
from gramline.models.aligner.words import Words
from gramline.models.text.vocabulary import Vocabulary

FEW = {
    "John loves Mary": "Jean aime Marie",
    "Mary loves John": "Marie aime Jean",
    "John sleeps": "Jean dort",
    "the blue house": "la maison bleue",
    "the house": "la maison",
    "the blue car": "la voiture bleue",
    "a car": "une voiture",
}


def table(pairs):
    return pa.table({"source": [s for s, _ in pairs], "target": [t for _, t in pairs]})


def link_sets(model, rows, **options):
    texts = model.apply(rows, **options)["links"].to_pylist()
    return [{tuple(map(int, link.split("-"))) for link in text.split()} for text in texts]


def metrics(model, rows):
    return {row["metric"]: row["value"] for row in model.evaluate(rows).to_pylist()}


@pytest.fixture(scope="module")
def hard(generated):
    """Mismatched pairs, on which the two directions disagree."""
    return pa.table({"source": generated["source"][:200], "target": generated["target"][200:400]})


def test_a_few_pairs_give_the_expected_links():
    model = gramline.train("aligner", table(FEW.items()))
    assert model.align("John loves Mary", "Jean aime Marie") == [(0, 0), (1, 1), (2, 2)]
    assert model.align("the blue house", "la maison bleue") == [(0, 0), (1, 2), (2, 1)]


def test_links_of_the_generated_grammar_are_found(aligner):
    assert metrics(aligner, bitext.rows(200, 50))["aer"] < 0.02


def test_links_count_words_or_tokens(aligner):
    rows = table([("Today, John sees Mary.", "Jean voit Marie aujourd'hui.")])
    assert {(1, 0), (2, 1), (3, 2)} <= link_sets(aligner, rows)[0]
    assert {(2, 0), (3, 1), (4, 2), (5, 4)} <= link_sets(aligner, rows, positions="tokens")[0]
    tokens = aligner.apply(rows, positions="tokens")["source_tokens"].to_pylist()
    assert tokens == [["Today", ",", "John", "sees", "Mary", "."]]


def test_text_without_spaces_is_linked_by_tokens():
    rows = table([("I love you", "我爱你们"), ("you love me", "你们爱我"), ("I see", "我看见了")])
    model = gramline.train("aligner", rows)
    assert "tokens" in model.notes[0]
    assert model.apply(rows)["target_tokens"][0].as_py() == ["我", "爱", "你", "们"]


def test_a_direction_gives_each_generated_word_at_most_one_link(aligner, hard):
    for method, side in (("forward", 1), ("reverse", 0)):
        for links in link_sets(aligner, hard, symmetrize=method, positions="tokens"):
            assert len({link[side] for link in links}) == len(links)


def grow_diag_final_and(forward, reverse):
    links = forward & reverse
    steps = [(-1, 0), (0, -1), (1, 0), (0, 1), (-1, -1), (-1, 1), (1, -1), (1, 1)]

    def free(cell):
        return [cell[side] not in {link[side] for link in links} for side in (0, 1)]

    before = None
    while before != links:
        before = set(links)
        for i, j in sorted(forward | reverse):
            for down, right in steps if (i, j) in links else ():
                cell = i + down, j + right
                if cell in forward | reverse and any(free(cell)):
                    links.add(cell)
    for cell in [*sorted(forward), *sorted(reverse)]:
        if all(free(cell)):
            links.add(cell)
    return links


def test_symmetrisations_follow_from_the_two_directions(aligner, hard):
    def links(method):
        return link_sets(aligner, hard, symmetrize=method, positions="tokens")

    directions = list(zip(links("forward"), links("reverse"), strict=True))
    assert links("intersection") == [a & b for a, b in directions]
    assert links("union") == [a | b for a, b in directions]
    grown = links("grow-diag-final-and")
    assert grown == [grow_diag_final_and(*both) for both in directions]
    assert links("intersection") != grown != links("union")


def test_each_link_has_its_posterior(aligner, hard):
    loose = aligner.apply(hard, posteriors=True, threshold=0.1).to_pylist()
    for row, strict in zip(loose, aligner.apply(hard)["links"].to_pylist(), strict=True):
        posteriors = dict(zip(row["links"].split(), row["posteriors"], strict=True))
        assert all(0.1 <= value <= 1 for value in posteriors.values())
        assert strict.split() == [link for link, value in posteriors.items() if value > 0.5]


def test_the_lexicon_has_both_directions(aligner):
    lexicon = aligner.inner.export("lexicon")
    rows = {(row["source"], row["target"]): row for row in lexicon.to_pylist()}
    assert rows["dog", "chien"]["p_target_given_source"] > 0.95
    assert rows["green", "verte"]["p_source_given_target"] > 0.95
    assert 0.2 < rows["green", "verte"]["p_target_given_source"] < 0.8
    sums = lexicon.group_by("source").aggregate([("p_target_given_source", "sum")])
    assert np.max(sums["p_target_given_source_sum"]) < 1.0001


def test_a_pair_is_drawn(aligner):
    assert aligner.draw("a red car", "une voiture rouge").splitlines() == [
        "■ · · a",
        "· · ■ red",
        "· ■ · car",
        "│ │ rouge",
        "│ voiture",
        "une",
    ]


def test_an_empty_side_has_no_links_and_changes_no_other_row(aligner, generated):
    rows = generated.drop_columns("links")
    mixed = pa.concat_tables([rows[:5], table([("", "le chat"), ("the cat", " ")]), rows[5:]])
    found = aligner.apply(mixed[:10]).to_pylist()
    assert [(row["links"], row["score"]) for row in found[5:7]] == [("", None)] * 2
    assert found[:5] + found[7:] == aligner.apply(rows[:8]).to_pylist()
    assert gramline.train("aligner", mixed).apply(rows[:50]) == aligner.apply(rows[:50])


def test_unseen_words_get_a_finite_score_and_names_are_linked_by_spelling(aligner):
    assert np.isfinite(aligner.apply(table([("zz qq", "ωω ξξ ψψ")]))["score"][0].as_py())
    assert aligner.align("Okonkwo Vladivostok", "Vladivostok Okonkwo") == [(0, 1), (1, 0)]


@pytest.mark.parametrize("sentences", [120, 400])
def test_very_long_pairs_are_aligned(aligner, generated, sentences):
    source, target = (
        " ".join(generated[side][:sentences].to_pylist()) for side in ("source", "target")
    )
    tokens = len(source.split()) + sentences
    assert 1030 < tokens < LONGEST or tokens > 3 * LONGEST
    links = aligner.align(source, target)
    assert len(links) > 0.8 * len(source.split())
    assert links[-1][0] == len(source.split()) - 1
    assert links[-1][1] >= len(target.split()) - 3


@pytest.mark.parametrize(
    ("source", "target"),
    [("the red car", "la voiture rouge"), ("the cat sees the dog", "le chat voit le chien")],
)
def test_each_copy_of_a_repeated_phrase_is_linked_as_one_alone_is(aligner, source, target):
    once, size = aligner.align(source, target), len(source.split())
    expected = [(i + size * copy, j + size * copy) for copy in range(50) for i, j in once]
    assert len(once) == size
    assert aligner.align(f"{source} " * 50, f"{target} " * 50) == expected


def test_lopsided_pairs_train_and_are_scored():
    rows = table([("one", "un " * 5000), ("two " * 3000, "deux"), ("a cat", "un chat")])
    model = gramline.train("aligner", rows)
    assert "2 pairs" in model.notes[0]
    assert np.isfinite(model.apply(rows)["score"]).all()


def test_a_saved_model_is_the_start_of_the_next(aligner, generated):
    new = table(
        [("John sees the wolf.", "Jean voit le loup."), ("A wolf sees us.", "Un loup nous voit.")]
    )
    model = gramline.train("aligner", new, uses={"start": aligner})
    assert (2, 1) in model.align("the green wolf", "le loup vert")
    assert metrics(model, generated[:200])["aer"] < 0.02
    with pytest.raises(gramline.InputError, match="tokenizer=word"):
        gramline.train("aligner", new, uses={"start": aligner}, lowercase=True)


def test_a_table_cut_to_the_memory_limit_still_aligns(generated, monkeypatch):
    monkeypatch.setattr(em, "_BYTES_PER_PAIR", (96 << 20) // 400)
    model = gramline.train("aligner", generated, memory="256MB")
    assert len(model.state.arrays["pair_weight"]) <= 400
    assert metrics(model, generated[:200])["aer"] < 0.05


def test_words_that_cannot_fit_are_refused(generated, monkeypatch):
    monkeypatch.setattr("gramline.models.aligner.corpus.BYTES_PER_WORD", 1 << 24)
    with pytest.raises(gramline.InputError, match="do not fit in 256MB"):
        gramline.train("aligner", generated, memory="256MB")


def test_rounding_in_large_counts_does_not_disturb_the_table():
    forms = [Words.of(Vocabulary.of(pa.array(["yes", "no"]))).known] * 2

    def weights(rounding):
        exact = np.array([3e6, 2e6])
        pairs = Counts(*np.array([[0, 1], [0, 1]], np.int32), (exact + rounding).astype(np.float32))
        statistics = replace(em.Statistics.zeros([2, 2]), pairs=pairs)
        statistics.links, statistics.occurrences = [exact] * 2, [exact] * 2
        return em.maximize(statistics, forms, 1.0, final=True)["values"]

    assert weights(64) == pytest.approx(weights(0), rel=0.01)


def test_many_shards_give_the_same_model_on_any_number_of_threads(generated, monkeypatch):
    monkeypatch.setattr("gramline.models.aligner.blocks.BLOCK_CELLS", 20_000)
    monkeypatch.setattr("gramline.models.aligner.training.WARM_UP_TOKENS", 10_000)
    one, two = (gramline.train("aligner", generated, threads=n) for n in (1, 2))
    assert saved.fingerprint(one.inner) == saved.fingerprint(two.inner)
    assert metrics(one, generated)["aer"] < 0.02


def test_text_output_is_pharaoh_with_a_line_for_each_line(aligner, cli, tmp_path):
    aligner.save(tmp_path / "model")
    (tmp_path / "pairs.txt").write_text(
        "a cat||| un chat\n ||| le chat\na red car ||| une voiture rouge\n"
    )
    done = cli("apply", tmp_path / "model", tmp_path / "pairs.txt", "--output-format", "text")
    assert done.stdout == "0-0 1-1\n\n0-0 1-2 2-1\n"
