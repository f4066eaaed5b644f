"""The best distinct translations in a finished search, each with its features."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from gramline.core.arrays import Array, Float64Array, Int32Array, Int64Array, frozen, offsets_of
from gramline.core.kernels import kernel
from gramline.models.translator.extraction import extend_key
from gramline.models.translator.features import AFTER, BEFORE, DISTORTION, FIRST_LM, NAMES
from gramline.models.translator.heap import pop, push
from gramline.models.translator.language import MODELS, Cache, Languages
from gramline.models.translator.options import Options
from gramline.models.translator.search import (
    LOG_PROBS,
    NONE,
    OPTION,
    PREVIOUS,
    RIVAL,
    SCORE,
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


class _Found(NamedTuple):
    """Room for one sentence's translations."""

    scores: Float64Array
    features: Float64Array
    lengths: Int64Array
    words: Int32Array  # [translation, position]
    hashes: Int64Array
    # A path is a hypothesis, with the best way to it, and then the path that it branched off from.
    paths: Int64Array
    keys: Float64Array
    items: Int64Array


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
    paths = beam + 2 * _TRIES * wanted * (longest + 1)
    found = _Found(
        np.empty(wanted),
        np.empty((wanted, len(NAMES))),
        np.empty(wanted, np.int64),
        np.empty((wanted, longest * longest_phrase), np.int32),
        np.empty(wanted, np.int64),
        np.empty((paths, 2), np.int64),
        np.empty(paths),
        np.empty(paths, np.int64),
    )
    weights, target = frozen(weights), frozen(target)
    parts: list[list[Array]] = [[own[:0].copy()] for own in (*found[:3], found.words[0])]
    counts = []
    for token, stop in pairwise(offsets.tolist()):
        run_search(search, options, languages, weights, cache, token, stop - token)
        count = _list_best(search, options, target, token, stop - token, found)
        lengths = found.lengths[:count]
        words = found.words[:count, : lengths.max()][np.arange(lengths.max()) < lengths[:, None]]
        for part, own in zip(
            parts, (found.scores[:count], found.features[:count], lengths, words), strict=True
        ):
            part.append(np.array(own))
        counts.append(count)
    scores, features, lengths, words = map(np.concatenate, parts)
    return Translations(offsets_of(np.array(counts)), scores, features, offsets_of(lengths), words)


@kernel
def _list_best(
    search: Search, options: Options, target: Int32Array, token: int, words: int, found: _Found
) -> int:
    """A* from the end. The best score into each hypothesis is known, so paths come in order."""
    links, values = search.links, search.values
    scores, _, _, _, hashes, paths, keys, items = found
    size: Any = np.int64(0)
    made = size
    for last in search.stacks[words]:
        if last == NONE:
            break
        paths[made, 0], paths[made, 1] = last, NONE
        size = push(keys, items, size, values[last, SCORE], made)
        made += 1
    count = 0
    for _ in range(_TRIES * scores.size):
        if not size or count == scores.size:
            break
        score, path = keys[0], items[0]
        size = pop(keys, items, size)
        while paths[path, 0]:
            own = paths[path, 0]
            if links[own, RIVAL] != NONE:
                paths[made, 0], paths[made, 1] = links[own, RIVAL], paths[path, 1]
                loss = values[own, SCORE] - values[links[own, RIVAL], SCORE]
                size = push(keys, items, size, score - loss, made)
                made += 1
            paths[made, 0], paths[made, 1] = links[own, PREVIOUS], path
            path = made
            made += 1
        scores[count] = score
        _describe(search, options, target, token, words, found, paths[path, 1], np.int64(count))
        is_new = True
        for other in range(count):
            is_new &= hashes[other] != hashes[count]
        count += is_new
    return count


@kernel
def _describe(
    search: Search,
    options: Options,
    target: Int32Array,
    token: int,
    words: int,
    found: _Found,
    path: int,
    at: Any,
) -> None:
    """Writes the words and features of a whole path as translation number `at`."""
    links, values = search.links, search.values
    _, _, firsts, lengths, features, _, _ = options
    _, totals, sizes, output, hashes, paths, _, _ = found
    for k in range(totals.shape[1]):
        totals[at, k] = 0
    size = key = previous = 0
    while True:
        own = paths[path, 0] if path != NONE else NONE
        start, stop = (words, words + 1) if own == NONE else (links[own, START], links[own, STOP])
        turn = orientation(links[previous, START], links[previous, STOP], start, stop)
        totals[at, DISTORTION] += abs(start - links[previous, STOP])
        if previous:
            totals[at, AFTER + turn] += features[links[previous, OPTION], AFTER + turn]
        if own == NONE:
            break
        option = links[own, OPTION]
        totals[at, BEFORE + turn] += features[option, BEFORE + turn]
        for k in range(BEFORE):
            totals[at, k] += features[option, k]
        for model in range(MODELS):
            totals[at, FIRST_LM + model] += values[own, LOG_PROBS + model]
        for place in range(firsts[option], firsts[option] + lengths[option]):
            output[at, size] = target[place] if place < target.size else -1 - token - start
            key = extend_key(key, output[at, size])
            size += 1
        previous, path = own, paths[path, 1]
    sizes[at], hashes[at] = size, key
