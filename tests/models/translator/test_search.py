"""Extraction and decoding, against exhaustive search."""

import itertools
import math

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gramline
from gramline.models.common.parallel_text import Text
from gramline.models.text.sentences import BOS, EOS
from gramline.models.translator.bitext import Bitext
from gramline.models.translator.extraction import LinkedSide, extract
from gramline.models.translator.features import NAMES
from gramline.models.translator.phrases import unpack_places


def occurrences(links, height, width, longest):
    sides = [Text(None, np.arange(n, dtype=np.int32), np.array([0, n])) for n in (height, width)]
    columns = np.array(sorted(links), np.int64).reshape(-1, 2).T
    found = extract(*LinkedSide.both(Bitext(*sides, *columns)), 0, 1, longest)
    return {tuple(row[2:6]): tuple(row[6:]) for row in found.T.tolist()}


@given(st.sets(st.tuples(st.integers(0, 4), st.integers(0, 5)), max_size=7), st.integers(1, 6))
def test_the_phrases_are_all_those_that_no_link_leaves(links, longest):
    expected = set()
    for i, n, j, m in itertools.product(
        range(5), range(1, longest + 1), range(6), range(1, longest + 1)
    ):
        inside = [(i <= s < i + n, j <= t < j + m) for s, t in links]
        if i + n <= 5 and j + m <= 6 and (True, True) in inside and all(a == b for a, b in inside):
            expected.add((i, n, j, m))
    assert set(occurrences(links, 5, 6, longest)) == expected


def test_orientations_of_an_adjective_that_changes_places():
    monotone, swap, jump = range(3)
    assert occurrences({(0, 0), (1, 2), (2, 1)}, 3, 3, 1) == {
        (0, 1, 0, 1): (monotone, jump),
        (2, 1, 1, 1): (jump, swap),
        (1, 1, 2, 1): (swap, jump),
    }


def exhaustive(model, text, limit):
    """The best score of every translation, from every cut, order and choice of phrases."""
    arrays, weights, words = model.state.arrays, model.weights, text.split()
    source, target = (np.array(side.words.to_pylist()) for side in model._vocabularies)
    table = {}
    for number, (first, length) in enumerate(
        zip(*unpack_places(arrays["phrase_places"]), strict=True)
    ):
        phrase = tuple(source[arrays["source_ids"][first : first + length]])
        table[phrase] = range(*arrays["phrase_entries"][number : number + 2])

    def derivations(covered, stop):
        gap = min(set(range(len(words) + 1)) - covered)
        if gap == len(words):
            yield []
        for start, end in itertools.combinations(range(len(words) + 1), 2):
            span = set(range(start, end))
            if not span & covered and (start == gap or end - gap <= limit):
                for entry in table.get(tuple(words[start:end]), ()):
                    yield from (
                        [(start, end, entry), *rest] for rest in derivations(covered | span, end)
                    )

    best = {}
    for steps in derivations(set(), 0):
        totals, places = dict.fromkeys(NAMES, 0.0), []
        step_features = [
            dict(zip(NAMES, arrays["entry_features"][e].tolist(), strict=False)) for *_, e in steps
        ]
        for (_, _, entry), features in zip(steps, step_features, strict=True):
            first, length = unpack_places(arrays["entry_places"][entry])
            places += range(first, first + length)
            for name in NAMES[: NAMES.index("monotone_before")]:
                totals[name] += features[name]
        spans = [(-1, 0), *(step[:2] for step in steps), (len(words), len(words) + 1)]
        for (a, b), left, right in zip(
            itertools.pairwise(spans), [{}, *step_features], [*step_features, {}], strict=True
        ):
            orientation = "monotone" if b[0] == a[1] else "swap" if b[1] == a[0] else "jump"
            totals["distortion"] += abs(b[0] - a[1])
            totals[f"{orientation}_after"] += left.get(f"{orientation}_after", 0)
            totals[f"{orientation}_before"] += right.get(f"{orientation}_before", 0)
        for number, name in enumerate(("lm", "bilingual_lm", "ending_lm")):
            ids = np.array([BOS, *arrays["streams"][places, number], EOS], np.int32)
            log_probs, _ = model.state.parts[name].score_ids(ids, np.array([0, len(ids)]))
            totals[name] = log_probs[1:].sum() * math.log(10)
        output = " ".join(target[arrays["target_ids"][places]])
        score = sum(weights[name] * totals[name] for name in NAMES)
        best[output] = max(score, best.get(output, -math.inf))
    return sorted(best.items(), key=lambda item: -item[1])


@pytest.mark.parametrize("limit", [0, 2, 6])
def test_a_wide_beam_finds_the_best_translations_of_exhaustive_search(generated, limit):
    settings = {"weights": "default", "phrase_options": 3, "distortion_limit": limit}
    model = gramline.train("translator", generated[:400], tokenizer="whitespace", **settings)
    sources = ["the red car", "dog the sees John", "my cat hides us", "small"]
    found = model.apply(pa.table({"source": sources}), beam=2000, nbest=5)["nbest"].to_pylist()
    for source, listed in zip(sources, found, strict=True):
        expected = exhaustive(model.inner, source, limit)[:5]
        assert listed[0]["translation"] == expected[0][0]
        assert [row["score"] for row in listed] == pytest.approx([s for _, s in expected], abs=1e-3)
