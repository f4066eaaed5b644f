"""The parameters of the `selector` kind."""

from typing import Annotated

from gramline.core.settings import about, file_about
from gramline.models.common.language.trie import MOST_ORDER
from gramline.models.text.tokenizer import TextParams


class SelectorParams(TextParams, frozen=True, kw_only=True):
    general: Annotated[
        str | None, file_about("General text, such as the pool to select from. It is sampled.")
    ] = None
    order: Annotated[int, about("The order of the models it trains.", ge=1, le=MOST_ORDER)] = 3
