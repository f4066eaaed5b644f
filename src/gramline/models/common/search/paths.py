"""The paths through a finished search, best first.

Walked backwards, each path is a better one with one more detour from the best arcs. So when a path
is taken from the queue, its detours are added to the queue (Eppstein 1998).
"""

from typing import Any, NamedTuple

import numpy as np

from gramline.core.arrays import Float64Array, Int32Array, Int64Array
from gramline.kernels import kernel
from gramline.models.common.search.heap import pop, push

NONE = -1


class Arcs(NamedTuple):
    """A state is known by the best arc into it. Paths start after an arc with no `previous`."""

    previous: Int32Array  # The best arc into the state that this one leaves.
    rival: Int32Array  # The next best arc into the same state, or NONE.
    total: Float64Array  # The score of the best path that ends with this arc.

    @classmethod
    def allocate(cls, size: int) -> "Arcs":
        return cls(np.empty(size, np.int32), np.empty(size, np.int32), np.empty(size))


class Queue(NamedTuple):
    """A detour follows its parent's path for some steps from the end, and then takes its arc."""

    detours: Int32Array  # [detour]: its parent, the number of steps, and the arc.
    keys: Float64Array  # With `items`, a heap of detours by their paths' scores.
    items: Int64Array
    sizes: Int64Array  # Of the heap, and of `detours`. Zeros empty the queue.
    path: Int32Array  # The arcs of the path that was taken last, from its end.

    @classmethod
    def allocate(cls, detours: int, longest: int) -> "Queue":
        return cls(
            detours=np.empty((detours, 3), np.int32),
            keys=np.empty(detours),
            items=np.empty(detours, np.int64),
            sizes=np.zeros(2, np.int64),
            path=np.empty(longest, np.int32),
        )


@kernel
def add_rival(rival: Int32Array, total: Float64Array, best: Any, new: Any, wins_ties: bool) -> Any:
    """Ranks a new arc among those into a state, whose `best` may be NONE. Gives the best."""
    better, worse = NONE, best
    score = total[new]
    while worse != NONE and (total[worse] > score if wins_ties else total[worse] >= score):
        better, worse = worse, rival[worse]
    rival[new] = worse
    if better == NONE:
        return new
    rival[better] = new
    return best


@kernel
def _offer(queue: Queue, score: float, parent: Any, steps: Any, arc: Any) -> None:
    detours, keys, items, sizes, _ = queue
    new = sizes[1]
    detours[new, 0], detours[new, 1], detours[new, 2] = parent, steps, arc
    sizes[0], sizes[1] = push(keys, items, sizes[0], score, new), new + 1


@kernel
def start_paths(arcs: Arcs, queue: Queue, ends: Int32Array) -> None:
    """Starts afresh, with the paths to some states."""
    queue.sizes[0] = queue.sizes[1] = 0
    for end in ends:
        _offer(queue, arcs.total[end], np.int64(NONE), np.int64(0), np.int64(end))


@kernel
def next_path(arcs: Arcs, queue: Queue, more_wanted: bool) -> tuple[int, float]:
    """Puts the next path into `queue.path`, and gives its length and score.

    The queue must not be empty. Only if `more_wanted` are this path's detours added to it.
    """
    previous, rival, total = arcs
    detours, keys, items, sizes, path = queue
    score, taken = keys[0], items[0]
    sizes[0] = pop(keys, items, sizes[0])
    detour, stop = taken, path.size
    length: Any = 0
    while detour != NONE:
        at, arc = np.int64(detours[detour, 1]), detours[detour, 2]
        while at < stop and previous[arc] != NONE:
            path[at], arc, at = arc, previous[arc], at + 1
        detour, stop, length = detours[detour, 0], detours[detour, 1], max(length, at)
    for step in range(detours[taken, 1], length if more_wanted else 0):
        arc, next_best = path[step], np.int64(rival[path[step]])
        if next_best != NONE and total[next_best] > -np.inf:
            parent = taken if step > detours[taken, 1] else detours[taken, 0]
            _offer(
                queue, score - (total[arc] - total[next_best]), parent, np.int64(step), next_best
            )
    return length, score
