"""The language model that a user has named."""

from typing import Any

from gramline.api.models import Model, one_model
from gramline.core.errors import InputError
from gramline.models.common.language.model import LanguageModel


def language_model(model: Model, name: str, group: str | None) -> LanguageModel[Any]:
    """The model itself, or one member of a model trained with `by`. `name` is for messages."""
    inner = one_model(model.inner, name, group)
    if not isinstance(inner, LanguageModel):
        raise InputError(f"{name} is of the kind {inner.kind}, which predicts no words.")
    return inner
