"""Translating sentences of source word ids with one table and its language models."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from gramline.core.arrays import Arrays, Float64Array, Int32Array, Int64Array
from gramline.models.translator.features import FIRST_LM
from gramline.models.translator.language import Cache, Languages
from gramline.models.translator.options import find_options
from gramline.models.translator.params import TranslatorParams
from gramline.models.translator.paths import Translations, translate


@dataclass
class Decoder:
    arrays: Arrays
    models: Mapping[str, Any]
    params: TranslatorParams

    def __call__(
        self, ids: Int32Array, offsets: Int64Array, weights: Float64Array, beam: int, wanted: int
    ) -> Translations:
        """Each sentence must have from one to LONGEST_SENTENCE words."""
        languages = Languages.of(self.models, self.arrays["streams"], weights[FIRST_LM:])
        cache, params = Cache.empty(), self.params
        options = find_options(
            ids, offsets, self.arrays, params.phrase_length, languages, weights, cache
        )
        limits = beam, params.distortion_limit, wanted
        return translate(
            offsets, options, languages, self.arrays["target_ids"], weights, cache, limits
        )
