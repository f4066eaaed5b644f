"""What every language model offers, given a vocabulary and a way to score ids."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from gramline.core.arrays import (
    Array,
    Arrays,
    ByteArray,
    Float64Array,
    Int32Array,
    Int64Array,
    offsets_of,
    string_bytes,
)
from gramline.core.errors import InputError
from gramline.core.pictures import AnyPicture
from gramline.core.progress import quantity
from gramline.core.settings import Settings
from gramline.models.common.language.autocomplete import PhraseSearch, words_with_prefix
from gramline.models.common.language.pictures import language_pictures
from gramline.models.common.language.scores import METRICS, Scored, ScoreOptions, TokenScore
from gramline.models.common.language.scoring import score_last
from gramline.models.common.language.trie import MOST_ORDER
from gramline.models.common.spelling import Spelling
from gramline.models.contract import Uses
from gramline.models.metrics import Metric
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

MOST_SUGGESTIONS = 1000
MOST_SUGGESTED_WORDS = 20

T = TypeVar("T", bound=TextParams)
Context = tuple[int, ...]
"""The ids of the last words that matter. Hypotheses with equal contexts can be merged."""

_UNESCAPED = dict(zip(ESCAPED, MARKS[1:], strict=True))


class Suggestion(NamedTuple):
    text: str
    probability: float  # Of these words after the words before them.
    partial: bool  # Whether the text takes the place of a part-typed last word.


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

    @property
    def has_automaton(self) -> bool:
        """Whether a search can step through `automaton`. If not, it calls `score_pairs`.

        Only an `Ngram` has one, and not even that if it is one of KenLM's probing files.
        """
        return False

    @cached_property
    def ends_sentences(self) -> bool:
        """Whether </s> has a probability. If it has none, the ends of lines are not scored."""
        parts = [part for part in self.state.parts.values() if isinstance(part, LanguageModel)]
        return not parts or any(part.ends_sentences for part in parts)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        """<unk>, the sentence marks, and then the words in byte order."""
        return Vocabulary.from_arrays(self.state.arrays)

    def apply(self, batch: pa.RecordBatch, options: Any) -> Mapping[str, pa.Array | Array]:
        tokens = self.tokenizer(batch.column("text"))
        scored = self.scored(tokens, options.bos, options.eos, options.context)
        return scored.columns() | (scored.explanation() if options.explain else {})

    def apply_to_lines(self, lines: list[Any]) -> pa.Table | None:
        """`apply` for a short list of strings, with the strings, if there is a quicker way."""
        return None

    def evaluate(self, batch: pa.RecordBatch) -> Arrays:
        texts = batch.column("text")
        return self.scored(self.tokenizer(texts)).statistics(texts, self.spelling)

    def pictures(self, sample: pa.RecordBatch) -> list[AnyPicture]:
        texts = sample.column("text")
        scored = self.scored(self.tokenizer(texts))
        return language_pictures(texts, scored, self.sample(count=4, most_words=25))

    # One text at a time.

    def score(self, text: str, bos: bool = True, eos: bool = True, context: str = "") -> float:
        """The log10 probability of `text`, after `context`."""
        scored = self.scored(self._tokens(text), bos, eos, context)
        if not len(scored.log_probs):
            return sum(
                (token.log10_prob for token in self.token_scores(text, bos, eos, context)), 0.0
            )
        return float(scored.log_probs.sum())

    def perplexity(self, text: str) -> float:
        """The perplexity of one text."""
        scores = [token.log10_prob for token in self.token_scores(text)]
        return float(10 ** -np.mean(scores or [0]))

    def token_scores(
        self, text: str, bos: bool = True, eos: bool = True, context: str = ""
    ) -> list[TokenScore]:
        """Each token's log10 probability and n-gram length, and whether it is unknown."""
        tokens, sentences, log_probs, lengths = self.scored(self._tokens(text), bos, eos, context)
        if eos and self.ends_sentences and not len(lengths):
            log_prob, length = self.score_after(self.begin(context, bos), EOS)
            return [TokenScore(MARKS[EOS], log_prob, length, False)]
        names = [*tokens.strings().to_pylist(), MARKS[EOS]]
        columns = sentences.sources, log_probs, lengths, sentences.ids == UNK
        rows = zip(*(column.tolist() for column in columns), strict=True)
        scores = (TokenScore(names[token], *fields) for token, *fields in rows)
        return [score for score in scores if score.length]

    def begin(self, context: str = "", bos: bool = True) -> Context:
        """The state for `advance` at the start of a sentence, or after `context`."""
        return self._as_context(tuple(self.history(context, bos)[0].tolist()), self.order)

    def advance(self, state: Context, word: str) -> tuple[float, Context]:
        """The log10 probability of one token, which may be `</s>`, and the state after it."""
        if state and not 0 <= min(state) <= max(state) < len(self.vocabulary):
            raise InputError(f"{state} is not a state of this model. Start from begin().")
        word_id = self.id_of(word)
        log_prob, length = self.score_after(state, word_id)
        return log_prob, self._as_context((*state, word_id), length)

    def knows(self, word: str) -> bool:
        """Whether the word is in the vocabulary."""
        return self.id_of(word) != UNK

    def complete(
        self, text: str, k: int = 5, words: int = 1, partial: bool | None = None
    ) -> list[Suggestion]:
        """The `k` likeliest ways to go on for `words` words.

        With `partial`, the last word is part-typed, and the suggestions start with its letters. By
        default it is, unless a space follows or it is already its own likeliest completion.
        """
        if not (1 <= k <= MOST_SUGGESTIONS and 1 <= words <= MOST_SUGGESTED_WORDS):
            raise InputError(
                f"Asked for {quantity(k, 'suggestion')} of {quantity(words, 'word')}. "
                f"There can be from 1 to {MOST_SUGGESTIONS}, of 1 to {MOST_SUGGESTED_WORDS} words."
            )
        history, last_token = self.history(text)
        choices = [range(FIRST_WORD, len(self.vocabulary))] * words
        if not last_token or text[-1].isspace() or not self.tokenizer.gives_words:
            partial = False
        if partial is not False:
            completions = words_with_prefix(*self.word_bytes, last_token)
            if partial is None:
                likeliest, _ = self.best_next(history[:-1], completions, 1)
                partial = len(likeliest) > 0 and bool(likeliest[0] != history[-1])
            if partial:
                history, choices[0] = history[:-1], completions
        phrases = PhraseSearch(self.best_next, history, self.widest_beam).best(choices, k)
        return [Suggestion(self.decode(ids), 10**log_prob, partial) for log_prob, ids in phrases]

    def sample(
        self,
        text: str = "",
        count: int = 1,
        seed: int = 0,
        most_words: int = 50,
        temperature: float = 1.0,
    ) -> list[str]:
        """`count` random continuations of `text`, each up to the end of its sentence."""
        if not temperature > 0 or seed < 0:
            raise InputError(
                f"temperature is {temperature} and seed is {seed}, but the first must be above 0 "
                "and the second 0 or more."
            )
        random = np.random.default_rng(seed)
        history, _ = self.history(text)

        def draw_sentence() -> str:
            ids: list[int] = []
            while len(ids) < most_words:
                log_probs = self.next_log_probs(np.array([*history, *ids[-self.order :]], np.int32))
                log_probs[[UNK, BOS]] = -np.inf
                weights = np.exp((log_probs - log_probs.max()) * np.log(10) / temperature)
                cumulative = np.cumsum(weights)
                word = int(np.searchsorted(cumulative, random.random() * cumulative[-1], "right"))
                if word == EOS:
                    break
                ids.append(word)
            return self.decode(ids)

        return [draw_sentence() for _ in range(count)]

    # In terms of ids.

    def word_ids(self, words: pa.Array) -> Int32Array:
        """Each word's id. An unknown word gets that of `<unk>`."""
        return self.token_ids(Tokens.whole(words))

    def token_ids(self, tokens: Tokens) -> Int32Array:
        """The same for each of the tokeniser's tokens."""
        return np.maximum(self.vocabulary.find(tokens), UNK)

    def encode(self, texts: pa.Array) -> Sentences:
        """The texts as sentences of word ids."""
        return self._frame(self.tokenizer(texts))

    def decode(self, ids: Sequence[int]) -> str:
        """The text that some word ids spell."""
        data, offsets = self.word_bytes
        words = (data[offsets[i] : offsets[i + 1]].tobytes().decode(errors="replace") for i in ids)
        return self.tokenizer.join([_UNESCAPED.get(word, word) for word in words])

    def history(self, text: str, bos: bool = True) -> tuple[Int32Array, bytes]:
        """The last ids of the unfinished last line of `text`, and that line's last token."""
        tokens = self._tokens(text.rpartition("\n")[2] if isinstance(text, str) else text)
        ids, _, _, sources = self._frame(tokens)
        if not len(ids):
            return np.array([BOS] if bos else [], np.int32), b""
        start, stop = tokens.spans[sources[-2]]
        ids = ids[:-1] if bos else ids[1:-1]
        return ids[-self.order :], tokens.data[start:stop].tobytes()

    def scored(
        self, tokens: Tokens, bos: bool = True, eos: bool = True, context: str = ""
    ) -> Scored:
        """The log10 probability of each token. Each row follows `context`, if one is given."""
        sentences = self._frame(tokens)
        ids, lines, rows, _ = sentences
        if context:
            # The context goes after the first <s> of each row, and its scores are taken out below.
            history = self.history(context, bos=False)[0]
            first_lines = np.unique(rows[rows < rows[-1]])
            places = np.repeat(lines[first_lines] + 1, len(history))
            ids = np.insert(ids, places, np.resize(history, len(places)))
            lines = lines + np.searchsorted(places, lines)
        if not bos:
            lines = np.union1d(lines, lines[:-1] + 1)  # Each <s> becomes a line by itself.
        log_probs, lengths = self.score_ids(ids, lines)
        if context:
            inserted = places + np.arange(len(places))
            log_probs, lengths = np.delete(log_probs, inserted), np.delete(lengths, inserted)
        starts, ends = sentences.lines[:-1], sentences.lines[1:] - 1
        unscored = starts if eos and self.ends_sentences else np.concatenate([starts, ends])
        log_probs[unscored] = lengths[unscored] = 0
        return Scored(tokens, sentences, log_probs, lengths)

    def score_pairs(self, contexts: Int32Array, words: Int32Array) -> Float64Array:
        """The log10 probability of each word after its row of `contexts`, in one call.

        A row has the oldest id first. A shorter context is padded on the left with -1.
        """
        ngrams = np.column_stack([contexts, words]).astype(np.int32, copy=False)
        is_word = ngrams >= 0
        lines = offsets_of(is_word.sum(axis=1))
        return self.score_ids(ngrams[is_word], lines)[0][lines[1:] - 1]

    def next_log_probs(self, history: Int32Array) -> Float64Array:
        """The log10 probability of every id after `history`."""
        ngrams = np.empty((len(self.vocabulary), len(history) + 1), np.int32)
        ngrams[:, :-1], ngrams[:, -1] = history, np.arange(len(ngrams))
        return score_last(self.score_ids, ngrams)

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
        """A model of the bytes of its words, which scores the spelling of an unknown word."""
        return Spelling(self.vocabulary.words[FIRST_WORD:])

    @cached_property
    def word_bytes(self) -> tuple[ByteArray, Int64Array]:
        """The bytes of the words, and where each starts."""
        return string_bytes(self.vocabulary.words)

    def _tokens(self, text: str) -> Tokens:
        if not isinstance(text, str):
            raise InputError(f"Expected one string, not {type(text).__name__}. apply takes many.")
        return self.tokenizer(pa.array([text], pa.string()))

    def _frame(self, tokens: Tokens) -> Sentences:
        return frame(tokens, self.vocabulary.find(tokens), self._escaped_ids)

    @cached_property
    def _escaped_ids(self) -> tuple[int, int]:
        start, end = self.word_ids(pa.array(ESCAPED)).tolist()
        return start, end

    @cached_property
    def id_of(self) -> Callable[[str], int]:
        """The id of one token. A sentence mark is itself."""
        tokenizer, vocabulary = self.tokenizer, self.vocabulary

        @lru_cache(1 << 16)
        def id_of(word: str) -> int:
            token = Tokens.whole(tokenizer.normalize(pa.array([word], pa.string())))
            return max(int(vocabulary.find(token)[0]), UNK)

        return id_of

    def score_after(self, state: Context, word: int) -> tuple[float, int]:
        """The log10 probability of a word id after a state, and the matched n-gram's length."""
        ids = np.array((*state, word), np.int32)
        log_probs, lengths = self.score_ids(ids, np.array((0, len(ids))))
        return float(log_probs[-1]), int(lengths[-1])

    def _as_context(self, ids: Context, length: int) -> Context:
        """The last `length` ids, but no more than a context of this model can hold."""
        return ids[max(len(ids) - min(length, self.order - 1), 0) :]


def language_models(uses: Uses) -> dict[str, LanguageModel[Any]]:
    """The same models, checked to be language models."""
    checked = {}
    for name, model in uses.items():
        if not isinstance(model, LanguageModel):
            raise InputError(
                f'The model used as "{name}" is of the kind {model.kind}, not a language model.'
            )
        checked[name] = model
    return checked
