"""The `segmenter` kind."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import Array, Arrays, lists_from, owners_of, strings_from
from gramline.core.memory import check_fits
from gramline.core.pictures import AnyPicture
from gramline.models.contract import Model, Uses, used_model
from gramline.models.dataset import Dataset
from gramline.models.metrics import Metric
from gramline.models.roles import Role
from gramline.models.segmenter.corpus import Gold
from gramline.models.segmenter.cutter import Cutter
from gramline.models.segmenter.params import SegmenterOptions, SegmenterParams
from gramline.models.segmenter.pictures import draw, short_lines
from gramline.models.segmenter.training import fit
from gramline.models.segmenter.units import Units
from gramline.models.text.spans import character_places, stretches
from gramline.models.text.tokenizer import SPACE_MARK
from gramline.models.text.vocabulary import Vocabulary

_GRAPH_BYTES, _PATH_BYTES = 500, 50  # What ranking takes for each unit, and more for each path.


class Segmenter(Model[SegmenterParams]):
    """Cuts Chinese, and other text without spaces, into words."""

    kind = "segmenter"
    revision = 3
    params_type = SegmenterParams
    options_type = SegmenterOptions
    roles = (Role("text"),)
    uses: ClassVar[dict[str, str]] = {"segmenter": "A segmenter to give another dictionary."}
    metrics = (
        Metric(
            "f1",
            "The harmonic mean of precision and recall.",
            higher_is_better=True,
            statistics=("right", "predicted", "gold"),
            formula=lambda right, predicted, gold: 2 * right / (predicted + gold),
        ),
        Metric(
            "oov_recall",
            "The share of the unknown words that are found.",
            higher_is_better=True,
            statistics=("unknown_right", "unknown"),
        ),
        Metric(
            "precision",
            "The share of the words found that are right.",
            higher_is_better=True,
            statistics=("right", "predicted"),
        ),
        Metric(
            "recall",
            "The share of the right words that are found.",
            higher_is_better=True,
            statistics=("right", "gold"),
        ),
        Metric(
            "oov_rate",
            "The share of the right words that training never had.",
            higher_is_better=False,
            statistics=("unknown", "gold"),
        ),
    )
    main_output = "words"
    exports: ClassVar[dict[str, str]] = {"dictionary": "Each word of the training and its count."}
    apply_bytes = 1 << 17
    token_bytes = 100

    @classmethod
    def train(cls, data: Dataset, params: SegmenterParams, uses: Uses) -> Self:
        base = used_model(uses, "segmenter", cls)
        return cls(params, fit(data, params, base.state if base else None))

    @cached_property
    def cutter(self) -> Cutter:
        """The tables that the search runs on."""
        return Cutter.from_state(self.state)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        """The words of the training, as they were written."""
        return Vocabulary.from_arrays(self.state.arrays)

    def apply(self, batch: pa.RecordBatch, options: SegmenterOptions) -> Mapping[str, pa.Array]:
        texts = batch.column("text")
        units = self.cutter.units(texts)
        starts, stops, rows = self.cutter.cut(units)
        added = {"words": lists_from(_strings(units, starts, stops), rows)}
        if options.offsets:
            places = character_places(units.data)[units.starts]
            origins = places[units.rows[owners_of(rows)]]
            added["starts"] = lists_from(places[starts] - origins, rows)
            added["ends"] = lists_from(places[stops] - origins, rows)
        if options.nbest:
            added["nbest"] = self._ranked(units, options.nbest)
        if texts.null_count:
            valid = texts.is_valid()
            return {name: pc.if_else(valid, column, None) for name, column in added.items()}
        return added

    def _ranked(self, units: Units, most: int) -> pa.Array:
        check_fits(
            len(units.symbols) * (_GRAPH_BYTES + most * _PATH_BYTES),
            f"{most} segmentations of {len(units.symbols):,} characters at a time",
            "lower nbest, or cut the longest rows into sentences",
        )
        starts, stops, offsets, probabilities, rows = self.cutter.rank(units, most)
        words = stretches(units.data, units.starts[starts], units.starts[stops]).strings()
        fields = [lists_from(words, offsets), probabilities]
        return lists_from(pa.StructArray.from_arrays(fields, ["words", "probability"]), rows)

    def _words(self, texts: pa.Array) -> pa.Array:
        return self.apply(pa.record_batch({"text": texts}), SegmenterOptions())["words"]

    def cut(self, text: str) -> list[str]:
        """The words of one text."""
        return list(self._words(pa.array([text], pa.string()))[0].as_py())

    def spaced(self, texts: pa.Array) -> pa.Array:
        """Each text with spaces between its words, and its line breaks kept."""
        lines = pc.split_pattern(texts.fill_null(""), "\n")
        words = self._words(lines.flatten())
        # A dictionary entry may hold a space, and is still one token.
        tokens = pc.replace_substring(words.values, " ", SPACE_MARK)
        spaced_lines = pc.binary_join(lists_from(tokens, words.offsets.to_numpy()), " ")
        return pc.binary_join(lists_from(spaced_lines, lines.offsets.to_numpy()), "\n")

    def evaluate(self, batch: pa.RecordBatch) -> Arrays:
        gold = Gold.of(batch.column("text"))
        return gold.compare(self._words(gold.joined("")), self.vocabulary)

    def export(self, format: str) -> Iterable[bytes]:
        counts = self.state.arrays["counts"]
        order = np.argsort(-counts, kind="stable")
        numbers = pa.array(np.ceil(counts[order]).astype(np.int64)).cast(pa.string())
        lines = pc.binary_join_element_wise(self.vocabulary.words.take(order), numbers, " ")
        return ["".join(f"{line}\n" for line in lines.to_pylist()).encode()]

    def pictures(self, sample: pa.RecordBatch) -> list[AnyPicture]:
        lines = Gold.of(sample.column("text")).joined("")
        best_two = self._ranked(self.cutter.units(short_lines(lines)), 2)
        return draw(self._words(lines).flatten(), self.vocabulary, best_two)


def _strings(units: Units, starts: Array, stops: Array) -> pa.Array:
    """The words between those units. If no spaces lie between them, no bytes are copied."""
    firsts, lasts = units.starts.take(starts), units.starts.take(stops)
    if len(firsts) and np.array_equal(firsts[1:], lasts[:-1]):
        return strings_from(units.data, np.append(firsts, lasts[-1]))
    return stretches(units.data, firsts, lasts).strings()
