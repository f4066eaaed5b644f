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
from gramline.kernels import kernel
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
    FRAMES,
    HYPOTHESES,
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
    STEPS,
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
_STAMP, _KEY, _VALUE = range(3)  # The columns of the hash table.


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


class Frame(NamedTuple):
    """What the speech model heard. Probabilities are relative to that of its likeliest label."""

    top: float  # That label's log probability.
    p_blank: float
    tried: int  # How many other labels are worth trying.
    may_close: bool  # Whether a word can start at one of those.


class Scratch(NamedTuple):
    """Working space for one frame."""

    ids: Int64Array  # With `numbers`, the hypotheses that compete for the next beam.
    numbers: Float64Array
    keys: Float64Array  # With `items`, a heap of those.
    items: Int64Array
    table: Int64Array  # A hash table. A row has a stamp, a key and a value.
    stamps: Int64Array  # One number: the newest stamp. A row with any other is free.
    labels: Int64Array  # Those to try.
    label_costs: Float64Array  # How far each one's log probability is below the frame's top.
    label_probs: Float64Array
    asking: Int64Array  # The hypotheses whose open words the model is to score.

    @classmethod
    def allocate(cls, beam_size: int) -> "Scratch":
        size = beam_size * (1 + 2 * MOST_LABELS)
        return cls(
            ids=np.zeros((size, ID_COLUMNS), np.int64),
            numbers=np.zeros((size, NUMBER_COLUMNS)),
            keys=np.empty(size),
            items=np.empty(size, np.int64),
            table=np.zeros((1 << size.bit_length(), 3), np.int64),
            stamps=np.zeros(1, np.int64),
            labels=np.empty(MOST_LABELS, np.int64),
            label_costs=np.empty(MOST_LABELS),
            label_probs=np.empty(MOST_LABELS),
            asking=np.empty(beam_size, np.int64),
        )


# These allocate nothing, so Numba need not count references to arrays, which took much of the time.
_uncounted = partial(kernel, _nrt=False)


@_uncounted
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
    for t in range(len(frames)):
        if beam.counts[STEPS] + pruning.size > len(beam.trail):
            return t, 0
        frame = _read_frame(frames[t], alphabet, pruning.label_width, scratch)
        if frame.tried:
            asked = _score_open_words(beam, frame, alphabet, lexicon, lm, scoring, scratch)
            if asked:
                return t, asked
            # While the beam is full, nothing that is far below its last hypothesis will get in.
            least_share = max(pruning.least_share, _CUTOFF_SLACK * beam.cutoff[0])
            best = _stay(beam, frame, scratch)
            found, best = _extend(
                beam, frame, alphabet, lexicon, scoring, scratch, best, least_share
            )
            _keep_best(beam, scoring, pruning, scratch, found, best, least_share)
            beam.log_scale[0] += frame.top + math.log(best)
        else:  # Most frames are blank, and change no hypothesis's rank.
            for h in range(beam.counts[HYPOTHESES]):
                beam.numbers[h, P_BLANK] += beam.numbers[h, P_LABEL]
                beam.numbers[h, P_LABEL] = 0
            beam.log_scale[0] = beam.log_scale[0] + frame.top + math.log(frame.p_blank)
        beam.counts[FRAMES] += 1
    return len(frames), 0


@_uncounted
def _read_frame(
    log_probs: Float32Array, alphabet: Alphabet, label_width: float, scratch: Scratch
) -> Frame:
    """Puts the likeliest labels in `scratch.labels`: a heap, with the least likely on top."""
    costs, labels = scratch.label_costs, scratch.labels
    top = -np.inf
    for label in range(log_probs.size):
        top = max(top, log_probs[label])
    tried: Any = np.int64(0)  # With a plain 0, Numba would compile the heap once more.
    p_blank, may_close = 0.0, False
    for label in range(log_probs.size):
        cost = top - np.float64(log_probs[label])
        if alphabet.is_silent[label]:
            p_blank += math.exp(-cost)
        elif cost < label_width:
            may_close |= alphabet.space_before[label] or alphabet.is_loose[label]
            if tried < MOST_LABELS:
                tried = push(costs, labels, tried, cost, label)
            elif cost < costs[0]:
                replace_top(costs, labels, tried, cost, label)
    for i in range(tried):
        scratch.label_probs[i] = math.exp(-costs[i])
    return Frame(top, p_blank, tried, may_close)


@_uncounted
def _score_open_words(
    beam: Beam,
    frame: Frame,
    alphabet: Alphabet,
    lexicon: Lexicon,
    lm: Automaton,
    scoring: Scoring,
    scratch: Scratch,
) -> int:
    """Fills the CLOSED columns of words that this frame may close, or says how many to ask for."""
    ids, numbers, asked = beam.ids, beam.numbers, 0
    for h in range(beam.counts[HYPOTHESES]):
        last, node = ids[h, LABEL], ids[h, NODE]
        may_close = frame.may_close or alphabet.space_after[last] or alphabet.is_loose[last]
        if may_close and node != ROOT and math.isnan(numbers[h, CLOSED]):
            if scoring.has_automaton:
                word: Any = np.int64(UNK if node == NONE else max(lexicon.word[node], UNK))
                log10_prob, state = advance(lm, ids[h, STATE], word)
                numbers[h, CLOSED] = max(log10_prob, LEAST_LOG10_PROB)
                ids[h, CLOSED_STATE] = ids[h, CLOSED_CONTEXT] = state
            else:
                scratch.asking[asked] = h
                asked += 1
    return asked


@_uncounted
def _stay(beam: Beam, frame: Frame, scratch: Scratch) -> float:
    """Each hypothesis competes as it is, by a blank or by repeating its last label.

    Gives the highest probability among them.
    """
    ids, numbers, best = scratch.ids, scratch.numbers, 0.0
    scratch.stamps[0] += 1
    for h in range(beam.counts[HYPOTHESES]):
        _copy(beam.ids, beam.numbers, h, ids, numbers, h)
        last, p_repeat = ids[h, LABEL], 0.0
        for i in range(frame.tried):
            if scratch.labels[i] == last:
                p_repeat = scratch.label_probs[i]
        numbers[h, P_BLANK] = (numbers[h, P_BLANK] + numbers[h, P_LABEL]) * frame.p_blank
        numbers[h, P_LABEL] *= p_repeat
        if numbers[h, P_LABEL] > numbers[h, P_BLANK]:
            ids[h, LAST_FRAME] = beam.counts[FRAMES]
        best = max(best, numbers[h, P_BLANK] + numbers[h, P_LABEL])
        slot = _slot_of(_hashed(ids[h, TEXT], last), scratch.table, scratch.stamps[0])
        scratch.table[slot, _VALUE] = h
    return best


@_uncounted
def _extend(
    beam: Beam,
    frame: Frame,
    alphabet: Alphabet,
    lexicon: Lexicon,
    scoring: Scoring,
    scratch: Scratch,
    best: float,
    least_share: float,
) -> tuple[int, float]:
    """Each hypothesis takes each label, which goes on with its open word or else closes that first.

    Gives how many hypotheses now compete, and the highest probability among them.
    """
    old_ids, old_numbers = beam.ids, beam.numbers
    ids, numbers, table = scratch.ids, scratch.numbers, scratch.table
    found = beam.counts[HYPOTHESES]
    for h in range(beam.counts[HYPOTHESES]):
        last = old_ids[h, LABEL]
        for i in range(frame.tried):
            label = scratch.labels[i]
            p_before = old_numbers[h, P_BLANK] + old_numbers[h, P_LABEL] * (label != last)
            p_heard = p_before * scratch.label_probs[i]
            must_part = alphabet.space_after[last] or alphabet.space_before[label]
            may_part = must_part or alphabet.is_loose[last] or alphabet.is_loose[label]
            # `parts` is 1 if a word starts at the label. Where it is open to doubt, both are tried.
            for parts in range(int(must_part), int(may_part) + 1):
                text, node, byte = old_ids[h, TEXT], old_ids[h, NODE], old_ids[h, BYTE]
                spelt, change = old_numbers[h, SPELLING], -old_numbers[h, ESTIMATE]
                closes = parts == 1 and node != ROOT
                if closes:
                    spelt += scoring.spelling[byte, EDGE]
                    change += _word_score(lexicon, scoring, node, old_numbers[h, CLOSED], spelt)
                    text, node, byte, spelt = _hashed(text, EDGE), ROOT, EDGE, 0.0
                elif p_heard * scoring.most_gain <= best * least_share:
                    continue
                for at in range(alphabet.offsets[label], alphabet.offsets[label + 1]):
                    previous_byte, byte = byte, np.int64(alphabet.data[at])
                    if node != NONE:
                        node = child_of(lexicon, node, byte)
                    spelt += scoring.spelling[previous_byte, byte]
                    text = _hashed(text, byte)
                if may_part and not parts and node == NONE:
                    continue  # Only a known word runs on where it could have ended.
                estimate = _open_word_score(lexicon, scoring, node, spelt)
                change = min(max(change + estimate, -_MOST_CHANGE), _MOST_CHANGE)
                p_label = p_heard * math.exp(change)
                if p_label <= best * least_share:
                    continue

                slot = _slot_of(_hashed(text, label), table, scratch.stamps[0])
                if table[slot, _VALUE] == NONE:
                    new = table[slot, _VALUE] = found
                    found += 1
                    ids[new, TEXT], ids[new, LABEL] = text, label
                    ids[new, NODE], ids[new, BYTE] = node, byte
                    ids[new, STATE] = old_ids[h, CLOSED_STATE if closes else STATE]
                    ids[new, CONTEXT] = old_ids[h, CLOSED_CONTEXT if closes else CONTEXT]
                    numbers[new, P_BLANK] = numbers[new, P_LABEL] = 0
                    numbers[new, BONUS] = old_numbers[h, BONUS] + change
                    numbers[new, ESTIMATE], numbers[new, SPELLING] = estimate, spelt
                    numbers[new, CLOSED] = np.nan
                new = table[slot, _VALUE]
                if p_label > numbers[new, P_BLANK] + numbers[new, P_LABEL]:
                    # Times follow the likeliest alignment.
                    ids[new, STEP], ids[new, IS_NEW] = old_ids[h, STEP], 1
                    ids[new, LAST_FRAME] = old_ids[h, LAST_FRAME]
                    ids[new, WORD_STEP] = old_ids[h, STEP if parts else WORD_STEP]
                numbers[new, P_LABEL] += p_label
                best = max(best, numbers[new, P_BLANK] + numbers[new, P_LABEL])
    return found, best


@_uncounted
def _word_score(
    lexicon: Lexicon, scoring: Scoring, node: Any, log10_prob: float, spelt: float
) -> float:
    """The score of a closed word, from its log10 probabilities under the model and spelt out."""
    word = NONE if node == NONE else lexicon.word[node]
    if word == EOS:
        return scoring.end_scale * log10_prob
    score = scoring.scale * log10_prob + scoring.word_bonus
    if word != NONE and lexicon.hot_share[node] == 1:
        score += scoring.hot_word_bonus
        if word == UNK:
            score += scoring.scale * scoring.rare_word
    elif word == NONE and not scoring.reads_text:
        score += scoring.unknown_bonus + scoring.scale * spelt
    return score


@_uncounted
def _open_word_score(lexicon: Lexicon, scoring: Scoring, node: Any, spelt: float) -> float:
    """That of the likeliest word that it may become, known or not."""
    if node == ROOT:
        return 0.0
    score = scoring.unknown_estimate + scoring.scale * spelt
    if node != NONE:
        score = max(score, scoring.scale * lexicon.best[node])
        score += scoring.hot_word_bonus * lexicon.hot_share[node]
    return score


@_uncounted
def _keep_best(
    beam: Beam,
    scoring: Scoring,
    pruning: Pruning,
    scratch: Scratch,
    found: int,
    best: float,
    least_share: float,
) -> None:
    """The best of the `found` become the beam, with probabilities relative to `best`."""
    ids, numbers, table = scratch.ids, scratch.numbers, scratch.table
    waiting: Any = np.int64(0)
    for h in range(found):
        share = (numbers[h, P_BLANK] + numbers[h, P_LABEL]) / best
        if share > least_share:
            waiting = push(scratch.keys, scratch.items, waiting, share, h)
    size = 0
    scratch.stamps[0] += 1
    while waiting and size < pruning.size:
        h = scratch.items[0]
        waiting = pop(scratch.keys, scratch.items, waiting)
        open_word = ids[h, TEXT] if scoring.reads_text and ids[h, NODE] == NONE else ids[h, NODE]
        future = _hashed(_hashed(_hashed(0, ids[h, CONTEXT]), open_word), ids[h, LABEL])
        slot = _slot_of(future, table, scratch.stamps[0])
        table[slot, _VALUE] += 1  # From NONE, so it counts the better ones with this future.
        if table[slot, _VALUE] < pruning.rivals:
            if ids[h, IS_NEW]:
                _add_step(beam, ids, h)
            numbers[h, P_BLANK] /= best
            numbers[h, P_LABEL] /= best
            _copy(ids, numbers, h, beam.ids, beam.numbers, size)
            size += 1
    beam.counts[HYPOTHESES] = size
    beam.cutoff[0] = scratch.keys[0] if waiting else _CUTOFF_SLACK * beam.cutoff[0]


@_uncounted
def _add_step(beam: Beam, ids: Int64Array, h: Any) -> None:
    """Writes a hypothesis's new label in the trail."""
    trail, step, frame = beam.trail, beam.counts[STEPS], beam.counts[FRAMES]
    trail[step, PREVIOUS], trail[step, STEP_LABEL] = ids[h, STEP], ids[h, LABEL]
    trail[step, FIRST_FRAME], trail[step, PREVIOUS_LAST_FRAME] = frame, ids[h, LAST_FRAME]
    ids[h, STEP], ids[h, LAST_FRAME], ids[h, IS_NEW] = step, frame, 0
    beam.counts[STEPS] += 1


@_uncounted
def _copy(
    ids: Int64Array,
    numbers: Float64Array,
    row: Any,
    to_ids: Int64Array,
    to_numbers: Float64Array,
    to_row: Any,
) -> None:
    for column in range(ID_COLUMNS):
        to_ids[to_row, column] = ids[row, column]
    for column in range(NUMBER_COLUMNS):
        to_numbers[to_row, column] = numbers[row, column]


@kernel
def _hashed(seed: Any, value: Any) -> Any:
    """Stays positive, and takes values from -1."""
    return np.int64(mix(np.uint64(seed) * np.uint64(3) + np.uint64(value + 1)) >> np.uint64(1))


@_uncounted
def _slot_of(key: Any, table: Int64Array, stamp: Any) -> Any:
    """The key's row of the table. A new row has the value NONE."""
    slot = key & (len(table) - 1)
    while table[slot, _STAMP] == stamp and table[slot, _KEY] != key:
        slot = (slot + 1) & (len(table) - 1)
    if table[slot, _STAMP] != stamp:
        table[slot, _STAMP], table[slot, _KEY], table[slot, _VALUE] = stamp, key, NONE
    return slot
