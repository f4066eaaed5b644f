"""Which earlier files a new name delivers again: rotated, compressed or dumped anew."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache

import numpy as np

from gramline.core.arrays import UInt64Array
from gramline.storage.store.ledger import Batch, Ledger, Source
from gramline.storage.store.objects import Objects
from gramline.storage.store.parts import CONTENT, read_table
from gramline.workspace.intake.repeats import counts_in

CONVINCING_ROWS = 20  # Two files may share fewer distinct rows by chance.
COPIED_SHARE = 0.9
MOST_CANDIDATES = 3
_PACKAGING = re.compile(r"([.-]\d+)?(\.(gz|zstd?|bz2|xz))?")  # What rotating and compressing add.


def lineage_of(sources: Mapping[str, Source], key: str) -> str:
    return (sources[key].lineage or key) if key in sources else key


def batches_by_lineage(ledger: Ledger, corpus: str) -> dict[str, list[Batch]]:
    lineages = defaultdict(list)
    for batch in ledger.batches_of(corpus):
        if not batch.retired:
            lineages[lineage_of(ledger.sources, batch.source)].append(batch)
    return lineages


class LineageFinder:
    """It knows a file again by its rows. Parts' samples of hashes say which files to compare."""

    def __init__(self, objects: Objects, lineages: Mapping[str, list[Batch]]) -> None:
        self._objects, self._lineages = objects, lineages
        self._contents = lru_cache(maxsize=8)(self._read_contents)
        self._distinct = lru_cache(maxsize=8)(lambda files: np.unique(self._contents(files)))
        self._by_sample: dict[int, list[str]] = defaultdict(list)
        for lineage, batches in lineages.items():
            self.note(lineage, batches)

    def note(self, lineage: str, batches: Iterable[Batch]) -> None:
        for value in _sample(batches):
            self._by_sample[value].append(lineage)

    def candidates(self, batch: Batch) -> list[str]:
        """The lineages that may share rows with a batch, the likeliest first."""
        latest = (self._by_sample.get(value, [])[-MOST_CANDIDATES:] for value in _sample([batch]))
        hits = Counter(
            lineage for some in latest for lineage in some if self._lineages.get(lineage)
        )
        return [lineage for lineage, _ in hits.most_common()]

    def _read_contents(self, files: tuple[str, ...]) -> UInt64Array:
        tables = (read_table(self._objects, file, [CONTENT]) for file in files)
        return np.concatenate([np.zeros(0, np.uint64), *(t[CONTENT].to_numpy() for t in tables)])

    def _files(self, lineages: Iterable[str], tails: bool = True) -> tuple[str, ...]:
        batches = (batch for lineage in lineages for batch in self._lineages[lineage])
        return tuple(p.file for batch in batches for p in batch.parts if tails or not p.tail)

    def continues(self, batch: Batch, lineages: Collection[str]) -> bool:
        """Whether a file takes the place of some that have gone.

        It begins with all their rows, or the smaller side has most of its rows in the other.
        """
        files, earlier_files = tuple(part.file for part in batch.parts), self._files(lineages)
        rows, earlier = self._contents(files), self._contents(earlier_files)
        finished = self._contents(self._files(lineages, tails=False))
        if len(finished) and np.array_equal(rows[: len(finished)], finished):
            return True
        shared = self._shared(files, earlier_files)
        return 2 * shared > len(earlier) or (2 * shared > len(rows) and shared >= CONVINCING_ROWS)

    def copies(self, batch: Batch, lineage: str, by_content_alone: bool) -> bool:
        """Whether a file holds the rows of one that is still there."""
        last = self._lineages[lineage][-1]
        if set(last.columns) != set(batch.columns) and last.columns:
            return False
        files, earlier_files = tuple(part.file for part in batch.parts), self._files([lineage])
        rows, earlier = self._contents(files), self._contents(earlier_files)
        shorter, longer = sorted([batch.name, last.name], key=len)
        if longer.startswith(shorter) and _PACKAGING.fullmatch(longer, len(shorter)):
            return self.continues(batch, [lineage])
        needed = max(COPIED_SHARE * len(earlier), CONVINCING_ROWS)
        return by_content_alone and len(rows) >= needed <= self._shared(files, earlier_files)

    def _shared(self, files: tuple[str, ...], others: tuple[str, ...]) -> int:
        """Distinct rows only, since two days of a few stock phrases have all of them in common."""
        return int(counts_in(self._distinct(files), [self._distinct(others)]).sum())


def _sample(batches: Iterable[Batch]) -> Sequence[int]:
    return [value for batch in batches for part in batch.parts for value in part.sample]
