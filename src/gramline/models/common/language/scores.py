"""Scores of tokens, and the columns and statistics of rows that follow from them."""

from typing import Annotated, NamedTuple

import numpy as np
import pyarrow as pa

from gramline.core.arrays import (
    Array,
    Arrays,
    ByteArray,
    Float64Array,
    Int64Array,
    lists_from,
    offsets_of,
    owners_of,
    string_bytes,
)
from gramline.core.settings import Settings, about
from gramline.models.common.spelling import Spelling
from gramline.models.metrics import Metric
from gramline.models.text.sentences import EOS, MARKS, UNK, Sentences
from gramline.models.text.tokens import Tokens

SURPRISES = 3  # How many of its least likely tokens are shown for a row.


def perplexity(log10_prob: Array, tokens: Array) -> Array:
    return np.asarray(10.0 ** (-log10_prob / tokens))


METRICS = (
    Metric(
        "bits_per_byte",
        "Bits needed for each byte of the text, with unknown words spelt out. It can be compared "
        "across vocabularies.",
        higher_is_better=False,
        statistics=("bits", "bytes"),
    ),
    Metric(
        "perplexity",
        "How many equally likely choices the model faces at each word or end of a sentence.",
        higher_is_better=False,
        statistics=("log10_prob", "tokens"),
        formula=perplexity,
    ),
    Metric(
        "perplexity_known",
        "Perplexity without the unknown words.",
        higher_is_better=False,
        statistics=("log10_prob_known", "tokens_known"),
        formula=perplexity,
    ),
    Metric(
        "oov_rate",
        "The share of tokens that the model does not know.",
        higher_is_better=False,
        statistics=("oov", "tokens"),
    ),
)


class ScoreOptions(Settings, frozen=True, kw_only=True):
    bos: Annotated[bool, about("Start each line from <s>.")] = True
    eos: Annotated[bool, about("Score </s> at the end of each line.")] = True
    context: Annotated[str, about("Text that each row goes on from. It is not scored.")] = ""
    explain: Annotated[
        bool,
        about("Add `surprises`, the costliest tokens, and `explanation`, every token's score."),
    ] = False


class TokenScore(NamedTuple):
    token: str
    log10_prob: float
    length: int  # Of the longest n-gram that matched.
    oov: bool


class Scored(NamedTuple):
    """A score for each id of a batch's sentences."""

    tokens: Tokens
    sentences: Sentences
    log_probs: Float64Array  # 0 for a sentence mark that is not scored.
    lengths: ByteArray  # Of the n-gram that matched, or 0 for a sentence mark that is not scored.

    def by_row(self, values: Array) -> Array:
        """Each row's sum."""
        offsets = self.sentences.row_offsets
        filled = np.flatnonzero(offsets[1:] > offsets[:-1])
        sums = np.zeros(len(offsets) - 1, np.float64 if values.dtype.kind == "f" else np.int64)
        sums[filled] = np.add.reduceat(values, offsets[filled], dtype=sums.dtype)
        return sums

    def columns(self) -> dict[str, pa.Array | Array]:
        log_probs, tokens = self.by_row(self.log_probs), self.token_counts()
        return {
            "log10_prob": pa.array(log_probs, mask=tokens == 0),
            "tokens": tokens,
            "oov": np.bincount(self._unknown()[1], minlength=len(tokens)),
            "perplexity": pa.array(perplexity(log_probs, np.maximum(tokens, 1)), mask=tokens == 0),
        }

    def explanation(self) -> dict[str, pa.Array]:
        counted = np.flatnonzero(self.lengths)
        sources, log_probs = self.sentences.sources[counted], self.log_probs[counted]
        tokens = self.tokens.strings().take(pa.array(sources, mask=sources < 0))
        tokens = tokens.fill_null(MARKS[EOS])
        fields = [tokens, log_probs, self.lengths[counted], self.sentences.ids[counted] == UNK]
        sizes = self.token_counts()
        offsets = offsets_of(sizes)
        rows = owners_of(offsets)
        ranks = np.arange(len(rows)) - offsets[rows]
        costliest = np.lexsort((log_probs, rows))[ranks < SURPRISES]
        scores = pa.StructArray.from_arrays(fields, TokenScore._fields)
        return {
            "surprises": lists_from(tokens.take(costliest), offsets_of(sizes.clip(max=SURPRISES))),
            "explanation": lists_from(scores, offsets),
        }

    def bits(self, spelling: Spelling) -> Float64Array:
        """What it takes to write each row down, with its unknown words spelt out."""
        unknown = np.flatnonzero(self.sentences.ids == UNK)
        spans = self.tokens.spans.take(self.sentences.sources[unknown], axis=0)
        log_probs = self.log_probs.copy()
        log_probs[unknown] += spelling.of_spans(self.tokens.data, spans)
        return np.asarray(-self.by_row(log_probs) * np.log2(10))

    def statistics(self, texts: pa.Array, spelling: Spelling) -> Arrays:
        """Each row's statistics for METRICS."""
        unknown, rows = self._unknown()
        log_probs, tokens = self.by_row(self.log_probs), self.token_counts()
        oov = np.bincount(rows, minlength=len(texts))
        return {
            "bits": self.bits(spelling),
            # The end of a row is predicted too, so it counts as a line break's one byte.
            "bytes": (np.diff(string_bytes(texts)[1]) + 1) * (tokens > 0),
            "log10_prob": log_probs,
            "tokens": tokens,
            "log10_prob_known": log_probs - np.bincount(rows, self.log_probs[unknown], len(oov)),
            "tokens_known": tokens - oov,
            "oov": oov,
        }

    def token_counts(self) -> Int64Array:
        """How many tokens of each row were scored: never <s>, and not always </s>."""
        _, lines, rows, _ = self.sentences
        unscored_ends = self.lengths[lines[1:] - 1] == 0
        return np.diff(offsets_of(np.diff(lines) - 1 - unscored_ends)[rows])

    def _unknown(self) -> tuple[Int64Array, Int64Array]:
        """The places of the unknown words, and their rows."""
        places = np.flatnonzero(self.sentences.ids == UNK)
        return places, np.searchsorted(self.sentences.row_offsets, places, "right") - 1
