"""Characters that differ only by script or region, such as 語 and 语, as one symbol."""

from functools import cache

import numpy as np

from gramline.core.arrays import Array, frozen
from gramline.models.segmenter.units import SYMBOLS

NO_VARIANTS = frozen(np.arange(SYMBOLS, dtype=np.uint16))
# Quotation marks, the dots in foreign names, and pronouns that only traditional text tells apart.
_WRITTEN, _STANDARD = "「」『』‧・•﹐﹑妳牠", "“”‘’···,、你它"


@cache
def simplified_symbols() -> Array:
    """For each symbol, that of its simplified form. Training and cutting both see only those."""
    import opencc

    points = np.r_[0x3400:0xA000, 0xF900:0xFB00]
    text = "\n".join(map(chr, points))  # Each on its line, so that none is taken for a phrase.
    for standard in ("tw2s", "hk2s"):  # Taiwan's and Hong Kong's.
        text = opencc.OpenCC(standard).convert(text)
    simplified = np.array([ord(line[0]) for line in text.split("\n")])
    table = NO_VARIANTS.copy()
    table[points] = np.where(simplified < SYMBOLS, simplified, points)
    table[list(map(ord, _WRITTEN))] = list(map(ord, _STANDARD))
    return frozen(table[table])
