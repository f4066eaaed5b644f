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

# Most words stand next to a class only a few times. The rise of f for 1 to FEW more is cached
# for every pair of classes.
FEW = 4
BYTES_PER_PAIR = 100  # At the peak, for each pair of classes.
_TABULATED = 1 << 18  # f is looked up for counts below this.
_LEAST_GAIN = 1e-6  # In nats. A word does not move for less, which may be rounding error.


class Tallies(NamedTuple):
    """A context is a class on one side of a word: side × (classes + 1) + class."""

    pairs: Int64Array  # By context and class: how often they are neighbours.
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
        _merging_costs(self.tallies, costs)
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
    pairs: Int64Array, rises: Float32Array, f: Float64Array, context: int, class_id: int
) -> None:
    count = pairs[context, class_id]
    base = _f(f, count)
    slope = np.log(count) + 1 if count + FEW >= _TABULATED else 0.0
    for n in range(1, FEW + 1):
        rise = f[count + n] - base if slope == 0 else n * slope + n * n / (2 * count)
        rises[context, n - 1, class_id] = rise


@kernel
def _refresh_all(tallies: Tallies) -> None:
    pairs, rises, _, f = tallies
    for context in range(len(pairs)):
        for class_id in range(pairs.shape[1]):
            _refresh(pairs, rises, f, context, class_id)


@inline
def _mirror(context: Any, class_id: Any, width: int) -> tuple[Any, Any]:
    """Where the same pair is kept as seen from its other class."""
    return (class_id + width, context) if context < width else (class_id, context - width)


@kernel
def _shift(
    tallies: Tallies, contexts: Int64Array, bigrams: Int64Array, class_id: int, sign: int
) -> None:
    """Adds a word's `bigrams`, counted by context, to a class, or takes them away."""
    pairs, _, sizes, _ = tallies
    for context in contexts:
        pairs[context, class_id] += sign * bigrams[context]
        pairs[_mirror(context, class_id, sizes.size)] += sign * bigrams[context]


@inline
def _resize(pairs: Int64Array, sizes: Int64Array, class_id: Any, tokens: Any, repeats: Any) -> None:
    pairs[class_id, class_id] += repeats
    pairs[class_id + sizes.size, class_id] += repeats
    sizes[class_id] += tokens


@kernel
def _refresh_class(tallies: Tallies, contexts: Int64Array, class_id: int) -> None:
    """Updates `rises` after a word with these `contexts` has joined or left a class."""
    pairs, rises, sizes, f = tallies
    for i in range(contexts.size + 1):
        context = contexts[i] if i < contexts.size else class_id
        other_context, other_class = _mirror(context, class_id, sizes.size)
        _refresh(pairs, rises, f, context, class_id)
        _refresh(pairs, rises, f, other_context, other_class)


@kernel
def _gain(
    tallies: Tallies, contexts: Int64Array, bigrams: Int64Array, repeats: int, class_id: int
) -> float:
    """What Σ f(N[a, b]) gains when a word that is in no class joins one."""
    pairs, _, sizes, f = tallies
    within = bigrams[class_id] + bigrams[class_id + sizes.size] + repeats
    gain = _rise(f, pairs[class_id, class_id], within)
    for context in contexts:
        if context != class_id and context != class_id + sizes.size:
            gain += _rise(f, pairs[context, class_id], bigrams[context])
    return gain


@kernel
def _estimate_gains(
    tallies: Tallies,
    contexts: Int64Array,
    bigrams: Int64Array,
    repeats: int,
    current: int,
    gains: Float32Array,
) -> None:
    """`_gain` in single precision, for every class but `current`, whose `rises` are stale."""
    pairs, rises, sizes, f = tallies
    width = sizes.size
    for class_id in range(gains.size):
        gains[class_id] = 0
    for context in contexts:
        n, row = bigrams[context], np.uint64(context)
        if n <= FEW and context != current and context != current + width:
            for class_id in range(np.uint64(gains.size)):
                gains[class_id] += rises[row, np.uint64(n - 1), class_id]
        else:
            for class_id in range(np.uint64(gains.size)):
                gains[class_id] += _rise(f, pairs[row, class_id], n)
    # Bigrams with the class itself, on either side, all fall in one cell.
    for class_id in range(gains.size):
        after, before = bigrams[class_id], bigrams[class_id + width]
        inside = pairs[class_id, class_id]
        if min(after, before) + repeats:
            apart = _rise(f, inside, after) + _rise(f, inside, before)
            gains[class_id] += _rise(f, inside, after + before + repeats) - apart


@kernel
def _exchange(graph: Graph, tallies: Tallies, words: Int64Array, classes: Int32Array) -> float:
    starts, neighbours, counts, repeats, occurrences = graph
    pairs, _, sizes, f = tallies
    width, total = sizes.size, 0.0
    bigrams, buffer = np.zeros(2 * width, np.int64), np.empty(2 * width + 1, np.int64)
    gains, slopes = np.empty(width - 1, np.float32), np.empty(width)
    for class_id in range(width):
        slopes[class_id] = np.log(sizes[class_id]) + 1
    for word in words:
        current: Any = np.int64(classes[word])
        n, self_pairs = occurrences[word], repeats[word]
        if sizes[current] == n:
            continue  # It is alone, and merging two classes never gains.
        size = 0
        for side in range(2):
            for entry in range(starts[2 * word + side], starts[2 * word + side + 1]):
                context = np.uint64(side * width + classes[np.uint32(neighbours[entry])])
                buffer[size] = context
                size += int(bigrams[context] == 0)
                bigrams[context] += counts[entry]
        contexts = buffer[:size]
        _shift(tallies, contexts, bigrams, current, -1)
        _resize(pairs, sizes, current, -n, -self_pairs)
        stay_gain = _gain(tallies, contexts, bigrams, self_pairs, current)
        stay_gain -= 2 * _rise(f, sizes[current], n)
        _estimate_gains(tallies, contexts, bigrams, self_pairs, current, gains)
        best, best_gain = current, stay_gain
        for class_id in range(gains.size):
            # f is convex, so its slope bounds the cost of a larger class without a logarithm.
            if class_id != current and gains[class_id] - 2 * n * slopes[class_id] > best_gain:
                gain = gains[class_id] - 2 * _rise(f, sizes[class_id], n)
                if gain > best_gain:
                    best, best_gain = class_id, gain
        if best != current:
            best_gain = _gain(tallies, contexts, bigrams, self_pairs, best)  # Not estimated.
            best_gain -= 2 * _rise(f, sizes[best], n)
            best = best if best_gain > stay_gain + _LEAST_GAIN else current
        _shift(tallies, contexts, bigrams, best, 1)
        _resize(pairs, sizes, best, n, self_pairs)
        if best != current:
            for class_id in (current, best):
                _refresh_class(tallies, contexts, class_id)
                slopes[class_id] = np.log(sizes[class_id]) + 1
            classes[word] = best
            total += best_gain - stay_gain
        for context in contexts:
            bigrams[context] = 0
    return total


@kernel
def _merging_costs(tallies: Tallies, costs: Float64Array) -> None:
    pairs, _, sizes, f = tallies
    for a in range(len(costs)):
        for b in range(a + 1, len(costs)):
            # The four counts of pairs among a and b become one.
            aa, ab, ba, bb = pairs[a, a], pairs[a, b], pairs[b, a], pairs[b, b]
            inside = _f(f, aa) + _f(f, ab) + _f(f, ba) + _f(f, bb) - _f(f, aa + ab + ba + bb)
            costs[a, b] = 2 * (_rise(f, sizes[a], sizes[b]) - _f(f, sizes[b])) + inside
    # Any other context matters only to the classes that have both been seen in it, which are few.
    seen = np.empty(len(costs), np.int64)
    for context in range(len(pairs)):
        counts, found = pairs[context], 0
        for class_id in range(len(costs)):
            if counts[class_id] and class_id != context % sizes.size:
                seen[found] = class_id
                found += 1
        for i in range(found):
            a, x = seen[i], counts[seen[i]]
            for b in seen[i + 1 : found]:
                costs[a, b] -= _f(f, x + counts[b]) - _f(f, x) - _f(f, counts[b])
