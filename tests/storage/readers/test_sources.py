import gzip
import pickle
from itertools import pairwise

import pyarrow as pa
import pytest
from pyarrow import parquet

from gramline.core.errors import InputError
from gramline.storage.readers import (
    ReadOptions,
    complete_size,
    cut,
    find_sources,
    read,
)
from gramline.storage.schemas import concatenate

OPTIONS, TEXT = ReadOptions(), ["text"]
FILES = {
    "a.txt": ("\ufeff", "row {0}\r\n"),
    "a.jsonl": ("", '{{"text": "row {0}", "n": {0}}}\n'),
    "a.tsv": ("A title\ntext\tn\n", '"row {0}\t{0}\n'),
    "a.csv": ('\ufeff"text",n\n', '"row\n""{0}"",\n",{0}\n'),
}


def names(folder, *patterns, options=OPTIONS, wanted=()):
    return [source.name for source in find_sources(patterns, options, folder, wanted)]


def texts(source, *ends):
    return concatenate(read(source, OPTIONS, TEXT, *ends))["text"].to_pylist()


def test_folders_and_globs_skip_litter(put, tmp_path):
    litter = [".a.txt", "b.txt.tmp", "c.txt~", "~$d.csv", ".git/e.txt", "_SUCCESS", "README.md"]
    for name in ["b.txt", "a [1].txt", "x/y/c.txt", "x/d.csv", *litter]:
        put(f"in/{name}", "a")
    (tmp_path / "in/x/loop").symlink_to(tmp_path / "in")
    assert names(tmp_path, "in") == ["in/a [1].txt", "in/b.txt", "in/x/d.csv", "in/x/y/c.txt"]
    assert names(tmp_path, "./in/**/*.txt") == ["in/a [1].txt", "in/b.txt", "in/x/y/c.txt"]
    assert names(tmp_path, "*/?/*", "in/[!a].txt", "in/b.*") == ["in/x/d.csv", "in/b.txt"]
    assert names(tmp_path, "in/a [1].txt", "in/.a.txt", "none/*") == ["in/a [1].txt", "in/.a.txt"]


@pytest.mark.parametrize("log", [f"_delta_log/{0:020}.json", "metadata/v2.metadata.json"])
def test_a_table_with_a_log_is_not_read_as_its_files(put, tmp_path, log):
    put("table/part-0.parquet", "a")
    put(f"table/{log}", "{}")
    with pytest.raises(InputError, match="Delta or Iceberg"):
        names(tmp_path, "table")


def test_the_manifest_of_an_export_is_no_data(put, tmp_path):
    manifest = put("in/out.manifest.json", '{\n  "export": "a",\n  "rows": 0,\n  "files": []\n}\n')
    put("in/speech.manifest.json", '{"audio": "a.wav", "text": "a"}\n')
    assert names(tmp_path, "in") == ["in/speech.manifest.json"]
    assert names(tmp_path, manifest) == [str(manifest)]


def test_a_source_changes_with_its_file(put):
    (before,) = find_sources([put("a.txt", "a")], OPTIONS)
    assert pickle.loads(pickle.dumps(before)) == before
    assert find_sources([put("a.txt", "ab")], OPTIONS) != [before]


def test_parallel_files_find_their_partners(put, tmp_path):
    for name in ("a.en-fr.en", "a.en-fr.fr", "b.en", "c.fr", "c.en"):
        put(name, "a\n")
    expected = ["a.en-fr.en + a.en-fr.fr", "b.en", "c.en + c.fr"]
    options = ReadOptions(language_pair=("en", "fr"))
    assert names(tmp_path, "*", options=options) == expected
    assert names(tmp_path, "*.en", "*.fr", wanted=["source", "target"]) == expected
    assert len(names(tmp_path, "*.en", "*.fr", wanted=TEXT)) == 5
    with pytest.raises(InputError, match=r"b\.en: the file with its other side is missing"):
        list(read(find_sources(["b.*"], options, tmp_path)[0], options, ()))


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("size", [1, 1000, 9000])
def test_parts_add_up_to_the_whole(put, small_chunks, name, size):
    header, row = FILES[name]
    count = 20 if size == 1 else 1500
    (source,) = find_sources([put(name, header + "".join(map(row.format, range(count))))], OPTIONS)
    cuts = cut(source, OPTIONS, TEXT, size)
    assert len(cuts) > min(source.size // (3 * size), 15)
    whole = texts(source)
    assert len(whole) == count
    assert [text for ends in pairwise(cuts) for text in texts(source, *ends)] == whole


@pytest.mark.parametrize("name", FILES)
def test_a_growing_file_gives_each_row_once(put, name):
    header, row = FILES[name]
    content = (header + "".join(map(row.format, range(6)))).encode()
    read_so_far, start = [], 0
    for size in [*range(0, len(content), 5), len(content)]:
        (source,) = find_sources([put(name, content[:size])], OPTIONS)
        if size > len(header.encode()):
            start, old = complete_size(source, OPTIONS, TEXT, start), start
            read_so_far += texts(source, old, start)
    assert start == len(content)
    assert read_so_far == texts(source)
    assert len(read_so_far) == 6


@pytest.mark.parametrize("ending", ["", ".gz", ".zst"])
def test_new_rows_keep_the_header_and_their_line_numbers(put, quarantine, ending):
    packers = {"": bytes, ".gz": gzip.compress, ".zst": lambda b: pa.compress(b, "zstd", True)}
    old, new = map(packers[ending], (b"text,n\na,1\nb,2\n", b"c,3\nbad\n"))
    path = put("a.csv" + ending, old + new)
    assert complete_size(find_sources([path], OPTIONS)[0], OPTIONS, TEXT) == path.stat().st_size
    good, bad = quarantine(path, start=len(old))
    assert (good, [row["line"] for row in bad]) == ({"text": ["c"], "n": [3]}, [5])


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.json", '[\n{"text": "a"}\n]', {}),
        ("a.txt", "a\nb\nc", {"row_per": "paragraph"}),
        ("a.txt", "a\nb\nc".encode("utf-16"), {"encoding": "utf-16"}),
    ],
)
def test_rows_without_offsets_stay_together(put, name, content, options):
    options = ReadOptions(**options)
    (source,) = find_sources([put(name, content)], options)
    assert complete_size(source, options, TEXT) is None
    assert cut(source, options, TEXT, 1) == [0, source.size]


def test_a_folder_of_images_is_labelled_by_folder(put, load, tmp_path):
    for name in ("cat/1.png", "cat/2.JPG", "dog/1.png", "list.csv"):
        put(f"pets/{name}", name)
    rows = load(tmp_path / "pets", "label")
    assert rows["label"] == ["cat", "cat", "dog"]
    assert rows["image"] == [b"cat/1.png", b"cat/2.JPG", b"dog/1.png"]
    font = put("fonts/a.ttf", b"\0\1")
    assert load(font) == {"image": [b"\0\1"], "label": [None], "path": [str(font)]}


def test_damaged_parquet_is_refused(tmp_path, put, load):
    parquet.write_table(
        pa.table({"text": pa.array([b"\xff"]).view(pa.string())}), tmp_path / "a.pq"
    )
    for path in (tmp_path / "a.pq", put("b.parquet", (tmp_path / "a.pq").read_bytes()[:-9])):
        with pytest.raises(InputError, match="damaged or not Parquet"):
            load(path)


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"encoding": "hex"}, "Unknown encoding"),
        ({"delimiter": "||"}, "one ASCII character"),
        ({"language_pair": "en"}, "two languages"),
        ({"max_row_size": "2GB"}, "up to 1GB"),
    ],
)
def test_wrong_options_are_refused(options, problem):
    with pytest.raises(InputError, match=problem):
        ReadOptions.parse(options)
