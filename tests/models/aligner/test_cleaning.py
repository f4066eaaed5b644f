import numpy as np
import pyarrow as pa

from gramline.demo.samples import bitext


def test_each_fault_has_its_reason(aligner):
    pairs = {
        None: ("The cat sees a red car.", "Le chat voit une voiture rouge."),
        "empty": ("The cat sees a red car.", None),
        "copy": ("The cat sees a red car.", "the cat sees a red car"),
        "length": ("John sees.", "Jean voit Marie dans le jardin. " * 3),
        "score": ("The cat sees a red car", "Notre voisin cache mon chapeau"),
    }
    rows = pa.Table.from_pylist([{"source": s, "target": t} for s, t in pairs.values()])
    found = aligner.apply(rows, clean=True)
    assert found["reason"].to_pylist() == list(pairs)
    assert found["keep"].to_pylist() == [True, False, False, False, False]
    assert found["copy"].to_pylist() == [False, False, True, False, False]
    assert found["length_ratio"].to_pylist()[:2] == [26 / 18, None]


def test_equal_numbers_are_no_copy(aligner):
    assert not aligner.apply(pa.table({"source": ["2."], "target": ["2."]}), clean=True)["copy"][
        0
    ].as_py()


def test_the_share_of_mismatched_pairs_that_pass_is_as_asked(aligner):
    rows = bitext.rows(2001, 77)
    mismatched = pa.table({"source": rows["source"][1:], "target": rows["target"][:-1]})
    for share in (0.05, 0.3):
        reasons = aligner.apply(mismatched, clean=True, false_accepts=share, max_length_ratio=99)
        assert share / 2 < np.mean(reasons["keep"]) < share * 2
    assert np.mean(aligner.apply(rows, clean=True)["keep"]) > 0.99
