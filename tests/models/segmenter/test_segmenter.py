import itertools
import math
import random
import re

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gramline
from gramline.demo.samples import chinese
from gramline.models.segmenter import tagger
from gramline.models.segmenter.spans import FIRST, LAST, MIDDLE, ONLY
from gramline.models.segmenter.units import GAP, MARGIN
from gramline.models.text.sentences import BOS, EOS, UNK

SPACED = chinese.rows(600, seed=1)["text"].to_pylist()
HELD_OUT = chinese.rows(100, seed=2)["text"].to_pylist()
RAW = [line.replace(" ", "") for line in HELD_OUT]
LIST = ["研究 90 v", "研究生 20 n", "生命 60 n", "命 5", "起源 30", "活动 9", "参加 9", "的 500 uj"]


@pytest.fixture(scope="module")
def model():
    return gramline.train("segmenter", SPACED)


@pytest.fixture
def dictionary(tmp_path):
    def write(*lines):
        (tmp_path / "user.txt").write_text("\n".join(lines), "utf-8")
        return tmp_path / "user.txt"

    return write


def metrics(model, rows):
    return {row["metric"]: row["value"] for row in model.evaluate(rows).to_pylist()}


def enumerated(model, text):
    """Every segmentation's score, from the definition and with none of the search's tables."""
    cutter, lm = model.cutter, model.cutter.lm
    weights, spelling = cutter.tagger(), cutter.tables.spelling
    symbols = [GAP, GAP, *cutter.units(pa.array([text])).symbols[MARGIN:].tolist()]
    cut, alone = np.zeros((2, len(symbols) + 2))
    pairs = dict(zip(weights.pairs.tolist(), weights.pair_weights, strict=True))
    for u in range(1, len(text) + 3):
        pattern = tagger.pattern_of.py_func(tagger.CLASSES.tolist(), *symbols[u - 1 : u + 2])
        pair = pairs.get(symbols[u] << 32 | symbols[u + 1], np.zeros(5))
        for first, row in (
            (u - 1, weights.units[symbols[u]]),
            (u, weights.patterns[pattern]),
            (u, pair),
        ):
            reach = len(row) // 2
            cut[first : first + reach + 1] += row[: reach + 1]
            alone[first : first + reach] += row[reach + 1 :]
    scores = {}
    for flags in itertools.product([False, True], repeat=len(text) - 1):
        edges = [0, *(i + 1 for i, flag in enumerate(flags) if flag), len(text)]
        written = tuple(text[a:b] for a, b in itertools.pairwise(edges))
        words = tuple("".join(chr(cutter.variants[ord(c)]) for c in word) for word in written)
        ids = np.array([BOS, *lm.word_ids(pa.array(words)), EOS], np.int32)
        score = sum(cut[2 + edge] for edge in edges[1:-1])
        for start, word, known in zip(edges, words, ids[1:] != UNK, strict=False):
            places = [FIRST, *[MIDDLE] * (len(word) - 2), LAST] if len(word) > 1 else [ONLY]
            score += alone[2 + start] * (len(word) == 1)
            score += 0 if known else spelling[list(map(ord, word)), places].sum()
        log10_prob = lm.score_ids(ids, np.array([0, len(ids)]))[0][1:].sum()
        scores[written] = score / tagger.SCALE + cutter.weight * math.log(10) * log10_prob
    return scores


@pytest.mark.parametrize(("rows", "order"), [(SPACED, 1), (SPACED, 2), (SPACED, 3), (LIST, 2)])
def test_the_search_equals_enumeration(rows, order):
    model, draw = gramline.train("segmenter", rows, order=order, epochs=2), random.Random(order)
    letters = "".join(letter for letter in "".join(RAW) if "一" <= letter <= "鿿")
    texts = [letters[at : at + 1 + at % 8] for at in draw.sample(range(len(letters) - 8), 12)]
    texts += ["".join(draw.sample(letters + "龘鑫", 7)) for _ in range(4)] + ["研究生命的起源"]
    for row in model.apply(texts, nbest=8).to_pylist():
        scores = enumerated(model, row["text"])
        total = np.logaddexp.reduce(list(scores.values()))
        best = np.exp(np.sort(list(scores.values()))[::-1][:8] - total)
        assert scores[tuple(row["words"])] == pytest.approx(max(scores.values()), abs=2e-3)
        assert [one["probability"] for one in row["nbest"]] == pytest.approx(best, rel=1e-3)
        expected = [math.exp(scores[tuple(one["words"])] - total) for one in row["nbest"]]
        assert expected == pytest.approx(best, rel=1e-3)


@given(
    st.lists(
        st.text("研究生命的北京 \n　.,%:/@-1９aＺé\0\u200d\u0301😀𠀀。") | st.text(), max_size=4
    )
)
def test_only_spaces_are_lost_and_offsets_find_each_word(model, texts):
    table = pa.table({"text": pa.array(texts, pa.string())})
    for row in model.apply(table, offsets=True, nbest=2).to_pylist():
        text, spans = row["text"], zip(row["starts"], row["ends"], strict=True)
        assert [text[start:end] for start, end in spans] == row["words"]
        for words in (row["words"], *(one["words"] for one in row["nbest"])):
            assert "".join(words) == "".join(text.split())


@pytest.mark.parametrize(
    "whole",
    [
        "party",
        "iPhone15",
        "don't",
        "COVID-19",
        "naïve",
        "3.5%",
        "１２．５",
        "1,234,567",
        "9:30",
        "https://example.org/a?b=1&c=%20#d",
        "www.example.org/path",
        "first.last@example.org",
        "👩\u200d🔬",
    ],
)
def test_latin_words_numbers_and_addresses_stay_whole(model, whole):
    assert model.cut(f"我们说：{whole}，很重要。")[3] == whole


def test_a_comma_or_a_full_stop_between_numbers_is_punctuation(model):
    assert model.cut("1998，2000。35") == ["1998", "，", "2000", "。", "35"]


def test_width_changes_no_cut_and_no_character(model):
    assert model.cut("上涨3.5%") == ["上涨", "3.5%"]
    assert model.cut("上涨３．５％") == ["上涨", "３．５％"]


@pytest.mark.parametrize("rest", ["", " 3", " 3 nz", "\t3"])
@pytest.mark.parametrize("rows", [SPACED, LIST, []])
def test_dictionary_entries_stay_whole_but_split_no_latin_word(rows, rest, dictionary):
    path = dictionary(*(word + rest for word in ["Blue Sky计划", "玛丽·居里", "art", "生命科学"]))
    model = gramline.train("segmenter", rows, dictionary=path, epochs=2)
    words = model.cut("玛丽·居里参加party活动，研究生命科学的Blue Sky计划")
    assert {"玛丽·居里", "party", "生命科学", "Blue Sky计划"} <= set(words)
    assert model.spaced(pa.array(["Blue Sky计划"])).to_pylist() == ["Blue▁Sky计划"]


def test_an_entry_may_start_with_any_sort_of_character(model, dictionary):
    entries = ["Ａ股", "3号线", "β射线", "𠮷野家", "★级", "《新书》", "。网"]
    pinned = gramline.train("segmenter", uses={"segmenter": model}, dictionary=dictionary(*entries))
    assert set(entries) <= set(pinned.cut("的".join(entries)))


def test_a_used_segmenter_takes_a_dictionary_without_training(model, dictionary):
    text = "工程师参观了北京的长江大桥。"
    same = gramline.train("segmenter", uses={"segmenter": model})
    assert same.apply(RAW, nbest=2) == model.apply(RAW, nbest=2)
    path = dictionary("长江大桥 ns", "工程师 0")
    words = gramline.train("segmenter", uses={"segmenter": model}, dictionary=path).cut(text)
    assert ("长江大桥" in words, "工程师" in words) == (True, False)
    assert ("长江大桥" in model.cut(text), "工程师" in model.cut(text)) == (False, True)


def test_a_word_list_trains_alike_as_input_as_dictionary_and_after_export(dictionary):
    listed = gramline.train("segmenter", LIST)
    assert listed.cut("研究生命的起源") == ["研究", "生命", "的", "起源"]
    path = dictionary(*LIST)
    assert gramline.train("segmenter", dictionary=path).apply(RAW) == listed.apply(RAW)
    listed.export("dictionary", path)
    assert gramline.train("segmenter", path).apply(RAW) == listed.apply(RAW)


@pytest.mark.parametrize("rows", [SPACED, LIST])
def test_traditional_characters_are_cut_like_simplified_ones(rows, dictionary):
    model = gramline.train("segmenter", rows, dictionary=dictionary("长江大桥"), epochs=2)
    simplified = model.cut("工程师参加学习历史的活动，“长江大桥”")
    traditional = model.cut("工程師參加學習歷史的活動，「長江大橋」")
    assert list(map(len, traditional)) == list(map(len, simplified))
    assert {"參加", "活動", "長江大橋"} <= set(traditional)


def test_latin_words_never_join_chinese_ones_unless_the_list_has_that_very_word():
    words = ["请 9", "打开 9", "文件 9", "并 9", "运行 9", "T恤 3", "word文件 3", "行ok 2"]
    model = gramline.train("segmenter", words)
    expected = "请 打开 sources.list 文件 并 运行 apt-get T恤 word文件"
    assert " ".join(model.cut("请打开sources.list文件并运行apt-get T恤word文件")) == expected


@pytest.mark.parametrize("count", ["", " 50"])
def test_a_general_list_does_not_overrule_the_training_text(model, dictionary, count):
    lines = [line.split() for line in SPACED]
    pairs = {a + b for words in lines for a, b in itertools.pairwise(words)}
    path = dictionary(
        *(word + count for word in sorted(pairs.union(*lines)) if re.fullmatch("[一-鿿]+", word))
    )
    extended = gramline.train("segmenter", uses={"segmenter": model}, dictionary=path)
    assert "general word list" in extended.notes[0]
    assert metrics(extended, HELD_OUT)["f1"] >= metrics(model, HELD_OUT)["f1"] > 0.95


def test_words_without_counts_are_a_list_too():
    model = gramline.train("segmenter", [line.split()[0] for line in LIST])
    assert model.cut("参加活动的起源") == ["参加", "活动", "的", "起源"]


@given(st.text("研究 生\n\x1c\x85\u200b\u2028\u0301\0a1") | st.text())
def test_any_text_can_be_trained_on_and_evaluated(text):
    model = gramline.train("segmenter", [*SPACED[:3], text], epochs=1)
    assert metrics(model, [SPACED[0], text])["oov_rate"] == 0


def test_measures_match_arithmetic():
    model = gramline.train("segmenter", LIST)
    # Found: 研究 生命 的 起源 / party. Right: 的 and party, of which party is unknown.
    assert metrics(model, ["研究生 命 的 起 源\nparty"]) == pytest.approx(
        {"precision": 2 / 5, "recall": 2 / 6, "f1": 4 / 11, "oov_rate": 3 / 6, "oov_recall": 1 / 3}
    )


def test_names_that_training_never_had_are_found(model):
    measured = metrics(model, HELD_OUT)
    assert measured["oov_rate"] > 0.02
    assert measured["oov_recall"] > 0.95


def test_a_language_model_reads_raw_chinese_through_a_segmenter(model, tmp_path):
    raw = [line.replace(" ", "") for line in SPACED]
    gramline.train("ngram", raw, order=2, uses={"segmenter": model}).save(tmp_path / "lm")
    scores = gramline.load(tmp_path / "lm").apply(["我们学习历史。\n大家学习数学。"])
    expected = gramline.train("ngram", SPACED, order=2, tokenizer="whitespace").apply(
        ["我们 学习 历史 。\n大家 学习 数学 。"]
    )
    assert scores["log10_prob"][0].as_py() == pytest.approx(expected["log10_prob"][0].as_py())


@pytest.mark.parametrize("piece", ["研究生命科学", "龘", "1,", "a."])
def test_a_megabyte_without_punctuation_is_cut(model, piece):
    """A search that was not linear would not finish."""
    text = piece * (1_000_000 // len(piece.encode()))
    assert "".join(model.cut(text)) == text


def test_a_long_row_is_cut_alike_in_stretches(model, monkeypatch):
    text = "".join(chinese.rows(400, seed=5)["text"].to_pylist()).replace(" ", "")
    rows = [text, "", "a b " * 300, text[::-1]]
    monkeypatch.setattr("gramline.models.segmenter.cutter._STRETCH", 1 << 30)
    whole = model.apply(rows)
    monkeypatch.setattr("gramline.models.segmenter.cutter._STRETCH", 256)
    assert model.apply(rows) == whole


def test_a_ranking_too_large_for_memory_is_refused(model):
    with pytest.raises(gramline.InputError, match="lower nbest"):
        model.apply(["研究" * 100_000], nbest=1000)


def test_text_that_is_not_spaced_is_refused():
    with pytest.raises(gramline.InputError, match="does not look cut into words"):
        gramline.train("segmenter", RAW)


def longest_match(text, words):
    while text:
        word = next(text[:n] for n in range(8, 0, -1) if n == 1 or text[:n] in words)
        yield word
        text = text[len(word) :]


def spans(words):
    return set(itertools.pairwise(itertools.accumulate(map(len, words), initial=0)))


@pytest.mark.parametrize(("corpus", "target"), [("peoples-daily", 0.965), ("gsdsimp", 0.935)])
def test_real_text_is_cut_better_than_by_longest_match(data, corpus, target):
    model = gramline.train("segmenter", data / f"chinese/{corpus}.train.txt.zst")
    lines = pa.input_stream(data / f"chinese/{corpus}.test.txt.zst").read().decode().splitlines()
    raw, known = [line.replace(" ", "") for line in lines], set(model.vocabulary.words.to_pylist())

    def f1(words):
        gold, predicted = spans(" ".join(lines).split()), spans(itertools.chain(*words))
        return 2 * len(gold & predicted) / (len(gold) + len(predicted))

    ours = f1(model.apply(raw)["words"].to_pylist())
    assert metrics(model, lines)["f1"] == pytest.approx(ours)
    assert ours >= target
    assert ours > f1(longest_match(text, known) for text in raw) + 0.03
    if corpus == "peoples-daily":
        row = model.apply(["南京市长江大桥"], nbest=10).to_pylist()[0]
        assert row["words"][0] == "南京市"
        assert ["南京", "市长", "江", "大桥"] in [one["words"] for one in row["nbest"]]
