"""What the report shows of a language model."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from gramline.core.pictures import AnyPicture, Bars, Histogram, Listing
from gramline.models.text.sentences import UNK

if TYPE_CHECKING:
    from gramline.models.ngram.language import LanguageModel

_EXAMPLES = 4


def language_pictures(model: "LanguageModel[Any]", texts: pa.Array) -> list[AnyPicture]:
    scored = model.scored(model.tokenizer(texts))
    rows = pa.table({"text": texts} | scored.columns() | scored.explanation())
    rows = rows.drop_null().sort_by("perplexity")
    drawn = Listing(
        title="Sampled sentences",
        caption="Text drawn at random from the model.",
        quotes_corpus=True,
        header=["Sentence"],
        rows=[[text] for text in model.sample(count=_EXAMPLES, most_words=25)],
    )
    if not len(rows):
        return [drawn]
    logs = np.log10(rows["perplexity"].to_numpy()).clip(max=30)
    counts, edges = np.histogram(logs, 40)
    lengths = np.where(scored.sentences.ids == UNK, 0, scored.lengths)[scored.lengths > 0]
    shares = np.bincount(lengths) / len(lengths)
    ends = sorted({*range(len(rows))[:_EXAMPLES], *range(len(rows))[-_EXAMPLES:]})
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
                for row in rows.select(["perplexity", "text", "surprises"]).take(ends).to_pylist()
            ],
        ),
        drawn,
    ]


def sizes_listing(sizes: list[int], discounts: list[list[float]]) -> Listing:
    return Listing(
        title="N-grams and discounts",
        caption="What is taken from the counts 1, 2 and 3+, to leave room for unseen n-grams.",
        header=["Order", "N-grams", "D1", "D2", "D3+"],
        rows=[
            [float(n + 1), float(size), *(discounts[n] if discounts else [None] * 3)]
            for n, size in enumerate(sizes)
        ],
    )
