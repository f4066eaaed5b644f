"""Prepared training data that an iterative method passes over many times."""

from collections.abc import Callable, Iterator

import numpy as np

from gramline.core.arrays import Arrays, frozen
from gramline.core.spill import Spill
from gramline.core.threads import parallel_map

ShardStep = Callable[[Arrays, Arrays], Arrays]
"""`step(shard, parameters)`: a pure function at the top of a module, so a worker can import it."""


class Shards:
    """Shards stay in memory up to half of the spare memory, and are memory-mapped files after that.

    A project on a cluster has a subclass that runs the same steps on its workers.
    """

    def __init__(self) -> None:
        self._shards: list[Arrays] = []
        self._spill = Spill()

    def __len__(self) -> int:
        return len(self._shards)

    def __getitem__(self, index: int) -> Arrays:
        return self._shards[index]

    def __iter__(self) -> Iterator[Arrays]:
        return iter(self._shards)

    def add(self, shard: Arrays) -> None:
        self._shards.append({name: frozen(self._spill.keep(x)) for name, x in shard.items()})

    def map(self, step: ShardStep, parameters: Arrays) -> Iterator[Arrays]:
        """The step's result for each shard, in order."""
        shared = {name: frozen(array) for name, array in parameters.items()}
        return parallel_map(lambda shard: step(shard, shared), self._shards)

    def sum(self, step: ShardStep, parameters: Arrays) -> Arrays:
        """The step's results added up in order, as an E-step needs."""
        totals: Arrays = {}
        for result in self.map(step, parameters):
            for name, array in result.items():
                if name in totals:
                    totals[name] += array
                else:
                    totals[name] = np.array(array)
        return totals
