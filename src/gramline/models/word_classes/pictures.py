"""What the report shows of word classes."""

from itertools import pairwise

import numpy as np
import pyarrow as pa

from gramline.core.arrays import Float64Array
from gramline.core.pictures import AnyPicture, Grid, Listing

_CLASSES_LISTED, _CLASSES_DRAWN, _WORDS_LISTED = 100, 25, 10


def class_pictures(table: pa.Table, information: Float64Array) -> list[AnyPicture]:
    """`table` has the words class by class, with the commonest first."""
    starts = np.searchsorted(table["class"], np.arange(len(information) + 1)).tolist()
    members = [table["word"][start:stop] for start, stop in pairwise(starts)][:_CLASSES_LISTED]
    names = [f"{number} {words[0]}" for number, words in enumerate(members[:_CLASSES_DRAWN])]
    return [
        Listing(
            title="Classes",
            caption="Each class's commonest words.",
            quotes_corpus=True,
            header=["class", "size", "words"],
            rows=[
                [str(number), len(words), " ".join(words[:_WORDS_LISTED].to_pylist())]
                for number, words in enumerate(members)
            ],
        ),
        Grid(
            title="What follows what",
            caption="Bits by which one class follows another more often than chance.",
            quotes_corpus=True,
            rows=names,
            columns=names,
            values=np.maximum(information[: len(names), : len(names)], 0).tolist(),
            row_label="first",
            column_label="next",
        ),
    ]
