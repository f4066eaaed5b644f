"""The rule sets measure what their papers say, and spare other languages."""

import random
import re
from collections import Counter

import pytest

RULE_SETS = ["gopher-repetition", "gopher-quality", "c4", "fineweb-quality"]


def signals(run, kind, *texts, **settings):
    return run({"kind": kind, "signals": True, "drop": False, **settings}, text=list(texts))


def test_ngram_signals_follow_their_definitions(run):
    rng = random.Random(0)
    words = ["ab", "cde", "fghi", "j"]
    texts = [" ".join(rng.choices(words[: rng.randint(1, 4)], k=size)) for size in range(1, 150, 3)]
    for text, row in zip(texts, signals(run, "gopher-repetition", *texts), strict=True):
        tokens = text.split()
        for n in range(2, 11):
            ngrams = [" ".join(tokens[i : i + n]) for i in range(len(tokens) - n + 1)]
            if n <= 4:
                top = sum(len(ngram) * count for ngram, count in Counter(ngrams).most_common(1))
                assert row[f"top_{n}gram"] == pytest.approx(top / len(text))
                continue
            seen, repeated, at = set(), 0, 0
            while at < len(ngrams):
                repeat = ngrams[at] in seen
                repeated += repeat * len(ngrams[at].replace(" ", ""))
                seen.add(ngrams[at])
                at += n if repeat else 1
            assert row[f"repeated_{n}grams"] == pytest.approx(repeated / len(text))


def test_repeated_lines_and_paragraphs(run):
    (row,) = signals(run, "gopher-repetition", "aa\nb\n\naa\nb\n\n\naa")
    assert (row["repeated_lines"], row["repeated_paragraphs"]) == (3 / 5, 1 / 3)
    assert (row["repeated_line_characters"], row["repeated_paragraph_characters"]) == (
        1 / 3,
        4 / 15,
    )


@pytest.mark.parametrize(
    "tokens",
    [
        'Mr. Li does|n\'t like (|"|well|-|known|"|) U.S. firms|.',
        "See https://a.example/b-c?d=e|, or mail jo@a.example|...",
        "It|’s $|3.50|, 10|% or 5|km and|/|or 1|-|2|!",
    ],
)
def test_tokens_are_cut_where_spacy_cuts_them(run, tokens):
    pieces = re.split("[ |]", tokens)
    (row,) = run(
        {"kind": "gopher-quality", "signals": True}, text=[tokens.replace("|", "")], language=["en"]
    )
    assert row["words"] == sum(any(map(str.isalnum, piece)) for piece in pieces)
    assert row["letter_words"] == sum(any(map(str.isalpha, p)) for p in pieces) / len(pieces)


def test_each_kind_of_junk_breaks_its_rule(run, article):
    lines = article.split("\n")
    cases = {
        article: None,
        "": "empty",
        lines[0] + "\n" + lines[1]: "gopher-quality: too few words",
        "\n".join([article, *lines[:3]]): "gopher-repetition: repeated lines",
        article + " Buy cheap pills now." * 9: "gopher-repetition: one phrase dominates",
        article + " " + " ".join(map(str, range(30))): "gopher-quality: too few letters",
        "\n".join(f"- {line}" for line in lines): "gopher-quality: bullets",
        article + "\nLorem ipsum dolor sit amet.": "c4: lorem ipsum",
        article + "\nif (a) { return b }": "c4: curly bracket",
        article.replace(".", ""): "fineweb-quality: too few punctuated lines",
    }
    expected = [reason and f"fineweb: {reason}" for reason in cases.values()]
    assert [row["reason"] for row in run("fineweb", text=list(cases))] == expected
    assert [not row["reason"] for row in run(*RULE_SETS, text=list(cases))] == [
        not reason for reason in expected
    ]


def test_c4_removes_notices_and_citation_marks(run, article):
    page = f"Home\n  {article}[12] \nPlease enable JavaScript now.\nRead our Privacy Policy here."
    assert run("c4", text=[page, None])[0]["text"] == article


def test_thresholds_and_stop_words_are_settings(run, article):
    strict = run({"kind": "fineweb", "min_words": 100}, text=[article])[0]
    assert strict["detail"] == f"words = {len(article.split())}"
    german = {"kind": "gopher-quality", "stop_words": {"deu": ["der", "und"]}}
    rows = run(german, text=[article] * 3, language=["de", "en", "fr"])
    assert [row["reason"] for row in rows] == ["gopher-quality: too few stop words", None, None]


OTHER_LANGUAGES = [
    "今年一月，港口四十年来第一次结冰。平时天不亮就出海的渔民都留在家里修补渔网。孩子们不顾警告，"
    "拉着雪橇一直走到灯塔。老人们说，这样的冬天过去在沿海一带很常见。预计下周天气转暖，"
    "渡轮也将恢复正常航行，市场上的鱼价可能随之回落。",
    "ท่าเรือกลายเป็นน้ำแข็งในเดือนมกราคมเป็นครั้งแรกในรอบสี่สิบปี ชาวประมงที่เคยออกเรือก่อนรุ่งสาง"
    "ต่างพากันอยู่บ้านและซ่อมอวน เด็กๆ ลากเลื่อนเดินไปถึงประภาคารแม้ว่าเทศบาลจะเตือนแล้วก็ตาม "
    "ผู้สูงอายุเล่าว่าฤดูหนาวแบบนี้เคยเกิดขึ้นบ่อยตามชายฝั่ง คาดว่าสัปดาห์หน้าอากาศจะอุ่นขึ้น"
    "และเรือข้ามฟากจะกลับมาให้บริการตามปกติ",
    "जनवरी में बंदरगाह चालीस साल में पहली बार जम गया। जो मछुआरे सुबह से पहले निकल जाते थे, वे घर पर "
    "रहकर अपने जाल ठीक करते रहे। चेतावनी के बावजूद बच्चे पैदल ही प्रकाशस्तंभ तक चले गए। बुज़ुर्ग बताते "
    "हैं कि ऐसी सर्दियाँ पहले इस तट पर आम थीं। अगले हफ़्ते बर्फ़ पिघलने की उम्मीद है।",
]


def test_other_scripts_keep_their_prose_and_lose_their_spam(run):
    spam = [text + text[:30] * 8 for text in OTHER_LANGUAGES]
    reasons = [row["reason"] for row in run("fineweb", text=OTHER_LANGUAGES + spam)]
    assert reasons[:3] == [None] * 3
    assert all("gopher-repetition" in reason for reason in reasons[3:])
