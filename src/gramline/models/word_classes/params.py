"""The parameters of the `word-classes` kind."""

from typing import Annotated

from gramline.core.settings import about
from gramline.models.text.tokenizer import TextParams


class WordClassesParams(TextParams, frozen=True, kw_only=True):
    classes: Annotated[int, about("How many classes to put the words in.", ge=1, le=4000)] = 100
    iterations: Annotated[int, about("Most passes over the words, at the end.", ge=1)] = 30
