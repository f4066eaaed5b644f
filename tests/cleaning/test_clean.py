"""`gramline clean` and `gramline.clean`, from pages to training text."""

import json

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

import gramline
from gramline.cli import gramline as command

CLEANERS = [
    "html",
    "repair",
    {"kind": "language", "keep": ["en"]},
    "fineweb",
    "boilerplate",
    "mask",
]


@pytest.fixture
def pages(article):
    words = article.split(" ")
    stories = [
        "\n".join(
            " ".join(line.split()[n:] + line.split()[:n]) + "." for line in article.split("\n")
        )
        for n in range(6)
    ]
    banner = "Sign up for the newsletter at news@example.org and never miss a story."
    texts = [f"{story}\n{banner}" for story in stories]
    texts += [texts[0], " ".join(words[:45]), "Die Kinder gingen vor dem Frühstück zum Fluss.", ""]
    return [
        {"id": n, "html": "".join(f"<p>{line}" for line in text.split("\n"))}
        for n, text in enumerate(texts)
    ]


def test_the_command_accounts_for_every_row(pages, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pages.jsonl").write_text("\n".join(map(json.dumps, pages)))
    cleaners = ["html", '{ kind = "language", keep = ["en"] }', "fineweb", "boilerplate"]
    arguments = ["clean", "pages.jsonl", *(f"--with={cleaner}" for cleaner in cleaners)]
    arguments += ["--dedup", "exact", "--out", "kept.parquet", "--dropped", "dropped.parquet"]
    CliRunner().invoke(command, arguments, catch_exceptions=False)
    kept, dropped = pq.read_table("kept.parquet"), pq.read_table("dropped.parquet").sort_by("id")
    assert kept.column_names == ["id", "text", "language", "language_score"]
    assert kept["id"].to_pylist() == list(range(6))
    assert "newsletter" not in str(kept["text"].to_pylist())
    assert dropped["reason"].to_pylist() == [
        "dedup: exact duplicate",
        "fineweb: gopher-quality: too few words",
        "language: not wanted",
        "html: no text",
    ]


def test_the_result_does_not_depend_on_the_batches(pages):
    table = pa.Table.from_pylist(pages)
    kept, dropped = gramline.clean(table, CLEANERS, return_dropped=True)
    row_by_row = pa.Table.from_batches(table.to_batches(max_chunksize=1))
    again, dropped_again = gramline.clean(row_by_row, CLEANERS, return_dropped=True, threads=2)
    assert len(kept) == 7
    assert again.to_pylist() == kept.to_pylist()
    assert dropped_again.sort_by("id").to_pylist() == dropped.sort_by("id").to_pylist()
    assert gramline.clean(table[:0], CLEANERS, dedup="near").schema == kept.schema


def test_python_takes_functions_other_column_names_and_near_duplicates(article):
    def shout(batch):
        return batch.append_column("loud", pc.utf8_upper(batch["body"]))

    rows = {"body": [f"{article} a@example.org", f"{article} Thanks.", "Other words"]}
    kept, dropped = gramline.clean(
        rows, ["mask", shout], columns={"text": "body"}, dedup="near", return_dropped=True
    )
    assert kept["loud"].to_pylist() == [f"{article} [EMAIL]".upper(), "OTHER WORDS"]
    assert dropped["reason"].to_pylist() == ["dedup: near-duplicate"]
    assert gramline.clean(["<p>Hello there."], "html").to_pylist() == [{"text": "Hello there."}]
