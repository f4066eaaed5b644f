"""The `naive-bayes` kind."""

from collections.abc import Mapping
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa

from gramline.core.arrays import Arrays, lists_from, offsets_of
from gramline.core.batches import in_rows
from gramline.core.pictures import AnyPicture
from gramline.models.common.classification import METRICS, Predictions, softmax
from gramline.models.contract import Uses
from gramline.models.dataset import Dataset
from gramline.models.naive_bayes.calibration import Calibration
from gramline.models.naive_bayes.evidence import evidence, top_ngrams
from gramline.models.naive_bayes.features import ngrams, weigh
from gramline.models.naive_bayes.params import NaiveBayesOptions, NaiveBayesParams
from gramline.models.naive_bayes.pictures import draw
from gramline.models.naive_bayes.table import Table
from gramline.models.naive_bayes.training import fit
from gramline.models.roles import Role
from gramline.models.text.bags import bags_of
from gramline.models.text.tokenizer import TextModel
from gramline.models.text.vocabulary import Vocabulary

_MOST_SCORES = 1 << 21  # Rows times labels that are held at once.


class NaiveBayes(TextModel[NaiveBayesParams]):
    """Labels text by its word or character n-grams, with calibrated probabilities."""

    kind = "naive-bayes"
    params_type = NaiveBayesParams
    options_type = NaiveBayesOptions
    roles = (Role("text"), Role("label", "label", gold=True))
    metrics = METRICS
    main_output = "predicted"
    exports: ClassVar = {"words": "Each label's n-grams, with how strongly each points to it."}

    @classmethod
    def train(cls, data: Dataset, params: NaiveBayesParams, uses: Uses) -> Self:
        return cls(params, fit(data, params, uses))

    @cached_property
    def labels(self) -> pa.Array:
        """The labels, in sorted order."""
        return pa.array(self.state.meta["labels"], pa.string())

    @cached_property
    def vocabulary(self) -> Vocabulary:
        """The n-grams that were kept."""
        return Vocabulary.from_arrays(self.state.arrays)

    @cached_property
    def _table(self) -> Table:
        return Table(*(self.state.arrays[name] for name in Table._fields))

    def apply(self, batch: pa.RecordBatch, options: NaiveBayesOptions) -> Mapping[str, pa.Array]:
        results = [self._apply(rows.column("text"), options) for rows in self._slices(batch)]
        return {name: pa.concat_arrays([result[name] for result in results]) for name in results[0]}

    def _apply(self, texts: pa.Array, options: NaiveBayesOptions) -> dict[str, pa.Array]:
        predictions, reasons = self._predict(texts, options.explain)
        columns = predictions.columns()
        if options.probabilities:
            shares = predictions.probabilities[predictions.present]
            names = self.labels.take(np.tile(np.arange(len(self.labels)), len(shares)))
            pairs = pa.StructArray.from_arrays([names, shares.ravel()], ["label", "probability"])
            ends = offsets_of(predictions.present) * len(self.labels)
            columns["probabilities"] = lists_from(pairs, ends)
        if options.explain:
            columns["evidence"] = reasons
        return columns

    def evaluate(self, batch: pa.RecordBatch) -> Arrays:
        results = [
            self._predict(rows.column("text"))[0].statistics(rows.column("label"))
            for rows in self._slices(batch)
        ]
        return {name: np.concatenate([result[name] for result in results]) for name in results[0]}

    def _slices(self, batch: pa.RecordBatch) -> list[pa.RecordBatch]:
        return list(in_rows(batch, _MOST_SCORES // len(self.labels)))

    def _predict(self, texts: pa.Array, explain: int = 0) -> tuple[Predictions, pa.Array | None]:
        arrays, meta = self.state.arrays, self.state.meta
        tokens = ngrams(texts, self.tokenizer, self.params.longest)
        bags = bags_of(tokens, self.vocabulary)
        weights = weigh(bags, meta["weighting"], arrays["idf"])
        scores, sizes = self._table.scores(bags, weights)
        calibration = Calibration(**meta["calibration"])
        logits = calibration.logits(scores, sizes, arrays["log_prior"])
        predictions = Predictions(self.labels, softmax(logits), np.diff(tokens.rows) > 0)
        if not explain:
            return predictions, None
        scaled = weights * np.repeat(calibration.scales(sizes), np.diff(bags.offsets))
        words = self.vocabulary.words
        return predictions, evidence(self._table, words, bags, scaled, logits, explain)

    def top_words(self, count: int | None = 10) -> pa.Table:
        """`label`, `word` and `weight`, for the n-grams that point most strongly to each label."""
        return top_ngrams(self._table, self.vocabulary.words, self.labels, count)

    def export(self, format: str) -> pa.Table:
        return self.top_words(None)

    def pictures(self, sample: pa.RecordBatch) -> list[AnyPicture]:
        pictures = draw(self.top_words(), self.state.meta["finalists"])
        if "label" not in sample.schema.names:
            return pictures
        rows = self._slices(sample)[0]
        return self._predict(rows.column("text"))[0].pictures(rows.column("label")) + pictures
