"""`html`: turns a page into its main text."""

from typing import Annotated

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.cleaning.contract import Cleaner, Outcome, reasons_from, with_column
from gramline.cleaning.html.lines import features, visible_lines
from gramline.cleaning.html.tree import parse
from gramline.core.settings import Settings, about

# A logistic regression of whether a line is main text. `benchmarks/areas/cleaning.py` fits it.
BIAS = -0.31
WEIGHTS = {
    "menu": -0.3,
    "footer": -1.19,
    "header": -0.84,
    "sidebar": -1.09,
    "notice": -1.02,
    "promotion": -1.59,
    "sharing": -0.35,
    "related": -0.86,
    "comments": -0.69,
    "byline": -0.2,
    "content": 0.6,
    "hidden": -0.18,
    "large_comments": -0.74,
    "in_holder_of_35": 0.58,
    "in_holder_of_60": 0.76,
    "in_holder_of_80": -0.32,
    "in_holder_of_95": 0.25,
    "outside_main": -1.08,
    "outside_content": -0.09,
    "grandparent_share": 0.72,
    "links": -0.14,
    "parent_links": -0.33,
    "grandparent_links": -0.31,
    "size": 0.08,
    "sentence": 0.62,
    "cut_off": -0.35,
    "repeated": -1.64,
    "title": 0.1,
    "heading": 0.74,
    "paragraph": 0.66,
    "item": 0.24,
    "table_or_code": 0.36,
    "before_title": -1.11,
    "position": -1.19,
    "at_start": -0.29,
    "at_end": -0.08,
    "page_prose": -0.35,
}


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
    return page.lines.filter((1 / (1 + np.exp(-evidence)) >= min_score) & ~frame).joined()
