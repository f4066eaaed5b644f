"""Under quarantine, a file that is cut short gives its whole rows and needs a person."""

import gzip
import json
import os
import shlex
import time
from types import SimpleNamespace

import pytest
from click.testing import CliRunner
from projects import CORPUS

from gramline.cli.upkeep import acknowledge
from gramline.workspace.intake import unfinished

QUARANTINE = CORPUS + 'bad_rows = "quarantine"\nmonitor = false\n'
ROWS = 40


def texts(name):
    return [f"Row {n} of {name} has the number {n**7}." for n in range(ROWS)]


def encoded(name):
    rows = texts(name)
    record = "WARC/1.0\r\nWARC-Type: conversion\r\nContent-Length: {}\r\n\r\n{}\r\n\r\n"
    content = {
        "warc": "".join(record.format(len(row), row) for row in rows),
        "jsonl": "".join(json.dumps({"text": row}) + "\n" for row in rows),
        "json": json.dumps([{"text": row} for row in rows]),
        "csv": "id,text\n" + "".join(f'{n},"{row}"\n' for n, row in enumerate(rows)),
    }[name.split(".")[1]].encode()
    return gzip.compress(content, mtime=0) if name.endswith(".gz") else content


def put(project, name, content, age=10):
    path = project.write(f"landing/{name}", "")
    path.write_bytes(content)
    os.utime(path, (time.time() - age,) * 2)


def cut_short(health):
    return sorted(finding.title.split()[0] for finding in health.of_kind("truncated"))


def test_files_need_attention_until_they_are_whole(project):
    names = ["a.warc", "b.warc.gz", "c.jsonl", "d.jsonl.gz", "e.json", "f.csv"]
    project.configure(QUARANTINE)
    for name in names:
        put(project, name, encoded(name)[:-25])
    health = project.run().health
    assert (health.exit_status, health.headline) == (3, "6 files are cut short")
    assert cut_short(health) == [f"landing/{name}" for name in names]
    assert "landing/a.warc is cut short" in (project.store / "reports/report.html").read_text()
    assert {text for name in names for text in texts(name)[:20]} <= set(project.texts())
    assert project.run().health.exit_status == 3

    for name in names:
        put(project, name, encoded(name))
    put(project, "b.warc.gz", gzip.compress(gzip.decompress(encoded("b.warc.gz")), 1))
    assert project.run().health.headline == "All is well"
    assert project.texts() == sorted(text for name in names for text in texts(name))


def test_an_archive_that_ends_before_a_length_is_cut_short(project):
    content = encoded("a.warc")
    put(project, "a.warc", content[: content.rindex(b":") + 1])
    assert cut_short(project.configure(QUARANTINE).run().health) == ["landing/a.warc"]


def test_a_person_can_do_without_the_rest(project):
    project.configure(QUARANTINE)
    for name in ("a.warc", "b.warc"):
        put(project, name, encoded(name)[:-25])
    first, second = project.run().health.findings
    _, verb, *arguments = shlex.split(first.remedies[-1].commands[0])
    assert verb == "acknowledge"
    assert CliRunner().invoke(acknowledge, arguments).exit_code == 0
    assert cut_short(project.run().health) == ["landing/b.warc"]
    project.discard("main", second.batches)
    assert project.run().health.exit_status == 0
    project.configure(QUARANTINE + 'max_row_size = "1MB"')
    assert "landing/a.warc" not in cut_short(project.run().health)


@pytest.mark.parametrize(("age", "expected"), [(1, []), (600, ["landing/a.jsonl"])])
def test_the_last_line_of_a_growing_file_has_time(project, monkeypatch, age, expected):
    content = encoded("a.jsonl")

    def write_on(seconds):
        put(project, "a.jsonl", content[:-10], age)

    monkeypatch.setattr(unfinished, "time", SimpleNamespace(time=time.time, sleep=write_on))
    put(project, "a.jsonl", content[:100], age=0)
    assert project.configure(QUARANTINE).run().health.exit_status == 0
    assert cut_short(project.run().health) == expected
