"""Pages as arrays: their elements, and the runs of text between tags.

Lexbor parses each page as a browser would and writes it out again, with every element closed and
only five entities. A kernel then walks that regular markup.
"""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.cleaning.html.bounds import within_bounds
from gramline.cleaning.html.tags import BLOCKS, KEY_BYTES, RAW, UNREAD, VOID, key_of, keys_of
from gramline.core.arrays import (
    Array,
    BoolArray,
    ByteArray,
    Float64Array,
    Int32Array,
    Int64Array,
    frozen,
    offsets_of,
    strings_from,
)
from gramline.kernels import inline, kernel
from gramline.kernels.hashing import short_word
from gramline.kernels.scanning import find_byte

_OTHERS = "a button label td th time"

_BLOCK, _IS_VOID, _IS_RAW, _IS_UNREAD, _CELL, _PREFORMATTED = (1 << bit for bit in range(6))
_SPACE, _OPEN, _CLOSE, _QUOTE = map(ord, ' <>"')


TAGS = sorted({"", *f"{BLOCKS} {VOID} {RAW} {UNREAD} {_OTHERS}".split()}, key=key_of)
_KEYS = np.array([key_of(name) for name in TAGS])
_KINDS = np.array(
    [
        _BLOCK * (name in BLOCKS.split())
        | _IS_VOID * (name in VOID.split())
        | _IS_RAW * (name in RAW.split())
        | _IS_UNREAD * (name in f"{RAW} {UNREAD}".split())
        | _CELL * (name in ("td", "th"))
        | _PREFORMATTED * (name == "pre")
        for name in TAGS
    ]
)


class Tree(NamedTuple):
    """The elements of several pages, in the order that they open. Each page has a root."""

    parents: Int32Array  # A root has itself.
    ends: Int32Array  # The first element after all those inside this one.
    tags: Int32Array  # A position in TAGS.
    pages: Int32Array
    attributes: pa.Array  # Such as ' class="menu" hidden'. Only those that say what it is for.

    def has_tag(self, names: str) -> BoolArray:
        return np.isin(TAGS, names.split())[self.tags]

    def is_inline(self) -> BoolArray:
        return np.asarray(_KINDS[self.tags] & _BLOCK == 0)

    def inherited(self, values: Array) -> Float64Array:
        """For each element, the sum of its value and those of the elements around it."""
        leaving = np.bincount(self.ends, values, len(values) + 1)[:-1]
        return np.cumsum(values - leaving)

    def within(self, chosen: BoolArray) -> BoolArray:
        """Which elements are chosen, or inside one that is."""
        return self.inherited(chosen) > 0

    def totals(self, elements: Array, values: Array) -> Float64Array:
        """For each element, the sum of the values that belong to it or to those inside it."""
        running = np.append(0, np.cumsum(np.bincount(elements, values, len(self.ends))))
        return np.asarray(running[self.ends] - running[:-1])


class Runs(NamedTuple):
    """Pieces of text with their white space collapsed, except under `pre`."""

    texts: pa.Array
    elements: Int32Array  # The innermost element around each.
    blocks: Int32Array  # The innermost one that starts a line.
    lines: Int32Array  # Equal for the runs of one line, and rising.


class _Walked(NamedTuple):
    parents: Int32Array
    ends: Int32Array
    tags: Int32Array
    blocks: Int32Array
    attribute_ends: Int64Array
    attributes: ByteArray
    run_elements: Int32Array
    run_lines: Int32Array
    run_ends: Int64Array
    text: ByteArray


def parse(pages: list[str]) -> tuple[Tree, Runs]:
    markup = [_regular(page) for page in pages]
    data = frozen(np.frombuffer(b"".join([*markup, b"<" * 8]), np.uint8))
    most = 2 * (np.count_nonzero(data == _OPEN) + len(pages))
    parents, ends, tags, blocks, run_elements, run_lines = np.empty((6, most), np.int32)
    attribute_ends, run_ends = np.zeros((2, most + 1), np.int64)
    attributes, text = np.empty((2, len(data)), np.uint8)
    walked = _Walked(
        *(parents, ends, tags, blocks, attribute_ends, attributes),
        *(run_elements, run_lines, run_ends, text),
    )
    elements, runs = _walk(data, offsets_of(np.array([len(page) for page in markup])), walked)
    is_root = parents[:elements] == np.arange(elements)
    tree = Tree(
        parents=parents[:elements],
        ends=ends[:elements],
        tags=tags[:elements],
        pages=np.cumsum(is_root, dtype=np.int32) - 1,
        attributes=strings_from(attributes, attribute_ends[: elements + 1]),
    )
    texts = strings_from(text, run_ends[: runs + 1])
    return tree, Runs(texts, run_elements[:runs], blocks[run_elements[:runs]], run_lines[:runs])


def _regular(page: str) -> bytes:
    from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser

    # With events, each option of a `select` makes Lexbor look through all the others.
    body = LexborHTMLParser(within_bounds(page), options=LexborDocumentOptions.WO_EVENTS).body
    return (body.html or "").encode() if body else b""


def unescaped(texts: pa.Array) -> pa.Array:
    for entity, character in (("&lt;", "<"), ("&gt;", ">"), ("&amp;", "&")):
        texts = pc.replace_substring(texts, entity, character)
    return texts


_TELLING_ATTRIBUTES = keys_of("class id role itemprop style hidden aria-hidden")
_NO_BREAK_SPACE, _COMMENT, _COMMENT_END = key_of("&nbsp;"), key_of("<!--"), key_of("-->")


@inline
def _word(data: ByteArray, start: Any, length: Any) -> Any:
    return np.int64(short_word(data, start, min(length, KEY_BYTES)))


@inline
def _name_end(data: ByteArray, at: Any, stop: Any) -> Any:
    while at < stop and data[at] != _SPACE and data[at] != _CLOSE and data[at] != ord("="):
        at += 1
    return at


@inline
def _tag(key: Any) -> Any:
    """The position of a name in TAGS, or 0."""
    tag = 0
    for known in range(len(_KEYS)):
        tag += known * (_KEYS[known] == key)
    return tag


@inline
def _are_apart(last: Any, first: Any) -> Any:
    """Whether the texts of two abutting elements are two words, which a style sets apart."""
    ends_word = ord("a") <= last <= ord("z") or ord("0") <= last <= ord("9") or last == ord(")")
    return ends_word and (ord("A") <= first <= ord("Z") or ord("0") <= first <= ord("9"))


@kernel
def _walk(data: ByteArray, offsets: Int64Array, walked: _Walked) -> tuple[int, int]:
    """Fills `walked`, and gives the numbers of elements and runs."""
    parents, ends, tags, blocks, attribute_ends, attributes = walked[:6]
    run_elements, run_lines, run_ends, text = walked[6:]
    elements = runs = line = size = attribute_size = 0
    for page in range(len(offsets) - 1):
        root = current = elements
        parents[root], tags[root], blocks[root], attribute_ends[root + 1] = (
            root,
            0,
            root,
            attribute_size,
        )
        elements, line = elements + 1, line + 1
        at, stop = offsets[page], offsets[page + 1]
        unread = preformatted = 0  # How many such elements are open.
        # Whether an element has closed since the last text, and whether another then opened.
        closed = abutting = False
        while at < stop:
            if data[at] != _OPEN:
                end = find_byte(data, at, stop, _OPEN)
                if not unread:
                    if (
                        abutting
                        and not preformatted
                        and size
                        and _are_apart(text[size - 1], data[at])
                    ):
                        text[size], size = _SPACE, size + 1
                    closed = abutting = False
                    size = _copy_text(data, at, end, preformatted > 0, text, size)
                    run_elements[runs], run_lines[runs], run_ends[runs + 1] = current, line, size
                    runs += 1
                at = end
            elif _word(data, at, 4) == _COMMENT:
                while at < stop and _word(data, at, 3) != _COMMENT_END:
                    at += 1
                at += 3
            elif data[at + 1] == ord("/"):
                name, at = at + 2, find_byte(data, at, stop, _CLOSE) + 1
                if _KINDS[_tag(_word(data, name, at - 1 - name))] & _IS_VOID:
                    continue  # Inside SVG, even these are closed.
                kind = _KINDS[tags[current]]
                ends[current], current, closed = elements, parents[current], True
                line += kind & _BLOCK != 0
                unread -= kind & _IS_UNREAD != 0
                preformatted -= kind & _PREFORMATTED != 0
            elif data[at + 1] == ord("?"):
                at = find_byte(data, at, stop, _CLOSE) + 1
            else:
                name, at = at + 1, _name_end(data, at + 1, stop)
                key = _word(data, name, at - name)
                tag = _tag(key)
                kind = _KINDS[tag]
                while at < stop and data[at] != _CLOSE:
                    start, at = at, _name_end(data, at + 1, stop)
                    attribute = _word(data, start + 1, at - start - 1)
                    if data[at] == ord("=") and data[at + 1] == _QUOTE:
                        at = min(find_byte(data, at + 2, stop, _QUOTE) + 1, stop)
                    for telling in _TELLING_ATTRIBUTES:
                        if attribute == telling:
                            for byte in data[start:at]:
                                attributes[attribute_size] = byte
                                attribute_size += 1
                at += 1
                parents[elements], ends[elements], tags[elements] = current, elements + 1, tag
                blocks[elements] = elements if kind & _BLOCK else blocks[current]
                attribute_ends[elements + 1] = attribute_size
                line += kind & _BLOCK != 0
                if kind & _CELL and not unread:
                    text[size], size = _SPACE, size + 1
                    run_elements[runs], run_lines[runs], run_ends[runs + 1] = current, line, size
                    runs += 1
                if not kind & _IS_VOID:
                    current, abutting = elements, closed
                    unread += kind & _IS_UNREAD != 0
                    preformatted += kind & _PREFORMATTED != 0
                elements += 1
                if kind & _IS_RAW:
                    closing = key << 16 & (1 << 8 * KEY_BYTES) - 1 | ord("/") << 8 | _OPEN
                    length = 2 + _name_end(data, name, stop) - name
                    while at < stop and _word(data, at, length) != closing:
                        at += 1
        while current != root:
            ends[current], current = elements, parents[current]
        ends[root] = elements
    return elements, runs


@kernel
def _copy_text(data: ByteArray, at: int, stop: int, exact: bool, text: ByteArray, size: int) -> int:
    after_space = False
    while at < stop:
        byte, at = data[at], at + 1
        if byte == ord("&") and _word(data, at - 1, 6) == _NO_BREAK_SPACE:
            byte, at = np.uint8(_SPACE), at + 5
        is_space = byte <= _SPACE and not exact
        text[size] = _SPACE if is_space else byte
        size += not (is_space and after_space)
        after_space = is_space
    return size
