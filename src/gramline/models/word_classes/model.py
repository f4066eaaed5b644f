"""The `word-classes` kind."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Annotated, Any, ClassVar, Self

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
from gramline.core.memory import release_freed
from gramline.core.pictures import AnyPicture, Grid, Listing
from gramline.core.settings import about
from gramline.models.common.pairing import order_like
from gramline.models.common.trace import Trace
from gramline.models.contract import NoOptions, Uses
from gramline.models.counting import merged
from gramline.models.dataset import Dataset, no_usable_rows
from gramline.models.metrics import Metric
from gramline.models.ngram.language import METRICS, LanguageModel
from gramline.models.text.sentences import BOS, EOS, FIRST_WORD
from gramline.models.text.tokenizer import TextParams, Tokenizer
from gramline.models.text.vocabulary import Vocabulary
from gramline.models.word_classes.clustering import cluster
from gramline.models.word_classes.estimation import ClassModel, estimate
from gramline.models.word_classes.graph import Graph

_CLASSES_LISTED, _CLASSES_DRAWN, _WORDS_LISTED = 100, 25, 10


class WordClassesParams(TextParams, frozen=True, kw_only=True):
    classes: Annotated[int, about("How many classes to put the words in.", ge=1, le=4000)] = 100
    iterations: Annotated[int, about("Most passes over the words, at the end.", ge=1)] = 30


class WordClasses(LanguageModel[WordClassesParams]):
    """Words grouped by the company that they keep, and a bigram model over the groups."""

    kind = "word-classes"
    params_type = WordClassesParams
    options_type = NoOptions
    metrics = (
        METRICS[0],
        Metric(
            "mutual_information",
            "Bits that a word's class tells about the class of the next word in its line.",
            True,
            ("information", "neighbours"),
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
        tokenizer = Tokenizer.fit(params, uses, data.column("text"))
        run = merged(data.counts(tokenizer, 2))
        if not run.occurrences.any():
            raise no_usable_rows()
        release_freed()
        graph, trace = Graph.of(run), Trace("Finding classes")
        found = cluster(graph, params.classes, params.iterations, trace)
        state = tokenizer.state
        state.trace = trace.iterations
        state.arrays |= Vocabulary.of(run.words).to_arrays() | {"occurrences": graph.occurrences}
        state.arrays |= estimate(found.classes, graph.occurrences, found.pairs)._asdict()
        if found.size < params.classes:
            state.notes.append(f"The text has only {found.size:,} words, so each is a class.")
        if not trace.converged:
            state.notes.append(f"Words were still moving after {params.iterations} iterations.")
        largest_first = np.argsort(-found.tallies.sizes[:-1], kind="stable")
        return cls(params, state)._in_order(largest_first)

    @property
    def order(self) -> int:
        return 2

    @cached_property
    def _model(self) -> ClassModel:
        return ClassModel(*(self.state.arrays[name] for name in ClassModel._fields))

    def score_ids(self, ids: Int32Array, lines: Int64Array) -> tuple[Float64Array, ByteArray]:
        model, firsts = self._model, lines[:-1][np.diff(lines) > 0]
        states = model.states.take(ids)
        before, lengths = np.roll(states, 1), np.full(len(ids), 2, np.uint8)
        before[firsts], lengths[firsts] = len(model.transitions) - 1, 1
        cells = before * model.transitions.shape[1] + states
        return model.transitions.take(cells) + model.emissions.take(ids), lengths

    def apply(self, batch: pa.RecordBatch, options: Any) -> Mapping[str, pa.Array | Array]:
        sentences = self.encode(batch.column("text"))
        classes = self._model.classes.take(sentences.ids[sentences.sources >= 0])
        return {"classes": lists_from(classes, sentences.row_offsets - 2 * sentences.rows)}

    def evaluate(self, batch: pa.RecordBatch) -> Arrays:
        sentences, table = self.encode(batch.column("text")), self._model.information
        classes, words = self._model.classes.take(sentences.ids), sentences.sources >= 0
        firsts = np.flatnonzero(words[:-1] & words[1:])
        rows = owners_of(np.searchsorted(firsts, sentences.row_offsets))
        bits = table.take(classes[firsts] * len(table) + classes[firsts + 1])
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
        """The same model, in which the class order[i] has the number i."""
        model, rows = self._model, np.append(order, len(order) + np.arange(3))
        numbers = np.argsort(rows).astype(np.int32)
        renumbered = model._replace(
            states=numbers[model.states],
            classes=numbers[model.classes],
            transitions=model.transitions[np.ix_(rows, rows[:-1])],
            information=model.information[np.ix_(order, order)],
        )
        arrays = self.state.arrays | renumbered._asdict()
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
        table, information = self.word_classes(), self._model.information
        starts = np.searchsorted(table["class"], np.arange(len(information) + 1)).tolist()
        members = [table["word"][start:stop] for start, stop in pairwise(starts)][:_CLASSES_LISTED]
        names = [f"{number} {words[0]}" for number, words in enumerate(members[:_CLASSES_DRAWN])]
        return [
            Listing(
                title="Classes",
                caption="Each class's commonest words.",
                quotes_corpus=True,
                header=["class", "size", "words"],
                rows=[
                    [str(number), len(words), " ".join(words[:_WORDS_LISTED].to_pylist())]
                    for number, words in enumerate(members)
                ],
            ),
            Grid(
                title="What follows what",
                caption="Bits by which one class follows another more often than chance.",
                quotes_corpus=True,
                rows=names,
                columns=names,
                values=np.maximum(information[: len(names), : len(names)], 0).tolist(),
                row_label="first",
                column_label="next",
            ),
        ]
