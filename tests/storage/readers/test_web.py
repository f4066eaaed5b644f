import gzip
import os

import pytest

from gramline.core.errors import InputError

DATE = "2024-05-18T01:58:10Z"


def record(kind, content, url="http://a.example/", media_type="application/http"):
    head = (
        f"WARC/1.0\r\nWARC-Type: {kind}\r\nWARC-Target-URI: {url}\r\nWARC-Date: {DATE}\r\n"
        f"Content-Type: {media_type}\r\nContent-Length: {len(content)}\r\n\r\n"
    )
    return head.encode() + content + b"\r\n\r\n"


def response(body, *headers, status="200 OK", media_type="text/html", url="http://a.example/"):
    head = "\r\n".join([f"HTTP/1.1 {status}", f"Content-Type: {media_type}", *headers, "\r\n"])
    return record("response", head.encode() + body, url)


@pytest.mark.parametrize("name", ["a.warc", "a.warc.gz", "crawl-00001"])
def test_pages_are_rows_and_other_records_are_counted(put, load, capsys, name):
    records = [
        record("warcinfo", b"software: x"),
        record("request", b"GET / HTTP/1.1\r\n\r\n"),
        response(b"<p>one</p>", url="<http://a.example/1>"),
        response(b"<p>gone</p>", status="404 Not Found"),
        response(b"\x89PNG", media_type="image/png"),
        response(bytes(range(256))),
        record("resource", b"<p>two</p>", "http://a.example/2", "text/html"),
    ]
    content = b"".join(map(gzip.compress if name.endswith("gz") else bytes, records))
    assert load(put(name, content), "html") == {
        "url": ["http://a.example/1", "http://a.example/2"],
        "date": [DATE, DATE],
        "html": ["<p>one</p>", "<p>two</p>"],
    }
    assert "skipped 5 of 7 records" in capsys.readouterr().err


def test_wet_gives_text(put, load):
    path = put("a.warc.wet", record("conversion", "été\nb".encode(), media_type="text/plain"))
    assert load(path) == {"url": ["http://a.example/"], "date": [DATE], "text": ["été\nb"]}


@pytest.mark.parametrize(
    ("page", "encoding", "charset"),
    [
        ("“café”", "cp1252", "ISO-8859-1"),
        ('<meta charset="Shift_JIS">日本語', "cp932", None),
        ('<META http-equiv=content-type content="text/html; charset=gb2312">镕', "gbk", None),
        ("<meta charset=windows-1251>Привет", "cp1251", "utf-8"),
        ("<meta charset=utf-16>é", "utf-8", "nonsense"),
        ("<p>é</p>", "utf-16", "latin1"),
        ("<p>é</p>", "utf-16-be", "UTF-16BE"),
        ("é", "utf-8-sig", "latin1"),
    ],
)
def test_a_page_is_decoded_as_it_declares(put, load, page, encoding, charset):
    media_type = f"text/html; charset={charset}" if charset else "text/html"
    archive = put("a.warc", response(page.encode(encoding), media_type=media_type))
    assert load(archive)["html"] == [page]
    if not charset:
        assert load(put("a.html", page.encode(encoding)))["html"] == [page]


def test_bytes_outside_the_charset_are_never_silent(put, load, capsys):
    for path in put("a.warc", response(b"caf\xe9 noir")), put("a.htm", b"caf\xe9 noir"):
        assert load(path)["html"] == ["caf\ufffd noir"]
        assert "U+FFFD" in capsys.readouterr().err
        assert load(path, encoding="cp1252")["html"] == ["café noir"]


def test_bodies_are_unpacked_whatever_the_headers_claim(put, quarantine):
    packed, zipped, chunked = (
        gzip.compress(b"page"),
        "Content-Encoding: gzip",
        "Transfer-Encoding: chunked",
    )
    responses = [
        response(b"%x\r\n%b\r\n0\r\n\r\n" % (len(packed), packed), zipped, chunked),
        response(packed[:10] + b"\xff" * 20, zipped),
        response(b"page", zipped),
        response(b"page", chunked),
    ]
    good, bad = quarantine(put("a.warc", b"".join(responses)))
    assert (good["html"], [row["line"] for row in bad]) == (["page"] * 3, [2])


def test_a_damaged_archive_loses_no_page_in_silence(put, load, quarantine):
    page = response(b"<p>a page</p>")
    for content in (page + page[:-8], page + page[:30], gzip.compress(page * 2)[:-12]):
        with pytest.raises(InputError, match="record 2: the file is cut short"):
            load(put("a.warc", content))
        good, bad = quarantine(put("a.warc", content))
        assert (len(good["html"]), len(bad)) == (1, 1)
    for content in (
        page + b"junk\r\n" + page,
        page + page.replace(b"h: ", b"h: 9") + page,
        b"text",
    ):
        with pytest.raises(InputError, match="damaged or not WARC"):
            quarantine(put("a.warc", content))


def test_only_pages_are_held_to_the_row_limit(put, load):
    film = response(b"\0" * 9000, media_type="video/mp4")
    assert load(put("a.warc", film + response(b"a")), max_row_size="1KB")["html"] == ["a"]
    bomb = response(gzip.compress(b"a" * 9000), "Content-Encoding: gzip")
    with pytest.raises(InputError, match=r"record 1: .*max_row_size"):
        load(put("a.warc", bomb), max_row_size="1KB")


def test_a_saved_site_gives_a_row_for_each_page(put, load, tmp_path):
    pages = [put("site/a.html", "<p>a</p>\n<p>b</p>\n"), put("site/b", "<!DOCTYPE html><p>c")]
    for name in ("1.png", "2.png", "3.jpg", "4.gif", "5.png", "style.css", "app.js"):
        put(f"site/a_files/{name}", "x")
    for page in pages:
        os.utime(page, (0, 86400))
    assert load(tmp_path / "site", "html") == {
        "url": list(map(str, pages)),
        "date": ["1970-01-02T00:00:00Z"] * 2,
        "html": [page.read_text() for page in pages],
    }
