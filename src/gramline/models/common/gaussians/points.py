"""Training points: all of them in shards, and an even sample to choose a start on."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gramline.core.arrays import BoolArray, Float64Array
from gramline.models.common.gaussians.tiles import tiled
from gramline.models.common.shards import Shards

SHARD_ROWS = 4096
_MOST_PIECES = 32  # Of the sample while it is drawn.


class Points(NamedTuple):
    shards: Shards
    rows: int
    sample: Float64Array
    constant: BoolArray  # For each column.


def add_shards(shards: Shards, rows: Float64Array) -> Shards:
    for shard in np.array_split(rows, -(-len(rows) // SHARD_ROWS)):
        shards.add({"points": tiled(shard), "rows": np.array([len(shard)])})
    return shards


def variances(rows: Float64Array) -> Float64Array:
    """Each column's variance. A few columns are taken at a time, since `var` copies its input."""
    return np.concatenate([rows[:, j : j + 32].var(axis=0) for j in range(0, rows.shape[1], 32)])


def gather(
    batches: Iterable[Float64Array], shards: Shards, sample_rows: int, seed: int
) -> Points | None:
    """Reads the rows once. Each draws a random number, and the lowest make up the sample."""
    random = np.random.default_rng(seed)
    kept: list[Float64Array] = []
    draws: list[Float64Array] = []
    rows, cutoff = 0, 1.0
    for batch in filter(len, batches):
        add_shards(shards, batch)
        if not rows:
            first, constant = batch[0], np.ones(batch.shape[1], np.bool_)
        constant[constant] = (batch[:, constant] == first[constant]).all(axis=0)
        rows += len(batch)
        drawn = random.random(len(batch))
        kept.append(batch[drawn < cutoff])
        draws.append(drawn[drawn < cutoff])
        if sum(map(len, draws)) > sample_rows:
            cutoff = np.partition(np.concatenate(draws), sample_rows)[sample_rows]
            for i, drawn in enumerate(draws):  # Piece by piece, to hold the sample only once.
                kept[i], draws[i] = kept[i][drawn < cutoff], drawn[drawn < cutoff]
            if len(kept) > _MOST_PIECES:
                kept[-2:], draws[-2:] = [np.concatenate(kept[-2:])], [np.concatenate(draws[-2:])]
    return Points(shards, rows, np.concatenate(kept), constant) if rows else None
