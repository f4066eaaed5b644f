"""Cuts a version's scores into head, middle and tail, once, so that a bucket keeps its meaning."""

from typing import Any

import numpy as np
import pyarrow as pa

from gramline.core.arrays import Float64Array
from gramline.core.duck import connect, explained, identifier
from gramline.core.errors import InputError
from gramline.models import operations
from gramline.models.roles import rows_by_value
from gramline.storage.store.edits import with_rows
from gramline.storage.store.ledger import BucketThresholds, Change, Ledger, Version
from gramline.storage.store.parts import own_columns, read_table
from gramline.tasks.plan.uses import bucket_corpus, bucket_group, with_groups
from gramline.tasks.step import commit, step
from gramline.workspace.config import Buckets
from gramline.workspace.workspace import Workspace

SAMPLE_ROWS = 4_000_000
BINS = 40
GROUPS_DRAWN = 12
NAMES = ("head", "middle", "tail")


@step
def cut_buckets(workspace: Workspace, seen: Ledger, version: Version, settings: str) -> int:
    name = version.model
    buckets, ranking = workspace.config.models[name].buckets, workspace.kind(name).ranking
    assert buckets and ranking
    corpus, by = bucket_corpus(workspace, name), bucket_group(workspace, name)
    score, best = ranking
    rows = _scored_rows(workspace, seen, name, corpus, score, by)
    if not len(rows):
        raise InputError(f"No row of {corpus} has a {score} to cut buckets on.")
    values, sign = rows["score"].to_numpy(), 1 if best == "low" else -1
    groups = sorted(rows_by_value(rows["by"].combine_chunks()), key=lambda group: -len(group[1]))
    cuts = BucketThresholds(
        settings,
        score,
        best,
        by,
        _cuts(values, sign, buckets),
        {group: _cuts(values[own], sign, buckets) for group, own in groups},
    )
    place = {"model": name, "version": version.number, "corpus": corpus}
    tables: dict[str, list[dict[str, Any]]] = {"histograms": [], "buckets": []}
    for group, own in [(None, np.arange(len(values))), *groups[:GROUPS_DRAWN]]:
        edges = _edges(values[own])
        counts = np.histogram(np.clip(values[own], edges[0], edges[-1]), edges)[0].tolist()
        tables["histograms"] += [
            place | {"group": group, "score": score, "low": low, "high": high, "count": count}
            for low, high, count in zip(edges.tolist(), edges[1:].tolist(), counts, strict=False)
        ]
        ranked = own[np.argsort(sign * values[own], kind="stable")]
        ends = [0, buckets.head, buckets.head + buckets.middle, 1]
        own_cuts = (*(cuts.overall if group is None else cuts.groups[group]), None)
        for bucket, start, stop, cut in zip(NAMES, ends, ends[1:], own_cuts, strict=False):
            typical = rows.slice(
                ranked[int((start + stop) / 2 * (len(ranked) - 1))], 1
            ).to_pylist()[0]
            example = _example(workspace, version, corpus, typical["_part"], typical["_row"])
            tables["buckets"].append(
                place
                | {"group": group, "bucket": bucket, "cut": cut}
                | {"example": example, "example_score": typical["score"]}
            )
    # Histograms are drawn for the latest versions only, so a year of them is not kept.
    older = {"model": name, "version": [*range(1, version.number - 30), version.number]}
    change = Change(Ledger(cuts={version.key: cuts}))
    with_rows(workspace.objects, change, tables, {table: [older] for table in tables})
    commit(workspace, seen, change)
    return len(rows)


def _scored_rows(
    workspace: Workspace, ledger: Ledger, name: str, corpus: str, score: str, by: str | None
) -> pa.Table:
    """Each row's score and group, or those of an even sample of a very large corpus."""
    views, models = workspace.views(ledger, corpus), with_groups(workspace, [name])
    stride = sum(view.part.rows for view in views) // SAMPLE_ROWS + 1
    value = f"{identifier(name)}.{identifier(score)}::DOUBLE"
    with connect() as connection, explained(f"buckets of {name}"):
        rows = workspace.select(connection, ledger, corpus, views, models)
        return connection.sql(
            f'SELECT {value} AS score, ({by or "NULL"})::VARCHAR AS "by", _part, _row '
            f"FROM ({rows}) "
            f"WHERE NOT _duplicate AND isfinite({value}) AND hash(_batch, _row) % {stride} = 0"
        ).to_arrow_table()


def _cuts(values: Float64Array, sign: int, buckets: Buckets) -> tuple[float, float]:
    """The worst score within each share. The bucket of a share of 0 is left empty."""
    ordered = np.sort(sign * values)
    counts = [round(share * len(values)) for share in (buckets.head, buckets.head + buckets.middle)]
    head, middle = (sign * float(ordered[n - 1] if n else -1e300) for n in counts)
    return head, middle


def _edges(values: Float64Array) -> Float64Array:
    """Bins for all but the extremes, on a log scale where scores span orders of magnitude."""
    low, high = np.quantile(values, [0.002, 0.998])
    if low > 0 and high > 8 * low:
        return np.geomspace(low, high, BINS + 1)
    return np.linspace(low, max(high, low + max(abs(low), 1) * 1e-6), BINS + 1)


def _example(
    workspace: Workspace, version: Version, corpus: str, part: str, row: int
) -> str | None:
    table = own_columns(read_table(workspace.objects, f"data/rows/{part}.parquet")).slice(row, 1)
    columns = workspace.columns(version.model, corpus)
    bound = operations.bind_for(
        workspace.model(version), table.to_batches()[0], columns, gold=False
    )
    texts = [v for role, v in bound.to_pylist()[0].items() if isinstance(v, str) and role != "by"]
    return " ||| ".join(text[:300] for text in texts) or None
