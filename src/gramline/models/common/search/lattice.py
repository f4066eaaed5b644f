"""Search in a lattice of words under an n-gram model: best paths, n-best paths and posteriors.

Each node is split into one state for each context that the model tells apart. On that graph every
arc has a fixed score, so the searches know nothing of n-grams.
"""

import math
from typing import NamedTuple

import numpy as np

from gramline.core.arrays import Array, Float64Array, Int32Array, Int64Array, offsets_of
from gramline.kernels import kernel
from gramline.models.common.search.paths import NONE, Arcs, Queue, add_rival, next_path, start_paths
from gramline.models.ngram.automaton import NO_CONTEXT, Automaton, advance

LN10 = math.log(10)
# What an edge may have in place of a word.
NOTHING = -1
RESTART = -2  # The context becomes the start of a sentence.
FORGET = -3  # The context becomes empty.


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
        *columns, scores = zip(*(np.broadcast_arrays(*group) for group in groups), strict=True)
        starts, ends, firsts, seconds = (np.concatenate(ints, dtype=np.int32) for ints in columns)
        return cls(starts, ends, firsts, seconds, np.concatenate(scores, dtype=np.float64))


class Paths(NamedTuple):
    edges: Int32Array
    offsets: Int64Array  # Path p has the edges from offsets[p] up to offsets[p + 1].
    scores: Float64Array
    rows: Int64Array  # Row r has the paths from rows[r] up to rows[r + 1], best first.


class _Graph(NamedTuple):
    """The arcs into a state all come before those out of it. A row's first arc leads nowhere."""

    arcs: Arcs
    source: Int32Array  # For each arc, the state that it leaves.
    target: Int32Array  # The state that it enters.
    edge: Int32Array  # The edge that it follows.
    score: Float64Array  # The edge's score plus the language model's.
    final: Int32Array  # For each row, the best arc into its last state.

    @classmethod
    def allocate(cls, size: int, rows: int) -> "_Graph":
        source, target, edge = np.empty((3, size), np.int32)
        return cls(
            Arcs.allocate(size), source, target, edge, np.empty(size), np.empty(rows, np.int32)
        )


class Search:
    """Row r has the nodes from `rows[r]` up to `rows[r + 1]`. Its paths go from first to last.

    A row has at least one path, and ends by forgetting its context. A path's score is the sum of
    its edges', plus `weight` ln P(words). Paths that fall `beam` behind at a node are dropped.
    """

    def __init__(
        self, edges: Edges, rows: Int64Array, lm: Automaton, weight: float, beam: float
    ) -> None:
        self._edge_count, self._rows = len(edges.starts), rows
        order = np.argsort(edges.starts, kind="stable")
        leaving = offsets_of(np.bincount(edges.starts, minlength=rows[-1]))
        capacity, self._arc_count = self._edge_count + len(rows), NONE
        while self._arc_count == NONE:  # The number of arcs is known only once they all fit.
            capacity *= 4
            self._graph = _Graph.allocate(capacity, len(rows) - 1)
            self._state_count, self._arc_count = _expand(
                edges, order, leaving, rows, lm, weight * LN10, float(beam), self._graph
            )

    def paths(self, most: int = 1) -> Paths:
        """Each row's best paths."""
        graph, row_count = self._graph, len(self._rows) - 1
        longest = int(np.diff(self._rows).max(initial=0))
        paths = Paths(
            np.empty(most * self._rows[-1], np.int32),
            np.zeros(most * row_count + 1, np.int64),
            np.empty(most * row_count),
            np.zeros(row_count + 1, np.int64),
        )
        queue = Queue.allocate(1 + (most - 1) * longest, longest)
        _list_paths(graph.arcs, graph.edge, graph.final, queue, most, paths)
        offsets = paths.offsets[: paths.rows[-1] + 1]
        edges, scores = paths.edges[: offsets[-1]], paths.scores[: paths.rows[-1]]
        return Paths(edges, offsets, scores, paths.rows)

    def totals(self) -> Float64Array:
        """For each row, the logarithm of the sum of exp(score) over its paths."""
        return self._forward()[self._graph.target[self._graph.final]]

    def posteriors(self) -> Float64Array:
        """For each edge, the share of its row's total that passes through it."""
        graph, arcs = self._graph, self._arc_count
        source, target, score = graph.source[:arcs], graph.target[:arcs], graph.score[:arcs]
        forward, backward = self._forward(), np.full(self._state_count, -np.inf)
        backward[target[graph.final]] = -forward[target[graph.final]]
        _propagate(target[::-1].copy(), source[::-1].copy(), score[::-1].copy(), backward)
        shares = np.exp(forward[source] + score + backward[target])
        return np.minimum(np.bincount(graph.edge[:arcs], shares, self._edge_count), 1.0)

    def _forward(self) -> Float64Array:
        graph, arcs = self._graph, self._arc_count
        sums = np.full(self._state_count, -np.inf)
        sums[graph.target[:arcs][graph.arcs.previous[:arcs] == NONE]] = 0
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
    """Viterbi's algorithm, which records its graph.

    Gives the numbers of states and arcs, or NONE for both if the graph's arrays are too small.
    """
    (previous, rival, total), sources, targets, followed, scores, final = graph
    # For each state: its context, its best arc, and the state before it at the same node.
    context, best = np.empty(total.size, np.int64), np.empty(total.size, np.int32)
    sibling = np.empty(total.size, np.int32)
    # For each node: its newest state, and the best score of a path to it.
    newest, leader = np.empty(rows[-1], np.int32), np.empty(rows[-1], np.float64)
    states = arcs = np.int64(0)
    for row in range(rows.size - 1):
        for node in range(rows[row], rows[row + 1]):
            newest[node], leader[node] = NONE, -np.inf
        context[states], best[states], sibling[states] = lm.start, arcs, NONE
        previous[arcs], total[arcs], followed[arcs], scores[arcs] = NONE, 0.0, 0, -np.inf
        newest[rows[row]] = sources[arcs] = targets[arcs] = states
        states, arcs = states + 1, arcs + 1
        for node in range(rows[row], rows[row + 1]):
            for e in range(leaving[node], leaving[node + 1]):
                edge = order[e]
                end, following = edges.ends[edge], newest[node]
                while following != NONE:
                    state, following = following, sibling[following]
                    score, after, reached = edges.scores[edge], context[state], total[best[state]]
                    # Words only lower a score, so this can be known before asking the model.
                    if reached < leader[node] - beam or reached + score <= leader[end] - beam:
                        continue
                    for word in (edges.firsts[edge], edges.seconds[edge]):
                        if word >= 0:
                            log10_prob, after = advance(lm, after, int(np.int64(word)))
                            score += weight * log10_prob
                        elif word != NOTHING:
                            after = lm.start if word == RESTART else NO_CONTEXT
                    if reached + score < leader[end] - beam:
                        continue
                    if arcs + rows.size >= total.size:
                        return NONE, NONE
                    target = newest[end]
                    while target != NONE and context[target] != after:
                        target = sibling[target]
                    if target == NONE:
                        target, states = states, states + 1
                        context[target], best[target] = after, NONE
                        sibling[target], newest[end] = newest[end], target
                    sources[arcs], targets[arcs], followed[arcs] = state, target, edge
                    scores[arcs], previous[arcs], total[arcs] = score, best[state], reached + score
                    best[target] = add_rival(rival, total, np.int64(best[target]), arcs, True)
                    leader[end], arcs = max(leader[end], total[arcs]), arcs + 1
        final[row] = best[newest[rows[row + 1] - 1]]
    return int(states), int(arcs)


@kernel
def _propagate(
    source: Int32Array, target: Int32Array, score: Float64Array, sums: Float64Array
) -> None:
    for arc in range(score.size):
        sums[target[arc]] = np.logaddexp(sums[target[arc]], sums[source[arc]] + score[arc])


@kernel
def _list_paths(
    arcs: Arcs, followed: Int32Array, final: Int32Array, queue: Queue, most: int, paths: Paths
) -> None:
    edges, offsets, scores, rows = paths
    count = 0
    for row in range(final.size):
        start_paths(arcs, queue, final[row : row + 1])
        while queue.sizes[0] and count < rows[row] + most:
            length, scores[count] = next_path(arcs, queue, count + 1 < rows[row] + most)
            offsets[count + 1] = offsets[count] + length
            for step in range(length):
                edges[offsets[count + 1] - 1 - step] = followed[queue.path[step]]
            count += 1
        rows[row + 1] = count
