"""Models that were converted from ARPA files, kept by the content of the file."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from gramline.core.errors import InputError
from gramline.core.files import cache_folder, remove
from gramline.core.identity import content_identity
from gramline.models import saved
from gramline.models.contract import Model

REVISION = 2  # Raised when the same file would convert to another model.


def converted_once(path: Path, convert: Callable[[Path], Model[Any]]) -> Model[Any]:
    folder = cache_folder("arpa") / f"{content_identity(path)}-{REVISION}"
    if folder.exists():
        try:
            return saved.load(folder)
        except InputError:
            remove(folder)
    model = convert(path)
    with suppress(OSError):  # A cache that cannot be written only costs time.
        saved.save(model, folder)
    return model
