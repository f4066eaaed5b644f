"""Thresholds, and what rows measure against them, so that a report can show where a cut falls."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from gramline.core.arrays import Array, BoolArray
from gramline.core.duck import literal

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

Passes = Literal[">=", ">", "<=", "<"]

_OPERATORS: dict[str, Passes] = {
    "COMPARE_GREATERTHANOREQUALTO": ">=",
    "COMPARE_GREATERTHAN": ">",
    "COMPARE_LESSTHANOREQUALTO": "<=",
    "COMPARE_LESSTHAN": "<",
}
_MIRRORED: dict[Passes, Passes] = {">=": "<=", ">": "<", "<=": ">=", "<": ">"}
_NEGATED: dict[Passes, Passes] = {">=": "<", ">": "<=", "<=": ">", "<": ">="}
_TESTS = {">=": np.greater_equal, ">": np.greater, "<=": np.less_equal, "<": np.less}


class Threshold(NamedTuple):
    name: str  # The setting, or the comparison in SQL.
    measure: str  # What is measured, in plain words or as SQL.
    passes: Passes  # A row passes if `value <passes> cut`.
    cut: float


class Measured(NamedTuple):
    """Rows against one threshold. A row that it does not apply to has the value NaN."""

    threshold: Threshold
    values: Array
    fails: BoolArray

    @classmethod
    def of(cls, threshold: Threshold, values: Array) -> "Measured":
        fails = _TESTS[_NEGATED[threshold.passes]](values, threshold.cut)
        return cls(threshold, values, fails)


def thresholds_in(
    connection: "DuckDBPyConnection", condition: str, relation: str
) -> dict[Threshold, str]:
    """A condition's comparisons with a number, each with SQL for the value that it compares.

    Another part of the condition may guard a comparison, so the SQL gives null where it would fail.
    """
    import duckdb

    if not re.search(r"[<>]|\bbetween\b", condition, re.IGNORECASE):
        return {}
    query = literal(f"SELECT ({condition}\n)")
    tree = json.loads(connection.sql(f"SELECT json_serialize_sql({query})").fetchall()[0][0])
    if tree["error"]:
        return {}
    selected, found = tree["statements"][0]["node"]["select_list"], {}
    for node, passes, cut in list(_comparisons(selected[0])):
        selected[0] = node
        ((select,),) = connection.sql(
            f"SELECT json_deserialize_sql({literal(json.dumps(tree))})"
        ).fetchall()
        expression = select.removeprefix("SELECT ")
        measure = re.sub(r'"(\w+)"', r"\1", expression)
        value = f"TRY(CAST({expression} AS DOUBLE))"
        with suppress(duckdb.Error):  # TRY takes no subquery.
            connection.sql(f"SELECT {value} FROM {relation} LIMIT 0").fetchall()
            found[Threshold(f"{measure} {passes} {cut}", measure, passes, float(cut))] = value
    return found


def _comparisons(node: dict[str, Any]) -> Iterator[tuple[dict[str, Any], Passes, str]]:
    """Those that only AND, OR and NOT stand between and the whole condition."""
    if node["class"] == "CONJUNCTION":
        for child in node["children"]:
            yield from _comparisons(child)
    elif node["type"] == "OPERATOR_NOT":
        for value, passes, cut in _comparisons(node["children"][0]):
            yield value, _NEGATED[passes], cut
    elif node["type"] == "COMPARE_BETWEEN":
        if cut := _number(node["lower"]):
            yield node["input"], ">=", cut
        if cut := _number(node["upper"]):
            yield node["input"], "<=", cut
    elif node["type"] in _OPERATORS:
        if cut := _number(node["right"]):
            yield node["left"], _OPERATORS[node["type"]], cut
        elif cut := _number(node["left"]):
            yield node["right"], _MIRRORED[_OPERATORS[node["type"]]], cut


def _number(node: dict[str, Any]) -> str:
    """A numeric constant as it was written, or else nothing."""
    constant = node.get("literal", {})
    return constant["text"] if constant.get("kind") in ("INTEGER", "NUMERIC") else ""
