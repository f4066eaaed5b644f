"""Putting a row's tags back into its translation, around the words that came from their content."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gramline.core.arrays import Array, offsets_of

# HTML and XML tags, comments and declarations, numbered tags such as <0>, and Markdown's bold.
TAG = (
    r"""</?[A-Za-z][\w:.-]*(?:\s(?:[^<>"]|"[^"]*")*)?/?>|</?\d+/?>"""
    r"|<!--.*?-->|<[!?][A-Za-z][^<>]*>|\*\*"
)
_BLOCKS = re.compile(
    "address|article|aside|blockquote|body|br|button|caption|d[dlt]|div|figcaption|figure|footer"
    "|form|h[1-6r]|head|header|html|label|li|main|nav|[ou]l|option|p|pre|script|section|style"
    "|summary|t[dhr]|table|tbody|tfoot|thead|title"
)


class Tag(NamedTuple):
    text: str
    name: str
    position: int  # How many of its row's tokens come before it.
    space_before: str
    space_after: str

    @classmethod
    def of(cls, match: re.Match[str], position: int) -> "Tag":
        row, start, stop = match.string, match.start(), match.end()
        while start and row[start - 1].isspace():
            start -= 1
        while stop < len(row) and row[stop].isspace():
            stop += 1
        name = re.split(r"[\s/>]", match[0].lstrip("</"), maxsplit=1)[0].lower()
        return cls(match[0], name, position, row[start : match.start()], row[match.end() : stop])

    @property
    def is_block(self) -> bool:
        """Whether it ends a sentence, as the tags of paragraphs and cells do."""
        return bool(_BLOCKS.fullmatch(self.name))


@dataclass
class _Element:
    """A pair of inline tags with the tags inside them, or any other tag alone."""

    opening: Tag
    closing: Tag | None = None
    children: list["_Element"] = field(default_factory=list)


class _Placed(NamedTuple):
    gap: int  # How many of the translation's tokens come before the tag.
    tag: Tag
    hugs: str  # "next" or "previous" for a tag that touches that word, and else "".


_DEEPEST = 50  # Tags that are nested more deeply than this are placed one by one.


def restore(text: str, tags: list[Tag], origins: Array, widths: Array) -> str:
    """`text` with the tags. Each of its tokens has an origin, which is a position in the source,
    and a width, which is its number of characters that are not spaces.
    """
    by_gap = defaultdict(list)
    for placed in _place(_elements(tags), origins, 0, len(origins)):
        by_gap[placed.gap].append(placed)
    ends = [0, *(visible.end() for visible in re.finditer(r"\S", text))]
    cuts = np.take(ends, offsets_of(widths), mode="clip")
    pieces, done = [], 0
    for gap, group in by_gap.items():
        cut = max(int(cuts[gap]), done)
        space = " " if text[cut : cut + 1] == " " else ""
        pieces += [text[done:cut], _spaced(group, space, is_inside=0 < cut < len(text))]
        done = cut + len(space)
    return "".join([*pieces, text[done:]])


def _elements(tags: list[Tag]) -> list[_Element]:
    """The tags as a tree. Those of blocks stay single, since no word moves past them."""
    elements: list[_Element] = []
    unclosed: list[int] = []  # Places in `elements`.
    for tag in tags:
        names = [elements[place].opening.name for place in unclosed]
        if tag.text.startswith(("</", "**")) and tag.name in names:
            depth = len(names) - 1 - names[::-1].index(tag.name)
            place = unclosed[depth]
            elements[place].closing, elements[place].children = tag, elements[place + 1 :]
            del elements[place + 1 :], unclosed[depth:]
            continue
        is_single = tag.is_block or tag.text.startswith("</") or tag.text.endswith("/>")
        if not is_single and len(unclosed) < _DEEPEST:
            unclosed.append(len(elements))
        elements.append(_Element(tag))
    return elements


def _place(elements: list[_Element], origins: Array, start: int, stop: int) -> Iterator[_Placed]:
    """The tags in their new order, within the tokens from `start` up to `stop`. None overlap."""
    origins_here = origins[start:stop]
    is_free = np.ones(stop - start, np.bool_)
    spans = {}
    for number, (opening, closing) in enumerate((e.opening, e.closing) for e in elements):
        if closing is not None:
            inside = (origins_here >= opening.position) & (origins_here < closing.position)
            if (inside & is_free).any():
                first, last = spans[number] = _best_span(inside, is_free)
                is_free[first:last] = False
    # The other tags go where they best part the source's words, but not into a neighbour's span.
    is_open = np.ones(stop - start + 1, np.bool_)
    for first, last in spans.values():
        is_open[first + 1 : last] = False
    for number, element in enumerate(elements):
        if number not in spans:
            gains = offsets_of(np.where(origins_here < element.opening.position, 1, -1))
            gap = int(np.argmax(np.where(is_open, gains, -len(gains))))
            spans[number] = gap, gap
    for number in sorted(spans, key=lambda number: (spans[number], number)):
        element, (first, last) = elements[number], (start + edge for edge in spans[number])
        yield _Placed(first, element.opening, "next" if last > first else "")
        if element.closing is not None:
            yield from _place(element.children, origins, first, last)
            yield _Placed(last, element.closing, "previous" if last > first else "")


def _best_span(inside: Array, is_free: Array) -> tuple[int, int]:
    """The stretch of free tokens that has most of those `inside`, and fewest others."""
    sums = offsets_of(np.where(is_free, np.where(inside, 2, -1), -2 * len(inside)))
    last = int(np.argmax(sums - np.minimum.accumulate(sums)))
    return int(np.argmin(sums[:last])), last


def _spaced(group: list[_Placed], space: str, is_inside: bool) -> str:
    """The tags between two words that had `space` between them."""
    if all(placed.hugs for placed in group):
        closing = sum(placed.hugs == "previous" for placed in group)
        texts = [placed.tag.text for placed in group]
        return "".join([*texts[:closing], space, *texts[closing:]])
    # A tag that stands alone keeps the spaces that it had, and with them a page's layout.
    pieces = [group[0].tag.space_before if is_inside or not group[0].hugs else ""]
    for placed in group:
        pieces += [placed.tag.text, placed.tag.space_after]
    is_parted = any(pieces[::2]) or any(placed.tag.is_block for placed in group)
    return "".join(pieces) + ("" if is_parted else space)
