"""Beam search over one sentence, with a stack for each number of words translated (Koehn 2004).

A stack is filled best first, by an estimate that needs no language model in context (as in cube
pruning), so only a fixed number of hypotheses are ever scored in full.
"""

from typing import Any, NamedTuple

import numpy as np

from gramline.core.arrays import Float64Array, Int32Array, Int64Array
from gramline.kernels import inline, kernel
from gramline.kernels.hashing import mix
from gramline.models.common.search.heap import pop, push, replace_top
from gramline.models.common.search.paths import NONE, Arcs, add_rival
from gramline.models.translator.features import AFTER, BEFORE, DISTORTION, JUMP, MONOTONE, SWAP
from gramline.models.translator.keys import find_slot
from gramline.models.translator.language import MODELS, LanguageModels, ScoreCache, score_tokens
from gramline.models.translator.options import Options

LONGEST_SENTENCE = 62  # The words covered are the bits of one integer.
SCORED_PER_KEPT = 4

# The columns of `fields` and of `values`. A hypothesis is an arc, whose last phrase translates the
# words from START to STOP. Those whose fields all agree have the same future, and are recombined.
COVERED, START, STOP, OPTION, STATES = range(5)
FUTURE, LOG_PROBS = range(2)


class Search(NamedTuple):
    """The limits of a search, and its working arrays."""

    beam: int
    distortion_limit: int
    arcs: Arcs
    fields: Int64Array  # [hypothesis, field]
    values: Float64Array  # [hypothesis, value]
    stacks: Int32Array  # [words covered, rank]: the hypotheses kept.
    stack_sizes: Int64Array
    futures: Float64Array  # [start, stop]: the best estimate for those words out of context.
    candidates: Int64Array  # Rows of a hypothesis, a span's start and stop, and its next option.
    candidate_futures: Float64Array  # The estimate for the words that each candidate leaves.
    keys: Float64Array  # With `items`, a heap.
    items: Int64Array
    slots: Int64Array  # A hash table of the stack's states: their keys, and their best arcs.

    @classmethod
    def empty(cls, words: int, longest_phrase: int, beam: int, distortion_limit: int) -> "Search":
        scored = SCORED_PER_KEPT * beam
        candidates = beam * longest_phrase * min(distortion_limit + 1, words) + scored
        return cls(
            beam,
            distortion_limit,
            arcs=Arcs.allocate(words * scored + 1),
            fields=np.empty((words * scored + 1, STATES + MODELS), np.int64),
            values=np.empty((words * scored + 1, LOG_PROBS + MODELS)),
            stacks=np.empty((words + 1, beam), np.int32),
            stack_sizes=np.empty(words + 1, np.int64),
            futures=np.zeros((words + 1, words + 1)),
            candidates=np.empty((candidates, 4), np.int64),
            candidate_futures=np.empty(candidates),
            keys=np.empty(candidates),
            items=np.empty(candidates, np.int64),
            slots=np.zeros((2, 2 << scored.bit_length()), np.int64),
        )


@kernel
def orientation_of(previous_start: Any, previous_stop: Any, start: Any, stop: Any) -> int:
    return MONOTONE if start == previous_stop else SWAP if stop == previous_start else JUMP


@kernel
def _reordering(
    fields: Any, features: Any, weights: Any, previous: Any, start: Any, stop: Any, option: Any
) -> Any:
    """The weighted distortion and orientations of an option. NONE is the sentence's end."""
    orientation = orientation_of(fields[previous, START], fields[previous, STOP], start, stop)
    score = weights[DISTORTION] * abs(start - fields[previous, STOP])
    if option != NONE:
        score += weights[BEFORE + orientation] * features[option, BEFORE + orientation]
    if fields[previous, OPTION] != NONE:
        after = AFTER + orientation
        score += weights[after] * features[fields[previous, OPTION], after]
    return score


@inline
def _first_gap(covered: Any) -> int:
    word = 0
    while covered >> word & 1:
        word += 1
    return word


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
def _queue_candidates(
    search: Search, options: Options, weights: Float64Array, token: int, words: int, stack: int
) -> int:
    """Queues every kept hypothesis with each span that brings it to this stack."""
    arcs, fields, values, futures = search.arcs, search.fields, search.values, search.futures
    stacks, stack_sizes, limit = search.stacks, search.stack_sizes, search.distortion_limit
    candidates, candidate_futures = search.candidates, search.candidate_futures
    keys, items = search.keys, search.items
    phrases, starts, _, _, features, _, estimates = options
    size: Any = np.int64(0)
    for length in range(1, min(phrases.shape[1], stack) + 1):
        for rank in range(stack_sizes[stack - length]):
            previous = np.int64(stacks[stack - length, rank])
            covered = fields[previous, COVERED]
            gap = _first_gap(covered)
            # The span lies in the stretch of untranslated words from `low` up to `high`.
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
                    future = values[previous, FUTURE] - futures[low, high]
                    future = future + futures[low, start] + futures[stop, high]
                    option = starts[phrase]
                    candidates[size, 0], candidates[size, 1] = previous, start
                    candidates[size, 2], candidates[size, 3] = stop, option
                    candidate_futures[size] = future
                    key = arcs.total[previous] + estimates[option] + future
                    key += _reordering(fields, features, weights, previous, start, stop, option)
                    key += weights[DISTORTION] * (stop - gap) * (start > gap)
                    size = push(keys, items, size, key, size)
    return int(size)


@kernel
def _recombine(arcs: Arcs, fields: Int64Array, slots: Int64Array, new: int) -> None:
    combined = np.uint64(0)
    for field in range(STATES + MODELS):
        combined = combined * np.uint64(0x9E3779B97F4A7C15) + np.uint64(fields[new, field])
    key = np.int64(mix(combined))
    slot = find_slot(slots[0], slots.shape[1], key)
    best = slots[1, slot] if slots[0, slot] else NONE
    slots[0, slot], slots[1, slot] = key, add_rival(arcs.rival, arcs.total, best, new, False)


@kernel
def _keep_best(search: Search, distortion: float, stack: int, most: int) -> None:
    """Empties `slots` into the stack. A rank counts the future, and the jump back to the gap."""
    arcs, fields, values, slots = search.arcs, search.fields, search.values, search.slots
    stacks, stack_sizes, keys, items = search.stacks, search.stack_sizes, search.keys, search.items
    size: Any = np.int64(0)
    for slot in range(slots.shape[1]):
        if slots[0, slot]:
            slots[0, slot], best = 0, slots[1, slot]
            back = distortion * max(fields[best, STOP] - _first_gap(fields[best, COVERED]), 0)
            size = push(keys, items, size, arcs.total[best] + values[best, FUTURE] + back, best)
    stack_sizes[stack] = min(size, most)
    for rank in range(stack_sizes[stack]):
        stacks[stack, rank] = items[0]
        size = pop(keys, items, size)


@kernel
def search_sentence(
    search: Search,
    options: Options,
    models: LanguageModels,
    weights: Float64Array,
    cache: ScoreCache,
    token: int,
    words: int,
) -> None:
    """Searches the sentence that starts at `token`. Its results are in `search.stacks[words]`."""
    arcs, fields, values, futures = search.arcs, search.fields, search.values, search.futures
    stacks, stack_sizes, beam = search.stacks, search.stack_sizes, search.beam
    candidates, candidate_futures = search.candidates, search.candidate_futures
    keys, items, slots = search.keys, search.items, search.slots
    phrases, starts, firsts, lengths, features, scores, estimates = options
    _estimate_futures(options, token, words, futures)
    arcs.previous[0] = fields[0, START] = fields[0, OPTION] = NONE
    fields[0, COVERED] = fields[0, STOP] = 0
    for model in range(MODELS):
        fields[0, STATES + model] = models.automata[model].start
    arcs.total[0], values[0, FUTURE] = 0.0, futures[0, words]
    stacks[0, 0], stack_sizes[0] = 0, 1
    states, log_probs = np.empty(MODELS, np.int64), np.empty(MODELS)
    new: Any = np.int64(1)
    no_option = np.int64(NONE)
    for stack in range(1, words + 1):
        size = _queue_candidates(search, options, weights, token, words, stack)
        for _ in range(SCORED_PER_KEPT * beam):
            if not size:
                break
            candidate = items[0]
            previous, start = candidates[candidate, 0], candidates[candidate, 1]
            stop, option = candidates[candidate, 2], candidates[candidate, 3]
            arcs.previous[new], fields[new, OPTION] = previous, option
            fields[new, START], fields[new, STOP] = start, stop
            fields[new, COVERED] = fields[previous, COVERED] | ((1 << stop) - (1 << start))
            for model in range(MODELS):
                states[model] = fields[previous, STATES + model]
            reordering = _reordering(fields, features, weights, previous, start, stop, option)
            score = arcs.total[previous] + scores[option] + reordering
            first, length = firsts[option], lengths[option]
            score += score_tokens(models, cache, first, length, stack == words, states, log_probs)
            if stack == words:
                score += _reordering(fields, features, weights, new, words, words + 1, no_option)
            for model in range(MODELS):
                fields[new, STATES + model] = states[model]
                values[new, LOG_PROBS + model] = log_probs[model]
            arcs.total[new] = score
            values[new, FUTURE] = candidate_futures[candidate] * (stack < words)
            _recombine(arcs, fields, slots, new)
            new += 1
            if option + 1 < starts[phrases[token + start, stop - start - 1] + 1]:
                candidates[candidate, 3] = option + 1
                change = estimates[option + 1] - estimates[option] - reordering
                change += _reordering(fields, features, weights, previous, start, stop, option + 1)
                replace_top(keys, items, size, keys[0] + change, candidate)
            else:
                size = pop(keys, items, size)
        _keep_best(search, weights[DISTORTION] * (stack < words), stack, beam)
