"""The cleaners by name, each imported only when used."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

from gramline.cleaning.contract import Cleaner, Context
from gramline.core.errors import InputError, unknown

CLEANERS = {
    "html": "html.cleaner:Html",
    "repair": "repair:Repair",
    "language": "language:Language",
    "classify": "classify:Classify",
    "gopher-repetition": "rules.cleaners:GopherRepetition",
    "gopher-quality": "rules.cleaners:GopherQuality",
    "c4": "rules.cleaners:C4",
    "fineweb-quality": "rules.cleaners:FineWebQuality",
    "fineweb": "rules.cleaners:FineWeb",
    "boilerplate": "boilerplate:Boilerplate",
    "mask": "mask:Mask",
    "blocklist": "blocklist:Blocklist",
    "decontaminate": "decontaminate:Decontaminate",
    "where": "sql:Where",
    "set": "sql:Set",
    "python": "function:Python",
}

Entry = str | Mapping[str, Any]
"""A cleaner's name, or a table of `kind` and settings."""


def cleaner_type(name: str) -> type[Cleaner[Any]]:
    if name not in CLEANERS:
        raise unknown("cleaner", name, CLEANERS)
    found: type[Cleaner[Any]] = resolve_name(f"gramline.cleaning.{CLEANERS[name]}")
    return found


def make_cleaner(entry: Entry, context: Context) -> Cleaner[Any]:
    values = dict(entry) if isinstance(entry, Mapping) else {"kind": entry}
    name = values.pop("kind", None)
    if not isinstance(name, str):
        raise InputError(
            f"A cleaner cannot be {entry!r}. Give its name, or a table such as "
            '{ kind = "language", keep = ["en"] }.'
        )
    chosen = cleaner_type(name)
    try:
        return chosen(chosen.settings_type.parse(values), context)
    except InputError as error:
        raise InputError(f"The cleaner {name}: {error}") from None
