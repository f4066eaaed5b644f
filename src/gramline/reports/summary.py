"""What `gramline status` shows besides the project's health. It reads only the ledger."""

from datetime import UTC, datetime
from typing import Any

import msgspec

from gramline.reports.tables.batches import batch_rows
from gramline.reports.tables.fates import fates_by_batch
from gramline.reports.tables.stretches import stretches_of
from gramline.reports.tables.versions import version_status
from gramline.storage.store.ledger import Decision, Ledger
from gramline.storage.store.store import Store
from gramline.workspace.config import Config

Row = dict[str, Any]
PAGE = "reports/report.html"
_SUMMED = ("rows_read", "rows_kept", "rows_waiting", "rows_duplicate", "rows_rejected", "bytes")


def status(store: Store, config: Config) -> Row:
    """Corpora, promoted versions, last decisions, open alerts, and the blocks of forgotten rows."""
    ledger = store.read()
    decisions = (ledger.promotion_state(name).decision for name in config.models)
    return {
        "corpora": [_corpus_row(ledger, config, name) for name in config.corpora],
        "models": [_model_row(store, ledger, config, name) for name in config.models],
        "decisions": [_decision_row(decision) for decision in decisions if decision],
        "alerts": alert_rows(ledger),
        "blocks": _block_rows(ledger),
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


def _corpus_row(ledger: Ledger, config: Config, name: str) -> Row:
    settings, batches = config.corpora[name], []
    for stretch in stretches_of(ledger, config, name):
        batches += batch_rows(name, settings, stretch, fates_by_batch(settings, stretch))
    for row in batches:
        row["rows_waiting"] = row["rows_kept"] if row["status"] == "waiting" else 0
        row["rows_kept"] -= row["rows_waiting"]
    totals = {column: sum(row[column] for row in batches) for column in _SUMMED}
    return {"corpus": name, "batches": len(batches)} | totals


def _decision_row(decision: Decision) -> Row:
    """It has the columns of the `decisions` table."""
    row = msgspec.structs.asdict(decision) | {"decided": _moment(decision.decided)}
    del row["for_alert"]
    return row


def _block_rows(ledger: Ledger) -> list[Row]:
    """One request to forget may make several records, NUMBER-KIND. People see them as one."""
    by_number = {
        (key.partition("-")[0], block.corpus): block for key, block in ledger.blocks.items()
    }
    return [
        {
            "corpus": block.corpus,
            "block": number,
            "created": block.created and _moment(block.created),
        }
        for (number, _), block in by_number.items()
    ]


def _model_row(store: Store, ledger: Ledger, config: Config, name: str) -> Row:
    version = ledger.current(name)
    metric, value = (version and version.headline) or (None, None)
    return {
        "model": name,
        "kind": config.models[name].kind,
        "version": version and version.number,
        "status": version_status(ledger, config, version) if version else "none promoted",
        "trained": version and _moment(version.created),
        "metric": metric,
        "value": value,
        "path": store.objects.url(f"current/{name}") if version and version.folder else None,
    }


def _moment(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
