"""Beam search over one sentence, with a stack for each number of words translated (Koehn 2004).

A stack is filled best first, by an estimate that needs no language model in context (as in cube
pruning), so only a fixed number of hypotheses are ever scored in full.
"""

from typing import Any, NamedTuple

import numpy as np

from gramline.core.arrays import Float64Array, Int32Array, Int64Array
from gramline.kernels import kernel
from gramline.kernels.hashing import mix
from gramline.models.common.search.heap import pop, push, replace_top
from gramline.models.common.search.paths import NONE, Arcs, add_rival
from gramline.models.translator.features import AFTER, BEFORE, DISTORTION, JUMP, MONOTONE, SWAP
from gramline.models.translator.keys import find_slot
from gramline.models.translator.language import MODELS, Cache, Languages, score_tokens
from gramline.models.translator.options import Options

LONGEST_SENTENCE = 62  # The words covered are the bits of one integer.
SCORED_PER_KEPT = 4

# A hypothesis is an arc. Those whose links agree have the same future, and so are rivals.
COVERED, START, STOP, OPTION, STATES = range(5)
FUTURE, LOG_PROBS = range(2)


class Search(NamedTuple):
    """The limits of a search, and room for it."""

    beam: int
    distortion_limit: int
    arcs: Arcs
    links: Int64Array  # [hypothesis, field]
    values: Float64Array  # [hypothesis, field]
    stacks: Int32Array  # [words covered, rank]: the hypotheses kept,
    heights: Int64Array  # and their number.
    futures: Float64Array  # [start, stop]: the best estimate for those words on their own.
    seeds: Int64Array  # For a hypothesis and a span: hypothesis, start, stop and next option.
    seed_values: Float64Array  # For each: its future estimate.
    keys: Float64Array
    items: Int64Array
    slots: Int64Array  # A hash table of the stack's states: their keys, and their best arcs.

    @classmethod
    def room(cls, words: int, longest_phrase: int, beam: int, distortion_limit: int) -> "Search":
        scored = SCORED_PER_KEPT * beam
        seeds = beam * longest_phrase * min(distortion_limit + 1, words) + scored
        return cls(
            beam,
            distortion_limit,
            Arcs.room(words * scored + 1),
            np.empty((words * scored + 1, STATES + MODELS), np.int64),
            np.empty((words * scored + 1, LOG_PROBS + MODELS)),
            np.empty((words + 1, beam), np.int32),
            np.empty(words + 1, np.int64),
            np.zeros((words + 1, words + 1)),
            np.empty((seeds, 4), np.int64),
            np.empty(seeds),
            np.empty(seeds),
            np.empty(seeds, np.int64),
            np.zeros((2, 2 << scored.bit_length()), np.int64),
        )


@kernel
def orientation(previous_start: Any, previous_stop: Any, start: Any, stop: Any) -> int:
    return MONOTONE if start == previous_stop else SWAP if stop == previous_start else JUMP


@kernel
def _placement(
    links: Int64Array,
    features: Any,
    weights: Float64Array,
    previous: Any,
    start: Any,
    stop: Any,
    option: Any,
) -> Any:
    """The weighted features of where an option goes. NONE is the end of the sentence."""
    turn = orientation(links[previous, START], links[previous, STOP], start, stop)
    score = weights[DISTORTION] * abs(start - links[previous, STOP])
    if option != NONE:
        score += weights[BEFORE + turn] * features[option, BEFORE + turn]
    if links[previous, OPTION] != NONE:
        score += weights[AFTER + turn] * features[links[previous, OPTION], AFTER + turn]
    return score


@kernel
def _estimate_futures(options: Options, token: int, words: int, futures: Float64Array) -> None:
    phrases, starts, estimates = options.phrases, options.starts, options.estimates
    for stop in range(1, words + 1):
        for start in range(stop - 1, -1, -1):
            best = -np.inf
            for length in range(1, min(phrases.shape[1], stop - start) + 1):
                phrase = phrases[token + start, length - 1]
                if phrase != NONE:
                    best = max(best, estimates[starts[phrase]] + futures[start + length, stop])
            futures[start, stop] = best


@kernel
def _sow(
    search: Search, options: Options, weights: Float64Array, token: int, words: int, stack: int
) -> int:
    """Queues every kept hypothesis with each span that brings it to this stack."""
    _, limit, arcs, links, values, stacks, heights, futures, seeds, seed_values, keys, items, _ = (
        search
    )
    phrases, starts, _, _, features, _, estimates = options
    size: Any = np.int64(0)
    for length in range(1, min(phrases.shape[1], stack) + 1):
        for rank in range(heights[stack - length]):
            previous = np.int64(stacks[stack - length, rank])
            covered, gap = links[previous, COVERED], 0
            while covered >> gap & 1:
                gap += 1
            # The words that are left are runs. A span lies in the run from `low` up to `high`.
            low = high = gap
            # Leaving the first gap is allowed only while a jump back to it stays within the limit.
            for start in range(gap, max(min(gap + limit, words) - length, gap) + 1):
                if start >= high:
                    low = high = start
                    while high < words and not covered >> high & 1:
                        high += 1
                stop = start + length
                phrase = phrases[token + start, length - 1] if stop <= high else NONE
                if phrase != NONE:
                    future = (
                        values[previous, FUTURE]
                        - futures[low, high]
                        + futures[low, start]
                        + futures[stop, high]
                    )
                    option = starts[phrase]
                    seeds[size, 0], seeds[size, 1] = previous, start
                    seeds[size, 2], seeds[size, 3] = stop, option
                    seed_values[size] = future
                    key = arcs.total[previous] + estimates[option] + future
                    key += _placement(links, features, weights, previous, start, stop, option)
                    key += weights[DISTORTION] * (stop - gap) * (start > gap)
                    size = push(keys, items, size, key, size)
    return int(size)


@kernel
def _recombine(arcs: Arcs, links: Int64Array, slots: Int64Array, new: int) -> None:
    folded = np.uint64(0)
    for field in range(STATES + MODELS):
        folded = folded * np.uint64(0x9E3779B97F4A7C15) + np.uint64(links[new, field])
    key = np.int64(mix(folded))
    slot = find_slot(slots[0], slots.shape[1], key)
    best = slots[1, slot] if slots[0, slot] else NONE
    slots[0, slot], slots[1, slot] = key, add_rival(arcs.rival, arcs.total, best, new, False)


@kernel
def _keep_best(search: Search, distortion: float, stack: int, most: int) -> None:
    """Ranks by score and future estimate, with the jump back to the first gap."""
    _, _, arcs, links, values, stacks, heights, _, _, _, keys, items, slots = search
    size: Any = np.int64(0)
    for slot in range(slots.shape[1]):
        if slots[0, slot]:
            slots[0, slot], own, gap = 0, slots[1, slot], 0
            while links[own, COVERED] >> gap & 1:
                gap += 1
            back = distortion * max(links[own, STOP] - gap, 0)
            size = push(keys, items, size, arcs.total[own] + values[own, FUTURE] + back, own)
    heights[stack] = min(size, most)
    for rank in range(heights[stack]):
        stacks[stack, rank] = items[0]
        size = pop(keys, items, size)


@kernel
def run_search(
    search: Search,
    options: Options,
    languages: Languages,
    weights: Float64Array,
    cache: Cache,
    token: int,
    words: int,
) -> None:
    """Searches the sentence that starts at `token`. Its results are in `search.stacks[words]`."""
    (
        beam,
        _,
        arcs,
        links,
        values,
        stacks,
        heights,
        futures,
        seeds,
        seed_values,
        keys,
        items,
        slots,
    ) = search
    phrases, starts, firsts, lengths, features, scores, estimates = options
    _estimate_futures(options, token, words, futures)
    arcs.previous[0] = links[0, START] = links[0, OPTION] = NONE
    links[0, COVERED] = links[0, STOP] = 0
    for model in range(MODELS):
        links[0, STATES + model] = languages.automata[model].start
    arcs.total[0], values[0, FUTURE] = 0.0, futures[0, words]
    stacks[0, 0], heights[0] = 0, 1
    states, log_probs = np.empty(MODELS, np.int64), np.empty(MODELS)
    new: Any = np.int64(1)
    for stack in range(1, words + 1):
        size = _sow(search, options, weights, token, words, stack)
        for _ in range(SCORED_PER_KEPT * beam):
            if not size:
                break
            seed = items[0]
            previous, start = seeds[seed, 0], seeds[seed, 1]
            stop, option = seeds[seed, 2], seeds[seed, 3]
            arcs.previous[new], links[new, OPTION] = previous, option
            links[new, START], links[new, STOP] = start, stop
            links[new, COVERED] = links[previous, COVERED] | (1 << stop) - (1 << start)
            for model in range(MODELS):
                states[model] = links[previous, STATES + model]
            placement = _placement(links, features, weights, previous, start, stop, option)
            score = arcs.total[previous] + scores[option] + placement
            score += score_tokens(
                languages, cache, firsts[option], lengths[option], stack == words, states, log_probs
            )
            if stack == words:
                score += _placement(links, features, weights, new, words, words + 1, np.int64(NONE))
            for model in range(MODELS):
                links[new, STATES + model] = states[model]
                values[new, LOG_PROBS + model] = log_probs[model]
            arcs.total[new], values[new, FUTURE] = score, seed_values[seed] * (stack < words)
            _recombine(arcs, links, slots, new)
            new += 1
            if option + 1 < starts[phrases[token + start, stop - start - 1] + 1]:
                seeds[seed, 3] = option + 1
                change = estimates[option + 1] - estimates[option] - placement
                change += _placement(links, features, weights, previous, start, stop, option + 1)
                replace_top(keys, items, size, keys[0] + change, seed)
            else:
                size = pop(keys, items, size)
        _keep_best(search, weights[DISTORTION] * (stack < words), stack, beam)
