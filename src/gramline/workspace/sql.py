"""A corpus as one SQL relation: its columns, where each row came from, and each model's scores."""

import re
import uuid
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import pyarrow as pa

from gramline.core.duck import identifier, literal
from gramline.core.threads import parallel_map
from gramline.storage.store.ledger import BucketThresholds, Ledger
from gramline.storage.store.objects import Objects
from gramline.storage.store.parts import BANDS, CONTENT, KEY, key_bound
from gramline.storage.store.views import View, shapes_of
from gramline.workspace.config import Config, as_list

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


def models_named(config: Config, expressions: Iterable[str | None]) -> list[str]:
    """The models whose scores some SQL expressions use, as `MODEL.COLUMN`."""
    text = re.sub(r"'(?:[^']|'')*'", "", " ".join(filter(None, expressions)))
    return [
        name
        for name in config.models
        if re.search(rf'(?<![\w.-])"?{re.escape(name)}"?\s*\.', text, re.IGNORECASE)
    ]


def scan(objects: Objects, keys: Iterable[str]) -> str:
    paths = ", ".join(literal(_unglobbed(str(path))) for path in parallel_map(objects.path, keys))
    return f"read_parquet([{paths}], union_by_name = true, hive_partitioning = false)"


def _unglobbed(path: str) -> str:
    return re.sub(r"[*?[]", r"[\g<0>]", path)


def corpus_sql(
    connection: "DuckDBPyConnection",
    objects: Objects,
    ledger: Ledger,
    config: Config,
    corpus: str,
    views: Sequence[View],
    models: Iterable[str],
) -> str:
    """A SELECT of every row of `views`, duplicates too.

    It adds `_batch`, `_source`, `_split`, `_duplicate`, `_part` and `_row`, the corpus's roles as
    columns, and a struct of scores named after each of `models`, as its promoted version gave them.
    `_place + _row` sorts the rows in the corpus's order.
    """
    if not views:
        return (
            "SELECT NULL::VARCHAR AS text, 0 AS _batch, '' AS _source, '' AS _split, "
            "false AS _duplicate, '' AS _part, 0 AS _row, 0 AS _place WHERE false"
        )
    origins = f"origins_{uuid.uuid4().hex}"
    columns = {
        "_part": [view.part.id for view in views],
        "_batch": [view.batch.number for view in views],
        "_source": [view.batch.name for view in views],
        "_place": [(v.batch.number << 17 | v.batch.parts.index(v.part)) << 24 for v in views],
    }
    connection.register(origins, pa.table(columns))
    settings = config.corpora[corpus]
    train, dev, _ = settings.split.shares()
    # A part of each other shape joins no row, but brings the columns that only other files have.
    shapes = shapes_of(ledger, corpus)
    present = {view.part.shape for view in views}
    examples = [part for shape, (_, part) in shapes.items() if shape not in present]
    batches = [*(view.batch for view in views), *(batch for batch, _ in shapes.values())]
    own = {name.lower() for batch in batches for name in batch.columns}
    selected = [
        f"r.* EXCLUDE ({KEY}, {CONTENT}, {BANDS})",
        "o._batch, o._source, o._place",
        f"CASE WHEN {KEY} >> 11 < {key_bound(train)} THEN 'train' "
        f"WHEN {KEY} >> 11 < {key_bound(train + dev)} THEN 'dev' ELSE 'test' END AS _split",
    ]
    joins = [f"JOIN {origins} o ON o._part = r._part"]
    if marks := [view.marks.file for view in views if view.marks and view.marks.file]:
        joins.append(f"LEFT JOIN {scan(objects, marks)} m ON m._part = r._part AND m._row = r._row")
    selected.append(f"{'m._row IS NOT NULL' if marks else 'false'} AS _duplicate")

    buckets, renamed = [], []
    for number, model in enumerate(models):
        version = ledger.current(model)
        found = [ledger.scores_of(version, view.part) for view in views] if version else []
        if not version or not any(found):
            continue
        source = scan(objects, [scores.file for scores in found if scores])
        scores = "SELECT _part, _row, struct_pack(*COLUMNS(* EXCLUDE (_part, _row))) AS s"
        alias = f"s{number}"
        joins.append(
            f"LEFT JOIN ({scores} FROM {source}) {alias} "
            f"ON {alias}._part = r._part AND {alias}._row = r._row"
        )
        selected.append(f"{alias}.s AS {identifier(model)}")
        if model.lower() in own:
            renamed.append(f"{identifier(model)} AS {identifier('input_' + model)}")
        if (cuts := ledger.cuts.get(version.key)) and config.models[model].buckets:
            name = identifier(model)
            buckets.append(f"struct_insert({name}, bucket := {_bucket(name, cuts)}) AS {name}")
    if renamed:
        selected[0] += f" RENAME ({', '.join(renamed)})"

    for role, names in settings.columns.items():
        name, *others = as_list(names)
        path = [name] if name.lower() in own else name.split(".")
        if not others and role.lower() not in own and path[0].lower() in own:
            selected.append(f"r.{'.'.join(map(identifier, path))} AS {identifier(role)}")

    rows = scan(objects, dict.fromkeys(part.file for part in (*(v.part for v in views), *examples)))
    query = f"SELECT {', '.join(selected)} FROM {rows} r {' '.join(joins)}"
    return f"SELECT * REPLACE ({', '.join(buckets)}) FROM ({query})" if buckets else query


def _bucket(scores: str, cuts: BucketThresholds) -> str:
    """A row with no score is in the tail, and a group with no cuts has those of all rows."""

    def cut(which: int) -> str:
        overall = f"'{cuts.overall[which]!r}'::DOUBLE"
        cases = " ".join(
            f"WHEN {literal(group)} THEN '{values[which]!r}'::DOUBLE"
            for group, values in cuts.groups.items()
        )
        return f"CASE ({cuts.by})::VARCHAR {cases} ELSE {overall} END" if cases else overall

    within = f"{scores}.{identifier(cuts.score)} {'<=' if cuts.best == 'low' else '>='}"
    return (
        f"CASE WHEN {within} {cut(0)} THEN 'head' "
        f"WHEN {within} {cut(1)} THEN 'middle' ELSE 'tail' END"
    )
