import os

from gramline.demo.rehearsal import REHEARSALS
from gramline.models.registry import BUILT_IN


def test_every_kind_can_be_compiled_ahead():
    assert set(REHEARSALS) == set(BUILT_IN)


def test_a_kind_that_was_compiled_ahead_compiles_nothing_when_used(cli, tmp_path):
    environment = os.environ | {"GRAMLINE_CACHE": str(tmp_path / "cache"), "GRAMLINE_QUIET": ""}
    (tmp_path / "line.csv").write_text("x,target\n1.5,2\n2.5,4.1\n3.5,5.9\n4.5,8\n")
    assert "Ready: regression" in cli("compile", "regression", env=environment).stderr
    for command in ("train regression line.csv --out fit", "evaluate fit line.csv"):
        assert "Compiling" not in cli(*command.split(), env=environment, cwd=tmp_path).stderr


def test_compiling_ahead_refuses_what_it_cannot_do(cli, tmp_path):
    assert "ngram" in cli("compile", "ngrams", status=2).stderr
    (tmp_path / "file").touch()
    environment = os.environ | {"GRAMLINE_CACHE": str(tmp_path / "file")}
    assert "GRAMLINE_CACHE" in cli("compile", status=2, env=environment).stderr
