"""Which rows an export keeps, and why it drops the others."""

from collections.abc import Iterator

import pyarrow as pa

from gramline.core.duck import connect, explained, identifier, literal
from gramline.storage.store.ledger import Ledger
from gramline.storage.store.views import View
from gramline.workspace.config import as_list
from gramline.workspace.workspace import Workspace


def budget_condition(
    workspace: Workspace, ledger: Ledger, name: str, models: list[str]
) -> str | None:
    """SQL for being no later than the last row that fits, by `rank` and then the corpus's order."""
    export = workspace.config.exports[name]
    if export.rank is None:
        return None
    rank = f"({export.rank}\n)::DOUBLE"
    place = f"({rank}, _place + _row)"
    if export.share is None:
        weight, most = r"len(regexp_extract_all(text, '\S+'))", str(export.tokens)
    else:
        weight, most = "1", f"round({export.share} * total)"
    conditions = [
        "NOT _duplicate",
        f"isfinite({rank})",
        *(f"({c}\n)" for c in as_list(export.where)),
    ]
    with connect() as connection, explained(f"exports.{name}"):
        views = workspace.views(ledger, export.corpus)
        rows = workspace.select(connection, ledger, export.corpus, views, models)
        kept = " AND ".join(conditions)
        ranked = f"SELECT {place} AS place, {weight} AS weight FROM ({rows}) WHERE {kept}"
        last = connection.sql(
            "SELECT max(place) FROM (SELECT place, count(*) OVER () AS total, "
            f"sum(weight) OVER (ORDER BY place ROWS UNBOUNDED PRECEDING) AS spent FROM ({ranked})) "
            f"WHERE spent <= {most}"
        ).fetchall()[0][0]
    if last is None:
        return "false"
    return f"isfinite({rank}) AND {place} <= ('{last[0]!r}'::DOUBLE, {last[1]})"


def verdicts(
    workspace: Workspace,
    ledger: Ledger,
    name: str,
    models: list[str],
    budget: str | None,
    views: list[View],
) -> Iterator[tuple[View, pa.Table]]:
    """For each row of each view, in order: the `reason` to drop it or null, and then any scores."""
    export = workspace.config.exports[name]
    tests = [("NOT _duplicate", "duplicate"), *((c, f"not {c}") for c in as_list(export.where))]
    tests += [(budget, "over the budget")] if budget else []
    # Line breaks keep a comment in a condition from swallowing the rest.
    cases = " ".join(f"WHEN ({test}\n) IS NOT TRUE THEN {literal(why)}" for test, why in tests)
    scores = "".join(f", {identifier(model)}" for model in models if export.scores)
    with connect() as connection, explained(f"exports.{name}"):
        rows = workspace.select(connection, ledger, export.corpus, views, models)
        query = f"SELECT CASE {cases} END AS reason{scores} FROM ({rows}) ORDER BY _place + _row"
        table = connection.sql(query).to_arrow_table().flatten()
    table = table.rename_columns([column.replace(".", "_") for column in table.column_names])
    start = 0
    for view in views:
        yield view, table.slice(start, view.part.rows)
        start += view.part.rows
