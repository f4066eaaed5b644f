"""The kernel gives py3langid's answers, and says when it does not know."""

import pyarrow as pa
import pytest
from py3langid.langid import MODEL_FILE, LanguageIdentifier

from gramline.models.common.languages import identify, known_languages

SENTENCES = {
    "en": "The children walked to the river before breakfast.",
    "de": "Die Kinder gingen vor dem Frühstück zum Fluss.",
    "ru": "Дети пошли к реке ещё до завтрака.",
    "hi": "बच्चे नाश्ते से पहले नदी तक पैदल गए।",
    "th": "เด็กๆ เดินไปที่แม่น้ำก่อนอาหารเช้า",
    "ja": "子供たちは朝ご飯の前に川まで歩きました。",
}


def test_languages_and_scores_are_those_of_the_library():
    library = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    languages, scores = identify(pa.array(SENTENCES.values()))
    assert languages.to_pylist() == list(SENTENCES)
    expected = [library.classify(text)[1] for text in SENTENCES.values()]
    assert scores.to_pylist() == pytest.approx(expected, abs=0.002)
    assert set(SENTENCES) < set(known_languages())


def test_what_is_no_language_is_unknown():
    texts = pa.array([None, "", "12345 6789", "!!! ???", "a8f3b2c9d1e7 0xdeadbeef"])
    assert identify(texts)[0].null_count == len(texts)


def test_a_long_text_is_judged_by_more_than_its_start():
    text = SENTENCES["en"] * 5 + SENTENCES["de"] * 200
    assert identify(pa.array([text, SENTENCES["de"].upper()]))[0].to_pylist() == ["de", "de"]
