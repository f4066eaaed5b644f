"""Sorted runs of counts, and how several read as one."""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import TypeVar

import numpy as np
import pyarrow as pa

from gramline.core.arrays import Int32Array, Int64Array
from gramline.core.limits import limits
from gramline.core.threads import parallel_map
from gramline.models.counting.blocks import NgramBlock, merge
from gramline.models.text.sentences import united

R = TypeVar("R")
Task = Callable[[], NgramBlock]

BLOCK_ROWS = 1 << 16
_MERGE_MEMORY_DIVISOR = 16  # The blocks that a merge holds take a sixteenth of the limit.
_LEAST_MERGE_ROWS = 1024


class CountRun(ABC):
    """A sorted run: counted n-grams in ascending order, with their vocabulary.

    The vocabulary is in byte order, so mapping its ids to those of a larger one keeps a run sorted.
    """

    def __init__(self, words: pa.Array, occurrences: Int64Array, order: int) -> None:
        self.words = words
        self.occurrences = occurrences  # For each word, how many n-grams start with it.
        self.order = order

    @abstractmethod
    def tasks(self, first_words: range, rows: int) -> Iterator[Task]:
        """The work that gives the n-grams that start with `first_words`, about `rows` at a time."""

    def map(
        self, function: Callable[[NgramBlock], R], first_words: range | None = None
    ) -> Iterator[R]:
        """`function` of each block of n-grams, in order. A block may be empty."""
        wanted = range(len(self.words)) if first_words is None else first_words
        return parallel_map(lambda task: function(task()), self.tasks(wanted, BLOCK_ROWS))

    def ranges(self, first_words: range, rows: int) -> list[range]:
        """Ranges of first words with about `rows` n-grams each. A commoner word stands alone."""
        ends = np.cumsum(self.occurrences[first_words.start : first_words.stop])
        crossing = np.flatnonzero(np.diff(ends // rows, prepend=0))
        common = crossing[self.occurrences[first_words.start + crossing] >= rows]
        cuts = sorted({0, *common.tolist(), *(crossing + 1).tolist(), len(ends)})
        return [first_words[start:stop] for start, stop in pairwise(cuts)]


def merged(runs: Sequence[CountRun]) -> CountRun:
    """The sum of runs of one order, which is computed as it is read."""
    runs = [run for run in runs if run.occurrences.any()]
    return runs[0] if len(runs) == 1 else _Merged(runs)


def side_by_side(
    first: CountRun, second: CountRun
) -> tuple[pa.Array, Iterator[tuple[NgramBlock, NgramBlock]]]:
    """The words of both runs, and pairs of blocks with the same n-grams and each run's counts."""

    def aligned(blocks: list[NgramBlock]) -> tuple[NgramBlock, NgramBlock]:
        left, right = blocks
        both = merge([left, right])
        in_first = merge([left, NgramBlock(right.ids, np.zeros_like(right.counts))])
        return in_first, NgramBlock(both.ids, both.counts - in_first.counts)

    run = _Merged([first, second])
    return run.words, parallel_map(aligned, run.steps(range(len(run.words)), BLOCK_ROWS))


class _Merged(CountRun):
    def __init__(self, runs: Sequence[CountRun]) -> None:
        orders = {run.order for run in runs}
        if len(orders) > 1:
            raise ValueError(f"Runs of the orders {sorted(orders)} cannot be merged.")
        words, self._renamings = united([run.words for run in runs])
        super().__init__(words, np.zeros(len(words), np.int64), max(orders, default=1))
        self._runs = runs
        for run, renamed in zip(runs, self._renamings, strict=True):
            self.occurrences[renamed] += run.occurrences

    def tasks(self, first_words: range, rows: int) -> Iterator[Task]:
        for taken in self.steps(first_words, rows):
            yield partial(merge, [block for block in taken if len(block.counts)])

    def steps(self, first_words: range, rows: int) -> Iterator[list[NgramBlock]]:
        """Each step takes from every run the n-grams up to the least of their blocks' last ones."""
        row_bytes = 4 * self.order + 8
        affordable = (
            limits().memory // _MERGE_MEMORY_DIVISOR // (row_bytes * max(len(self._runs), 1))
        )
        readers = [
            _Reader(run, renamed, first_words, min(rows, affordable + _LEAST_MERGE_ROWS))
            for run, renamed in zip(self._runs, self._renamings, strict=True)
        ]
        while unfinished := [reader for reader in readers if reader.refill()]:
            bound = min(reader.held.ids[-1].tolist() for reader in unfinished)
            yield [reader.take(bound) for reader in readers]


class _Reader:
    """A run's next n-grams, in merged ids."""

    def __init__(self, run: CountRun, renamed: Int32Array, first_words: range, rows: int) -> None:
        wanted = range(*np.searchsorted(renamed, [first_words.start, first_words.stop]))
        self._tasks, self._renamed, self._rows = run.tasks(wanted, rows), renamed, rows
        self.held = NgramBlock.empty(0, run.order)

    def refill(self) -> bool:
        """Whether any n-grams are left. Topping up early keeps the steps of a merge large."""
        while len(self.held.counts) < self._rows // 2 and (task := next(self._tasks, None)):
            ids, counts = task()
            ids = np.concatenate([self.held.ids, self._renamed.take(ids, mode="clip")])
            self.held = NgramBlock(ids, np.concatenate([self.held.counts, counts]))
        return len(self.held.counts) > 0

    def take(self, bound: list[int]) -> NgramBlock:
        size = bisect_right(self.held.ids, bound, key=np.ndarray.tolist)
        taken, self.held = self.held.cut(0, size), self.held.cut(size)
        return taken
