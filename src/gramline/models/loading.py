"""Whatever a user may name as a model: a saved folder, or an ARPA file."""

from pathlib import Path
from typing import Any

from gramline.core.errors import InputError
from gramline.models import saved
from gramline.models.contract import Model


def open_model(path: Path, settings: dict[str, Any] | None = None) -> Model[Any]:
    """Only an ARPA file takes `settings`, for its tokeniser."""
    if path.is_file() and path.name != saved.HEADER:
        from gramline.models.ngram.model import load_arpa

        return load_arpa(path, settings or {})
    if settings:
        raise InputError(f"{path} has its own settings, so {', '.join(settings)} cannot be set.")
    folder = path.parent if path.is_file() else path
    # A store's link to its promoted version may move while the files are being read.
    return saved.load(folder.resolve() if folder.is_symlink() else folder)
