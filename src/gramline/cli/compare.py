"""`gramline compare`."""

from pathlib import Path
from typing import Any

import click

from gramline.api import comparison
from gramline.cli.named_models import model_settings, open_model
from gramline.cli.options import Command, column_option, given, json_option, project_option
from gramline.cli.output import Row, print_json, print_rows
from gramline.core.errors import InputError
from gramline.core.settings import Settings
from gramline.evaluation.comparison import compare as compare_rows
from gramline.evaluation.comparison import shortened
from gramline.models.roles import parse_columns
from gramline.storage.readers import ReadOptions

_CONCLUSIONS = {
    "a": "A is better",
    "b": "B is better",
    "neither": "no clear difference",
    None: "unfair",
}
_SHOWN_CHARACTERS = 72  # Of a row's input or output.


def _settings(context: click.Context, arguments: list[str]) -> list[type[Settings]]:
    of_either = model_settings(context, arguments) or model_settings(context, arguments[1:])
    return [*of_either, ReadOptions]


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
    # Opening an ARPA file takes the tokeniser's settings out of its copy. The rest are for reading.
    settings_a, settings_b = given(settings), given(settings)
    model_a, model_b = open_model(a, settings_a), open_model(b, settings_b)
    if inputs:
        reading = {name: value for name, value in settings_a.items() if name in settings_b}
        result = comparison.compare(
            model_a, model_b, list(inputs), columns, rows=rows, metric=metric, **reading
        )
    elif Path(a).exists() or Path(b).exists():
        raise InputError(f"Name the files to compare on: gramline compare {a} {b} INPUT...")
    else:
        from gramline import Project

        batches, project_columns = Project(project or Path()).held_out(a, b)
        named = project_columns | parse_columns(columns)
        result = comparison.as_tables(
            compare_rows(model_a.inner, model_b.inner, batches, named, rows=rows, metric=metric)
        )
    metrics, moved = result.metrics.to_pylist(), result.moved.to_pylist()
    if as_json:
        print_json(
            {"a": a, "b": b, "metrics": metrics, "moved": moved, "warnings": result.warnings}
        )
        return
    click.echo(f"A: {a}\nB: {b}\n")
    print_rows([_metric_line(row) for row in metrics])
    sources = {row["source"] for row in moved}
    for better in ("b", "a"):
        if favouring := [row for row in moved if row["better"] == better]:
            click.echo(f"\nRows that favour {better.upper()} most, by {favouring[0]['metric']}:")
            print_rows(_moved_lines(favouring, with_source=len(sources) > 1))


def _metric_line(row: Row) -> Row:
    figures = {"A": "a", "B": "b", "B - A": "difference", "low": "low", "high": "high", "n": "n"}
    return {
        "metric": row["metric"],
        **{heading: row[name] for heading, name in figures.items()},
        "conclusion": _CONCLUSIONS[row["better"]],
    }


def _moved_lines(rows: list[Row], with_source: bool) -> list[Row]:
    """The models' outputs are shown too, unless they are scores, which only repeat the metric."""
    are_scores = any(
        all(_is_score(row[column]) for row in rows) for column in ("output_a", "output_b")
    )
    lines = []
    for row in rows:
        place = f"{row['source']}:{row['row']}" if with_source else row["row"]
        line = {"row": place, "A": row["a"], "B": row["b"]}
        lines.append(line | {"input": shortened(row["input"], _SHOWN_CHARACTERS)})
        if not are_scores:
            for output in (f"  A: {row['output_a']}", f"  B: {row['output_b']}"):
                blank = dict.fromkeys(line)
                lines.append(blank | {"input": shortened(output, _SHOWN_CHARACTERS)})
    return lines


def _is_score(text: str) -> bool:
    return "." in text and text.replace(".", "").lstrip("-").isdigit()
