"""`language`: names each row's language, and keeps those that are wanted."""

from pathlib import Path
from typing import Annotated

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.cleaning.classifiers import ClassifierReference
from gramline.cleaning.contract import Cleaner, Context, Outcome, reasons_from, with_added
from gramline.cleaning.cuts import Measured, Threshold
from gramline.core.errors import check_known
from gramline.core.settings import Settings, about
from gramline.models.common.language_codes import short_code, short_codes
from gramline.models.common.languages import LEAST_SCORE, identify, known_languages

_NORWEGIAN = {"no", "nb", "nn"}  # "no" covers both written standards.
_LEAST_USER_SCORE = 0.5


class LanguageSettings(Settings, frozen=True, kw_only=True):
    keep: Annotated[tuple[str, ...], about("The languages to keep. Else all rows stay.")] = ()
    min_score: Annotated[
        Annotated[float, about("", ge=0, le=1)] | None,
        about(
            f"Under this score the language is null. Else {LEAST_SCORE}, "
            f"or {_LEAST_USER_SCORE} with `model`."
        ),
    ] = None
    model: Annotated[
        str | None, about("A fastText file, or a naive-bayes model's name or path.")
    ] = None


class Language(Cleaner[LanguageSettings]):
    """Adds `language` and `language_score`, and drops the languages that are not wanted."""

    name = "language"
    settings_type = LanguageSettings

    def __init__(self, settings: LanguageSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._reference = ClassifierReference(settings.model, context) if settings.model else None
        default = _LEAST_USER_SCORE if settings.model else LEAST_SCORE
        self._least_score = default if settings.min_score is None else settings.min_score

    def files(self) -> list[Path]:
        return self._reference.files() if self._reference else []

    def models(self) -> list[str]:
        return self._reference.models() if self._reference else []

    def prepare(self) -> None:
        self._classifier = self._reference.open() if self._reference else None
        labels = self._classifier.labels if self._classifier else known_languages()
        known = set(map(short_code, labels))
        self._wanted = set(map(short_code, self.settings.keep))
        if "no" in self._wanted and known & _NORWEGIAN:
            self._wanted = (self._wanted - _NORWEGIAN) | (known & _NORWEGIAN)
        check_known("language code in keep,", sorted(self._wanted), sorted(known))

    def clean(self, batch: pa.RecordBatch) -> Outcome:
        texts = self.context.read(batch)
        if self._classifier is None:
            languages, scores = identify(texts, self._least_score)
        else:
            labels, scores = self._classifier.best(texts)
            languages = pc.if_else(scores < self._least_score, None, short_codes(labels))
        batch = with_added(batch, {"language": languages, "language_score": scores})
        least = Threshold("min_score", "How sure the language is", ">=", self._least_score)
        measured = [Measured(least, np.asarray(scores), np.asarray(languages.is_null()))]
        if not self._wanted:
            return Outcome(batch, measured=measured)
        wanted = np.asarray(pc.is_in(languages, pa.array(sorted(self._wanted))))
        codes = np.select([np.asarray(languages.is_null()), ~wanted], [1, 2])
        reasons = reasons_from(codes, ["unsure", "not wanted"])
        return Outcome(batch, reasons, languages, measured=measured)
