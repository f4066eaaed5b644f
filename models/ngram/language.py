"""What every language model offers, given a vocabulary and a way to score ids."""

from abc import abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, ClassVar, NamedTuple, TypeVar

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
from gramline.core.pictures import AnyPicture
from gramline.core.settings import Settings, about
from gramline.models.metrics import Metric
from gramline.models.ngram.spelling import Spelling
from gramline.models.roles import Role
from gramline.models.text.sentences import BOS, ESCAPED, FIRST_WORD, UNK, Sentences, frame
from gramline.models.text.tokenizer import TextModel, TextParams
from gramline.models.text.tokens import Tokens
from gramline.models.text.vocabulary import Vocabulary

T = TypeVar("T", bound=TextParams)


def perplexity(log10_prob: Array, tokens: Array) -> Array:
    return np.asarray(10.0 ** (-log10_prob / tokens))


METRICS = (
    Metric(
        "bits_per_byte",
        "Bits needed for each byte of the text, with unknown words spelt out. It can be compared "
        "across vocabularies.",
        False,
        ("bits", "bytes"),
    ),
    Metric(
        "perplexity",
        "How many equally likely choices the model faces at each word or end of a sentence.",
        False,
        ("log10_prob", "tokens"),
        perplexity,
    ),
    Metric(
        "perplexity_known",
        "Perplexity without the unknown words.",
        False,
        ("log10_prob_known", "tokens_known"),
        perplexity,
    ),
    Metric(
        "oov_rate", "The share of tokens that the model does not know.", False, ("oov", "tokens")
    ),
)


class ScoreOptions(Settings, frozen=True, kw_only=True):
    bos: Annotated[bool, about("Start each line from <s>.")] = True
    eos: Annotated[bool, about("Score </s> at the end of each line.")] = True
    context: Annotated[str, about("Text that each row goes on from. It is not scored.")] = ""
    explain: Annotated[
        bool,
        about("Add `explanation`: every token's score, and `surprises`: the costliest tokens."),
    ] = False


class Scored(NamedTuple):
    """One entry for each id of a batch's sentences."""

    sentences: Sentences
    log_probs: Float64Array  # 0 where not counted.
    lengths: ByteArray  # Of the n-gram that matched; 0 where not counted.

    def by_row(self, values: Array) -> Array:
        """Each row's sum."""
        offsets = self.sentences.row_offsets
        filled = np.flatnonzero(offsets[1:] > offsets[:-1])
        sums = np.zeros(len(offsets) - 1, np.float64 if values.dtype.kind == "f" else np.int64)
        sums[filled] = np.add.reduceat(values, offsets[filled], dtype=sums.dtype)
        return sums


class LanguageModel(TextModel[T]):
    """A distribution over the next word, for any context. Any such model can join a mixture."""

    roles = (Role("text"),)
    options_type: ClassVar[type[Settings]] = ScoreOptions
    metrics: ClassVar[tuple[Metric, ...]] = METRICS
    main_output = "perplexity"

    @abstractmethod
    def score_ids(self, ids: Int32Array, lines: Int64Array) -> tuple[Float64Array, ByteArray]:
        """Each id's log10 probability after those before it in its line, and the n-gram length."""

    @cached_property
    def vocabulary(self) -> Vocabulary:
        """The marks, and then the words in byte order."""
        return Vocabulary.from_arrays(self.state.arrays)

    @cached_property
    def spelling(self) -> Spelling:
        return Spelling(self.vocabulary.words[FIRST_WORD:])

    def word_ids(self, words: pa.Array) -> Int32Array:
        return np.maximum(self.vocabulary.find(Tokens.whole(words)), UNK)

    def encode(self, texts: pa.Array) -> Sentences:
        return self._frame(self.tokenizer(texts))

    def _frame(self, tokens: Tokens) -> Sentences:
        return frame(tokens, self.vocabulary.find(tokens), self._escaped)

    @cached_property
    def _escaped(self) -> tuple[int, int]:
        start, end = self.word_ids(pa.array(ESCAPED)).tolist()
        return start, end

    def _score(self, tokens: Tokens, options: ScoreOptions) -> Scored:
        sentences = self._frame(tokens)
        log_probs, lengths = self.score_ids(sentences.ids, sentences.lines)
        log_probs[sentences.lines[:-1]] = lengths[sentences.lines[:-1]] = 0
        return Scored(sentences, log_probs, lengths)

    def apply(self, batch: pa.RecordBatch, options: Any) -> Mapping[str, pa.Array | Array]:
        scored = self._score(self.tokenizer(batch.column("text")), options)
        log_probs, tokens = scored.by_row(scored.log_probs), scored.by_row(scored.lengths > 0)
        return {
            "log10_prob": pa.array(log_probs, mask=tokens == 0),
            "tokens": tokens,
            "oov": scored.by_row(scored.sentences.ids == UNK),
            "perplexity": pa.array(perplexity(log_probs, np.maximum(tokens, 1)), mask=tokens == 0),
        }

    def evaluate(self, batch: pa.RecordBatch) -> Arrays:
        texts = batch.column("text")
        tokens = self.tokenizer(texts)
        scored = self._score(tokens, ScoreOptions())
        sentences = scored.sentences
        unknown = np.flatnonzero(sentences.ids == UNK)
        owners = np.searchsorted(sentences.row_offsets, unknown, "right") - 1
        spelt = self.spelling.of_spans(tokens.data, tokens.spans[sentences.sources[unknown]])
        log_probs, counted = scored.by_row(scored.log_probs), scored.by_row(scored.lengths > 0)
        oov = np.bincount(owners, minlength=len(texts))
        return {
            "bits": -(log_probs + np.bincount(owners, spelt, len(texts))) * np.log2(10),
            # The end of a row is predicted too, so it counts as a line break's one byte.
            "bytes": (np.diff(string_bytes(texts)[1]) + 1) * (counted > 0),
            "log10_prob": log_probs,
            "tokens": counted,
            "log10_prob_known": log_probs
            - np.bincount(owners, scored.log_probs[unknown], len(oov)),
            "tokens_known": counted - oov,
            "oov": oov,
        }
