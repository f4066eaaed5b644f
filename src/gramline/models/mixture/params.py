"""The parameters of the `mixture` kind."""

from typing import Annotated

from gramline.core.settings import about
from gramline.models.text.tokenizer import TextParams


class MixtureParams(TextParams, frozen=True, kw_only=True):
    weights: Annotated[
        tuple[float, ...],
        about("One weight for each model, in the order given. By default they are fitted."),
    ] = ()
