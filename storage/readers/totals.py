"""The rows of totals that a spreadsheet has under its data."""

import re
from contextlib import suppress
from math import isclose

import pyarrow as pa

from gramline.storage.readers.numbers import POSSIBLE_FORMS, fitting_forms, to_numbers
from gramline.storage.readers.sniffing import NUMBER

PROBLEM = "it is a row of totals. If it is data, set keep_totals = true (--keep-totals)"
_LABEL = re.compile(
    r"(?i)\W*(grand |sub-?)?(totals?|totale|totaal|sum|summe|somme|suma|gesamt\w*|итого|合计|合計"
    r"|总计|average|avg|mean)( g[ée]n[ée]ral)?\W*"
)
_LAST_ROWS = 5
_MOST_ROWS_SUMMED = 5000  # A block with more is only part of a table.


def total_rows(columns: list[pa.Array], texts: set[int]) -> list[int]:
    """Last rows of numbers that are labelled as totals, or are the sums of the rows above.

    In the columns `texts`, which a model reads, "total" is a word like any other.
    """
    found: list[int] = []
    for row in reversed(range(len(columns[0]))[-_LAST_ROWS:]):
        cells = {i: cell for i, column in enumerate(columns) if (cell := column[row].as_py())}
        words = [i for i, cell in cells.items() if re.search(r"[^\W\deE]", cell)]
        numeric = [columns[i][: row + 1] for i in cells if NUMBER.fullmatch(cells[i])]
        if not numeric:
            continue  # A note under the table.
        if not texts.isdisjoint(words):
            break
        if len(words) == 1 and _LABEL.fullmatch(cells[words[0]]):
            found.append(row)
            continue
        if row < _MOST_ROWS_SUMMED and sum(map(_ends_in_sum, numeric)) >= max(2, len(numeric) / 2):
            found.append(row)
        break
    return found


def _ends_in_sum(cells: pa.Array) -> bool:
    with suppress(pa.ArrowInvalid):
        form = "point" if fitting_forms(cells, POSSIBLE_FORMS["point"]) else "comma"
        *above, last = to_numbers(cells, form).fill_null(0).to_pylist()
        return sum(map(bool, above)) > 3 and last != 0 and isclose(sum(above), last, rel_tol=1e-4)
    return False
