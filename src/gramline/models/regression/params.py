"""What can be asked of a regression."""

from typing import Annotated, Literal

from gramline.core.settings import Settings, about
from gramline.models.contract import Params

USUAL_LEVEL = 0.95


class RegressionParams(Params, frozen=True, kw_only=True):
    degree: Annotated[int, about("The highest degree of a term.", ge=1, le=30)] = 1
    intercept: Annotated[bool, about("Fit a constant term.")] = True
    interactions: Annotated[
        bool, about("Above degree 1, multiply different features too, and not only powers of each.")
    ] = True
    prior: Annotated[
        Annotated[float, about("", ge=0, le=1e100)] | Literal["none", "auto"],
        about(
            "A Gaussian prior on each coefficient but the intercept: the noise variance over the "
            "prior's, as in ridge regression. auto takes the value with the highest evidence, "
            "and none gives least squares."
        ),
    ] = "none"
    standardize: Annotated[
        bool, about("Put the prior on terms of variance 1, so that columns' units do not matter.")
    ] = True

    @property
    def bayesian(self) -> bool:
        return self.prior not in ("none", 0)


class RegressionOptions(Settings, frozen=True, kw_only=True):
    level: Annotated[
        float, about("The probability that a target lies from `low` to `high`.", gt=0, lt=1)
    ] = USUAL_LEVEL
