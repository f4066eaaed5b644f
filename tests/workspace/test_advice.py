"""In a project, advice names settings and not the options of a command."""

import ast
import re
from pathlib import Path

import pytest

import gramline
from gramline.workspace.advice import for_project


@pytest.mark.parametrize(
    ("advice", "in_a_project"),
    [
        ("Set keep_totals = true (--keep-totals).", "Set keep_totals = true."),
        ("Name it, as in --encoding cp1252.", 'Name it, as in encoding = "cp1252".'),
        ("as in --language-pair en,fr", 'as in language_pair = ["en", "fr"]'),
        (
            "as in --column source=a --column target=b, or",
            'as in columns = { source = "a", target = "b" }, or',
        ),
        ("with --column features=a,b.", 'with columns = { features = ["a", "b"] }.'),
        ('with --column text=NAME, or in a project with x = "y".', 'with x = "y".'),
        ("Give --general FILE, or", 'Give general = "FILE", or'),
        ("Train it with --tokenizer word.", 'Train it with tokenizer = "word".'),
        ("Add --dev FILE.", "Give the corpus more rows, or a larger dev share in `split`."),
        ("Name them with --column.", "Name them with `columns`."),
        ("Use `gramline train --use a=b`.", "Use `gramline train --use a=b`."),
    ],
)
def test_advice_names_settings_and_no_options(advice, in_a_project):
    assert for_project(advice) == in_a_project


def test_no_advice_from_training_or_reading_keeps_an_option():
    package = Path(gramline.__file__).parent
    paths = [*(package / "models").glob("*/*.py"), *(package / "storage/readers").glob("*.py")]
    only_for_commands = ("--blank", "--text=yes")
    for path in paths:
        nodes = list(ast.walk(ast.parse(path.read_text("utf-8"))))
        pieces = {id(v) for node in nodes if isinstance(node, ast.JoinedStr) for v in node.values}
        for node in nodes:
            is_text = isinstance(node, ast.Constant) and isinstance(node.value, str)
            if isinstance(node, ast.JoinedStr) or (is_text and id(node) not in pieces):
                values = getattr(node, "values", [node])
                text = "".join(v.value if isinstance(v, ast.Constant) else "x" for v in values)
                left = re.findall(r"(?<= )--[a-z][\w=-]*", re.sub("`.*?`", "", for_project(text)))
                assert set(left) <= {*only_for_commands}, (path, text)
