"""Gramline: corpora in; language, alignment and other Bayesian models and their reports out."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gramline.core.errors import GramlineError, InputError

if TYPE_CHECKING:
    from gramline.api.cleaning import clean
    from gramline.api.comparison import compare
    from gramline.api.decoding import Decoder, decode
    from gramline.api.entropy import entropy
    from gramline.api.models import Model, load, train
    from gramline.api.ngrams import ngrams
    from gramline.api.project import Project
    from gramline.api.pruning import prune

__all__ = [
    "Decoder",
    "GramlineError",
    "InputError",
    "Model",
    "Project",
    "clean",
    "compare",
    "decode",
    "entropy",
    "load",
    "ngrams",
    "prune",
    "train",
]

# Imported on first use, so that `gramline --help` loads neither Arrow nor Numba.
_API_MODULES = {
    "Model": "models",
    "load": "models",
    "train": "models",
    "Project": "project",
    "compare": "comparison",
    "entropy": "entropy",
    "clean": "cleaning",
    "Decoder": "decoding",
    "decode": "decoding",
    "ngrams": "ngrams",
    "prune": "pruning",
}


def __getattr__(name: str) -> Any:
    if name not in _API_MODULES:
        raise AttributeError(f"module 'gramline' has no attribute {name!r}")
    return getattr(import_module(f"gramline.api.{_API_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
