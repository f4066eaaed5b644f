import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gramline
from gramline.models.aligner.gold import Gold, read_links

SOURCE, TARGET = "a red car", "une voiture rouge"  # Aligned as 0-0 1-2 2-1.
CELLS = st.tuples(st.integers(0, 2), st.integers(0, 2))


def measure(model, *links):
    rows = pa.table(
        {"source": [SOURCE] * len(links), "target": [TARGET] * len(links), "links": links}
    )
    return {row["metric"]: row["value"] for row in model.evaluate(rows).to_pylist()}


def test_the_error_rate_by_arithmetic(aligner):
    metrics = measure(aligner, "0-0 1?2 2-2 0-0", None, "")
    assert metrics["precision"] == pytest.approx(2 / 3)
    assert metrics["recall"] == pytest.approx(1 / 2)
    assert metrics["aer"] == pytest.approx(1 - (1 + 2) / (3 + 2))


@given(st.dictionaries(CELLS, st.booleans(), min_size=1))
def test_pharaoh_and_naacl_give_the_rate_of_their_sets(aligner, gold):
    proposed, sure = {(0, 0), (1, 2), (2, 1)}, {cell for cell in gold if gold[cell]}
    expected = 1 - (len(proposed & sure) + len(proposed & set(gold))) / (3 + len(sure))
    pharaoh = " ".join(f"{i}{'-' if is_sure else '?'}{j}" for (i, j), is_sure in gold.items())
    naacl = "\r\n".join(
        f"0001 {i + 1} {j + 1} {'S' if is_sure else 'P 0.5'}" for (i, j), is_sure in gold.items()
    )
    assert measure(aligner, pharaoh)["aer"] == pytest.approx(expected)
    assert measure(aligner, naacl + "\n1 0 2")["aer"] == pytest.approx(expected)


def test_files_of_both_forms_become_a_column(tmp_path):
    (tmp_path / "gold.wa").write_text("\ufeff3 1 1 P\r\n1 2 3 S\n\n1 1 1\n")
    (tmp_path / "gold.txt").write_text("1-2 0-0\n\n0p0\n")
    for name in ("gold.wa", "gold.txt"):
        gold = Gold.parse(read_links(tmp_path / name))
        assert [column.tolist() for column in gold] == [
            [0, 0, 2], [1, 0, 0], [2, 0, 0], [True, True, False], [True, False, True],
        ]  # fmt: skip


@pytest.mark.parametrize(
    ("links", "message"),
    [
        ("0-0 1:1", "'1:1' is not a gold link"),
        ("0-0 -1-2", "'-1-2' is not"),
        ("0-" + "9" * 30, "is not a gold link"),
        ("1 1 X", "NAACL line"),
        ("1-1 2-2 3-3", "3-3 is outside the pair that starts 'a red car'.*from 0"),
    ],
)
def test_wrong_links_are_named(aligner, links, message):
    with pytest.raises(gramline.InputError, match=message):
        measure(aligner, links)


PIECES = st.sampled_from([*"0123-?pSP. \t\n\r\x00é٣", "999999999", "1 1 1", "1-1", "e5", "\u2028"])


@pytest.mark.usefixtures("capped")
@given(st.lists(st.lists(PIECES, max_size=8).map("".join), min_size=1, max_size=2))
def test_damaged_links_give_rates_or_a_clear_error(aligner, texts):
    try:
        metrics = measure(aligner, *texts)
    except gramline.InputError as error:
        assert "gold link" in str(error)
    else:
        assert all(0 <= metrics.get(name, 0) <= 1 for name in ("aer", "precision", "recall"))


@pytest.mark.usefixtures("capped")
@given(st.lists(PIECES.map(str.encode) | st.binary(max_size=2), max_size=12).map(b"".join))
def test_a_damaged_file_is_read_or_named_in_an_error(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "damaged.wa"
    path.write_bytes(b"1 1 1 S\n" * (len(content) % 2) + content)
    try:
        gold = Gold.parse(read_links(path))
    except gramline.InputError as error:
        assert "damaged.wa" in str(error)
    else:
        assert (gold.source >= 0).all() and (gold.target >= 0).all()
