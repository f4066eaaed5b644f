import random

import numpy as np
import pyarrow as pa
import pytest

import gramline
from gramline.models.dataset import Dataset
from gramline.models.text.wordlist import is_word_list, parse_word_list


def lines(*texts):
    return Dataset.of(text=pa.array(texts, pa.string()))


@pytest.mark.parametrize(
    ("line", "word", "count"),
    [
        ("云计算 5 n", "云计算", 5),
        ("云计算\t 2.5e3\r", "云计算", 2500),
        ("凯特琳 nz", "凯特琳", np.nan),
        ("Blue sky", "Blue sky", np.nan),
        ("iPhone 15 7", "iPhone 15", 7),
        ("1984", "1984", np.nan),
    ],
)
def test_an_entry_is_a_word_a_count_and_a_tag(line, word, count):
    words, counts = parse_word_list(lines("", line, None), "list")
    assert words.to_pylist() == [word]
    np.testing.assert_equal(counts, [count])


@pytest.mark.parametrize("line", ["词 -3", "词 1e999", "词" * 101, "a\tb\tc", "a\0b 3"])
def test_a_damaged_entry_is_refused_with_its_line(line):
    with pytest.raises(gramline.InputError, match=r"user\.txt, line 2: .* word \[count\]"):
        parse_word_list(lines("好 1", line), "user.txt")


def test_prose_is_not_taken_for_a_list():
    assert is_word_list(lines("the 23135851162", "AT&T 3 nz", ""))
    assert not is_word_list(lines("第 1 章", "page 48", "我 有 3"))


def damaged(content, draw):
    pieces = [
        b"\n",
        b" ",
        b"\t",
        b"\r",
        b"\0",
        b"\xff",
        b"-",
        b"0",
        b"e99",
        b"<s>",
        b"'",
        b"x" * 60,
    ]
    pieces += [text.encode() for text in ("\u3000", "\u0301", "\u2028", "𠀀", "\ufeff", "·")]
    for _ in range(draw.randint(1, 5)):
        at = draw.randrange(len(content) + 1)
        content = (
            content[:at] + draw.choice([b"", *pieces]) + content[at + draw.choice([0, 0, 3, 40]) :]
        )
    return content


@pytest.mark.parametrize(
    ("kind", "rows", "setting", "name", "content"),
    [
        (
            "segmenter",
            [],
            "dictionary",
            "user.txt",
            "研究 9 v\n生命 6\nBlue Sky计划\nT恤 4 n\n命 0\n",
        ),
        (
            "segmenter",
            ["研究 生命 。"],
            "dictionary",
            "user.txt",
            "研究生 9 v\n玛丽·居里\n生命 0\n",
        ),
        ("corrector", ["we study life"], "dictionary", "user.txt", "Zorblat\nnew york 3\ndon't\n"),
        (
            "corrector",
            ["we study life"],
            "errors",
            "slips.tsv",
            "text\ttarget\nteh\tthe\na lto\ta lot\n",
        ),
    ],
)
@pytest.mark.usefixtures("capped")
def test_a_damaged_file_gives_a_working_model_or_a_clear_error(
    kind, rows, setting, name, content, tmp_path
):
    draw, path, trained = random.Random(0), tmp_path / name, 0
    for _ in range(25):
        path.write_bytes(damaged(content.encode(), draw))
        try:
            model = gramline.train(kind, rows, **{setting: path})
        except gramline.InputError:
            continue
        trained += 1
        text = path.read_bytes().decode(errors="ignore")
        if kind == "segmenter":
            assert "".join("".join(model.cut(text)).split()) == "".join(text.split())
        else:
            assert model.correct(f"we study life\n{text}").startswith("we study life\n")
    assert trained
