"""Commands on one model, as a user types them."""

import json
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

import gramline


@pytest.fixture(scope="module")
def folder(tmp_path_factory, cli, lines):
    folder = tmp_path_factory.mktemp("commands")
    (folder / "train.jsonl").write_text(
        "".join(json.dumps({"Body": t}) + "\n" for t in lines[:300])
    )
    (folder / "test.txt").write_text("Hello, World\n\nthe module\n")
    arguments = ["--order=2", "--lowercase", "true", "--column", "text=body", "--threads", "1"]
    cli("train", "ngram", "train.jsonl", "--out", "lm", *arguments, cwd=folder)
    return folder


def test_apply_keeps_every_line_and_matches_python(folder, cli):
    printed = cli("apply", "lm", "test.txt", cwd=folder).stdout.splitlines()
    expected = gramline.load(folder / "lm").apply(["Hello, World", "", "the module"]).to_pylist()
    assert list(map(json.loads, printed)) == expected
    cli("apply", "lm", "train.jsonl", "--out", "scores.parquet", cwd=folder)
    names = pq.read_schema(folder / "scores.parquet").names
    assert names == ["Body", "log10_prob", "tokens", "oov", "perplexity"]


def test_evaluate_and_tokenize(folder, cli):
    rows = json.loads(cli("evaluate", "--json", "lm", "test.txt", cwd=folder).stdout)
    assert list(rows[0]) == ["metric", "value", "low", "high", "n"]
    assert (rows[0]["metric"], rows[0]["n"]) == ("bits_per_byte", 2)
    assert cli("tokenize", "lm", "test.txt", cwd=folder).stdout == "hello , world\n\nthe module\n"


def test_a_pipe_is_answered_line_by_line(folder):
    command = [sys.executable, "-P", "-m", "gramline", "apply", "lm", "-"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=folder, text=True, bufsize=1, **pipes) as process:
        for line in ("the first line", "the second"):
            print(line, file=process.stdin)
            assert json.loads(process.stdout.readline())["text"] == line
    assert process.returncode == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train ngarm test.txt --out x", 'Did you mean "ngram"'),
        ("train ngram train.jsonl --out x", 'train.jsonl: no column "text". It has: Body.'),
        ("train ngram test.txt --out x --order many", "order cannot be 'many'"),
        ("train ngram test.txt --out x --odrer 2", "--order"),
        ("train ngram test.txt --out x --lowercase=yes", "does not take a value"),
        ("train ngram test.txt --out test.txt", "is a file"),
        ("train ngram missing.txt --out x", "missing.txt does not exist"),
        ("apply nowhere test.txt", "nowhere is not a saved model"),
        ("export lm --format arap", 'Did you mean "arpa"'),
        ("status", "gramline init"),
    ],
)
def test_wrong_usage_gets_a_message_and_status_2(folder, cli, arguments, message):
    assert message in cli(*arguments.split(), cwd=folder, status=2).stderr
    assert not (folder / "x").exists()
