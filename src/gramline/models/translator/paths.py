"""The best distinct translations in a finished search, each with its features."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from gramline.core.arrays import Float64Array, Int32Array, Int64Array, frozen
from gramline.kernels import kernel, specialized
from gramline.models.common.search.paths import Queue, next_path, start_paths
from gramline.models.translator.features import AFTER, BEFORE, DISTORTION, FIRST_LM, NAMES
from gramline.models.translator.keys import extend_key
from gramline.models.translator.language import MODELS, Cache, Languages
from gramline.models.translator.options import Options
from gramline.models.translator.search import (
    LOG_PROBS,
    OPTION,
    START,
    STOP,
    Search,
    orientation,
    run_search,
)

_TRIES = 10  # Paths tried for each translation wanted, since many paths give the same words.


class Translations(NamedTuple):
    """Each sentence's translations, best first."""

    offsets: Int64Array  # Sentence s has the translations from offsets[s] up to offsets[s + 1].
    scores: Float64Array
    features: Float64Array
    word_offsets: Int64Array
    words: Int32Array  # Target words. A source token t that is passed through is -1 - t.


def translate(
    offsets: Int64Array,
    options: Options,
    languages: Languages,
    target: Int32Array,
    weights: Float64Array,
    cache: Cache,
    limits: tuple[int, int, int],
) -> Translations:
    """`limits` are the beam, the distortion limit and the number of translations wanted."""
    beam, distortion_limit, wanted = limits
    longest, longest_phrase = int(np.diff(offsets).max(initial=0)), options.phrases.shape[1]
    search = Search.room(longest, longest_phrase, beam, distortion_limit)
    queue, most = Queue.room(beam + _TRIES * wanted * longest, longest), wanted * len(offsets)
    found = Translations(
        np.zeros_like(offsets),
        np.empty(most),
        np.empty((most, len(NAMES))),
        np.zeros(most + 1, np.int64),
        np.empty(wanted * longest_phrase * offsets[-1], np.int32),
    )
    searching = search, options, languages, frozen(weights), cache
    listing = search, options, frozen(target), queue, np.empty(wanted, np.int64), found
    run, list_best = (
        specialized(run_search, *searching, 0, 0),
        specialized(_list, *listing, 0, 0, 0),
    )
    for sentence, (token, stop) in enumerate(pairwise(offsets.tolist())):
        run(*searching, token, stop - token)
        list_best(*listing, sentence, token, stop - token)
    count = found.offsets[-1]
    ends = found.word_offsets[: count + 1]
    return Translations(
        found.offsets, found.scores[:count], found.features[:count], ends, found.words[: ends[-1]]
    )


@kernel
def _list(
    search: Search,
    options: Options,
    target: Int32Array,
    queue: Queue,
    keys: Int64Array,
    found: Translations,
    sentence: int,
    token: int,
    words: int,
) -> None:
    """Adds the sentence's translations to `found`, up to one for each of `keys`."""
    links, values, firsts, lengths = search.links, search.values, options.firsts, options.lengths
    offsets, scores, features, ends, output = found
    start_paths(search.arcs, queue, search.stacks[words, : search.heights[words]])
    count = 0
    for _ in range(_TRIES * keys.size):
        if not queue.sizes[0] or count == keys.size:
            break
        own = offsets[sentence] + count
        steps, scores[own] = next_path(search.arcs, queue, keys.size > 1)
        size, key, is_new = ends[own], np.int64(0), True
        for step in range(steps - 1, -1, -1):
            option, start = links[queue.path[step], OPTION], links[queue.path[step], START]
            for place in range(firsts[option], firsts[option] + lengths[option]):
                word = target[place] if place < target.size else -1 - token - start
                output[size], key, size = word, extend_key(key, word), size + 1
        for other in range(count):
            is_new &= keys[other] != key
        if is_new:
            _add_features(links, values, options.features, queue.path[:steps], words, features[own])
            keys[count], ends[own + 1], count = key, size, count + 1
    offsets[sentence + 1] = offsets[sentence] + count


@kernel
def _add_features(
    links: Int64Array,
    values: Float64Array,
    features: Any,
    path: Int32Array,
    words: int,
    totals: Float64Array,
) -> None:
    """The features of a whole path, whose last hypothesis comes first."""
    for k in range(totals.size):
        totals[k] = 0
    previous = 0
    for step in range(path.size - 1, -2, -1):  # Step -1 is to the end of the sentence.
        own = path[step]
        start, stop = (links[own, START], links[own, STOP]) if step >= 0 else (words, words + 1)
        turn = orientation(links[previous, START], links[previous, STOP], start, stop)
        totals[DISTORTION] += abs(start - links[previous, STOP])
        if previous:
            totals[AFTER + turn] += features[links[previous, OPTION], AFTER + turn]
        if step >= 0:
            totals[BEFORE + turn] += features[links[own, OPTION], BEFORE + turn]
            for k in range(BEFORE):
                totals[k] += features[links[own, OPTION], k]
            for model in range(MODELS):
                totals[FIRST_LM + model] += values[own, LOG_PROBS + model]
        previous = own
