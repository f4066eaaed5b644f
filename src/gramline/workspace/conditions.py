"""What a user's SQL expressions read: models' scores, files and the clock."""

import glob
import re
from collections.abc import Iterable
from pathlib import Path

from gramline.core.duck import connect, explained, literal
from gramline.core.errors import InputError
from gramline.core.identity import content_identity
from gramline.workspace.config import ExportSettings, as_list, locate

FAILED = "failed: "  # Before a condition, it makes the reason of the rows that do not meet it.
_STRING = r"'(?:[^']|'')*'"
# A string is passed over, unless it follows FROM or JOIN, or is what a reading function is given.
_FILE_NAMES = re.compile(
    rf"(?P<before>\b(?:from|join)\s*|\b(?:read_\w+|\w+_scan|glob)\s*\(\s*)"
    rf"(?P<names>{_STRING}|\"[^\"]+\.\w+\"|\[[^]]*\])|{_STRING}",
    re.IGNORECASE,
)
_CLOCK = re.compile(
    r"\b(now|today|current_(date|time|timestamp)|get_current_\w+|localtime(stamp)?|age)\b",
    re.IGNORECASE,
)


def _without_strings(expressions: Iterable[str | None]) -> str:
    return re.sub(_STRING, "", " ".join(filter(None, expressions)))


def models_named(models: Iterable[str], expressions: Iterable[str | None]) -> list[str]:
    """Those of the models whose scores the expressions use, as `MODEL.COLUMN`."""
    text = _without_strings(expressions)
    return [
        name
        for name in models
        if re.search(rf'(?<![\w.-])"?{re.escape(name)}"?\s*\.', text, re.IGNORECASE)
    ]


def expressions_of(export: ExportSettings) -> list[str]:
    """All that an export may have as SQL."""
    columns = export.columns.values() if isinstance(export.columns, dict) else []
    names = [] if isinstance(export.columns, dict) else export.columns
    dotted = [name for name in (*names, *as_list(export.partition_by)) if "." in name]
    return [*as_list(export.where), *filter(None, [export.rank]), *columns, *dotted]


def reads_clock(expressions: Iterable[str | None]) -> bool:
    return bool(_CLOCK.search(_without_strings(expressions)))


def located(expression: str, folder: Path) -> tuple[str, list[str]]:
    """The expression with the names of its files taken from `folder`, and those files."""
    files: list[str] = []

    def locate_one(string: re.Match[str]) -> str:
        name = string[0][1:-1].replace("''", "'")
        pattern = locate(Path(glob.escape(str(folder))), name)
        matched = sorted(glob.glob(pattern, recursive=True))  # noqa: PTH207
        files.extend(matched)
        # FROM also comes before strings that are no files, as in IS DISTINCT FROM 'en'.
        return literal(pattern) if any(Path(file).is_file() for file in matched) else string[0]

    def locate_all(match: re.Match[str]) -> str:
        if match["names"] is None:
            return match[0]
        return match["before"] + re.sub(rf'{_STRING}|"[^"]+"', locate_one, match["names"])

    return _FILE_NAMES.sub(locate_all, expression), [file for file in files if Path(file).is_file()]


def enclosed(expression: str, folder: Path) -> str:
    """`located`, in brackets. The line break keeps a comment from swallowing what follows it."""
    return f"({located(expression, folder)[0]}\n)"


def conditions_by_reason(export: ExportSettings, folder: Path) -> dict[str, str]:
    """The SQL of each condition in `where`, by the reason that the rows which fail it are given."""
    return {FAILED + condition: enclosed(condition, folder) for condition in as_list(export.where)}


def files_identity(expressions: Iterable[str | None], folder: Path) -> list[str]:
    """The identity of each file that the expressions read."""
    files = [file for sql in filter(None, expressions) for file in located(sql, folder)[1]]
    return [content_identity(Path(file)) for file in files]


def check_row_by_row(expression: str) -> None:
    """Refuses an expression that does not parse, or that looks at other rows."""
    query = f"SELECT ({expression}\n)"
    with connect() as connection, explained(expression):
        connection.extract_statements(query)
        ((tree,),) = connection.sql(f"SELECT json_serialize_sql({literal(query)})").fetchall()
    if '"class":"WINDOW"' in tree:
        raise InputError(
            "Rows are exported a part at a time, so a window function would not see them all. "
            "Use rank, with share or tokens."
        )
