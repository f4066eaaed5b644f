"""The `status` column of the `versions` table, which changes long after a row is written."""

from collections.abc import Iterable

from gramline.storage.store.ledger import Ledger, Version
from gramline.workspace.config import Config


def version_status(
    ledger: Ledger, config: Config, version: Version, discarded_batches: Iterable[int] = ()
) -> str:
    if version.model not in config.models:
        return "retired"
    state = ledger.promotion_state(version.model)
    if version.revoked:
        return "revoked"
    if state.promoted and version.number == state.promoted[-1]:
        return "promoted"
    if any(map(version.saw, discarded_batches)):
        return "discarded"
    if version.number in state.promoted:
        return "superseded"
    return "rolled back" if version.number in state.rolled_back else "held"
