"""Writes four pages of the reference from the code, into the folder that it is given.

`make docs` runs it, and a test checks that it was run.

Each thing is described once. Where it comes again, the page only names it. Nothing is left out in
silence: an environment variable that is not described here is an error, and public names that lack
a docstring are listed on standard error.
"""

import ast
import inspect
import json
import pkgutil
import re
import sys
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from enum import Enum
from functools import cached_property
from importlib import import_module
from itertools import groupby
from pathlib import Path
from types import ModuleType

import click
import msgspec

import gramline as package
from gramline.cleaning.registry import CLEANERS, cleaner_type
from gramline.cli import COMMANDS, gramline
from gramline.core.settings import Settings, choices
from gramline.models.common.language.model import LanguageModel
from gramline.models.contract import Model, Params
from gramline.models.registry import BUILT_IN, kind_of
from gramline.models.text.tokenizer import TextModel, TextParams
from gramline.reports.tables.schemas import TABLES
from gramline.storage.readers import ReadOptions
from gramline.workspace import config

ROOT = Path(__file__).parents[1]
SECTIONS = {
    "The top of the file": config.Top,
    "`[corpora.NAME]`": config.CorpusSettings,
    "A `window`": config.Window,
    "`[models.NAME]`": config.ModelSpec,
    "`[exports.NAME]`": config.ExportSettings,
    "`[monitors.NAME]`": config.MonitorSettings,
    "`[schedule]`": config.Schedule,
    "`[report]`": config.ReportSettings,
}
# Settings that are small tables. Their keys are listed in their place, as in `gate.metric`.
NESTED = {"split": config.SplitSettings, "gate": config.GateSettings, "buckets": config.Buckets}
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
# Methods of `Project` whose docstring says no more than that of the command of the same name.
LIKE_COMMANDS = "acknowledge backup gc keep promote restore rollback serve sql unblock"
# Members of kinds that serve Gramline's own code. The page names them, and `help` describes them.
INNER_MEMBERS = (
    "apply_to_lines best_next binary ceilings cutter encode for_linking from_binary from_counts "
    "from_ids history id_of lexicon of pairs plain_trie projection recognize recognizer "
    "score_after score_ids scored sentences shards spelling token_ids trie word_bytes"
)
# Sentences of docstrings that repeat the table of KEYWORDS.
ABOUT_KEYWORDS = re.compile(
    r" `data` is as for `Model.apply`, and `options` say how files are read\."
    r"| `data` is a path or glob, .*? table\."
    r"| Keyword `options` are the kind's .*? files\."
    r"| `settings` are the kind's parameters and reading options\."
)
SHARED_OPTION_USES = 5  # An option that this many commands have is described at the top.
SHARED_COLUMN_USES = 2  # So is a column that this many tables have.

Row = tuple[str, ...]  # A name, and what the page says about it.
undocumented: set[str] = set()


def table(header: str, rows: Iterable[Row]) -> str:
    """A Markdown table, or nothing if it has no rows."""
    lines = [" | ".join(cell.replace("|", "\\|") for cell in row) for row in rows]
    head = [header.replace("|", " | "), " | ".join(["---"] * len(header.split("|")))]
    return "\n".join(f"| {line} |" for line in (*head, *lines)) if lines else ""


def names(rows: Iterable[Row]) -> str:
    """The rows' names, without the defaults of settings."""
    return ", ".join(re.sub(r"=.*`", "`", row[0]) for row in rows)


def join_alike(rows: list[Row]) -> list[Row]:
    """Makes one row of neighbours that mean the same, or the same but for the n of their n-gram."""

    def meaning(row: Row) -> str:
        return re.sub(r"\d+-word", "n-word", row[1])

    groups = [list(group) for _, group in groupby(rows, meaning)]
    return [
        (", ".join(row[0] for row in group), meaning(group[0])) if len(group) > 1 else group[0]
        for group in groups
    ]


class Described:
    """Remembers the first section that has each row, so that later sections can point to it."""

    def __init__(self) -> None:
        self.first_section: dict[Row, str] = {}

    def section(self, link: str, header: str, rows: list[Row]) -> Iterator[str]:
        """A table of the new rows, and the names of the others. `link` leads to this section."""
        by_section = defaultdict(list)
        for row in rows:
            by_section[self.first_section.setdefault(row, link)].append(row)
        yield table(header, join_alike(by_section.pop(link, [])))
        sizes = Counter(self.first_section.values())
        for other, known in by_section.items():
            listed = "all of its settings" if len(known) == sizes[other] else names(known)
            yield f"As for {other}: {listed}."


def settings(settings_type: type[Settings], *shared: type[Settings]) -> list[Row]:
    """The settings that it does not inherit from `shared` with the same default."""
    bases = [base for base in shared if issubclass(settings_type, base)]
    known = [(s.name, s.default) for base in bases for s in base.describe().values()]
    rows = []
    for setting in settings_type.describe().values():
        if (setting.name, setting.default) in known:
            continue
        default = setting.default
        if default is msgspec.NODEFAULT:
            name = f"`{setting.name}` (required)"
        elif isinstance(default, Settings) or default in (None, "", [], (), {}):
            name = f"`{setting.name}`"
        else:
            name = f"`{setting.name}={json.dumps(default)}`"
        defaults = default if isinstance(default, list | tuple) else [default]
        values = [f"`{choice}`" for choice in choices(setting.type) if choice not in defaults]
        alternatives = f" Or: {', '.join(values)}." if values else ""
        rows.append((name, setting.description + alternatives))
    return rows


def commands() -> Iterator[str]:
    usages, options = {}, {}
    for name in COMMANDS:
        command = gramline.get_command(click.Context(gramline), name)
        context = click.Context(command, info_name=name)
        usage = " ".join([name, *command.collect_usage_pieces(context)[1:]])
        usages[name] = usage, " ".join(command.help.split())
        params = getattr(command, "fixed", command.params)
        records = [p.get_help_record(context) for p in params if isinstance(p, click.Option)]
        options[name] = [(f"`{flag}`", " ".join(text.split())) for flag, text in records]

    def commands_with(option: Row) -> str:
        having = [name for name in COMMANDS if option in options[name]]
        lacking = [name for name in COMMANDS if option not in options[name]]
        return ", ".join(having) if len(having) < len(lacking) else f"All but {', '.join(lacking)}"

    uses = Counter(option for rows in options.values() for option in rows)
    shared = [option for option, count in uses.items() if count >= SHARED_OPTION_USES]
    yield "`gramline COMMAND --help` lists all of a command's options. Many commands share these:"
    yield table("Option|Meaning|Commands", [(*option, commands_with(option)) for option in shared])
    for name, (usage, summary) in usages.items():
        yield f"## `{usage}`"
        yield summary
        yield from command_options([option for option in options[name] if option not in shared])


def command_options(options: list[Row]) -> Iterator[str]:
    """Describes a command's options, but only names those that are parameters of `ngram`."""
    parameters = tuple(text for _, text in settings(kind_of("ngram").params_type))
    known = [option for option in options if option[1].startswith(parameters)]
    listed, linked = f"The names: {', '.join(CLEANERS)}.", "See [cleaners](settings.md#cleaners)."
    yield table(
        "Option|Meaning",
        [
            (flag, text.replace(listed, linked))
            for flag, text in options
            if (flag, text) not in known
        ],
    )
    if known:
        yield f"As for [`ngram`](settings.md#ngram): {names(known)}."


def kinds() -> Iterator[str]:
    yield "## Kinds"
    yield (
        "Each kind's table has its parameters, the models that it can `--use`, its options for "
        "`apply`, its formats for `export`, and its metrics. ↑ means that higher is better, and ↓ "
        "lower. Every kind has these parameters:"
    )
    yield table("Parameter|Meaning", settings(Params))
    yield "Every kind that reads words also has these:"
    segmenter = ("`--use segmenter`", kind_of("ngram").uses["segmenter"])
    yield table("Parameter|Meaning", [*settings(TextParams, Params), segmenter])
    described = Described()
    for name in BUILT_IN:
        kind = kind_of(name)
        roles = (f"`{r.name}`{' (gold)' * r.gold}{' (optional)' * r.optional}" for r in kind.roles)
        reads_words = issubclass(kind.params_type, TextParams)
        yield f"### `{name}`"
        uses = [(f"`--use {role}`", text) for role, text in kind.uses.items()]
        words = (
            "It reads words." if segmenter in uses else "It reads words, but takes no segmenter."
        )
        yield f"Input roles: {', '.join(roles)}.{f' {words}' * reads_words}"
        rows = settings(kind.params_type, Params, TextParams)
        rows += [use for use in uses if not (reads_words and use == segmenter)]
        rows += [(f"apply {option}", text) for option, text in settings(kind.options_type)]
        rows += [(f"export `{format}`", text) for format, text in kind.exports.items()]
        for metric in kind.metrics:
            better = "↑" if metric.higher_is_better else "↓"
            rows.append((f"metric `{metric.name}` {better}", metric.meaning))
        yield from described.section(f"[`{name}`](#{name})", "Name|Meaning", rows)


def cleaners() -> Iterator[str]:
    yield "## Cleaners"
    yield "[Cleaning](../guides/cleaning.md) says what each one does."
    described = Described()
    for name in CLEANERS:
        cleaner = cleaner_type(name)
        yield f"### `{name}`"
        rows = settings(cleaner.settings_type)
        yield from described.section(f"[`{name}`](#{name})", "Setting|Meaning", rows)


def sections() -> dict[str, type[Settings]]:
    """The sections of the project's file. One that has no title here is named by its class."""
    classes = [value for value in vars(config).values() if inspect.isclass(value)]
    declared = [c for c in classes if issubclass(c, Settings) and c.__module__ == config.__name__]
    placed = [*SECTIONS.values(), *NESTED.values()]
    return SECTIONS | {f"A `{c.__name__}`": c for c in declared if c not in placed}


def section_settings(section: type[Settings]) -> Iterator[Row]:
    for name, meaning in settings(section):
        key = name.strip("`")
        if key in NESTED:
            yield from ((f"`{key}.{inner[1:]}", text) for inner, text in settings(NESTED[key]))
        else:
            yield name, meaning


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
    """The parameters with their defaults, and a function's result, as the source has them."""
    function = value.__init__ if inspect.isclass(value) else getattr(value, "py_func", value)
    try:
        (definition,) = ast.parse(textwrap.dedent(inspect.getsource(function))).body
    except (OSError, TypeError):  # A dataclass, a named tuple, an enumeration or an exception.
        if issubclass(value, BaseException | Enum):
            return ""
        parameters = inspect.signature(value).parameters.values()
        return f"({', '.join(str(p.replace(annotation=p.empty)) for p in parameters)})"
    for node in ast.walk(definition.args):
        if isinstance(node, ast.arg):
            node.annotation = None
    parameters = re.sub(r"^(self|cls)(, |$)", "", ast.unparse(definition.args))
    result = ast.unparse(definition.returns).replace("'", "") if definition.returns else "None"
    return f"({parameters})" if result == "None" else f"({parameters}) -> {result}"


def entry(name: str, meaning: str) -> str:
    return f"- `{name}`: {ABOUT_KEYWORDS.sub('', ' '.join(meaning.split()))}"


def members(owner: type | ModuleType, *described: type) -> str:
    """The public functions and properties that Gramline defines, less those of a described base."""
    bases = [base for base in described if base is not owner and issubclass(owner, base)]
    entries, like_commands, inner = [], [], []
    for name in dir(owner):
        member = inspect.getattr_static(owner, name)
        is_property = isinstance(member, property | cached_property)
        function = getattr(member, "fget", None) or getattr(member, "func", None) or member
        function = getattr(function, "__func__", function)  # That of a class method.
        home = owner.__name__ if inspect.ismodule(owner) else "gramline"
        is_ours = inspect.isfunction(function) and function.__module__.startswith(home)
        if is_ours and not name.startswith("_") and not any(hasattr(b, name) for b in bases):
            meaning = description(getattr(owner, name), function.__qualname__)
            shown = name if is_property else name + signature(function)
            if owner is package.Project and name in LIKE_COMMANDS.split():
                like_commands.append(f"`{shown}`")
            elif described and name in INNER_MEMBERS.split():
                inner.append(f"`{name}`")
            else:
                entries.append(entry(shown, meaning))
    if like_commands:
        entries.append(f"- As the [commands](commands.md) do: {', '.join(like_commands)}.")
    if inner:
        entries.append(f"- Internal: {', '.join(inner)}.")
    return "\n".join(entries)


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
    yield "The source has each parameter's type. These mean the same in every function:"
    yield table("Parameter|Meaning", ((f"`{name}`", text) for name, text in KEYWORDS.items()))
    modules, first_paths = defaultdict(list), {}
    for path, value in public_names().items():
        module, _, name = path.rpartition(".")
        if (first_path := first_paths.setdefault(value, path)) != path:
            modules[module].append(entry(name, f"The same as `{first_path}`."))
            continue
        shown = name + signature(value) if callable(value) else name
        modules[module].append(entry(shown, description(value, path)))
        if inspect.isclass(value) or inspect.ismodule(value):
            modules[module].append(textwrap.indent(members(value), "  "))
    for module, entries in modules.items():
        yield f"## `{module}`"
        yield "\n".join(filter(None, entries))
        if module == "gramline":
            yield from methods_of_kinds()


def methods_of_kinds() -> Iterator[str]:
    yield "## What each kind adds to `gramline.Model`"
    language_models = [f"`{name}`" for name in BUILT_IN if issubclass(kind_of(name), LanguageModel)]
    yield (
        "Every kind that reads words has `tokenizer`, its tokeniser and normaliser. The members "
        "marked *internal* serve Gramline's own code, and their docstrings describe them."
    )
    yield f"Every language model ({', '.join(language_models)}) has these:"
    yield members(LanguageModel, TextModel)
    for name in BUILT_IN:
        if methods := members(kind_of(name), Model, TextModel, LanguageModel):
            yield f"### `{name}`"
            yield methods


def all_settings() -> Iterator[str]:
    yield (
        "A setting `a_b` is a key in `gramline.toml`, a keyword in Python, and `--a-b` (or "
        "`--no-a-b`) on the command line. Its default follows the `=`, and *Or* lists other "
        "choices."
    )
    yield "## `gramline.toml`"
    for title, section in sections().items():
        yield f"### {title}"
        yield table("Setting|Meaning", section_settings(section))
    yield "## Reading files"
    yield "Every command that reads files has these options, and so has each corpus."
    yield table("Option|Meaning", settings(ReadOptions))
    yield from cleaners()
    yield from kinds()
    yield "## Environment"
    yield table("Variable|Meaning", ((f"`{name}`", text) for name, text in variables().items()))


def report_tables() -> Iterator[str]:
    columns = {
        name: [(f"`{column}`", *about) for column, about in report_table.columns.items()]
        for name, report_table in TABLES.items()
    }
    shared: dict[str, Row] = {}  # Of the columns that have one name, the commonest.
    for column, count in Counter(c for rows in columns.values() for c in rows).most_common():
        if count >= SHARED_COLUMN_USES:
            shared.setdefault(column[0], column)
    yield "Several tables share these columns:"
    yield table("Column|Type|Meaning", sorted(shared.values()))
    for name, rows in columns.items():
        common = [row for row in rows if row in shared.values()]
        yield f"## `{name}`"
        yield f"One row for each {TABLES[name].row}."
        if common:
            yield f"Shared: {names(common)}."
        yield table("Column|Type|Meaning", [row for row in rows if row not in common])


PAGES = {
    "commands.md": ("Commands", commands),
    "settings.md": ("Settings", all_settings),
    "tables.md": ("Report tables", report_tables),
    "python.md": ("Python", python),
}

if __name__ == "__main__":
    for file, (title, content) in PAGES.items():
        blocks = [f"# {title}", "Generated from the code by `make docs`.", *filter(None, content())]
        # Markdown would take a bare <s> for an HTML tag, and strike the text through.
        text = re.sub(r"(?<!`)</?(s|unk)>", r"`\g<0>`", "\n\n".join(blocks))
        Path(sys.argv[1], file).write_text(text + "\n", "utf-8")
    if undocumented:
        print(f"Listed without a docstring: {', '.join(sorted(undocumented))}.", file=sys.stderr)
