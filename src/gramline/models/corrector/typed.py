"""A batch of typed text: its words, which of them may change, and how a change is written."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import Array, BoolArray, owners_of, string_bytes
from gramline.models.corrector.letters import first_characters, folded
from gramline.models.text.spans import stretches
from gramline.models.text.tokenizer import Tokenizer
from gramline.models.text.tokens import Tokens, split
from gramline.models.text.vocabulary import Vocabulary

_SPACE = ord(" ")


class Typed:
    """Arrays have one entry for each token, and `words` has each distinct folded token once."""

    def __init__(self, texts: pa.Array, tokenizer: Tokenizer) -> None:
        self.tokens = tokens = split(texts, "word")
        self.starts, self.stops = tokens.spans.T
        self.line = owners_of(tokens.lines)
        written, distinct = Vocabulary(), Vocabulary()
        self._forms, self._form = written, written.add(tokens)
        as_word = distinct.add(Tokens.whole(folded(tokenizer.normalize(written.words))))
        self.words, self.word = distinct.words, as_word[self._form]

        gaps = np.append(self.starts[1:] - self.stops[:-1], -1)[: len(self.starts)]
        gaps[tokens.lines[1:] - 1] = -1  # Nothing follows the end of a line.
        self.one_space_after = (gaps == 1) & (tokens.data.take(self.stops, mode="clip") == _SPACE)
        forms = written.words
        rests = pc.utf8_slice_codeunits(forms, 1)
        self.capital = self._each(pc.utf8_is_upper(first_characters(forms)))
        lower = self._each(pc.not_equal(forms, pc.utf8_upper(forms)))
        inner_capital = self._each(pc.not_equal(rests, pc.utf8_lower(rests)))
        shouted = (np.bincount(self.line, lower) == 0)[self.line]
        self.upper = self.capital & ~lower & (inner_capital | shouted)
        self.fixed = self._in_address(gaps == 0) | (lower & inner_capital)
        # A capital says little at the start of a sentence, or where all letters are capitals.
        opening = np.roll(self._among('.!?:…"“‘([*•') | (gaps < 0), 1)
        # Not so after a title or an initial, or before another capital, as in "Dr. Ada Lovelace".
        short = self.capital & (self.stops - self.starts <= 3) & (gaps == 0)
        opening &= ~(np.roll(short, 2) & np.roll(self._among(".") & (gaps >= 0), 1))
        opening &= ~(self.one_space_after & np.roll(self.capital & lower, -1))
        self.named = self.capital & (~opening | self.upper) & ~shouted

    def _each(self, flags: pa.Array) -> BoolArray:
        """From one for each form to one for each token."""
        return np.asarray(flags, np.bool_).take(self._form)

    def _among(self, signs: str) -> BoolArray:
        return self._each(pc.is_in(self._forms.words, pa.array(list(signs))))

    def _in_address(self, glued: BoolArray) -> BoolArray:
        """Tokens of a run without spaces that is a URL, an e-mail address, a path or code."""
        word = self._each(pc.utf8_is_alnum(first_characters(self._forms.words)))
        inside = glued & np.roll(word, -1) & np.roll(glued & word, 1)
        marks = self._among("@/\\=#$~`&<>{}|") | (self._among(".:") & inside)
        run = np.cumsum(~np.roll(glued, 1))
        marked: BoolArray = np.bincount(run, marks) > 0
        return marked[run]

    def neighbours_joined(self, chosen: Array) -> Tokens:
        """Each chosen token's word, run together with the next."""
        data, offsets = string_bytes(self.words.take(self.word))
        return stretches(data, offsets[chosen], offsets[chosen + 2])

    def styled(self, words: pa.Array, tokens: Array) -> pa.Array:
        """Folded words, with the case and the apostrophes of the tokens that they replace."""
        curly = pc.match_substring(self._forms.words.take(self._form[tokens]), "’")
        words = pc.if_else(curly, pc.replace_substring(words, "'", "’"), words)
        words = pc.if_else(self.capital[tokens], pc.utf8_capitalize(words), words)
        return pc.if_else(self.upper[tokens], pc.utf8_upper(words), words)
