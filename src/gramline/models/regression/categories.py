"""Categorical columns as indicators: a 0/1 feature for each value but the baseline."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import BoolArray, Float64Array, Int64Array
from gramline.core.errors import InputError
from gramline.core.progress import quantity
from gramline.models.common.features import some_of

MOST_VALUES = 1000
_BLOCK_CELLS = 1 << 19  # Indicators are made for a few rows at a time, since there may be many.


def _cells(categories: pa.StructArray) -> list[pa.Array]:
    """Each column. A missing cell is a value like any other: the empty one."""
    return [_spelt_alike(column.fill_null("")) for column in categories.flatten()]


def _spelt_alike(cells: pa.Array) -> pa.Array:
    """What a CSV file writes as 1935.0 or True, as it comes from a typed column: 1935 or true."""
    encoded = cells.dictionary_encode()
    values = pc.replace_substring_regex(encoded.dictionary, r"^(-?\d+)\.0+$", r"\1")
    is_boolean = pc.is_in(pc.utf8_lower(values), pa.array(["true", "false"]))
    return pc.if_else(is_boolean, pc.utf8_lower(values), values).take(encoded.indices)


def are_blank(categories: pa.StructArray) -> BoolArray:
    return np.asarray(np.all([pc.equal(column, "") for column in _cells(categories)], axis=0))


def values_in(batches: Iterable[pa.StructArray], names: list[str]) -> dict[str, list[str]]:
    """Each column's values in sorted order, with the empty one last."""
    found: dict[str, set[str]] = {name: set() for name in names}
    for categories in batches:
        for name, column in zip(names, _cells(categories), strict=True):
            found[name].update(pc.unique(column)[: MOST_VALUES + 1].to_pylist())
            if len(found[name]) > MOST_VALUES:
                raise InputError(
                    f'The column "{name}" has more than {MOST_VALUES:,} values, so it is an id or '
                    "free text rather than a category. Name the other columns with "
                    "--column features=a,b."
                )
    return {name: sorted(values, key=lambda v: (not v, v)) for name, values in found.items()}


class Categories:
    """`values` has each column's values. The first is its baseline, if the column has one."""

    def __init__(self, values: dict[str, list[str]], intercept: bool, bayesian: bool) -> None:
        self.values = values
        # A column's indicators add up to a constant. Least squares can have only one such term.
        self._baselines = [int(not bayesian and (intercept or j > 0)) for j in range(len(values))]
        self.names = [
            f"{name}={value or '(missing)'}"
            for name, baseline in zip(values, self._baselines, strict=True)
            for value in values[name][baseline:]
        ]

    @property
    def notes(self) -> list[str]:
        described = []
        for (name, values), baseline in zip(self.values.items(), self._baselines, strict=True):
            count = quantity(len(values), "value")
            against = f', against "{values[0]}"' if baseline else ""
            described.append(f'"{name}" ({count}{against})')
        return [f"Taken as categories: {some_of(described)}."] if described else []

    def codes(self, batch: pa.RecordBatch) -> Int64Array:
        """[row, column]: the place of each cell among its column's values, or -1 for a new one."""
        columns = _cells(batch.column("categories")) if "categories" in batch.schema.names else []
        if len(columns) != len(self.values):
            listed = f" ({some_of(list(self.values))})" if self.values else ""
            raise InputError(
                f"The model has {quantity(len(self.values), 'category', 'categories')}{listed}, "
                f"but the rows have {len(columns)}."
            )
        codes = np.empty((len(batch), len(columns)), np.int64)
        for j, (column, values) in enumerate(zip(columns, self.values.values(), strict=True)):
            codes[:, j] = pc.index_in(column, pa.array(values, pa.string())).fill_null(-1)
        return codes

    def blocks(
        self, numbers: Float64Array, codes: Int64Array
    ) -> Iterator[tuple[slice, Float64Array]]:
        """Some rows at a time, with their indicators after their numbers."""
        if not self.values:
            yield slice(None), numbers
            return
        step = max(_BLOCK_CELLS // (numbers.shape[1] + len(self.names) + 1), 256)
        for start in range(0, max(len(numbers), 1), step):
            rows = slice(start, start + step)
            indicators = [
                codes[rows, j, None] == np.arange(self._baselines[j], len(values))
                for j, values in enumerate(self.values.values())
            ]
            yield rows, np.hstack([numbers[rows], *indicators])
