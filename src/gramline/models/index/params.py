"""The parameters and options of the `index` kind."""

from typing import Annotated

from gramline.core.settings import Settings, about
from gramline.models.text.tokenizer import TextParams


class IndexParams(TextParams, frozen=True, kw_only=True):
    """An index has only its tokeniser to choose."""


class IndexOptions(Settings, frozen=True, kw_only=True):
    min_match: Annotated[int, about("The fewest tokens of a match that is long.", ge=1)] = 8
