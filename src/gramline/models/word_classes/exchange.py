"""The exchange algorithm: each word in turn moves to the class that suits it best.

With f(x) = x ln x, the log-likelihood of a class bigram model is, up to a constant,
Σ f(N[a, b]) - 2 Σ f(N[a]) over the counts of classes and their pairs (Kneser and Ney 1993).
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gramline.core.arrays import Float32Array, Float64Array, Int32Array, Int64Array, frozen
from gramline.kernels import inline, kernel
from gramline.models.word_classes.graph import Graph

# Most words meet a class only a few times. What so few would add to f is kept for every pair.
FEW = 4
BYTES_A_PAIR = 100  # At the peak, for each pair of classes.
_TABULATED = 1 << 18


class Tallies(NamedTuple):
    """A context is a class on one side of a word: side × (classes + 1) + class."""

    pairs: Int64Array  # By context and class: how often they meet.
    rises: Float32Array  # By context, n - 1 and class: f(pairs + n) - f(pairs).
    sizes: Int64Array  # By class: its tokens.
    f: Float64Array  # f of the small counts.


class Partition:
    """Words in classes below `size`. Sentence marks have the class `size`, and never move."""

    def __init__(self, graph: Graph, classes: Int32Array, size: int) -> None:
        self.graph, self.classes, self.size = graph, classes, size
        pairs = graph.class_pairs(classes, size + 1)
        both = np.concatenate([pairs.T, pairs])
        rises = np.empty((len(both), FEW, size + 1), np.float32)
        self.tallies = Tallies(both, rises, pairs.sum(1), _small_values())
        _refresh_all(self.tallies)

    @property
    def pairs(self) -> Int64Array:
        """How often each class is followed by each."""
        return self.tallies.pairs[self.size + 1 :]

    def exchange(self, words: Int64Array) -> float:
        """One pass over `words`. Gives the log-likelihood gained, in nats."""
        return _exchange(self.graph, self.tallies, words, self.classes)

    def information(self) -> float:
        """The mutual information of neighbouring classes in bits, sentence marks included."""
        sizes = self.tallies.sizes
        nats = _x_log_x(self.pairs).sum() - 2 * _x_log_x(sizes).sum() + _x_log_x(sizes.sum())
        return float(nats / sizes.sum() / np.log(2))

    def merging_costs(self) -> Float64Array:
        """What the log-likelihood would lose if a < b became one class."""
        costs = np.full((self.size, self.size), np.inf)
        _merging_costs(self.tallies, np.ascontiguousarray(self.tallies.pairs.T), costs)
        return costs


def _x_log_x(counts: Any) -> Float64Array:
    return np.asarray(counts * np.log(np.maximum(counts, 1)))


@cache
def _small_values() -> Float64Array:
    return frozen(_x_log_x(np.arange(_TABULATED)))


@inline
def _f(table: Float64Array, x: Any) -> Any:
    return table[np.uint64(x)] if x < _TABULATED else x * np.log(x)


@kernel
def _rise(table: Float64Array, x: int, added: int) -> float:
    return float(_f(table, x + added) - _f(table, x))


@kernel
def _refresh(
    pairs: Int64Array, rises: Float32Array, f: Float64Array, context: int, own: int
) -> None:
    count = pairs[context, own]
    base = _f(f, count)
    slope = np.log(count) + 1 if count + FEW >= _TABULATED else 0.0
    for n in range(1, FEW + 1):
        rise = f[count + n] - base if slope == 0 else n * slope + n * n / (2 * count)
        rises[context, n - 1, own] = rise


@kernel
def _refresh_all(tallies: Tallies) -> None:
    pairs, rises, _, f = tallies
    for context in range(len(pairs)):
        for own in range(pairs.shape[1]):
            _refresh(pairs, rises, f, context, own)


@inline
def _mirror(context: Any, own: Any, width: int) -> tuple[Any, Any]:
    """Where the same pair is kept as seen from its other class."""
    return (own + width, context) if context < width else (own, context - width)


@kernel
def _shift(tallies: Tallies, contexts: Int64Array, met: Int64Array, own: int, sign: int) -> None:
    """Adds a word's meetings with other words to a class, or takes them away."""
    pairs, _, sizes, _ = tallies
    for context in contexts:
        pairs[context, own] += sign * met[context]
        pairs[_mirror(context, own, sizes.size)] += sign * met[context]


@inline
def _resize(pairs: Int64Array, sizes: Int64Array, own: Any, tokens: Any, repeats: Any) -> None:
    pairs[own, own] += repeats
    pairs[own + sizes.size, own] += repeats
    sizes[own] += tokens


@kernel
def _refresh_class(tallies: Tallies, contexts: Int64Array, own: int) -> None:
    """After a word that meets `contexts` has joined or left."""
    pairs, rises, sizes, f = tallies
    for i in range(contexts.size + 1):
        context = contexts[i] if i < contexts.size else own
        other_context, other = _mirror(context, own, sizes.size)
        _refresh(pairs, rises, f, context, own)
        _refresh(pairs, rises, f, other_context, other)


@kernel
def _gain(tallies: Tallies, contexts: Int64Array, met: Int64Array, repeats: int, own: int) -> float:
    """What Σ f(N[a, b]) gains when a word that is in no class joins one."""
    pairs, _, sizes, f = tallies
    gain = _rise(f, pairs[own, own], met[own] + met[own + sizes.size] + repeats)
    for context in contexts:
        if context != own and context != own + sizes.size:
            gain += _rise(f, pairs[context, own], met[context])
    return gain


@kernel
def _estimate_gains(
    tallies: Tallies,
    contexts: Int64Array,
    met: Int64Array,
    repeats: int,
    home: int,
    gains: Float32Array,
) -> None:
    """`_gain` for every class but `home`, whose `rises` are out of date, in single precision."""
    pairs, rises, sizes, f = tallies
    width = sizes.size
    for own in range(gains.size):
        gains[own] = 0
    for context in contexts:
        n, row = met[context], np.uint64(context)
        if n <= FEW and context != home and context != home + width:
            for own in range(np.uint64(gains.size)):
                gains[own] += rises[row, np.uint64(n - 1), own]
        else:
            for own in range(np.uint64(gains.size)):
                gains[own] += _rise(f, pairs[row, own], n)
    # Meetings with the class itself, on either side, all fall in one cell.
    for own in range(gains.size):
        after, before, inside = met[own], met[own + width], pairs[own, own]
        if min(after, before) + repeats:
            apart = _rise(f, inside, after) + _rise(f, inside, before)
            gains[own] += _rise(f, inside, after + before + repeats) - apart


@kernel
def _exchange(graph: Graph, tallies: Tallies, words: Int64Array, classes: Int32Array) -> float:
    starts, neighbours, counts, repeats, occurrences = graph
    pairs, _, sizes, f = tallies
    width, total = sizes.size, 0.0
    met, found = np.zeros(2 * width, np.int64), np.empty(2 * width + 1, np.int64)
    gains, slopes = np.empty(width - 1, np.float32), np.empty(width)
    for own in range(width):
        slopes[own] = np.log(sizes[own]) + 1
    for word in words:
        home: Any = np.int64(classes[word])
        n, loops = occurrences[word], repeats[word]
        if sizes[home] == n:
            continue  # It is alone, and merging two classes never gains.
        size = 0
        for side in range(2):
            for entry in range(starts[2 * word + side], starts[2 * word + side + 1]):
                context = np.uint64(side * width + classes[np.uint32(neighbours[entry])])
                found[size] = context
                size += int(met[context] == 0)
                met[context] += counts[entry]
        contexts = found[:size]
        _shift(tallies, contexts, met, home, -1)
        _resize(pairs, sizes, home, -n, -loops)
        stay = _gain(tallies, contexts, met, loops, home) - 2 * _rise(f, sizes[home], n)
        _estimate_gains(tallies, contexts, met, loops, home, gains)
        best, most = home, stay
        for own in range(gains.size):
            # f is convex, so its slope bounds the cost of a larger class without a logarithm.
            if own != home and gains[own] - 2 * n * slopes[own] > most:
                gain = gains[own] - 2 * _rise(f, sizes[own], n)
                if gain > most:
                    best, most = own, gain
        if best != home:
            most = _gain(tallies, contexts, met, loops, best) - 2 * _rise(f, sizes[best], n)
            best = best if most > stay + 1e-6 else home
        _shift(tallies, contexts, met, best, 1)
        _resize(pairs, sizes, best, n, loops)
        if best != home:
            for own in (home, best):
                _refresh_class(tallies, contexts, own)
                slopes[own] = np.log(sizes[own]) + 1
            classes[word] = best
            total += most - stay
        for context in contexts:
            met[context] = 0
    return total


@kernel
def _merging_costs(tallies: Tallies, meetings: Int64Array, costs: Float64Array) -> None:
    """`meetings` is by class and context."""
    _, _, sizes, f = tallies
    width = sizes.size
    for a in range(len(costs)):
        for b in range(a + 1, len(costs)):
            cost = 2 * (_rise(f, sizes[a], sizes[b]) - _f(f, sizes[b]))
            inside = 0
            for context in range(2 * width):
                x, y = meetings[a, context], meetings[b, context]
                if context in (a, b):
                    inside += x + y
                    cost += _f(f, x) + _f(f, y)
                elif context != a + width and context != b + width and x and y:
                    cost -= _f(f, x + y) - _f(f, x) - _f(f, y)
            costs[a, b] = cost - _f(f, inside)
