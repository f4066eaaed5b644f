"""What is not for translating. Tags are taken out, and literals become tokens that pass through.

A literal is a placeholder, an address, a file's name, an entity, a piece of code or a number.
"""

import re
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import BoolArray, offsets_of
from gramline.models.common.parallel_text import Text
from gramline.models.translator.surface import Surface
from gramline.models.translator.tags import TAG, Tag

# Elements whose content is code are kept whole. `code` is part of its sentence, as a name is.
_HIDDEN = r"<(?P<hidden>script|style|pre)\b[^<>]*>.*?</(?P=hidden)>"
_PLACEHOLDER = "|".join(
    [
        r"\{\{[^{}]*\}\}|\{%[^{}]*%\}|[$%#]?\{[^{}\s]*\}",  # {{ name }}, ${name}, {0:>5}
        r"(?<!\d)%(?:\d+\$|\(\w+\))?[-+#]?\d*(?:\.\d+)?l{0,2}[sdifuxXegcr@]",  # %s, %1$d, %(n).2f
        r"(?<!\d)%[A-Z_]+%|(?<!\d)%\d+|\$[A-Za-z_]\w*",  # %NAME%, %1, $name
    ]
)
_NUMBER = r"\d+(?:[-.,:/]\d+)*"
_SIGN = r"(?<![^\s(\[>=:])[-−+±]"  # Not the hyphen of "COVID-19".
_LITERALS = [
    r"<code\b[^<>]*>.*?</code>|`[^`\n]+`",
    r"(?:\b[A-Za-z]{2,12}://|\bwww\.|\bmailto:)(?:\([^\s<>()]*\)|[^\s<>()\"“”«»。，])+"
    r"(?<![.,;:!?'’\]*])",
    r"(?<![\w.+-])[\w.+-]+@\w[\w-]*(?:\.[\w-]+)+",
    rf"(?:{_PLACEHOLDER})(?:[-/:.,_]?(?:{_PLACEHOLDER}))*(?:%%?|['’]s\b)?",
    r"(?a:(?<![\w.-])\w[\w-]+(?:\.[\w-]+)*\.[a-z]{2}\w*(?:/[\w./-]*\w)?)\b",  # notes.txt
    rf"(?:{_SIGN})?\b\d{{1,3}}(?:[ \xa0\u202f]\d{{3}})+(?:[.,]\d+)?\b",  # 12 000
    rf"{_SIGN}{_NUMBER}[A-Za-z]*",  # -2.5kg
]
_MAY_BE_MARKED = r"[<`{%$&@]|\*\*|://|www\.|\w\.[a-z]{2}|\pN"


class Marked(NamedTuple):
    """Rows as tokens with glue, and what was set apart from them."""

    text: Text
    is_literal: BoolArray  # For each token.
    tags: dict[int, list[Tag]]  # By row.


class Reader:
    """`learnt_entities` are those that the training text used as words, such as `apos`."""

    def __init__(self, surface: Surface, learnt_entities: list[str]) -> None:
        self._surface = surface
        exceptions = "".join(f"(?!{name};)" for name in learnt_entities)
        literals = [*_LITERALS, rf"&{exceptions}#?\w+;"]
        if not surface.keeps_numbers:
            literals.append(_NUMBER)
        pattern = rf"(?P<literal>{'|'.join(literals)})|{_HIDDEN}|{TAG}"
        self._pattern = re.compile(pattern, re.DOTALL)

    def read(self, texts: pa.Array) -> Marked:
        plain = self._surface.read(texts, glued=True).text
        candidates = pc.match_substring_regex(texts, _MAY_BE_MARKED).fill_null(False)
        matches = {
            row: found
            for row in np.flatnonzero(np.asarray(candidates) & self._surface.is_raw).tolist()
            if (found := list(self._pattern.finditer(texts[row].as_py())))
        }
        if not matches:
            return Marked(plain, np.zeros(len(plain.ids), np.bool_), {})
        pieces = pa.array(chain.from_iterable(map(_between, matches.values())), pa.string())
        piece_tokens = iter(self._surface.read(pieces, glued=True).token_lists().to_pylist())
        # The marked rows' tokens are added as new words, and those rows take the old ones' place.
        words: list[str] = []
        literals, lengths, tags = [], [], {}
        for row, found in matches.items():
            start, row_tags = len(words), []
            words += next(piece_tokens)
            for match in found:
                following = next(piece_tokens)
                if match["literal"]:
                    literals.append(len(words))
                    self._surface.add_literal(words, start, match, following)
                else:
                    row_tags.append(Tag.of(match, len(words) - start))
                words += following
            lengths.append(len(words) - start)
            if row_tags:
                tags[row] = row_tags
        both = Text(
            pa.concat_arrays([plain.words, pa.array(words, plain.words.type)]),
            np.append(plain.ids, len(plain.words) + np.arange(len(words), dtype=np.int32)),
            offsets_of(np.append(np.diff(plain.offsets), lengths)),
        )
        rows = np.arange(len(texts))
        rows[list(matches)] = len(texts) + np.arange(len(matches))
        text = both.take(rows)
        return Marked(text, np.isin(text.ids - len(plain.words), literals), tags)


def without_tags(texts: pa.Array) -> pa.Array:
    """Training text, whose phrases must not hold pieces of tags."""
    spaced = pc.replace_substring_regex(texts, rf"([\pL\pN])(?:{TAG})+([\pL\pN])", r"\1 \2")
    return pc.replace_substring_regex(spaced, TAG, "")


def _between(matches: list[re.Match[str]]) -> list[str]:
    """The text before, between and after the matches in one string.

    All pieces but the last get a space, so that none is taken for the end of a sentence.
    """
    text = matches[0].string
    edges = [0, *chain.from_iterable(match.span() for match in matches), len(text)]
    *inner, last = (text[start:stop] for start, stop in zip(edges[::2], edges[1::2], strict=True))
    return [*(f"{piece} " for piece in inner), last]
