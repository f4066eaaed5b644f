"""What can be chosen in training a translator, and in applying one."""

from typing import Annotated

from gramline.core.settings import Settings, about
from gramline.models.text.tokenizer import TextParams

_WEIGHTS = "tuned, default or noisy-channel, and then any single weights: tuned,words=0.5."


class TranslatorParams(TextParams, frozen=True, kw_only=True):
    beam: Annotated[
        int, about("Hypotheses kept for each number of words translated.", ge=1, le=10_000)
    ] = 20
    order: Annotated[int, about("The order of the target's language model.", ge=1, le=8)] = 5
    phrase_length: Annotated[int, about("Most tokens on each side of a phrase.", ge=1, le=15)] = 5
    phrase_options: Annotated[int, about("Most translations of a phrase.", ge=1, le=1000)] = 20
    distortion_limit: Annotated[
        int, about("The longest jump between phrases. 0 keeps the source's order.", ge=0, le=62)
    ] = 6
    weights: Annotated[str, about(f"{_WEIGHTS} Anything but plain tuned skips tuning.")] = "tuned"
    tuning_rounds: Annotated[int, about("How often tuning translates its pairs.", ge=1, le=100)] = 4


class TranslatorOptions(Settings, frozen=True, kw_only=True):
    beam: Annotated[
        int, about("The beam to use. 0 is the one set in training.", ge=0, le=10_000)
    ] = 0
    nbest: Annotated[
        int, about("Add `nbest`: up to this many translations, with features.", ge=0, le=1000)
    ] = 0
    weights: Annotated[str, about(_WEIGHTS)] = "tuned"
