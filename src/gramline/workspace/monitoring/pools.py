"""Batches that are too small to judge alone are judged together, as a pool."""

from gramline.evaluation.drift.shares import LEAST_ROWS
from gramline.storage.store.ledger import Batch

POOL_ROWS = 20


def is_small(batch: Batch) -> bool:
    return 0 < batch.rows < LEAST_ROWS


def fill_a_pool(batches: list[Batch]) -> bool:
    return sum(batch.rows for batch in batches if is_small(batch)) >= POOL_ROWS


def in_pools(batches: list[Batch]) -> list[list[Batch]]:
    """In the order to judge them. A batch that is not small is a pool by itself."""
    pools: list[list[Batch]] = []
    for batch in filter(is_small, batches):
        if not pools or fill_a_pool(pools[-1]):
            pools.append([])
        pools[-1].append(batch)
    if len(pools) > 1 and not fill_a_pool(pools[-1]):
        pools[-2:] = [pools[-2] + pools[-1]]
    pools += [[batch] for batch in batches if not is_small(batch)]
    return sorted(pools, key=lambda pool: pool[-1].number)
