"""Batches as the bytes of line-based formats."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import string_bytes
from gramline.core.batches import Spool
from gramline.core.errors import InputError
from gramline.core.limits import limits
from gramline.core.threads import parallel_map
from gramline.storage.cells import as_text, csv_quoted, json_objects
from gramline.storage.formats import FORMULA
from gramline.storage.lists import is_list, with_items

Batches = Iterable[pa.RecordBatch]
Pieces = Iterator[bytes | memoryview]


def _bytes(lines: pa.Array) -> memoryview:
    return string_bytes(lines)[0].data


def _holds_any(strings: pa.Array, characters: bytes) -> bool:
    """One scan of all the bytes, which is much quicker than a regular expression for each row."""
    data = bytes(_bytes(strings))
    return any(character in data for character in characters)


def _encode_all(
    encode: Callable[[pa.RecordBatch], memoryview], batches: Batches, streaming: bool
) -> Pieces:
    """On threads, unless reading ahead would hold back the rows of a stream."""
    return map(encode, batches) if streaming else parallel_map(encode, batches)


def json_lines(batches: Batches, streaming: bool, end: str = "\n") -> Pieces:
    def encode(batch: pa.RecordBatch) -> memoryview:
        return _bytes(json_objects(batch.schema.names, batch.columns, len(batch), end))

    return _encode_all(encode, batches, streaming)


def json_array(batches: Batches, streaming: bool) -> Pieces:
    separator = b"[\n"
    for objects in json_lines(filter(len, batches), streaming, ",\n"):
        yield separator
        yield objects[:-2]
        separator = b",\n"
    yield b"[]\n" if separator == b"[\n" else b"\n]\n"


def text_lines(batches: Batches, name: str) -> Pieces:
    """One line for each row, so line breaks inside a row become spaces."""
    for batch in filter(len, batches):
        if name not in batch.schema.names:
            raise InputError(
                f'Plain text holds the column "{name}", but the rows have: '
                f"{', '.join(batch.schema.names)}. Write another format, such as jsonl."
            )
        column = batch.column(name)
        if is_list(column.type):
            words = as_text(column.flatten()).fill_null("")
            column = pc.binary_join(with_items(column, words), " ")
        text = as_text(column).fill_null("")
        if _holds_any(text, b"\r\n"):
            text = pc.replace_substring_regex(text, r"\r\n?|\n", " ")
        yield _bytes(pc.binary_join_element_wise(text, "\n", ""))


def delimited_lines(batches: Batches, delimiter: str, streaming: bool) -> Pieces:
    """CSV or TSV, with a header that tells the reader how the cells were written.

    TSV has no quoting unless a cell needs it, and then every name is quoted. In CSV, quotes around
    the first name alone say that formulas are escaped.

    The header must suit every row. A file waits for them all; a stream goes by its first batch.
    """
    rest = iter(batches)
    examined: Batches = list(islice(rest, 1)) if streaming else _rereadable(rest)
    names: dict[str, None] = {}
    quoting, has_formulas = delimiter == ",", False
    for batch in examined:
        names |= dict.fromkeys(batch.schema.names)
        quoting = quoting or _needs_quoting(batch)
        has_formulas = has_formulas or (delimiter == "," and _has_formulas(batch))

    def encode(batch: pa.RecordBatch) -> memoryview:
        by_name = dict(zip(batch.schema.names, batch.columns, strict=True))
        if new := [name for name in by_name if name not in names]:
            raise InputError(
                f'The column "{new[0]}" first appears after the header was written. '
                "Write to a file with --out, or write jsonl."
            )
        columns = [by_name.get(name, pa.nulls(len(batch))) for name in names]
        return _rows([_cells(column, delimiter, quoting) for column in columns], delimiter)

    yield _header(list(names), delimiter, quoting, has_formulas)
    yield from _encode_all(encode, chain(examined, rest), streaming)


def _rereadable(batches: Iterator[pa.RecordBatch]) -> Batches:
    """All the batches, to be read twice: in memory, or on disk if there are many."""
    in_memory, size = [], 0
    for batch in batches:
        in_memory.append(batch)
        if (size := size + batch.nbytes) > limits().memory // 16:
            return Spool(chain(in_memory, batches))
    return in_memory


def _is_number(dtype: pa.DataType) -> bool:
    return bool(pa.types.is_integer(dtype) or pa.types.is_floating(dtype))


def _needs_quoting(batch: pa.RecordBatch) -> bool:
    """Whether plain TSV would be misread: it has a tab or line break, or seems to be quoted."""
    return any(
        _holds_any(text, b"\t\r\n") or pc.match_substring_regex(text, '^".*"".*"$').true_count
        for text in _texts(batch)
    )


def _has_formulas(batch: pa.RecordBatch) -> bool:
    return any(_formulas(text).true_count for text in _texts(batch))


def _texts(batch: pa.RecordBatch) -> Iterator[pa.Array]:
    """The names, and the cells of each column that is not numbers."""
    yield pa.array(batch.schema.names, pa.string())
    yield from (as_text(column) for column in batch.columns if not _is_number(column.type))


def _header(names: list[str], delimiter: str, quoting: bool, has_formulas: bool) -> memoryview:
    cells = pa.array(names, pa.string())
    if delimiter == "\t" and quoting:
        cells = csv_quoted(cells, np.ones(len(names), np.bool_))
    else:
        cells = _cells(cells, delimiter, quoting)
    if has_formulas and not cells[0].as_py().startswith('"'):
        cells = csv_quoted(cells, np.arange(len(names)) == 0)
    return _rows([cells[i : i + 1] for i in range(len(names))], delimiter)


def _rows(columns: list[pa.Array], delimiter: str) -> memoryview:
    if not columns:
        return memoryview(b"")
    pieces = [piece for column in columns for piece in (column.fill_null(""), delimiter)]
    return _bytes(pc.binary_join_element_wise(*pieces[:-1], "\n", ""))


def _cells(column: pa.Array, delimiter: str, quoting: bool) -> pa.Array:
    text = as_text(column)
    if _is_number(column.type):
        return text
    if delimiter == ",":
        text = _escape_formulas(text)
    special = r'[,;"\t\r\n]' if delimiter == "," else r'["\t\r\n]'
    needs_quotes = pc.match_substring_regex(text, rf"{special}|^ |^$" if quoting else r"[\t\r\n]")
    return (
        csv_quoted(text, np.asarray(needs_quotes.fill_null(False)))
        if needs_quotes.true_count
        else text
    )


def _formulas(text: pa.Array) -> pa.Array:
    """Which cells a spreadsheet would run as formulas."""
    is_formula = pc.match_substring_regex(text, f"^{FORMULA}")
    if not is_formula.true_count:
        return is_formula
    return pc.and_not(is_formula, pc.match_substring_regex(text, r"^[-+]\d+(\.\d+)?$"))


def _escape_formulas(text: pa.Array) -> pa.Array:
    """An apostrophe before each formula. The reader removes it."""
    if not (is_formula := _formulas(text)).true_count:
        return text
    return pc.if_else(is_formula, pc.binary_join_element_wise("'", text, ""), text)
