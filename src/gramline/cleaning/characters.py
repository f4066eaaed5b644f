"""What each Unicode character is to the cleaners, as flags that kernels look up."""

import unicodedata
from functools import cache

import numpy as np

from gramline.core.arrays import Array, UInt32Array, frozen

LAST_POINT = 0x20000  # A Chinese character, as nearly all above it are. It stands for them.

SPACE = 1 << 0
LETTER = 1 << 1  # With the marks that combine with one.
UPPER = 1 << 2
DIGIT = 1 << 3
PUNCTUATION = 1 << 4  # A token of these alone is no word.
TERMINAL = 1 << 5  # Ends a sentence.
EDGE = 1 << 6  # Splits off either end of a word, as brackets, quotes and commas do.
LEADING = 1 << 7  # Splits off the start of a word only.
CURRENCY = 1 << 8
ICON = 1 << 9  # A token wherever it stands.
DASH = 1 << 10
UNSPACED = 1 << 11  # Of a script with no spaces between words.
WIDE = 1 << 12  # A whole syllable: Chinese, Japanese or Korean.
UNPUNCTUATED = 1 << 13  # Of a script with no mark for the end of a sentence: Thai and Lao.

_TERMINALS = ".!?։؟۔܀܁܂।॥။።፧፨᙮។៕៚᠃᠉᱾᱿‼‽⁇⁈⁉꓿꘎꘏꯫。﹒﹖﹗！．？｡།༎"
_EDGES = ",:;!?¿¡()[]{}<>_#*&'\"`´‘’‚“”„«»…·،؛٪၊፣፤、，；：～（）「」『』〔〕【】《》〈〉"
_WORD_DIVIDERS = "་፡"  # Tibetan's and Ethiopic's, which do the work of a space.
_CHINESE_AND_JAPANESE = [(0x3040, 0x30FF), (0x3400, 0x9FFF), (0xF900, 0xFAFF), (0xFF66, 0xFF9F)]
_THAI_AND_LAO = [(0x0E00, 0x0EFF)]
_MYANMAR_AND_KHMER = [(0x1000, 0x109F), (0x1780, 0x17FF)]
_KOREAN = [(0xAC00, 0xD7A3)]


@cache
def categories() -> Array:
    """Each code point's general category, such as "Lu"."""
    every = np.arange(LAST_POINT + 1, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")
    return np.frombuffer("".join(map(unicodedata.category, every)).encode("utf-32-le"), "<U2")


@cache
def character_flags() -> UInt32Array:
    category = categories()
    group = category.astype("U1")
    flags = np.zeros(LAST_POINT + 1, np.uint32)

    def flag(characters: str, bits: int) -> None:
        flags[list(map(ord, characters))] |= bits

    flags[(group == "L") | (group == "M")] = LETTER
    flags[category == "Lu"] |= UPPER
    flags[category == "Nd"] = DIGIT
    flags[(group == "P") | (category == "Cc")] = PUNCTUATION
    flags[category == "Sc"] = CURRENCY | LEADING
    flags[category == "So"] = ICON | EDGE
    flag("$+<=>^`|~´～", PUNCTUATION)
    flag(_TERMINALS, TERMINAL | EDGE)
    flag(_EDGES + "–—", EDGE)
    flags[ord(".")] = PUNCTUATION | TERMINAL  # It also stands inside numbers and abbreviations.
    flag("§%=+", LEADING)
    flag("-–—~", DASH)
    flags[group == "Z"] = SPACE
    flags[list(map(ord, "\t\n\v\f\r\x1c\x1d\x1e\x1f\x85" + _WORD_DIVIDERS))] = SPACE
    scripts = {
        UNSPACED | WIDE: [*_CHINESE_AND_JAPANESE, (LAST_POINT, LAST_POINT)],
        UNSPACED | UNPUNCTUATED: _THAI_AND_LAO,
        UNSPACED: _MYANMAR_AND_KHMER,
        WIDE: _KOREAN,
    }
    for bits, ranges in scripts.items():
        for first, last in ranges:
            script = flags[first : last + 1]
            script[script & LETTER != 0] |= bits
    return frozen(flags)
