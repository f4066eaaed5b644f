"""The sums over alignments, against enumeration."""

import itertools

import numpy as np
import pyarrow as pa
import pytest

import gramline
from gramline.core.arrays import frozen
from gramline.demo.samples import bitext
from gramline.models.aligner.association import associations, base_weights
from gramline.models.aligner.blocks import blocks
from gramline.models.aligner.inference import Request, infer, word_parameters
from gramline.models.aligner.trellis import DECAY, REACH
from gramline.models.common.parallel_text import SIDES

PAIRS = [
    ("John sees Mary", "Jean voit Marie"),
    ("the red car", "voiture rouge"),
    ("dog", "le chien aujourd'hui"),
    ("the cat does not see the big old red house", "le chat maison"),  # Jumps out of reach.
]


class Enumerated:
    """A pair's tables, with every alignment of the source to the target written out."""

    def __init__(self, model, source, target):
        arrays = model.state.arrays
        sides = model.sentences(pa.record_batch({"source": [source], "target": [target]}))
        self.parameters, bases, self.ids = dict(arrays), [], []
        for name, words, side in zip(SIDES, model.words, sides, strict=True):
            forms = words.forms(side.words)
            self.parameters |= word_parameters(arrays, name, forms)
            bases.append(base_weights(arrays, name, forms.classes)[side.ids])
            self.ids.append(forms.classes[side.ids, 0])
        (self.block,) = blocks([s.ids for s in sides], [s.offsets for s in sides])
        cells = associations(self.block, self.parameters, 0).reshape(len(bases[0]), -1)
        self.association = cells * np.outer(*bases).astype(float)
        self.arrays = arrays

    def alignments(self, given, ending=False, factors=1):
        """Each alignment (0 for no link) with its likelihood ratio."""
        is_hmm, tension, null, locality, _ = self.arrays["prior"]
        association = (self.association.T if given else self.association) * factors
        size, length = association.shape
        linking = self.arrays[f"{SIDES[1 - given]}_linking"][self.ids[1 - given]]
        jump_classes = [0, *self.arrays[f"{SIDES[given]}_habits"][self.ids[given]]]
        near = self.arrays[f"{SIDES[given]}_near"]

        def weight(last, j, i):
            if not is_hmm:
                return np.exp(-tension * abs((i - 0.5) / size - (j + 0.5) / length))
            learnt = near[jump_classes[last], REACH + i - last] if abs(i - last) <= REACH else 0
            return 1 + locality * DECAY ** abs(i - last) + learnt

        for alignment in itertools.product(range(size + 1), repeat=length):
            ratio, last = 1.0, 0
            for j, i in enumerate(alignment):
                if i:
                    prior = weight(last, j, i) / sum(weight(last, j, k + 1) for k in range(size))
                    ratio *= (1 - null) * prior * association[i - 1, j] * linking[j, 0]
                    last = i
                else:
                    ratio *= null * linking[j, 1]
            yield alignment, ratio * (weight(last, 0, size + 1) if ending and is_hmm else 1)

    def posteriors(self, given, factors=1):
        """The probability of each link, as [given word, generated word]."""
        size, length = (self.association.T if given else self.association).shape
        sums = np.zeros((size + 1, length))
        for alignment, ratio in self.alignments(given, ending=True, factors=factors):
            sums[alignment, np.arange(length)] += ratio
        return (sums / sums.sum(axis=0))[1:]


@pytest.fixture(scope="module", params=["hmm", "ibm2", "ibm1"])
def model(request, generated):
    return gramline.train("aligner", generated[:300], model=request.param)


@pytest.mark.parametrize(("source", "target"), PAIRS)
def test_the_sum_over_alignments_equals_enumeration(model, source, target):
    pair = Enumerated(model, source, target)
    found = infer(pair.block, pair.parameters, Request(scored=True)).log_ratios[:, 0]
    for given in (0, 1) if len(source.split()) < 5 else (0,):
        total = sum(ratio for _, ratio in pair.alignments(given))
        assert found[1 - given] == pytest.approx(np.log(total), abs=1e-4)


def test_posteriors_equal_enumeration(model):
    pair = Enumerated(model, "my dog hides the key", "chien cache la")
    for side, bits in zip(SIDES, (0, 1 << 10), strict=True):  # No two words are spelt alike.
        traits = pair.parameters[f"{side}_traits"].copy().reshape(-1, 8)
        traits.view(np.uint32)[:, 4:6] = bits
        pair.parameters[f"{side}_traits"] = frozen(traits.ravel())
    found = infer(pair.block, pair.parameters, Request(linked=True, least_product=-1.0)).candidates
    for given, posteriors in enumerate((found.forward, found.reverse)):
        expected = pair.posteriors(given)
        is_hmm, *_, penalty = pair.arrays["prior"]
        if is_hmm:  # Links to words that are not neighbours count against a second one.
            places = np.arange(expected.shape[1])
            elsewhere = expected @ (abs(places[:, None] - places) > 1)
            expected = pair.posteriors(given, (1 + penalty * elsewhere) ** -2)
        expected = expected.T if given else expected
        np.testing.assert_allclose(posteriors, expected[found.source, found.target], atol=1e-5)


def test_the_probabilities_of_all_sources_of_one_length_sum_to_one(model):
    words = model.words[0].vocabulary.words.to_pylist()
    counts = model.state.arrays["source_occurrences"]
    known = 1 - ((counts == 1).sum() + 1) / (counts.sum() + 2)  # The rest is for unknown words.
    sources = [f"{a} {b}" for a in words for b in words]
    rows = pa.table({"source": sources, "target": ["le chien inconnu voit"] * len(sources)})
    log_probs = np.asarray(model.apply(rows, likelihood=True)["log10_source_given_target"])
    assert (10**log_probs).sum() == pytest.approx(known**2, rel=1e-4)


def test_python_and_apply_give_the_same_likelihood(aligner):
    rows = pa.table({"source": ["John sees Mary."] * 2, "target": ["Jean voit Marie.", "Le roi."]})
    right, wrong = aligner.apply(rows, likelihood=True)["log10_source_given_target"].to_pylist()
    assert aligner.log10_prob("John sees Mary.", "Jean voit Marie.") == right
    assert wrong < right < 0


def test_a_model_of_one_pair_does_not_win_on_cross_entropy(aligner, generated):
    small = gramline.train("aligner", generated[:1])
    held_out = bitext.rows(100, 99)
    assert (
        aligner.evaluate(held_out)["value"][0].as_py()
        < small.evaluate(held_out)["value"][0].as_py()
    )
