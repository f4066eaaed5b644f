"""The option that a refusal names mends it, in a command and in a project."""

import re

import pytest

import gramline

PAIRS = 'columns = { source = "source", target = "target" }'
URLS = "https://a.example/1\thttps://b.example/1\tthe red car\tla voiture rouge\n"
UNIT = '<tu><tuv lang="en"><seg>a</seg></tuv><tuv lang="{0}"><seg>{0}</seg></tuv></tu>'
# For each corpus: its files, its settings before and after the advice, and a column's values.
CASES = {
    "markup": ({"a.xml": "<a>b</a>\n"}, "", 'input_format = "text"', "text", ["<a>b</a>"]),
    "wide": ({"a.txt": "a\0b\0\n\0c\0\n\0"}, "", 'encoding = "utf-16-le"', "text", ["ab", "c"]),
    "spark": (
        {"a.csv": 'text,n\n"a \\"b\\" c",1\n'},
        "",
        'quoting = "backslash"',
        "text",
        ['a "b" c'],
    ),
    "bare": (
        {"a.csv": "1.0,red\n2.0,blue\n"},
        'columns = { text = "column2" }',
        'columns = { text = "column2" }\nheader_line = 0',
        "column1",
        [1, 2],
    ),
    "sums": ({"a.csv": "k,n,text\na,1,x\nTotal,1,\n"}, "", 'bad_rows = "quarantine"', "k", ["a"]),
    "urls": (
        {"a.tsv": URLS},
        PAIRS,
        'columns = { source = "column3", target = "column4" }',
        "column3",
        ["the red car"],
    ),
    "opus": (
        {"a.en": "1\tyes\n", "a.fr": "1\toui\n", "a.ids": "x\ty\n"},
        PAIRS,
        PAIRS + '\nlanguage_pair = ["en", "fr"]',
        "target",
        ["oui"],
    ),
    "memory": (
        {"a.tmx": f"<tmx>{UNIT.format('de')}{UNIT.format('fr')}</tmx>"},
        PAIRS,
        PAIRS + '\nlanguage_pair = ["en", "fr"]',
        "target",
        ["fr"],
    ),
}


def test_in_a_project(project):
    def configure(stage):
        sections = [
            f'[corpora.{name}]\npaths = "{name}"\nentropy = false\nmonitor = false\n{case[stage]}\n'
            for name, case in CASES.items()
        ]
        return project.configure("".join(sections))

    for name, (files, *_) in CASES.items():
        for file, content in files.items():
            project.write(f"{name}/{file}", content)
    with pytest.raises(gramline.InputError) as refusal:
        configure(1).run()
    configure(2).run()
    for name, (_, _, settings, column, values) in CASES.items():
        option = settings.splitlines()[-1].split(" = ")[0]
        assert re.search(rf"{name}/a\..*(\n.*)?{option}", str(refusal.value))
        assert sorted(project.values(f"SELECT {column} FROM corpora.{name}")) == values


@pytest.mark.parametrize(
    ("kind", "name"), [("ngram", "spark"), ("ngram", "wide"), ("aligner", "urls")]
)
def test_in_a_command(cli, put, tmp_path, kind, name):
    ((file, content),) = CASES[name][0].items()
    command = ["train", kind, put(file, content), "--out", tmp_path / "model"]
    message = cli(*command, status=2).stderr
    advice = re.findall(r"(--(?:quoting|encoding|column)) ([\w=-]+)", message)
    assert advice
    cli(*command, *(word for option in advice for word in option))
