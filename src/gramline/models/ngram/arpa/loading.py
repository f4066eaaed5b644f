"""An ARPA file as a model: converted once, and found again by its content."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from gramline.core.errors import InputError
from gramline.core.files import cache_folder, remove
from gramline.core.identity import content_identity
from gramline.models import saved
from gramline.models.contract import Model, State
from gramline.models.ngram.arpa.reader import read_arpa
from gramline.models.ngram.model import Ngram
from gramline.models.text.tokenizer import TextParams, Tokenizer

REVISION = 1  # Raised when the same file would convert to another model.


def load_arpa(path: Path, settings: dict[str, Any]) -> Ngram:
    """`settings` say how text is tokenised for it. By default it is taken as already tokenised."""
    params = TextParams.parse({"tokenizer": "whitespace"} | settings, "setting of an ARPA file,")
    tokenizer = Tokenizer.fixed(params, {})
    if tokenizer is None:
        raise InputError(f"Name the pieces that {path} was trained on with sentencepiece_model.")
    converted = _converted(path)
    state = converted.state
    arrays = state.arrays | tokenizer.state.arrays
    own = converted.params.parse(converted.params.to_dict() | params.to_dict())
    return Ngram(own, State(arrays, state.meta, notes=state.notes))


def _converted(path: Path) -> Model[Any]:
    folder = cache_folder("arpa") / f"{content_identity(path)}-{REVISION}"
    if folder.exists():
        try:
            return saved.load(folder)
        except InputError:
            remove(folder)
    model = read_arpa(path)
    with suppress(OSError):  # A cache that cannot be written only costs time.
        saved.save(model, folder)
    return model
