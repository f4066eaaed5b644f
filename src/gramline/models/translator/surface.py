"""Between raw text and the decoder's tokens: spacing and the capitals that start sentences.

A target token that touches its neighbour carries a mark on that side, so the phrases and language
models learn each corpus's own spacing. Text that is already tokenised is left as it is.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import (
    BoolArray,
    Int32Array,
    Int64Array,
    lists_from,
    offsets_of,
    owners_of,
)
from gramline.models.aligner.sentences import WORDY, Sentences
from gramline.models.text import pieces
from gramline.models.text.patterns import has
from gramline.models.text.tokenizer import Tokenizer
from gramline.models.text.tokens import Tokens
from gramline.models.text.vocabulary import UNKNOWN, Vocabulary

GLUE = "\x1f"  # No token holds it, since it counts as a space.
_TERMINATOR = r"^\x1f?[.!?…。！？]\x1f?$"
# Addresses, times and dates stay whole, so that they pass through.
_WHOLE = r"://|^[^\pL]*www\.|[\pL\pN]@[\pL\pN]|^[^\pL]*[\pN][^\pL]+[\pN][^\pL]*$"


class Surface:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._piece_model = tokenizer.state.arrays.get("sentencepiece")
        plain = not tokenizer.state.parts and self._piece_model is None
        self.is_raw = not (plain and tokenizer.params.tokenizer == "whitespace")

    def read(self, texts: pa.Array, glued: bool) -> Sentences:
        if not self.is_raw or self._piece_model is not None:
            return Sentences.read(texts, self._tokenizer)
        texts = pc.replace_substring_regex(
            texts, r"[\x1c-\x1f\x85\xa0\x{2000}-\x{200b}\x{202f}\x{3000}]", " "
        )
        return Sentences.read(texts, lambda fields: self._tokenize(fields, glued))

    def unglued(self, sentences: Sentences) -> Sentences:
        """Source words are known without marks. One that is passed through keeps its own."""
        return sentences._replace(words=pc.utf8_trim(sentences.words, GLUE * self.is_raw))

    def known_ids(
        self, sentences: Sentences, vocabulary: Vocabulary, usual: Int32Array
    ) -> Int32Array:
        """Each token's id, or -1. In raw text, one that is unknown is tried in lower case."""
        words, ids, offsets = sentences[:3]
        found = vocabulary.find(Tokens.whole(words))
        if not self.is_raw:
            return found[ids]
        lower = vocabulary.find(Tokens.whole(pc.utf8_lower(words)))
        found = np.where(found == UNKNOWN, lower, found)[ids]
        starts = sentence_starts(words, ids, offsets) & (found != UNKNOWN)
        return np.where(starts, usual[found], found)

    def write(self, words: pa.Array, offsets: Int64Array, capitalized: BoolArray) -> pa.Array:
        """The text of each row of tokens. In those that are `capitalized`, each sentence is."""
        if self._piece_model is not None:
            lists = lists_from(words, offsets).to_pylist()
            return pa.array(
                map(pieces.processor(self._piece_model).decode_pieces, lists), pa.string()
            )
        if self.is_raw:
            starts = sentence_starts(words, np.arange(len(words), dtype=np.int32), offsets)
            starts &= capitalized[owners_of(offsets)] & has(words, r"^[\p{Ll}][^\p{Lu}]*$")
            first = words.filter(starts)
            capital = pc.utf8_upper(pc.utf8_slice_codeunits(first, 0, 1))
            rest = pc.utf8_slice_codeunits(first, 1)
            words = pc.replace_with_mask(
                words, starts, pc.binary_join_element_wise(capital, rest, "")
            )
        texts = pc.binary_join(lists_from(words, offsets), " ")
        return pc.replace_substring_regex(texts, " ?\x1f+ ?", "") if self.is_raw else texts

    def _tokenize(self, fields: pa.Array, glued: bool) -> Tokens:
        tokens = self._tokenizer(fields)
        words, offsets = tokens.strings(), tokens.row_offsets
        field, wordy = owners_of(offsets), has(words, WORDY)
        if self._tokenizer.params.tokenizer == "word":
            # A whole field's tokens from its first wordy one to its last become one.
            before = offsets_of(wordy)
            inside = (before[:-1] > before[offsets[field]]) & (
                before[:-1] < before[offsets[field + 1]]
            )
            kept = np.flatnonzero(~(inside & has(fields, _WHOLE)[field]))
            words = pc.binary_join(lists_from(words, np.append(kept, len(words))), "")
            field, wordy, offsets = field[kept], wordy[kept], np.searchsorted(kept, offsets)
        if glued:
            # The mark goes on punctuation where there is any, so that words keep one form.
            touching = field[1:] == field[:-1]
            left, right = np.zeros((2, len(words)), np.bool_)
            right[:-1] = touching & wordy[1:] & ~wordy[:-1]
            left[1:] = touching & ~right[:-1]
            words = pc.binary_join_element_wise(
                pc.if_else(left, GLUE, ""), words, pc.if_else(right, GLUE, ""), ""
            )
        return Tokens.whole(words)._replace(rows=offsets)


def terminators(words: pa.Array) -> BoolArray:
    return has(words, _TERMINATOR)


def sentence_starts(words: pa.Array, ids: Int32Array, offsets: Int64Array) -> BoolArray:
    """Whether each token is the first word of its row, or the first after a sentence's end."""
    wordy = has(words, WORDY)[ids]
    opening = np.zeros(len(ids) + 1, np.bool_)
    opening[1:] = terminators(words)[ids]
    opening[offsets] = True
    places = np.flatnonzero(wordy)
    starts = np.zeros(len(ids), np.bool_)
    starts[places] = np.diff(np.cumsum(opening)[places], prepend=0) > 0
    return starts


def capitals(sentences: Sentences) -> tuple[BoolArray, BoolArray]:
    """For each row, whether its first word starts with a capital, and with a small letter."""
    words, ids, offsets = sentences[:3]
    places = np.flatnonzero(has(words, WORDY)[ids])
    firsts = np.append(places, len(ids))[np.searchsorted(places, offsets[:-1])]
    first_words = np.where(firsts < offsets[1:], np.append(ids, -1)[firsts], -1)
    upper, lower = (
        np.append(has(words, rf"^[\p{{{case}}}]"), False)[first_words] for case in ("Lu", "Ll")
    )
    return upper, lower
