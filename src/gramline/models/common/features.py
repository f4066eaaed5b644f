"""Numeric features: their names, and the rows that have a number in each."""

from collections import Counter

import numpy as np
import pyarrow as pa

from gramline.core.arrays import Array, BoolArray, Float64Array
from gramline.core.errors import InputError
from gramline.core.progress import quantity
from gramline.models.roles import feature_matrix

LARGEST = 1e75  # Beyond this, a squared value over a small variance overflows.


def feature_names(columns: list[str], width: int) -> list[str]:
    """A name for each feature: its column's, or its place in a list column."""
    return columns if len(columns) == width else [f"{columns[0]}[{j}]" for j in range(width)]


def some_of(items: list[str], separator: str = ", ", most: int = 8) -> str:
    """The first items, for a message."""
    if len(items) > most:
        items = [*items[:most], f"and {len(items) - most} more"]
    return separator.join(items)


def padded(size: int) -> int:
    """`size` rounded up to a multiple of four, for kernels that take four columns at a time."""
    return -(-size // 4) * 4


def usable(values: Float64Array) -> BoolArray:
    return np.abs(values) <= LARGEST


def _all_usable(values: Float64Array) -> bool:
    """A quick test by the sum of squares. After False, each value must be checked."""
    flat = values.ravel()
    return bool(np.einsum("i,i", flat, flat) <= LARGEST**2)


def _usable_rows(values: Float64Array, allow_missing: bool) -> BoolArray:
    if not allow_missing:
        return np.asarray(usable(values).all(axis=1))
    valid = usable(values)
    return np.asarray((valid | np.isnan(values)).all(axis=1) & valid.any(axis=1))


def known_features(
    features: pa.Array, names: list[str], allow_missing: bool = False
) -> tuple[Float64Array, BoolArray]:
    """The features as a matrix, and which rows can be used. The others are zeros.

    With `allow_missing`, a row may have NaN in all but one of its columns.
    """
    values, known = feature_matrix(features)
    if not known.any():
        return np.zeros((len(known), len(names))), known
    if values.shape[1] != len(names):
        listed = some_of(names, most=5)
        raise InputError(
            f"The model has {quantity(len(names), 'feature')} ({listed}), "
            f"but the rows have {values.shape[1]}."
        )
    if known.all() and _all_usable(values):
        return values, known
    known = known & _usable_rows(values, allow_missing)
    return np.where(known[:, None], values, 0.0), known


def nulled(values: Array, known: BoolArray) -> pa.Array:
    """A column that is null in the rows that are not known."""
    return pa.array(values, mask=None if known.all() else ~known)


class Gaps:
    """Counts, by column, the values that keep rows out of training."""

    def __init__(self, allow_missing: bool = False) -> None:
        self._allow_missing = allow_missing
        self._counts: Counter[str] = Counter()

    def usable_rows(self, values: Float64Array, present: BoolArray, names: list[str]) -> BoolArray:
        """Which of the rows that are `present` can be trained on."""
        if _all_usable(values):
            return present
        wrong = np.abs(values) > LARGEST if self._allow_missing else ~usable(values)
        self._counts += dict(zip(names, wrong[present].sum(axis=0).tolist(), strict=True))
        return present & _usable_rows(values, self._allow_missing)

    @property
    def notes(self) -> list[str]:
        listed = some_of([f'"{name}" ({count:,})' for name, count in self._counts.most_common()])
        what = "an infinite" if self._allow_missing else "a missing, infinite"
        note = f"Rows with {what} or huge value were left out, by column: {listed}."
        return [note] if listed else []
