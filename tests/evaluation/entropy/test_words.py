import math
import re
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import stats

from gramline.evaluation.entropy import bounds, corrections
from gramline.evaluation.entropy.spectrum import Spectrum, renyi, shannon, tsallis, z_entropy
from gramline.evaluation.entropy.table import EntropyOptions, word_figures

counts = st.one_of(
    st.lists(st.integers(1, 5), min_size=1, max_size=300),
    st.lists(st.integers(1, 10**12), min_size=1, max_size=30),
    st.builds(lambda count, words: [count] * words, st.integers(1, 99), st.integers(1, 20_000)),
    st.builds(lambda top, words: [top] + [1] * words, st.integers(1, 10**15), st.integers(0, 2000)),
)


def spectrum(values):
    return Spectrum.of(np.array(values))


def figures(values):
    return list(word_figures(spectrum(values), EntropyOptions()))


def test_a_fair_die():
    found = {figure.metric: figure.value for figure in figures([10] * 6)}
    assert found["unigram_entropy_bits"] == pytest.approx(math.log2(6))
    assert (found["unigram_perplexity"], found["hill_number"]) == pytest.approx((6, 6))
    assert found["two_to_the_nats"] == pytest.approx(3.46, abs=0.005)
    assert found["two_to_the_nats"] == pytest.approx(2 ** (found["lambda"] + 1))
    assert found["two_to_the_nats"] == pytest.approx(2 ** (1 - found["rho"]))


@settings(max_examples=300)
@given(counts)
@example([1])
@example([1, 1])
def test_no_bound_is_ever_violated(values):
    found = figures(values)
    assert all(math.isfinite(figure.value) for figure in found)
    exact = {figure.metric: figure.value for figure in found}
    truths = {
        "perplexity": exact["unigram_perplexity"],
        "two_to_the_nats": exact["two_to_the_nats"],
    }
    assert truths["perplexity"] == pytest.approx(math.exp(stats.entropy(values)))
    limits = [figure for figure in found if figure.label == "bound"]
    assert len(limits) >= 14
    for figure in limits:
        name, side = re.match("(.*)_(lower|upper)", figure.metric).groups()
        low, high = (figure.value, truths[name])[:: 1 if side == "lower" else -1]
        assert low <= high, figure


@given(counts)
def test_more_known_words_never_loosen_the_bounds(values):
    sizes = sorted({1, 2, 5, 50, len(values)})
    lower, upper = np.array([bounds.top_bounds(spectrum(values), size) for size in sizes]).T
    assert (np.diff(lower) >= -1e-9 * lower[1:]).all()
    assert (np.diff(upper) <= 1e-9 * upper[1:]).all()
    assert lower[-1] == pytest.approx(upper[-1])


def test_one_known_word_gives_fano_and_feder_merhav():
    lower, upper = bounds.top_bounds(spectrum([4, 3, 2, 1]), 1)
    assert math.log(upper) == pytest.approx(stats.entropy([0.4, 0.6]) + 0.6 * math.log(3))
    assert math.log(lower) == pytest.approx(stats.entropy([0.4, 0.4, 0.2]))


@given(counts, st.floats(0, 32), st.floats(0, 32))
def test_hill_numbers_fall_as_the_order_rises(values, one, other):
    low, high = sorted([one, other])
    assert renyi(spectrum(values), high) <= renyi(spectrum(values), low) + 1e-9


@pytest.mark.parametrize("alpha", [0, 0.5, 0.9, 1.2, 2, 4])
def test_generalised_entropies_match_their_definitions(alpha):
    values = np.array([9, 4, 4, 2, 1])
    total, words = ((values / 20) ** alpha).sum(), spectrum(values)
    assert renyi(words, alpha) == pytest.approx(math.log(total) / (1 - alpha))
    assert tsallis(words, alpha) == pytest.approx((total - 1) / (1 - alpha))
    expected = (total**0.3 - total**-0.6) / 0.9 / (1 - alpha)
    assert z_entropy(words, alpha, 0.3, -0.6) == pytest.approx(expected)


@pytest.mark.parametrize("alpha", [1 - 1e-13, 1, 1 + 1e-13])
def test_every_entropy_is_shannons_at_order_one(alpha):
    words = spectrum([9, 4, 4, 2, 1])
    for value in (renyi(words, alpha), tsallis(words, alpha), z_entropy(words, alpha, 0.5, -0.5)):
        assert value == pytest.approx(shannon(words), rel=1e-9)


@pytest.mark.parametrize("values", [[5, 3, 2, 2, 1, 1, 1], [4, 1, 1], [3, 2], [1] * 30, [9, 1]])
def test_chao_wang_jost_matches_its_formula_in_exact_arithmetic(values):
    n, once, twice = sum(values), values.count(1), values.count(2)
    expected = float(sum(Fraction(x, n * k) for x in values for k in range(x, n)))
    if twice:
        a = Fraction(2 * twice, (n - 1) * once + 2 * twice)
    else:
        a = Fraction(2, (n - 1) * (once - 1) + 2)
    if a < 1:
        partial = float(sum((1 - a) ** r / r for r in range(1, n)))
        expected += once / n * float(1 - a) ** (1 - n) * (-math.log(a) - partial)
    assert corrections.chao_wang_jost(spectrum(values)) == pytest.approx(expected, rel=1e-9)


def test_each_correction_removes_more_of_the_bias_on_a_zipf_source():
    p = 1 / np.arange(1, 50_001)
    p /= p.sum()
    random = np.random.default_rng(0)
    samples = [Spectrum.of(random.multinomial(10_000, p)) for _ in range(10)]
    methods = shannon, corrections.miller_madow, corrections.chao_shen, corrections.chao_wang_jost
    biases = [np.mean(list(map(method, samples))) - stats.entropy(p) for method in methods]
    assert biases == sorted(biases)
    assert abs(biases[-1]) < abs(biases[0]) / 3


def test_the_zipf_curve_of_a_power_law():
    values = (10**7 / np.arange(1, 5001) ** 1.2).astype(int)
    found = figures(values)
    assert next(f.value for f in found if f.metric == "zipf_exponent") == pytest.approx(1.2, 0.01)
    points = [figure for figure in found if figure.metric == "zipf_frequency"]
    assert [point.value for point in points] == [values[point.size - 1] for point in points]
    assert (points[0].size, points[-1].size) == (1, 5000)
