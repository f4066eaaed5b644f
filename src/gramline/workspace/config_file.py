"""Reads `gramline.toml` into the settings of `config.py`. Each error names its section."""

import difflib
import os
import re
import tomllib
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from msgspec.structs import replace

from gramline.core.errors import InputError, check_known, unknown
from gramline.core.limits import LEAST_PROJECT_MEMORY, limited, parse_size
from gramline.core.settings import Settings
from gramline.workspace.config import (
    FILE_NAME,
    Config,
    CorpusSettings,
    ExportSettings,
    ModelSpec,
    MonitorSettings,
    SplitSettings,
    Top,
)

S = TypeVar("S", bound=Settings)
Table = dict[str, Any]

_GROUPS = ("corpora", "models", "exports", "monitors")  # Each has sections such as [models.NAME].
_INHERITED = ("columns", "split", "date", "date_order")  # By a corpus that is `from` another.


def load_config(path: str | os.PathLike[str] | None = None) -> Config:
    file = Path(path or ".").resolve()
    if file.is_dir():
        file /= FILE_NAME
    if not file.is_file():
        raise InputError(f"{file} does not exist. Make one with `gramline init`, or use --project.")
    return parse_config(file, file.read_bytes())


def parse_config(file: Path, content: bytes) -> Config:
    try:
        document = tomllib.loads(content.decode("utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{file.name}: {error}.") from None
    extras: dict[str, Table] = {}

    def sections(group: str, settings_type: type[S]) -> dict[str, S]:
        tables = document.get(group, {})
        if not isinstance(tables, dict) or not all(isinstance(t, dict) for t in tables.values()):
            raise InputError(f"{file.name}: give each of the {group} a section [{group}.NAME].")
        parsed: dict[str, S] = {}
        for name, table in tables.items():
            with in_section(file, f"{group}.{name}"):
                _check_name(name, parsed)
                if group == "corpora":
                    table = _without_shorthands(table)
                if group in ("corpora", "models"):
                    table, extras[f"{group}.{name}"] = _split_off_extras(settings_type, table)
                parsed[name] = settings_type.parse(table, "key")
        return parsed

    corpora, models = sections("corpora", CorpusSettings), sections("models", ModelSpec)
    inheriting = {}
    for name in corpora:
        with in_section(file, f"corpora.{name}"):
            inheriting[name] = _with_inherited(name, corpora, document["corpora"])
    exports, monitors = sections("exports", ExportSettings), sections("monitors", MonitorSettings)
    with in_section(file, None):
        top = _parse_top(document)
    return Config(
        path=file,
        top=top,
        corpora=inheriting,
        models=models,
        exports=exports,
        monitors=monitors,
        extras=extras,
    )


@contextmanager
def in_section(file: Path, section: str | None) -> Iterator[None]:
    """Adds the place in the file to any error inside the block."""
    try:
        yield
    except InputError as error:
        place = f"{file.name}, [{section}]" if section else file.name
        raise InputError(f"{place}: {error}") from None


def _parse_top(document: Table) -> Top:
    check_known("key", document, [*Top.describe(), *_GROUPS])
    top = Top.parse({key: value for key, value in document.items() if key not in _GROUPS}, "key")
    with limited(top.threads, top.memory):  # It refuses limits that no command could take.
        if top.memory is not None and parse_size(top.memory) < parse_size(LEAST_PROJECT_MEMORY):
            raise InputError(
                f'memory is "{top.memory}", but a project needs at least '
                f"{LEAST_PROJECT_MEMORY}, since its runs also hold Prefect."
            )
    return top


def _check_name(name: str, earlier: Iterable[str]) -> None:
    """Names go into paths and SQL, where letter case may not count."""
    if not re.fullmatch(r"\w[\w-]*", name):
        raise InputError("A name may hold letters, digits, _ and - only.")
    if name.lower() in map(str.lower, earlier):
        raise InputError("Another name differs from this one only in letter case.")


def _without_shorthands(corpus: Table) -> Table:
    """A corpus's section, with `from` and a `split` that is a list as the settings have them."""
    corpus = dict(corpus)
    if "from" in corpus:
        corpus["upstream"] = corpus.pop("from")
    if isinstance(shares := corpus.get("split"), list):
        splits = list(SplitSettings.describe())
        if len(shares) > len(splits):
            raise InputError(f"split has {len(shares)} shares, but takes train, dev and test.")
        corpus["split"] = dict(zip(splits, shares, strict=False))
    return corpus


def _split_off_extras(settings_type: type[Settings], table: Table) -> tuple[Table, Table]:
    """The section's own keys, and the others: options for reading, or a kind's parameters."""
    known = settings_type.describe()
    own = {key: value for key, value in table.items() if key.replace("-", "_") in known}
    others = [key for key in table if key not in own]
    if "upstream" not in own:
        missing = [name for name in ("paths", "kind") if name in known and name not in own]
        _refuse_misspelt(missing, others)
    return own, {key.replace("-", "_"): table[key] for key in others}


def _refuse_misspelt(missing: Collection[str], unknown_keys: Iterable[str]) -> None:
    """A required key that is missing is most likely among the unknown ones, misspelt."""
    for key in unknown_keys:
        if difflib.get_close_matches(key.lower(), missing):
            raise unknown("key", key, missing)


def _with_inherited(
    name: str, corpora: Mapping[str, CorpusSettings], sections: Mapping[str, Table]
) -> CorpusSettings:
    """A corpus `from` another has that one's columns, split and dates, unless it sets them."""
    corpus = corpora[name]
    if bool(corpus.paths) == bool(corpus.upstream):
        raise InputError("Give either `paths`, or `from` with the name of another corpus.")
    ancestry = [name]
    while upstream := corpora[ancestry[-1]].upstream:
        check_known("corpus", [upstream], corpora)
        if upstream in ancestry:
            raise InputError(f"Corpora are from each other: {', '.join([*ancestry, upstream])}.")
        ancestry.append(upstream)
    inherited: Table = {}
    for ancestor in reversed(ancestry):
        written = {key.replace("-", "_") for key in sections[ancestor]}
        inherited |= {key: getattr(corpora[ancestor], key) for key in _INHERITED if key in written}
    return replace(corpus, **inherited)
