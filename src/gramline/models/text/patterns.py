"""Which strings match a regular expression that has Unicode classes."""

from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import BoolArray

# A class with no ASCII member becomes a character that is not ASCII either.
_IN_ASCII = {
    r"\pL": "A-Za-z",
    r"\pN": "0-9",
    r"\pM": r"\x80",
    r"\p{Lu}": "A-Z",
    r"\p{Ll}": "a-z",
    r"\p{Lo}": r"\x80",
}


def has(strings: pa.Array, pattern: str) -> BoolArray:
    """Which strings match the pattern, whose Unicode classes must stand in square brackets.

    Each class takes a millisecond to compile, so ASCII strings are matched with ASCII classes.
    """
    is_ascii = pc.all(pc.string_is_ascii(strings), min_count=0).as_py()
    return np.asarray(
        pc.match_substring_regex(strings, _in_ascii(pattern) if is_ascii else pattern)
    )


@cache
def _in_ascii(pattern: str) -> str:
    for name, members in _IN_ASCII.items():
        pattern = pattern.replace(name, members)
    return pattern
