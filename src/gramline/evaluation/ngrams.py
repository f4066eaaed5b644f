"""A text's commonest n-grams, and those that it uses most differently from another text.

All n-grams are counted exactly. They pass by in sorted blocks, and only the best are kept.
"""

from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import Annotated

import numpy as np
import pyarrow as pa

from gramline.core.arrays import Array, BoolArray, Int32Array
from gramline.core.errors import InputError
from gramline.core.files import Scratch
from gramline.core.settings import Settings, about
from gramline.evaluation.drift.divergence import divergence_parts
from gramline.models.counting import CountRun, count, merged, open_run, write_run
from gramline.models.counting.grouping import duckdb_engine
from gramline.models.counting.ngrams import spelled
from gramline.models.counting.runs import side_by_side
from gramline.models.text.sentences import BOS, EOS
from gramline.models.text.tokens import Tokenize

Texts = Iterable[pa.Array]


class NgramOptions(Settings, frozen=True, kw_only=True):
    n: Annotated[int, about("How many tokens an n-gram has.", ge=1, le=100)] = 3
    top: Annotated[int, about("How many to list. A comparison lists so many each way.", ge=1)] = 20
    marks: Annotated[bool, about("Count a line's start and end as the tokens <s> and </s>.")] = (
        False
    )


class NothingToCompare(InputError):
    """One side has no n-grams."""


def commonest(texts: Texts, tokenizer: Tokenize, options: NgramOptions) -> pa.Table:
    """`ngram` and `count`. Equal counts come in the order of their tokens' bytes."""
    best = _Best(options, counts=1)
    with duckdb_engine() as engine:
        run = merged(count(texts, tokenizer, options.n, engine))
        for ids, counts in run.map(lambda block: block):
            best.offer(np.where(_is_listed(ids, options), counts, 0), ids, counts)
    _, ids, counts = best.ranked()
    return pa.table({"ngram": spelled(run.words, ids), "count": counts})


def contrast(texts: Texts, others: Texts, tokenizer: Tokenize, options: NgramOptions) -> pa.Table:
    """The most over-used n-grams and then the most under-used, by their part of the divergence."""
    with closing(Scratch()) as scratch:
        runs = [_stored(side, tokenizer, options.n, scratch.path()) for side in (texts, others)]
        total, other_total = (_total(run, options) for run in runs)
        if not total or not other_total:
            side = "The source to compare against" if total else "The source"
            raise NothingToCompare(f"{side} has no {options.n}-grams, so nothing can be compared.")
        over, under = _Best(options, counts=2), _Best(options, counts=2)
        words, pairs = side_by_side(*runs)
        for (ids, counts), (_, other_counts) in pairs:
            is_listed = _is_listed(ids, options)
            ids, counts, other_counts = ids[is_listed], counts[is_listed], other_counts[is_listed]
            parts = divergence_parts(
                np.append(counts, total - counts.sum()),
                np.append(other_counts, other_total - other_counts.sum()),
            )[:-1]
            excess = counts / total - other_counts / other_total
            over.offer(np.where(excess > 0, parts, 0), ids, counts, other_counts)
            under.offer(np.where(excess < 0, parts, 0), ids, counts, other_counts)
    parts, ids, counts, other_counts = map(
        np.concatenate, zip(over.ranked(), under.ranked(), strict=True)
    )
    shares, other_shares = counts / total, other_counts / other_total
    return pa.table(
        {
            "ngram": spelled(words, ids),
            "count": counts,
            "against_count": other_counts,
            "per_million": 1e6 * shares,
            "against_per_million": 1e6 * other_shares,
            "use": pa.array(np.where(shares > other_shares, "over", "under"), pa.string()),
            "contribution": parts,
        }
    )


def _stored(texts: Texts, tokenizer: Tokenize, order: int, folder: Path) -> CountRun:
    """Counts on disk can be read twice, and leave the memory to the other side."""
    with duckdb_engine() as engine:
        write_run(count(texts, tokenizer, order, engine), folder)
    return open_run(folder)


def _total(run: CountRun, options: NgramOptions) -> int:
    return sum(run.map(lambda block: int(block.counts @ _is_listed(block.ids, options))))


def _is_listed(ids: Int32Array, options: NgramOptions) -> BoolArray:
    """Counted n-grams may have sentence marks, and are padded with EOS past the end of a line."""
    if options.marks:  # An EOS before the last place is followed by padding.
        return np.asarray((ids[:, -2:-1] != EOS).all(axis=1))
    return np.asarray((ids[:, 0] != BOS) & (ids[:, -1] != EOS))


class _Best:
    """The n-grams with the highest scores above 0, and their counts. Of equals, the first win."""

    def __init__(self, options: NgramOptions, counts: int) -> None:
        self._most, self._floor, self._size = options.top, 0.0, 0
        no_ids = np.zeros((0, options.n), np.int32)
        self._pieces: list[list[Array]] = [[np.zeros(0), no_ids, *[np.zeros(0, np.int64)] * counts]]

    def offer(self, scores: Array, ids: Int32Array, *counts: Array) -> None:
        chosen = np.flatnonzero(scores > self._floor)
        self._pieces.append([column[chosen] for column in (scores, ids, *counts)])
        self._size += len(chosen)
        if self._size >= 2 * self._most:
            kept = self.ranked()
            self._pieces, self._size, self._floor = [kept], self._most, kept[0][-1]

    def ranked(self) -> list[Array]:
        """The scores, the ids and the counts."""
        columns = [np.concatenate(column) for column in zip(*self._pieces, strict=True)]
        order = np.argsort(-columns[0], kind="stable")[: self._most]
        return [column[order] for column in columns]
