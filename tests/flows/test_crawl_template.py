"""The crawl template's model ranks junk last, whether or not it was trained on that junk."""

import random
from importlib.resources import files

import pytest

from gramline.flows.run import Run
from gramline.tasks.ingest import Ingest
from gramline.tasks.score import Score
from gramline.workspace.workspace import open_workspace

CORPUS = '[corpora.pages]\npaths = "landing"\nentropy = false\nmonitor = false\n'
LINES_ON_PAGE = 6


class Directly:
    def do(self, step, work):
        return work()


def pages(lines):
    """One in twenty has its words shuffled, and one in twenty its letters."""
    draw = random.Random(0)
    for number, start in enumerate(range(0, len(lines), LINES_ON_PAGE)):
        words = " ".join(lines[start : start + LINES_ON_PAGE]).split()
        if number % 20 == 0:
            draw.shuffle(words)
        elif number % 20 == 10:
            words = ["".join(draw.sample(word, len(word))) for word in words]
        yield {"text": " ".join(words), "language": "en", "is_junk": number % 10 == 0}


def test_trained_and_later_pages_are_ranked_alike(project, lines):
    template = files("gramline.cli").joinpath("templates/crawl.toml").read_text()
    model = template[template.index("[models.quality]") : template.index("[exports.")]
    lone_page = {"text": "Eine einzige Seite.", "language": "de", "is_junk": False}
    project.write("landing/a.jsonl", [*pages(lines[:3000]), lone_page])
    project.configure(CORPUS + model).run()
    project.write("landing/b.jsonl", pages(lines[3000:4800]))
    run = Run(open_workspace(project.path), "arrivals", Directly())
    with run.journal.kept(), run.in_turn():
        run.walk([Ingest, Score])  # With no training.

    def by_batch(value, rows="true"):
        return project.values(
            f"SELECT {value} FROM corpora.pages WHERE {rows} GROUP BY _batch ORDER BY _batch"
        )

    in_tail = "avg((quality.bucket = 'tail')::INT)"
    trained, later = by_batch("median(quality.perplexity)")
    assert later == pytest.approx(trained, rel=0.25)
    assert min(by_batch(in_tail, "is_junk")) > 0.8
    assert by_batch(in_tail) == pytest.approx([0.15, 0.15], abs=0.07)
