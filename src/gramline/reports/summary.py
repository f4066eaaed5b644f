"""What the ledger alone says, without opening any other file."""

from collections import Counter
from datetime import UTC, datetime
from typing import Any

import msgspec

from gramline.core.memo import each
from gramline.reports.tables.fates import (
    DEDUPLICATE,
    FORGET,
    KEPT,
    OUR_STAGES,
    Fate,
    fates_by_batch,
)
from gramline.storage.store.ledger import Batch, Ledger, Version
from gramline.storage.store.store import Store
from gramline.workspace.config import Config, Corpus
from gramline.workspace.days import batch_time

Row = dict[str, Any]
PAGE = "reports/report.html"


def batch_rows(ledger: Ledger, config: Config) -> list[Row]:
    """The rows of the `batches` table. They are remembered, so they must not be changed."""
    rows, alerted = [], {alert.batch for alert in ledger.open_alerts()}
    for name, settings in config.corpora.items():
        accounts = fates_by_batch(ledger, config.corpora, name)
        waiting = [batch.number in alerted for batch, _ in accounts]
        rows += each(_batch_row, accounts, waiting, shared=(name, settings))
    return rows


def _batch_row(
    name: str, settings: Corpus, account: tuple[Batch, list[Fate]], is_waiting: bool
) -> Row:
    (batch, fates), is_ingested = account, settings.upstream is None
    stages: Counter[str] = Counter()
    for fate in fates:
        stages[fate.stage] += fate.rows
    return {
        "corpus": name,
        "batch": batch.number,
        "source": batch.name,
        "arrived": batch_time(settings, batch),
        "ingested": batch.ingested,
        "rows_read": stages.total(),
        "rows_kept": stages[KEPT],
        "rows_duplicate": stages[DEDUPLICATE],
        "rows_rejected": stages.total() - stages[KEPT] - stages[DEDUPLICATE],
        "bytes": batch.bytes if is_ingested else 0,
        "status": "discarded" if batch.discarded else "waiting" if is_waiting else "accepted",
        "forgotten": stages[FORGET],
        "repeated": batch.repeats.rows if batch.repeats and is_ingested else 0,
        "lost": batch.lost if is_ingested else 0,
        "dropped": sum(n for stage, n in stages.items() if stage not in OUR_STAGES),
    }


def version_status(ledger: Ledger, config: Config, version: Version, discarded: list[int]) -> str:
    if version.model not in config.models:
        return "retired"
    state = ledger.promotion_state(version.model)
    if version.revoked:
        return "revoked"
    if version.number in state.promoted[-1:]:
        return "promoted"
    if any(map(version.saw, discarded)):
        return "discarded"
    if version.number in state.promoted:
        return "superseded"
    return "rolled back" if version.number in state.withdrawn else "held"


def status(store: Store, config: Config) -> Row:
    """Corpora, promoted versions, last decisions, open alerts, and the blocks of forgotten rows."""
    ledger = store.read()
    corpora = {name: Counter[str]() for name in config.corpora}
    for row in map(dict, batch_rows(ledger, config)):
        row["rows_waiting"] = row["rows_kept"] if row["status"] == "waiting" else 0
        row["rows_kept"] -= row["rows_waiting"]
        corpora[row["corpus"]].update({"batches": 1} | {name: row[name] for name in _SUMMED})
    states = map(ledger.promotion_state, config.models)
    return {
        "corpora": [
            {"corpus": name} | {column: totals[column] for column in ("batches", *_SUMMED)}
            for name, totals in corpora.items()
        ],
        "models": [_model_row(store, ledger, config, name) for name in config.models],
        "decisions": [
            msgspec.structs.asdict(decision) | {"decided": _moment(decision.decided)}
            for state in states
            if (decision := state.decision)
        ],
        "alerts": alert_rows(ledger),
        "blocks": [
            {
                "corpus": block.corpus,
                "block": key,
                "created": block.created and _moment(block.created),
            }
            for key, block in {k.partition("-")[0]: b for k, b in ledger.blocks.items()}.items()
        ],
        "report": store.objects.url(PAGE) if "report" in ledger.done else None,
    }


def alert_rows(ledger: Ledger) -> list[Row]:
    return [
        {
            "monitor": alert.monitor,
            "corpus": ledger.batches[str(alert.batch)].corpus,
            "batch": alert.batch,
            "source": ledger.batches[str(alert.batch)].name,
            "summary": alert.summary,
        }
        for alert in ledger.open_alerts()
    ]


_SUMMED = ("rows_read", "rows_kept", "rows_waiting", "rows_duplicate", "rows_rejected", "bytes")


def _model_row(store: Store, ledger: Ledger, config: Config, name: str) -> Row:
    version = ledger.current(name)
    metric, value = (version and version.headline) or (None, None)
    return {
        "model": name,
        "kind": config.models[name].kind,
        "version": version and version.number,
        "status": version_status(ledger, config, version, []) if version else "none promoted",
        "trained": version and _moment(version.created),
        "metric": metric,
        "value": value,
        "path": store.objects.url(f"current/{name}") if version and version.folder else None,
    }


def _moment(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
