"""The `ngram` kind."""

from functools import cached_property
from typing import Annotated, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import Array, ByteArray, Float64Array, Int32Array, Int64Array
from gramline.core.settings import about
from gramline.models.contract import State, Uses
from gramline.models.counting import CountRun, merged
from gramline.models.counting.corpus import TextRun, check_vocabulary
from gramline.models.counting.workspace import Workspace
from gramline.models.dataset import Dataset, no_usable_rows
from gramline.models.ngram.automaton import Automaton
from gramline.models.ngram.estimation import ALL_KEPT, Unigrams, estimate
from gramline.models.ngram.language import LanguageModel
from gramline.models.ngram.layout import lay_out
from gramline.models.ngram.scoring import score_ids
from gramline.models.ngram.trie import MOST_ORDER, Trie
from gramline.models.text.sentences import BOS, EOS, FIRST_WORD, MARKS
from gramline.models.text.tokenizer import TextParams, Tokenizer
from gramline.models.text.vocabulary import Vocabulary


class NgramParams(TextParams, frozen=True, kw_only=True):
    order: Annotated[int, about("The longest n-gram.", ge=1, le=MOST_ORDER)] = 5


class Ngram(LanguageModel[NgramParams]):
    kind = "ngram"
    params_type = NgramParams
    ranking = ("perplexity", "low")

    @classmethod
    def counting(cls, params: NgramParams, uses: Uses) -> tuple[Tokenizer, int] | None:
        tokenizer = Tokenizer.fixed(params, uses)
        return tokenizer and (tokenizer, params.order)

    @classmethod
    def train(cls, data: Dataset, params: NgramParams, uses: Uses) -> Self:
        tokenizer = Tokenizer.fit(params, uses, data.column("text"))
        return cls._estimate(merged(data.counts(tokenizer, params.order)), params, tokenizer.state)

    @classmethod
    def from_ids(cls, ids: Array, lines: Array, size: int, order: int) -> Self:
        """A model of lines of ids below `size`. Id i becomes the word FIRST_WORD + i."""
        lines = np.unique(lines)
        edges = np.stack([lines[:-1], lines[1:]], axis=1).ravel() - lines[0]
        shifted = ids[lines[0] : lines[-1]].astype(np.int32) + FIRST_WORD
        framed = np.insert(shifted, edges, np.tile([BOS, EOS], len(lines) - 1))
        names = pc.utf8_lpad(pa.array(np.arange(size)).cast(pa.string()), len(str(size)), "0")
        words = pa.concat_arrays([pa.array(MARKS), names])
        occurrences = np.bincount(framed, minlength=len(words))
        run = TextRun(words, occurrences, order, [(framed, np.arange(len(words), dtype=np.int32))])
        return cls._estimate(run, NgramParams(order=order, tokenizer="whitespace"), State())

    @classmethod
    def _estimate(cls, run: CountRun, params: NgramParams, state: State) -> Self:
        if not run.occurrences.any():
            raise no_usable_rows()
        check_vocabulary(len(run.words))
        space = Workspace()
        fit = estimate(lay_out(run, space), ALL_KEPT, Unigrams(), space)
        state.arrays |= fit.trie._asdict() | Vocabulary.of(run.words).to_arrays()
        return cls(params, state)

    @cached_property
    def trie(self) -> Trie:
        return Trie(*(self.state.arrays[name] for name in Trie._fields))

    @cached_property
    def automaton(self) -> Automaton:
        return Automaton.of(self.trie)

    def score_ids(self, ids: Int32Array, lines: Int64Array) -> tuple[Float64Array, ByteArray]:
        return score_ids(self.trie, True, ids, lines)
