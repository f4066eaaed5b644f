"""The caches that a mixture adds, and the evidence that their weights depend on."""

import numpy as np

from gramline.core.arrays import Float64Array, owners_of
from gramline.models.common.row_cache import (
    Cache,
    Questions,
    are_predicted,
    earlier,
    faded_sums,
    recall,
)
from gramline.models.mixture.weighting import Evidence

CACHES = (
    Cache(context=0, half_life=15),
    Cache(context=0, half_life=150),
    Cache(context=0, half_life=1500),
    Cache(context=1, half_life=150),
    Cache(context=1, half_life=5000),
    Cache(context=2, half_life=2000),
    Cache(context=4, half_life=5000),
)
_RECORD_HALF_LIVES = (1, 50)  # In words, of the record of how well each distribution has done.
_PRIOR_WEIGHT = 0.05  # Of a cache that has often seen the context, against 1 for the models.
_PRIOR_COUNTS = (30, 1)  # What counts as often: without a context, and with one.


def predict(
    questions: Questions, models: list[Float64Array], ends_sentences: bool
) -> tuple[Evidence, Float64Array]:
    """What to weigh by, and each question's probability under each of `models` and each cache.

    The first of `models` is the whole mixture. Any others are its parts, so that a row can lean
    towards the part that has predicted it best.
    """
    ids, lines, rows, _, _ = questions
    cached, totals = recall(questions, CACHES, ends_sentences)
    probs = np.vstack([*models, cached])

    places = np.arange(len(ids))
    in_row, in_line = (places - starts[owners_of(starts)] for starts in (rows, lines))
    is_later_line = in_row > in_line
    records = _records(questions, probs[:, : len(ids)], ends_sentences)
    features = [np.log1p(totals), np.sqrt(records), np.log1p([in_row, in_line]), is_later_line]

    prior_counts = np.array([[_PRIOR_COUNTS[cache.context > 0]] for cache in CACHES])
    part_priors = np.full((len(models) - 1, len(ids)), _PRIOR_WEIGHT)
    cache_priors = _PRIOR_WEIGHT * totals / (totals + prior_counts)
    return Evidence.of(questions, features, [np.ones(len(ids)), part_priors, cache_priors]), probs


def _records(questions: Questions, probs: Float64Array, ends_sentences: bool) -> list[Float64Array]:
    """How well the row has lately been predicted, before each place.

    For each half-life: each distribution's mean share of the probability, and the mean surprise.
    """
    places = np.arange(len(questions.ids))
    previous = earlier(places, questions.rows, 1, -1)
    is_predicted = are_predicted(questions.ids, ends_sentences).astype(np.float64)
    shares = is_predicted * probs / np.maximum(probs.sum(axis=0), 1e-300)
    surprises = is_predicted * -np.log(np.maximum(probs[0], 1e-10))
    # A faded sum leaves out the place itself, so none of this depends on the word to predict.
    records = []
    for half_life in _RECORD_HALF_LIVES:
        words = faded_sums(previous, places, is_predicted, half_life) + 1
        for values in (*shares, surprises):
            records.append(faded_sums(previous, places, values, half_life) / words)
    return records
