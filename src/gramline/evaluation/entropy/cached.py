"""What held-out text costs once a model is mixed with what each passage has said so far."""

import numpy as np

from gramline.core.arrays import Float64Array, Int64Array
from gramline.models.common.row_cache import Cache, Questions, recall
from gramline.models.text.sentences import BOS, Sentences

# The cache of words, and that of pairs. Each has the counts of a context at which weights change.
_CACHES = {Cache(context=0, half_life=200): (0, 30), Cache(context=1, half_life=2000): (0, 1.5, 4)}
_PRIOR_TOKENS = 2.0  # That the model is credited with, so that its weight is never 0.
_FIRST_WEIGHT = 0.1
_ITERATIONS = 4


class CachedText:
    """Words are cached by their spelling, so an unknown word need be spelt out only once.

    Tokens share weights if their contexts have come up about as often. The weights for each half
    of the text are fitted on the other half, so that no token pays for its own.
    """

    def __init__(self, sentences: Sentences, passages: Int64Array) -> None:
        """Passage p has the rows of `sentences` from passages[p] up to passages[p + 1]."""
        ids, lines, _, _ = sentences
        questions = Questions.of(ids, lines, sentences.row_offsets[passages])
        probs, totals = (x[:, ids != BOS] for x in recall(questions, list(_CACHES)))
        groups = np.zeros(probs.shape[1], np.int64)
        for total, steps in zip(totals, _CACHES.values(), strict=True):
            groups = groups * (len(steps) + 1) + np.searchsorted(steps, total)
        cells = 2 * groups + (np.arange(len(groups)) >= len(groups) // 2)
        self._sizes = np.bincount(cells, minlength=2 * (groups.max(initial=0) + 1))
        # Most tokens are in no cache. They need only be counted, which saves most of the work.
        self._hits = np.flatnonzero(probs.any(axis=0))
        self._probs, self._cells = probs[:, self._hits], cells[self._hits]

    def bits(self, log10_probs: Float64Array, order: int) -> float:
        """The total, given a model's score for each token. No cache sees more than its `order`."""
        cached, cells, sizes = self._probs[:order], self._cells, self._sizes
        model = np.exp(np.maximum(log10_probs[self._hits], -300) * np.log(10))
        weights = np.full((len(cached), len(sizes)), _FIRST_WEIGHT)
        for _ in range(_ITERATIONS):  # Of EM. A cache with nothing to say gets a weight of 0.
            joint = weights[:, cells] * cached
            posteriors = joint / (joint.sum(axis=0) + (1 - weights.sum(axis=0))[cells] * model)
            credits = np.array([np.bincount(cells, each, len(sizes)) for each in posteriors])
            weights = credits / (sizes + _PRIOR_TOKENS)
        weights = weights[:, np.arange(len(sizes)) ^ 1]  # The halves swap.
        left = 1 - weights.sum(axis=0)
        gains = np.log2(1 + (weights[:, cells] * cached).sum(axis=0) / (left[cells] * model))
        return float(-log10_probs.sum() * np.log2(10) - sizes @ np.log2(left) - gains.sum())
