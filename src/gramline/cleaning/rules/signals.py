"""The signals of each rule set. One that does not apply to a row is NaN, and breaks no rule."""

import re
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.cleaning.characters import LAST_POINT, TERMINAL, character_flags
from gramline.cleaning.lines import Lines, hash_strings, repeats
from gramline.cleaning.rules.repeats import LONGEST, LONGEST_TOP, repeated_ngrams
from gramline.cleaning.rules.tokens import LineCounts, Tokens, tokenize
from gramline.core.arrays import Array, BoolArray, Float64Array, Int64Array, offsets_of


class ByLanguage(NamedTuple):
    """A signal that is measured in one way for English, and in another for other languages."""

    english: Float64Array | float
    other: Float64Array | float


Signals = dict[str, Float64Array | ByLanguage]

_CITATION = r"\[\d*\]|\[edit\]|\[citation needed\]"


class CountedLines(NamedTuple):
    lines: Lines
    counts: LineCounts

    def total(self, values: Array | None = None) -> Float64Array:
        return self.lines.per_row(values)

    def filter(self, chosen: BoolArray) -> Self:
        counts = LineCounts(*(column[chosen] for column in self.counts))
        return type(self)(self.lines.filter(chosen), counts)

    def ends_sentence(self) -> BoolArray:
        return np.asarray(character_flags()[self.counts.last.clip(max=LAST_POINT)] & TERMINAL != 0)

    def is_unpunctuated(self) -> BoolArray:
        """Which rows are largely in a script that does not mark the ends of sentences."""
        return 3 * self.total(self.counts.unpunctuated) > self.total(self.counts.word_length)


class Text(NamedTuple):
    """A batch's texts after the one pass."""

    counted: CountedLines
    tokens: Tokens
    token_offsets: Int64Array  # Where each row's tokens start.

    @classmethod
    def of(cls, texts: pa.Array) -> Self:
        lines = Lines.of(texts)
        tokens, counts = tokenize(lines.texts)
        offsets = offsets_of(lines.per_row(counts.tokens).astype(np.int64))
        return cls(CountedLines(lines, counts), tokens, offsets)


def _share(part: Array, whole: Array) -> Float64Array:
    return np.asarray(part / np.maximum(whole, 1), np.float64)


def gopher_repetition(text: Text) -> Signals:
    lines, length = text.counted.lines, text.counted.counts.length
    characters = lines.per_row(length + 1) - 1
    hashes, filled = hash_strings(lines.texts), length > 0
    repeated = filled & repeats(hashes, lines.rows)

    continues = np.append(False, filled[:-1] & (lines.rows[1:] == lines.rows[:-1]))
    starts = np.flatnonzero(~continues[: len(filled)][filled])
    paragraphs = Lines(pa.nulls(len(starts)), lines.rows[filled][starts], lines.row_count)
    repeated_paragraph = repeats(np.add.reduceat(hashes[filled], starts), paragraphs.rows)
    lengths = np.add.reduceat(length[filled] + 1, starts) - 1

    ngrams = repeated_ngrams(text.tokens, text.token_offsets) / np.maximum(characters, 1)[:, None]
    return {
        "repeated_paragraphs": _share(paragraphs.per_row(repeated_paragraph), paragraphs.per_row()),
        "repeated_paragraph_characters": _share(
            paragraphs.per_row(repeated_paragraph * lengths), characters
        ),
        "repeated_lines": _share(lines.per_row(repeated), lines.per_row(filled)),
        "repeated_line_characters": _share(lines.per_row(repeated * length), characters),
        **{f"top_{n}gram": ngrams[:, n] for n in range(2, LONGEST_TOP + 1)},
        **{f"repeated_{n}grams": ngrams[:, n] for n in range(LONGEST_TOP + 1, LONGEST + 1)},
    }


def gopher_quality(text: Text, english_stop_words: Float64Array) -> Signals:
    counts, total = text.counted.counts, text.counted.total
    tokens, words, lines = total(counts.tokens), total(counts.words), total()
    word_length = _share(total(counts.word_length), words)
    letters = total(counts.letter_tokens)
    return {
        "words": words,
        "word_length": ByLanguage(word_length, np.nan),
        "other_word_length": ByLanguage(np.nan, word_length),
        "hash_signs": _share(total(counts.hash_signs), tokens),
        "ellipses": _share(total(counts.ellipses), tokens),
        "bullet_lines": _share(total(np.isin(counts.first, [ord("•"), ord("-")])), lines),
        "ellipsis_lines": _share(total(counts.trails_off), lines),
        # A language with longer words has more punctuation for each, so there it is left out.
        "letter_words": ByLanguage(_share(letters, tokens), _share(letters, words)),
        "stop_words": ByLanguage(english_stop_words, np.nan),
    }


def count_stop_words(text: Text, listed: tuple[str, ...]) -> tuple[Float64Array, Float64Array]:
    """How many of the listed words each row has, and what share of its tokens they are."""
    different, uses = np.zeros((2, len(text.token_offsets) - 1))
    for word in np.unique(tokenize(pa.array(listed, pa.string()))[0].hashes):
        places = np.flatnonzero(text.tokens.hashes == word)
        counts = np.diff(np.searchsorted(places, text.token_offsets))
        different += counts > 0
        uses += counts
    return different, _share(uses, np.diff(text.token_offsets))


def c4(counted: CountedLines, settings: Any) -> tuple[Signals, CountedLines]:
    """The signals, and the lines that stay, trimmed and without their citation marks."""
    counts, texts = counted.counts, pc.utf8_trim_whitespace(counted.lines.texts)
    staying = counts.chunks >= settings.min_line_words
    staying &= counts.longest_chunk <= settings.longest_word
    unwanted = "|".join(map(re.escape, settings.line_phrases)) or "$^."
    # One search of all lines finds the few that any of the later searches could match.
    suspect = pc.match_substring_regex(texts, rf"(?i)[\[{{]|lorem ipsum|javascript|{unwanted}")
    suspects, suspect_texts = np.flatnonzero(suspect), texts.filter(suspect)
    counts = counts._replace(length=counts.trimmed_length)
    if settings.citations:
        suspect_texts = pc.replace_substring_regex(suspect_texts, _CITATION, "")
        texts = pc.replace_with_mask(texts, suspect, suspect_texts)
        counts = LineCounts(*map(np.copy, counts))
        for column, recounted in zip(counts, tokenize(suspect_texts)[1], strict=True):
            column[suspects] = recounted
    counted = CountedLines(counted.lines._replace(texts=texts), counts)

    def with_phrase(pattern: str) -> BoolArray:
        found = np.zeros(len(texts), np.bool_)
        found[suspects] = pc.match_substring_regex(suspect_texts, f"(?i){pattern}")
        return found

    if settings.unpunctuated:
        closed = counted.ends_sentence() | np.isin(counts.last, list(map(ord, "\"'”’»」")))
        closed &= counts.trails_off == 0
        staying &= closed | counted.is_unpunctuated()[counted.lines.rows]
    lorem_ipsum = counted.total(staying & with_phrase("lorem ipsum"))
    if settings.javascript:
        staying &= ~with_phrase("javascript")
    curly_brackets = counted.total(staying & with_phrase(r"\{"))
    rest = counted.filter(staying & ~with_phrase(unwanted))
    return {
        "lorem_ipsum": lorem_ipsum,
        "curly_brackets": curly_brackets,
        # An Arabic sentence runs for a paragraph, and a Thai one has no mark at its end.
        "sentences": ByLanguage(rest.total(rest.counts.sentences), np.nan),
    }, rest


def fineweb_quality(counted: CountedLines, settings: Any) -> Signals:
    counts, total = counted.counts, counted.total
    filled = counts.tokens > 0
    lines = total(filled)
    punctuated = _share(total(counted.ends_sentence()), lines)
    # Elsewhere a line often ends in a quote or a mark of direction, so any sentence in it counts.
    with_sentence = _share(total(counted.ends_sentence() | (counts.sentences > 1)), lines)
    with_sentence[counted.is_unpunctuated()] = np.nan
    repeated = filled & repeats(hash_strings(counted.lines.texts), counted.lines.rows)
    return {
        "punctuated_lines": ByLanguage(punctuated, with_sentence),
        "short_lines": _share(total(filled & (counts.length <= settings.short_line)), lines),
        "copied_characters": _share(total(repeated * counts.length), total(counts.length)),
        "line_breaks": _share(np.maximum(total() - 1, 0), total(counts.tokens)),
    }
