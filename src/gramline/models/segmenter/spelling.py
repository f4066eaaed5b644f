"""What an unknown word scores, by its units and their places in it."""

import numpy as np

from gramline.core.arrays import Array, Int32Array, Int64Array
from gramline.models.segmenter.spans import FIRST, FORBIDDEN, LAST, MIDDLE, ONLY
from gramline.models.segmenter.tagger import SCALE, are_letters
from gramline.models.segmenter.units import ADDRESS, CAPITALS, LATIN, SYMBOLS

_USUAL_LETTERS = 8000  # About how many a script like Chinese has in use.
_PLACE_PRIOR = np.array([1.0, 3.0, 3.0, 1.0])  # Added to the counts of MIDDLE, LAST, FIRST, ONLY.


def spelling_scores(
    symbols: Array, offsets: Int64Array, weight: float, novelty: float
) -> Int32Array:
    """Unknown words are spelt like the known ones, each counted once: P(place) P(unit | place)."""
    places = np.full(offsets[-1], MIDDLE)
    places[offsets[:-1]] += FIRST
    places[offsets[1:] - 1] += LAST
    cells = 4 * symbols[: len(places)].astype(np.int64) + places
    counts = np.bincount(cells, minlength=4 * SYMBOLS).reshape(SYMBOLS, 4)
    anywhere = (counts.sum(1, keepdims=True) + 0.5) / (len(places) + 0.5 * _USUAL_LETTERS)
    totals = counts.sum(0)
    given_place = (counts + _USUAL_LETTERS * anywhere) / (totals + _USUAL_LETTERS)
    # A word opens with its FIRST or ONLY unit, and goes on with a MIDDLE or its LAST one.
    choices = (totals + _PLACE_PRIOR).reshape(2, 2)
    scores = np.log(given_place * (choices / choices.sum(1, keepdims=True)).ravel())
    scores[:, [FIRST, ONLY]] += novelty
    table: Int32Array = np.rint(SCALE * weight * scores).astype(np.int32)
    # Signs and numbers join an unknown word only in ways that were seen, and Latin words never.
    unseen = (counts == 0) & ~are_letters(np.arange(SYMBOLS))[:, None]
    unseen[[ADDRESS, CAPITALS, LATIN]] = True
    table[unseen & (np.arange(4) != ONLY)] = FORBIDDEN
    return table
