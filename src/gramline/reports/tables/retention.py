"""Thins out the tables that gain rows at every arrival, so that they stay small for ever."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import BoolArray
from gramline.storage.store.ledger import Ledger

LATEST = 1000  # Runs of each flow, batches of each monitor, and changes of each export.


def thinned(name: str, table: pa.Table, ledger: Ledger) -> pa.Table:
    """The latest rows. Of older ones, each day's last and all that belong to an alert."""
    if len(table) <= LATEST:
        return table
    if name == "runs":
        kept = latest(table, "flow", "run", "started")
    elif name == "exports":
        kept = latest(table, "export", "written") | _last_of_day(table, "export", "written")
    elif name in ("drift", "moved"):
        alerted = [
            result.batch for result in ledger.monitor_results.values() if result.status != "fine"
        ]
        kept = latest(table, "monitor", "batch") | np.isin(table["batch"].to_numpy(), alerted)
        if name == "drift":
            kept |= _last_of_day(table, "monitor", "batch", "measured")
    else:
        return table
    return table if kept.all() else table.filter(kept)


def latest(
    table: pa.Table, group: str, unit: str, order: str | None = None, most: int | None = None
) -> BoolArray:
    """The rows of each group's latest units. A unit is the rows that share a value of `unit`."""
    kept, order = np.zeros(len(table), np.bool_), order or unit
    for value in table[group].unique():
        is_member = np.asarray(pc.is_in(table[group], pa.array([value])))
        members = pa.table({"unit": table[unit], "order": table[order]}).filter(is_member)
        units = members.group_by("unit").aggregate([("order", "max")]).sort_by("order_max")
        kept[is_member] = pc.is_in(
            members["unit"], units["unit"][-(most or LATEST) :].combine_chunks()
        )
    return kept


def _last_of_day(table: pa.Table, group: str, unit: str, time: str | None = None) -> BoolArray:
    days = pc.floor_temporal(table[time or unit], unit="day")
    units = pa.table({"group": table[group], "day": days, "unit": table[unit]})
    last = units.group_by(["group", "day"]).aggregate([("unit", "max")])["unit_max"]
    return np.asarray(pc.is_in(table[unit], last.combine_chunks()))
