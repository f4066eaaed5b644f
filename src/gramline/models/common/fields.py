"""Named tuples of arrays, in which every field has one entry for each item."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from gramline.core.arrays import Array

Fields = TypeVar("Fields", bound=tuple[Any, ...])


def concatenated(parts: Sequence[Fields]) -> Fields:
    """The items of all the parts in turn. There must be at least one part."""
    return type(parts[0])(*map(np.concatenate, zip(*parts, strict=True)))


def drained(parts: list[Fields]) -> Fields:
    """As `concatenated`, but it empties `parts`, so that their memory is free for what follows."""
    whole = concatenated(parts)
    parts.clear()
    return whole


def selected(fields: Fields, chosen: Array) -> Fields:
    """The items at some indices, or under a mask."""
    return type(fields)(*(field[chosen] for field in fields))
