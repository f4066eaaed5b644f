import bz2
import gzip
import io
import lzma
import zlib

import pyarrow as pa
import pytest

from gramline.core.errors import InputError
from gramline.storage.readers.streams import decompressed

PAIR = "source target"
PACKERS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}


@pytest.mark.parametrize(
    "content",
    ["a\n\nb é\n", "a\n\nb é", "\ufeffa\r\n\r\nb é\r\n", "a\r\rb é\r", "a\n\r\n\ufeffb é"],
)
def test_line_ends_and_marks_change_nothing(put, load, blocks, content):
    assert load(put("a b.txt", content)) == {"text": ["a", "", "b é"]}


def test_only_a_line_feed_ends_a_line(put, load):
    line = "a\vb\fc\0d\xa0e\rf\u2028g\x85h\ti e\u0301"
    assert load(put("a.txt", line + "\nNA\n007\n")) == {"text": [line, "NA", "007"]}


@pytest.mark.parametrize("name", ["a.txt", "a.txt.gz", "a.jsonl", "a.json", "a.csv", "a.tsv"])
def test_an_empty_file_has_no_rows(put, load, name):
    assert load(put(name, "")) == {"text": []}


def test_paragraphs_and_whole_files(put, load, blocks):
    path = put("a.txt", "\none\r\ntwo\r\n \r\n\r\nthree\nfour")
    assert load(path, row_per="paragraph") == {"text": ["one\ntwo", "three\nfour"]}
    whole = {"text": ["\none\ntwo\n \n\nthree\nfour"], "path": [str(path)]}
    assert load(path, row_per="file") == whole


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le", "utf-16-be", "gb18030"])
def test_other_encodings_are_read_only_when_named(put, load, encoding):
    path = put("a.txt", "plain\r\ncafé\r\n".encode(encoding))
    assert load(path, encoding=encoding) == {"text": ["plain", "café"]}
    with pytest.raises(InputError, match=encoding if "16" in encoding else "line 2: .*encoding"):
        load(path)


def test_bytes_outside_the_named_encoding_are_bad_rows(put, quarantine):
    good, bad = quarantine(put("a.txt", b"a\n\x81\nb\n"), encoding="cp1252")
    assert good == {"text": ["a", "b"]}
    assert [(row["line"], "cp1252" in row["reason"]) for row in bad] == [(2, True)]


def test_quarantine_keeps_line_and_bytes(put, quarantine, blocks):
    good, bad = quarantine(put("a.txt", b"one\ntwo\nb\xe9d\nfour\n\xed\xa0\x80"))
    assert good == {"text": ["one", "two", "four"]}
    assert [(row["line"], row["raw"]) for row in bad] == [(3, r"b\xe9d"), (5, r"\xed\xa0\x80")]


@pytest.mark.parametrize("ending", PACKERS)
def test_compressed_files_with_several_members(put, load, ending):
    pack = PACKERS[ending]
    assert load(put(f"a.txt.{ending}", pack(b"a\n") + pack(b"b\n"))) == {"text": ["a", "b"]}


@pytest.mark.parametrize("size", [1, 2, 3, 7, 11, 1000])
def test_gzip_is_read_as_zlib_reads_it_wherever_chunks_and_the_file_end(size):
    text, file = b"".join(b"line %d\n" % number**3 for number in range(20)), io.BytesIO()
    with gzip.GzipFile("a name in the header", "wb", fileobj=file) as named:
        named.write(text)
    member = file.getvalue()

    def pieces(data):
        return decompressed("gzip", (data[at : at + size] for at in range(0, len(data), size)))

    whole = member + gzip.compress(b"") + b"\0\0" + member + gzip.compress(text, 0) + b"\0"
    assert b"".join(pieces(whole)) == gzip.decompress(whole) == text * 3
    for end in range(1, len(member)):
        read = []
        with pytest.raises(EOFError):
            read.extend(pieces(member + member[:end]))
        assert b"".join(read) == text + zlib.decompressobj(31).decompress(member[:end])


def test_a_gzip_header_with_every_optional_field_may_span_two_chunks():
    header = b"\x1f\x8b\x08\x1e" + bytes(6) + b"\x06\0BC\x02\0ab" + b"a name\0a comment\0"
    header += zlib.crc32(header).to_bytes(4, "little")[:2]
    whole = 2 * (header + gzip.compress(b"a\n")[10:])
    for cut in range(len(whole)):
        read = b"".join(decompressed("gzip", [whole[:cut], whole[cut:]]))
        assert read == gzip.decompress(whole) == b"a\na\n"


@pytest.mark.parametrize("data", [bytes(100), b"a\n", gzip.compress(b"a\n", mtime=0) + b"\n"])
def test_what_is_not_gzip_is_neither_empty_nor_cut_short(put, load, data):
    with pytest.raises(InputError, match="not gzip"):
        load(put("a.txt.gz", data))


@pytest.mark.parametrize("ending", PACKERS)
def test_a_truncated_file_is_refused_or_gives_its_whole_rows(put, load, quarantine, ending):
    lines = [f"line {number * 7919 % 100_003}" for number in range(100_000)]
    packed = PACKERS[ending]("\n".join(lines).encode())
    path = put(f"a.txt.{ending}", packed[:-200])
    with pytest.raises(InputError, match="cut short"):
        load(path)
    good, bad = quarantine(path)
    assert good["text"] == lines[: len(good["text"])]
    assert [row["line"] for row in bad] == [len(good["text"]) + 1]
    assert len(good["text"]) > 50_000


@pytest.mark.parametrize("name", ["a.txt", "a.jsonl", "a.json", "a.csv"])
def test_a_small_file_that_expands_into_one_huge_line_is_refused(put, load, name):
    path = put(f"{name}.zst", PACKERS["zst"](b"a" * (1 << 24)) * 4096)  # 64 GB
    with pytest.raises(InputError, match=r"line 1: .*larger than 8MB.*max_row_size"):
        load(path, max_row_size="8MB", bad_rows="quarantine")


def test_the_row_limit_is_exact(put, load, blocks):
    assert len(load(put("a.txt", "a\n" + "b" * 100 + "\nc"), max_row_size="100")["text"]) == 3
    with pytest.raises(InputError, match="line 2"):
        load(put("a.txt", "a\n" + "b" * 101 + "\nc"), max_row_size="100")


def test_bars_part_a_pair_with_or_without_spaces(put, load, blocks):
    path = put("a.en-fr", "a cat||| un chat\n\nalone ||| \na|b |||c\n")
    sides = {"source": ["a cat", "", "alone", "a|b"], "target": ["un chat", "", "", "c"]}
    assert load(path, PAIR) == sides
    assert load(path)["text"][0] == "a cat||| un chat"


def test_a_line_that_is_not_a_pair_is_reported(put, load):
    with pytest.raises(InputError, match=r'line 3: a pair needs one "\|\|\|", but this line has 0'):
        load(put("a.txt", "a ||| b\nc ||| d\ne\n"), PAIR)


def test_text_to_translate_is_the_source(put, load):
    assert load(put("a.txt", "one\n"), PAIR) == {"source": ["one"]}


def test_paired_files_stay_in_step(put, load, blocks):
    paths = [
        put("a.en", "one\rone\ntwo\u2028two\n\nfour"),
        put("a.fr", "un\r\ndeux\r\ntrois\r\n4\r\n"),
    ]
    assert load(paths, PAIR) == {
        "source": ["one\rone", "two\u2028two", "", "four"],
        "target": ["un", "deux", "trois", "4"],
    }


def test_paired_files_of_different_lengths_give_both_counts(put, load, blocks):
    with pytest.raises(InputError, match=r"a\.en has 12 lines and .*a\.fr has 3"):
        load([put("a.en", "word\n" * 12), put("a.fr", "mot\n" * 3)], PAIR)


def test_a_bad_side_takes_its_partner_with_it(put, quarantine):
    good, bad = quarantine(put("a.en", "a\nb\nc\n"), put("a.fr", b"x\n\xff\nz\n"), wanted=PAIR)
    assert good == {"source": ["a", "c"], "target": ["x", "z"]}
    assert [(row["line"], row["raw"]) for row in bad] == [(2, r"b ||| \xff")]


def test_two_files_of_pairs_are_not_paired(put, load):
    paths = [put("a.txt", "a ||| b\n"), put("b.txt", "c\td\n")]
    assert load(paths, PAIR) == {"source": ["a", "c"], "target": ["b", "d"]}


TMX = """<?xml version="1.0" encoding="{encoding}"?><!DOCTYPE tmx SYSTEM "tmx14.dtd">
<tmx version="1.4"><header srclang="en-GB"/><body>
<tu tuid="7"><note>no</note><tuv xml:lang="fr"><seg>café &amp; thé</seg></tuv>
<tuv xml:lang="EN-us">
<seg><bpt i="1">&lt;b></bpt>coffee<ept i="1">&lt;/b></ept> <hi>too</hi></seg></tuv>
{more}</tu></body></tmx>"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-be", "iso-8859-1", "gb18030"])
def test_tmx_gives_text_without_markup(put, load, encoding):
    rows = load(put("a.tmx", TMX.format(encoding=encoding, more="").encode(encoding)), PAIR)
    assert (rows["source"], rows["target"], rows["id"]) == (["coffee too"], ["café & thé"], ["7"])


def test_tmx_with_three_languages_needs_a_choice(put, load):
    third = '<tuv xml:lang="de"><seg>Kaffee</seg></tuv>'
    path = put("a.tmx", TMX.format(encoding="utf-8", more=third))
    with pytest.raises(InputError, match=r"fr, EN-us, de\. Choose two with language_pair"):
        load(path, PAIR)
    assert load(path, PAIR, language_pair="de,fr")["source"] == ["Kaffee"]


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (TMX.format(encoding="utf-8", more="")[:-30], "line 5: the XML is cut short"),
        (TMX.format(encoding="made-up", more=""), "--encoding"),
        ('<!DOCTYPE tmx [<!ENTITY a "aaaa">]><tmx>&a;</tmx>', "cannot declare entities"),
        (
            f"<tmx><tu><tuv><seg>{'<a>' * 99}{'</a>' * 99}</seg></tuv></tu></tmx>",
            "nested more than 32",
        ),
        ("<html/>", "starts with <tmx>"),
        ('<tmx><tu><tuv lang="en"><seg>a</seg></tuv></tu></tmx>', "has no pair"),
    ],
)
def test_bad_tmx_is_refused_with_its_cause(put, load, content, problem):
    with pytest.raises(InputError, match=problem):
        load(put("a.tmx", content), PAIR)
