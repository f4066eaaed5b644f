"""What must come through a translation unchanged, and text that is written in another way."""

import re
from xml.etree import ElementTree

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gramline


def train(pairs, **params):
    rows = pa.table({"source": list(pairs), "target": list(pairs.values())})
    return gramline.train("translator", rows, **params)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("The <b>cat</b> sees a red car.", "Le <b>chat</b> voit une voiture rouge."),
        ("John sees a <b>red</b> <i>car</i>.", "Jean voit une <i>voiture</i> <b>rouge</b>."),
        ("John sees a **red** car.", "Jean voit une voiture **rouge**."),
        (
            'John sees <a title="the cat > us">the <em>dog</em></a>.',
            'Jean voit <a title="the cat > us">le <em>chien</em></a>.',
        ),
        (
            "<ul>\n <li>The cat</li>\n <li>The dog<br/>the king</li>\n</ul>",
            "<ul>\n <li>Le chat</li>\n <li>Le chien<br/>le roi</li>\n</ul>",
        ),
        (
            "John <img src=a> sees Mary.<!-- the cat -->",
            "Jean <img src=a> voit Marie.<!-- the cat -->",
        ),
        ("<script>the = cat<1</script>The cat", "<script>the = cat<1</script>Le chat"),
        ("<b></b>", "<b></b>"),
    ],
)
def test_tags_stay_around_the_words_that_they_held(translator, source, expected):
    assert translator.translate(source) == expected


LITERALS = [
    "{cat}", "{{ the.dog }}", "${king}", "%s", "%(car)s", "%1$d", "{0}/{1}", "$dog", "&amp;",
    "`the cat`", "<code>a car</code>", "https://a.org/The_(cat)?a=1&b=2", "the.cat@dog.org",
    "12 000", "3.50", "-5", "−2.5", "-12 000", "-2.5kg", "the_cat.txt", "cat.org/the/dog",
]  # fmt: skip


@pytest.mark.parametrize(
    "params", [{}, {"lowercase": True, "fold_digits": True}, {"tokenizer": "sentencepiece"}]
)
def test_literals_pass_through_whatever_the_tokenizer(generated, params):
    model = gramline.train("translator", generated[:300], weights="default", pieces=600, **params)
    rows = pa.table({"source": [f"John sees {literal}." for literal in LITERALS]})
    for literal, text in zip(LITERALS, model.apply(rows)["translation"].to_pylist(), strict=True):
        assert text.endswith(f" voit {literal}.")


def test_an_address_that_starts_a_sentence_keeps_its_case(translator):
    found = translator.translate("www.a.org sees Mary. www.b.org sees John. The cat sees Mary.")
    assert found == "www.a.org voit Marie. www.b.org voit Jean. Le chat voit Marie."


@pytest.mark.parametrize(
    "word", ["U.S.", "U.S.A.", "U.S.A", "e.g.", "Ph.D.", "a.m.", "É.-U.", "c.-à-d.", "т.е.", "AT&T"]
)
def test_an_abbreviation_stays_whole_and_takes_no_second_stop(translator, word):
    ending = f"{word.rstrip('.')}."
    expected = {
        f"The {word} sees a red car.": f" {word} voit une voiture rouge.",
        f"The <b>{word}</b> sees Mary.": f" <b>{word}</b> voit Marie.",
        f"John sees {ending}": f"Jean voit {ending}",
        f"John sees {ending} The cat sees Mary.": f"Jean voit {ending} Le chat voit Marie.",
    }
    found = translator.apply(pa.table({"source": list(expected)}))["translation"].to_pylist()
    for text, end in zip(found, expected.values(), strict=True):
        assert text.endswith(end)


def test_an_abbreviation_is_learnt_as_a_word_without_the_full_stop():
    pairs = {"U.S.": "Amérique.", "U.S. wins.": "Amérique gagne.", "Tom wins.": "Tom gagne."}
    model = train(pairs | {"Tom.": "Tom.", "Tom sings.": "Tom chante.", "sings": "chante"})
    assert model.translate("U.S. sings.") == "Amérique chante."
    assert model.translate("U.S.") == "Amérique."
    assert model.translate("U.S. GDP sings.") == "Amérique GDP chante."


def test_an_older_model_still_translates_an_abbreviation_that_it_learnt_in_pieces(tmp_path):
    pairs = {"R & D wins.": "Recherche gagne.", "R & D": "Recherche", "Tom wins.": "Tom gagne."}
    model = train(pairs | {"Tom.": "Tom.", "Tom sings.": "Tom chante.", "sings": "chante"})
    del model.state.meta["joins_abbreviations"]
    model.save(tmp_path / "older")
    assert gramline.load(tmp_path / "older").translate("R&D sings.") == "Recherche chante."


def test_no_capital_follows_a_dot_that_a_small_letter_followed(translator):
    assert translator.translate("Zorblax Inc. sees Mary.") == "Zorblax Inc. voit Marie."


WORDS = st.sampled_from(["the cat", "sees", "a red car", "John", "us.", "Zorblax", "", ","])
DOCUMENTS = st.recursive(
    WORDS,
    lambda inner: (
        st.lists(inner, max_size=4).map(" ".join)
        | st.builds("<{0}>{1}</{0}>".format, st.sampled_from(["b", "i", "p"]), inner)
        | st.sampled_from(["<br/>", "<x/>"])
    ),
    max_leaves=10,
)


@given(DOCUMENTS)
def test_well_formed_markup_stays_so_in_every_translation(translator, source):
    (row,) = translator.apply(pa.table({"source": [source]}), nbest=2).to_pylist()
    for text in (entry["translation"] for entry in row["nbest"]):
        ElementTree.fromstring(f"<root>{text}</root>")
        assert sorted(re.findall("<.*?>", text)) == sorted(re.findall("<.*?>", source))


def test_tags_in_training_pairs_are_not_learnt():
    model = train({"<b>the</b> cat": "<b>le</b> chat", "the dog": "le <i>chien</i>"})
    assert model.translate("the dog") == "le chien"


def test_a_number_is_kept_though_the_pairs_changed_it():
    model = train({"3 cats": "trois chats", "3 dogs": "4 chiens", "cats": "chats", "3": "trois"})
    assert model.translate("3 cats") == "3 chats"


def test_no_number_is_made_up_and_no_sign_is_lost():
    pairs = {"ten": "10", "$": "20", "a - b": "a b", "c - d": "c d", "-": "tiret", "cats": "chats"}
    model = train(pairs)
    assert model.translate("ten cats") == "10 chats"
    assert model.translate("$ cats") == "$ chats"
    assert model.translate("-3 cats") == "-3 chats"


@pytest.fixture(scope="module")
def headlines(generated):
    """It has seen some everyday words as names, and quotation marks."""
    more = {
        "John sees Cat.": "Jean voit Cat.",
        "Mary sees Car.": "Marie voit Car.",
        "o'clock": "heures",
        'John sees "Mary".': "Jean voit « Marie ».",
        'Mary sees "the dog".': "Marie voit « le chien ».",
    }
    rows = pa.table({"source": list(more), "target": list(more.values())})
    return gramline.train("translator", pa.concat_tables([generated, rows]), weights="default")


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("The Cat Sees a Red Car.", "Le chat voit une voiture rouge."),
        ("THE CAT SEES JOHN.", "Le chat voit Jean."),
        ("John sees Cat.", "Jean voit Cat."),
        ("o’clock", "heures"),
        ("“John” sees “the king”.", "« Jean » voit « le roi »."),
    ],
)
def test_titles_and_curly_quotes_are_read(headlines, source, expected):
    assert headlines.translate(source) == expected
