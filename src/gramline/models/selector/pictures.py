"""What the report shows of a selector."""

import numpy as np
import pyarrow as pa

from gramline.core.pictures import AnyPicture, Histogram, Listing
from gramline.models.common.language.pictures import extremes


def score_pictures(texts: pa.Array, scores: pa.Array) -> list[AnyPicture]:
    rows = pa.table({"text": texts, "score": scores}).drop_null().sort_by("score")
    counts, edges = np.histogram(rows["score"].to_numpy(), bins=40)
    return [
        Histogram(
            title="Scores of held-out rows",
            caption="Rows left of 0 are likelier in the domain than in general text.",
            x_label="Cross-entropy difference, in bits a token",
            edges=edges.tolist(),
            counts=counts.astype(float).tolist(),
            marks={"no difference": 0.0},
        ),
        Listing(
            title="The most and least typical rows",
            quotes_corpus=True,
            header=["Score", "Row"],
            rows=[[row["score"], row["text"][:200]] for row in extremes(rows, count=5)],
        ),
    ]
