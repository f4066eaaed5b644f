"""The health of a store as it is now."""

import math
import time
from collections.abc import Sequence

from gramline.reports.health.assessment import assess
from gramline.reports.health.findings import Health, Row
from gramline.reports.tables.stored import stored_tables, with_added_rows
from gramline.storage.store.store import Store
from gramline.workspace.config import Config

SIGN_OF_LIFE_SECONDS = 3600  # A run that finds nothing to do is recorded at most this often.


def read_health(store: Store, config: Config, unstored: Sequence[Row] = ()) -> Health:
    """`unstored` are more rows for `runs`, which a run may have failed to store on a full disk."""
    ledger = store.read()
    runs = stored_tables(store.objects, ledger, ["runs"]).tables["runs"]
    return assess(ledger, config, with_added_rows("runs", runs, list(unstored)))


def is_record_due(health: Health) -> bool:
    """Whether a run that had no work is recorded: to clear a failure, or as a sign of life."""
    if any(finding.step for finding in health.findings):
        return True
    if health.last_run is None:
        return False
    return time.time() > min(health.last_run + SIGN_OF_LIFE_SECONDS, health.stale_at or math.inf)
