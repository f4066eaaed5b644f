"""What the report shows of naive Bayes, besides what it shows of every classifier."""

import pyarrow as pa

from gramline.core.pictures import AnyPicture, Listing

_LABELS_SHOWN = 50


def draw(top_words: pa.Table, finalists: list[list[str | float | None]]) -> list[AnyPicture]:
    words: dict[str, list[str]] = {}
    for row in top_words.to_pylist():
        words.setdefault(row["label"], []).append(row["word"])
    telling = Listing(
        title="Telling words",
        caption="The n-grams that point most strongly to each label.",
        quotes_corpus=True,
        header=["label", "words"],
        rows=[[label, ", ".join(words[label])] for label in list(words)[:_LABELS_SHOWN]],
    )
    tuning = Listing(
        title="Tuning",
        caption="The best candidates on held-out rows. The first was chosen.",
        header=["form", "weighting", "smoothing", "accuracy", "log loss"],
        rows=finalists,
    )
    return [telling, tuning] if finalists else [telling]
