"""Finds the stored batches that may have some rows, by the few hashes in each part's record."""

from array import array
from collections.abc import Iterable, Iterator

import numpy as np

from gramline.core.arrays import UInt32Array, among
from gramline.core.memo import each
from gramline.storage.store.ledger import Batch

_SIEVE_BITS = 18


def samples_of(batches: Iterable[Batch]) -> list[int]:
    return [value for batch in batches for part in batch.parts for value in part.sample]


class StoredSamples:
    """Those of all the batches that have not been retired, end to end in one array."""

    def __init__(self, batches: list[Batch]) -> None:
        packed = each(_packed_samples, batches)
        self._batches, self._samples = batches, np.frombuffer(b"".join(packed), np.uint32)
        sizes = np.fromiter(map(len, packed), np.int64, len(packed)) // self._samples.itemsize
        self._ends = sizes.cumsum()

    def among(self, values: UInt32Array) -> Iterator[tuple[int, Batch]]:
        """Each sample that is one of the values, with its batch. The oldest come first."""
        # A table of the values' top bits rules most samples out, far quicker than a search.
        shift, sieve = 32 - _SIEVE_BITS, np.zeros(1 << _SIEVE_BITS, np.bool_)
        sieve[values >> shift] = True
        places = np.flatnonzero(sieve[self._samples >> shift])
        if len(places):
            places = places[among(self._samples[places], np.sort(values))]
        owners = np.searchsorted(self._ends, places, "right")
        for value, owner in zip(self._samples[places].tolist(), owners.tolist(), strict=True):
            yield value, self._batches[owner]


def _packed_samples(batch: Batch) -> bytes:
    return array("I", () if batch.retired else samples_of([batch])).tobytes()
