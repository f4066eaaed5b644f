"""Writes four pages of the reference from the code, into the folder that it is given.

`make docs` runs it, and a test checks that it was run.

Nothing is left out in silence. An environment variable that is not described here is an error, and
public names that lack a docstring are listed on standard error.
"""

import ast
import inspect
import json
import pkgutil
import re
import sys
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from importlib import import_module
from pathlib import Path
from types import ModuleType

import click
import msgspec

import gramline as package
from gramline.cleaning.registry import CLEANERS, cleaner_type
from gramline.cli import COMMANDS, gramline
from gramline.core.settings import Settings, choices
from gramline.models.contract import Model, Params
from gramline.models.registry import BUILT_IN, kind_of
from gramline.models.text.tokenizer import TextParams
from gramline.reports.tables.schemas import TABLES
from gramline.storage.readers import ReadOptions
from gramline.workspace import config

ROOT = Path(__file__).parents[1]
SECTIONS = {
    "The top of the file": config.Top,
    "`[corpora.NAME]`": config.CorpusSettings,
    "A corpus's `split`": config.SplitSettings,
    "A `window`": config.Window,
    "`[models.NAME]`": config.ModelSpec,
    "A model's `gate`": config.GateSettings,
    "A model's `buckets`": config.Buckets,
    "`[exports.NAME]`": config.ExportSettings,
    "`[monitors.NAME]`": config.MonitorSettings,
    "`[schedule]`": config.Schedule,
    "`[report]`": config.ReportSettings,
}
VARIABLES = {
    "GRAMLINE_CACHE": "The folder for compiled kernels, converted ARPA files and copies of remote "
    "stores. By default `~/.cache/gramline`. It can be deleted whenever nothing is running.",
    "GRAMLINE_KERNEL_CACHE": "Set to 0 to compile kernels in each process, and cache none.",
    "NUMBA_DISABLE_JIT": "Set to 1 to run kernels as plain Python, for debugging. It is very slow.",
    "GRAMLINE_TIMES": "Set to 1 to start each message with the time, as `serve` does.",
    "GRAMLINE_QUIET": "Set to 1 to turn off progress and notes.",
    "GRAMLINE_DEBUG": "Set to 1 to print the traceback of each step that fails.",
    "GRAMLINE_INSTANCE_CREDENTIALS": "Set to 1 to reach object stores with the machine's role.",
    "GRAMLINE_DATA": "For tests and benchmarks: the folder of real corpora.",
    "TMPDIR": "Where work spills when it does not fit in `memory`.",
    "PREFECT_API_URL": "A Prefect server to use instead of a private one.",
}
KEYWORDS = {
    "data": "A path, a glob or a URL; a list of paths; a list of lines; or an Arrow, pandas or "
    "Polars table.",
    "columns": 'Each role\'s column, as `--column`: `{"text": "body", "features": ["a", "b"]}`.',
    "uses": 'Models to build on, as `--use`: `{"lm": model}`. Each is a `Model` or its path. The '
    "roles are listed with each [kind](settings.md#kinds).",
    "dev": "Rows to tune on, in any form that `data` can have.",
    "threads": "How many threads to work on. By default, one for each core.",
    "memory": 'The memory to keep within, such as `"2GB"`.',
    "**settings, **options": "The parameters or the options of the [kind](settings.md#kinds), "
    "and those for [reading files](settings.md#reading-files).",
}
# Modules that are public as a whole, besides those at the top of the package.
MODULES = ["core.pictures", "models.dataset", "models.metrics", "models.ngram.automaton"]
SHARED_OPTION_USES = 5  # An option that this many commands have is described once.

undocumented: set[str] = set()


def table(header: str, rows: Iterable[Iterable[object]]) -> str:
    lines = [" | ".join(str(cell).replace("|", "\\|") for cell in row) for row in rows]
    head = [header.replace("|", " | "), " | ".join(["---"] * len(header.split("|")))]
    return "\n".join(f"| {line} |" for line in (*head, *lines))


def settings(settings_type: type[Settings], *shared: type[Settings]) -> Iterator[str]:
    """A table of the settings that it does not inherit from `shared` with the same default."""
    bases = [base for base in shared if issubclass(settings_type, base)]
    known = [(s.name, s.default) for base in bases for s in base.describe().values()]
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
    usages, options = {}, {}
    for name in COMMANDS:
        command = gramline.get_command(click.Context(gramline), name)
        context = click.Context(command, info_name=name)
        usage = " ".join(["gramline", name, *command.collect_usage_pieces(context)[1:]])
        usages[name] = usage, " ".join(command.help.split())
        params = getattr(command, "fixed", command.params)
        records = [p.get_help_record(context) for p in params if isinstance(p, click.Option)]
        options[name] = [(f"`{flag}`", " ".join(text.split())) for flag, text in records]
    uses = Counter(option for rows in options.values() for option in rows)
    shared = [option for option, count in uses.items() if count >= SHARED_OPTION_USES]
    yield "These options mean the same in every command that lists them."
    yield table("Option|Meaning", shared)
    for name, (usage, summary) in usages.items():
        yield f"## `{usage}`"
        yield summary
        if rows := [option for option in options[name] if option not in shared]:
            yield table("Option|Meaning", rows)
        if flags := [
            f"{f.split()[0].rstrip('`')}`" for f, text in shared if (f, text) in options[name]
        ]:
            yield f"Shared options: {', '.join(flags)}."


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
        if issubclass(kind.params_type, TextParams):
            yield "It reads words, and so has the parameters above for that."
        yield from settings(kind.params_type, Params, TextParams)
        for options in settings(kind.options_type):
            yield f"Options of `apply`:\n\n{options}"
        better = {True: "higher", False: "lower"}
        metrics = ((f"`{m.name}`", better[m.higher_is_better], m.meaning) for m in kind.metrics)
        yield table("Metric|Better|Meaning", metrics)
        for title, entries in (("`--use` role", kind.uses), ("Export format", kind.exports)):
            if entries:
                yield table(f"{title}|Meaning", ((f"`{k}`", v) for k, v in entries.items()))


def cleaners() -> Iterator[str]:
    yield "## Cleaners"
    for name in CLEANERS:
        cleaner = cleaner_type(name)
        yield f"### The cleaner `{name}`"
        yield description(cleaner, f"the cleaner {name}")
        yield from settings(cleaner.settings_type)


def sections() -> dict[str, type[Settings]]:
    """The sections of the project's file. One that has no title here is named by its class."""
    classes = [value for value in vars(config).values() if inspect.isclass(value)]
    declared = [c for c in classes if issubclass(c, Settings) and c.__module__ == config.__name__]
    return SECTIONS | {f"A `{c.__name__}`": c for c in declared if c not in SECTIONS.values()}


def variables() -> dict[str, str]:
    folders = [ROOT / name for name in ("src", "flows", "tasks", "storage")]
    sources = [path.read_text("utf-8") for folder in folders for path in folder.rglob("*.py")]
    if missing := set(re.findall(r'"(GRAMLINE_[A-Z_]*[A-Z])"', "".join(sources))) - set(VARIABLES):
        sys.exit(f"Describe {', '.join(sorted(missing))} in VARIABLES, in {__file__}.")
    return VARIABLES


def description(value: object, name: str) -> str:
    """The docstring, with each paragraph on one line. One from another package does not count."""
    inherited = inspect.isclass(value) and not value.__doc__
    text = "" if inherited else inspect.getdoc(value) or ""
    if not text or text.startswith(f"{getattr(value, '__name__', '')}("):  # Generated from fields.
        undocumented.add(getattr(value, "__qualname__", name))
        return ""
    return "\n\n".join(" ".join(paragraph.split()) for paragraph in text.split("\n\n"))


def signature(value: object) -> str:
    """A function's parameters and result as the source has them, or a class's parameters."""
    function = value.__init__ if inspect.isclass(value) else getattr(value, "py_func", value)
    try:
        (definition,) = ast.parse(textwrap.dedent(inspect.getsource(function))).body
    except (OSError, TypeError):  # A dataclass, a named tuple, an enumeration or an exception.
        if issubclass(value, BaseException | int):
            return ""
        parameters = inspect.signature(value).parameters.values()
        return f"({', '.join(str(p.replace(annotation=p.empty)) for p in parameters)})"
    parameters = re.sub(r"^(self|cls)(, |$)", "", ast.unparse(definition.args))
    has_result = definition.returns and not inspect.isclass(value)
    written = f"({parameters})" + (f" -> {ast.unparse(definition.returns)}" if has_result else "")
    return re.sub(r"(?<=: )'([^']*)'|(?<=-> )'([^']*)'", lambda quoted: quoted[0][1:-1], written)


def members(owner: type | ModuleType, without: type = object) -> Iterator[str]:
    """A table of the public functions and properties that Gramline defines, and `without` lacks."""
    rows = []
    for name in dir(owner):
        member = inspect.getattr_static(owner, name)
        is_property = isinstance(member, property | cached_property)
        function = getattr(member, "fget", None) or getattr(member, "func", None) or member
        function = getattr(function, "__func__", function)  # That of a class method.
        home = owner.__name__ if inspect.ismodule(owner) else "gramline"
        is_ours = inspect.isfunction(function) and function.__module__.startswith(home)
        if is_ours and not name.startswith("_") and not hasattr(without, name):
            meaning = description(getattr(owner, name), function.__qualname__)
            shown = name if is_property else name + signature(function)
            rows.append((f"`{shown}`", meaning.replace("\n\n", " ")))
    if rows:
        yield table("Name|Meaning", rows)


def public_names() -> dict[str, object]:
    """Those of the package and of its public modules, and any that the manual imports."""
    paths = [f"gramline:{name}" for name in sorted({*package.__all__, *package._API_MODULES})]
    at_top = [m.name for m in pkgutil.iter_modules(package.__path__) if not m.ispkg]
    for module in (import_module(f"gramline.{n}") for n in at_top + MODULES if n[0] != "_"):
        defined = [
            name
            for name, value in vars(module).items()
            if name[0] != "_" and getattr(value, "__module__", None) == module.__name__
        ]
        paths += [f"{module.__name__}:{name}" for name in getattr(module, "__all__", defined)]
    pages = [page for page in sorted(ROOT.glob("docs/**/*.md")) if page.parent.name != "reference"]
    manual = "\n".join(page.read_text("utf-8") for page in (ROOT / "README.md", *pages))
    for module, names in sorted(re.findall(r"from (gramline[\w.]*) import ([\w, ]+)", manual)):
        paths += [f"{module}:{name.split()[0]}" for name in names.split(",") if name.strip()]
    found = {}
    for module, name in (path.split(":") for path in paths):
        found[f"{module}.{name}"] = getattr(__import__(module, fromlist=[name]), name)
    return found


def python() -> Iterator[str]:
    yield "These keywords mean the same in every function that has them."
    yield table("Keyword|Meaning", ((f"`{name}`", text) for name, text in KEYWORDS.items()))
    for name, value in public_names().items():
        yield f"## `{name}`"
        if callable(value):
            yield f"```text\n{name.rpartition('.')[2]}{signature(value)}\n```"
        yield description(value, name)
        if inspect.isclass(value) or inspect.ismodule(value):
            yield from members(value)
    yield "## What each kind adds to `gramline.Model`"
    for name in BUILT_IN:
        for methods in members(kind_of(name), without=Model):
            yield f"A `{name}` model:\n\n{methods}"


def all_settings() -> Iterator[str]:
    yield (
        "A setting `a_b` is `--a-b` on the command line, a keyword in Python, and a key in "
        "`gramline.toml`."
    )
    yield "## `gramline.toml`"
    for title, section in sections().items():
        yield f"### {title}"
        yield from settings(section)
    yield "## Reading files"
    yield "Every command that reads files has these options, and so has each corpus."
    yield from settings(ReadOptions)
    yield from cleaners()
    yield from kinds()
    yield "## Environment"
    yield table("Variable|Meaning", ((f"`{name}`", text) for name, text in variables().items()))


def report_tables() -> Iterator[str]:
    for name, (row, columns) in TABLES.items():
        yield f"## `{name}`"
        yield f"One row for each {row}."
        yield table("Column|Type|Meaning", ((f"`{c}`", *about) for c, about in columns.items()))


PAGES = {
    "commands.md": ("Commands", commands),
    "settings.md": ("Settings", all_settings),
    "tables.md": ("Report tables", report_tables),
    "python.md": ("Python", python),
}

if __name__ == "__main__":
    for file, (title, content) in PAGES.items():
        blocks = [f"# {title}", "Generated from the code by `make docs`.", *filter(None, content())]
        Path(sys.argv[1], file).write_text("\n\n".join(blocks) + "\n", "utf-8")
    if undocumented:
        print(f"Listed without a docstring: {', '.join(sorted(undocumented))}.", file=sys.stderr)
