"""The settings of a decoder."""

from collections.abc import Collection
from typing import Annotated, Any

import msgspec

from gramline.core.settings import Settings, about


class DecodeOptions(Settings, frozen=True, kw_only=True):
    lm_weight: Annotated[
        float, about("The weight of the language model's log probability.", ge=0, le=10)
    ] = 1.0
    word_bonus: Annotated[float, about("Added to the score for each word.", ge=-50, le=50)] = 1.0
    unknown_penalty: Annotated[
        float, about("Taken off the score for each word that the model lacks.", ge=-50, le=100)
    ] = 2.0
    hot_words: Annotated[
        tuple[str, ...], about("Words to favour, such as names, with commas between.")
    ] = ()
    hot_word_bonus: Annotated[
        float, about("Added to the score for each hot word.", ge=0, le=50)
    ] = 8.0
    beam_size: Annotated[int, about("The most hypotheses to keep.", ge=1, le=10_000)] = 32
    beam_width: Annotated[
        float, about("Drop hypotheses that score this much less than the best.", gt=0, le=200)
    ] = 12.0
    label_width: Annotated[
        float, about("Skip labels whose logit is this much below the frame's best.", gt=0, le=200)
    ] = 7.0
    nbest: Annotated[
        int,
        about(
            "Add `nbest`, with up to this many transcripts, and widen the beam. 0 is off.",
            ge=0,
            le=1000,
        ),
    ] = 0
    word_times: Annotated[bool, about("Add `words`, each with its start and end.")] = False
    frame_seconds: Annotated[float, about("The length of a frame, for word times.", gt=0)] = 0.02
    blank: Annotated[
        str | None, about("The blank label, if it is neither empty nor in brackets like <pad>.")
    ] = None


def widened_for_nbest(options: DecodeOptions, given: Collection[str]) -> DecodeOptions:
    """The default beam is enough for one transcript. It holds too few runners-up for a list."""
    wider: dict[str, Any] = {
        "beam_size": min(max(128, 8 * options.nbest), 10_000),
        "beam_width": 24.0,
        "label_width": 12.0,
    }
    changes = {name: wider[name] for name in wider if name not in given and options.nbest > 1}
    return msgspec.structs.replace(options, **changes)
