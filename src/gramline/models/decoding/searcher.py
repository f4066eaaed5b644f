"""Runs the search over many utterances, and answers its questions for the language model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from gramline.core.arrays import (
    BoolArray,
    Float32Array,
    Float64Array,
    Int32Array,
    Int64Array,
    frozen,
    lists_from,
    offsets_of,
)
from gramline.kernels import specialized
from gramline.models.common.search.paths import NONE
from gramline.models.common.spelling import EDGE
from gramline.models.decoding.beam import (
    BONUS,
    BYTE,
    CLOSED,
    CLOSED_CONTEXT,
    CLOSED_STATE,
    CONTEXT,
    HYPOTHESES,
    ID_COLUMNS,
    LABEL,
    NODE,
    NUMBER_COLUMNS,
    P_BLANK,
    P_LABEL,
    STATE,
    STEP,
    STEP_LABEL,
    WORD_STEP,
    Beam,
    follow,
)
from gramline.models.decoding.histories import Histories
from gramline.models.decoding.labels import Labels
from gramline.models.decoding.lexicon import ROOT
from gramline.models.decoding.options import DecodeOptions
from gramline.models.decoding.prior import Prior
from gramline.models.decoding.search import LEAST_LOG10_PROB, Pruning, Scratch, search
from gramline.models.text.sentences import EOS, UNK

_FIRST_STEPS = 2048  # The size of a new trail.


class Hypotheses(NamedTuple):
    """The finished hypotheses of some utterances, each utterance's best first."""

    rows: Int64Array  # Utterance u has the hypotheses from rows[u] up to rows[u + 1].
    scores: Float64Array
    acoustic_scores: Float64Array
    offsets: Int64Array  # Hypothesis h has the steps from offsets[h] up to offsets[h + 1].
    steps: Int32Array  # Rows of the trail.


@dataclass
class Utterance:
    """A search in progress."""

    beam: Beam

    def copy(self) -> "Utterance":
        """The copy adds its steps to the same trail, so it is good only until this one goes on."""
        trail = self.beam.trail
        return Utterance(Beam._make(x if x is trail else x.copy() for x in self.beam))


class Searcher:
    """Serves one thread. Its utterances share the states of a model that has no automaton."""

    def __init__(self, prior: Prior, labels: Labels, options: DecodeOptions) -> None:
        self._prior, self._labels, self._wanted = prior, labels, max(options.nbest, 1)
        self._histories = None if prior.has_automaton else Histories(prior.model)
        self._pruning = Pruning(
            size=max(options.beam_size, options.nbest),
            least_share=float(np.exp(-options.beam_width)),
            label_width=float(options.label_width),
            rivals=self._wanted,
        )
        self._tables = prior.alphabet, prior.lexicon, prior.automaton, prior.scoring(options)
        self._scratch = Scratch.allocate(self._pruning.size)
        # Two more frames end an utterance. One spells the end as a word, and the other closes it.
        ending = np.full((2, labels.end + 1), -np.inf, np.float32)
        ending[0, labels.end] = ending[1, labels.space] = 0
        self._ending = frozen(ending)
        example = self.begin().beam, self._ending, *self._tables, self._pruning, self._scratch
        self._search = specialized(search, *example)

    def begin(self) -> Utterance:
        ids = np.zeros((self._pruning.size, ID_COLUMNS), np.int64)
        numbers = np.zeros((self._pruning.size, NUMBER_COLUMNS))
        start = self._histories.start if self._histories else self._prior.automaton.start
        ids[0, STATE] = ids[0, CONTEXT] = start
        ids[0, LABEL], ids[0, NODE], ids[0, BYTE] = self._labels.space, ROOT, EDGE
        ids[0, STEP] = ids[0, WORD_STEP] = NONE
        numbers[0, P_BLANK] = 1
        trail = np.empty((_FIRST_STEPS, 4), np.int32)
        counts = np.array([1, 0, 0])  # One hypothesis, with no steps and no frames.
        return Utterance(
            Beam(ids, numbers, trail, counts, log_scale=np.zeros(1), cutoff=np.zeros(1))
        )

    def feed(self, utterances: Sequence[Utterance], frames: Sequence[Float32Array]) -> None:
        """All go on until they must ask, so that one call of the model answers them all."""
        unfinished = [pair for pair in zip(utterances, frames, strict=True) if len(pair[1])]
        while unfinished:
            running, unfinished, questions = unfinished, [], []
            for utterance, left in running:
                beam = utterance.beam
                taken, asked = self._search(beam, left, *self._tables, self._pruning, self._scratch)
                if taken < len(left):
                    unfinished.append((utterance, left[taken:]))
                    if asked:
                        questions.append((beam, self._scratch.asking[:asked].copy()))
                    else:
                        utterance.beam = beam._replace(trail=np.tile(beam.trail, (2, 1)))
            if questions:
                self._answer(questions)

    def finish(self, utterances: Sequence[Utterance]) -> Hypotheses:
        """The results if the utterances end here. They can still be fed afterwards."""
        ended = [utterance.copy() for utterance in utterances]
        self.feed(ended, [self._ending] * len(ended))
        beams = [utterance.beam for utterance in ended]
        sizes = [min(beam.counts[HYPOTHESES], self._wanted) for beam in beams]
        kept = list(zip(beams, sizes, strict=True))
        numbers = np.concatenate([beam.numbers[:size] for beam, size in kept])
        scores = np.log(numbers[:, P_LABEL]) + np.repeat([b.log_scale[0] for b in beams], sizes)
        steps, offsets = _steps([(beam, np.arange(size)) for beam, size in kept], open_words=False)
        rows = offsets_of(np.array(sizes))
        return Hypotheses(rows, scores, scores - numbers[:, BONUS], offsets, steps)

    def _answer(self, questions: list[tuple[Beam, Int64Array]]) -> None:
        assert self._histories
        ids = np.concatenate([beam.ids[asked] for beam, asked in questions])
        nodes = ids[:, NODE]
        words = np.where(nodes == NONE, UNK, self._prior.lexicon.word[nodes].clip(UNK))
        tokens, offsets = words, np.arange(len(words) + 1)
        if self._prior.reads_text:
            tokens, offsets = self._tokens(questions, words == EOS, ids[:, STATE])
        log_probs, states, contexts = self._histories.advance(ids[:, STATE], tokens, offsets)
        log_probs, closed = log_probs.clip(LEAST_LOG10_PROB), np.column_stack([states, contexts])
        done = 0
        for beam, asked in questions:
            answers = slice(done, done + len(asked))
            done = answers.stop
            beam.numbers[asked, CLOSED] = log_probs[answers]
            beam.ids[asked, CLOSED_STATE : CLOSED_CONTEXT + 1] = closed[answers]

    def _tokens(
        self, questions: list[tuple[Beam, Int64Array]], is_end: BoolArray, states: Int64Array
    ) -> tuple[Int32Array, Int64Array]:
        """The characters or pieces of each open word, and where each word's start."""
        assert self._histories
        model = self._prior.model
        steps, offsets = _steps(questions, open_words=True)
        pieces = lists_from(self._labels.texts.take(steps[:, STEP_LABEL]), offsets)
        texts = self._prior.cased(pc.binary_join(pieces, ""))
        if model.params.tokenizer == "char":  # SentencePiece puts in the space by itself.
            spaces = pc.if_else(states == self._histories.start, "", " ")
            texts = pc.binary_join_element_wise(spaces, texts, "")
        tokens = model.tokenizer(texts)
        ids, offsets = model.token_ids(tokens), tokens.row_offsets
        return np.insert(ids, offsets[:-1][is_end], EOS), offsets + offsets_of(is_end)


def _steps(
    chosen: list[tuple[Beam, Int64Array]], open_words: bool
) -> tuple[Int32Array, Int64Array]:
    """The rows of the trail for some hypotheses of each beam, or for just their open words."""
    steps, lengths = [], []
    for beam, hypotheses in chosen:
        starts = beam.ids[hypotheses, WORD_STEP] if open_words else np.full(len(hypotheses), NONE)
        followed, counts = follow(beam.trail, beam.ids[hypotheses, STEP], starts)
        steps.append(beam.trail[followed])
        lengths.append(counts)
    return np.concatenate(steps), offsets_of(np.concatenate(lengths))
