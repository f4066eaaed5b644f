"""Suggestions and sampled text, from any language model."""

import heapq
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import Arrays, Int32Array, string_bytes
from gramline.core.errors import InputError
from gramline.models.metrics import Metric
from gramline.models.ngram.completion import narrow, type_words
from gramline.models.text.sentences import BOS, EOS, FIRST_WORD, UNK

if TYPE_CHECKING:
    from gramline.models.ngram.language import LanguageModel
    from gramline.models.ngram.model import Ngram

MOST_SUGGESTIONS = 1000
MOST_WORDS = 20

COMPLETION_METRICS = (
    Metric(
        "top_1_accuracy",
        "How often the first suggestion is the next word.",
        True,
        ("top_1", "words"),
    ),
    Metric(
        "top_k_accuracy",
        "How often the next word is among the suggestions.",
        True,
        ("top_k", "words"),
    ),
    Metric(
        "keystrokes_saved",
        "The share of keystrokes that a typist saves, who takes a word and its space with one "
        "key as soon as it is suggested.",
        True,
        ("keys_saved", "keys"),
    ),
)


class Suggestion(NamedTuple):
    text: str
    probability: float  # Of these words after the words before them.
    partial: bool  # Whether the text takes the place of a part-typed last word.


_Phrase = tuple[float, tuple[int, ...]]


def complete(
    model: "LanguageModel[Any]", text: str, k: int, words: int, partial: bool | None
) -> list[Suggestion]:
    if not (1 <= k <= MOST_SUGGESTIONS and 1 <= words <= MOST_WORDS):
        raise InputError(
            f"Asked for {k} suggestions of {words} words. There can be from 1 to "
            f"{MOST_SUGGESTIONS}, of 1 to {MOST_WORDS} words."
        )
    history, last = model.history(text)
    firsts = range(FIRST_WORD, len(model.vocabulary))
    if not last or text[-1].isspace() or partial is False or not model.tokenizer.gives_words:
        partial = False
    else:
        starting = _starting_with(model, last)
        if partial is None:
            likeliest = model.best_next(history[:-1], starting, 1)[0]
            partial = len(likeliest) > 0 and bool(likeliest[0] != history[-1])
        if partial:
            history, firsts = history[:-1], starting
    return [
        Suggestion(model.decode(ids), 10**log_prob, partial)
        for log_prob, ids in _phrases(model, history, firsts, k, words)
    ]


def _starting_with(model: "LanguageModel[Any]", prefix: bytes) -> range:
    data, offsets = model.spelt
    low, high = FIRST_WORD, len(offsets) - 1
    for depth, byte in enumerate(prefix):
        low, high = narrow(data, offsets, low, high, depth, byte)
    return range(low, high)


def _phrases(
    model: "LanguageModel[Any]", history: Int32Array, firsts: range, k: int, words: int
) -> list[_Phrase]:
    """A beam search that widens until no dropped beginning could beat the kth phrase."""
    width, floor = k, -np.inf
    while True:
        beam: list[_Phrase] = [(0.0, ())]
        dropped = -np.inf
        for length in range(1, words + 1):
            allowed = firsts if length == 1 else range(FIRST_WORD, len(model.vocabulary))
            beam = _extend(model, history, beam, allowed, width if length < words else k, floor)
            if length < words and len(beam) == width:
                dropped = max(dropped, beam[-1][0])
        if len(beam) == k:
            floor = beam[-1][0] - 1e-9
        if dropped <= floor + 1e-9 or width >= model.widest_beam:
            return beam
        width = min(8 * width, model.widest_beam)


def _extend(
    model: "LanguageModel[Any]",
    history: Int32Array,
    beam: list[_Phrase],
    allowed: range,
    width: int,
    floor: float,
) -> list[_Phrase]:
    best: list[_Phrase] = []
    for log_prob, phrase in beam:
        least = best[0][0] if len(best) == width else floor
        context = np.array([*history, *phrase], np.int32)
        ids, scores = model.best_next(context, allowed, width, least - log_prob)
        for word, score in zip(ids.tolist(), scores.tolist(), strict=True):
            push = heapq.heappushpop if len(best) == width else heapq.heappush
            push(best, (log_prob + score, (*phrase, word)))
    return sorted(best, key=lambda own: (-own[0], own[1]))


def sample(
    model: "LanguageModel[Any]", text: str, seed: int, most_words: int, temperature: float
) -> Iterator[str]:
    """Endless continuations of `text`, each up to the end of its sentence."""
    if not temperature > 0 or seed < 0:
        raise InputError(
            f"temperature is {temperature} and seed is {seed}, but the first must be above 0 and "
            "the second 0 or more."
        )
    random, (history, _) = np.random.default_rng(seed), model.history(text)
    while True:
        ids: list[int] = []
        while len(ids) < most_words:
            log_probs = model.next_log_probs(np.array([*history, *ids[-model.order :]], np.int32))
            log_probs[[UNK, BOS]] = -np.inf
            cumulative = np.cumsum(np.exp((log_probs - log_probs.max()) * np.log(10) / temperature))
            word = int(np.searchsorted(cumulative, random.random() * cumulative[-1], "right"))
            if word == EOS:
                break
            ids.append(word)
        yield model.decode(ids)


def typing_statistics(model: "Ngram", texts: pa.Array, k: int) -> Arrays:
    """Each row's statistics for COMPLETION_METRICS."""
    tokens = model.tokenizer(texts)
    scored = model.scored(tokens)
    ids, lines, _, sources = scored.sentences
    ranks, typed = np.full(len(ids), k), np.zeros(len(ids), np.int64)
    tables = model.plain_trie, model.ceilings, *string_bytes(model.vocabulary.words)
    type_words(*tables, ids, lines, scored.log_probs, k, ranks, typed)
    letters = np.append(pc.utf8_length(tokens.strings()), 0)[sources]
    return {
        "top_1": scored.by_row(ranks == 0),
        "top_k": scored.by_row(ranks < k),
        "words": scored.by_row(sources >= 0),
        "keys_saved": scored.by_row((letters - typed) * (ids >= FIRST_WORD)),
        "keys": scored.by_row(letters + (sources >= 0)),
    }
