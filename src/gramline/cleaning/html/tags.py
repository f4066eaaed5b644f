"""The kinds of HTML elements, and the numbers by which kernels know their names."""

import numpy as np

from gramline.core.arrays import Int64Array

BLOCKS = """address article aside blockquote body br caption center dd details dialog div dl dt
fieldset figcaption figure footer form h1 h2 h3 h4 h5 h6 header hgroup hr legend li main menu nav ol
noscript p pre section summary table tr ul"""
VOID = """area base basefont bgsound br col embed frame hr img input keygen link meta param source
track wbr"""
# Nothing inside these is text to read. The first kind hold raw text, with stray "<".
RAW = "script style xmp iframe noembed noframes"
UNREAD = "audio canvas datalist object rp rt select svg template textarea title video"
# Pages may leave these open, and they then close by themselves.
SELF_CLOSING = f"{VOID} a p li dd dt td th tr option path use circle rect"
# One of these that is left open is copied into each later paragraph.
FORMATTING = "a b big code em font i nobr s small strike strong tt u"

KEY_BYTES = 7  # A name is known by its first letters.


def key_of(name: str) -> int:
    return int.from_bytes(name.encode()[:KEY_BYTES], "little")


def keys_of(names: str) -> Int64Array:
    return np.array([key_of(name) for name in names.split()])
