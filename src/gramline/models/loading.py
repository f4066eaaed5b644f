"""Whatever a user may name as a model: a saved folder, ARPA or KenLM files, or their folder."""

import re
from pathlib import Path
from typing import Any

from gramline.core.errors import InputError
from gramline.core.files import read_steadily
from gramline.models import saved
from gramline.models.contract import Model, State
from gramline.models.grouped import GROUP, Grouped, GroupedParams

# In a folder, the part of a file's name before the first dot is its group: en.arpa.bin.
_MODEL_FILE = re.compile(
    r"(?P<group>[^.]+)(\..+)?\.((?P<binary>bin|binary|klm|kenlm|trie|probing)|arpa(\.(gz|zst|bz2|xz))?)"
)
_PIECE_FILES = ("{}.sp.model", "{}.model")
_GROUP_COLUMN = "language"


def is_foreign(path: Path) -> bool:
    """Whether another toolkit wrote the model, so that the user must say how text is tokenised."""
    return read_steadily(path.resolve(), lambda: _is_foreign(path))


def _is_foreign(path: Path) -> bool:
    if path.is_dir():
        return not (path / saved.HEADER).exists() and bool(_model_files(path))
    return path.is_file() and path.name != saved.HEADER


def open_model(path: Path, settings: dict[str, Any] | None = None) -> Model[Any]:
    """Only a foreign model takes `settings`, for its tokeniser."""
    if is_foreign(path):
        return (_open_folder if path.is_dir() else _open_file)(path, settings or {})
    if settings and path.exists():
        raise InputError(f"{path} has its own settings, so {', '.join(settings)} cannot be set.")
    folder = path.parent if path.is_file() else path
    # A store's link to its promoted version may move while the files are being read.
    return saved.load(folder.resolve() if folder.is_symlink() else folder)


def _open_file(path: Path, settings: dict[str, Any]) -> Model[Any]:
    from gramline.models.ngram.model import load_file

    model = load_file(path, settings)
    model.trie  # noqa: B018 (It checks every entry of a binary file, so that damage shows now.)
    return model


def _model_files(folder: Path) -> dict[str, list[Path]]:
    """Each group's binary files or, if it has none, its ARPA files."""
    binary: dict[str, list[Path]] = {}
    arpa: dict[str, list[Path]] = {}
    for path in sorted(folder.iterdir()):
        if (name := _MODEL_FILE.fullmatch(path.name)) and path.is_file():
            (binary if name["binary"] else arpa).setdefault(name["group"], []).append(path)
    return arpa | binary


def _open_folder(folder: Path, settings: dict[str, Any]) -> Grouped:
    """One model for each group. A binary file is only read through when a row needs it."""
    from gramline.models.ngram.model import load_file

    column = settings.get("by") or _GROUP_COLUMN
    shared = {name: value for name, value in settings.items() if name != "by"}
    files, members = _model_files(folder), {}
    pieces = {group: _piece_file(folder, group) for group in files}
    for group, (path, *others) in sorted(files.items()):
        if others:
            raise InputError(f'{path} and {others[0].name} are both for "{group}". Remove one.')
        if pieces[group]:
            found = {"tokenizer": "sentencepiece", "sentencepiece_model": pieces[group]}
        elif any(pieces.values()) and not shared.keys() & {"tokenizer", "sentencepiece_model"}:
            raise InputError(
                f"{folder} has no {_PIECE_FILES[0].format(group)} for {path.name}, though its "
                "other models have their pieces. Add it, or set tokenizer for that model."
            )
        else:
            found = {}
        members[group] = load_file(path, shared | found)
    params = GroupedParams(by=column, hidden=next(iter(members.values())).params.lossy())
    parts: dict[str, Model[Any]] = {f"member:{group}": member for group, member in members.items()}
    return Grouped(params, State(parts=parts, columns={GROUP.name: [column]}))


def _piece_file(folder: Path, group: str) -> Path | None:
    return next(filter(Path.is_file, (folder / name.format(group) for name in _PIECE_FILES)), None)
