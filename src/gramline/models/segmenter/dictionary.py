"""A dictionary's entries, sorted by what is asked of each."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import Array, Float64Array, offsets_of
from gramline.models.segmenter.spans import LONGEST_WORD
from gramline.models.segmenter.tagger import are_letters
from gramline.models.segmenter.units import Units, strings_from_symbols, units_of
from gramline.models.text.wordlist import WordList

# A list is of the language's words in general if it has more counted entries than this, or more
# entries that the model knows already.
_MOST_COUNTED_TERMS, _MOST_KNOWN_TERMS = 1000, 200


class Dictionary(NamedTuple):
    pinned: pa.Array  # As they were written.
    favoured: pa.Array  # Written in symbols.
    counts: Float64Array  # Of those. 0 forbids a word.
    is_general: bool  # Its words are only evidence, since it has its own idea of what a word is.

    @classmethod
    def of(cls, entries: WordList, known: pa.Array, variants: Array) -> "Dictionary":
        """`known` has the words that the model learned from text, written in symbols."""
        words = pc.utf8_trim_whitespace(pc.replace_substring_regex(entries.words, r"[\s\pZ]+", " "))
        units = units_of(words, variants)
        lengths, forms = np.diff(units.rows) - 1, forms_of(units)
        plain = have_only_letters(words, units) & (lengths <= LONGEST_WORD)
        counted = ~np.isnan(entries.counts)
        is_vocabulary = (
            pc.is_in(forms.filter(plain & (lengths > 1)), known).true_count > _MOST_KNOWN_TERMS
        )
        is_general = is_vocabulary or np.sum(plain & (entries.counts > 0)) > _MOST_COUNTED_TERMS
        # Where other lines have counts, a line without one asks for its word to be kept whole.
        is_bare_vocabulary = is_vocabulary and not counted.any()
        favoured = plain & (counted | is_bare_vocabulary)
        pinned = words.filter(~favoured & (entries.counts != 0))
        favoured &= lengths > 1
        counts = np.nan_to_num(entries.counts[favoured], nan=1.0)
        return cls(pinned, forms.filter(favoured), counts, bool(is_general))


def forms_of(units: Units) -> pa.Array:
    """Each row, written in symbols."""
    return pc.utf8_rtrim(strings_from_symbols(units.symbols, units.rows), "\0")


def have_only_letters(words: pa.Array, units: Units) -> Array:
    """Which words have only letters of a script without spaces, and so one unit for each."""
    letters = np.diff(offsets_of(are_letters(units.symbols))[units.rows])
    return np.asarray(letters == pc.utf8_length(words).to_numpy())
