"""A bounded sample of parts, which seldom changes when one more arrives."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
from xxhash import xxh3_64_intdigest

from gramline.core.memo import each
from gramline.storage.store.views import View

MOST_PARTS = 64
MOST_BYTES = 256 << 20
MOST_ROWS = 250_000  # Of those parts, every so many rows are measured.
QUOTED_BYTES = 48 << 20


def sample(views: list[View], sizes: Sequence[int], most: int) -> dict[int, float]:
    """Up to `most` views by position, large ones likelier and first, with how many each stands for.

    This is priority sampling (Duffield, Lund and Thorup 2007), so weighted sums are unbiased. A
    view's random number never changes, so the sample changes only if a new view enters it.
    """
    priorities = np.array(sizes, np.float64) / np.array(each(_uniform, views), np.float64)
    candidates = np.arange(len(views))
    if len(views) > most + 1:
        candidates = np.argpartition(-priorities, most)[: most + 1]
    ranked = sorted(candidates.tolist(), key=lambda place: (-priorities[place], place))
    best_left_out = float(priorities[ranked.pop()]) if len(ranked) > most else 0
    return {place: max(1.0, best_left_out / sizes[place]) for place in ranked if sizes[place]}


def _uniform(view: View) -> float:
    """It does not go by the part's id, which two stores of the same rows would not share."""
    seed = f"{view.batch.number} {view.part.rows} {view.part.bytes}"
    return (xxh3_64_intdigest(seed.encode()) + 1) / 2**64


def sample_of_views(views: list[View]) -> list[tuple[View, float]]:
    """By their rows, and as many as can be read in a moment."""
    parts = [view.part for view in views]
    fitting = MOST_BYTES * len(parts) // max(sum(part.bytes for part in parts), 1)
    chosen = sample(views, [part.rows for part in parts], min(MOST_PARTS, max(fitting, 1)))
    return [(views[place], weight) for place, weight in chosen.items()]


def quotable(views: list[View], least: int = 1) -> set[str]:
    """The ids of the first parts, as many as are worth reading whole for a few of their rows."""
    sizes = accumulate(view.part.bytes for view in views)
    fitting = sum(size <= QUOTED_BYTES for size in sizes)
    return {view.part.id for view in views[: max(fitting, least, 1)]}
