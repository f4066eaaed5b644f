"""Roles: the inputs that a kind asks for, and how they are found among a user's columns."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import (
    BoolArray,
    Float64Array,
    Int64Array,
    frozen,
    offsets_of,
    string_bytes,
)
from gramline.core.batches import source_of
from gramline.core.columns import column_path
from gramline.core.errors import InputError, check_known
from gramline.kernels import kernel
from gramline.kernels.hashing import hash_pieces

Columns = dict[str, list[str]]
"""For each role, the user's column, or the several that make up `features`."""


NOT_FEATURES = ("", "id", "index", "label", "target", "__index_level_0__", "unnamed: 0")
_SEVERAL_COLUMNS = ("features", "categories")  # The roles that take more than one column.
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$|^[-+]?(?i:nan|inf|infinity)$"


class Role(NamedTuple):
    """A kind sees text and labels as `string`, numbers as `float64`, and bytes as `binary`.

    It sees features as `fixed_size_list<float64>`, and categories as a `struct` with a string for
    each column. Any of them may be null. A kind that has the role `categories` beside `features`
    gets a table's text columns there, and its Boolean columns among the features.
    """

    name: str
    type: Literal["text", "label", "number", "features", "categories", "bytes"] = "text"
    optional: bool = False
    gold: bool = False  # An answer, which `apply` does not need.
    keeps_column: bool = False  # If its column from training is missing, the error names that.


def parse_columns(given: Mapping[str, str | Iterable[str]] | None) -> Columns:
    """Users write several feature columns as a list, or with commas."""
    columns = {}
    for role, names in (given or {}).items():
        if isinstance(names, str):
            names = names.split(",") if role in _SEVERAL_COLUMNS else [names]
        columns[role] = list(names)
    return columns


def text_columns(roles: Iterable[Role], *mappings: Columns) -> set[str]:
    """The columns that a reader must leave as text, even where they look like numbers."""
    names = {role.name for role in roles if role.type in ("text", "label", "categories")}
    return names.union(*(columns.get(name, ()) for name in names for columns in mappings))


def check_roles(columns: Columns, roles: Iterable[Role]) -> None:
    check_known("role", columns, (role.name for role in roles))


def find_column(schema: pa.Schema, name: str) -> str | None:
    """The column called `name`, in any letter case. `a.b` is field b of the column a."""
    if schema.get_field_index(name) >= 0:
        return name
    path = column_path(schema.names, name)
    if path is None:
        return None
    column, *fields = path
    if not fields:
        return column
    column_type = schema.types[schema.names.index(column)]
    inner = pa.types.is_struct(column_type) and find_column(
        pa.schema(column_type), ".".join(fields)
    )
    return f"{column}.{inner}" if inner else None


def column_of(batch: pa.RecordBatch, name: str) -> pa.Array:
    if batch.schema.get_all_field_indices(name):
        return batch.column(name)
    root, *path = name.split(".")
    return pc.struct_field(batch.column(root), path)


def rows_by_value(values: pa.Array) -> Iterator[tuple[str, Int64Array]]:
    """Each value of a string column but null, with the positions of its rows."""
    encoded = pc.dictionary_encode(values.cast(pa.string()))
    codes = encoded.indices.fill_null(len(encoded.dictionary)).to_numpy()
    order, ends = np.argsort(codes, kind="stable"), offsets_of(np.bincount(codes))
    for code, value in enumerate(encoded.dictionary.to_pylist()):
        yield value, order[ends[code] : ends[code + 1]]


def resolve(schema: pa.Schema, roles: Iterable[Role], given: Columns) -> Columns:
    """The columns of `schema` that fill each role. Optional roles that none fills are left out."""
    filled: Columns = {}
    # Features come last, since by default they are the numeric columns that no other role takes.
    for role in sorted(roles, key=lambda role: role.type == "features"):
        if role.type == "categories" and role.name not in given:
            continue
        wanted = given.get(role.name, [role.name])
        names = [find_column(schema, name) for name in wanted]
        if None not in names:
            filled[role.name] = [name for name in names if name]
        elif role.name in given or not (role.optional or role.type == "features"):
            raise _missing(schema, role, wanted[names.index(None)])
        elif role.type == "features" and not (role.optional and "text" in filled):
            taken = {name for columns in (*filled.values(), *given.values()) for name in columns}
            filled[role.name] = numeric_columns(schema, taken)
            if not filled[role.name]:
                raise _missing(schema, role, role.name)
    return filled


def numeric_columns(schema: pa.Schema, taken: set[str]) -> list[str]:
    """Features that nobody named: every numeric column that is not a row's id or its answer."""
    return [
        field.name
        for field in schema
        if (pa.types.is_integer(field.type) or pa.types.is_floating(field.type))
        and field.name not in taken
        and field.name.lower() not in NOT_FEATURES
    ]


class _MissingColumn(InputError):
    role: str


def _missing(schema: pa.Schema, role: Role, name: str) -> InputError:
    example = "a,b" if role.type in _SEVERAL_COLUMNS else "NAME"
    remedy = (
        f"Name the one to read with --column {role.name}={example}, "
        f'or in a project with columns = {{ {role.name} = "{example}" }}.'
    )
    if name == "text" and find_column(schema, "html"):
        remedy = (
            "These are web pages, and the cleaner `html` finds their text. Use `gramline clean "
            'INPUT --with html --out text.parquet`, or in a project clean = ["html"].'
        )
    error = _MissingColumn(f'no column "{name}". It has: {", ".join(schema.names)}.\n{remedy}')
    error.role = role.name
    return error


@contextmanager
def naming_source(batch: pa.RecordBatch) -> Iterator[None]:
    """Puts the batch's file before the message of any error in its columns."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{source_of(batch) or 'The input'}: {error}") from None


def bind(
    batch: pa.RecordBatch, roles: Iterable[Role], given: Columns, strict: bool = False
) -> pa.RecordBatch:
    """The batch with one column for each role, in that role's type.

    Text among the features becomes a number that only tells it from other text, which is all that
    a row's hash needs. Rows for a kind are `strict`, and there such text is an error.
    """
    roles, bound = list(roles), {}
    with naming_source(batch):
        is_guessed = "features" not in given and not find_column(batch.schema, "features")
        try:
            filled = resolve(batch.schema, roles, given)
        except _MissingColumn as error:
            if is_guessed and error.role == "features":
                refuse_stray_text(batch, set())
            raise
        if "features" in filled and is_guessed:
            taken = [*filled.values(), given.get("categories", [])]
            refuse_stray_text(batch, {name for names in taken for name in names})
        for role in roles:
            if columns := {name: column_of(batch, name) for name in filled.get(role.name, ())}:
                bound[role.name] = _bound_column(columns, role, strict)
    return pa.RecordBatch.from_pydict(bound)


def _bound_column(columns: Mapping[str, pa.Array], role: Role, strict: bool) -> pa.Array:
    if role.type == "features":
        return _features(columns if strict else {n: _text_hashed(c) for n, c in columns.items()})
    if role.type == "categories":
        labels = [_convert(name, column, "label") for name, column in columns.items()]
        return pa.StructArray.from_arrays(labels, list(columns))
    ((name, column),) = columns.items()
    return _convert(name, column, role.type)


def is_text(column_type: pa.DataType) -> bool:
    plain = column_type.value_type if pa.types.is_dictionary(column_type) else column_type
    return plain in (pa.string(), pa.large_string(), pa.string_view())


def are_numbers(cells: pa.Array) -> pa.Array:
    """Which strings can be read as numbers. A null gives null."""
    return pc.match_substring_regex(cells, _NUMBER)


def are_booleans(cells: pa.Array) -> bool:
    """Whether all strings are true or false, as a CSV file has them."""
    return bool(pc.all(pc.match_substring_regex(cells, "(?i)^(true|false)$")).as_py())


def _text_hashed(column: pa.Array) -> pa.Array:
    """The column, with a hash in place of each text that is not a number."""
    if not is_text(column.type):
        return column
    cells = column.cast(pa.string())
    with suppress(pa.ArrowInvalid):
        return cells.cast(pa.float64())
    hashes = np.zeros(len(cells), np.uint64)
    hash_pieces(*string_bytes(cells), hashes)
    is_number = are_numbers(cells)
    numbers = pc.if_else(is_number, cells, None).cast(pa.float64())
    return pc.if_else(is_number, numbers, hashes.astype(np.float64))


def refuse_stray_text(batch: pa.RecordBatch, taken: set[str]) -> None:
    """One stray cell makes a column of numbers text, and so no longer a numeric feature."""
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        if column.type == pa.string() and name not in taken and name.lower() not in NOT_FEATURES:
            cells = column.drop_null()
            numeric = pc.match_substring_regex(cells, r"^\s*[-+]?[\d.,]*\d([eE][-+]?\d+)?\s*$")
            if len(cells) / 2 < numeric.true_count < len(cells):
                stray = cells.filter(pc.invert(numeric))[0].as_py()
                raise InputError(
                    f'the column "{name}" holds numbers, but also "{stray[:40]}". Correct that '
                    "cell, or name the features with --column features=a,b."
                )


_TYPES = {"text": pa.string(), "label": pa.string(), "number": pa.float64(), "bytes": pa.binary()}


def _convert(name: str, column: pa.Array, role_type: str) -> pa.Array:
    if role_type == "bytes" and pa.types.is_struct(column.type) and "bytes" in column.type.names:
        column = pc.struct_field(column, "bytes")  # Hugging Face's form of an image column.
    if column.type == _TYPES[role_type]:
        return column
    if role_type == "number" and column.type == pa.string() and are_booleans(column):
        column = column.cast(pa.bool_())
    try:
        return column.cast(_TYPES[role_type], safe=role_type != "number")
    except pa.ArrowInvalid as error:
        raise InputError(f'the column "{name}" must hold {role_type} values. {error}.') from None
    except pa.ArrowNotImplementedError:
        raise InputError(
            f'the column "{name}" must hold {role_type} values, but its type is {column.type}.'
        ) from None


def _features(columns: Mapping[str, pa.Array]) -> pa.Array:
    """Features from several columns of numbers, or from one column of lists."""
    (name, first), *others = columns.items()
    if others or not hasattr(first.type, "value_field"):
        return _side_by_side([_convert(*named, "number") for named in columns.items()])
    lengths = pc.list_value_length(first).fill_null(0).to_numpy()
    widths = np.unique(lengths[lengths > 0])
    if len(widths) > 1:
        raise InputError(
            f'the lists in the column "{name}" must be equally long, '
            f"but have {widths[0]} and {widths[-1]} numbers."
        )
    flat = _convert(name, first.flatten(), "number").to_numpy(zero_copy_only=False)
    values = flat.reshape(-1, int(widths[0]) if len(widths) else 1)
    if len(values) < len(first):
        values, present = np.full((len(first), values.shape[1]), np.nan), values
        values[lengths > 0] = present
    return features_from(values, lengths == 0)


def _side_by_side(columns: list[pa.Array]) -> pa.Array:
    """A row is null if all of its cells are."""
    numbers = [frozen(column.to_numpy(zero_copy_only=False)) for column in columns]
    values = np.empty((len(numbers[0]), len(numbers)))
    interleaved = len(numbers) // 8 * 8
    for start in range(0, interleaved, 8):
        _interleave(tuple(numbers[start : start + 8]), start, values)
    for place in range(interleaved, len(numbers)):
        values[:, place] = numbers[place]
    if not all(column.null_count for column in columns):
        return features_from(values)
    return features_from(values, np.logical_and.reduce([np.asarray(c.is_null()) for c in columns]))


@kernel
def _interleave(columns: tuple[Float64Array, ...], start: int, values: Float64Array) -> None:
    """Copies eight columns at once, so that each cache line of `values` is fetched only once."""
    a, b, c, d, e, f, g, h = columns
    for i in range(len(values)):
        row = values[i, start:]
        row[0], row[1], row[2], row[3] = a[i], b[i], c[i], d[i]
        row[4], row[5], row[6], row[7] = e[i], f[i], g[i], h[i]


def features_from(values: Float64Array, null: BoolArray | None = None) -> pa.Array:
    """A features column from a matrix with one row for each row."""
    mask = pa.array(null) if null is not None and null.any() else None
    return pa.FixedSizeListArray.from_arrays(pa.array(values.ravel()), values.shape[1], mask=mask)


def feature_matrix(features: pa.Array) -> tuple[Float64Array, BoolArray]:
    """A bound features column as a matrix, and which rows are not null. A missing value is NaN."""
    width = features.type.list_size
    flat = features.values[features.offset * width : (features.offset + len(features)) * width]
    return flat.to_numpy(zero_copy_only=False).reshape(-1, width), np.asarray(features.is_valid())
