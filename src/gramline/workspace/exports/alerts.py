"""Alerts on a new batch that empties an export, or that should have added to it."""

import time
from collections import Counter
from collections.abc import Iterable
from itertools import groupby, islice

from gramline.storage.store.edits import with_plain_rows
from gramline.storage.store.ledger import Change, Ledger, MonitorResult
from gramline.storage.store.views import View
from gramline.workspace.exports.files import owned_files
from gramline.workspace.items import ProjectExport

RECENT_BATCHES = 5  # That show what share of a batch an export usually keeps.
UNLIKELY = 1e-3  # A batch alerts if, by that share, keeping none of it has a smaller chance.
_MOST_ASSUMED_SHARE = 0.5  # So that a few dropped rows never alert, however much is usually kept.


def alerts_on_new_batches(
    export: ProjectExport, views: list[View], before: Ledger, after: Ledger
) -> Change | None:
    """The change that opens any alerts, from the ledgers before and after an export was written."""
    if not export.corpus.root.monitor_names:
        return None
    old, new = _kept_rows(before, export), _kept_rows(after, export)
    usual = _usual_share(views, old, new) if not export.settings.rank else 0.0
    had_rows = any(old[n] and after.batches[str(n)].parts for n in old.keys() - after.set_aside())
    is_emptied = had_rows and not any(new.values())

    monitor, change, rows = f"exports.{export.name}", Change(), []
    offered = _rows_by_batch(view for view in views if view.batch.number not in old)
    for number, count in offered.items():
        chance_of_none = (1 - min(usual, _MOST_ASSUMED_SHARE)) ** count
        is_unlikely = not new[number] and chance_of_none < UNLIKELY
        key, batch = f"{monitor}:{number}", after.batches[str(number)]
        if key not in after.monitor_results and (is_emptied or is_unlikely):
            summary = f"the export {export.name} keeps none of its rows"
            change.put.monitor_results[key] = MonitorResult(
                monitor, number, settings="", excess={}, status="open", summary=summary
            )
            rows.append(
                {
                    "monitor": monitor,
                    "corpus": batch.corpus,
                    "batch": number,
                    "source": batch.name,
                    "measure": "exported_share",
                    "value": 0.0,
                    "reference": usual,
                    "threshold": 0.0,
                    "alert": True,
                    "measured": time.time(),
                }
            )
    return with_plain_rows(change, {"drift": rows}) if rows else None


def _kept_rows(ledger: Ledger, export: ProjectExport) -> Counter[int]:
    """How many rows of each batch the export holds."""
    kept: Counter[int] = Counter()
    for record in owned_files(ledger, export).values():
        kept.update(record.batches)
    return kept


def _usual_share(views: list[View], old: Counter[int], new: Counter[int]) -> float:
    """The share that is kept of the latest earlier batches, or 0 if one of them has no row kept."""
    earlier = (view for view in reversed(views) if view.batch.number in old)
    by_batch = (_rows_by_batch(some) for _, some in groupby(earlier, lambda v: v.batch.number))
    with_rows = filter(Counter.total, by_batch)
    recent = sum(islice(with_rows, RECENT_BATCHES), Counter[int]())
    kept = [new[number] for number in recent]
    return sum(kept) / recent.total() if kept and all(kept) else 0.0


def _rows_by_batch(views: Iterable[View]) -> Counter[int]:
    """How many rows each batch has, less its duplicates."""
    rows: Counter[int] = Counter()
    for view in views:
        rows[view.batch.number] += view.part.rows - view.duplicates
    return rows
