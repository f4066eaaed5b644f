"""Rewrites a message that advises a command's options, so that it names a project's settings."""

import re

_SAID_ALREADY = re.compile(r" \(--[a-z][\w ,-]*\)")  # As in `bad_rows = "x" (--bad-rows x)`.
_BOTH_WAYS = re.compile(r"with --column \S+, or in a project with")
_ROLES = re.compile(r"(?: ?(?<= )--(column|use) \w+=[^\s]*[^\s,.])+")  # --column text=body
_VALUE = re.compile(r"(?<=as in )--(encoding|language-pair) ([\w,-]*\w)")  # --encoding cp1252
_SETTINGS = re.compile(r"(?<= )--(general|tokenizer) (FILE|word)")
_BARE = re.compile(r"(?<= )--(cache|patterns|dictionary|column)\b")  # With no value.
_DEV = re.compile(r"Add --dev FILE.*")  # A project tunes on its corpus's dev split.
_COMMAND = re.compile(r"(`[^`]*`)")  # A whole command keeps its options.
_TABLES = {"column": "columns", "use": "uses"}


def for_project(message: str) -> str:
    pieces = _COMMAND.split(message)
    pieces[::2] = map(_with_settings, pieces[::2])  # Every other piece is a command.
    return "".join(pieces)


def _with_settings(message: str) -> str:
    message = _BOTH_WAYS.sub("with", _SAID_ALREADY.sub("", message))
    message = _VALUE.sub(lambda m: f"{m[1].replace('-', '_')} = {_toml(m[2])}", message)
    message = _SETTINGS.sub(r'\1 = "\2"', _ROLES.sub(_as_table, message))
    message = _DEV.sub("Give the corpus more rows, or a larger dev share in `split`.", message)
    return _BARE.sub(lambda m: f"`{_TABLES.get(m[1], m[1])}`", message)


def _as_table(options: re.Match[str]) -> str:
    pairs = re.findall(r"(\w+)=(\S+)", options[0])
    entries = ", ".join(f"{role} = {_toml(value)}" for role, value in pairs)
    space = " " if options[0].startswith(" ") else ""
    return f"{space}{_TABLES[options[1]]} = {{ {entries} }}"


def _toml(value: str) -> str:
    items = ", ".join(f'"{item}"' for item in value.split(","))
    return f"[{items}]" if "," in value else items
