"""Training points: all of them in shards, and an even sample to choose a start on."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gramline.core.arrays import BoolArray, Float64Array
from gramline.models.common.shards import Shards
from gramline.models.gaussian_mixture.tiles import tiled

SHARD_ROWS = 4096
_MOST_PARTS = 32


class Points(NamedTuple):
    shards: Shards
    rows: int
    sample: Float64Array
    constant: BoolArray  # For each column.


def add_shards(shards: Shards, rows: Float64Array) -> Shards:
    for part in np.array_split(rows, -(-len(rows) // SHARD_ROWS)):
        shards.add({"points": tiled(part), "rows": np.array([len(part)])})
    return shards


def variances(rows: Float64Array) -> Float64Array:
    """Of each column, without the copy of all rows that `var` makes."""
    return np.concatenate([rows[:, j : j + 32].var(axis=0) for j in range(0, rows.shape[1], 32)])


def gather(
    blocks: Iterable[Float64Array], shards: Shards, sample_rows: int, seed: int
) -> Points | None:
    """Reads the blocks once. The sample is the rows with the lowest of uniform draws."""
    random = np.random.default_rng(seed)
    kept: list[Float64Array] = []
    draws: list[Float64Array] = []
    rows, bar = 0, 1.0
    for block in filter(len, blocks):
        add_shards(shards, block)
        if not rows:
            first, constant = block[0], np.ones(block.shape[1], np.bool_)
        constant[constant] = (block[:, constant] == first[constant]).all(axis=0)
        rows += len(block)
        drawn = random.random(len(block))
        kept.append(block[drawn < bar])
        draws.append(drawn[drawn < bar])
        if sum(map(len, draws)) > sample_rows:
            bar = np.partition(np.concatenate(draws), sample_rows)[sample_rows]
            for i, drawn in enumerate(draws):  # Part by part, so that the sample is held only once.
                kept[i], draws[i] = kept[i][drawn < bar], drawn[drawn < bar]
            if len(kept) > _MOST_PARTS:
                kept[-2:], draws[-2:] = [np.concatenate(kept[-2:])], [np.concatenate(draws[-2:])]
    return Points(shards, rows, np.concatenate(kept), constant) if rows else None
