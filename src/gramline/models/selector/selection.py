"""The best rows of a pool, up to a share of them or a budget of tokens."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from gramline.core.arrays import Array, BoolArray
from gramline.core.batches import Spool
from gramline.core.errors import InputError
from gramline.core.progress import quantity, say


def select(
    scored: Iterable[pa.RecordBatch], share: float | None = None, tokens: int | None = None
) -> Iterator[pa.RecordBatch]:
    """The rows with the lowest `score`, in their order. Rows wait on disk until all are scored."""
    if (share is None) == (tokens is None):
        raise InputError("Give either share or tokens, to say how much to select.")
    if not (0 <= (share or 0) <= 1 and (tokens or 0) >= 0):
        given = f"share is {share}" if tokens is None else f"tokens is {tokens}"
        raise InputError(f"{given}, but share runs from 0 to 1, and tokens from 0 up.")
    spool, scores, sizes = Spool(), [np.zeros(0)], [np.zeros(0, np.int64)]
    for batch in scored:
        spool.add(batch)
        scores.append(np.array(batch["score"].fill_null(np.inf)))
        sizes.append(np.array(batch["tokens"].fill_null(0)))
    chosen = _choose(np.concatenate(scores), np.concatenate(sizes), share, tokens)
    masks = np.split(chosen, np.cumsum(list(map(len, scores[1:]))))
    return (batch.filter(mask) for batch, mask in zip(spool, masks, strict=False))


def _choose(scores: Array, sizes: Array, share: float | None, tokens: int | None) -> BoolArray:
    ranked = np.argsort(scores, kind="stable")[: np.count_nonzero(scores < np.inf)]
    if share is not None:
        ranked = ranked[: round(share * len(ranked))]
    else:
        ranked = ranked[np.cumsum(sizes[ranked]) <= tokens]
    chosen = np.zeros(len(scores), np.bool_)
    chosen[ranked] = True
    worst = f", with scores up to {scores[ranked[-1]]:.4g}" if len(ranked) else ""
    offered, size = quantity(len(scores), "row"), quantity(int(sizes[ranked].sum()), "token")
    say(f"Selected {len(ranked):,} of {offered}, {size}{worst}.")
    return chosen
