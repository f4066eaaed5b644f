"""The options that several commands share, and those that are made from classes of settings."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from gramline.core.errors import InputError
from gramline.core.limits import DEFAULT_MEMORY, limited
from gramline.core.settings import Setting, Settings, choices

inputs_argument = click.argument("inputs", nargs=-1, required=True, metavar="INPUT...", type=Path)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
out_option = click.option(
    "--out", metavar="FILE", help="Write here, in the format that the extension names."
)
output_format_option = click.option(
    "--output-format", metavar="FORMAT", help="jsonl, parquet, arrow, csv, tsv or text."
)
group_option = click.option(
    "--group", metavar="VALUE", help="The member to use, of a model trained with --by."
)
project_option = click.option(
    "--project", type=Path, help="A gramline.toml, or its folder.  [default: this folder]"
)


def _pairs(context: click.Context, option: click.Parameter, values: list[str]) -> dict[str, str]:
    for value in values:
        if "=" not in value:
            raise InputError(f'{option.opts[0]} takes {option.metavar}, but got "{value}".')
    return dict(value.split("=", 1) for value in values)


def pairs_option(flag: str, name: str, metavar: str, help: str) -> Callable[[Any], Any]:
    return click.option(flag, name, multiple=True, metavar=metavar, callback=_pairs, help=help)


column_option = pairs_option("--column", "columns", "ROLE=NAME", "Read a role from this column.")
segmenter_option = pairs_option(
    "--use", "uses", "ROLE=MODEL", "Cut text into words with segmenter=MODEL."
)


def options_of(*classes: type[Settings]) -> list[click.Parameter]:
    settings = {name: setting for cls in classes for name, setting in cls.describe().items()}
    return [option_of(setting) for setting in settings.values()]


def option_of(setting: Setting) -> click.Option:
    name = setting.name.replace("_", "-")
    default = setting.default
    if isinstance(default, list | tuple):
        default = ",".join(map(str, default))
    text = setting.description
    if default not in (None, "") and default is not False:
        text += f"  [default: {default}]"
    if setting.type is bool:
        return click.Option([f"--{name}/--no-{name}"], default=None, help=text)
    values = choices(setting.type)
    if setting.accepts(int):
        values.append("N")
    metavar = "FILE" if setting.is_file else "|".join(values) or "VALUE"
    return click.Option([f"--{name}"], metavar=metavar, help=text)


def given(settings: dict[str, Any]) -> dict[str, Any]:
    """The settings that the user typed."""
    source = click.get_current_context().get_parameter_source
    return {
        name: value
        for name, value in settings.items()
        if source(name) is not ParameterSource.DEFAULT
    }


class Command(click.Command):
    """A command that runs within `--threads` and `--memory`, with options from its `settings`.

    `settings` gives classes of settings. It is called with the words that are no options, so that
    the options can depend on the kind or the model that is named.
    """

    def __init__(
        self,
        *arguments: Any,
        settings: Callable[[click.Context, list[str]], Iterable[type[Settings]]] | None = None,
        **keywords: Any,
    ) -> None:
        super().__init__(*arguments, **keywords)
        self._settings = settings
        self.fixed = [
            *self.params,
            click.Option(["--threads"], type=int, help="Threads to use.  [default: every core]"),
            click.Option(
                ["--memory"], help=f"Memory to keep to.  [default: up to {DEFAULT_MEMORY}]"
            ),
        ]
        self.params = self.fixed

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if self._settings:
            # A first, lenient pass finds the plain arguments that decide the other options.
            known = [param for param in self.fixed if isinstance(param, click.Option)]
            lenient = click.Command(None, params=list(known), add_help_option=False).make_context(
                None, list(args), ignore_unknown_options=True, resilient_parsing=True
            )
            plain = [arg for arg in lenient.args if not arg.startswith("-")]
            ctx.meta["project"] = lenient.params.get("project")
            taken = {param.name for param in known}  # A command's option hides a setting's.
            added = options_of(*self._settings(ctx, plain))
            self.params = [*self.fixed, *(option for option in added if option.name not in taken)]
        return super().parse_args(ctx, _resolve_switches(args, self.params))

    def invoke(self, ctx: click.Context) -> Any:
        with limited(ctx.params.pop("threads"), ctx.params.pop("memory")):
            return super().invoke(ctx)


def _resolve_switches(args: list[str], params: list[click.Parameter]) -> list[str]:
    """Lets a switch be written as any other parameter is: `--lowercase true`."""
    negations = {param.opts[0]: param.secondary_opts[0] for param in params if param.secondary_opts}
    words: list[str] = []
    for arg in args:
        name, _, value = arg.partition("=")
        if name in negations and value.lower() in ("true", "false"):
            words.append(name if value.lower() == "true" else negations[name])
        elif words and words[-1] in negations and arg.lower() in ("true", "false"):
            if arg.lower() == "false":
                words[-1] = negations[words[-1]]
        else:
            words.append(arg)
    return words
