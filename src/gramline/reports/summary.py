"""What the ledger alone says, without opening any other file."""

from collections import Counter
from datetime import UTC, datetime
from typing import Any

import msgspec

from gramline.storage.store.ledger import Ledger, PromotionState, Version
from gramline.storage.store.store import Store
from gramline.storage.store.views import batches_of, views_of
from gramline.workspace.config import Config

Row = dict[str, Any]
PAGE = "reports/report.html"


def batch_rows(ledger: Ledger, config: Config) -> list[Row]:
    """The rows of the `batches` table."""
    rows = []
    for name, corpus in config.corpora.items():
        batches = batches_of(ledger, name)
        duplicates: Counter[int] = Counter()
        for view in views_of(ledger, batches, corpus):
            duplicates[view.batch.number] += view.duplicates
        for batch in batches:
            stored = sum(part.rows for part in batch.parts)
            rejected = sum(part.rows for part in batch.rejects) + batch.forgotten
            rows.append(
                {
                    "corpus": name,
                    "batch": batch.number,
                    "source": batch.name,
                    "arrived": batch.arrived,
                    "ingested": batch.ingested,
                    "rows_read": stored + rejected,
                    "rows_kept": stored - duplicates[batch.number],
                    "rows_duplicate": duplicates[batch.number],
                    "rows_rejected": rejected,
                    "bytes": batch.bytes,
                }
            )
    return rows


def version_status(ledger: Ledger, config: Config, version: Version) -> str:
    if version.model not in config.models:
        return "retired"
    standing = ledger.standings.get(version.model, PromotionState())
    if version.revoked:
        return "revoked"
    if version.number in standing.promoted:
        return "promoted" if version.number == standing.promoted[-1] else "superseded"
    return "rolled back" if version.number in standing.withdrawn else "held"


def status(store: Store, config: Config) -> Row:
    """Corpora, promoted versions, last decisions and open alerts."""
    ledger = store.read()
    corpora = {name: Counter[str]() for name in config.corpora}
    for row in batch_rows(ledger, config):
        corpora[row["corpus"]].update({"batches": 1} | {name: row[name] for name in _SUMMED})
    standings = [ledger.standings.get(name, PromotionState()) for name in config.models]
    return {
        "corpora": [
            {"corpus": name} | {column: totals[column] for column in ("batches", *_SUMMED)}
            for name, totals in corpora.items()
        ],
        "models": [_model_row(store, ledger, config, name) for name in config.models],
        "decisions": [
            msgspec.structs.asdict(decision) | {"decided": _moment(decision.decided)}
            for standing in standings
            if (decision := standing.decision)
        ],
        "alerts": [
            {
                "monitor": watch.monitor,
                "corpus": ledger.batches[str(watch.batch)].corpus,
                "batch": watch.batch,
                "source": ledger.batches[str(watch.batch)].name,
                "summary": watch.summary,
            }
            for watch in ledger.open_alerts()
        ],
        "report": store.objects.url(PAGE) if "report" in ledger.done else None,
    }


_SUMMED = ("rows_read", "rows_kept", "rows_duplicate", "rows_rejected", "bytes")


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
