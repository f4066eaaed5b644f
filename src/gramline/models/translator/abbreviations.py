"""Abbreviations with inner signs, such as U.S., e.g. and R&D, each of which is one token.

Where one ends a sentence, its last dot is also the full stop. The decoder gets both, so that the
word has one form, and the stop is still there if the word's translation has no dot.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import Array, BoolArray, lists_from, string_bytes
from gramline.models.text.patterns import has

# Latin, Greek and Cyrillic. With every script's letters, each call would take 10 ms to compile.
_LETTERS = "A-Za-zÀ-ÖØ-öø-ɏΆ-ԯ"
_ONE, _FEW = f"[{_LETTERS}]", f"[{_LETTERS}]{{1,3}}"
_BEFORE, _AFTER = f"^|[^{_LETTERS}0-9.]", f"[^{_LETTERS}0-9]|$"
_WITH_LAST_DOT = rf"{_ONE}{_ONE}?\.(?:-?{_FEW}(?:-{_ONE})?\.)+"  # U.S., Ph.D., É.-U., c.-à-d.
_WITHOUT_LAST_DOT = rf"(?:{_ONE}|[Pp]h)(?:\.{_ONE})+"  # U.S.A, but not "it.I", which lacks a space.
_WITH_AMPERSAND = f"{_ONE}{_ONE}?&{_ONE}"  # R&D, AT&T
_ABBREVIATION = rf"(?:{_WITH_LAST_DOT}|{_WITHOUT_LAST_DOT}|{_WITH_AMPERSAND})(?:['’]s)?"
# A short word with a capital, such as "The" or "Il", mostly starts a sentence. "Army" does not.
_SHORT_OPENER = r"\s+\p{Lu}\p{Ll}{0,2}[\s'’,]"
_SENTENCE_IS_OVER = rf"[\"”’»]*(?:$|{_SHORT_OPENER})|\."


def with_full_stops(texts: pa.Array) -> pa.Array:
    """Adds a dot to each abbreviation that ends a sentence."""
    pattern = f"({_BEFORE})({_WITH_LAST_DOT})({_SENTENCE_IS_OVER})"
    return pc.replace_substring_regex(texts, pattern, r"\1\2.\3")


def without_double_dots(words: pa.Array, offsets: Array) -> pa.Array:
    """Rows of tokens, in which an abbreviation loses its last dot if a full stop follows."""
    is_stop = np.append(has(words, r"^\x1f\."), False)
    is_stop[offsets] = False
    shortened = has(words, r"[\pL]\.$") & is_stop[1:]
    return pc.if_else(shortened, pc.utf8_rtrim(words, "."), words)


def continue_abbreviations(words: pa.Array, offsets: Array) -> BoolArray:
    """Which tokens belong to the same abbreviation as the one before. `offsets` part the fields."""
    fields = pc.binary_join(lists_from(words, offsets), "")
    # No field has a space, so spaces can mark where each abbreviation starts and ends.
    pattern = f"({_BEFORE})({_ABBREVIATION})({_AFTER})"
    marked = string_bytes(pc.replace_substring_regex(fields, pattern, r"\1 \2 \3"))[0]
    is_mark = marked == ord(" ")
    is_open = np.logical_xor.accumulate(is_mark)
    continues = is_open & ~np.roll(is_mark, 1)
    first_bytes = string_bytes(words)[1][:-1]
    return np.asarray(continues[~is_mark][first_bytes])
