"""The best distinct translations in a finished search, each with its features."""

from typing import Any, NamedTuple

import numpy as np

from gramline.core.arrays import Float64Array, Int32Array, Int64Array
from gramline.kernels import kernel
from gramline.models.common.search.paths import Queue, next_path, start_paths
from gramline.models.translator.features import AFTER, BEFORE, DISTORTION, FIRST_LM
from gramline.models.translator.keys import extend_key
from gramline.models.translator.language import MODELS
from gramline.models.translator.options import Options
from gramline.models.translator.search import LOG_PROBS, OPTION, START, STOP, Search, orientation_of

PATHS_PER_TRANSLATION = 10  # So many are tried, since many paths give the same words.


class Translations(NamedTuple):
    """Each sentence's translations, best first."""

    offsets: Int64Array  # Sentence s has the translations from offsets[s] up to offsets[s + 1].
    scores: Float64Array
    features: Float64Array
    word_offsets: Int64Array
    words: Int32Array  # Target words. A source token t that is passed through is -1 - t.
    origins: Int32Array  # For each of those, the source token that it translates.


class Words(NamedTuple):
    source: Int32Array  # The tokens that are being translated.
    target: Int32Array  # The training text's.
    linked: Int32Array  # The source word that each of those was linked to, or -1. May be empty.


@kernel
def list_translations(
    search: Search,
    options: Options,
    text: Words,
    queue: Queue,
    keys: Int64Array,
    translations: Translations,
    sentence: int,
    token: int,
    words: int,
) -> None:
    """Adds the sentence's best to `translations`, up to one for each of `keys`."""
    fields, firsts, lengths = search.fields, options.firsts, options.lengths
    offsets, scores, features, ends, output, origins = translations
    source, target, linked = text
    start_paths(search.arcs, queue, search.stacks[words, : search.stack_sizes[words]])
    count = 0
    for _ in range(PATHS_PER_TRANSLATION * keys.size):
        if not queue.sizes[0] or count == keys.size:
            break
        new = offsets[sentence] + count
        steps, scores[new] = next_path(search.arcs, queue, keys.size > 1)
        size, key, is_new = ends[new], np.int64(0), True
        for step in range(steps - 1, -1, -1):
            option, start = fields[queue.path[step], OPTION], fields[queue.path[step], START]
            first, span = token + start, fields[queue.path[step], STOP] - start
            for k in range(lengths[option]):
                place = firsts[option] + k
                word = target[place] if place < target.size else -1 - first
                # A word comes from the one that it was linked to, or else from the one across.
                origins[size] = first + (2 * k + 1) * span // (2 * lengths[option])
                if place < linked.size and source[origins[size]] != linked[place]:
                    for other in range(first, first + span):
                        if source[other] == linked[place]:
                            origins[size] = other
                output[size], key, size = word, extend_key(key, word), size + 1
        for other in range(count):
            is_new &= keys[other] != key
        if is_new:
            _sum_features(search, options.features, queue.path[:steps], words, features[new])
            keys[count], ends[new + 1], count = key, size, count + 1
    offsets[sentence + 1] = offsets[sentence] + count


@kernel
def _sum_features(
    search: Search, features: Any, path: Int32Array, words: int, totals: Float64Array
) -> None:
    """The features of a whole path, whose last hypothesis comes first."""
    fields, values = search.fields, search.values
    for k in range(totals.size):
        totals[k] = 0
    previous = 0
    for step in range(path.size - 1, -2, -1):  # Step -1 is to the end of the sentence.
        arc = path[step]
        start, stop = (fields[arc, START], fields[arc, STOP]) if step >= 0 else (words, words + 1)
        orientation = orientation_of(fields[previous, START], fields[previous, STOP], start, stop)
        totals[DISTORTION] += abs(start - fields[previous, STOP])
        if previous:
            totals[AFTER + orientation] += features[fields[previous, OPTION], AFTER + orientation]
        if step >= 0:
            totals[BEFORE + orientation] += features[fields[arc, OPTION], BEFORE + orientation]
            for k in range(BEFORE):
                totals[k] += features[fields[arc, OPTION], k]
            for model in range(MODELS):
                totals[FIRST_LM + model] += values[arc, LOG_PROBS + model]
        previous = arc
