"""`by`: one model for each value of a column, or for each prediction of another model."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import gramline
from gramline.demo.samples import languages
from gramline.models import grouped, operations, saved
from gramline.models.contract import Worse
from gramline.models.dataset import Dataset


def labelled(count, seed):
    return languages.rows(count, seed).rename_columns(["text", "lang"])


def only(rows, lang):
    return rows.filter(pc.equal(rows["lang"], lang))


def train(rows, **settings):
    return gramline.train("ngram", rows, order=2, by="lang", **settings)


def bound(rows):
    return Dataset.of(text=rows["text"].combine_chunks(), by=rows["lang"].combine_chunks())


SEEN, NEW = labelled(600, 1), labelled(80, 2)


@pytest.fixture(scope="module")
def model():
    return train(SEEN)


@pytest.fixture(scope="module")
def identifier():
    return gramline.train("naive-bayes", languages.rows(300, 3), tokenizer="char")


@pytest.mark.parametrize("lang", ["de", "fr"])
def test_each_row_gets_what_a_model_of_its_group_alone_gives(model, lang):
    alone = gramline.train("ngram", only(SEEN, lang), order=2)
    assert saved.fingerprint(model[lang].inner) == saved.fingerprint(alone.inner)
    assert only(model.apply(NEW), lang) == alone.apply(only(NEW, lang))


def test_metrics_pool_the_rows_of_every_group(model):
    scores = model.apply(NEW)
    expected = 10 ** -(pc.sum(scores["log10_prob"]).as_py() / pc.sum(scores["tokens"]).as_py())
    found = {row["metric"]: row for row in model.evaluate(NEW).to_pylist()}["perplexity"]
    assert (found["value"], found["n"]) == (pytest.approx(expected), len(NEW))


def test_a_row_with_no_model_gets_nulls_and_is_not_evaluated(model):
    rows = pa.table({"text": ["a", "b", "my neighbour"], "lang": ["fi", None, "en"]})
    assert model.apply(rows)["perplexity"].is_null().to_pylist() == [True, True, False]
    assert model.apply(rows[:2]).schema == model.apply(rows).schema
    assert model.evaluate(rows)["n"][0].as_py() == 1


def test_a_language_identifier_routes_rows_that_have_no_language(model, identifier):
    routed = train(SEEN.select(["text"]), uses={"lang": identifier})
    assert routed.apply(NEW.select(["text"])) == model.apply(NEW)
    assert routed.evaluate(NEW.select(["text"])) == model.evaluate(NEW)
    assert routed.apply(["", None])["lang"].to_pylist() == [None, None]


def test_a_saved_model_holds_its_identifier(cli, identifier, tmp_path):
    identifier.save(tmp_path / "identifier")
    (tmp_path / "mixed.txt").write_text("\n".join(SEEN["text"].to_pylist()), "utf-8")
    routing = "--by", "lang", "--use", "lang=identifier"
    cli("train", "ngram", "mixed.txt", "--order", 2, *routing, "--out", "each", cwd=tmp_path)
    (tmp_path / "identifier").rename(tmp_path / "elsewhere")
    done = cli("apply", "each", "-", input="Mon voisin vend du pain frais.\n", cwd=tmp_path)
    assert json.loads(done.stdout)["lang"] == "fr"


def test_batches_and_threads_change_nothing(model):
    again = train(pa.Table.from_batches(SEEN.to_batches(max_chunksize=23)), threads=1)
    assert saved.fingerprint(again.inner) == saved.fingerprint(model.inner)
    assert model.apply(pa.Table.from_batches(NEW.to_batches(max_chunksize=3))) == model.apply(NEW)


def test_a_group_with_nothing_to_train_on_is_noted_and_the_others_go_on():
    found = train(pa.table({"text": ["a b", "", "c"], "lang": ["x", "y", None]}))
    assert list(found.members) == ["x"]
    assert any(note.startswith("y: no model") for note in found.notes)


def test_values_may_be_numbers_or_unfit_for_a_file_name(tmp_path):
    for values in ([1, 2], ["../a", "router"]):
        rows = pa.table({"text": ["a b", "c"], "lang": values})
        found = train(rows)
        found.save(tmp_path / "model")
        assert gramline.load(tmp_path / "model").apply(rows) == found.apply(rows)
        assert found.apply(rows)["oov"].to_pylist() == [0, 0]


def test_a_missing_column_no_values_and_too_many_are_refused(model, monkeypatch):
    with pytest.raises(gramline.InputError, match='no column "lang"'):
        train(SEEN.select(["text"]))
    with pytest.raises(gramline.InputError, match='no column "lang"'):
        model.apply(["text alone"])
    with pytest.raises(gramline.InputError, match='No row has a value for "lang"'):
        train(pa.table({"text": ["a"], "lang": pa.nulls(1, pa.string())}))
    monkeypatch.setattr(grouped, "MOST_GROUPS", 3)
    with pytest.raises(gramline.InputError, match="more than 3 values"):
        train(SEEN)


def test_each_member_tunes_on_its_own_dev_rows():
    def with_labels(rows):
        return rows.append_column("label", pc.match_substring(rows["text"], "b"))

    dev = with_labels(labelled(400, 2))
    found = gramline.train("naive-bayes", with_labels(SEEN), by="lang", dev=dev)
    assert f"of {len(only(dev, 'nl'))} held-out rows" in found["nl"].notes[0]


def test_topics_keep_their_numbers_within_each_group():
    first, second = (gramline.train("topics", SEEN, topics=3, by="lang", seed=s) for s in (0, 1))
    later = second.succeeding(first.inner, bound(SEEN))
    for lang in languages.LANGUAGES:
        expected = second[lang].succeeding(first[lang].inner, None)
        assert np.array_equal(later[lang].word_probabilities, expected.word_probabilities)


def test_versions_are_compared_on_the_groups_that_both_have(model):
    fewer = train(SEEN.filter(pc.not_equal(SEEN["lang"], "en")))
    pair = model.contenders(fewer.inner, bound(SEEN))
    challenger, champion = (operations.evaluate(each, NEW.to_batches(), {}) for each in pair)
    assert challenger.estimates() == champion.estimates()
    assert challenger.estimates()[0].n == len(NEW) - len(only(NEW, "en"))


def test_a_version_with_no_model_for_a_group_that_has_rows_is_worse(model):
    fewer = train(SEEN.filter(pc.not_equal(SEEN["lang"], "en")))
    with pytest.raises(Worse, match="no model for 1 of"):
        fewer.contenders(model.inner, bound(SEEN))
