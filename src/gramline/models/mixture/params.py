"""The parameters of the `mixture` kind."""

from typing import Annotated, ClassVar

from gramline.core.settings import about
from gramline.models.common.language.scores import ScoreOptions
from gramline.models.text.tokenizer import TextParams


class MixtureParams(TextParams, frozen=True, kw_only=True):
    weights: Annotated[
        tuple[float, ...],
        about("One weight for each model, in the order given. By default they are fitted."),
    ] = ()
    cache: Annotated[
        bool,
        about("Mix in what the row has said so far. Not for filtering: it rewards repetition."),
    ] = False
    patterns: Annotated[
        bool,
        about(
            "Mix in the input's counts of contexts with words skipped or replaced by classes. "
            "Always on if no model is used."
        ),
    ] = False

    added_later: ClassVar[tuple[str, ...]] = (*TextParams.added_later, "cache", "patterns")


class MixtureOptions(ScoreOptions, frozen=True, kw_only=True):
    cache: Annotated[bool, about("Use the cache, if the mixture has one.")] = True
