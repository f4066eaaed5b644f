"""A file is read rightly, or refused with advice that works."""

import gzip
import io
import random
import tarfile

import pyarrow as pa
import pytest
from pyarrow import parquet

from gramline.core.errors import InputError
from gramline.storage.readers.streams import zstd

PAIR = "source target"
CAR = {"source": ["the red car"], "target": ["la voiture rouge"]}


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("a.txt", "1\n00:00:01,000 --> 00:00:02,000\nHello\n", "subtitles"),
        ("a.en", "WEBVTT\n\n00:01.000 --> 00:02.000\nHello\n", "subtitles"),
        ("a.srt", "Hello\n", "markup"),
        ("wiki_00", '<doc id="1">\nHello\n</doc>\n', "markup"),
        ("a.txt", "<!DOCTYPE html>\n<p>Hello\n", "markup"),
        ("a.dat", '<?xml version="1.0"?>\n<a/>\n', "markup"),
        ("a.txt", "%PDF-1.4\n1 0 obj\n", "PDF"),
        ("a.txt", "version https://git-lfs.github.com/spec/v1\noid sha256:4d\n", "git lfs pull"),
        ("a.txt", "a\0b\0\n\0c\0\n\0", "binary"),
    ],
)
def test_markup_is_text_only_when_the_user_says_so(put, load, name, content, kind):
    with pytest.raises(InputError, match=rf"(?s){kind}.*--input-format text"):
        load(put(name, content), bad_rows="quarantine")
    assert load(put(name, content), input_format="text")["text"][0] == content.split("\n")[0]


@pytest.mark.parametrize(
    "line", ["<s> a b </s>", "<unk> a <unk>", "<2fr> hello", "12:30 lunch", "[1] a", "\x1b[1mbold"]
)
def test_text_that_only_resembles_markup_is_text(put, load, line):
    assert load(put("corpus", f"{line}\n" * 3)) == {"text": [line] * 3}


@pytest.mark.parametrize("name", ["a", "a.txt", "a.csv", "a.jsonl"])
def test_binary_files_are_refused_even_in_quarantine(put, quarantine, name):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        tar.add(put("inner.txt", "a\nb\n"), "inner.txt")
    texts = [
        text.encode("utf-16-le") for text in ("Привет мир\n" * 9, "नमस्ते जी\n", "你好，世界\n" * 9)
    ]
    for content in (archive.getvalue(), random.Random(0).randbytes(3000), *texts):
        with pytest.raises(InputError, match="is binary, or UTF-16"):
            quarantine(put(name, content))


@pytest.mark.parametrize("encoding", ["utf-16", "utf-32"])
@pytest.mark.parametrize("name", ["a.tsv", "a.csv", "a.dat"])
def test_a_byte_order_mark_names_the_encoding(put, load, name, encoding):
    assert load(put(name, "text\tn\r\né\t1\r\n".encode(encoding))) == {"text": ["é"], "n": [1]}


@pytest.mark.parametrize(
    "before", ["https://a.example/1\thttps://b.example/1", "1.07", "doc-1", "en\tfr", "news"]
)
def test_columns_before_the_sentences_are_not_the_pair(put, load, before):
    path = put("a.txt", f"{before}\tthe red car\tla voiture rouge\n" * 2)
    first = before.count("\t") + 2
    with pytest.raises(InputError, match=f"source=column{first} --column target=column{first + 1}"):
        load(path, PAIR)
    rows = load(path, f"{PAIR} column{first} column{first + 1}")
    assert rows[f"column{first}"] == CAR["source"] * 2


@pytest.mark.parametrize("after", ["", "\t0.93", "\tCC-BY 2.0 (France) #28", "\t0-0 1-2"])
def test_columns_after_the_sentences_change_nothing(put, load, after):
    rows = load(put("a.tsv", f"Go.\tVa !{after}\nthe red car\tla voiture rouge{after}\n"), PAIR)
    assert rows["target"] == ["Va !", "la voiture rouge"]


@pytest.mark.parametrize(
    "header",
    [
        "English\tFrench",
        "EN\tFR",
        "Yoruba\tEnglish",
        "eng_Latn\tfra_Latn",
        "Source text\tB",
        "English words/sentences\tFrench words/sentences",
    ],
)
def test_a_header_is_never_a_pair(put, load, header):
    rows = load(put("a.tsv", f"{header}\nthe red car\tla voiture rouge\n"), PAIR)
    assert rows == dict(zip(header.split("\t"), CAR.values(), strict=True))


def test_language_pair_names_columns(put, load, tmp_path):
    indexed = put("a.csv", ",en,fr\n0,the red car,la voiture rouge\n")
    assert load(indexed, PAIR) == {"": [0], "en": CAR["source"], "fr": CAR["target"]}
    parquet.write_table(pa.table({"FR": CAR["target"], "en": CAR["source"]}), tmp_path / "a.pq")
    assert load(tmp_path / "a.pq", PAIR, language_pair="en,fr") == CAR
    assert load(indexed, PAIR, language_pair="en,fr") == {"": [0], **CAR}
    credited = put("b.csv", "en,fr,source\nthe red car,la voiture rouge,web\n")
    assert load(credited, PAIR, language_pair="en,fr") == CAR | {"input_source": ["web"]}


@pytest.mark.parametrize(("name", "key"), [("a.{}", "1"), ("a.{}", "abc"), ("{}/a.txt", "s-1")])
def test_paired_files_with_ids(put, quarantine, name, key):
    english = put(name.format("en"), f"{key}\tthe red car\n2\tno\n")
    french = put(name.format("fr"), f"{key}\tla voiture rouge\n3\tsi\n")
    for options in ({}, {"language_pair": "en,fr"}):
        good, bad = quarantine(english, french, wanted=PAIR, **options)
        assert (good, [row["line"] for row in bad]) == (CAR | {"id": [key]}, [2])


def test_files_beside_a_pair_are_left_out(put, load, tmp_path):
    for ending, line in {
        "en": "the red car",
        "fr": "la voiture rouge",
        "ids": "a\tb",
        "xml": "<a/>",
    }.items():
        put(f"opus/Books.en-fr.{ending}", line + "\n")
    with pytest.raises(InputError, match="--language-pair en,fr"):
        load(tmp_path / "opus", PAIR)
    assert load(tmp_path / "opus", PAIR, language_pair="en,fr") == CAR


@pytest.mark.parametrize(
    "rows", ["1.0,3.5,red\n2.0,3.0,red\n", "ann,1985\nbob,1990\n", "a,b,7\nc,d,8\n"]
)
def test_a_first_row_with_numbers_may_be_data(put, load, rows):
    with pytest.raises(InputError, match="--header-line 0"):
        load(put("a.csv", rows), "")
    assert len(load(put("a.csv", rows), "", header_line=0)["column1"]) == 2
    assert list(load(put("a.csv", rows), "", header_line=1)) == rows.split()[0].split(",")


def test_years_and_positions_are_names(put, load):
    assert list(load(put("a.csv", "land,2019,2020\nPeru,1.5,2\n"))) == ["land", "2019", "2020"]
    assert list(load(put("a.csv", "0,1,kind\n0.5,2.5,a\n"))) == ["0", "1", "kind"]


@pytest.mark.parametrize(("name", "delimiter"), [("a.csv", ","), ("a.tsv", "\t")])
def test_quotes_as_spark_writes_them(put, load, blocks, name, delimiter):
    path = put(
        name, 'id,text\n1,"a \\"quoted\\" word"\n2,"c:\\\\ \\""\n3,d:\\e\n'.replace(",", delimiter)
    )
    with pytest.raises(InputError, match=r"line 2: .*--quoting backslash"):
        load(path)
    assert load(path, quoting="backslash")["text"] == ['a "quoted" word', 'c:\\ "', "d:\\e"]


@pytest.mark.parametrize(
    "form", ["text,n\n{},1\n", '"text","n"\n"{}",1\n', "text\n{}\n", '"text"\n"{}"\n']
)
def test_apostrophes_in_other_people_s_files_stay(put, load, form):
    for text in ("'-ish' is a suffix", "'=1", "''@a"):
        assert load(put("a.csv", form.format(text)))["text"] == [text]


@pytest.mark.parametrize(
    "last", ["Total,10,21", "GESAMT:,10,\nSource: us,,", ",10,21", "Yhteensä,10,21"]
)
def test_a_row_of_totals_is_not_data(put, load, quarantine, last):
    path = put("a.csv", f"name,x,y\na,1,2\nTotal,2,4\nc,3,6\nd,4,9\n{last}\n")
    with pytest.raises(InputError, match=r"line 6: .*--keep-totals"):
        load(path, "")
    assert quarantine(path, wanted="")[0]["x"][:5] in ([1, 2, 3, 4], [1, 2, 3, 4, None])
    assert load(path, "", keep_totals=True)["x"][4] == 10


def test_amounts_are_text_with_one_note(put, load, capsys):
    path = put("a.csv", "x,price\n1,$5\n2,$6.50\n")
    assert load(path) == load(path) == {"x": [1, 2], "price": ["$5", "$6.50"]}
    assert capsys.readouterr().err.count('"$5" is not a number') == 1


def test_tsv_is_quoted_on_evidence_below_its_title(put, load):
    assert load(put("a.tsv", '# Made today\ntext\tn\n"a ""b"""\t1\n'))["text"] == ['a "b"']
    assert load(put("b.tsv", '"Yes."\t"Oui."\n' * 4), PAIR)["target"] == ["Oui."] * 4


def test_a_title_above_pairs_is_not_read_in_silence(put, load, capsys):
    assert load(put("a.tsv", "Report\t\nyes\toui\nno\tnon\n"), PAIR)["target"] == ["", "oui", "non"]
    assert "line 1: with no header below it" in capsys.readouterr().err


def test_the_advice_names_the_columns_with_sentences(put, load):
    with pytest.raises(InputError, match="source=column2 --column target=column4"):
        load(put("a.tsv", "12\tthe red car\t73\tla voiture rouge\n"), PAIR)


def test_the_header_of_a_joined_file_is_not_data(put, load, quarantine, blocks):
    path = put("a.csv", "text,n\na,1\ntext,2\n" * 2)
    with pytest.raises(InputError, match="line 4: it is the header again"):
        load(path)
    good, bad = quarantine(path)
    assert good == {"text": ["a", "text"] * 2, "n": [1, 2] * 2}
    assert [row["line"] for row in bad] == [4]


def test_total_is_also_a_word(put, load):
    assert load(put("a.csv", "text,n\nsome,9\ntotal,3\n"))["n"] == [9, 3]


def test_folders_give_columns(put, load, tmp_path):
    put("lake/lang=en/year=2024/a.jsonl", '{"text": "a"}\n')
    put("lake/lang=pt%2FBR/year=__HIVE_DEFAULT_PARTITION__/a.txt", "b\n")
    put("lake/lang=xx/year=7/a=b.csv", "text,lang\nc,zu\n")
    assert load(tmp_path / "lake") == {
        "text": ["a", "b", "c"],
        "lang": ["en", "pt/BR", "zu"],
        "year": [2024, None, 7],
    }
    assert load(put("zip=007/label=1/a.txt", "a"), "text label") == {
        "text": ["a"],
        "zip": ["007"],
        "label": ["1"],
    }


def test_zstd_with_the_longest_window(put, load):
    frame = bytearray((packer := zstd.ZstdCompressor()).compress(b"a\nb\n") + packer.flush())
    frame[5] = (31 - 10) << 3  # The window's descriptor, as `zstd --long=31` writes it.
    assert load(put("a.txt.zst", bytes(frame))) == {"text": ["a", "b"]}


def test_damage_that_hides_rows_refuses_the_file(put, quarantine):
    packed = bytearray(gzip.compress(b"".join(b"line %d\n" % number for number in range(9000))))
    packed[9000:9004] = b"\xff" * 4
    with pytest.raises(InputError, match="damaged"):
        quarantine(put("a.txt.gz", bytes(packed)))
    for broken in ('{"text": "b}', '{"text": ["b"}'):
        with pytest.raises(InputError, match="may hide other rows"):
            quarantine(put("a.json", f'[{{"text": "a"}},\n{broken},\n{{"text": "c"}}]'))


@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
def test_rows_inside_one_object(put, load, name):
    content = '{"version": 1, "data": [{"text": "a"}, {"text": "b"}]}'
    assert load(put(name, content)) == {"text": ["a", "b"]}
    splits = put(name, '{"train": [{"text": "a"}], "test": [{"text": "b"}]}')
    with pytest.raises(InputError, match=r"--column text=train\.text"):
        load(splits)
    assert load(splits, "text train.text") == {"train": [{"text": "a"}]}
    assert (
        len(load(put(name, '{"text": "a", "spans": [{"text": "b"}, {"text": "c"}]}'))["text"]) == 1
    )


def memory(*units):
    sides = '<tu><tuv xml:lang="en"><seg>{}</seg></tuv><tuv xml:lang="{}"><seg>x</seg></tuv></tu>\n'
    body = "".join(sides.format(*unit) for unit in units)
    return f'<!DOCTYPE tmx SYSTEM "tmx14.dtd"><tmx><body>\n{body}<!-- <tu> --></body></tmx>'


def test_a_bad_unit_costs_no_other(put, quarantine, blocks):
    texts = ["caf&eacute;&nbsp;noir", "a\x01b", "R&D", "&nothing;", "<![CDATA[&nbsp;]]>"]
    good, bad = quarantine(put("a.tmx", memory(*((text, "fr") for text in texts))), wanted=PAIR)
    assert good["source"] == ["café\xa0noir", "&nbsp;"]
    assert [row["line"] for row in bad] == [3, 4, 5]


def test_a_memory_of_two_pairs_needs_a_choice(put, load, capsys):
    path = put("a.tmx", memory(("one", "de"), ("two", "fr"), ("three", "fr-CA")))
    with pytest.raises(InputError, match="--language-pair"):
        load(path, PAIR, bad_rows="quarantine")
    assert load(path, PAIR, language_pair="en,fr")["source"] == ["two", "three"]
    assert "skipped 1 unit" in capsys.readouterr().err
