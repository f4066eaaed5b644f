"""What the report shows of a segmenter."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.pictures import AnyPicture, Bars, Listing
from gramline.models.text.tokens import Tokens
from gramline.models.text.vocabulary import UNKNOWN, Vocabulary

_LONGEST_LINE, _MOST_LINES = 40, 500
_CALLS_SHOWN, _WORDS_SHOWN = 6, 20


def short_lines(lines: pa.Array) -> pa.Array:
    """The lines among which close calls are looked for."""
    return lines.filter(pc.less_equal(pc.utf8_length(lines), _LONGEST_LINE))[:_MOST_LINES]


def draw(words: pa.Array, known: Vocabulary, best_two: pa.Array) -> list[AnyPicture]:
    """`words` were cut from held-out text, and `best_two` is the `nbest` of its short lines."""
    new = Counter(words.filter(known.find(Tokens.whole(words)) == UNKNOWN).to_pylist())
    lengths = np.bincount(pc.utf8_length(words).to_numpy().clip(max=6), minlength=7)[1:]
    calls = [pair for pair in best_two.to_pylist() if len(pair) == 2]
    calls.sort(key=lambda pair: -pair[1]["probability"])
    shown = [segmentation for pair in calls[:_CALLS_SHOWN] for segmentation in pair]
    return [
        Listing(
            title="Closest calls",
            caption="The two likeliest segmentations of the lines that were most in doubt.",
            quotes_corpus=True,
            header=["Segmentation", "Probability"],
            rows=[[" / ".join(row["words"]), row["probability"]] for row in shown],
        ),
        Listing(
            title="New words",
            caption="Words that were found in held-out text, though training never had them.",
            quotes_corpus=True,
            header=["Word", "Times"],
            rows=[[word, float(times)] for word, times in new.most_common(_WORDS_SHOWN)],
        ),
        Bars(
            title="Lengths of words",
            caption="How many of the words found have each number of characters.",
            labels=["1", "2", "3", "4", "5", "6 or more"],
            values=lengths.astype(float).tolist(),
        ),
    ]
