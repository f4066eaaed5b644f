"""The page as headless Chromium shows it."""

import math
import re

import msgspec
import pyarrow as pa
import pytest
from browsers import FAULTS, visit_all

from gramline.core.pictures import Bars, Grid, Histogram, Images, Listing, Plot, Series
from gramline.reports.page.html import render
from gramline.reports.tables.schemas import TABLES

MARKUP = """</script></title></svg>'"><marquee onstart=alert(1)>&amp;{{ 1 }}"""


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (390, "dark"), (360, "light")])
def test_every_section_draws(show, history, width, scheme):
    page = show(history, viewport={"width": width, "height": 800}, color_scheme=scheme)
    headings = {}
    for name in visit_all(page):
        assert page.evaluate(FAULTS) == [], name
        headings[name] = page.eval_on_selector_all(
            ":target h2", "all => all.map(h => h.firstChild.data.trim()).join('; ')"
        )
    assert headings["overview"] == "What to do; What changed; Models; Corpora; Exports"
    assert headings["corpora"] == "Entropy, side by side"
    assert headings["corpus-crawl"] == (
        "What became of the rows; Why rows went; Where the cuts fall; What is in it; Drift; "
        "Bad rows; Entropy; Batches"
    )
    assert headings["export-clean"] == (
        "What became of the rows; Why rows went; Where the cuts fall; Changes"
    )
    assert headings["model-model-1"] == (
        "Metrics; What it learnt; Buckets; Slices; Training; Lineage; Decisions; Versions"
    )
    assert headings["runs"] == "What failed; Where the time went; All runs"
    paper = page.evaluate("getComputedStyle(document.body).backgroundColor")
    assert (int(re.findall(r"\d+", paper)[0]) < 128) == (scheme == "dark")


def test_entropy_is_drawn_from_the_figures_that_gramline_makes(show, history):
    page = show(history)
    page.click("nav >> text=reference")
    assert page.locator(":target figure h3").all_inner_texts()[-5:] == [
        "How often words occur (Zipf curve)",
        "How varied the words are (Hill profile)",
        "Entropy by context",
        "Entropy by amount of data",
        "Bounds on perplexity",
    ]
    assert page.locator(":target .range").count() == 7
    assert "–" not in page.locator(":target .stats").last.inner_text()


def test_the_first_screen_says_what_is_wrong_and_what_to_run(show, history):
    page = show(history, viewport={"width": 1280, "height": 720})
    assert page.locator("h1:visible").inner_text() == (
        "1 step failed, 1 alert is open and 1 model is held"
    )
    assert "days ago" in page.locator(".headline").inner_text()
    command = page.get_by_text("gramline promote model-0@8").bounding_box()
    assert command["y"] + command["height"] < 720


def test_charts_answer_the_pointer(show, history):
    page = show(history)
    page.click("nav >> text=model-1")
    plot = page.locator(":target .plot").first
    plot.hover(position={"x": plot.bounding_box()["width"] - 1, "y": 50})
    assert page.locator("#tip").inner_text().startswith("v8, promoted")


def test_links_and_long_tables_work_without_scripts(show, history):
    page = show(history, java_script_enabled=False)
    page.click("nav >> text=model-1")
    versions = page.locator(":target .card", has_text="superseded")
    assert versions.locator("tbody tr:visible").count() == 6
    versions.get_by_text("Show all 8").click()
    assert versions.locator("tbody tr:visible").count() == 8


def test_markup_stays_text(show, generate):
    def marked(word):
        return word + MARKUP.replace("/", "\\") if "/" in word else word + MARKUP

    page = show(generate(days=3, models=2, name=marked, text=marked), title=MARKUP)
    assert page.title().startswith(MARKUP)
    assert page.locator("marquee, [onstart]").count() == 0
    assert page.locator("script").count() == 1
    for name in visit_all(page):
        assert MARKUP in page.locator(".page:target").inner_text(), name
    tips = page.eval_on_selector_all(".plot", "all => all.flatMap(p => JSON.parse(p.dataset.tips))")
    assert any(MARKUP in text for _, _, text in tips)


def test_right_to_left_text_runs_right_to_left(show, history):
    page = show(history)
    page.click("nav >> text=model-1")
    for start, direction in (("اضغط هنا", "rtl"), ("委员会", "ltr")):
        cell = page.locator(":target td", has_text=start)
        assert cell.evaluate("cell => getComputedStyle(cell).direction") == direction


def test_no_chart_uses_a_colour_twice_or_takes_a_share_past_one(show, tables_of, history):
    run = history["runs"].slice(0, 1).to_pylist()[0]
    runs = [run | {"run": str(n), "step": f"step {i}"} for n in range(2) for i in range(13)]
    lines = [Series(name=str(i), x=[0, 1], y=[0.9, 1]) for i in range(13)]
    plot = msgspec.json.encode(Plot(title="Accuracy", x_label="", y_label="", series=lines))
    added = tables_of(runs=runs, pictures=[{"model": "model-1", "version": 8, "picture": plot}])
    page = show(history | {name: added[name] for name in ("runs", "pictures")})
    legends = page.eval_on_selector_all(
        ".legend", "all => all.map(l => [...l.querySelectorAll('i')].map(i => i.className))"
    )
    assert max(map(len, legends)) == 10
    assert all(len(set(colours)) == len(colours) for colours in legends)
    assert page.locator("[aria-label=Accuracy] .y").all_text_contents()[-1] == "1.00"
    assert "Fitting the model em" in page.locator("#model-model-1 h3").all_text_contents()


def test_the_page_does_not_grow_with_the_history(generate):
    def size(copies):
        tables = generate(days=4, models=1)
        for name, column in [("batches", "batch"), ("funnel", "batch"), ("drift", "batch")]:
            rows = tables[name].to_pylist()
            rows = [row | {column: row[column] + 9 * n} for n in range(copies) for row in rows]
            tables[name] = pa.Table.from_pylist(rows, tables[name].schema)
        return len(render(tables, title="", corpus_text=True))

    assert size(1000) < 1.03 * size(250)


def test_an_empty_store_says_how_to_begin(show, tables_of):
    page = show(tables_of())
    assert page.locator(".command:visible").inner_text() == "gramline run"
    assert [page.evaluate(FAULTS) for _ in visit_all(page)] == [[]] * 4


def test_one_setting_leaves_corpus_text_out(generate):
    tables = generate(days=3, text=lambda text: f"SECRET {text}")
    assert "SECRET" in render(tables, title="", corpus_text=True)
    page = render(tables, title="", corpus_text=False)
    assert "SECRET" not in page
    assert "None" not in page
    assert "Surprise for each byte (bits_per_byte) changed by +0.21 against v2" in page
    assert "Clusters" in page


@pytest.mark.parametrize("name", TABLES)
def test_any_table_may_be_empty(generate, name):
    tables = generate(days=2, models=2)
    assert "</html>" in render(tables | {name: tables[name][:0]}, title="", corpus_text=True)


@pytest.mark.parametrize("value", [None, math.nan, math.inf, 0.0, -1e300])
def test_no_number_breaks_the_page(generate, value):
    tables = generate(days=2, models=2)
    for name, table in tables.items():
        for i, field in enumerate(table.schema):
            if field.type == pa.float64() and field.name != "seconds":
                table = table.set_column(i, field, pa.array([value] * len(table), field.type))
        tables[name] = table
    assert not re.search(r"\b(nan|inf|None)\b", render(tables, title="", corpus_text=True))


def test_empty_ragged_and_unreadable_pictures_cost_nothing_else(show, generate):
    axes = {"x_label": "", "y_label": ""}
    pictures = [
        Histogram(title="a", x_label="", edges=[], counts=[]),
        Histogram(title="b", x_label="", edges=[0, 1, 10], counts=[1, 2, 3], log_x=True),
        Bars(title="c", labels=["one"], values=[0, 0]),
        Grid(title="d", rows=["one"], columns=[], values=[[1, 2], [3]]),
        Plot(title="e", **axes, series=[]),
        Plot(title="f", **axes, series=[Series(name="", x=[0, 1], y=[-1], low=[0])], log_y=True),
        Listing(title="g", header=["one", "two"], rows=[[], ["one", 2, None]]),
        Images(title="h", header=[], labels=[], rows=[[b""]]),
        Bars(title="i", labels=["one"], values=[math.nan]),
    ]
    rows = [
        {"model": "model-0", "version": 1, "position": i, "picture": msgspec.json.encode(picture)}
        for i, picture in enumerate(pictures)
    ]
    table = pa.Table.from_pylist(rows, TABLES["pictures"].schema)
    page = show(generate(days=1, models=1) | {"pictures": table})
    titles = page.locator("h2:text('What it learnt') + .cards h3").all_text_contents()
    assert titles == [*"abcdefgh", "Missing picture"]
