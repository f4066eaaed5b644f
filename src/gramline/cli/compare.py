"""`gramline compare`."""

from pathlib import Path
from typing import Any

import click

from gramline.api import comparison
from gramline.cli.models import model_settings, open_model
from gramline.cli.options import Command, column_option, given, json_option, project_option
from gramline.cli.output import Row, print_json, print_rows
from gramline.core.errors import InputError
from gramline.core.settings import Settings
from gramline.evaluation.comparison import compare as compare_rows
from gramline.models.roles import parse_columns
from gramline.storage.readers import ReadOptions

_VERDICTS = {
    "a": "A is better",
    "b": "B is better",
    "neither": "no clear difference",
    None: "unfair",
}
_WIDTH = 72


def _settings(context: click.Context, arguments: list[str]) -> list[type[Settings]]:
    own = model_settings(context, arguments) or model_settings(context, arguments[1:])
    return [*own, ReadOptions]


@click.command(cls=Command, settings=_settings)
@click.argument("a")
@click.argument("b")
@click.argument("inputs", nargs=-1, metavar="[INPUT]...", type=Path)
@click.option("--rows", default=5, show_default=True, help="Rows to show in each direction.")
@click.option("--metric", help="Rank rows by this metric.  [default: the first that is fair]")
@json_option
@column_option
@project_option
def compare(
    a: str,
    b: str,
    inputs: tuple[Path, ...],
    rows: int,
    metric: str | None,
    as_json: bool,
    columns: dict[str, str],
    project: Path | None,
    **settings: Any,
) -> None:
    """Measure two models on the same rows: B less A with its 95% interval, and what moved most.

    With no INPUT, two models of a project are compared on rows that neither was trained on.
    """
    # Each ARPA file takes the tokeniser's settings out of its own copy.
    left, right = given(settings), given(settings)
    first, second = open_model(a, left), open_model(b, right)
    if inputs:
        reading = {name: value for name, value in left.items() if name in right}
        found = comparison.compare(
            first, second, list(inputs), columns, rows=rows, metric=metric, **reading
        )
    elif Path(a).exists() or Path(b).exists():
        raise InputError(f"Name the files to compare on: gramline compare {a} {b} INPUT...")
    else:
        from gramline import Project

        batches, known = Project(project or Path()).held_out(a, b)
        known = known | parse_columns(columns)
        found = comparison.as_tables(
            compare_rows(first.inner, second.inner, batches, known, rows, metric)
        )
    metrics, moved = found.metrics.to_pylist(), found.moved.to_pylist()
    if as_json:
        print_json({"a": a, "b": b, "metrics": metrics, "moved": moved, "warnings": found.warnings})
        return
    click.echo(f"A: {a}\nB: {b}\n")
    print_rows([_metric_line(row) for row in metrics])
    for better in "ba":
        if own := [row for row in moved if row["better"] == better]:
            click.echo(f"\nRows that favour {better.upper()} most, by {own[0]['metric']}:")
            print_rows(_moved_lines(own, len({row["source"] for row in moved}) > 1))


def _metric_line(row: Row) -> Row:
    figures = {"A": "a", "B": "b", "B - A": "difference", "low": "low", "high": "high", "n": "n"}
    return {
        "metric": row["metric"],
        **{heading: row[name] for heading, name in figures.items()},
        "verdict": _VERDICTS[row["better"]],
    }


def _moved_lines(rows: list[Row], with_source: bool) -> list[Row]:
    """Outputs are shown where they are answers. A score would only repeat the metric."""
    answers = not any(all(_is_score(row[f"output_{side}"]) for row in rows) for side in "ab")
    lines = []
    for row in rows:
        place = f"{row['source']}:{row['row']}" if with_source else row["row"]
        line = {"row": place, "A": row["a"], "B": row["b"]}
        lines.append(line | {"input": _shortened(row["input"])})
        for side in "ab" if answers else "":
            said = _shortened(f"  {side.upper()}: {row[f'output_{side}']}")
            lines.append(dict.fromkeys(line) | {"input": said})
    return lines


def _is_score(text: str) -> bool:
    return "." in text and text.replace(".", "").lstrip("-").isdigit()


def _shortened(text: str) -> str:
    return text if len(text) <= _WIDTH else text[: _WIDTH - 1] + "…"
