import pyarrow as pa
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from gramline.models.translator.scoring import METRICS, statistics

sacrebleu = pytest.importorskip("sacrebleu")

PIECES = [
    *"ab1.,-'\"(é我 \n\t\xa0\x1c\u2028",
    " the ",
    " cat ",
    "3.5",
    "&amp;",
    "&apos;",
    "<skipped>",
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=25).map("".join)


@given(st.lists(st.tuples(TEXTS, TEXTS.filter(str.strip)), min_size=1, max_size=4))
@example([("the cat the cat the", "the cat sat on the mat, 1-2."), ("", "a b")])
@example([("a b c d", "a b")])
def test_bleu_and_chrf_agree_with_sacrebleu(pairs):
    outputs, references = map(list, zip(*pairs, strict=True))
    by_row = statistics(pa.array(outputs), pa.array(references))
    totals = {name: column.sum() for name, column in by_row.items()}
    bleu, chrf = (metric.of(totals) for metric in METRICS)
    assert bleu == pytest.approx(sacrebleu.corpus_bleu(outputs, [references]).score)
    assert chrf == pytest.approx(sacrebleu.corpus_chrf(outputs, [references]).score)


def test_evaluate_agrees_with_sacrebleu(translator, generated):
    rows = pa.table({"source": generated["source"][:80], "target": generated["target"][1:81]})
    outputs, references = (
        translator.apply(rows)["translation"].to_pylist(),
        [rows["target"].to_pylist()],
    )
    expected = [
        score(outputs, references).score for score in (sacrebleu.corpus_bleu, sacrebleu.corpus_chrf)
    ]
    assert translator.evaluate(rows)["value"].to_pylist() == pytest.approx(expected)
