"""What the report shows of a language model."""

from typing import Any

import numpy as np
import pyarrow as pa

from gramline.core.pictures import AnyPicture, Bars, Histogram, Listing
from gramline.models.common.language.scores import Scored
from gramline.models.text.sentences import UNK

_MOST_LOG_PERPLEXITY = 30


def extremes(rows: pa.Table, count: int) -> list[dict[str, Any]]:
    """The first and the last `count` of some sorted rows."""
    numbers = range(len(rows))
    return [rows.slice(i, 1).to_pylist()[0] for i in sorted({*numbers[:count], *numbers[-count:]})]


def language_pictures(texts: pa.Array, scored: Scored, sampled: list[str]) -> list[AnyPicture]:
    rows = pa.table({"text": texts} | scored.columns() | scored.explanation())
    rows = rows.drop_null().sort_by("perplexity")
    samples = Listing(
        title="Sampled sentences",
        caption="Text drawn at random from the model.",
        quotes_corpus=True,
        header=["Sentence"],
        rows=[[text] for text in sampled],
    )
    if not len(rows):
        return [samples]
    logs = np.log10(rows["perplexity"].to_numpy()).clip(max=_MOST_LOG_PERPLEXITY)
    counts, edges = np.histogram(logs, bins=40)
    lengths = np.where(scored.sentences.ids == UNK, 0, scored.lengths)[scored.lengths > 0]
    shares = np.bincount(lengths) / len(lengths)
    return [
        Histogram(
            title="Perplexity of held-out rows",
            caption="Rows on the left are like the training text, and those on the right are not.",
            x_label="Perplexity",
            edges=(10**edges).tolist(),
            counts=counts.astype(float).tolist(),
            log_x=True,
            marks={"median": float(10 ** np.median(logs))},
        ),
        Bars(
            title="Longest n-gram matched",
            caption="The share of held-out tokens predicted from an n-gram of each length.",
            labels=["unknown", *(f"{n}-gram" for n in range(1, len(shares)))],
            values=shares.tolist(),
        ),
        Listing(
            title="The most and least expected rows",
            quotes_corpus=True,
            header=["Perplexity", "Row", "Costliest tokens"],
            rows=[
                [row["perplexity"], row["text"][:200], " ".join(row["surprises"])[:100]]
                for row in extremes(rows.select(["perplexity", "text", "surprises"]), count=4)
            ],
        ),
        samples,
    ]
