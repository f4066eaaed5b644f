"""The names of users' columns: finding one, and keeping it clear of the columns that we add."""

from collections.abc import Collection, Iterable


def column_path(columns: Iterable[str], name: str) -> list[str] | None:
    """The column that `name` refers to, in any letter case, and then any fields inside it.

    `a.b` is a column of that very name if there is one, and else field b of the column a.
    """
    columns = list(columns)
    for wanted, *fields in ([name], name.split(".")):
        if wanted in columns:
            return [wanted, *fields]
        for column in columns:
            if column.strip().lower() == wanted.strip().lower():
                return [column, *fields]
    return None


def renamed_clear_of(columns: Iterable[str], added: Collection[str]) -> list[str]:
    """The names of a user's columns, with `input_NAME` for each that an `added` one would hide."""
    names = list(columns)
    for position, name in enumerate(names):
        if name in added:
            while name in names or name in added:
                name = f"input{name}" if name.startswith("_") else f"input_{name}"
            names[position] = name
    return names
