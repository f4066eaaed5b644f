"""The ways to translate each span of some sentences."""

from typing import NamedTuple

import numpy as np

from gramline.core.arrays import (
    Arrays,
    Float32Array,
    Float64Array,
    Int32Array,
    Int64Array,
    frozen,
    offsets_of,
    owners_of,
)
from gramline.kernels import kernel
from gramline.models.aligner.sentences import ranges
from gramline.models.ngram.automaton import NO_CONTEXT
from gramline.models.translator.features import BEFORE, DISTORTION, NAMES, UNKNOWN
from gramline.models.translator.keys import extend_key
from gramline.models.translator.language import MODELS, Cache, Languages, score_tokens
from gramline.models.translator.phrases import unpack

# The features of a word that has no entry of its own. It keeps its place among its neighbours.
_MISSING = np.zeros(DISTORTION, np.float32)
_MISSING[[NAMES.index("words"), NAMES.index("phrases"), UNKNOWN]] = 1
_MISSING[BEFORE:] = np.log([0.7, 0.1, 0.2] * 2)


class Options(NamedTuple):
    """Each phrase's options are together, and the most promising comes first."""

    phrases: Int64Array  # [token, length - 1]: the phrase that starts there, or -1.
    starts: Int64Array  # Phrase p has the options from starts[p] up to starts[p + 1].
    firsts: Int64Array  # Where an option's words are in the training text.
    lengths: Int64Array
    features: Float32Array
    scores: Float64Array  # The weighted features that need no context.
    estimates: Float64Array  # Those with the language models' scores out of context.


def find_options(
    ids: Int32Array,
    offsets: Int64Array,
    arrays: Arrays,
    longest: int,
    languages: Languages,
    weights: Float64Array,
    cache: Cache,
) -> Options:
    """`ids` are source words, with -1 for unknown ones. Every word gets at least one option."""
    found = np.full((len(ids), longest), -1, np.int64)
    keys = np.zeros(found.shape, np.int64)
    _keys(ids, keys)
    table_keys = arrays["phrase_keys"]
    remaining = offsets[1:][owners_of(offsets)] - np.arange(len(ids))
    tokens, spans = np.nonzero((np.arange(longest) < remaining[:, None]) & bool(len(table_keys)))
    nearest = np.minimum(np.searchsorted(table_keys, keys[tokens, spans]), len(table_keys) - 1)
    # The words are compared, so two phrases with one key are never confused.
    first, length = unpack(arrays["phrase_places"][nearest])
    same = length == spans + 1
    for k in range(longest):
        asked = np.flatnonzero(same & (length > k))
        same[asked] = arrays["source_ids"][first[asked] + k] == ids[tokens[asked] + k]
    phrases, found[tokens[same], spans[same]] = np.unique(nearest[same], return_inverse=True)

    bounds = arrays["phrase_entries"]
    sizes = bounds[phrases + 1] - bounds[phrases]
    entries = ranges(bounds[phrases], sizes)
    firsts, lengths = unpack(arrays["entry_places"][entries])
    missing = np.flatnonzero(found[:, 0] < 0)
    found[missing, 0] = len(phrases) + np.arange(len(missing))
    fallbacks = arrays["fallbacks"][ids[missing]] % len(languages.streams)  # -1 passes through.
    firsts, lengths = np.append(firsts, fallbacks), np.append(lengths, np.ones_like(missing))
    features = np.concatenate(
        [arrays["entry_features"][entries], np.tile(_MISSING, (len(missing), 1))]
    )
    starts = offsets_of(np.append(sizes, np.ones_like(missing)))

    scores, estimates = np.zeros((2, len(firsts)))
    options = Options(found, starts, firsts, lengths, features, scores, estimates)
    _estimate(options, languages, frozen(weights), cache)
    order = np.lexsort((-estimates, owners_of(starts)))
    return Options._make([found, starts, *(column[order] for column in options[2:])])


@kernel
def _keys(ids: Int32Array, keys: Int64Array) -> None:
    for token in range(ids.size):
        key = np.int64(0)
        for k in range(min(keys.shape[1], ids.size - token)):
            key = keys[token, k] = extend_key(key, np.int64(ids[token + k]))


@kernel
def _estimate(options: Options, languages: Languages, weights: Float64Array, cache: Cache) -> None:
    _, _, firsts, lengths, features, scores, estimates = options
    states, log_probs = np.empty(MODELS, np.int64), np.empty(MODELS)
    for option in range(firsts.size):
        for k in range(BEFORE):
            scores[option] += weights[k] * features[option, k]
        for model in range(MODELS):
            states[model] = NO_CONTEXT
        alone = score_tokens(
            languages, cache, firsts[option], lengths[option], option < 0, states, log_probs
        )
        estimates[option] = scores[option] + alone
