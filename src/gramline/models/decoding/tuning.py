"""The search for the weights that make the fewest errors."""

from collections.abc import Callable, Collection
from functools import cache

import msgspec

from gramline.models.decoding.options import DecodeOptions

# For each weight: its first step, and its least and greatest value.
WEIGHTS = {
    "lm_weight": (0.2, 0.0, 4.0),
    "word_bonus": (1.0, -10.0, 15.0),
    "unknown_penalty": (2.0, -10.0, 30.0),
}
_STEP_SHARES = (1.0, 0.5)
_MOVES = (1, -1, 2, -2, 5, -5)  # In steps. Errors are counts, so one step alone may change nothing.


def tuned(
    options: DecodeOptions, fixed: Collection[str], errors_of: Callable[[DecodeOptions], float]
) -> DecodeOptions:
    """Moves one weight at a time for as long as that helps, and then again by smaller steps."""
    errors_of = cache(errors_of)
    for share in _STEP_SHARES:
        before = None
        while options != before:
            before = options
            for name, (step, least, most) in WEIGHTS.items():
                values = (round(getattr(options, name) + move * share * step, 6) for move in _MOVES)
                trials = [
                    msgspec.structs.replace(options, **{name: value})
                    for value in values
                    if name not in fixed and least <= value <= most
                ]
                options = min([options, *trials], key=errors_of)
    return options
