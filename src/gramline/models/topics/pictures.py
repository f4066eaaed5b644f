"""What the report shows of a topic model."""

import numpy as np
import pyarrow as pa

from gramline.core.arrays import Float64Array
from gramline.core.pictures import AnyPicture, Bars, Histogram, Listing


def draw(top_words: pa.Table, shares: list[float], mixtures: Float64Array) -> list[AnyPicture]:
    """`shares` are those of the training tokens, and `mixtures` those of held-out documents."""
    words = np.array(top_words["word"].to_pylist()).reshape(len(shares), -1)
    counts, edges = np.histogram(mixtures.max(axis=1), bins=20, range=(0, 1))
    return [
        Listing(
            title="Topics",
            caption="Each topic's share of the training tokens, and its likeliest words.",
            quotes_corpus=True,
            header=["topic", "share", "words"],
            rows=[[str(k), share, ", ".join(words[k])] for k, share in enumerate(shares)],
        ),
        Bars(
            title="Topic sizes",
            caption="Each topic's share of the training tokens.",
            labels=[str(k) for k in range(len(shares))],
            values=shares,
        ),
        Histogram(
            title="Focus",
            caption="Documents by the share of their main topic. Near 1, they have only one.",
            x_label="share of the main topic",
            edges=edges.tolist(),
            counts=counts.astype(float).tolist(),
        ),
    ]
