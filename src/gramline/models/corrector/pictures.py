"""What the report shows of a corrector."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.pictures import AnyPicture, Histogram, Listing

_CORRECTIONS_SHOWN = 20


def draw(best: pa.StructArray) -> list[AnyPicture]:
    """`best` has the first suggestion for each doubtful word of some held-out rows."""
    changes = best.filter(pc.not_equal(best.field("text"), best.field("suggestion")))
    typed, corrected = (changes.field(name).to_pylist() for name in ("text", "suggestion"))
    commonest = Counter(zip(typed, corrected, strict=True)).most_common(_CORRECTIONS_SHOWN)
    counts, edges = np.histogram(changes.field("probability"), bins=20, range=(0, 1))
    return [
        Listing(
            title="Commonest corrections",
            caption="Right words in this list belong in the corrector's dictionary.",
            quotes_corpus=True,
            header=["Typed", "Corrected", "Times"],
            rows=[[*pair, float(times)] for pair, times in commonest],
        ),
        Histogram(
            title="Confidence of corrections",
            caption="Corrections far from 1 had a close rival, often the word as typed.",
            x_label="Posterior probability",
            edges=edges.tolist(),
            counts=counts.astype(float).tolist(),
        ),
    ]
