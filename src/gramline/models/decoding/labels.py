"""What each label of a speech model writes, and where words can begin and end."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import BoolArray, ByteArray, Int64Array, offsets_of
from gramline.core.errors import InputError, unknown
from gramline.models.text.tokens import split

END_BYTE = 0xFF  # Spells the end of the sentence. No UTF-8 text has it.
_SPECIAL = re.compile(r"<.+>|\[.+\]|")
_SPACES = (" ", "<space>", "<SPACE>")
_WORD_STARTS = "▁Ġ"
_ADDED = ("", " ", " ")  # What the blank, the space and the end write, after the model's labels.


class Alphabet(NamedTuple):
    """The labels as the search reads them. Three are added, as in `Labels`."""

    data: ByteArray  # Label l is spelt data[offsets[l]:offsets[l + 1]], as the lexicon spells.
    offsets: Int64Array
    is_silent: BoolArray  # The blank, and labels such as <unk> that write nothing.
    space_before: BoolArray
    space_after: BoolArray
    is_loose: BoolArray  # A word may end on either side with no space: punctuation, or Chinese.


@dataclass(frozen=True)
class Labels:
    """Each array has an entry for each label, and then for a blank, a space and the end."""

    texts: pa.Array
    is_silent: BoolArray
    space_before: BoolArray
    space_after: BoolArray

    @classmethod
    def of(cls, names: list[str], blank: str | None) -> Self:
        """Characters with `|` or a space between words, or pieces like ▁ab, ##ab or ab</w>."""
        if blank is not None and blank not in names:
            raise unknown("blank label", blank, names)
        silent = [n == blank or (n not in _SPACES and bool(_SPECIAL.fullmatch(n))) for n in names]
        if all(silent):
            raise InputError("None of the labels writes anything. Give the speech model's labels.")
        marks = [
            mark for mark in _WORD_STARTS if any(n.startswith(mark) and n != mark for n in names)
        ]
        mark = marks[0] if marks else _WORD_STARTS[0]
        continues = any(name.startswith("##") and name.strip("#") for name in names)
        bar_is_space = not (marks or continues or " " in names)
        texts = []
        for name, is_silent in zip(names, silent, strict=True):
            if name == "</w>" or name in _SPACES or (name == "|" and bar_is_space):
                texts.append(" ")
            elif is_silent:
                texts.append("")
            elif continues:
                texts.append(name[2:] if name.startswith("##") else " " + name)
            else:
                texts.append(name.replace(mark, " ").replace("</w>", " "))
        texts += _ADDED
        return cls(
            texts=pa.array([text.strip(" ") for text in texts]),
            is_silent=np.array([not text for text in texts]),
            space_before=np.array([text.startswith(" ") for text in texts]),
            space_after=np.array([text.endswith(" ") for text in texts]),
        )

    def __len__(self) -> int:
        return len(self.texts) - len(_ADDED)

    @property
    def space(self) -> int:
        return len(self) + 1

    @property
    def end(self) -> int:
        return len(self) + 2

    @property
    def characters(self) -> set[str]:
        return set("".join(self.texts.to_pylist()))

    @cached_property
    def is_loose(self) -> BoolArray:
        """Which labels the `word` tokeniser would part from letters on both sides."""
        between_letters = pc.binary_join_element_wise("a", self.texts, "a", "")
        return np.diff(split(between_letters, "word").row_offsets) > 2

    @property
    def is_unspaced(self) -> bool:
        """Whether the labels are mostly of a script that has no spaces, such as Chinese."""
        return bool(self.is_loose.mean() > 0.5)

    @property
    def can_write_spaces(self) -> bool:
        return bool((self.space_before | self.space_after)[: len(self)].any())

    @cached_property
    def is_caseless(self) -> bool:
        return self.texts in (pc.utf8_lower(self.texts), pc.utf8_upper(self.texts))

    def alphabet(self, spelt: Callable[[pa.Array], pa.Array], loose: bool) -> Alphabet:
        texts = [text.encode() for text in spelt(self.texts).to_pylist()[:-1]] + [bytes([END_BYTE])]
        return Alphabet(
            data=np.frombuffer(b"".join(texts), np.uint8),
            offsets=offsets_of(np.array([len(text) for text in texts])),
            is_silent=self.is_silent,
            space_before=self.space_before,
            space_after=self.space_after,
            is_loose=self.is_loose & loose,
        )


def escaped(characters: Iterable[str]) -> str:
    """The characters as they can stand between the brackets of one of Arrow's patterns."""
    return "".join(f"\\x{{{ord(character):x}}}" for character in sorted(characters))
