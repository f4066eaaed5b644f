"""Search in a lattice of words under an n-gram model: best paths, n-best paths and posteriors.

Each node is split into one state for each context that the model tells apart. On that graph every
arc has a fixed score, so the searches know nothing of n-grams.
"""

import math
from typing import NamedTuple

import numpy as np

from gramline.core.arrays import Array, Float64Array, Int32Array, Int64Array, offsets_of
from gramline.core.kernels import kernel
from gramline.models.ngram.automaton import NO_CONTEXT, Automaton, advance

LN10 = math.log(10)
# In place of a word: none; a return to the start of a sentence; a return to no context at all.
NOTHING, RESTART, FORGET = -1, -2, -3
_NONE = -1


class Edges(NamedTuple):
    """Each goes from a node to a later one, and puts up to two words before the language model."""

    starts: Int32Array
    ends: Int32Array
    firsts: Int32Array
    seconds: Int32Array
    scores: Float64Array  # Natural logarithms, to which the language model's are added.

    @classmethod
    def of(cls, *groups: tuple[Array | float, ...]) -> "Edges":
        """The groups' edges in turn. In a group, a single number stands for all its edges."""
        *numbers, scores = zip(*(np.broadcast_arrays(*group) for group in groups), strict=True)
        starts, ends, firsts, seconds = (np.concatenate(own, dtype=np.int32) for own in numbers)
        return cls(starts, ends, firsts, seconds, np.concatenate(scores, dtype=np.float64))


class Paths(NamedTuple):
    edges: Int32Array
    offsets: Int64Array  # Path p has the edges from offsets[p] up to offsets[p + 1].
    scores: Float64Array
    rows: Int64Array  # Row r has the paths from rows[r] up to rows[r + 1], best first.


class _Graph(NamedTuple):
    """The arcs into a state all come before those out of it."""

    best: Float64Array  # For each state: the score of the best path to it,
    back: Int32Array  # that path's last arc,
    arriving: Int32Array  # and the last of its arcs in.
    source: Int32Array  # For each arc: its two states,
    target: Int32Array
    edge: Int32Array  # the edge that it follows,
    score: Float64Array
    rival: Int32Array  # and the arc before it into the same state.
    final: Int32Array  # For each row.


class Search:
    """Row r has the nodes from `rows[r]` up to `rows[r + 1]`. Its paths go from first to last.

    A row has at least one path, and ends by forgetting its context. A path's score is the sum of
    its edges', plus `weight` ln P(words). Paths that fall `beam` behind at a node are dropped.
    """

    def __init__(
        self, edges: Edges, rows: Int64Array, lm: Automaton, weight: float, beam: float
    ) -> None:
        self._edges, self._nodes = len(edges.starts), int(rows[-1])
        order = np.argsort(edges.starts, kind="stable")
        leaving = offsets_of(np.bincount(edges.starts, minlength=self._nodes))
        room, self._arcs = self._edges + len(rows), _NONE
        while self._arcs == _NONE:
            room *= 4
            types = "diiiiidi"
            arrays: list[Array] = [np.empty(room, own) for own in types]
            self._graph = _Graph._make([*arrays, np.empty(len(rows) - 1, np.int32)])
            self._states, self._arcs = _expand(
                edges, order, leaving, rows, lm, weight * LN10, float(beam), self._graph
            )

    def paths(self, most: int = 1) -> Paths:
        """Each row's best paths."""
        count = len(self._graph.final)
        paths = Paths(
            np.empty(most * self._nodes, np.int32),
            np.zeros(most * count + 1, np.int64),
            np.empty(most * count),
            np.zeros(count + 1, np.int64),
        )
        _best_paths(self._graph, most, paths)
        offsets = paths.offsets[: paths.rows[-1] + 1]
        return Paths(
            paths.edges[: offsets[-1]], offsets, paths.scores[: paths.rows[-1]], paths.rows
        )

    def totals(self) -> Float64Array:
        """For each row, the logarithm of the sum of exp(score) over its paths."""
        return self._forward()[self._graph.final]

    def posteriors(self) -> Float64Array:
        """For each edge, the share of its row's total that passes through it."""
        graph, arcs = self._graph, self._arcs
        source, target, score = graph.source[:arcs], graph.target[:arcs], graph.score[:arcs]
        forward, backward = self._forward(), np.full(self._states, -np.inf)
        backward[graph.final] = -forward[graph.final]
        _propagate(target[::-1].copy(), source[::-1].copy(), score[::-1].copy(), backward)
        shares = np.exp(forward[source] + score + backward[target])
        return np.minimum(np.bincount(graph.edge[:arcs], shares, self._edges), 1.0)

    def _forward(self) -> Float64Array:
        graph, arcs = self._graph, self._arcs
        sums = np.where(graph.back[: self._states] == _NONE, 0.0, -np.inf)
        _propagate(graph.source[:arcs], graph.target[:arcs], graph.score[:arcs], sums)
        return sums


@kernel
def _expand(
    edges: Edges,
    order: Int64Array,
    leaving: Int64Array,
    rows: Int64Array,
    lm: Automaton,
    weight: float,
    beam: float,
    graph: _Graph,
) -> tuple[int, int]:
    """Viterbi's algorithm, which records its graph. Gives the numbers of states and arcs."""
    room, best = graph.best.size, graph.best
    context, sibling = np.empty(room, np.int64), np.empty(room, np.int32)
    newest, leader = np.empty(rows[-1], np.int32), np.empty(rows[-1])
    states = arcs = 0
    for row in range(rows.size - 1):
        for node in range(rows[row], rows[row + 1]):
            newest[node], leader[node] = _NONE, -np.inf
        best[states], context[states] = 0.0, lm.start
        graph.back[states] = graph.arriving[states] = sibling[states] = _NONE
        newest[rows[row]] = states
        states += 1
        for node in range(rows[row], rows[row + 1]):
            for e in range(leaving[node], leaving[node + 1]):
                edge = order[e]
                end, following = edges.ends[edge], newest[node]
                while following != _NONE:
                    state, following = following, sibling[following]
                    score, after = edges.scores[edge], context[state]
                    if best[state] < leader[node] - beam:
                        continue
                    if best[state] + score <= leader[end] - beam:  # Words only lower a score.
                        continue
                    for word in (edges.firsts[edge], edges.seconds[edge]):
                        if word >= 0:
                            log10_prob, after = advance(lm, after, int(np.int64(word)))
                            score += weight * log10_prob
                        elif word != NOTHING:
                            after = lm.start if word == RESTART else NO_CONTEXT
                    if best[state] + score < leader[end] - beam:
                        continue
                    if arcs + rows.size >= room:
                        return _NONE, _NONE
                    target = newest[end]
                    while target != _NONE and context[target] != after:
                        target = sibling[target]
                    if target == _NONE:
                        target = states
                        states += 1
                        context[target], sibling[target], newest[end] = after, newest[end], target
                        best[target], graph.arriving[target] = -np.inf, _NONE
                    graph.source[arcs], graph.target[arcs] = state, target
                    graph.edge[arcs], graph.score[arcs] = edge, score
                    graph.rival[arcs], graph.arriving[target] = graph.arriving[target], arcs
                    if best[state] + score >= best[target]:
                        best[target], graph.back[target] = best[state] + score, arcs
                        leader[end] = max(leader[end], best[target])
                    arcs += 1
        graph.final[row] = newest[rows[row + 1] - 1]
    return states, arcs


@kernel
def _propagate(
    source: Int32Array, target: Int32Array, score: Float64Array, sums: Float64Array
) -> None:
    for arc in range(score.size):
        sums[target[arc]] = np.logaddexp(sums[target[arc]], sums[source[arc]] + score[arc])


@kernel
def _best_paths(graph: _Graph, most: int, paths: Paths) -> None:
    """Walked backwards, a path is a better one with one more detour from the best arcs.

    So each path that is written out offers its further detours to a ranking (Eppstein 1998).
    """
    scores = np.empty(most + 1)
    parents, detours = np.empty(most + 1, np.int64), np.empty(most + 1, np.int64)
    pending = np.empty(most, np.int64)
    count = at = 0
    for row in range(graph.final.size):
        scores[0], ranked, rank = graph.best[graph.final[row]], 1, 0
        while rank < ranked:
            ahead, ancestor = 0, rank
            while ancestor:
                pending[ahead], ancestor = detours[ancestor], parents[ancestor]
                ahead += 1
            state, first = graph.final[row], at
            while graph.back[state] != _NONE:
                arc = graph.back[state]
                other = _NONE if ahead or rank + 1 == most else graph.arriving[state]
                while other != _NONE:
                    loss = graph.best[state] - (
                        graph.best[graph.source[other]] + graph.score[other]
                    )
                    if other != arc and loss < np.inf:
                        place = ranked
                        while place > rank + 1 and scores[place - 1] < scores[rank] - loss:
                            scores[place], parents[place] = scores[place - 1], parents[place - 1]
                            detours[place] = detours[place - 1]
                            place -= 1
                        scores[place], parents[place] = scores[rank] - loss, rank
                        detours[place], ranked = other, min(ranked + 1, most)
                    other = graph.rival[other]
                if ahead and graph.target[pending[ahead - 1]] == state:
                    ahead -= 1
                    arc = pending[ahead]
                paths.edges[at], state = graph.edge[arc], graph.source[arc]
                at += 1
            for i in range((at - first) // 2):
                left, right = first + i, at - 1 - i
                paths.edges[left], paths.edges[right] = paths.edges[right], paths.edges[left]
            paths.scores[count], paths.offsets[count + 1] = scores[rank], at
            count, rank = count + 1, rank + 1
        paths.rows[row + 1] = count
