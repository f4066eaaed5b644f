"""A chain accounts for every row, however the rows are cut into batches."""

import pickle
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gramline.cleaning.boilerplate import common_among
from gramline.cleaning.chain import Chain
from gramline.cleaning.contract import Context
from gramline.core.errors import InputError


def where(condition):
    return {"kind": "where", "condition": condition}


def test_every_row_is_kept_or_dropped_with_its_position_and_reason():
    batch = pa.record_batch({"n": [0, 1, 2, 3, None], "reason": list("abcde")})
    entries = [where("n != 2"), {"kind": "set", "columns": {"m": "n * 2"}}, where("m > 0")]
    cleaned = pickle.loads(pickle.dumps(Chain(entries, Context()))).clean(batch)
    assert cleaned.kept.to_pydict() == {"n": [1, 3], "reason": ["b", "d"], "m": [2, 6]}
    assert (cleaned.kept_rows.tolist(), cleaned.dropped_rows.tolist()) == ([1, 3], [0, 2, 4])
    assert cleaned.dropped.to_pydict() == {
        "n": [0, 2, None],
        "input_reason": ["a", "c", "e"],
        "m": [0, None, None],
        "reason": ["where: m > 0", "where: n != 2", "where: n != 2"],
        "detail": [None] * 3,
    }


def test_sql_sees_roles_scores_files_and_utc(tmp_path):
    (tmp_path / "ids.csv").write_text("id\n2\n1\n")
    batch = pa.record_batch(
        {
            "id": [1, 2, 3],
            "page": [{"body": "a", "n": 1}, {"body": "b", "n": 2}, {"body": "c", "n": 3}],
            "quality": [{"bucket": "head"}, {"bucket": "tail"}, {"bucket": "head"}],
            "seen": [datetime(2024, 1, 1, 23, tzinfo=UTC)] * 3,
        }
    )
    entries = [
        where("quality.bucket != 'tail' AND id IN (FROM 'ids.csv') -- a comment"),
        {"kind": "set", "columns": {"text": "upper(text) || hour(seen)"}},
    ]
    kept = Chain(entries, Context(tmp_path, {"text": ["page.body"]})).clean(batch).kept
    assert kept.column("page").to_pylist() == [{"body": "A23", "n": 1}]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("wher", 'Did you mean "where"'),
        ("where", "The cleaner where: Missing the setting `condition`"),
        ({"condition": "true"}, "Give its name, or a table"),
        (where("lenght > 1"), 'where "lenght > 1": .*lenght'),
        (where("n > avg(n) OVER ()"), "window"),
    ],
)
def test_a_wrong_entry_is_explained(entry, message):
    with pytest.raises(InputError, match=message):
        Chain([entry], Context()).clean(pa.record_batch({"n": [1]}))


@pytest.mark.parametrize("size", [1, 4, 100])
def test_boilerplate_is_what_different_documents_share(size, tmp_path):
    article = "\n".join(f"Paragraph {n} of a story that many sites carry." for n in range(40))
    pages = [f"Accept cookies\n\nStory {n}\n}}\n Share this " for n in range(5)]
    whole = ["A page\nthat was copied"] * 9 + [f"{article}\nBy site {n}" for n in range(5)]
    batch = pa.record_batch({"text": [*pages, *whole, None, "Share this"]})
    batches = [batch[start : start + size] for start in range(0, len(batch), size)]
    chain = Chain(["boilerplate"], Context())
    first, *others = map(chain.observe, batches)
    pq.write_table(first, tmp_path / "first.parquet")
    common = chain.common([tmp_path / "first.parquet", *others])
    cleaned = [chain.clean(each, common_among(chain.observe(each), common)) for each in batches]
    kept = [text for each in cleaned for text in each.kept["text"].to_pylist()]
    assert kept == [*(f"Story {n}\n}}" for n in range(5)), *whole, None]
    assert cleaned[-1].dropped["reason"].to_pylist() == ["boilerplate: nothing else"]


def test_a_chain_splits_before_boilerplate():
    before, after = Chain([where("true"), "boilerplate", where("false")], Context()).split()
    assert (before.expressions, after.names) == (["true"], ["boilerplate", "where"])
    assert before.identity() == Chain([where("true")], Context()).identity() != after.identity()
