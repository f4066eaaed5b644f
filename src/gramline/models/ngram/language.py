"""What every language model offers, given a vocabulary and a way to score ids."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import islice
from typing import Any, ClassVar, TypeVar

import numpy as np
import pyarrow as pa

from gramline.core.arrays import (
    Array,
    Arrays,
    ByteArray,
    Float64Array,
    Int32Array,
    Int64Array,
    string_bytes,
)
from gramline.core.errors import InputError
from gramline.core.pictures import AnyPicture
from gramline.core.settings import Settings
from gramline.models.common.spelling import Spelling
from gramline.models.metrics import Metric
from gramline.models.ngram import autocomplete
from gramline.models.ngram.autocomplete import Suggestion
from gramline.models.ngram.pictures import language_pictures
from gramline.models.ngram.scores import METRICS, Scored, ScoreOptions, TokenScore
from gramline.models.ngram.trie import MOST_ORDER
from gramline.models.roles import Role
from gramline.models.text.sentences import (
    BOS,
    EOS,
    ESCAPED,
    FIRST_WORD,
    MARKS,
    UNK,
    Sentences,
    frame,
)
from gramline.models.text.tokenizer import TextModel, TextParams
from gramline.models.text.tokens import Tokens
from gramline.models.text.vocabulary import Vocabulary

__all__ = ["METRICS", "Context", "LanguageModel"]

T = TypeVar("T", bound=TextParams)
Context = tuple[int, ...]
"""The ids of the last words that matter. Hypotheses with equal contexts can be merged."""

_UNESCAPED = dict(zip(ESCAPED, MARKS[1:], strict=True))


class LanguageModel(TextModel[T]):
    """A distribution over the next word, for any context. Any such model can join a mixture."""

    roles = (Role("text"),)
    options_type: ClassVar[type[Settings]] = ScoreOptions
    metrics: ClassVar[tuple[Metric, ...]] = METRICS
    main_output = "perplexity"
    widest_beam: ClassVar[int] = 128  # For phrases. Each entry costs a call of `best_next`.

    @abstractmethod
    def score_ids(self, ids: Int32Array, lines: Int64Array) -> tuple[Float64Array, ByteArray]:
        """Each id's log10 probability after those before it in its line, and the n-gram length."""

    @property
    def order(self) -> int:
        """A word's probability depends on fewer than this many words before it."""
        return MOST_ORDER

    @cached_property
    def vocabulary(self) -> Vocabulary:
        """The marks, and then the words in byte order."""
        return Vocabulary.from_arrays(self.state.arrays)

    def apply(self, batch: pa.RecordBatch, options: Any) -> Mapping[str, pa.Array | Array]:
        tokens = self.tokenizer(batch.column("text"))
        scored = self.scored(tokens, options.bos, options.eos, options.context)
        return scored.columns() | (scored.explanation() if options.explain else {})

    def evaluate(self, batch: pa.RecordBatch) -> Arrays:
        texts = batch.column("text")
        return self.scored(self.tokenizer(texts)).statistics(texts, self.spelling)

    def pictures(self, sample: pa.RecordBatch) -> list[AnyPicture]:
        return language_pictures(self, sample.column("text"))

    # One text at a time.

    def score(self, text: str, bos: bool = True, eos: bool = True, context: str = "") -> float:
        """The log10 probability of `text`, after `context`."""
        scored = self.scored(self._tokens(text), bos, eos, context)
        if not len(scored.log_probs):
            return self.advance(self.begin(context, bos), MARKS[EOS])[0] if eos else 0.0
        return float(scored.log_probs.sum())

    def perplexity(self, text: str) -> float:
        scores = [own.log10_prob for own in self.token_scores(text)]
        return float(10 ** -np.mean(scores))

    def token_scores(
        self, text: str, bos: bool = True, eos: bool = True, context: str = ""
    ) -> list[TokenScore]:
        """Each token's log10 probability and n-gram length, and whether it is unknown."""
        tokens, sentences, log_probs, lengths = self.scored(self._tokens(text), bos, eos, context)
        if eos and not len(lengths):
            log_prob, length = self._score_after(self.begin(context, bos), EOS)
            return [TokenScore(MARKS[EOS], log_prob, length, False)]
        names = [*tokens.strings().to_pylist(), MARKS[EOS]]
        columns = sentences.sources, log_probs, lengths, sentences.ids == UNK
        rows = zip(*(column.tolist() for column in columns), strict=True)
        return [
            TokenScore(names[token], p, length, oov) for token, p, length, oov in rows if length
        ]

    def begin(self, context: str = "", bos: bool = True) -> Context:
        """The state for `advance` at the start of a sentence, or after `context`."""
        return self._shortened(tuple(self.history(context, bos)[0].tolist()), self.order)

    def advance(self, state: Context, word: str) -> tuple[float, Context]:
        """The log10 probability of one token, which may be `</s>`, and the state after it."""
        if state and not 0 <= min(state) <= max(state) < len(self.vocabulary):
            raise InputError(f"{state} is not a state of this model. Start from begin().")
        own = self._id_of(word)
        log_prob, length = self._score_after(state, own)
        return log_prob, self._shortened((*state, own), length)

    def knows(self, word: str) -> bool:
        return self._id_of(word) != UNK

    def complete(
        self, text: str, k: int = 5, words: int = 1, partial: bool | None = None
    ) -> list[Suggestion]:
        """The `k` likeliest ways to go on for `words` words.

        With `partial`, the last word is part-typed, and the suggestions start with its letters. By
        default it is, unless a space follows or it is already its own likeliest completion.
        """
        return autocomplete.complete(self, text, k, words, partial)

    def sample(
        self,
        text: str = "",
        count: int = 1,
        seed: int = 0,
        most_words: int = 50,
        temperature: float = 1.0,
    ) -> list[str]:
        """`count` random continuations of `text`, each up to the end of its sentence."""
        drawn = autocomplete.sample(self, text, seed, most_words, temperature)
        return list(islice(drawn, max(count, 0)))

    # In terms of ids.

    def word_ids(self, words: pa.Array) -> Int32Array:
        return np.maximum(self.vocabulary.find(Tokens.whole(words)), UNK)

    def encode(self, texts: pa.Array) -> Sentences:
        return self._frame(self.tokenizer(texts))

    def decode(self, ids: Sequence[int]) -> str:
        data, offsets = self.spelt
        words = (data[offsets[i] : offsets[i + 1]].tobytes().decode() for i in ids)
        return self.tokenizer.join([_UNESCAPED.get(word, word) for word in words])

    def history(self, text: str, bos: bool = True) -> tuple[Int32Array, bytes]:
        """The last ids of the unfinished last line of `text`, and that line's last token."""
        tokens = self._tokens(text.rpartition("\n")[2] if isinstance(text, str) else text)
        ids, _, _, sources = self._frame(tokens)
        if not len(ids):
            return np.array([BOS] * bos, np.int32), b""
        start, stop = tokens.spans[sources[-2]]
        return ids[(not bos) : -1][-self.order :], tokens.data[start:stop].tobytes()

    def scored(
        self, tokens: Tokens, bos: bool = True, eos: bool = True, context: str = ""
    ) -> Scored:
        sentences = self._frame(tokens)
        ids, lines, rows, _ = sentences
        if context:
            # The context goes between the first mark of each row and its words, and is taken out.
            history = self.history(context, bos=False)[0]
            places = np.repeat(lines[np.unique(rows[:-1][rows[:-1] < rows[-1]])] + 1, len(history))
            ids = np.insert(ids, places, np.resize(history, len(places)))
            lines = lines + np.searchsorted(places, lines)
        log_probs, lengths = self.score_ids(
            ids, lines if bos else np.union1d(lines, lines[:-1] + 1)
        )
        if context:
            inserted = places + np.arange(len(places))
            log_probs, lengths = np.delete(log_probs, inserted), np.delete(lengths, inserted)
        for marks in (sentences.lines[:-1], *(() if eos else (sentences.lines[1:] - 1,))):
            log_probs[marks] = lengths[marks] = 0
        return Scored(tokens, sentences, log_probs, lengths)

    def next_log_probs(self, history: Int32Array) -> Float64Array:
        """The log10 probability of every id after `history`."""
        size, n = len(self.vocabulary), len(history) + 1
        ngrams = np.empty((size, n), np.int32)
        ngrams[:, :-1], ngrams[:, -1] = history, np.arange(size)
        return self.score_ids(ngrams.ravel(), np.arange(size + 1) * n)[0][n - 1 :: n]

    def best_next(
        self, history: Int32Array, allowed: range, k: int, floor: float = -np.inf
    ) -> tuple[Array, Float64Array]:
        """The `k` likeliest `allowed` ids that score above `floor`, and their scores."""
        scores = self.next_log_probs(history)[allowed.start : allowed.stop]
        best = np.flatnonzero(scores > floor)
        if len(best) > k:
            best = best[np.argpartition(-scores[best], k)[:k]]
        best = best[np.lexsort((best, -scores[best]))]
        return allowed.start + best, scores[best]

    @cached_property
    def spelling(self) -> Spelling:
        return Spelling(self.vocabulary.words[FIRST_WORD:])

    @cached_property
    def spelt(self) -> tuple[ByteArray, Int64Array]:
        """The bytes of the words, and where each starts."""
        return string_bytes(self.vocabulary.words)

    def _tokens(self, text: str) -> Tokens:
        if not isinstance(text, str):
            raise InputError(f"Expected one string, not {type(text).__name__}. apply takes many.")
        return self.tokenizer(pa.array([text], pa.string()))

    def _frame(self, tokens: Tokens) -> Sentences:
        return frame(tokens, self.vocabulary.find(tokens), self._escaped)

    @cached_property
    def _escaped(self) -> tuple[int, int]:
        start, end = self.word_ids(pa.array(ESCAPED)).tolist()
        return start, end

    @cached_property
    def _id_of(self) -> Callable[[str], int]:
        tokenizer, vocabulary = self.tokenizer, self.vocabulary

        @lru_cache(1 << 16)
        def id_of(word: str) -> int:
            token = Tokens.whole(tokenizer.normalize(pa.array([word], pa.string())))
            return max(int(vocabulary.find(token)[0]), UNK)

        return id_of

    def _score_after(self, state: Context, word: int) -> tuple[float, int]:
        ids = np.array((*state, word), np.int32)
        log_probs, lengths = self.score_ids(ids, np.array((0, len(ids))))
        return float(log_probs[-1]), int(lengths[-1])

    def _shortened(self, ids: Context, length: int) -> Context:
        return ids[max(len(ids) - min(length, self.order - 1), 0) :]
