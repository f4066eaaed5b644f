"""Writes the report tables and the page, and shows a run's results in Prefect and PostgreSQL."""

import re
from typing import Any

import pyarrow.compute as pc
from msgspec.structs import asdict

from gramline.reports import publishing
from gramline.reports.summary import status
from gramline.reports.tables.stored import stored_tables
from gramline.storage.store.edits import with_rows
from gramline.storage.store.ledger import Change
from gramline.tasks.step import step
from gramline.workspace.workspace import Workspace

_SHOWN = ["model", "version", "corpus", "metric", "value", "low", "high", "n"]


def record_steps(workspace: Workspace, steps: list[dict[str, Any]]) -> None:
    change = with_rows(workspace.objects, Change(), {"runs": steps})
    workspace.store.commit(lambda ledger: change)


@step
def report(workspace: Workspace) -> None:
    publishing.publish(workspace)


@step
def show_in_prefect(workspace: Workspace, decided: list[str]) -> None:
    """Table artifacts of the decisions on these models, their metrics, and the open alerts."""
    from prefect.artifacts import create_table_artifact

    ledger = workspace.store.read()
    decisions = [decision for name in decided if (decision := ledger.standings[name].decision)]
    tables = {"alerts": status(workspace.store, workspace.config)["alerts"]}
    if decisions:
        metrics = stored_tables(workspace.objects, ledger, ["metrics"])[0]["metrics"]
        whole = metrics.filter(pc.equal(metrics["slice"], "all")).select(_SHOWN).to_pylist()
        chosen = {(decision.model, decision.challenger) for decision in decisions}
        tables["metrics"] = [row for row in whole if (row["model"], row["version"]) in chosen]
        tables["decisions"] = [asdict(decision) for decision in decisions]
    project = re.sub(r"[^a-z0-9]+", "-", workspace.config.path.parent.name.lower()).strip("-")
    for name, rows in tables.items():
        if rows:
            create_table_artifact(rows, f"{project or 'gramline'}-{name}", name.capitalize())


@step
def publish_to_database(workspace: Workspace) -> None:
    publishing.publish_to_database(workspace)
