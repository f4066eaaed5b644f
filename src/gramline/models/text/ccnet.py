"""The normalisation that CCNet's published models expect (Wenzek et al. 2020)."""

import pyarrow as pa
import pyarrow.compute as pc

# What each of these characters becomes.
_PUNCTUATION = {
    "„“”«»「」《》": '"',
    "´’": "'",
    "，、": ",",
    "。": ".",
    "．": ". ",
    "…": "...",
    "∶：": ":",
    "；": ";",
    "？": "?",
    "！": "!",
    "–━►": "-",
    "—": " - ",
    "（": "(",
    "）": ")",
    "【": "[",
    "】": "]",
    "〈": "<",
    "〉": ">",
    "～": "~",
    "％": "%",
}


def normalize(texts: pa.Array) -> pa.Array:
    """Lower case, no accents, digits as 0, ASCII punctuation, and no control characters.

    A line break is a control character, so each row becomes one line, as it does in CCNet.
    """
    texts = pc.utf8_trim_whitespace(texts)
    beyond_ascii = pc.invert(pc.string_is_ascii(texts)).fill_null(False)
    if beyond_ascii.true_count:
        texts = pc.replace_with_mask(texts, beyond_ascii, _simplified(texts.filter(beyond_ascii)))
    texts = pc.replace_substring_regex(pc.ascii_lower(texts), r"\p{Nd}", "0")
    return pc.replace_substring_regex(texts, r"\p{Cc}+", "")


def _simplified(texts: pa.Array) -> pa.Array:
    # Python writes the last sigma of a word as ς, and Arrow does not.
    lowered = pa.array([text.lower() for text in texts.to_pylist()], texts.type)
    texts = pc.replace_substring_regex(pc.utf8_normalize(lowered, "NFD"), r"\p{Mn}+", "")
    for characters, replacement in _PUNCTUATION.items():
        texts = pc.replace_substring_regex(texts, f"[{characters}]", replacement)
    return texts
