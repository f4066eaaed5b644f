"""Topics to start from: twice too many are fitted to a sample, and then merged.

From a random start, EM usually leaves two real topics in one and cuts another in two. With topics
to spare it seldom joins any, and the cut ones are easy to find.
"""

from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from gramline.core.arrays import Float32Array, Float64Array, Int64Array
from gramline.core.progress import Progress
from gramline.models.common.pairing import next_merges
from gramline.models.common.shards import Shards
from gramline.models.topics.em import EmFit
from gramline.models.topics.params import TopicsParams

_FIRST_STEPS, _STEPS_BETWEEN_MERGES = 30, 4


def starting_topics(topics: int) -> int:
    """How many topics the search starts with."""
    return max(2 * topics, topics + 8)


def search(sample: Shards, word_counts: Int64Array, params: TopicsParams) -> Float32Array:
    """Each word's expected tokens in each topic, within the sample."""
    progress, topics = Progress("Searching for topics"), starting_topics(params.topics)
    random = np.random.default_rng(params.seed)
    counts = random.standard_gamma(2, (len(word_counts), topics), np.float32)
    counts *= (word_counts / (2 * topics)).astype(np.float32)[:, None]
    fit, steps = EmFit(sample, counts, params), _FIRST_STEPS
    while True:
        for step in range(steps):
            fit.step()
            progress.update(f"step {step + 1} with {topics} topics")
        if topics == params.topics:
            return fit.counts
        kept, absorbed = next_merges(_merging_costs(fit), params.topics)
        mixtures = [_merged(mixture, kept, absorbed) for mixture in fit.mixtures]
        fit = EmFit(sample, _merged(fit.counts, kept, absorbed), params)
        steps, topics = _STEPS_BETWEEN_MERGES, topics - len(absorbed)
        for start, mixture in zip(fit.mixtures, mixtures, strict=True):
            start[:] = mixture


def _merging_costs(fit: EmFit) -> Float64Array:
    """What the likelihood would lose by each merge, up to a factor.

    With H(a, b) the entropy of a tokens from one topic and b from the other, the loss is H of their
    totals, less the sums of H over words and over documents. H(a, b) is close to 2 ln 2 √(ab).
    """
    sizes = np.sqrt(fit.counts.sum(0, dtype=np.float64))
    costs = np.outer(sizes, sizes)
    # Idle BLAS threads would spin, and take the cores from the next steps.
    with _thread_pools().limit(limits=1):
        for counts in (fit.counts, *fit.mixtures):
            roots = np.sqrt(counts)
            costs -= roots.T @ roots
    return costs


@cache
def _thread_pools() -> ThreadpoolController:
    """Finding them means looking at every library that is loaded."""
    return ThreadpoolController()


def _merged(counts: Float32Array, kept: list[int], absorbed: list[int]) -> Float32Array:
    counts[:, kept] += counts[:, absorbed]
    return np.ascontiguousarray(np.delete(counts, absorbed, axis=1))
