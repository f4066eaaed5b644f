"""The `word-classes` kind."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa

from gramline.core.arrays import (
    Array,
    Arrays,
    ByteArray,
    Float64Array,
    Int32Array,
    Int64Array,
    lists_from,
    owners_of,
)
from gramline.core.pictures import AnyPicture
from gramline.models.common.language.model import LanguageModel
from gramline.models.common.language.scores import METRICS
from gramline.models.common.pairing import order_like
from gramline.models.contract import NoOptions, State, Uses
from gramline.models.counting import CountRun
from gramline.models.dataset import Dataset
from gramline.models.metrics import Metric
from gramline.models.text.sentences import BOS, EOS, FIRST_WORD
from gramline.models.text.tokenizer import Tokenizer
from gramline.models.word_classes import training
from gramline.models.word_classes.estimation import ClassModel
from gramline.models.word_classes.params import WordClassesParams
from gramline.models.word_classes.pictures import class_pictures


class WordClasses(LanguageModel[WordClassesParams]):
    """Classes of words that have similar neighbours, and a bigram model over the classes."""

    kind = "word-classes"
    params_type = WordClassesParams
    options_type = NoOptions
    metrics = (
        METRICS[0],
        Metric(
            "mutual_information",
            "Bits that a word's class tells about the class of the next word in its line.",
            higher_is_better=True,
            statistics=("information", "neighbours"),
        ),
        *METRICS[1:],
    )
    main_output = "classes"
    exports: ClassVar = {"classes": "Each word with its class and its count."}

    @classmethod
    def counting(cls, params: WordClassesParams, uses: Uses) -> tuple[Tokenizer, int] | None:
        tokenizer = Tokenizer.fixed(params, uses)
        return (tokenizer, 2) if tokenizer else None

    @classmethod
    def train(cls, data: Dataset, params: WordClassesParams, uses: Uses) -> Self:
        return cls(params, training.train(data, params, uses))

    @classmethod
    def from_counts(cls, bigrams: CountRun, params: WordClassesParams) -> Self:
        """Classes that are fitted to counts of bigrams."""
        return cls(params, training.fit_counts(bigrams, params, State()))

    def classes_of(self, words: pa.Array) -> Int32Array:
        """The number of each word's class."""
        return self._model.classes[self.word_ids(words)]

    @property
    def order(self) -> int:
        return 2

    @cached_property
    def _model(self) -> ClassModel:
        return ClassModel(*(self.state.arrays[name] for name in ClassModel._fields))

    def score_ids(self, ids: Int32Array, lines: Int64Array) -> tuple[Float64Array, ByteArray]:
        model, line_starts = self._model, lines[:-1][np.diff(lines) > 0]
        states = model.states.take(ids)
        previous, lengths = np.roll(states, 1), np.full(len(ids), 2, np.uint8)
        previous[line_starts], lengths[line_starts] = len(model.transitions) - 1, 1
        cells = previous * model.transitions.shape[1] + states
        return model.transitions.take(cells) + model.emissions.take(ids), lengths

    def apply(self, batch: pa.RecordBatch, options: Any) -> Mapping[str, pa.Array | Array]:
        sentences = self.encode(batch.column("text"))
        classes = self._model.classes.take(sentences.ids[sentences.sources >= 0])
        offsets = sentences.row_offsets - 2 * sentences.rows  # Less two sentence marks a line.
        return {"classes": lists_from(classes, offsets)}

    def evaluate(self, batch: pa.RecordBatch) -> Arrays:
        sentences, information = self.encode(batch.column("text")), self._model.information
        classes, is_word = self._model.classes.take(sentences.ids), sentences.sources >= 0
        pairs = np.flatnonzero(is_word[:-1] & is_word[1:])
        rows = owners_of(np.searchsorted(pairs, sentences.row_offsets))
        bits = information.take(classes[pairs] * len(information) + classes[pairs + 1])
        return super().evaluate(batch) | {
            "information": np.bincount(rows, bits, len(batch)),
            "neighbours": np.bincount(rows, minlength=len(batch)),
        }

    def succeeding(self, previous: Self, data: Dataset) -> Self:
        """Each class takes the number of the previous class with which it shares most tokens."""
        ids = previous.word_ids(self.vocabulary.words)
        shared = np.flatnonzero(ids >= FIRST_WORD)
        overlap = np.zeros((len(previous._model.information), len(self._model.information)))
        cells = previous._model.classes[ids[shared]], self._model.classes[shared]
        np.add.at(overlap, cells, self.state.arrays["occurrences"][shared])
        return self._in_order(order_like(overlap))

    def _in_order(self, order: Int64Array) -> Self:
        arrays = self.state.arrays | self._model.renumbered(order)._asdict()
        return type(self)(self.params, replace(self.state, arrays=arrays))

    def word_classes(self) -> pa.Table:
        """`word`, `class` and `count`, class by class, with the commonest words first."""
        counts, classes = self.state.arrays["occurrences"], self._model.classes
        ids = np.setdiff1d(np.flatnonzero(counts), [BOS, EOS], assume_unique=True)
        ids = ids[np.lexsort((-counts[ids], classes[ids]))]
        words = self.vocabulary.words.take(ids)
        return pa.table({"word": words, "class": classes[ids], "count": counts[ids]})

    def export(self, format: str) -> pa.Table:
        return self.word_classes()

    def pictures(self, sample: pa.RecordBatch) -> list[AnyPicture]:
        return class_pictures(self.word_classes(), self._model.information)
