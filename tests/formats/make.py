"""Writes `format-N.tar.xz`: a small project of generated rows, with a model of every kind.

Run it once for each new format, with the archive's path. Never replace a released archive.
"""

import json
import sys
import tarfile
import tempfile
from pathlib import Path

import gramline
from gramline.demo.samples import bitext, chinese, curve, glyphs, languages, points
from gramline.flows.server import prefect_server
from gramline.storage.writers import write_rows

SETTINGS = """
[corpora]
text = { paths = "landing/text*", dedup = "exact", split = { test = 0.2 } }
pairs = { paths = "landing/pairs*" }
chinese = { paths = "landing/chinese*", entropy = false }
points = { paths = "landing/points*" }
curve = { paths = "landing/curve*" }
letters = { paths = "landing/letters*" }
long = { from = "text", clean = ["mask", { kind = "where", condition = "length(text) > 40" }] }

[models]
lm = { kind = "ngram", corpus = "text", order = 3, buckets = {} }
compact = { kind = "ngram", corpus = "text", order = 3, quantize = 8 }
each = { kind = "ngram", corpus = "text", order = 2, by = "label" }
classes = { kind = "word-classes", corpus = "text", classes = 8 }
mix = { kind = "mixture", corpus = "text", uses = { a = "lm", b = "classes" } }
pick = { kind = "selector", corpus = "text", uses = { general = "compact" } }
spell = { kind = "corrector", corpus = "text" }
themes = { kind = "topics", corpus = "text", topics = 3 }
language = { kind = "naive-bayes", corpus = "text" }
documents = { kind = "gaussian-mixture", corpus = "text", clusters = 2 }
phrases = { kind = "index", corpus = "text" }
links = { kind = "aligner", corpus = "pairs" }
french = { kind = "translator", corpus = "pairs" }
words = { kind = "segmenter", corpus = "chinese" }
clusters = { kind = "gaussian-mixture", corpus = "points", clusters = 3 }
fit = { kind = "regression", corpus = "curve", degree = 3 }
reader = { kind = "glyphs", corpus = "letters" }

[monitors]
text = { corpus = "text", model = "lm" }

[exports]
clean = { corpus = "text", where = "lm.bucket = 'head'", to = "out" }
"""
ROWS = {
    "text": languages.rows(150, 0),
    "pairs": bitext.rows(80, 0),
    "chinese": chinese.rows(80, 0),
    "points": points.rows(100, 0),
    "curve": curve.rows(50, 0),
    "letters": glyphs.rows(12, 0),
}


def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


with tempfile.TemporaryDirectory() as temporary, prefect_server():
    folder = Path(temporary, "project")
    for name, table in ROWS.items():
        write_rows(table.to_batches(), folder / f"landing/{name}.parquet")
    (folder / "gramline.toml").write_text(SETTINGS)
    project = gramline.Project(folder)
    project.run()
    project.forget("text", where="_row = 0")
    project.run()
    project.gc()
    expected = {"models": {}, "rows": {}}
    for name in (row["model"] for row in project.status()["models"]):
        corpus = project.sql(f"SELECT corpus FROM versions WHERE model = '{name}'")[0][0].as_py()
        model = project.load(name)
        expected["models"][name] = (
            corpus,
            model.apply(ROWS[corpus][:5])[model.main_output].to_pylist(),
        )
    for name in (*project.tables(), "counts", "scores", "corpora.text", "dropped.long"):
        expected["rows"][name] = project.sql(f"SELECT count(*) FROM {name}")[0][0].as_py()
    (folder / "expected.json").write_text(json.dumps(expected))
    with tarfile.open(sys.argv[1], "x:xz") as archive:
        archive.add(folder, "project", filter=anonymous)
