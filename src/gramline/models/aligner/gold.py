"""Gold links, in Pharaoh or NAACL form, and the statistics of the alignment error rate."""

import os
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import Array, Arrays, BoolArray, Int64Array, lists_from, offsets_of
from gramline.core.errors import InputError
from gramline.models.aligner.links import Links

_PHARAOH = r"^(?P<source>\d{1,9})(?P<label>[-?pP])(?P<target>\d{1,9})$"
# Mihalcea and Pedersen 2003: sentence, source and target count from 1; then S or P, and confidence.
_NAACL = (
    r"^(?P<sentence>\d{1,9})\s+(?P<source>\d{1,9})\s+(?P<target>\d{1,9})"
    r"(?:\s+(?P<label>[SPsp]))?(?:\s+\d*\.?\d+)?$"
)
_HINTS = {
    _PHARAOH: 'Write Pharaoh links like "0-0 1-2", with "3?4" for a possible link.',
    _NAACL: 'A NAACL line is like "17 3 4 S": sentence, source word, target word, and S or P.',
}
MOST_SENTENCES = 1_000_000


class Gold(NamedTuple):
    rows: Int64Array
    source: Int64Array
    target: Int64Array
    sure: BoolArray
    annotated: BoolArray  # For each row. A null or blank row has no annotation.

    @classmethod
    def parse(cls, texts: pa.Array) -> "Gold":
        """Each row holds Pharaoh links, or its sentence's NAACL lines."""
        texts = pc.utf8_trim_whitespace(texts.fill_null(""))
        is_naacl = pc.match_substring_regex(texts, r"^\d+\s")
        links, rows = _split_items(pc.if_else(is_naacl, "", texts), r"\s+")
        lines, line_rows = _split_items(pc.if_else(is_naacl, texts, ""), r"[\r\n]+")
        pharaoh, naacl = _parse_items(links, _PHARAOH), _parse_items(lines, _NAACL)
        of_words = (naacl["source"] > 0) & (naacl["target"] > 0)  # Word 0 is the null word.
        return cls(
            np.concatenate([rows, line_rows[of_words]]),
            np.concatenate([pharaoh["source"], naacl["source"][of_words] - 1]),
            np.concatenate([pharaoh["target"], naacl["target"][of_words] - 1]),
            np.concatenate([pharaoh["sure"], naacl["sure"][of_words]]),
            np.asarray(pc.not_equal(texts, "")),
        )

    def statistics(
        self, predicted: Links, heights: Int64Array, widths: Int64Array, sources: pa.Array
    ) -> Arrays:
        """For each row, the sizes of the sets in Och and Ney's (2000) error rate."""
        too_far = (self.source >= heights[self.rows]) | (self.target >= widths[self.rows])
        outside = np.flatnonzero(too_far)
        if len(outside):
            link, row = outside[0], self.rows[outside[0]]
            raise InputError(
                f"The gold link {self.source[link]}-{self.target[link]} is outside the pair that "
                f"starts {(sources[row].as_py() or '')[:40]!r}, which has {heights[row]} source "
                f"and {widths[row]} target words. Pharaoh links are source-target, and count "
                "space-separated words from 0."
            )
        firsts = offsets_of(heights * widths)

        def cells(links: "Gold | Links") -> Array:
            rows = links.rows
            return firsts[rows] + links.source * widths[rows] + links.target

        def count_by_row(linked: Int64Array) -> Int64Array:
            return np.diff(np.searchsorted(np.unique(linked), firsts)) * self.annotated

        possible, proposed = cells(self), cells(predicted)
        sure = possible[self.sure]
        return {
            "proposed": count_by_row(proposed),
            "sure": count_by_row(sure),
            "proposed_sure": count_by_row(np.intersect1d(proposed, sure)),
            "proposed_possible": count_by_row(np.intersect1d(proposed, possible)),
        }


def read_links(path: str | os.PathLike[str]) -> pa.Array:
    """A file as a `links` column: a line of Pharaoh links for each row, or NAACL lines."""
    try:
        text = Path(path).read_text("utf-8-sig")
        if not re.match(r"\s*\d+[ \t]", text):
            column = pa.array(text.removesuffix("\n").split("\n") if text else [], pa.string())
            Gold.parse(column)
            return column
        lines, _ = _split_items(pa.array([text]), r"\n")
        sentences = _parse_items(lines, _NAACL)["sentence"]
    except (OSError, UnicodeDecodeError, InputError) as error:
        raise InputError(f"{path}: {error}") from None
    if len(wrong := sentences[(sentences < 1) | (sentences > MOST_SENTENCES)]):
        raise InputError(
            f"{path} names sentence {wrong[0]}, but they count from 1 to {MOST_SENTENCES:,}."
        )
    ordered = lines.take(np.argsort(sentences, kind="stable"))
    return pc.binary_join(lists_from(ordered, offsets_of(np.bincount(sentences - 1))), "\n")


def _split_items(texts: pa.Array, separator: str) -> tuple[pa.Array, Int64Array]:
    """The items that are not blank, and the row of each."""
    lists = pc.split_pattern_regex(texts, separator)
    items = pc.utf8_trim_whitespace(lists.flatten())
    filled = pc.not_equal(items, "")
    return items.filter(filled), np.asarray(pc.list_parent_indices(lists).filter(filled))


def _parse_items(items: pa.Array, pattern: str) -> Arrays:
    matches = pc.extract_regex(items, pattern)
    if matches.null_count:
        wrong = items.filter(matches.is_null())[0].as_py()
        raise InputError(f"{wrong[:40]!r} is not a gold link. {_HINTS[pattern]}")
    names = [name for name in matches.type.names if name != "label"]
    numbers = {name: np.asarray(matches.field(name).cast(pa.int64())) for name in names}
    sure = pc.is_in(matches.field("label"), pa.array(["-", "S", "s", ""]))
    return numbers | {"sure": np.asarray(sure)}
