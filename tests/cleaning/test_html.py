"""`html` keeps what a reader came for, whatever the markup."""

import pyarrow as pa
import pytest

from gramline.cleaning.html.cleaner import main_text
from gramline.cleaning.html.tree import TAGS, parse

PAGE = """<!doctype html><html><head><title>Site</title><style>p {{ color: red }}</style></head>
<body><div class="cookie-banner"><p>We use cookies to improve your stay. Please accept.</p></div>
<header><a href="/">Westmouth Post</a></header>
<nav><ul><li><a href="/">Home</a><li><a href="/news">News</a></ul></nav>
<div class="layout with-sidebar"><article><h1>Winter</h1><h1>Winter</h1>{}
<h2>Read next</h2><p><a href="/2">The summer that never came</a></article>
<div class="sidebar"><h3>Popular</h3><a href="/1">Ten ways to cook a herring</a></div></div>
<script>if (a < b) document.write("<p>Not text</p>")</script>
<footer><p>All rights reserved by the Westmouth Post and its many owners.</p></footer>"""


def test_the_frame_of_a_page_goes_in_any_script(run, article):
    chinese = "\n".join(
        f"第{n}天，港口四十年来第一次结冰，渔民们都留在家里修补渔网。" for n in range(5)
    )
    bodies = [article, chinese]
    pages = [PAGE.format("".join(f"<p>{line}" for line in body.split("\n"))) for body in bodies]
    rows = run("html", html=pages)
    assert [row["text"] for row in rows] == [f"Winter\n{body}" for body in bodies]
    assert "html" not in rows[0]


def test_a_page_with_no_telling_markup_loses_its_menu_and_notice(run, article):
    menu = "<div><a href=/>Home</a> | <a href=/about>About us</a></div>"
    body = article.replace("\n", "<br>")
    pages = [f"{menu}{body}<hr>Copyright 2024 Westmouth Post.", f"{menu}<div>{body}</div>{menu}"]
    assert [row["text"] for row in run("html", html=pages)] == [article] * 2


@pytest.mark.parametrize(
    ("page", "text"),
    [
        ("<p>Hello world</p>", "Hello world"),
        ("No markup at all.", "No markup at all."),
        (
            "<p>a <b> b</b>c\n &eacute;&nbsp;&amp;lt; &lt;i&gt;<br>d<!-- <p>e -->",
            "a bc é &lt; <i>\nd",
        ),
        ("<table><tr><th>a<td>b<tr><td>c<td>d</table>", "a b\nc d"),
        ("<pre>if a:\n    b</pre>", "if a:\n    b"),
        ('<p title="a>b">x<svg><link/><text>y</text></svg>z<span class="sr-only">w</span>', "xz"),
        ('<meta charset="iso-8859-1"><p>é', "é"),
        ("<i>Rocky</i><i>1976</i> <b>un</b><i>til</i><span hidden>x</span>", "Rocky 1976 until"),
        ("<p>Start." + "<div>" * 200_000, "Start."),
    ],
    ids=range(9),
)
def test_markup_is_read_as_a_browser_reads_it(page, text):
    assert main_text(pa.array([page]), 0).to_pylist() == [text]


def many(piece, times=30_000):
    return "".join(piece.format(number) for number in range(times))


@pytest.mark.parametrize(
    "odd",
    [
        f"<div{many(' a{}')}>",
        f"<DIV{many('/a{}')}>",
        "<div " + many("a{} = '>'") + ">",
        many("<body a{}>"),
        many("<div></x>"),
    ],
    ids=["attributes", "slashes", "quotes", "merged attributes", "stray end tags"],
)
def test_a_page_ends_where_parsing_would_become_quadratic(odd):
    assert main_text(pa.array([f"<p>Start.{odd}<p>End."]), 0).to_pylist() == ["Start."]


@pytest.mark.parametrize("frame", ["<script>{}</SCRIPT>", "<!--{}-->", "<br title='{}'>"])
def test_what_only_looks_like_a_long_tag_costs_no_text(frame):
    page = "<p>Start." + frame.format(f"a <b{many(' a{}')}>") + "<p>End."
    assert main_text(pa.array([page]), 0).to_pylist() == ["Start.\nEnd."]


@pytest.mark.parametrize(
    "page",
    [many("<p><font color={}>x</p>", 1000), f"<p><a href={'x' * 300_000}>" + "<p>x" * 1000],
    ids=["many", "long"],
)
def test_formatting_that_is_left_open_is_not_copied_without_end(page):
    tree, runs = parse([page])
    assert runs.texts.to_pylist() == ["x"] * 1000
    assert len(tree.tags) <= 2 + page.count("<") - page.count("</")  # With the root and the body.


def test_links_stay_links_on_a_page_that_never_closes_its_fonts():
    tree, _ = parse(["<table>" + many("<tr><td><font size=2><a href={}>x</a></td></tr>", 1000)])
    assert (tree.tags == TAGS.index("a")).sum() == 1000


def test_small_pages_keep_their_text_and_empty_ones_go(run):
    pages = ["<p>Hello world</p>", "Plain words", "<script>a</script>", "", None, None]
    rows = run("html", html=pages, text=[None] * 5 + ["From a WET file"])
    assert [row["reason"] or row["text"] for row in rows] == [
        *("Hello world", "Plain words"),
        *["html: no text"] * 3,
        "From a WET file",
    ]
    assert run("html", html=["<frameset></frameset>"])[0]["reason"] == "html: no text"
