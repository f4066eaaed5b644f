"""`repair`, `language`, `classify`, `blocklist`, `decontaminate` and `python`."""

import gzip
import json
import subprocess
import sys
import textwrap

import pyarrow as pa
import pytest

import gramline
from gramline.cleaning.chain import Chain
from gramline.cleaning.contract import Context
from gramline.cleaning.registry import CLEANERS
from gramline.core.errors import InputError

ENGLISH = "The children walked to the river before breakfast."
GERMAN = "Die Kinder gingen vor dem Frühstück zum Fluss."


def column(rows, name):
    return [row[name] for row in rows]


def test_repair_undoes_wrong_encodings_and_leaves_good_text(run):
    good = ["Café “crème” à Noël", "Привет, мир", "東京は晴れです", "می‌خواهم NÃO AT&T ½ ，"]
    wrong = [text.encode().decode("latin-1") for text in good[:3]]
    wrong += ["It’s über".encode().decode("cp1252"), good[1].encode().decode("cp1251")]
    dirty = "\ufeffa.Â\n&amp; b&#233;\r\n\x00\x1b[1mﬁne\u0301"
    assert column(run("repair", text=[*good, *wrong, dirty, None]), "text") == [
        *(*good, *good[:3], "It’s über", good[1], "a.\n& bé\nfiné", None)
    ]


def test_language_keeps_what_is_wanted_and_says_when_it_is_unsure(run):
    rows = run({"kind": "language", "keep": ["deu"]}, text=[ENGLISH, GERMAN, "12345"])
    assert column(rows, "language") == ["en", "de", None]
    assert column(rows, "reason") == ["language: not wanted", None, "language: unsure"]
    with pytest.raises(InputError, match='Unknown language code in keep, "german"'):
        run({"kind": "language", "keep": ["german"]}, text=[GERMAN])


def test_a_naive_bayes_model_names_languages_and_scores_rows(run, tmp_path):
    rows = {"text": [ENGLISH, GERMAN] * 10, "label": ["eng_Latn", "deu_Latn"] * 10}
    model = gramline.train("naive-bayes", rows)
    model.save(tmp_path / "saved")
    texts = ["the river", "zum Fluss", None]
    found = run({"kind": "language", "model": "saved"}, text=texts)
    assert column(found, "language") == ["en", "de", None]
    entry = {"kind": "classify", "model": "lid", "label": "deu_Latn", "min_score": 0.5}
    chain = Chain([entry], Context(tmp_path, open_model={"lid": model.inner}.get))
    assert chain.models == ["lid"]
    assert chain.clean(pa.record_batch({"text": texts})).kept_rows.tolist() == [1]


def test_fasttext_files_give_the_library_s_scores(run, tmp_path):
    import fasttext

    (tmp_path / "train").write_text(f"__label__en {ENGLISH}\n__label__de {GERMAN}\n" * 200)
    # With few threads, fasttext-community 0.11.7 leaves weights unset, and can start from NaN.
    model = fasttext.train_supervised(
        str(tmp_path / "train"), dim=4, lr=1, thread=11, verbose=0, wordNgrams=2, bucket=300
    )
    model.save_model(str(tmp_path / "lid.bin"))
    model.quantize()
    model.save_model(str(tmp_path / "lid.ftz"))
    for name in ("lid.bin", "lid.ftz"):
        labels, scores = fasttext.load_model(str(tmp_path / name)).predict("zum Fluss.", k=2)
        german, blank = run(
            {"kind": "language", "model": name},
            {"kind": "classify", "model": name, "label": "en"},
            text=["zum\nFluss.", " "],
        )
        assert labels == ("__label__de", "__label__en")
        assert (german["language"], blank["language"]) == ("de", None)
        assert [german["language_score"], german["en_score"]] == pytest.approx(scores, abs=1e-4)
    with pytest.raises(InputError, match="is not a fastText model"):
        run({"kind": "language", "model": "train"}, text=["a"])


def test_blocklist_matches_domains_and_urls_at_their_boundaries(run, tmp_path):
    (tmp_path / "domains.gz").write_bytes(gzip.compress(b"# Spam\r\n0.0.0.0 Bad.example\r\n"))
    (tmp_path / "urls").write_text("\ufeffhttps://www.ok.example/spam/\n")
    cases = {
        "https://a.b.BAD.example:8080/x": "bad.example",
        "http://bad.example?q=1": "bad.example",
        "http://notbad.example/bad.example": None,
        "http://bad.example@ok.example/": None,
        "http://ok.example/spam/1?a=b#c": "https://www.ok.example/spam/",
        "http://ok.example/spammers": None,
        None: None,
    }
    rows = run({"kind": "blocklist", "domains": "domains.gz", "urls": "urls"}, url=list(cases))
    assert column(rows, "detail") == list(cases.values())


def test_blocklist_matches_whole_words_and_phrases(run, tmp_path):
    (tmp_path / "words").write_text("ass\nonline casino\n赌博\n")
    texts = [
        "A classy casino, online.",
        "ONLINE\ncasino!",
        "网上赌博网站",
        "online",
        "casino",
        None,
    ]
    entry = {"kind": "blocklist", "words": "words"}
    assert column(run(entry, text=texts), "detail") == [None, "online casino", "赌博", *[None] * 3]
    twice = run(entry | {"min_matches": 2}, text=["ass ass", "ass 赌博"])
    assert column(twice, "reason") == [None, "blocklist: word"]


def test_decontaminate_sees_through_case_punctuation_and_wrapping(run, tmp_path, article):
    question = (
        "Priya's bakery sells 1,200 rolls a day, and a third of them are wholemeal. If each "
        "wholemeal roll costs $0.40, how much does she earn from them in one week?"
    )
    instruction = "Read the following problem with care and then give only the final number. " * 2
    others = [f"{instruction}What is {n} times {n}?" for n in range(12)]
    items = [
        question,
        "一个农场有四十八只鸡和十二只兔子，请问它们一共有多少条腿？",
        "Why?",
        *others,
    ]
    (tmp_path / "maths.jsonl").write_text("\n".join(json.dumps({"q": item}) for item in items))
    planted = [
        question.upper(),
        question.replace("'", "").replace(",", "").replace("wholemeal", "whole-\nmeal"),
        textwrap.fill(question.replace("Priya", "Tom"), 20),
        items[1].replace("，", " "),
        others[3],
    ]
    clean = [question[:50], instruction, "Why?", ""]
    texts = [f"{article} {text} {article}" for text in planted + clean]
    rows = run({"kind": "decontaminate", "against": "*.jsonl", "column": "q"}, text=texts)
    assert column(rows, "detail") == [f"maths.jsonl row {n}" for n in (1, 1, 1, 2, 7)] + [None] * 4
    with pytest.raises(InputError, match=r'maths\.jsonl has no column "text". It has: q'):
        run({"kind": "decontaminate", "against": "*.jsonl"}, text=texts)


FUNCTIONS = """
import pyarrow as pa

def tag(batch, column="tag"):
    from our_words import WORD
    batch = batch.append_column(column, pa.repeat(WORD, len(batch)))
    return batch.take([2, 0])

def rebuild(batch):
    return {"text": ["b"]}

def fail(batch):
    return 1 / 0

def double(batch):
    return batch.take([0, 0])
"""


def test_editing_a_function_s_sibling_changes_its_identity_and_its_work(run, tmp_path):
    (tmp_path / "ours.py").write_text(FUNCTIONS)
    entry = {"kind": "python", "function": "ours.py:tag", "arguments": {"column": "word"}}
    identities = set()
    for word in ("one", "two"):
        (tmp_path / "our_words.py").write_text(f"WORD = {word!r}")
        identities.add(Chain([entry], Context(tmp_path)).identity())
        rows = run(entry, text=["a", "b", "c"])
        assert [row.get("word") or row["reason"] for row in rows] == [
            *(word, "python: ours.py:tag", word)
        ]
    assert len(identities) == 2
    rebuilt = run({"kind": "python", "function": "ours.py:rebuild"}, text=["a", "b", "c"])
    assert [row["text"] for row in rebuilt if not row["reason"]] == ["b"]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        ("ours.py:fail", r"ours.py:fail, on a.jsonl, failed: ZeroDivision.*ours.py, line 13"),
        ("ours.py:double", "added rows"),
        ("ours.py:tga", 'Did you mean "tag"'),
        ("theirs.py:tag", 'no file "theirs.py"'),
    ],
)
def test_a_function_s_errors_name_it_and_the_batch(tmp_path, function, message):
    (tmp_path / "ours.py").write_text(FUNCTIONS)
    batch = pa.record_batch({"text": ["a", "b"]}, metadata={"source": "a.jsonl"})
    with pytest.raises(InputError, match=message):
        Chain(["repair", {"kind": "python", "function": function}], Context(tmp_path)).clean(batch)


def test_planning_loads_no_heavy_library():
    program = (
        "import sys; from gramline.cleaning import chain, contract, registry; "
        f"[registry.cleaner_type(name) for name in {list(CLEANERS)}]; "
        "chain.Chain(['html', 'language', 'fineweb', 'mask'], contract.Context()).identity(); "
        "print(*sys.modules)"
    )
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert "gramline.cleaning.mask" in loaded
    assert not loaded & {"duckdb", "fasttext", "ftfy", "numba", "py3langid", "selectolax"}
