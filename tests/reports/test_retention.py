"""Tables that grow with every arrival keep their latest rows, their alerts and a row a day."""

from datetime import UTC, datetime, timedelta

import pyarrow as pa

from gramline.reports.tables.retention import thinned
from gramline.reports.tables.schemas import TABLES
from gramline.storage.store.ledger import Ledger, MonitorResult

START = datetime(2026, 1, 1, tzinfo=UTC)


def table(name, rows):
    return pa.Table.from_pylist(rows, TABLES[name].schema)


def test_many_arrivals_do_not_push_out_whole_runs():
    runs = [("update", "night")] + [("arrivals", str(number)) for number in range(1500)]
    rows = [
        {"flow": flow, "run": run, "step": step, "started": START + timedelta(minutes=minute)}
        for minute, (flow, run) in enumerate(runs)
        for step in ("ingest", "export")
    ]
    kept = thinned("runs", table("runs", rows), Ledger())["run"].to_pylist()
    assert kept == [run for run in ["night", *map(str, range(500, 1500))] for _ in range(2)]


def test_old_drift_keeps_its_alerts_and_each_days_last_batch():
    rows = [
        {"monitor": "main", "batch": batch, "measured": START + timedelta(minutes=10 * batch)}
        for batch in range(1300)
    ]
    ledger = Ledger(monitor_results={"main:7": MonitorResult("main", 7, "", {}, "acknowledged")})
    kept = thinned("drift", table("drift", rows), ledger)["batch"].to_pylist()
    assert kept == [7, 143, 287, *range(300, 1300)]
