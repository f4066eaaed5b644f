"""Training points: all of them in shards, and an even sample to choose a start on."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gramline.core.arrays import BoolArray, Float64Array, Int64Array
from gramline.core.memory import check_fits
from gramline.models.common.gaussians.incomplete import are_incomplete
from gramline.models.common.gaussians.tiles import tiled
from gramline.models.common.shards import Shards

SHARD_ROWS = 4096
_COLUMNS_AT_ONCE = 32
_SAMPLE_COPIES = 4
_MOST_PIECES = 32  # Of the sample while it is drawn.


class Points(NamedTuple):
    shards: Shards
    rows: int
    sample: Float64Array
    constant: BoolArray  # For each column.
    missing: Int64Array  # For each column, the rows that lack it.


def add_shards(shards: Shards, rows: Float64Array) -> Shards:
    for shard in np.array_split(rows, -(-len(rows) // SHARD_ROWS)):
        gaps = are_incomplete(shard)
        complete = shard[~gaps] if gaps.any() else shard
        others = {"incomplete": shard[gaps]} if gaps.any() else {}
        shards.add({"points": tiled(complete), "rows": np.array([len(complete)]), **others})
    return shards


def filled(rows: Float64Array) -> Float64Array:
    """The rows with its column's mean for each missing value, or 0 where a column has none."""
    missing = np.isnan(rows)
    if not missing.any():
        return rows
    means = np.nansum(rows, axis=0) / np.maximum((~missing).sum(axis=0), 1)
    return np.where(missing, means, rows)


def variances(rows: Float64Array) -> Float64Array:
    """Each column's variance. A few columns are taken at a time, since `var` copies its input."""
    by_piece = []
    for start in range(0, rows.shape[1], _COLUMNS_AT_ONCE):
        piece = rows[:, start : start + _COLUMNS_AT_ONCE]
        present_share = np.maximum(np.mean(~np.isnan(piece), axis=0), 1e-9)
        by_piece.append(filled(piece).var(axis=0) / present_share)
    return np.concatenate(by_piece)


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
        size, width = min(rows + len(batch), sample_rows), batch.shape[1]
        what = f"The {size:,} rows of {width:,} columns that choose a start"
        check_fits(_SAMPLE_COPIES * 8 * size * width, what, "use fewer columns")
        if not rows:
            first, constant = np.full(batch.shape[1], np.nan), np.ones(batch.shape[1], np.bool_)
            missing = np.zeros(batch.shape[1], np.int64)
        missing += np.isnan(batch[are_incomplete(batch)]).sum(axis=0)
        unseen = np.isnan(first)
        first[unseen] = np.fmin.reduce(batch[:, unseen])
        constant[constant] = ~(np.abs(batch[:, constant] - first[constant]) > 0).any(axis=0)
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
    return Points(shards, rows, np.concatenate(kept), constant, missing) if rows else None
