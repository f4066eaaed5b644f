"""Between raw text and the decoder's tokens: spacing and the capitals that start sentences.

A target token that touches its neighbour carries GLUE on that side, so the phrases and language
models learn the corpus's spacing. Text that is already tokenised is left as it is.
"""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import Array, BoolArray, Int32Array, lists_from, offsets_of, owners_of
from gramline.models.common.parallel_text import LETTER_OR_DIGIT, Sentences, Text, ends_sentence
from gramline.models.text import pieces
from gramline.models.text.patterns import has
from gramline.models.text.tokenizer import SPACE_MARK, Tokenizer
from gramline.models.text.tokens import Tokens
from gramline.models.translator.abbreviations import continue_abbreviations, with_full_stops

GLUE = "\x1f"  # No token holds it, since it counts as a space.
# Addresses, times and dates stay whole, so that they pass through.
_KEPT_WHOLE = r"://|^[^\pL]*www\.|[\pL\pN]@[\pL\pN]|^[^\pL]*[\pN][^\pL]+[\pN][^\pL]*$"
_UNUSUAL_SPACE = r"[\x1c-\x1f\x85\xa0\x{2000}-\x{200b}\x{202f}\x{3000}]"


class Surface:
    def __init__(self, tokenizer: Tokenizer, joins_abbreviations: bool = True) -> None:
        self._tokenizer = tokenizer
        self._piece_model = tokenizer.state.arrays.get("sentencepiece")
        plain = not tokenizer.state.parts and self._piece_model is None
        self.is_raw = not (plain and tokenizer.params.tokenizer == "whitespace")
        self.keeps_numbers = tokenizer.gives_words and not tokenizer.params.fold_digits
        self._splits_at_punctuation = tokenizer.params.tokenizer == "word"
        self._joins_abbreviations = joins_abbreviations and self._splits_at_punctuation

    def read(self, texts: pa.Array, glued: bool) -> Sentences:
        if not self.is_raw or self._piece_model is not None:
            return Sentences.read(texts, self._tokenizer)
        texts = pc.replace_substring_regex(texts, _UNUSUAL_SPACE, " ")
        if self._joins_abbreviations:
            texts = with_full_stops(texts)
        return Sentences.read(texts, lambda fields: self._tokenize(fields, glued))

    def unglued(self, text: Text) -> Text:
        """Source words as the vocabulary has them, which is without glue."""
        return text._replace(words=pc.utf8_trim(text.words, GLUE if self.is_raw else ""))

    def add_literal(
        self, tokens: list[str], row_start: int, match: re.Match[str], following: list[str]
    ) -> None:
        """Appends the match as one token, which goes on touching the tokens on either side."""
        before = match.string[: match.start()][-1:].strip() if len(tokens) > row_start else ""
        after = match.string[match.end() :][:1].strip() if following else ""
        literal = match[0]
        if self._piece_model is not None:
            literal = literal if before else SPACE_MARK + literal
            if after:
                following[0] = following[0].removeprefix(SPACE_MARK)
        else:
            # As in `_tokenize`, the glue goes on punctuation where there is any.
            if before.isalnum() or before in (";", "}"):
                literal = GLUE + literal
            elif before and before not in ">*":
                tokens[-1] += GLUE
            if after.isalnum():
                literal += GLUE
            elif after:
                following[0] = GLUE + following[0]
        tokens.append(literal)

    def widths(self, words: pa.Array) -> Array:
        """How many characters other than spaces each token comes to in `write`."""
        if self._piece_model is not None:
            # A character that has no piece is spelt in bytes, of which only the first counts.
            words = pc.replace_substring_regex(words, f"{SPACE_MARK}|^<0x[89AB].>$", "")
            words = pc.replace_substring_regex(words, "^<0x..>$", "?")
        return np.asarray(pc.count_substring_regex(words, r"[^\s\v\x1c-\x1f\x85\pZ]"))

    def capitalize(self, words: pa.Array, offsets: Array, allowed: BoolArray) -> pa.Array:
        """Rows of tokens, with a capital for each `allowed` one that starts a sentence."""
        if not self.is_raw or self._piece_model is not None:
            return words
        starts = sentence_starts(words, np.arange(len(words), dtype=np.int32), offsets)
        starts &= allowed & has(words, r"^[\p{Ll}][^\p{Lu}]*$")
        first = words.filter(starts)
        capital = pc.utf8_upper(pc.utf8_slice_codeunits(first, 0, 1))
        raised = pc.binary_join_element_wise(capital, pc.utf8_slice_codeunits(first, 1), "")
        return pc.replace_with_mask(words, starts, raised)

    def write(self, words: pa.Array, offsets: Array) -> pa.Array:
        """The text of each row of tokens."""
        if self._piece_model is not None:
            decode = pieces.processor(self._piece_model).decode_pieces
            texts = pa.array(map(decode, lists_from(words, offsets).to_pylist()), pa.string())
            # A literal is no piece of the model, so its mark is still there.
            return pc.utf8_ltrim(pc.replace_substring(texts, SPACE_MARK, " "), " ")
        texts = pc.binary_join(lists_from(words, offsets), " ")
        return pc.replace_substring_regex(texts, " ?\x1f+ ?", "") if self.is_raw else texts

    def _tokenize(self, fields: pa.Array, glued: bool) -> Tokens:
        tokens = self._tokenizer(fields)
        words, offsets = tokens.strings(), tokens.row_offsets
        field, is_word = owners_of(offsets), has(words, LETTER_OR_DIGIT)
        if self._splits_at_punctuation:
            # In a field that is kept whole, the tokens from its first word to its last become one.
            words_before = offsets_of(is_word)
            inside = words_before[:-1] > words_before[offsets[field]]
            inside &= words_before[:-1] < words_before[offsets[field + 1]]
            inside &= has(fields, _KEPT_WHOLE)[field]
            if self._joins_abbreviations:
                inside |= continue_abbreviations(words, offsets)
            kept = np.flatnonzero(~inside)
            words = pc.binary_join(lists_from(words, np.append(kept, len(words))), "")
            field, is_word, offsets = field[kept], is_word[kept], np.searchsorted(kept, offsets)
        if glued:
            # The glue goes on punctuation where there is any, so that words keep one form.
            touching = field[1:] == field[:-1]
            left, right = np.zeros((2, len(words)), np.bool_)
            right[:-1] = touching & is_word[1:] & ~is_word[:-1]
            left[1:] = touching & ~right[:-1]
            before, after = pc.if_else(left, GLUE, ""), pc.if_else(right, GLUE, "")
            words = pc.binary_join_element_wise(before, words, after, "")
        return Tokens.whole(words)._replace(rows=offsets)


def sentence_starts(words: pa.Array, ids: Int32Array, offsets: Array) -> BoolArray:
    """Whether each token is the first word of its row, or the first after a sentence's end."""
    opening = np.zeros(len(ids) + 1, np.bool_)
    opening[1:] = ends_sentence(words)[ids]
    opening[offsets] = True
    word_tokens = np.flatnonzero(has(words, LETTER_OR_DIGIT)[ids])
    starts = np.zeros(len(ids), np.bool_)
    starts[word_tokens] = np.diff(np.cumsum(opening)[word_tokens], prepend=0) > 0
    return starts


def first_letter_cases(text: Text) -> tuple[BoolArray, BoolArray]:
    """For each row, whether its first word starts with a capital, and with a small letter."""
    words, ids, offsets = text
    word_tokens = np.flatnonzero(has(words, LETTER_OR_DIGIT)[ids])
    firsts = np.append(word_tokens, len(ids))[np.searchsorted(word_tokens, offsets[:-1])]
    first_words = np.where(firsts < offsets[1:], np.append(ids, -1)[firsts], -1)  # -1 for no word.
    upper, lower = has(words, r"^[\p{Lu}]"), has(words, r"^[\p{Ll}]")
    return np.append(upper, False)[first_words], np.append(lower, False)[first_words]
