"""`html`: turns a page into its main text."""

from typing import Annotated

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.cleaning.contract import Cleaner, Outcome, reasons_from, with_column
from gramline.cleaning.html.lines import MOSTLY_LINKS, features, visible_lines
from gramline.cleaning.html.tree import parse
from gramline.cleaning.lines import Lines, hash_strings
from gramline.core.arrays import BoolArray, Int64Array
from gramline.core.settings import Settings, about

# A logistic regression of whether a line is main text. `benchmarks/areas/cleaning.py` fits it.
BIAS = -0.06
WEIGHTS = {
    "menu": -0.19,
    "header": -0.88,
    "sidebar": -0.85,
    "notice": -1.17,
    "promotion": -1.72,
    "sharing": -0.26,
    "related": -1.07,
    "comments": -0.81,
    "byline": -0.23,
    "content": 0.63,
    "hidden": -0.16,
    "large_comments": -0.73,
    "in_holder_of_35": 0.49,
    "in_holder_of_60": 0.93,
    "in_holder_of_80": -0.47,
    "in_holder_of_95": 0.12,
    "outside_main": -1.11,
    "outside_content": -0.09,
    "grandparent_share": 0.74,
    "links": -0.04,
    "parent_links": -0.26,
    "grandparent_links": -0.38,
    "size": 0.08,
    "sentence": 0.66,
    "cut_off": -0.31,
    "repeated": -1.68,
    "title": 0.14,
    "heading": 0.8,
    "paragraph": 0.68,
    "item": 0.27,
    "table_or_code": 0.4,
    "before_title": -1.18,
    "position": -1.29,
    "at_start": -0.48,
    "at_end": -0.02,
    "page_prose": -0.38,
}
_COPYRIGHT_NOTICE = r"(?i)^(©|\(c\)|copyright\W+(c\W+)?\d{4}).{0,120}$"


class HtmlSettings(Settings, frozen=True, kw_only=True):
    min_score: Annotated[
        float,
        about(
            "Lines less likely than this to be main text go. 0 keeps all visible text.", ge=0, lt=1
        ),
    ] = 0.45
    keep_html: Annotated[bool, about("Keep the column of raw HTML.")] = False


class Html(Cleaner[HtmlSettings]):
    """Turns the column `html` into the main `text`. A row with text and no HTML keeps its text."""

    name = "html"
    settings_type = HtmlSettings

    def clean(self, batch: pa.RecordBatch) -> Outcome:
        context = self.context
        has_text = context.column(batch, "text") is not None
        if has_text and not context.column(batch, "html") and "html" not in context.columns:
            texts = context.read(batch)  # WET files may be among WARC files.
        else:
            pages = context.read(batch, "html")
            texts = main_text(pages, self.settings.min_score)
            if has_text:
                texts = pc.if_else(pages.is_null(), context.read(batch), texts)
        empty = np.asarray(pc.equal(texts, "").fill_null(True))
        return Outcome(context.write(self.conceal(batch), texts), reasons_from(empty, ["no text"]))

    def conceal(self, dropped: pa.RecordBatch) -> pa.RecordBatch:
        name = self.context.column(dropped, "html")
        if name is None or self.settings.keep_html:
            return dropped
        if name in dropped.schema.names:
            return dropped.drop_columns([name])
        return with_column(dropped, name, pa.nulls(len(dropped), pa.string()))


def main_text(pages: pa.Array, min_score: float) -> pa.Array:
    """Each page's main text, with a line for each paragraph, heading, list item or table row."""
    if not len(pages):
        return pages
    tree, runs = parse(pages.fill_null("").to_pylist())
    page = visible_lines(tree, runs, len(pages))
    if min_score == 0:
        return page.lines.joined()
    found, frame = features(tree, page)
    evidence = BIAS + sum(weight * found[name] for name, weight in WEIGHTS.items())
    chosen = (1 / (1 + np.exp(-evidence)) >= min_score) & ~frame
    lines = page.lines
    is_link = (found["links"] > MOSTLY_LINKS) & ~found["title"]
    is_notice = np.asarray(pc.match_substring_regex(lines.texts, _COPYRIGHT_NOTICE))
    first, _ = _span(lines, chosen & ~(is_link & ~found["heading"]))
    _, last = _span(lines, chosen & ~(is_link | is_notice | found["heading"]))
    # Links before the text are a menu, and after it "Related posts", unless the page is a list.
    places = np.arange(len(chosen))
    edge = chosen & ((places < first[lines.rows]) | (places > last[lines.rows]))
    is_list = lines.per_row(edge * page.sizes) >= lines.per_row((chosen & ~edge) * page.sizes)
    return _without_twins(lines.filter(chosen & (~edge | is_list[lines.rows]))).joined()


def _span(lines: Lines, chosen: BoolArray) -> tuple[Int64Array, Int64Array]:
    """Each page's first and last chosen line."""
    places = np.flatnonzero(chosen)
    first, last = np.full(lines.row_count, len(chosen)), np.full(lines.row_count, -1)
    np.minimum.at(first, lines.rows[places], places)
    np.maximum.at(last, lines.rows[places], places)
    return first, last


def _without_twins(lines: Lines) -> Lines:
    """Pages often hold a line twice, for wide screens and narrow. More often than that is spam."""
    keys = hash_strings(lines.texts) + lines.rows.astype(np.uint64)
    again = np.zeros(len(keys) + 2, np.bool_)
    again[2:-1] = keys[1:] == keys[:-1]
    return lines.filter(~again[1:-1] | again[:-2] | again[2:])
