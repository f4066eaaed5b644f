import numpy as np
import pyarrow as pa
import pytest

from gramline.cleaning import minhash
from gramline.cleaning.minhash import RECALL, banding
from gramline.core.errors import InputError


def band_keys(texts, threshold=0.8):
    return minhash.band_keys([texts], banding(threshold))


def match(one, other, threshold=0.8):
    keys = band_keys(pa.array([one, other]), threshold)
    return bool((keys[0] == keys[1]).any())


def shingles(words):
    padded = [None] * 4 + words + [None] * 4
    return {tuple(padded[i : i + 5]) for i in range(len(padded) - 4)}


@pytest.mark.parametrize("threshold", [0.5, 0.8, 0.95])
@pytest.mark.parametrize("changed", [1, 4, 12, 30])
def test_matches_are_as_frequent_as_theory_says(threshold, changed):
    random = np.random.default_rng(changed)
    texts, chances = [], []
    for _ in range(400):
        words = [f"w{n}" for n in random.integers(10**6, size=200)]
        other = list(words)
        for at in random.choice(200, changed, replace=False):
            other[at] = "changed"
        one, two = shingles(words), shingles(other)
        chances.append(banding(threshold).chance(len(one & two) / len(one | two)))
        texts += [" ".join(words), " ".join(other)]
    keys = band_keys(pa.array(texts), threshold)
    found, chances = (keys[::2] == keys[1::2]).any(1).sum(), np.array(chances)
    assert abs(found - chances.sum()) <= 4 * np.sqrt((chances * (1 - chances)).sum()) + 1


@pytest.mark.parametrize("threshold", [0.4, 0.6, 0.8, 0.9, 0.99, 1])
def test_bands_reach_the_recall_and_spare_distant_texts(threshold):
    assert banding(threshold).chance(threshold) >= RECALL
    assert banding(threshold).chance(threshold / 4) < 0.3


def test_form_makes_no_difference():
    assert match("It’s a Café,  isn't it?", "it's a cafe\u0301\nisn’t it", 1)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("yes", "no"),
        ("5 degrees", "-5 degrees"),
        ("5%", "5"),
        ("a b", "b a"),
        ("room 12", "room 13"),
        ("?", "!"),
        ("", "."),
        ("👍", "👎"),
    ],
)
def test_short_rows_that_differ_do_not_match(one, other):
    assert not match(one, other)


def test_many_short_rows_share_no_key():
    keys = band_keys(pa.array(np.arange(200_000).astype(str)))
    assert np.diff(np.sort(keys.ravel())).all()


def test_chinese_needs_no_spaces():
    random = np.random.default_rng(0)
    one, other = ("".join(map(chr, random.integers(0x4E00, 0x5200, 200))) for _ in range(2))
    assert match(one, one[:100] + "新，" + one[101:])
    assert not match(one, other)


def test_keys_do_not_depend_on_the_batch():
    texts = pa.array(["one two three", None, "four"])
    assert np.array_equal(band_keys(texts)[2:], band_keys(texts[2:]))
    assert band_keys(texts[:0]).shape == (0, banding(0.8).bands)


def test_keys_that_stores_hold_have_not_changed():
    assert band_keys(pa.array(["The quick brown fox, 狐狸."]))[0, -1] == 0x113C8B8772C41C5F


def test_a_wrong_threshold_is_refused():
    with pytest.raises(InputError, match=r"from 0\.4 to 1"):
        banding(80)
