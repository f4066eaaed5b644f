"""Alignment by least edits: of the letters of two words, and of the words of two texts."""

import numpy as np

from gramline.core.arrays import Array, Int32Array, Int64Array
from gramline.kernels import kernel

NO_PARTNER = -1
_STRETCH = 256  # Items of a long row that are aligned at a time.


@kernel
def edit_path(first: Array, second: Array, table: Int32Array, path: Int32Array) -> int:
    """Writes the places (i, j) that a least-edit path visits, last first, and gives their number.

    `table[i, j]` is left holding the Levenshtein distance between the two prefixes.
    """
    for i in range(first.size + 1):
        for j in range(second.size + 1):
            if i and j:
                substitution = table[i - 1, j - 1] + (first[i - 1] != second[j - 1])
                table[i, j] = min(substitution, table[i - 1, j] + 1, table[i, j - 1] + 1)
            else:
                table[i, j] = i + j
    i, j, points = first.size, second.size, 0
    while i >= 0:
        path[points, 0], path[points, 1] = i, j
        points += 1
        # Among equal paths, gaps are preferred to changes, since they leave more to match.
        same = i > 0 and j > 0 and first[i - 1] == second[j - 1]
        if not same and i and table[i, j] == table[i - 1, j] + 1:
            i -= 1
        elif not same and j and table[i, j] == table[i, j - 1] + 1:
            j -= 1
        else:
            i, j = i - 1, j - 1
    return points


def partners(
    first: Int32Array, first_rows: Int64Array, second: Int32Array, second_rows: Int64Array
) -> Int64Array:
    """For each item of `second`, the place of the item of `first` that it is aligned with."""
    aligned = np.full(len(second), NO_PARTNER)
    _align_rows(first, first_rows, second, second_rows, aligned)
    return aligned


@kernel
def _align_rows(
    first: Int32Array,
    first_rows: Int64Array,
    second: Int32Array,
    second_rows: Int64Array,
    aligned: Int64Array,
) -> None:
    """Only the first half of a stretch's alignment is kept, unless the stretch ends the row."""
    table = np.empty((_STRETCH + 1, _STRETCH + 1), np.int32)
    path = np.empty((2 * _STRETCH + 1, 2), np.int32)
    for row in range(first_rows.size - 1):
        i, j = first_rows[row], second_rows[row]
        first_end, second_end = first_rows[row + 1], second_rows[row + 1]
        while i < first_end and j < second_end:
            if first[i] == second[j]:
                aligned[j] = i
                i, j = i + 1, j + 1
                continue
            left = first[i : min(i + _STRETCH, first_end)]
            right = second[j : min(j + _STRETCH, second_end)]
            kept = _STRETCH // 2 if max(first_end - i, second_end - j) > _STRETCH else _STRETCH + 1
            point = edit_path(left, right, table, path) - 1
            while point and max(path[point, 0], path[point, 1]) < kept:
                if path[point - 1, 0] > path[point, 0] and path[point - 1, 1] > path[point, 1]:
                    aligned[j + path[point, 1]] = i + path[point, 0]
                point -= 1
            i, j = i + path[point, 0], j + path[point, 1]
