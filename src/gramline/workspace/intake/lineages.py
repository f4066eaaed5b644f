"""Which earlier files a new name delivers again: rotated, compressed or dumped anew.

A table may also come back cut into other files, so the files of one wave are looked at together.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Container, Iterable, Iterator, Mapping
from functools import cache

import numpy as np

from gramline.core.arrays import UInt32Array, UInt64Array, among
from gramline.storage.store.ledger import Batch, Ledger, SourceRecord
from gramline.storage.store.objects import Objects
from gramline.storage.store.parts import KEY, read_table
from gramline.workspace.intake.pool import CONVINCING_ROWS, RowPool
from gramline.workspace.intake.sameness import files_of, rough_hashes_of
from gramline.workspace.intake.samples import StoredSamples, samples_of

COPIED_SHARE = 0.9
MOST_CANDIDATES = 3  # Of those that only a few sampled rows speak for.
_PACKAGING = re.compile(r"([.-]\d+)?(\.(gz|zstd?|bz2|xz))?")  # What rotating and compressing add.


def lineage_of(sources: Mapping[str, SourceRecord], key: str) -> str:
    """A lineage is named by the key of its first file."""
    return (sources[key].lineage or key) if key in sources else key


def batches_by_lineage(ledger: Ledger, corpus: str) -> dict[str, list[Batch]]:
    joined = {key: source.lineage for key, source in ledger.sources.items() if source.lineage}
    lineages = defaultdict(list)
    for batch in ledger.batches_of(corpus):
        if not batch.retired:
            lineages[joined.get(batch.source, batch.source)].append(batch)
    return lineages


def rows_delivered(batches: Iterable[Batch]) -> int:
    """With those that were left out as repeats."""
    return sum(batch.rows + (batch.repeats.rows if batch.repeats else 0) for batch in batches)


class LineageFinder:
    """It knows a file again by its rows. Parts' samples of hashes say which files to compare."""

    def __init__(
        self,
        objects: Objects,
        lineages: Mapping[str, list[Batch]],
        sources: Mapping[str, SourceRecord],
        stored: list[Batch],
    ) -> None:
        """`lineages` and `sources` follow the wave, and `stored` are the batches from before it."""
        self._objects, self._lineages, self._sources = objects, lineages, sources
        self._hashes = cache(lambda file: rough_hashes_of(objects, file))
        self._by_sample: dict[int, list[str]] = defaultdict(list)
        self._noted: set[str] = set()
        self._stored, self._stored_samples = stored, StoredSamples(stored)

    def expect(self, drafts: list[Batch]) -> None:
        """Looks up the wave's samples among the stored ones, before anything else is asked."""
        for value, lineage in self._stored_with(np.array(samples_of(drafts), np.uint32)):
            self._by_sample[value].append(lineage)

    def note(self, lineage: str, batches: Iterable[Batch]) -> None:
        """Makes batches of this wave known to the files that follow them."""
        self._noted.add(lineage)
        for value in samples_of(batches):
            self._by_sample[value].append(lineage)

    def _stored_with(self, values: UInt32Array) -> Iterator[tuple[int, str]]:
        """Each stored sample that is among the values, with its lineage. The oldest come first."""
        for value, batch in self._stored_samples.among(values):
            yield value, lineage_of(self._sources, batch.source)

    def _candidates(self, batch: Batch) -> list[str]:
        """The lineages whose samples meet a batch's, the likeliest first."""
        hits = [
            lineage
            for value in samples_of([batch])
            if value in self._by_sample
            for lineage in self._by_sample[value][-MOST_CANDIDATES:]
            if self._lineages.get(lineage)
        ]
        return [lineage for lineage, _ in Counter(hits).most_common()] if hits else []

    def _sampled_in(self, drafts: Iterable[Batch], lineages: Container[str]) -> list[str]:
        """The lineages that have over half of their samples anywhere in some new files."""
        files = [part.file for draft in drafts for part in draft.parts]
        if not lineages or not files:
            return []
        keys = np.concatenate([read_table(self._objects, f, [KEY])[KEY].to_numpy() for f in files])
        met = [lineage for _, lineage in self._stored_with(keys.astype(np.uint32))]
        met += sorted(lineage_of(self._sources, name) for name in self._noted)
        samples = {
            name: sample
            for name in dict.fromkeys(met)
            if name in lineages and (sample := samples_of(self._lineages.get(name, ())))
        }
        if not samples:
            return []
        sizes = np.array([len(sample) for sample in samples.values()])
        values = np.array([value for sample in samples.values() for value in sample], np.uint32)
        found = among(values, np.sort(keys.astype(np.uint32)))
        hits = np.bincount(np.repeat(np.arange(len(sizes)), sizes), found)
        return [name for name, most in zip(samples, 2 * hits > sizes, strict=True) if most]

    def rows_of(self, batches: Iterable[Batch], tails: bool = True) -> UInt64Array:
        """A hash of each row's input and answers."""
        hashes = map(self._hashes, files_of(batches, tails))
        return np.concatenate([np.zeros(0, np.uint64), *hashes])

    def _pool(self, lineages: Iterable[str]) -> RowPool:
        return RowPool({name: self.rows_of(self._lineages[name]) for name in lineages})

    def continued(self, drafts: list[Batch], vanished: Collection[str]) -> dict[str, list[str]]:
        """By each new file's key, the lineages of files that have gone whose place it takes."""
        likely = {d.source: [c for c in self._candidates(d) if c in vanished] for d in drafts}
        # A small piece of a big file has none of its samples, so the latest are always compared.
        compared = {*self._latest(vanished), *self._sampled_in(drafts, vanished)}
        if not drafts or not (compared := compared.union(*likely.values())):
            return {}
        pool, found = self._pool(sorted(compared)), {}

        def mostly_within(rows: UInt64Array) -> list[str]:
            return pool.within(rows, share=0.5, least=min(CONVINCING_ROWS, len(rows) // 2 + 1))

        # The lineages whose rows are in the new files as a whole, if in no single one.
        recut = set(mostly_within(self.rows_of(drafts)))
        for draft in drafts:
            rows = self.rows_of([draft])
            names, shared = pool.sharing(rows)
            is_piece = 2 * shared > len(rows) and (shared >= CONVINCING_ROWS or recut & set(names))
            likeliest = likely[draft.source][:MOST_CANDIDATES]
            found[draft.source] = [
                name for name in likeliest if self.continues([draft], self._lineages[name])
            ]
            found[draft.source] += names if is_piece else mostly_within(rows)
        return found

    def _latest(self, lineages: Container[str]) -> list[str]:
        """The few of some lineages whose last batches are the newest."""
        latest: dict[str, None] = {}
        for batch in reversed(self._stored):
            if not batch.retired and (name := lineage_of(self._sources, batch.source)) in lineages:
                latest[name] = None
                if len(latest) == MOST_CANDIDATES:
                    break
        return list(latest)

    def copied(self, drafts: list[Batch], present: Container[str]) -> dict[str, list[str]]:
        """By each new file's key, the lineages that it copies, alone or with the other new ones."""
        shapes = {frozenset(draft.columns) for draft in drafts}
        sampled = self._sampled_in(drafts, present)
        if not (likely := [name for name in sampled if self._columns(name) in shapes]):
            return {}
        whole = self._pool(likely).within(self.rows_of(drafts), COPIED_SHARE, CONVINCING_ROWS)
        if not whole:
            return {}
        pool, found = self._pool(whole), {}
        for draft in drafts:
            rows = self.rows_of([draft])
            names, shared = pool.sharing(rows)
            if 2 * shared <= len(rows):
                names = pool.within(rows, COPIED_SHARE, CONVINCING_ROWS)
            found[draft.source] = [n for n in names if self._columns(n) == set(draft.columns)]
        return found

    def originals(self, draft: Batch, vanished: Container[str], by_content: bool) -> list[str]:
        """The lineages that one file copies, which may have come just before it in its wave."""
        likely = [c for c in self._candidates(draft) if c not in vanished][:MOST_CANDIDATES]
        found = [c for c in likely if self._copies(draft, c, by_content)]
        explained = sum(batch.rows for name in found for batch in self._lineages[name])
        if found and by_content and draft.rows > explained:  # It may be several files in one.
            present = {name for name in self._lineages if name not in vanished}
            found += self.copied([draft], present).get(draft.source, [])
        return found

    def continues(self, batches: list[Batch], earlier: list[Batch]) -> bool:
        """Whether some rows take the place of earlier ones.

        They begin with all of those, or the smaller side has most of its rows in the other.
        """
        rows, old = self.rows_of(batches), self.rows_of(earlier)
        finished = self.rows_of(earlier, tails=False)
        if len(finished) and np.array_equal(rows[: len(finished)], finished):
            return True
        shared = len(np.intersect1d(rows, old))
        return 2 * shared > len(old) or (2 * shared > len(rows) and shared >= CONVINCING_ROWS)

    def _columns(self, lineage: str) -> frozenset[str]:
        latest_first = reversed(self._lineages[lineage])
        return frozenset(next((batch.columns for batch in latest_first if batch.columns), ()))

    def _copies(self, batch: Batch, lineage: str, by_content: bool) -> bool:
        """Whether a file holds the rows of one that is still there."""
        earlier = self._lineages[lineage]
        if self._columns(lineage) != set(batch.columns):
            return False
        shorter, longer = sorted([batch.name, earlier[-1].name], key=len)
        if longer.startswith(shorter) and _PACKAGING.fullmatch(longer, len(shorter)):
            return self.continues([batch], earlier)
        needed = max(COPIED_SHARE * sum(other.rows for other in earlier), CONVINCING_ROWS)
        if not by_content or batch.rows < needed:
            return False
        rows, old = self.rows_of([batch]), self.rows_of(earlier)
        return len(np.intersect1d(rows, old)) >= needed
