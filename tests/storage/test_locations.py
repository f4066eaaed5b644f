import gzip
import socket
import threading
import time
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import pairwise
from pathlib import Path
from unittest.mock import Mock
from urllib.parse import parse_qsl, urlparse

import pyarrow as pa
import pytest

from gramline.core.errors import GramlineError, InputError
from gramline.storage import locations
from gramline.storage.locations import explained, is_url, open_location
from gramline.storage.readers import Input, ReadOptions, complete_size, cut, find_sources, read
from gramline.storage.readers.listing import refreshed
from gramline.storage.schemas import concatenate
from gramline.storage.writers import destinations, write_rows
from gramline.storage.writers.delivery import deliver, sizes_at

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


def test_brackets_in_a_key_are_not_a_glob(s3):
    open_location(s3.url("odd")).put("part[3].txt", b"three\n")
    (source,) = find_sources([s3.url("odd")], OPTIONS)
    assert refreshed(source).stamp == source.stamp
    assert abs(source.modified - time.time()) < 600
    assert rows(source.location)["text"].to_pylist() == ["three"]
    open_location(s3.url("odd")).delete("part[3].txt")
    assert refreshed(source) is None


def test_partitions_are_delivered_to_a_bucket(s3, tmp_path):
    root = s3.url("lake")
    files = {f"{root}/lang={name}/p.txt": tmp_path / name for name in ("en", "fra")}
    for path in files.values():
        path.write_text(path.name)
    english, french = files
    deliver(files, [], root)
    assert sizes_at([*files, f"{root}/lang=de/p.txt"]) == {english: 2, french: 3}
    deliver({}, [english], root)
    assert (sizes_at([english]), sizes_at([french])) == ({}, {french: 3})


def test_a_huge_output_has_no_more_parts_than_s3_allows(monkeypatch):
    store, size = Mock(), 100 << 30
    monkeypatch.setattr(destinations, "open_object", lambda url: (store, "a.jsonl"))
    with destinations.drafting("s3://bucket/a.jsonl") as draft, draft.open("wb") as file:
        file.truncate(size)  # It takes no room.
    assert size / store.put.call_args.kwargs["chunk_size"] <= 10_000


@pytest.fixture
def answering(monkeypatch):
    """Starts a server on the loopback address that gives `answer(query)` to every request."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = server.answer(dict(parse_qsl(urlparse(self.path).query)))
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body.encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        for name in ("REGION", "ACCESS_KEY_ID", "SECRET_ACCESS_KEY"):
            monkeypatch.setenv(f"AWS_{name}", "dummy")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield lambda answer: setattr(server, "answer", answer)
        server.shutdown()


@pytest.mark.parametrize("odd", ["in//x.txt", "in/sub//x.txt", "in/other//x.txt"])
def test_a_key_with_two_slashes_fails_no_listing(answering, capsys, odd):
    good = ["in/0.txt", "in/a.txt", "in/sub/b.txt", "in/z.txt"]

    def listing(query):
        prefix, entries = query["prefix"], {}
        for key in sorted([*good, odd]):
            name, slash, _ = key.removeprefix(prefix).partition("/")
            if not key.startswith(prefix) or key <= query.get("start-after", ""):
                continue
            if slash and "delimiter" in query:
                entries[name] = f"<CommonPrefixes><Prefix>{prefix}{name}/</Prefix></CommonPrefixes>"
            else:
                details = "<Size>1</Size><LastModified>2024-01-01T00:00:00Z</LastModified>"
                entries[key] = f"<Contents><Key>{key}</Key>{details}</Contents>"
        return 200, f"<ListBucketResult>{''.join(sorted(entries.values()))}</ListBucketResult>"

    answering(listing)
    found = find_sources(["s3://bucket/in/**/*.txt"], OPTIONS)
    assert [source.name for source in found] == [f"s3://bucket/{key}" for key in good]
    assert f"s3://bucket/{odd.removesuffix('x.txt')} cannot be read" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("status", "code"), [(400, "ExpiredToken"), (400, "InvalidArgument"), (403, "AccessDenied")]
)
def test_a_server_s_error_code_is_in_the_message(answering, status, code):
    body = f'<?xml version="1.0"?>\n<Error><Code>{code}</Code><Token-0>hunter2</Token-0></Error>'
    answering(lambda query: (status, body))
    with pytest.raises(GramlineError, match=code) as caught:
        rows("s3://bucket/*.txt")
    assert "hunter2" not in str(caught.value)
