"""The class bigram model: p(w | v) = p(class of w | class of v) p(w | class of w).

Its states are the classes, then the edge of a line, then a word that was never seen.
"""

from typing import NamedTuple

import numpy as np

from gramline.core.arrays import Float64Array, Int32Array, Int64Array
from gramline.models.text.sentences import BOS, UNK

_DISCOUNT = 0.75


class ClassModel(NamedTuple):
    states: Int32Array  # By word.
    emissions: Float64Array  # By word: log10 p(word | its state).
    transitions: Float64Array  # log10 p(state | state before). The last row is for no context.
    classes: Int32Array  # By word. An unseen `<unk>` has the class that most new words join.
    information: Float64Array  # By pair of classes: log2 p(a, b) / (p(a) p(b)), within lines.

    def renumbered(self, order: Int64Array) -> "ClassModel":
        """The same model, in which the class order[i] has the number i."""
        rows = np.append(order, len(order) + np.arange(3))  # The last three are not classes.
        numbers = np.argsort(rows).astype(np.int32)
        return self._replace(
            states=numbers[self.states],
            classes=numbers[self.classes],
            transitions=self.transitions[np.ix_(rows, rows[:-1])],
            information=self.information[np.ix_(order, order)],
        )


def estimate(classes: Int32Array, occurrences: Int64Array, pairs: Int64Array) -> ClassModel:
    """`pairs` has how often each class follows each. The last is that of the sentence marks."""
    edge, sizes = len(pairs) - 1, pairs.sum(1)
    unigrams = sizes / sizes.sum()
    # Absolute discounting, interpolated with the classes' own frequencies.
    freed = _DISCOUNT * np.count_nonzero(pairs, axis=1)
    bigrams = (np.maximum(pairs - _DISCOUNT, 0) + np.outer(freed, unigrams)) / sizes[:, None]

    # Good-Turing: a class brings a new word as often as it has words that were seen once.
    new_words = np.bincount(classes[occurrences == 1], minlength=edge + 1) + unigrams
    new_words[edge] = 0
    states, classes = classes.copy(), classes.copy()
    new_word_shares = new_words / new_words.sum()
    if occurrences[UNK]:
        new_words[:] = 0  # The text shows where unknown words go.
    else:
        states[UNK], classes[UNK] = edge + 1, new_word_shares.argmax()
    bigrams = np.vstack([bigrams, new_word_shares @ bigrams, unigrams])
    p_new = new_words / (new_words + sizes)
    transitions = np.column_stack([bigrams * (1 - p_new), bigrams @ p_new])
    emissions = np.maximum(occurrences, 1) / np.append(sizes, 1)[states]
    emissions[BOS] = 0
    information = _information(pairs[:edge, :edge])
    return ClassModel(states, _log10(emissions), _log10(transitions), classes, information)


def _log10(probabilities: Float64Array) -> Float64Array:
    return np.log10(np.maximum(probabilities, 1e-99))


def _information(pairs: Int64Array) -> Float64Array:
    """A pair that was never seen is given half a count, or less if chance would give it less."""
    expected = np.outer(pairs.sum(1), pairs.sum(0) / max(pairs.sum(), 1))
    counts = np.where(pairs > 0, pairs, np.minimum(expected, 0.5))
    ratios = np.divide(counts, expected, out=np.ones_like(counts), where=counts > 0)
    return np.asarray(np.log2(ratios))
