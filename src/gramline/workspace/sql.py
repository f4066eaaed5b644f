"""A corpus as one SQL relation: its columns, where each row came from, and each model's scores."""

import sys
import uuid
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

import pyarrow as pa

from gramline.core.columns import column_path, renamed_clear_of
from gramline.core.duck import identifier, literal
from gramline.core.memo import each
from gramline.storage.store.ledger import Batch, BucketThresholds, Ledger, Part, Version
from gramline.storage.store.objects import Objects
from gramline.storage.store.parts import (
    BANDS,
    CHECK,
    CONTENT,
    DAY,
    KEY,
    KEY_SHIFT,
    ORIGINAL,
    RAW_ROW,
    key_bound,
    scan_sql,
)
from gramline.storage.store.views import DUPLICATES_REVISION, View
from gramline.workspace.conditions import located
from gramline.workspace.days import DAY_SECONDS, undated_batch_day
from gramline.workspace.items import ProjectCorpus, ProjectModel

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

EMPTY_BUCKET_CUT = 1e300  # Beyond any score. With a sign, the cut of a bucket whose share is 0.
_NO_ORIGINAL = (
    "NULL::VARCHAR AS _original_part, NULL::BIGINT AS _original_row, NULL::FLOAT AS _similarity"
)
_NO_ROWS = (
    "SELECT NULL::VARCHAR AS text, 0 AS _batch, '' AS _source, '' AS _split, NULL::DATE AS _day, "
    f"false AS _duplicate, {_NO_ORIGINAL}, '' AS _part, 0 AS _row, 0 AS _place WHERE false"
)


def examples_of(batches: Iterable[Batch]) -> list[tuple[Batch, Part]]:
    """The first part with each set of columns and types."""
    batches = list(batches)
    # Only the first batch with each combination of shapes need be looked at. Going backwards
    # leaves the first place of each in the dict.
    combinations, places = each(_shapes_of, batches), range(len(batches))
    firsts = dict(zip(reversed(combinations), reversed(places), strict=True))
    shapes: dict[str, tuple[Batch, Part]] = {}
    for batch in (batches[place] for place in sorted(firsts.values())):
        for part in [] if batch.discarded else batch.parts:
            shapes.setdefault(part.shape, (batch, part))
    return list(shapes.values())


def _shapes_of(batch: Batch) -> str:
    return "" if batch.discarded else sys.intern(" ".join(part.shape for part in batch.parts))


def corpus_sql(
    connection: "DuckDBPyConnection",
    objects: Objects,
    ledger: Ledger,
    corpus: ProjectCorpus,
    views: Sequence[View],
    models: Iterable[ProjectModel],
    examples: list[tuple[Batch, Part]] | None = None,
) -> str:
    """A SELECT of every row of `views`, duplicates too.

    It adds `_batch`, `_source`, `_day`, `_split`, `_part`, `_row`, `_duplicate` with the row that
    it repeats, the corpus's roles, and a struct of scores named after each of `models`, as its
    promoted version gave them. `_place + _row` sorts the rows in the corpus's order. It also has
    the columns of `examples`, which by default are those of all the corpus's files.
    """
    if not views:
        return _NO_ROWS
    # The examples are scanned for the columns that only other files have. Their rows are left out,
    # since they have no origin to join.
    shapes = {view.part.shape for view in views}
    if examples is None:
        examples = examples_of(corpus.kept_batches(ledger))
    examples = [(batch, part) for batch, part in examples if part.shape not in shapes]
    pairs = [*((view.batch, view.part) for view in views), *examples]
    columns = list({name.lower(): name for batch, _ in pairs for name in batch.columns}.values())
    has_days = any(part.days for _, part in pairs)

    # The aliases: r for the stored rows, o for their origins, and m for the duplicates among them.
    joins = [f"JOIN {_register_origins(connection, corpus, views)} o ON o._part = r._part"]
    key = f"r.{KEY}"
    if moves := views[0].moves:
        joins.append(f"LEFT JOIN {scan_sql(objects, [moves])} moved ON moved.old = {key}")
        key = f"coalesce(moved.new, {key})"
    train, dev, _ = corpus.settings.split.shares()
    day = f"coalesce(r.{DAY}, o.{DAY})" if has_days else f"o.{DAY}"
    added = {
        "_batch": "o._batch",
        "_source": "o._source",
        "_place": "o._place",
        "_split": f"CASE WHEN {key} >> {KEY_SHIFT} < {key_bound(train)} THEN 'train' "
        f"WHEN {key} >> {KEY_SHIFT} < {key_bound(train + dev)} THEN 'dev' ELSE 'test' END",
        DAY: f"DATE '1970-01-01' + {day}",
        "_duplicate": "false",
    }
    original = _NO_ORIGINAL
    known = (view.duplicate_rows for view in views)
    if with_duplicates := [record for record in known if record and record.file]:
        files = scan_sql(objects, [record.file for record in with_duplicates if record.file])
        joins.append(f"LEFT JOIN {files} m ON m._part = r._part AND m._row = r._row")
        added["_duplicate"] = "m._row IS NOT NULL"
        if any(record.revision == DUPLICATES_REVISION for record in with_duplicates):
            original = ", ".join(f"m.{name}" for name in ORIGINAL)

    buckets = []
    for number, model in enumerate(models):
        version = ledger.current(model.name)
        records = [ledger.scores_of(version, view.part) for view in views] if version else []
        if not version or not any(records):
            continue
        files, alias = scan_sql(objects, [r.file for r in records if r]), f"s{number}"
        scores = "SELECT _part, _row, struct_pack(*COLUMNS(* EXCLUDE (_part, _row))) AS s"
        joins.append(
            f"LEFT JOIN ({scores} FROM {files}) {alias} "
            f"ON {alias}._part = r._part AND {alias}._row = r._row"
        )
        added[model.name] = f"{alias}.s"
        if (thresholds := ledger.bucket_thresholds.get(version.key)) and model.spec.buckets:
            name, bucket = identifier(model.name), bucket_sql(model, version, thresholds)
            buckets.append(f"struct_insert({name}, bucket := {bucket}) AS {name}")

    roles, merged = _roles(corpus, views, columns)
    added |= roles
    hidden = [KEY, CONTENT, BANDS, *([DAY] if has_days else []), *merged]
    hidden += [CHECK, RAW_ROW] if views[0].part.is_cleaned else []
    selected = [
        _stored_columns([name for name in columns if name not in merged], added, hidden),
        *(f"{sql} AS {identifier(name)}" for name, sql in added.items()),
        original,
    ]
    files = scan_sql(objects, dict.fromkeys(part.file for _, part in pairs))
    query = f"SELECT {', '.join(selected)} FROM {files} r {' '.join(joins)}"
    return f"SELECT * REPLACE ({', '.join(buckets)}) FROM ({query})" if buckets else query


def _register_origins(
    connection: "DuckDBPyConnection", corpus: ProjectCorpus, views: Sequence[View]
) -> str:
    name = f"origins_{uuid.uuid4().hex}"
    batches = [view.batch for view in views]
    days = [undated_batch_day(corpus.settings, batch) for batch in batches]
    origins = {
        "_part": [view.part.id for view in views],
        "_batch": [batch.number for batch in batches],
        "_source": [batch.name for batch in batches],
        "_place": [view.first_place for view in views],
        DAY: pa.array(days, pa.int32()),
    }
    connection.register(name, pa.table(origins))
    return name


def _stored_columns(columns: list[str], added: Iterable[str], hidden: list[str]) -> str:
    """The parts' columns. One that an added column would hide becomes `input_NAME`."""
    lowered = [name.lower() for name in columns]
    cleared = renamed_clear_of(lowered, {name.lower() for name in added})
    renamed = [
        f"{identifier(name)} AS {identifier(new)}"
        for name, new in zip(columns, cleared, strict=True)
        if name.lower() != new
    ]
    renaming = f" RENAME ({', '.join(renamed)})" if renamed else ""
    return f"r.* EXCLUDE ({', '.join(map(identifier, hidden))}){renaming}"


def _roles(
    corpus: ProjectCorpus, views: Sequence[View], columns: list[str]
) -> tuple[dict[str, str], list[str]]:
    """SQL for each role that the corpus maps, and the stored columns that those replace."""

    def first_of(names: Sequence[str], as_text: bool) -> str:
        paths = filter(None, (column_path(columns, name) for name in names))
        cast = "::VARCHAR" if as_text else ""
        values = [f"r.{'.'.join(map(identifier, path))}{cast}" for path in paths]
        return f"coalesce({', '.join(values)})" if values else "NULL"

    roles, merged = {}, []
    for role, names in corpus.columns.items():
        if role == "features" and names[1:]:
            continue
        batches_by_names: dict[tuple[str, ...], list[str]] = {}
        for view in views:
            aliases = tuple(view.aliases.get(names[0], names[:1]))
            batches_by_names.setdefault(aliases, []).append(str(view.batch.number))
        every_name = {name for aliases in batches_by_names for name in aliases}
        if every_name == {role} or not any(column_path(columns, name) for name in every_name):
            continue
        cases = " ".join(
            f"WHEN o._batch IN ({', '.join(batches)}) THEN {first_of(aliases, len(every_name) > 1)}"
            for aliases, batches in batches_by_names.items()
        )
        roles[role] = (
            f"CASE {cases} END" if len(every_name) > 1 else first_of([*every_name], as_text=False)
        )
        if every_name != {names[0]} and "." not in names[0]:
            roles[names[0]] = roles[role]  # So that a condition on the new name holds for old rows.
        replaced = {name.lower() for name in roles.keys() & {names[0], *every_name}}
        merged += [name for name in columns if name.lower() in replaced and name not in merged]
    return roles, merged


def score_records(ledger: Ledger, models: Iterable[ProjectModel], views: list[View]) -> Ledger:
    """Just the records that `corpus_sql` needs for some views, to send to a worker."""
    versions = [version for model in models if (version := ledger.current(model.name))]
    keys = [f"{version.key}:{view.part.id}" for version in versions for view in views]
    return Ledger(
        versions={version.key: version for version in versions},
        promotion_states={
            version.model: ledger.promotion_states[version.model] for version in versions
        },
        bucket_thresholds={
            v.key: ledger.bucket_thresholds[v.key]
            for v in versions
            if v.key in ledger.bucket_thresholds
        },
        scores={key: ledger.scores[key] for key in keys if key in ledger.scores},
    )


def trained_on(version: Version) -> str:
    """SQL for whether a version was trained on a row."""
    ranges = " OR ".join(f"_batch BETWEEN {first} AND {last}" for first, last in version.batches)
    in_window = f" AND epoch({DAY}) >= {version.since - DAY_SECONDS}" if version.since else ""
    return f"(_split = 'train' AND ({ranges or 'false'}){in_window})"


def bucket_sql(model: ProjectModel, version: Version, thresholds: BucketThresholds) -> str:
    """A row with no score is in the tail, and a group with no cuts has those of all rows."""
    by = thresholds.by and located(thresholds.by, model.folder)[0]

    def cut(which: int, overall: Sequence[float], groups: Mapping[str, Sequence[float]]) -> str:
        cases = "".join(
            f" WHEN {literal(g)} THEN '{cuts[which]!r}'::DOUBLE" for g, cuts in groups.items()
        )
        default = f"'{overall[which]!r}'::DOUBLE"
        return f"CASE ({by})::VARCHAR{cases} ELSE {default} END" if cases else default

    def within(which: int) -> str:
        """`which` is 0 for the head's cut, and 1 for the middle's."""
        limit = cut(which, thresholds.overall, thresholds.groups)
        if thresholds.trained_overall:
            trained = cut(which, thresholds.trained_overall, thresholds.trained_groups)
            limit = f"CASE WHEN {trained_on(version)} THEN {trained} ELSE {limit} END"
        score = f"{identifier(model.name)}.{identifier(thresholds.score)}"
        return f"{score} {'<=' if thresholds.best == 'low' else '>='} {limit}"

    return f"CASE WHEN {within(0)} THEN 'head' WHEN {within(1)} THEN 'middle' ELSE 'tail' END"
