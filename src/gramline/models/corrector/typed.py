"""A batch of typed text: its words, which of them may change, and how a change is written."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import Array, BoolArray, offsets_of, owners_of, string_bytes
from gramline.models.corrector.letters import first_characters, folded
from gramline.models.text.spans import stretches
from gramline.models.text.tokenizer import Tokenizer
from gramline.models.text.tokens import Tokens, split
from gramline.models.text.vocabulary import Vocabulary

_SPACE = ord(" ")
_LONGEST_TITLE = 3  # In bytes, as in "Mrs".


class TypedText:
    """Arrays have one entry for each token, and `words` has each distinct folded token once."""

    def __init__(self, texts: pa.Array, tokenizer: Tokenizer) -> None:
        self.tokens = tokens = split(texts, "word")
        self.starts, self.stops = tokens.spans.T
        self.line = owners_of(tokens.lines)
        self._forms, distinct = Vocabulary(), Vocabulary()  # Tokens as written, and folded.
        self._form = self._forms.add(tokens)
        forms = self._forms.words
        word_of_form = distinct.add(Tokens.whole(folded(tokenizer.normalize(forms))))
        self.words, self.word = distinct.words, word_of_form[self._form]

        # The bytes from each token to the next, or -1 at the end of a line.
        self._gaps = np.append(self.starts[1:] - self.stops[:-1], -1)[: len(self.starts)]
        self._gaps[tokens.lines[1:] - 1] = -1
        glued, has_next = self._gaps == 0, self._gaps >= 0
        before_space = tokens.data.take(self.stops, mode="clip") == _SPACE
        self.one_space_after = (self._gaps == 1) & before_space

        firsts, rests = first_characters(forms), pc.utf8_slice_codeunits(forms, 1)
        self.capital = self._by_token(pc.utf8_is_upper(firsts))
        has_lowercase = self._by_token(pc.not_equal(forms, pc.utf8_upper(forms)))
        inner_capital = self._by_token(pc.not_equal(rests, pc.utf8_lower(rests)))
        line_in_capitals = (np.bincount(self.line, has_lowercase) == 0)[self.line]
        self.upper = self.capital & ~has_lowercase & (inner_capital | line_in_capitals)
        # A capital says little at the start of a sentence, or where all letters are capitals.
        opening = self._plain_openings(has_lowercase)
        self.name_like = self.capital & (~opening | self.upper) & ~line_in_capitals

        is_word, hyphen = self._by_token(pc.utf8_is_alnum(firsts)), self._is_one_of("-‐‑")
        mixed_case = has_lowercase & inner_capital
        self.protected = self._in_address(glued, is_word) | mixed_case | self._in_backticks()
        self.hyphenated = is_word & (_previous(hyphen & glued) | (glued & _next(hyphen)))
        is_number = self._by_token(pc.utf8_is_digit(pc.utf8_slice_codeunits(forms, -1)))
        self.after_number = _previous(is_number & has_next)

    def _plain_openings(self, has_lowercase: BoolArray) -> BoolArray:
        """The tokens that start a sentence, less those that look like "Ada" in "Dr. Ada Byron"."""
        opening = _previous(self._is_one_of('.!?:…"“‘([*•') | (self._gaps < 0))
        is_short = self.stops - self.starts <= _LONGEST_TITLE
        title_like = self.capital & is_short & (self._gaps == 0)
        after_title = _previous(_previous(title_like) & self._is_one_of(".") & (self._gaps >= 0))
        before_capital = self.one_space_after & _next(self.capital & has_lowercase)
        return np.asarray(opening & ~after_title & ~before_capital)

    def _by_token(self, flags: pa.Array) -> BoolArray:
        """Gives each token the flag of its form."""
        return np.asarray(flags, np.bool_).take(self._form)

    def _is_one_of(self, signs: str) -> BoolArray:
        return self._by_token(pc.is_in(self._forms.words, pa.array(list(signs))))

    def _in_address(self, glued: BoolArray, is_word: BoolArray) -> BoolArray:
        """Tokens of a stretch without spaces that is a URL, an e-mail address, a path or code.

        One with a character that could not be decoded is no more a word than those.
        """
        inside = glued & _next(is_word) & _previous(glued & is_word)
        address_signs = self._is_one_of("@/\\=#$~`&<>{}|\ufffd") | (self._is_one_of(".:") & inside)
        stretch = np.cumsum(~_previous(glued))
        is_address: BoolArray = np.bincount(stretch, address_signs) > 0
        return is_address[stretch]

    def _in_backticks(self) -> BoolArray:
        """Tokens between a pair of backticks on one line, which is how Markdown marks code."""
        before = offsets_of(self._is_one_of("`"))
        at_start, at_end = (before[self.tokens.lines[self.line + end]] for end in (0, 1))
        return np.asarray(((before[:-1] - at_start) % 2 == 1) & ((at_end - at_start) % 2 == 0))

    def neighbours_joined(self, chosen: Array) -> Tokens:
        """Each chosen token's word, joined to the next."""
        data, offsets = string_bytes(self.words.take(self.word))
        return stretches(data, offsets[chosen], offsets[chosen + 2])

    def styled(self, words: pa.Array, tokens: Array) -> pa.Array:
        """Folded words, with the case and the apostrophes of the tokens that they replace."""
        curly = pc.match_substring(self._forms.words.take(self._form[tokens]), "’")
        words = pc.if_else(curly, pc.replace_substring(words, "'", "’"), words)
        words = pc.if_else(self.capital[tokens], pc.utf8_capitalize(words), words)
        return pc.if_else(self.upper[tokens], pc.utf8_upper(words), words)


def _previous(flags: BoolArray) -> BoolArray:
    """For each token, the flag of the one before it."""
    return np.roll(flags, 1)


def _next(flags: BoolArray) -> BoolArray:
    return np.roll(flags, -1)
