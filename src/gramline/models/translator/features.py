"""The features of a translation, and their weights in its score. Logarithms are natural."""

import math

import numpy as np

from gramline.core.arrays import Float64Array
from gramline.core.errors import InputError, unknown

# Name: default weight. The defaults are rounded means of weights tuned on several corpora.
PHRASE_FEATURES = {
    "source_given_target": 1.0,
    "target_given_source": 0.9,
    "lexical_source_given_target": 0.4,
    "lexical_target_given_source": 0.1,
    "unlinked_source": -0.3,
    "unlinked_target": 0.5,
    "singletons": 0.0,
    "words": 1.0,
    "phrases": 0.0,
    "unknown": -10.0,
}
ORIENTATIONS = {
    f"{orientation}_{neighbour}": 0.4
    for neighbour in ("before", "after")
    for orientation in ("monotone", "swap", "jump")
}
LANGUAGE_MODELS = {"lm": 0.9, "bilingual_lm": 0.1, "ending_lm": 0.3, "extra_lm": 0.4}
DEFAULTS = PHRASE_FEATURES | ORIENTATIONS | {"distortion": -0.4} | LANGUAGE_MODELS
NAMES = list(DEFAULTS)

MONOTONE, SWAP, JUMP = range(3)
# Indices into NAMES. BEFORE + SWAP is the feature swap_before, and so on.
BEFORE = len(PHRASE_FEATURES)
AFTER = BEFORE + 3
DISTORTION = AFTER + 3
FIRST_LM = DISTORTION + 1
UNKNOWN = NAMES.index("unknown")


def parse_weights(text: str, tuned: Float64Array | None, has_extra_lm: bool) -> Float64Array:
    """Weights from a list such as "noisy-channel,words=0.5". Later items change earlier ones."""
    defaults = np.array(list(DEFAULTS.values()))
    # P(t) P(s | t), where each word that a phrase moves multiplies the channel by 0.3.
    channel = {"source_given_target": 1, "distortion": math.log(0.3), "unknown": defaults[UNKNOWN]}
    channel["extra_lm" if has_extra_lm else "lm"] = 1
    presets = {
        "tuned": defaults if tuned is None else tuned,
        "default": defaults,
        "noisy-channel": np.array([channel.get(name, 0.0) for name in NAMES]),
    }
    weights = presets["tuned"].copy()
    for item in text.replace(",", " ").split():
        name, is_single, value = item.partition("=")
        if is_single and name in NAMES:
            weights[NAMES.index(name)] = _number(name, value)
        elif is_single:
            raise unknown("feature", name, NAMES)
        elif name in presets:
            weights = presets[name].copy()
        else:
            raise unknown("set of weights", name, presets)
    weights[NAMES.index("extra_lm")] *= has_extra_lm
    return weights


def _number(name: str, text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not abs(value) <= 1000:
        raise InputError(f'The weight of {name} is "{text}", but must be from -1000 to 1000.')
    return value
