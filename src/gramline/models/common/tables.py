"""Which of a table's columns are features, which are categories, and which are left out."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from gramline.models.common.features import some_of
from gramline.models.roles import (
    NOT_FEATURES,
    Columns,
    Role,
    are_booleans,
    are_numbers,
    column_of,
    find_column,
    is_text,
    naming_source,
    numeric_columns,
    refuse_stray_text,
)

SURVEYED_ROWS = 20_000  # The first rows, which tell what each text column holds.
MOST_UNNAMED_VALUES = 250  # Of a text column that is taken as a category without being named.
_DATE = r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d)([T ]\d.*)?$"


def with_categories(
    first: pa.RecordBatch, batches: Iterable[pa.RecordBatch], roles: Iterable[Role], given: Columns
) -> Columns:
    """`given`, with the columns of `features` and of `categories` in full.

    `batches` are all the rows, of which `first` is the first batch. They are read only for text.
    """
    schema, named = first.schema, given.get("categories", [])
    others = [
        given.get(r.name, [r.name]) for r in roles if r.name not in ("features", "categories")
    ]
    taken = {find_column(schema, name) or name for names in (named, *others) for name in names}
    if "features" in given:
        wanted = [find_column(schema, name) or name for name in given["features"]]
        wanted = [name for name in wanted if name not in {find_column(schema, n) for n in named}]
        texts = _surveyed(first, batches, wanted)
        categories = [name for name in texts.column_names if not _is_numeric(texts[name])]
        categories += _categorical_numbers(schema, wanted)
        features = [name for name in wanted if name not in categories]
    elif find_column(schema, "features"):
        return given
    else:
        with naming_source(first):
            refuse_stray_text(first, taken)
        free = [n for n in schema.names if n not in taken and n.lower() not in NOT_FEATURES]
        texts = _surveyed(first, batches, free)
        booleans = [name for name in texts.column_names if are_booleans(texts[name])]
        categories = [n for n in texts.column_names if n not in booleans and _is_category(texts[n])]
        categories += _categorical_numbers(schema, free)
        numeric = numeric_columns(schema, taken) + booleans
        features = [n for n in free if n in numeric or _casts_to_number(schema.field(n).type)]
    if categories := [*named, *categories]:
        return given | {"features": features, "categories": categories}
    return given | {"features": features} if features else given


def sorted_as_trained(given: Columns, trained: Columns) -> Columns:
    """The user's columns for a model, with those features moved that it took as categories."""
    if "features" not in given or "categories" not in trained:
        return given
    known = {name.strip().lower() for name in trained["categories"]}
    moved = [name for name in given["features"] if name.strip().lower() in known]
    given = given | {"features": [name for name in given["features"] if name not in moved]}
    if "categories" in given:
        return given | {"categories": list(dict.fromkeys([*given["categories"], *moved]))}
    return given


def left_out_note(schema: pa.Schema, columns: Columns) -> str:
    """Names each column that fills no role, or is empty if there is none."""
    used = {name for names in columns.values() for name in names}
    used |= {name.partition(".")[0] for name in used}
    left_out = [
        f'"{field.name}" ({_reason(field, columns)})' for field in schema if field.name not in used
    ]
    if not left_out:
        return ""
    listed = some_of(left_out, most=100)
    return f"Columns left out: {listed}. To choose the columns, name them with --column."


def _reason(field: pa.Field, columns: Columns) -> str:
    if field.name.lower() in NOT_FEATURES:
        return "named like an id or an answer"
    if "features" not in columns or columns["features"] == ["features"]:
        return f"the input is {'features' if 'features' in columns else 'text'}"
    if is_text(field.type):
        return "dates, or text with too many values or none" if "target" in columns else "text"
    return "empty" if pa.types.is_null(field.type) else str(field.type)


def _casts_to_number(column_type: pa.DataType) -> bool:
    return bool(pa.types.is_boolean(column_type) or pa.types.is_decimal(column_type))


def _categorical_numbers(schema: pa.Schema, names: list[str]) -> list[str]:
    """Those of the columns that a data frame declares categorical, and that hold no text."""
    return [
        field.name
        for field in schema
        if field.name in names
        and pa.types.is_dictionary(field.type)
        and pa.types.is_primitive(field.type.value_type)
    ]


def _surveyed(
    first: pa.RecordBatch, batches: Iterable[pa.RecordBatch], names: list[str]
) -> pa.Table:
    """The first rows of those of the columns that hold text."""
    found = [name for name in names if find_column(first.schema, name)]
    texts = [name for name in found if is_text(column_of(first, name).type)]
    pieces: dict[str, list[pa.Array]] = {name: [] for name in texts}
    rows = 0
    for batch in batches if texts else ():
        for name in texts:
            present = find_column(batch.schema, name)
            cells = column_of(batch, present) if present else pa.nulls(len(batch))
            pieces[name].append(cells[: SURVEYED_ROWS - rows].cast(pa.string()))
        rows += len(batch)
        if rows >= SURVEYED_ROWS:
            break
    return pa.table({name: pa.chunked_array(pieces[name], pa.string()) for name in texts})


def _is_numeric(cells: pa.ChunkedArray) -> bool:
    """A stray word does not make numbers a category. It is an error when the column is bound."""
    return are_booleans(cells) or bool((pc.mean(are_numbers(cells)).as_py() or 0) > 0.5)


def _is_category(cells: pa.ChunkedArray) -> bool:
    """Ids and free text have too many values, most of which occur only once.

    Dates are no category either, since no later day could be predicted.
    """
    filled = cells.filter(pc.not_equal(cells, ""))
    if pc.all(pc.match_substring_regex(filled, _DATE)).as_py():
        return False
    values = pc.count_distinct(filled).as_py()
    return bool(0 < values <= min(MOST_UNNAMED_VALUES, len(filled) / 2))
