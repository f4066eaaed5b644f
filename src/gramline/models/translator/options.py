"""Translation options: the ways to translate each span of some sentences."""

from typing import NamedTuple

import numpy as np

from gramline.core.arrays import (
    Array,
    Arrays,
    Float64Array,
    Int64Array,
    joined_ranges,
    offsets_of,
    owners_of,
)
from gramline.kernels import kernel
from gramline.models.ngram.automaton import NO_CONTEXT
from gramline.models.translator.features import BEFORE, DISTORTION, NAMES, UNKNOWN
from gramline.models.translator.keys import extend_key
from gramline.models.translator.language import MODELS, LanguageModels, ScoreCache, score_tokens
from gramline.models.translator.phrases import unpack_places

# The features of a word that has no entry. It usually keeps its place among its neighbours.
_MISSING = np.zeros(DISTORTION, np.float32)
_MISSING[[NAMES.index("words"), NAMES.index("phrases"), UNKNOWN]] = 1
_MISSING[BEFORE:] = np.log([0.7, 0.1, 0.2] * 2)


class Options(NamedTuple):
    """Each phrase's options are together, and the most promising comes first."""

    phrases: Int64Array  # [token, length - 1]: the phrase that starts there, or -1.
    starts: Int64Array  # Phrase p has the options from starts[p] up to starts[p + 1].
    firsts: Int64Array  # Where an option's words are in the training text.
    lengths: Int64Array
    features: Array
    scores: Float64Array  # The weighted features that need no context.
    estimates: Float64Array  # Those with the language models' scores out of context.


def find_options(
    ids: Array,
    offsets: Int64Array,
    arrays: Arrays,
    longest: int,
    models: LanguageModels,
    weights: Float64Array,
    cache: ScoreCache,
) -> Options:
    """`ids` are source words, with -1 for unknown ones. Every word gets at least one option."""
    phrase_at = np.full((len(ids), longest), -1, np.int64)
    keys = np.zeros(phrase_at.shape, np.int64)
    _fill_keys(ids, keys)
    table_keys = arrays["phrase_keys"]
    remaining = offsets[1:][owners_of(offsets)] - np.arange(len(ids))
    # Every span of a sentence, by first token and length less one. An empty table needs none.
    tokens, spans = np.nonzero((np.arange(longest) < remaining[:, None]) & bool(len(table_keys)))
    nearest = np.minimum(np.searchsorted(table_keys, keys[tokens, spans]), len(table_keys) - 1)
    # The words are compared, so two phrases with one key are never confused.
    first, length = unpack_places(arrays["phrase_places"][nearest])
    same = length == spans + 1
    for k in range(longest):
        longer = np.flatnonzero(same & (length > k))
        same[longer] = arrays["source_ids"][first[longer] + k] == ids[tokens[longer] + k]
    phrases, phrase_at[tokens[same], spans[same]] = np.unique(nearest[same], return_inverse=True)

    bounds = arrays["phrase_entries"]
    sizes = bounds[phrases + 1] - bounds[phrases]
    entries = joined_ranges(bounds[phrases], sizes)
    firsts, lengths = unpack_places(arrays["entry_places"][entries])
    missing = np.flatnonzero(phrase_at[:, 0] < 0)
    phrase_at[missing, 0] = len(phrases) + np.arange(len(missing))
    # A word without a fallback has -1, which becomes the streams' row for words passed through.
    fallbacks = arrays["fallbacks"][ids[missing]] % len(models.streams)
    firsts, lengths = np.append(firsts, fallbacks), np.append(lengths, np.ones_like(missing))
    features = np.vstack([arrays["entry_features"][entries], np.tile(_MISSING, (len(missing), 1))])
    starts = offsets_of(np.append(sizes, np.ones_like(missing)))

    scores, estimates = np.zeros((2, len(firsts)))
    options = Options(phrase_at, starts, firsts, lengths, features, scores, estimates)
    _score(options, models, weights, cache)
    order = np.lexsort((-estimates, owners_of(starts)))
    return Options._make([phrase_at, starts, *(column[order] for column in options[2:])])


@kernel
def _fill_keys(ids: Array, keys: Int64Array) -> None:
    for token in range(ids.size):
        key = np.int64(0)
        for k in range(min(keys.shape[1], ids.size - token)):
            key = keys[token, k] = extend_key(key, np.int64(ids[token + k]))


@kernel
def _score(options: Options, models: LanguageModels, weights: Array, cache: ScoreCache) -> None:
    _, _, firsts, lengths, features, scores, estimates = options
    states, log_probs = np.empty(MODELS, np.int64), np.empty(MODELS)
    for option in range(firsts.size):
        for k in range(BEFORE):
            scores[option] += weights[k] * features[option, k]
        for model in range(MODELS):
            states[model] = NO_CONTEXT
        first, length = firsts[option], lengths[option]
        ending = option < 0  # Never. For a literal False, Numba would compile the callee again.
        estimate = score_tokens(models, cache, first, length, ending, states, log_probs)
        estimates[option] = scores[option] + estimate
