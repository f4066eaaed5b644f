"""The record of an iterative fit, which becomes the `training` table and its curve."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from gramline.core.memory import release_freed
from gramline.core.progress import Progress


class Iteration(NamedTuple):
    phase: str
    iteration: int
    objective: float  # Higher is better.
    seconds: float


class Trace:
    """Drives a loop: `for _ in trace.iterate("em", 100, 1e-6): ...; trace.record(objective)`."""

    def __init__(self, label: str) -> None:
        release_freed()
        self.iterations: list[Iteration] = []
        self.converged = False
        self._progress = Progress(label)
        self._objective = 0.0

    def iterate(self, phase: str, most: int, tolerance: float | None = None) -> Iterator[int]:
        """Counts up to `most`, or until the objective moves by `tolerance` or less."""
        self.converged = False
        for number in range(most):
            previous, start = self._objective, time.perf_counter()
            yield number
            seconds = time.perf_counter() - start
            self.iterations.append(Iteration(phase, number + 1, self._objective, seconds))
            self._progress.update(f"{phase} iteration {number + 1}, at {self._objective:.6g}")
            if number and tolerance is not None and abs(self._objective - previous) <= tolerance:
                self.converged = True
                return

    def record(self, objective: float) -> None:
        self._objective = float(objective)
