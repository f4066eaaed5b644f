"""The `naive-bayes` kind."""

from collections.abc import Mapping
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa

from gramline.core.arrays import Arrays, lists_from
from gramline.core.pictures import AnyPicture, Listing
from gramline.models.common.classification import METRICS, Verdicts, softmax
from gramline.models.contract import Uses
from gramline.models.dataset import Dataset
from gramline.models.naive_bayes.calibration import Calibration
from gramline.models.naive_bayes.evidence import evidence, marks
from gramline.models.naive_bayes.features import ngrams, weigh
from gramline.models.naive_bayes.params import NaiveBayesOptions, NaiveBayesParams
from gramline.models.naive_bayes.table import Table
from gramline.models.naive_bayes.training import fit
from gramline.models.roles import Role
from gramline.models.text.bags import bags_of
from gramline.models.text.tokenizer import TextModel
from gramline.models.text.vocabulary import Vocabulary

_MOST_SCORES = 1 << 21  # Rows times labels that are held at once.
_LABELS_SHOWN = 50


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
        return pa.array(self.state.meta["labels"], pa.string())

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary.from_arrays(self.state.arrays)

    @cached_property
    def _table(self) -> Table:
        return Table(*(self.state.arrays[name] for name in Table._fields))

    def apply(self, batch: pa.RecordBatch, options: NaiveBayesOptions) -> Mapping[str, pa.Array]:
        parts = [self._apply(part.column("text"), options) for part in self._parts(batch)]
        return {name: pa.concat_arrays([part[name] for part in parts]) for name in parts[0]}

    def _apply(self, texts: pa.Array, options: NaiveBayesOptions) -> dict[str, pa.Array]:
        verdicts, reasons = self._judge(texts, options.explain)
        columns = verdicts.columns()
        if options.probabilities:
            chances = verdicts.probabilities[verdicts.present]
            names = self.labels.take(np.tile(np.arange(len(self.labels)), len(chances)))
            pairs = pa.StructArray.from_arrays([names, chances.ravel()], ["label", "probability"])
            ends = np.append(0, np.cumsum(verdicts.present)) * len(self.labels)
            columns["probabilities"] = lists_from(pairs, ends)
        if options.explain:
            columns["evidence"] = reasons
        return columns

    def evaluate(self, batch: pa.RecordBatch) -> Arrays:
        parts = [
            self._judge(part.column("text"))[0].statistics(part.column("label"))
            for part in self._parts(batch)
        ]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def _parts(self, batch: pa.RecordBatch) -> list[pa.RecordBatch]:
        step = _MOST_SCORES // len(self.labels)
        return [batch[start : start + step] for start in range(0, len(batch) or 1, step)]

    def _judge(self, texts: pa.Array, explain: int = 0) -> tuple[Verdicts, pa.Array | None]:
        arrays, meta = self.state.arrays, self.state.meta
        tokens = ngrams(texts, self.tokenizer, self.params.longest)
        bags = bags_of(tokens, self.vocabulary)
        weights = weigh(bags, meta["weighting"], arrays["idf"])
        scores, sizes = self._table.scores(bags, weights)
        calibration = Calibration(**meta["calibration"])
        logits = calibration.logits(scores, sizes, arrays["log_prior"])
        verdicts = Verdicts(self.labels, softmax(logits), np.diff(tokens.rows) > 0)
        if not explain:
            return verdicts, None
        scaled = weights * np.repeat(calibration.scales(sizes), np.diff(bags.offsets))
        return verdicts, evidence(self._table, self.vocabulary.words, bags, scaled, logits, explain)

    def top_words(self, count: int | None = 10) -> pa.Table:
        """`label`, `word` and `weight`, for the n-grams that point most strongly to each label."""
        return marks(self._table, self.vocabulary.words, self.labels, count)

    def export(self, format: str) -> pa.Table:
        return self.top_words(None)

    def pictures(self, sample: pa.RecordBatch) -> list[AnyPicture]:
        pictures: list[AnyPicture] = []
        if "label" in sample.schema.names:
            rows = self._parts(sample)[0]
            pictures += self._judge(rows.column("text"))[0].pictures(rows.column("label"))
        words: dict[str, list[str]] = {}
        for row in self.top_words().to_pylist():
            words.setdefault(row["label"], []).append(row["word"])
        pictures.append(
            Listing(
                title="Telling words",
                caption="The n-grams that point most strongly to each label.",
                quotes_corpus=True,
                header=["label", "words"],
                rows=[[label, ", ".join(words[label])] for label in list(words)[:_LABELS_SHOWN]],
            )
        )
        if finalists := self.state.meta["finalists"]:
            pictures.append(
                Listing(
                    title="Tuning",
                    caption="The best candidates on held-out rows. The first was chosen.",
                    header=["form", "weighting", "smoothing", "accuracy", "log loss"],
                    rows=finalists,
                )
            )
        return pictures
