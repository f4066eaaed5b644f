"""Prints reference.md from the code. `make docs` runs it, and a test checks that it was run."""

import json
from collections.abc import Iterable, Iterator

import click
import msgspec

from gramline.cli import COMMANDS, gramline
from gramline.core.settings import Settings, choices
from gramline.models.contract import Params
from gramline.models.registry import BUILT_IN, kind_of
from gramline.models.text.tokenizer import TextParams
from gramline.reports.tables.schemas import TABLES
from gramline.storage.readers import ReadOptions
from gramline.workspace import config

SECTIONS = {
    "The top of the file": config.Top,
    "`[corpora.NAME]`": config.Corpus,
    "A corpus's `split`": config.Split,
    "A `window`": config.Window,
    "`[models.NAME]`": config.ModelSpec,
    "A model's `gate`": config.Gate,
    "A model's `buckets`": config.Buckets,
    "`[exports.NAME]`": config.Export,
    "`[monitors.NAME]`": config.Monitor,
    "`[schedule]`": config.Schedule,
    "`[report]`": config.Report,
}
VARIABLES = {
    "GRAMLINE_CACHE": "The folder for compiled kernels, converted ARPA files and copies of remote "
    "stores. By default `~/.cache/gramline`. It can be deleted whenever nothing is running.",
    "GRAMLINE_QUIET": "Set to 1 to turn off progress and notes.",
    "GRAMLINE_DEBUG": "Set to 1 to print the traceback of each step that fails.",
    "GRAMLINE_INSTANCE_CREDENTIALS": "Set to 1 to reach object stores with the machine's role.",
    "GRAMLINE_DATA": "For tests and benchmarks: the folder of real corpora.",
    "TMPDIR": "Where work spills when it does not fit in `memory`.",
    "PREFECT_API_URL": "A Prefect server to use instead of a private one.",
}


def table(header: str, rows: Iterable[Iterable[object]]) -> str:
    lines = [" | ".join(str(cell).replace("|", "\\|") for cell in row) for row in rows]
    head = [header.replace("|", " | "), " | ".join(["---"] * len(header.split("|")))]
    return "\n".join(f"| {line} |" for line in (*head, *lines))


def settings(settings_type: type[Settings], *shared: type[Settings]) -> Iterator[str]:
    """A table of the settings that `shared` does not have with the same default."""
    known = [(s.name, s.default) for base in shared for s in base.describe().values()]
    rows = []
    for setting in settings_type.describe().values():
        if (setting.name, setting.default) not in known:
            default = setting.default
            if default is msgspec.NODEFAULT:
                shown = "required"
            elif isinstance(default, Settings) or default in (None, "", [], (), {}):
                shown = ""
            else:
                shown = f"`{json.dumps(default)}`"
            options = ", ".join(f"`{choice}`" for choice in choices(setting.type))
            rows.append((f"`{setting.name}`", shown, f"{setting.description} {options}".strip()))
    if rows:
        yield table("Name|Default|Meaning", rows)


def commands() -> Iterator[str]:
    yield "## Commands"
    for name in COMMANDS:
        command = gramline.get_command(click.Context(gramline), name)
        context = click.Context(command, info_name=name)
        usage = " ".join(command.collect_usage_pieces(context)[1:])
        yield f"### `{f'gramline {name} {usage}'.strip()}`"
        yield " ".join(command.help.split())
        params = getattr(command, "fixed", command.params)
        records = [p.get_help_record(context) for p in params if isinstance(p, click.Option)]
        if records:
            yield table(
                "Option|Meaning", ((f"`{flag}`", " ".join(text.split())) for flag, text in records)
            )


def kinds() -> Iterator[str]:
    yield "## Kinds"
    yield "Every kind has these parameters:"
    yield from settings(Params)
    yield "Every kind that reads words also has these:"
    yield from settings(TextParams, Params)
    for name in BUILT_IN:
        kind = kind_of(name)
        roles = (f"`{r.name}`{' (gold)' * r.gold}{' (optional)' * r.optional}" for r in kind.roles)
        yield f"### `{name}`"
        yield f"Input roles: {', '.join(roles)}."
        yield from settings(kind.params_type, TextParams)
        for options in settings(kind.options_type):
            yield f"Options of `apply`:\n\n{options}"
        better = {True: "higher", False: "lower"}
        metrics = ((f"`{m.name}`", better[m.higher_is_better], m.meaning) for m in kind.metrics)
        yield table("Metric|Better|Meaning", metrics)
        for title, entries in (("`--use` role", kind.uses), ("Export format", kind.exports)):
            if entries:
                yield table(f"{title}|Meaning", ((f"`{k}`", v) for k, v in entries.items()))


def page() -> Iterator[str]:
    yield "# Reference"
    yield (
        "Generated from the code by `make docs`. A setting `a_b` is `--a-b` on the command line, a "
        "keyword in Python, and a key in `gramline.toml`."
    )
    yield from commands()
    yield from kinds()
    yield "## Reading files"
    yield "Every command that reads files has these options, and so has each corpus."
    yield from settings(ReadOptions)
    yield "## `gramline.toml`"
    for title, section in SECTIONS.items():
        yield f"### {title}"
        yield from settings(section)
    yield "## Report tables"
    for name, (row, columns) in TABLES.items():
        yield f"### `{name}`"
        yield f"One row for each {row}."
        yield table("Column|Type|Meaning", ((f"`{c}`", *about) for c, about in columns.items()))
    yield "## Environment"
    yield table("Variable|Meaning", ((f"`{name}`", text) for name, text in VARIABLES.items()))


if __name__ == "__main__":
    print("\n\n".join(page()))
