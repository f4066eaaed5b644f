"""`classify`: scores rows with a classifier of the user's, such as DCLM's for quality."""

from pathlib import Path
from typing import Annotated

import pyarrow as pa

from gramline.cleaning.classifiers import ClassifierReference
from gramline.cleaning.contract import Cleaner, Context, Outcome, reasons_from, with_added
from gramline.cleaning.cuts import Measured, Threshold
from gramline.core.errors import check_known
from gramline.core.settings import Settings, about


class ClassifySettings(Settings, frozen=True, kw_only=True):
    model: Annotated[str, about("A fastText file, or a naive-bayes model's name or path.")]
    label: Annotated[str, about("The label whose probability is the score.")]
    column: Annotated[str | None, about("The column to add. Else LABEL_score.")] = None
    min_score: Annotated[float, about("Rows with a lower score go.", ge=0, le=1)] = 0
    max_score: Annotated[float, about("Rows with a higher score go.", ge=0, le=1)] = 1


class Classify(Cleaner[ClassifySettings]):
    """Adds the probability of one label, and drops rows by it."""

    name = "classify"
    settings_type = ClassifySettings

    def __init__(self, settings: ClassifySettings, context: Context) -> None:
        super().__init__(settings, context)
        self._reference = ClassifierReference(settings.model, context)
        self._label = settings.label.removeprefix("__label__")

    def files(self) -> list[Path]:
        return self._reference.files()

    def models(self) -> list[str]:
        return self._reference.models()

    def prepare(self) -> None:
        self._classifier = self._reference.open()
        check_known(f"label of {self.settings.model},", [self._label], self._classifier.labels)

    def clean(self, batch: pa.RecordBatch) -> Outcome:
        scores = self._classifier.probability(self.context.read(batch), self._label)
        batch = with_added(batch, {self.settings.column or f"{self._label}_score": scores})
        codes = (scores < self.settings.min_score) + 2 * (scores > self.settings.max_score)
        reasons = [f"low {self._label} score", f"high {self._label} score"]
        measure, thresholds = f"Probability of {self._label}", []
        if self.settings.min_score > 0:
            thresholds.append(Threshold("min_score", measure, ">=", self.settings.min_score))
        if self.settings.max_score < 1:
            thresholds.append(Threshold("max_score", measure, "<=", self.settings.max_score))
        measured = [Measured.of(threshold, scores) for threshold in thresholds]
        return Outcome(batch, reasons_from(codes.clip(max=2), reasons), measured=measured)
