"""A wrong `gramline.toml` gets one message with the place and the remedy, and no store."""

import pytest
from projects import CORPUS, MODEL, Folder

import gramline
from gramline.workspace.config import SplitSettings
from gramline.workspace.config_file import load_config

EXPORT = '[exports.clean]\ncorpus = "main"\nto = "out"\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('stroe = "x"', 'Unknown key "stroe". Did you mean "store"'),
        ("[model.lm]", 'Did you mean "models"'),
        ('[corpora.a]\npath = "x"', r'\[corpora.a\]: Unknown key "path". Did you mean "paths"'),
        (CORPUS + 'dedupe = "exact"', 'Did you mean "dedup"'),
        (CORPUS + 'encodng = "utf-8"', 'Did you mean "encoding"'),
        (CORPUS + 'dedup = "fuzzy"', "Choose from: .*near"),
        (CORPUS + 'columns = { txet = "body" }', 'Did you mean "text"'),
        (CORPUS + MODEL.replace("order", "odrer"), r'\[models.lm\]: .*Did you mean "order"'),
        (CORPUS + MODEL.replace("3", "0"), "order cannot be 0"),
        (CORPUS + MODEL.replace("ngram", "ngrams"), 'Did you mean "ngram"'),
        (CORPUS + MODEL.replace('"main"', '"mian"'), 'Did you mean "main"'),
        (CORPUS + MODEL + "gate = { tolerence = 1 }", 'Did you mean "tolerance"'),
        (CORPUS + MODEL + "buckets = { head = 0.8, middle = 0.8 }", "add up to 1 at most"),
        (CORPUS + MODEL + 'uses = { segmenter = "lm" }', "use each other"),
        (CORPUS + MODEL, "main has no usable rows"),
        (CORPUS + EXPORT + 'where = "a <"', r"\[exports.clean\]: a <: .*syntax error"),
        (CORPUS + EXPORT + 'where = "rank() OVER (ORDER BY a) < 9"', "window function"),
        ('[corpora.a]\npaths = "x"\nsplit = [80, 10, 10, 5]', "split has 4 shares"),
        ('memory = "lots"', "not a size"),
        ('[corpora."../up"]\npaths = "x"', "A name may hold"),
        ("store = ", "end of document"),
    ],
)
def test_wrong_settings_are_named(tmp_path, text, message):
    project = Folder(tmp_path).configure(text)
    if "exports" in text:
        project.write("landing/a.txt", ["a row"])
    with pytest.raises(gramline.InputError, match=message):
        project.run()
    assert not project.store.exists()


@pytest.mark.parametrize(
    ("given", "shares"),
    [
        ({}, (0.96, 0.02, 0.02)),
        ({"test": 0.1}, (0.88, 0.02, 0.1)),
        ({"train": 0.9}, (0.9, 0.05, 0.05)),
        ({"train": 80, "test": 20}, (0.8, 0, 0.2)),
    ],
)
def test_a_split_fills_in_what_is_left_out(given, shares):
    assert SplitSettings.parse(given).shares() == pytest.approx(shares)


@pytest.mark.parametrize("key", ["date_order", "date-order"])
def test_a_corpus_inherits_a_setting_however_its_key_is_spelt(tmp_path, key):
    project = Folder(tmp_path).configure(f'{CORPUS}{key} = "mdy"\n[corpora.next]\nfrom = "main"')
    assert load_config(project.path).corpora["next"].date_order == "mdy"
