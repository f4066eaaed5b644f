"""Keeps one odd page from stalling a run.

Lexbor's time grows with the square of an element's attributes and of the depth of nesting, and its
memory with the formatting that it copies. One quick pass over the tags estimates both.
"""

import re
from typing import Any

import numpy as np

from gramline.cleaning.html.tags import FORMATTING, KEY_BYTES, RAW, SELF_CLOSING, keys_of
from gramline.core.arrays import ByteArray, Int64Array
from gramline.kernels import inline, kernel
from gramline.kernels.scanning import find_byte

_MOST_CHARACTERS = 5_000_000
_MOST_STEPS = 100_000_000  # A few tenths of a second.
_MOST_COPIED_BYTES = 200 << 20
_NODE_BYTES = 200  # About the memory of an element or an attribute, without its text.
_NAME_SLOTS = 1021  # Open elements are counted by their keys modulo this prime.

_RAW_KEYS, _ROOT_KEYS = keys_of(f"{RAW} textarea title"), keys_of("html body")
_SELF_CLOSING_KEYS, _FORMATTING_KEYS = keys_of(SELF_CLOSING), keys_of(FORMATTING)
_LINK_KEY = ord("a")
_LINK_SLOT = _LINK_KEY % _NAME_SLOTS
_STYLES = [name for name in FORMATTING.split() if name != "a"]
_SPACE, _OPEN, _CLOSE, _SLASH, _DASH, _EQUALS, _QUOTE, _APOSTROPHE = b" <>/-=\"'"
_LOWER_CASE = 0x20  # The bit that makes an ASCII letter small.


def within_bounds(page: str) -> bytes:
    """The page in UTF-8, up to where it is too long or would take too long to parse."""
    markup = page[:_MOST_CHARACTERS].encode()
    open_counts, open_bytes = np.zeros((2, _NAME_SLOTS), np.int64)
    data = np.frombuffer(markup, np.uint8)
    stop, copied_bytes, copied_link_bytes = _estimate(data, open_counts, open_bytes)
    markup = markup[:stop]
    if copied_bytes > _MOST_COPIED_BYTES:
        markup = _as_spans(markup, _STYLES)
    if copied_link_bytes > _MOST_COPIED_BYTES:  # Only then, since links tell menus from text.
        markup = _as_spans(markup, ["a"])
    return markup


def _as_spans(markup: bytes, names: list[str]) -> bytes:
    """A span that is left open is never copied."""
    return re.sub(rf"(?i)(</?)(?:{'|'.join(names)})(?=[\s/>])".encode(), rb"\1span", markup)


@kernel
def _estimate(
    data: ByteArray, open_counts: Int64Array, open_bytes: Int64Array
) -> tuple[int, int, int]:
    """Where the parser would have taken too many steps, and the most that it may copy until then.

    That is given for all formatting, and for links alone. For each name, `open_counts` has how many
    such elements are open. For formatting, `open_bytes` has the memory that a copy would take.
    """
    at = steps = depth = root_attributes = formatting_bytes = copied_bytes = copied_link_bytes = 0
    while True:
        start = find_byte(data, at, len(data), _OPEN)
        if start + 3 >= len(data):
            return len(data), copied_bytes, copied_link_bytes
        if data[start + 1] == ord("!") and data[start + 2] == data[start + 3] == _DASH:
            at = _comment_end(data, start)
            continue
        is_end_tag = data[start + 1] == _SLASH
        at = start + 1 + is_end_tag
        if not ord("a") <= data[at] | _LOWER_CASE <= ord("z"):
            continue
        key, at = _read_name(data, at, len(data))
        attributes, at = _read_attributes(data, at)

        slot = key % _NAME_SLOTS
        if open_counts[slot] and (is_end_tag or key == _LINK_KEY):  # A link ends the one before.
            closed_bytes = open_bytes[slot] // open_counts[slot]
            open_bytes[slot] -= closed_bytes
            formatting_bytes -= closed_bytes
            open_counts[slot] -= 1
            depth -= 1
        if not is_end_tag:
            is_formatting = _is_among(key, _FORMATTING_KEYS)
            if is_formatting or not _is_among(key, _SELF_CLOSING_KEYS):
                open_counts[slot] += 1
                depth += 1
            if is_formatting:
                opened_bytes = at - start + _NODE_BYTES * (1 + attributes)
                open_bytes[slot] += opened_bytes
                formatting_bytes += opened_bytes
            if _is_among(key, _ROOT_KEYS):  # Such a tag adds its attributes to the first one's.
                root_attributes += attributes
                steps += attributes * root_attributes
            if _is_among(key, _RAW_KEYS):
                at = _raw_text_end(data, at, key)
        steps += depth + attributes * attributes
        copied_bytes += formatting_bytes
        copied_link_bytes += open_bytes[_LINK_SLOT]
        if steps > _MOST_STEPS:
            return start, copied_bytes, copied_link_bytes


@inline
def _is_among(key: Any, keys: Int64Array) -> Any:
    found = False
    for known in keys:
        found |= known == key
    return found


@inline
def _after_spaces(data: ByteArray, at: Any) -> Any:
    while at < len(data) and data[at] <= _SPACE:
        at += 1
    return at


@inline
def _ends_name(byte: Any) -> Any:
    return byte <= _SPACE or byte in (_SLASH, _CLOSE)


@inline
def _comment_end(data: ByteArray, start: Any) -> Any:
    at = find_byte(data, start, len(data), _CLOSE)
    while at < len(data) and not data[at - 1] == data[at - 2] == _DASH:
        at = find_byte(data, at + 1, len(data), _CLOSE)
    return at


@inline
def _raw_text_end(data: ByteArray, at: Any, key: Any) -> Any:
    at = find_byte(data, at, len(data), _OPEN)
    while at + 2 < len(data):
        if data[at + 1] == _SLASH and _read_name(data, at + 2, at + 3 + KEY_BYTES)[0] == key:
            break
        at = find_byte(data, at + 1, len(data), _OPEN)
    return at


@inline
def _read_name(data: ByteArray, start: Any, stop: Any) -> Any:
    """The key of a tag's name in lower case, and where the name ends."""
    key, at = 0, start
    while at < min(stop, len(data)) and not _ends_name(data[at]):
        if at - start < KEY_BYTES:
            key |= np.int64(data[at] | _LOWER_CASE) << 8 * (at - start)
        at += 1
    return key, at


@inline
def _read_attributes(data: ByteArray, at: Any) -> Any:
    """How many a tag has, and where it ends."""
    count = 0
    while at < len(data) and data[at] != _CLOSE:
        at += 1
        if _ends_name(data[at - 1]):
            continue
        count += 1
        while at < len(data) and not _ends_name(data[at]) and data[at] != _EQUALS:
            at += 1
        at = _after_spaces(data, at)
        if at < len(data) and data[at] == _EQUALS:
            at = _value_end(data, _after_spaces(data, at + 1))
    return count, at


@inline
def _value_end(data: ByteArray, at: Any) -> Any:
    if at < len(data) and data[at] in (_QUOTE, _APOSTROPHE):
        return find_byte(data, at + 1, len(data), data[at]) + 1
    while at < len(data) and data[at] > _SPACE and data[at] != _CLOSE:
        at += 1
    return at
