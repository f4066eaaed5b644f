import functools
import itertools
import json
import math

import msgspec
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gramline
from gramline.demo.samples import misspellings
from gramline.models.corrector import channel, proposals
from gramline.models.corrector.comparison import compare, slips_in
from gramline.models.corrector.evidence import CAREFUL_RATE, slip_rates
from gramline.models.corrector.inflections import Affixes
from gramline.models.corrector.letters import Alphabet
from gramline.models.corrector.typed import TypedText
from gramline.models.text.sentences import BOS

EVERYDAY = [
    "Wait, is it ready?",
    "The gate opens at noon, and the shop opens at nine.",
    "Have you seen it? I have a dog.",
    "We like it a lot, because it is a piece of cake.",
    "They live in peace, and we don't.",
    "We met Mary in the garden.",
]


@pytest.fixture(scope="module")
def corpus(english):
    return english["text"].to_pylist() + EVERYDAY * 3


@pytest.fixture(scope="module")
def model(corpus):
    return gramline.train("corrector", corpus)


def metrics(model, rows):
    return {row["metric"]: row["value"] for row in model.evaluate(rows).to_pylist()}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Wait, is it redy?", "Wait, is it ready?"),
        ("gate 12 opns at 9:30", "gate 12 opens at 9:30"),
        ("Hve you seen it", "Have you seen it"),
        ("I HVE A DOG", "I HAVE A DOG"),
        ("  the\tfunctoin  returns\r\n\n(a strng)", "  the\tfunction  returns\r\n\n(a string)"),
        ("it is a peice of cake", "it is a piece of cake"),
        ("the value is read form the file", "the value is read from the file"),
        ("We like it alot, be cause it is", "We like it a lot, because it is"),
        ("and we dont, it doesn’tt", "and we don't, it doesn’t"),
    ],
)
def test_slips_are_corrected_and_the_rest_is_kept(model, text, expected):
    assert model.correct(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "see http://exmple.org/functoin?strng=1 or www.exmple.org",
        "write to jhon.smth@exmple.org",
        "open /usr/lcoal/bni with raed_file or getVaule in 3rd place",
        "We met Marty and Dr. Objekt at the NASSA office.",
        "Привет, 世界",
        "it isn\ufffdt a cohrtt-based pre- or post-test",
        "qzxjvkwpqzxjvkwpqzxjvkwp " + "a" * 500,
    ],
)
def test_addresses_code_names_and_other_scripts_are_left_alone(model, text):
    assert model.correct(text) == text


@given(st.lists(st.text("the functoin IS'’.\n1é\u0301İß") | st.text(), max_size=4))
def test_only_letters_apostrophes_and_spaces_change(model, texts):
    def skeleton(text):
        return [sign for sign in text if sign.isascii() and not sign.isalpha() and sign not in " '"]

    table = pa.table({"text": pa.array(texts, pa.string())})
    for row in model.apply(table, suggestions=3).to_pylist():
        assert skeleton(row["correction"]) == skeleton(row["text"])
        for one in row["suggestions"]:
            assert row["text"][one["start"] : one["end"]] == one["text"]


@pytest.mark.parametrize("text", ["teh fiel is", "a lot of form", "be cause itis", "retrun in to"])
def test_the_search_equals_enumeration(model, text):
    typed = TypedText(pa.array([text]), model.lm.tokenizer)
    edges, _, changes = proposals.propose(typed, model.lexicon, model.params.error_rate)
    strings = text.split() + changes.strings(typed, model.lexicon).to_pylist()

    def readings(node):
        if node == len(typed.word) + 1:
            yield ()
        for edge in np.flatnonzero(edges.starts[: len(strings)] == node):
            yield from ((edge, *rest) for rest in readings(edges.ends[edge]))

    def score(path):
        words = [word for edge in path for word in (edges.firsts[edge], edges.seconds[edge])]
        ids = np.array([BOS, *(word for word in words if word >= 0)], np.int32)
        log10_prob = model.lm.score_ids(ids, np.array([0, len(ids)]))[0][1:].sum()
        return edges.scores[list(path)].sum() + proposals.PRIOR_WEIGHT * math.log(10) * log10_prob

    scores = {path: score(path) for path in readings(1)}
    total = np.logaddexp.reduce(list(scores.values()))
    row = model.apply([text], beam=math.inf, suggestions=99).to_pylist()[0]
    assert row["correction"] == " ".join(strings[edge] for edge in max(scores, key=scores.get))
    assert row["correction"] == model.correct(text)
    first = [one for one in row["suggestions"] if one["start"] == 0]
    assert first == sorted(first, key=lambda one: -one["probability"])
    for one in first:
        share = sum(
            math.exp(scores[p] - total) for p in scores if strings[p[0]] == one["suggestion"]
        )
        assert one["probability"] == pytest.approx(share, abs=1e-4)


def test_the_cost_of_one_slip_is_that_of_the_likeliest_rewriting():
    alphabet = Alphabet.of(pa.array(["a"]))
    chances = {}
    for meant, typed, chance in channel.usual_slips(alphabet):
        chances[meant, typed] = max(chance, chances.get((meant, typed), 0))
    tables = channel.tabulate(channel.usual_rewrites(alphabet), alphabet)

    @functools.cache
    def cost(meant, typed):
        options = [cost(meant[1:], typed[1:])] if meant[:1] == typed[:1] != "" else []
        for a, b in itertools.product(range(4), repeat=2):
            if a <= len(meant) and b <= len(typed) and (meant[:a], typed[:b]) in chances:
                options.append(cost(meant[a:], typed[b:]) - math.log(chances[meant[:a], typed[:b]]))
        return min(options, default=0.0)

    for pair in ["phone fone", "night nite", "receive recieve", "accommodate acomodate", "a b"]:
        meant, typed = (alphabet.encode(pa.array([word])).codes for word in pair.split())
        nats = channel.rewrite_cost(tables, typed, meant, math.inf, channel.rewrite_scratch())
        assert nats == pytest.approx(cost(*pair.split()), abs=0.13)


def test_one_writer_s_slips_are_learned_from_pairs(tmp_path):
    words = ["mask", "mast", "task", "taste", "list", "last", "stop", "first", "test", "must"]
    pairs = [f"{word.replace('t', 'j')}\t{word}\n" for word in words[3:]]
    (tmp_path / "slips.tsv").write_text("text\ttarget\n" + "".join(pairs * 3))
    usual = gramline.train("corrector", words)
    learned = gramline.train("corrector", words, errors=tmp_path / "slips.tsv")
    assert (usual.correct("masj"), learned.correct("masj")) == ("mask", "mast")


def test_slips_are_picked_out_of_sentences_but_not_beside_a_split():
    slips = slips_in(
        pa.array(["Teh cat sat alot on teh matt."]), pa.array(["The cat sat a lot on the mat."])
    )
    assert [words.to_pylist() for words in slips] == [["teh", "teh", "matt"], ["the", "the", "mat"]]


def test_measures_match_arithmetic():
    texts = ["teh cat , sat alot on it", "the cat , sat a lot in it", "the cat , sat a lot on it"]
    totals = {
        name: rows[0] for name, rows in compare(*(pa.array([text]) for text in texts)).items()
    }
    assert totals == {"words": 7, "correct": 6, "errors": 3, "fixed": 3, "right": 4, "broken": 1}


def test_a_long_document_is_compared_as_its_rows_are():
    rows = misspellings.rows(200, seed=3)
    texts, targets = (rows[name].combine_chunks() for name in ("text", "target"))
    whole = [pa.array([" ".join(column.to_pylist())]) for column in (texts, texts, targets)]
    assert compare(*whole)["errors"][0] == compare(texts, texts, targets)["errors"].sum() > 100


def test_a_used_model_may_keep_case(corpus):
    model = gramline.train("corrector", uses={"lm": gramline.train("ngram", corpus, order=2)})
    assert (
        model.correct("Wait, is it redy? Hve you SEEN it") == "Wait, is it ready? Have you SEEN it"
    )
    with pytest.raises(gramline.InputError, match="does not read whole words"):
        gramline.train(
            "corrector", uses={"lm": gramline.train("ngram", EVERYDAY, tokenizer="char")}
        )


def test_a_few_lines_or_a_word_list_are_enough(tmp_path):
    assert (
        gramline.train("corrector", EVERYDAY).correct("Wait, is it redy?") == "Wait, is it ready?"
    )
    listed = gramline.train("corrector", ["привет 50", "Hello 900", "help 20", "world 70"])
    assert listed.correct("Helo wrold, превет") == "Hello world, привет"
    (tmp_path / "words.txt").write_text("hello\nworld\n")
    assert (
        gramline.train("corrector", dictionary=tmp_path / "words.txt").correct("wrold") == "world"
    )


def test_the_words_of_a_plain_list_are_all_trusted():
    words = ["".join(letters) for letters in itertools.product("aeibcdlmnprstuvg", repeat=4)]
    model = gramline.train("corrector", words)
    assert model.apply(words[::500])["correction"].to_pylist() == words[::500]


def test_dictionary_words_are_kept_and_suggested(model, tmp_path):
    (tmp_path / "words.txt").write_text("functoin\nKubernetes\n")
    text = "the functoin of kuberntes"
    extended = gramline.train(
        "corrector", uses={"lm": gramline.Model(model.lm)}, dictionary=tmp_path / "words.txt"
    )
    assert extended.correct(text) == "the functoin of kubernetes"
    assert model.correct(text) == "the function of kuberntes"


def test_a_higher_error_rate_is_bolder(model):
    rows = misspellings.rows(40, seed=4)
    changed = [
        sum(
            row["text"] != row["correction"]
            for row in model.apply(rows, error_rate=rate).to_pylist()
        )
        for rate in (1e-9, 0.05)
    ]
    assert changed[0] < changed[1]
    with pytest.raises(gramline.InputError, match="between 0 and 1"):
        model.apply(rows, error_rate=2)


def test_pairs_without_a_slip_are_refused(tmp_path):
    (tmp_path / "slips.tsv").write_text("text\ttarget\nthe\tthe\n")
    with pytest.raises(gramline.InputError, match="no misspelt word"):
        gramline.train("corrector", EVERYDAY, errors=tmp_path / "slips.tsv")


def test_a_megabyte_without_punctuation_is_corrected(model):
    """A search that was not linear would not finish."""
    assert model.correct("the functoin returns " * 50_000) == "the function returns " * 50_000


def test_real_misspellings_are_corrected(data, tmp_path):
    holbrook = data / "spelling/holbrook.test.jsonl"
    rows = [json.loads(line) for line in holbrook.read_text().splitlines()]
    typed = {word for row in rows for word in row["text"].lower().split()}
    meant = {word for row in rows for word in row["target"].lower().split()}
    header, *pairs = (data / "spelling/birkbeck.train.tsv").read_text().splitlines()
    unshared = [p for p in pairs if not (p.split("\t")[0] in typed and p.split("\t")[1] in meant)]
    (tmp_path / "slips.tsv").write_text("\n".join([header, *unshared]))
    model = gramline.train(
        "corrector", data / "english/10m.train.txt.zst", errors=tmp_path / "slips.tsv"
    )
    words = model.apply(data / "spelling/wikipedia.test.tsv").to_pylist()
    accuracy = np.mean([row["correction"] == row["target"] for row in words])
    # Its rows are short sentences, each of which shows little of how poorly the writer spells.
    estimated = metrics(model, holbrook)
    params = msgspec.structs.replace(model.params, error_rate=0.08)
    measured = metrics(gramline.Model(type(model.inner)(params, model.state)), holbrook)
    # Some misspellings are listed with several targets, so no corrector can pass 0.92.
    assert accuracy >= 0.82
    assert measured["fixed"] >= 0.35
    assert measured["broken"] <= 0.01
    assert estimated["fixed"] >= 0.28
    assert estimated["broken"] < measured["broken"]
    right = ["The man is biking to the shop.", "She debuted in 2010.", "Take 5 mg by e-mail."]
    assert model.apply(right)["correction"].to_pylist() == right


def test_units_and_hyphenated_words_are_left_alone():
    words = ["my 900", "a 900", "at 500", "shirt 90", "mail 90", "take 90", "well 50", "known 50"]
    model = gramline.train("corrector", words)
    for text in ["5 mg", "take 5 mg", "a t-shirt", "e-mail"]:
        assert model.apply([text], error_rate=0.3)["correction"][0].as_py() == text
    assert model.correct("a well-knwon shirt") == "a well-known shirt"


def test_a_row_with_many_slips_is_expected_to_have_more():
    odds = np.array([1e9] * 6 + [20.0, 1e9, 20.0])
    rates = slip_rates(odds, np.array([0] * 7 + [1, 1]), np.array([50, 80]))
    assert rates[6] == pytest.approx((6 - 1) / 50, rel=1e-3)
    assert rates[7] == rates[8] == CAREFUL_RATE


def test_a_form_is_traced_to_its_stem_by_the_rules_of_the_language():
    stems = [f"{a}{b}like" for a in "bcdfg" for b in "aeiou"]
    affixes = Affixes.learn(pa.array(stems + [f"{stem[:-1]}ing" for stem in stems[:20]]))
    owners, found, strengths = affixes.by_suffix(pa.array(["table", "biking"]))
    best = np.argmax(strengths)
    assert (owners[best], found[best].as_py()) == (1, "bike")
    assert strengths[best] == pytest.approx(math.log(20 / 25 / 0.01))


AFFIXES = """SET ISO8859-1
FLAG long
COMPOUNDFLAG Cc
PFX Un Y 1
PFX Un 0 un .
SFX Pl Y 2
SFX Pl y ies [^aeiou]y
SFX Pl 0 s [^y]
SFX Po Y 1
SFX Po 0 's .
"""


def test_a_hunspell_dictionary_is_read_with_its_affixes(tmp_path):
    stems = tmp_path / "words.dic"
    stems.write_bytes(
        "6\nhouse/PlPoCc\nboat/Cc\ncity/Pl\nlock/UnPl\ncafé/Pl\nthe\n".encode("latin-1")
    )
    with pytest.raises(gramline.InputError, match=r"words\.aff"):
        gramline.train("corrector", dictionary=stems)
    (tmp_path / "words.aff").write_text(AFFIXES)
    gramline.train("corrector", dictionary=stems).save(tmp_path / "model")
    stems.unlink()
    model = gramline.load(tmp_path / "model")
    right = ["houses", "house's", "cities", "unlocks", "cafés", "houseboat", "the houseboat", "дом"]
    assert model.apply(right)["correction"].to_pylist() == right
    wrong = model.apply(["huoses", "citys", "unlokcs", "cafes"])["correction"].to_pylist()
    assert wrong[::2] + wrong[3:] == ["houses", "unlocks", "cafés"]
    assert wrong[1] in ("city", "cities")
    with pytest.raises(gramline.InputError, match="--dictionary"):
        gramline.train("corrector", ["2", "house/Pl", "city/Pl"])


def test_code_in_backticks_is_kept():
    model = gramline.train("corrector", ["run the install script now"] * 20)
    rows = ["run `the instal script` instal now", "run ` the instal script"]
    expected = [rows[0].replace("` instal", "` install"), "run ` the install script"]
    assert model.apply(rows, error_rate=0.1)["correction"].to_pylist() == expected
