"""A run's decisions, their metrics and the open alerts, as tables in Prefect's UI."""

import re

import pyarrow.compute as pc
from msgspec.structs import asdict

from gramline.reports.summary import alert_rows
from gramline.reports.tables.stored import stored_tables
from gramline.storage.store.ledger import Decision
from gramline.workspace.workspace import Workspace

_SHOWN = ["model", "version", "corpus", "metric", "value", "low", "high", "n"]


def show_artifacts(workspace: Workspace, decisions: list[Decision]) -> None:
    from prefect.artifacts import create_table_artifact

    store = workspace.store
    tables = {"alerts": alert_rows(store.read())}
    if decisions:
        metrics = stored_tables(store.objects, store.read(), ["metrics"])[0]["metrics"]
        unsliced = metrics.filter(pc.equal(metrics["slice"], "all")).select(_SHOWN).to_pylist()
        decided = {(decision.model, decision.challenger) for decision in decisions}
        tables["metrics"] = [row for row in unsliced if (row["model"], row["version"]) in decided]
        tables["decisions"] = [asdict(decision) for decision in decisions]
    project = re.sub(r"[^a-z0-9]+", "-", workspace.name.lower()).strip("-") or "gramline"
    for name, rows in tables.items():
        if rows:
            create_table_artifact(rows, f"{project}-{name}", name.capitalize())
