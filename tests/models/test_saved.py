import json

import pytest

import gramline


@pytest.fixture
def folder(tmp_path):
    gramline.train("ngram", ["a b c", "b c d"], order=2).save(tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.usefixtures("capped")
def test_a_damaged_model_is_refused_or_unharmed(folder, damaged):
    expected, refused, tried = gramline.load(folder).apply(["a b d e"]), 0, 0
    for path in sorted(folder.iterdir()):
        whole = path.read_bytes()
        for content in damaged(whole, 200 if path.suffix == ".json" else 30):
            path.write_bytes(content)
            tried += 1
            try:
                assert gramline.load(folder).apply(["a b d e"]) == expected
            except gramline.InputError:
                refused += 1
        path.write_bytes(whole)
    assert refused > tried / 2


def test_a_later_format_asks_for_an_upgrade(folder):
    header = folder / "model.json"
    header.write_text(json.dumps(json.loads(header.read_text()) | {"format": 2}))
    with pytest.raises(gramline.InputError, match="Upgrade Gramline"):
        gramline.load(folder)


def test_saving_replaces_a_model_and_nothing_else(folder):
    other = gramline.train("ngram", ["x y"], order=1)
    other.save(folder)
    assert gramline.load(folder).params.order == 1
    (folder / "notes.txt").write_text("mine")
    with pytest.raises(gramline.InputError, match=r"notes\.txt"):
        other.save(folder)
    assert (folder / "notes.txt").read_text() == "mine"
