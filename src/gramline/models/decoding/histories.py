"""The states of a language model that has no automaton: each is just the tokens so far."""

from typing import Any

import numpy as np

from gramline.core.arrays import Float64Array, Int32Array, Int64Array, owners_of
from gramline.models.common.language.model import LanguageModel
from gramline.models.common.language.trie import MOST_ORDER
from gramline.models.common.row_cache import extended

_EMPTY = 0  # The state with no tokens.
_NO_TOKEN = -1
# A model with a cache has no order. It is shown so many tokens, and hypotheses that share so many
# last tokens are taken to have the same future.
_CACHED_TOKENS, _DECISIVE_TOKENS = 128, 4


class Histories:
    """A state is a row of a table: the state before it, and one more token."""

    def __init__(self, model: LanguageModel[Any]) -> None:
        self._model = model
        self._shown = self._decisive = model.order - 1
        if model.order > MOST_ORDER:
            self._shown, self._decisive = _CACHED_TOKENS, _DECISIVE_TOKENS
        self._table, self._size = np.array([[_EMPTY, _NO_TOKEN]], np.int32), 1
        first = model.history("")[0]
        self.start = int(self._add(np.array([_EMPTY]), first, np.array([0, len(first)]))[1][0])

    def advance(
        self, states: Int64Array, tokens: Int32Array, offsets: Int64Array
    ) -> tuple[Float64Array, Int64Array, Int64Array]:
        """Scores tokens[offsets[i]:offsets[i + 1]] after each states[i].

        Gives their log10 probability, the state after them, and a hash of what matters of it.
        """
        befores, afters = self._add(states, tokens, offsets)
        log_probs = self._model.score_pairs(self._last_tokens(befores, self._shown), tokens)
        hashes = np.zeros(len(states), np.uint64)
        for column in self._last_tokens(afters, self._decisive).T:
            hashes = extended(hashes, column)
        totals = np.bincount(owners_of(offsets), log_probs, len(states)).astype(np.float64)
        return totals, afters, (hashes >> np.uint64(2)).astype(np.int64)

    def _add(
        self, states: Int64Array, tokens: Int32Array, offsets: Int64Array
    ) -> tuple[Int64Array, Int64Array]:
        """The state before each token, and the state after each one's last token."""
        first, self._size = self._size, self._size + len(tokens)
        if self._size > len(self._table):
            self._table = np.resize(self._table, (2 * self._size, 2))
        befores, has_tokens = np.arange(first, self._size) - 1, np.diff(offsets) > 0
        befores[offsets[:-1][has_tokens]] = states[has_tokens]
        self._table[first : self._size] = np.column_stack([befores, tokens])
        return befores, np.where(has_tokens, first + offsets[1:] - 1, states)

    def _last_tokens(self, states: Int64Array, count: int) -> Int32Array:
        """A row for each state, oldest token first, padded on the left."""
        tokens = np.full((len(states), count), _NO_TOKEN, np.int32)
        for column in reversed(range(count)):
            states, tokens[:, column] = self._table[states].T
            if not states.any():
                break
        return tokens
