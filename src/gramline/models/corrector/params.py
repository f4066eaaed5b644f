"""What a corrector can be asked for."""

from typing import Annotated, Literal

from gramline.core.errors import InputError
from gramline.core.settings import Settings, about, file_about
from gramline.models.contract import Params


class CorrectorParams(Params, frozen=True, kw_only=True):
    errors: Annotated[
        str | None,
        file_about("Rows of misspelt `text` and its right `target`, to learn the slips from."),
    ] = None
    dictionary: Annotated[
        str | None,
        file_about(
            "Words that are right, one a line, or a Hunspell .dic file with its .aff beside it. "
            "They are never changed.",
            companion=".aff",
        ),
    ] = None
    order: Annotated[
        int, about("Longest n-gram of the language model, unless one is used.", ge=1, le=8)
    ] = 3
    error_rate: Annotated[
        Annotated[float, about("", gt=0, lt=1)] | Literal["auto"],
        about("The share of words that are misspelt. More is bolder. auto estimates each row's."),
    ] = "auto"


class CorrectorOptions(Settings, frozen=True, kw_only=True):
    suggestions: Annotated[
        int, about("Add `suggestions`: up to this many readings of each doubtful word.", ge=0)
    ] = 0
    error_rate: Annotated[
        float | Literal["auto"] | None,
        about("The share of misspelt words, in place of the model's."),
    ] = None
    beam: Annotated[
        float, about("Drop readings that fall this many nats behind. inf keeps all.", gt=0)
    ] = 8.0

    def __post_init__(self) -> None:
        if isinstance(self.error_rate, float | int) and not 0 < self.error_rate < 1:
            raise InputError(f"error_rate is {self.error_rate}, but must be between 0 and 1.")
