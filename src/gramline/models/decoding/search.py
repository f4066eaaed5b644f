"""CTC prefix beam search (Hannun et al. 2014), which can stop and go on at any frame.

A hypothesis is a text, with the summed probability of all its alignments so far. A word is scored
by the language model when it is closed. Until then it is *open*, and has the score of the likeliest
word that it may become. Of hypotheses that differ only in words that the model no longer sees, just
the best few are kept.

A model with an automaton scores words here. For any other, the search stops to ask.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gramline.core.arrays import Float32Array, Float64Array, Int64Array
from gramline.kernels import inline, kernel
from gramline.kernels.hashing import mix
from gramline.models.common.search.heap import pop, push, replace_top
from gramline.models.common.search.paths import NONE
from gramline.models.common.spelling import EDGE
from gramline.models.decoding.beam import (
    BONUS,
    BYTE,
    CLOSED,
    CLOSED_CONTEXT,
    CLOSED_STATE,
    CONTEXT,
    ESTIMATE,
    FIRST_FRAME,
    ID_COLUMNS,
    IS_NEW,
    LABEL,
    LAST_FRAME,
    NODE,
    NUMBER_COLUMNS,
    P_BLANK,
    P_LABEL,
    PREVIOUS,
    PREVIOUS_LAST_FRAME,
    SPELLING,
    STATE,
    STEP,
    STEP_LABEL,
    TEXT,
    WORD_STEP,
    Beam,
)
from gramline.models.decoding.labels import Alphabet
from gramline.models.decoding.lexicon import ROOT, Lexicon, child_of
from gramline.models.ngram.automaton import Automaton, advance
from gramline.models.text.sentences import EOS, UNK

MOST_LABELS = 24  # That are tried at one frame.
LEAST_LOG10_PROB = -99.0
_CUTOFF_SLACK = 0.5  # Of the share that it lately took to get into the beam. Less is not tried.
_MOST_CHANGE = 200.0  # Of a score in one step, so that a probability stays within range.


class Scoring(NamedTuple):
    """Scores are natural logarithms. What the language model gives is log10."""

    scale: float  # From the one to the other, times the model's weight.
    end_scale: float  # The same for </s>, or 0 if the model does not predict it.
    word_bonus: float
    hot_word_bonus: float
    unknown_estimate: float  # The score of an open, unknown word, but for its spelling.
    unknown_bonus: float  # What to add to the model's score for <unk>, but for the spelling.
    rare_word: float  # The log10 of how much likelier than <unk> a hot word that it lacks is.
    most_gain: float  # The most that a longer open word multiplies a probability by.
    spelling: Float32Array  # The log10 probability of a byte after another.
    has_automaton: bool
    reads_text: bool  # The model's tokens are not words, so it scores any word from its text.


class Pruning(NamedTuple):
    size: int
    least_share: float  # Of the best hypothesis's probability.
    label_width: float
    rivals: int  # The most hypotheses to keep that have the same future.


class Scratch(NamedTuple):
    """Working space for one frame."""

    ids: Int64Array  # With `numbers`, the hypotheses that compete for the next beam.
    numbers: Float64Array
    keys: Float64Array  # With `items`, a heap of those.
    items: Int64Array
    table: Int64Array  # A hash table. A row has a stamp, a key and a value.
    stamps: Int64Array  # One number: the newest stamp. A row with any other is free.
    label_keys: Float64Array  # With `labels`, a heap of the labels to try.
    labels: Int64Array
    prob_of: Float64Array  # For each label, its probability if it is tried, or else 0.
    asking: Int64Array

    @classmethod
    def allocate(cls, beam_size: int, labels: int) -> "Scratch":
        size = beam_size * (1 + 2 * MOST_LABELS)
        return cls(
            ids=np.zeros((size, ID_COLUMNS), np.int64),
            numbers=np.zeros((size, NUMBER_COLUMNS)),
            keys=np.empty(size),
            items=np.empty(size, np.int64),
            table=np.zeros((1 << size.bit_length(), 3), np.int64),
            stamps=np.zeros(1, np.int64),
            label_keys=np.empty(MOST_LABELS),
            labels=np.empty(MOST_LABELS, np.int64),
            prob_of=np.zeros(labels),
            asking=np.empty(beam_size, np.int64),
        )


@inline
def _hashed(seed: Any, value: Any) -> Any:
    """Stays positive, and takes values from -1."""
    return np.int64(mix(np.uint64(seed) * np.uint64(3) + np.uint64(value + 1)) >> np.uint64(1))


@inline
def _slot_of(key: Any, table: Int64Array, stamp: Any) -> Any:
    """The key's row of the table. A new row has the value NONE."""
    slot = key & (len(table) - 1)
    while table[slot, 0] == stamp and table[slot, 1] != key:
        slot = (slot + 1) & (len(table) - 1)
    if table[slot, 0] != stamp:
        table[slot, 0], table[slot, 1], table[slot, 2] = stamp, key, NONE
    return slot


# It allocates nothing, so Numba need not count references to arrays, which took much of the time.
@partial(kernel, _nrt=False)
def search(
    beam: Beam,
    frames: Float32Array,
    alphabet: Alphabet,
    lexicon: Lexicon,
    lm: Automaton,
    scoring: Scoring,
    pruning: Pruning,
    scratch: Scratch,
) -> tuple[int, int]:
    """Takes frames of log probabilities, and gives how many it took and how many words it asks.

    It stops early if the trail is full, or to ask for the CLOSED columns of the hypotheses that it
    lists in `scratch.asking`.
    """
    kept_ids, kept_numbers, trail, counts, log_scale, cutoff = beam
    data, offsets, is_silent, space_before, space_after, is_loose = alphabet
    first_child, next_sibling, last_byte, words, best_words, hot_shares = lexicon
    spelling, scale = scoring.spelling, scoring.scale
    ids, numbers, keys, items, table, stamps, label_keys, labels, prob_of, asking = scratch

    for t in range(len(frames)):
        size, steps, frame = counts[0], counts[1], counts[2]
        if steps + pruning.size > len(trail):
            return t, 0

        # The labels to try: a heap of the likeliest, with the least likely on top.
        top = -np.inf
        for label in range(frames.shape[1]):
            top = max(top, frames[t, label])
        tried: Any = np.int64(0)  # With a plain 0, Numba would compile the heap once more.
        p_blank, may_close = 0.0, False
        for label in range(frames.shape[1]):
            cost = top - np.float64(frames[t, label])
            if is_silent[label]:
                p_blank += math.exp(-cost)
            elif cost < pruning.label_width:
                may_close |= space_before[label] or is_loose[label]
                if tried < MOST_LABELS:
                    tried = push(label_keys, labels, tried, cost, label)
                elif cost < label_keys[0]:
                    replace_top(label_keys, labels, tried, cost, label)
        if not tried:  # Most frames are blank, and change no hypothesis's rank.
            for h in range(size):
                kept_numbers[h, P_BLANK] += kept_numbers[h, P_LABEL]
                kept_numbers[h, P_LABEL] = 0
            counts[2], log_scale[0] = frame + 1, log_scale[0] + top + math.log(p_blank)
            continue

        # The language model scores the open words that this frame may close.
        asked = 0
        for h in range(size):
            last, node = kept_ids[h, LABEL], kept_ids[h, NODE]
            closes = may_close or space_after[last] or is_loose[last]
            if closes and node != ROOT and math.isnan(kept_numbers[h, CLOSED]):
                if scoring.has_automaton:
                    word: Any = np.int64(UNK if node == NONE else max(words[node], UNK))
                    log10_prob, state = advance(lm, kept_ids[h, STATE], word)
                    kept_numbers[h, CLOSED] = max(log10_prob, LEAST_LOG10_PROB)
                    kept_ids[h, CLOSED_STATE] = kept_ids[h, CLOSED_CONTEXT] = state
                else:
                    asking[asked], asked = h, asked + 1
        if asked:
            return t, asked

        for i in range(tried):
            prob_of[labels[i]] = math.exp(-label_keys[i])

        # Each hypothesis stays as it is, by a blank or by repeating its last label.
        best, stamps[0] = 0.0, stamps[0] + 1
        for h in range(size):
            last = kept_ids[h, LABEL]
            for column in range(ID_COLUMNS):
                ids[h, column] = kept_ids[h, column]
            for column in range(NUMBER_COLUMNS):
                numbers[h, column] = kept_numbers[h, column]
            numbers[h, P_BLANK] = (numbers[h, P_BLANK] + numbers[h, P_LABEL]) * p_blank
            numbers[h, P_LABEL] *= prob_of[last]
            if numbers[h, P_LABEL] > numbers[h, P_BLANK]:
                ids[h, LAST_FRAME] = frame
            best = max(best, numbers[h, P_BLANK] + numbers[h, P_LABEL])
            table[_slot_of(_hashed(ids[h, TEXT], last), table, stamps[0]), 2] = h

        # Or it takes a label, which goes on with its open word or else closes that first.
        # While the beam is full, nothing that is far below its last hypothesis will get in.
        found, least_share = size, max(pruning.least_share, _CUTOFF_SLACK * cutoff[0])
        for h in range(size):
            last = kept_ids[h, LABEL]
            for i in range(tried):
                label = labels[i]
                p_before = kept_numbers[h, P_BLANK] + kept_numbers[h, P_LABEL] * (label != last)
                p_heard = p_before * prob_of[label]
                is_spaced = space_after[last] or space_before[label]
                is_optional = not is_spaced and (is_loose[last] or is_loose[label])
                for closing in range(1 if is_spaced else 0, 2 if is_spaced or is_optional else 1):
                    text, node, byte = kept_ids[h, TEXT], kept_ids[h, NODE], kept_ids[h, BYTE]
                    spelt, change = kept_numbers[h, SPELLING], -kept_numbers[h, ESTIMATE]
                    closes = closing == 1 and node != ROOT
                    if not closes and p_heard * scoring.most_gain <= best * least_share:
                        continue
                    if closes:
                        word = NONE if node == NONE else words[node]
                        if word == EOS:
                            change += scoring.end_scale * kept_numbers[h, CLOSED]
                        else:
                            change += scale * kept_numbers[h, CLOSED] + scoring.word_bonus
                        if word != NONE and hot_shares[node] == 1:
                            change += scoring.hot_word_bonus + scale * scoring.rare_word * (
                                word == UNK
                            )
                        elif word == NONE and not scoring.reads_text:
                            change += scoring.unknown_bonus + scale * (spelt + spelling[byte, EDGE])
                        text, node, byte, spelt = _hashed(text, EDGE), ROOT, EDGE, 0.0
                    for at in range(offsets[label], offsets[label + 1]):
                        if node != NONE:
                            node = child_of(first_child, next_sibling, last_byte, node, data[at])
                        spelt += spelling[byte, data[at]]
                        byte = np.int64(data[at])
                        text = _hashed(text, byte)
                    if is_optional and not closing and node == NONE:
                        continue
                    estimate = 0.0 if node == ROOT else scoring.unknown_estimate + scale * spelt
                    if node > ROOT:
                        estimate = max(estimate, scale * best_words[node])
                        estimate += scoring.hot_word_bonus * hot_shares[node]
                    change = min(max(change + estimate, -_MOST_CHANGE), _MOST_CHANGE)
                    p_label = p_heard * math.exp(change)
                    if p_label <= best * least_share:
                        continue

                    slot = _slot_of(_hashed(text, label), table, stamps[0])
                    if table[slot, 2] == NONE:
                        table[slot, 2], new, found = found, found, found + 1
                        ids[new, TEXT], ids[new, LABEL] = text, label
                        ids[new, NODE], ids[new, BYTE] = node, byte
                        ids[new, STATE] = kept_ids[h, CLOSED_STATE if closes else STATE]
                        ids[new, CONTEXT] = kept_ids[h, CLOSED_CONTEXT if closes else CONTEXT]
                        numbers[new, P_BLANK] = numbers[new, P_LABEL] = 0
                        numbers[new, BONUS] = kept_numbers[h, BONUS] + change
                        numbers[new, ESTIMATE], numbers[new, SPELLING] = estimate, spelt
                        numbers[new, CLOSED] = np.nan
                    new = table[slot, 2]
                    if p_label > numbers[new, P_BLANK] + numbers[new, P_LABEL]:
                        # Times follow the likeliest alignment.
                        ids[new, STEP], ids[new, IS_NEW] = kept_ids[h, STEP], 1
                        ids[new, LAST_FRAME] = kept_ids[h, LAST_FRAME]
                        ids[new, WORD_STEP] = kept_ids[h, STEP if closing else WORD_STEP]
                    numbers[new, P_LABEL] += p_label
                    best = max(best, numbers[new, P_BLANK] + numbers[new, P_LABEL])

        # The best become the beam.
        waiting: Any = np.int64(0)
        size, stamps[0] = 0, stamps[0] + 1
        for h in range(found):
            share = (numbers[h, P_BLANK] + numbers[h, P_LABEL]) / best
            if share > least_share:
                waiting = push(keys, items, waiting, share, h)
        while waiting and size < pruning.size:
            h = items[0]
            waiting = pop(keys, items, waiting)
            open_word = (
                ids[h, TEXT] if scoring.reads_text and ids[h, NODE] == NONE else ids[h, NODE]
            )
            future = _hashed(_hashed(_hashed(0, ids[h, CONTEXT]), open_word), ids[h, LABEL])
            slot = _slot_of(future, table, stamps[0])
            table[slot, 2] += 1
            if table[slot, 2] < pruning.rivals:
                if ids[h, IS_NEW]:
                    trail[steps, PREVIOUS], trail[steps, STEP_LABEL] = ids[h, STEP], ids[h, LABEL]
                    trail[steps, FIRST_FRAME] = frame
                    trail[steps, PREVIOUS_LAST_FRAME] = ids[h, LAST_FRAME]
                    ids[h, STEP], ids[h, LAST_FRAME], ids[h, IS_NEW] = steps, frame, 0
                    steps += 1
                numbers[h, P_BLANK] /= best
                numbers[h, P_LABEL] /= best
                for column in range(ID_COLUMNS):
                    kept_ids[size, column] = ids[h, column]
                for column in range(NUMBER_COLUMNS):
                    kept_numbers[size, column] = numbers[h, column]
                size += 1
        counts[0], counts[1], counts[2] = size, steps, frame + 1
        log_scale[0] += top + math.log(best)
        cutoff[0] = keys[0] if waiting else _CUTOFF_SLACK * cutoff[0]
        for i in range(tried):
            prob_of[labels[i]] = 0
    return len(frames), 0
