"""What the ledger alone says, without opening any other file."""

from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

import msgspec

from gramline.reports.tables.fates import (
    DEDUPLICATE,
    FORGET,
    KEPT,
    OUR_STAGES,
    Fate,
    fates_by_batch,
)
from gramline.reports.tables.stretches import Stretch, stretches_of
from gramline.storage.store.ledger import Batch, Ledger, Version
from gramline.storage.store.store import Store
from gramline.workspace.config import Config, CorpusSettings
from gramline.workspace.days import batch_time

Row = dict[str, Any]
PAGE = "reports/report.html"


def batch_rows(
    name: str,
    settings: CorpusSettings,
    stretch: Stretch,
    by_batch: Iterable[tuple[Batch, list[Fate]]],
) -> list[Row]:
    """The rows of the `batches` table."""
    rows, is_ingested = [], settings.upstream is None
    for batch, fates in by_batch:
        stages = dict.fromkeys(OUR_STAGES, 0)
        dropped = 0  # By cleaners.
        for fate in fates:
            if fate.stage in stages:
                stages[fate.stage] += fate.rows
            else:
                dropped += fate.rows
        read = sum(stages.values()) + dropped
        waiting = "waiting" if batch.number in stretch.alerted else "accepted"
        rows.append(
            {
                "corpus": name,
                "batch": batch.number,
                "source": batch.name,
                "arrived": batch_time(settings, batch),
                "ingested": batch.ingested,
                "rows_read": read,
                "rows_kept": stages[KEPT],
                "rows_duplicate": stages[DEDUPLICATE],
                "rows_rejected": read - stages[KEPT] - stages[DEDUPLICATE],
                "bytes": batch.bytes if is_ingested else 0,
                "status": "discarded" if batch.discarded else waiting,
                "forgotten": stages[FORGET],
                "repeated": batch.repeats.rows if batch.repeats and is_ingested else 0,
                "lost": batch.lost if is_ingested else 0,
                "dropped": dropped,
            }
        )
    return rows


def _totals(name: str, settings: CorpusSettings, stretch: Stretch) -> Counter[str]:
    rows = batch_rows(name, settings, stretch, fates_by_batch(settings, stretch))
    for row in rows:
        row["rows_waiting"] = row["rows_kept"] if row["status"] == "waiting" else 0
        row["rows_kept"] -= row["rows_waiting"]
    return Counter({"batches": len(rows)} | {n: sum(row[n] for row in rows) for n in _SUMMED})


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
    return "rolled back" if version.number in state.rolled_back else "held"


def status(store: Store, config: Config) -> Row:
    """Corpora, promoted versions, last decisions, open alerts, and the blocks of forgotten rows."""
    ledger = store.read()
    corpora = {name: Counter[str]() for name in config.corpora}
    for name, settings in config.corpora.items():
        for stretch in stretches_of(ledger, config, name):
            corpora[name].update(_totals(name, settings, stretch))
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
