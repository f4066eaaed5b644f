import numpy as np
import pyarrow as pa

import gramline
from gramline.demo.samples import bitext


def test_each_fault_has_its_reason(aligner):
    pairs = {
        None: ("The cat sees a red car.", "Le chat voit une voiture rouge."),
        "empty": ("The cat sees a red car.", None),
        "copy": ("The cat sees a red car.", "the cat sees a red car"),
        "swapped": ("Le chat voit une voiture rouge.", "The cat sees a red car."),
        "language": ("The cat sees a red car.", "Die Katze sieht ein rotes Auto."),
        "length": ("John sees.", "Jean voit Marie dans le jardin. " * 3),
        "score": ("The cat sees a red car", "Notre voisin cache mon chapeau"),
        "partial": ("The cat sees a red car.", "Le chat voit une voiture rouge. Jean nous cache."),
    }
    rows = pa.Table.from_pylist([{"source": s, "target": t} for s, t in pairs.values()])
    found = aligner.apply(rows, clean=True)
    assert found["reason"].to_pylist() == list(pairs)
    assert found["keep"].to_pylist() == [True] + [False] * 7
    assert found["copy"].to_pylist() == [False, False, True] + [False] * 5
    assert found["length_ratio"].to_pylist()[:2] == [26 / 18, None]


def test_equal_numbers_are_no_copy(aligner):
    assert not aligner.apply(pa.table({"source": ["2."], "target": ["2."]}), clean=True)["copy"][
        0
    ].as_py()


def reason(model, source, target, **options):
    rows = pa.table({"source": [source], "target": [target]})
    return model.apply(rows, clean=True, **options)["reason"][0].as_py()


def test_names_with_a_translated_word_are_no_copy(aligner):
    names = "Wolfgang Amadeus Mozart, Johann Sebastian Bach"
    assert reason(aligner, f"the {names}", f"le {names}") not in ("copy", "language")
    assert reason(aligner, f"the {names}", f"teh {names}") == "copy"


def test_the_language_check_can_be_turned_off(aligner):
    pair = "The cat sees a red car.", "Die Katze sieht ein rotes Auto."
    assert reason(aligner, *pair, check_language=False) != "language"


def test_a_model_that_goes_on_from_a_few_pairs_keeps_its_checks(aligner, generated):
    model = gramline.train("aligner", generated[:3], uses={"start": aligner})
    assert reason(model, "The cat sees a red car.", "Die Katze sieht ein rotes Auto.") == "language"
    assert reason(model, "The cat sees a red car in the garden.", "Le chat voit une") == "partial"


def test_the_share_of_mismatched_pairs_that_pass_is_as_asked(aligner):
    rows = bitext.rows(2001, 77)
    mismatched = pa.table({"source": rows["source"][1:], "target": rows["target"][:-1]})
    for share in (0.05, 0.3):
        lenient = {"max_length_ratio": 99, "max_partial_odds": 1e30}
        reasons = aligner.apply(mismatched, clean=True, false_accepts=share, **lenient)
        assert share / 2 < np.mean(reasons["keep"]) < share * 2
    assert np.mean(aligner.apply(rows, clean=True)["keep"]) > 0.99
