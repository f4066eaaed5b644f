import math

import numpy as np
import pytest

from gramline.models.common.perfect_hash import place_keys
from gramline.models.common.search.lattice import FORGET, NOTHING, Edges, Search
from gramline.models.ngram.model import Ngram
from gramline.models.text.sentences import BOS, FIRST_WORD


def every_path(edges, node, last):
    if node == last:
        yield ()
    for edge in np.flatnonzero(edges.starts == node):
        yield from ((edge, *rest) for rest in every_path(edges, edges.ends[edge], last))


@pytest.mark.parametrize("seed", range(12))
def test_the_search_equals_enumeration(seed):
    random = np.random.default_rng(seed)
    lm = Ngram.from_ids(random.integers(4, size=90), np.arange(0, 91, 6), 5, 1 + seed % 4)
    starts = np.append(np.arange(6), random.integers(6, size=9))
    ends = np.minimum(starts + np.append(np.ones(6, int), random.integers(1, 4, size=9)), 6)
    firsts, seconds = FIRST_WORD + random.integers(5, size=(2, 15))
    seconds[random.random(15) < 0.7] = NOTHING
    edges = Edges.of(
        (starts, ends, firsts, seconds, random.normal(size=15)), ([6], 7, FORGET, NOTHING, 0.0)
    )

    def score(path):
        words = [word for edge in path for word in (edges.firsts[edge], edges.seconds[edge])]
        ids = np.array([BOS, *(word for word in words if word >= 0)], np.int32)
        log10_prob = lm.score_ids(ids, np.array([0, len(ids)]))[0][1:].sum()
        return edges.scores[list(path)].sum() + 0.7 * math.log(10) * log10_prob

    scores = {path: score(path) for path in every_path(edges, 0, 7)}
    search = Search(edges, np.array([0, 8]), lm.automaton, 0.7, math.inf)
    for most in (1, 5, len(scores) + 3):
        found = search.paths(most)
        paths = [tuple(path) for path in np.split(found.edges, found.offsets[1:-1])]
        assert len(set(paths)) == min(most, len(scores))
        assert found.scores == pytest.approx(sorted(scores.values())[::-1][:most], abs=1e-4)
        assert found.scores == pytest.approx([scores[path] for path in paths], abs=1e-4)
    total = np.logaddexp.reduce(list(scores.values()))
    assert search.totals() == pytest.approx([total], abs=1e-4)
    shares = [sum(math.exp(scores[p] - total) for p in scores if edge in p) for edge in range(16)]
    assert search.posteriors() == pytest.approx(shares, abs=1e-4)


@pytest.mark.parametrize("count", [0, 1, 7, 300_000])
def test_a_perfect_hash_gives_each_key_its_own_slot(count):
    keys = np.arange(count) % 600 << 32 | np.arange(count) // 600
    _, slots, size = place_keys(keys)
    assert len(np.unique(slots)) == count
    assert slots.max(initial=0) < size
