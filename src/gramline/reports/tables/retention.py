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
        kept = latest(table, group="flow", unit="run", order="started")
    elif name == "exports":
        kept = latest(table, group="export", unit="written", order="written")
        kept |= _last_of_day(table, group="export", unit="written", time="written")
    elif name in ("drift", "moved"):
        alerted = [
            result.batch for result in ledger.monitor_results.values() if result.status != "fine"
        ]
        kept = latest(table, group="monitor", unit="batch", order="batch")
        kept |= np.isin(table["batch"].to_numpy(), alerted)
        if name == "drift":
            kept |= _last_of_day(table, group="monitor", unit="batch", time="measured")
    else:
        return table
    return table if kept.all() else table.filter(kept)


def latest(table: pa.Table, *, group: str, unit: str, order: str, most: int = LATEST) -> BoolArray:
    """Which rows belong to each group's latest units, such as each flow's latest runs.

    `group`, `unit` and `order` name columns. A unit is the rows that share a value of `unit`.
    """
    kept = np.zeros(len(table), np.bool_)
    for value in table[group].unique():
        is_member = np.asarray(pc.is_in(table[group], pa.array([value])))
        members = pa.table({"unit": table[unit], "order": table[order]}).filter(is_member)
        units = members.group_by("unit").aggregate([("order", "max")]).sort_by("order_max")
        kept[is_member] = pc.is_in(members["unit"], units["unit"][-most:].combine_chunks())
    return kept


def _last_of_day(table: pa.Table, *, group: str, unit: str, time: str) -> BoolArray:
    """Which rows belong to a unit that is its group's last on some day."""
    days = pc.floor_temporal(table[time], unit="day")
    units = pa.table({"group": table[group], "day": days, "unit": table[unit]})
    last = units.group_by(["group", "day"]).aggregate([("unit", "max")])["unit_max"]
    return np.asarray(pc.is_in(table[unit], last.combine_chunks()))
