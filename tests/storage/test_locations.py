import gzip
import socket
from datetime import timedelta
from itertools import pairwise
from pathlib import Path

import pyarrow as pa
import pytest

from gramline.core.errors import GramlineError, InputError
from gramline.storage import locations
from gramline.storage.locations import explained, is_url, open_location
from gramline.storage.readers import Input, ReadOptions, complete_size, cut, find_sources, read
from gramline.storage.schemas import concatenate
from gramline.storage.writers import write_rows

OPTIONS = ReadOptions()


def rows(data):
    return concatenate(Input(data, OPTIONS, {"text"}))


def test_a_url_survives_being_made_a_path():
    assert is_url(Path("s3://bucket/key"))
    assert not is_url("folder/s3:/key")


def test_a_folder_opens_as_a_store(tmp_path):
    open_location(tmp_path / "new folder").put("a/b", b"bytes")
    assert (tmp_path / "new folder/a/b").read_bytes() == b"bytes"


@pytest.mark.parametrize("url", ["s3://bucket/a", "gs://bucket/a", "az://bucket/a"])
def test_no_client_is_made_without_credentials(url, monkeypatch):
    monkeypatch.setattr(locations.os, "environ", {})
    monkeypatch.setattr(locations, "_connect", lambda *_: pytest.fail("a client was made"))
    with pytest.raises(InputError, match="no credentials"):
        open_location(url)


def test_credentials_in_a_url_are_refused_and_not_repeated():
    with pytest.raises(InputError, match="in the environment") as caught:
        open_location("s3://user:hunter2@bucket/key")
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("name", ["a b.jsonl.zst", "é+1%.csv", "c.parquet", "d.arrow"])
def test_rows_written_to_s3_read_back(s3, name):
    table = pa.table({"text": ["one", "twö"], "n": [1, 2]})
    write_rows(table.to_batches(), s3.url(f"written/{name}"))
    assert rows(Path(s3.url(f"written/{name}"))) == table


def test_globs_on_s3_skip_litter_and_notice_changes(s3):
    store = open_location(s3.url("landing"))
    for key in ("a.txt", "sub/b.txt", "sub/.hidden.txt", "c.txt.part"):
        store.put(key, b"line\n")
    store.put("d.txt.gz", gzip.compress(b"packed\n"))
    before = find_sources([s3.url("landing/**/*.txt")], OPTIONS)
    assert [s.name for s in before] == [s3.url("landing/a.txt"), s3.url("landing/sub/b.txt")]
    assert rows(s3.url("landing"))["text"].to_pylist() == ["line", "packed", "line"]
    store.put("a.txt", b"lime\n")
    after = find_sources([s3.url("landing/a.txt"), s3.url("landing/sub")], OPTIONS)
    assert [old == new for old, new in zip(before, after, strict=True)] == [False, True]


def test_a_listing_goes_past_one_page(s3):
    store = open_location(s3.url("many"))
    for number in range(1010):
        store.put(f"{number}.txt", b"x")
    assert len(find_sources([s3.url("many/*.txt")], OPTIONS)) == 1010


def test_an_object_is_read_in_parts(s3):
    lines = [f"line {number}" for number in range(50_000)]
    open_location(s3.url()).put("parts.txt", "\n".join(lines).encode())
    (source,) = find_sources([s3.url("parts.txt")], OPTIONS)
    cuts = cut(source, OPTIONS, (), 200_000, stop=complete_size(source, OPTIONS, ()))
    parts = [read(source, OPTIONS, (), *ends) for ends in pairwise(cuts)]
    assert len(parts) == 3
    assert [line for part in parts for b in part for line in b["text"].to_pylist()] == lines[:-1]


@pytest.mark.parametrize("key", ["a.txt", "*.txt"])
def test_wrong_keys_and_missing_buckets_are_explained(s3, monkeypatch, key):
    with pytest.raises(InputError, match="bucket does not exist"):
        rows(f"s3://no-such-bucket/{key}")
    with pytest.raises(InputError, match=r"does not exist|matches no file"):
        rows(s3.url(f"nothing/{key}"))
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong-secret")
    with pytest.raises(InputError, match="access was refused") as caught:
        rows(s3.url(key))
    assert "wrong-secret" not in str(caught.value)
    assert "dummy" not in str(caught.value)


def test_a_server_that_does_not_answer_is_explained(s3, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{closed.getsockname()[1]}")
        monkeypatch.setitem(locations._RETRIES, "retry_timeout", timedelta(seconds=0.1))
        with pytest.raises(GramlineError, match="did not answer"), explained(s3.url()):
            open_location(s3.url()).get("key")
