"""Translating sentences of source word ids with one table and its language models."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from gramline.core.arrays import Arrays, Float64Array, Int32Array, Int64Array, frozen
from gramline.kernels import specialized
from gramline.models.common.search.paths import Queue
from gramline.models.translator.features import FIRST_LM, NAMES
from gramline.models.translator.language import LanguageModels, ScoreCache
from gramline.models.translator.options import find_options
from gramline.models.translator.params import TranslatorParams
from gramline.models.translator.paths import (
    PATHS_PER_TRANSLATION,
    Translations,
    Words,
    list_translations,
)
from gramline.models.translator.search import Search, search_sentence


@dataclass
class Decoder:
    arrays: Arrays
    models: Mapping[str, Any]
    params: TranslatorParams

    def __call__(
        self, ids: Int32Array, offsets: Int64Array, weights: Float64Array, beam: int, nbest: int
    ) -> Translations:
        """Each sentence must have from one to LONGEST_SENTENCE words."""
        arrays, weights, cache = self.arrays, frozen(weights), ScoreCache.empty()
        longest, longest_phrase = int(np.diff(offsets).max(initial=0)), self.params.phrase_length
        models = LanguageModels.of(self.models, arrays["streams"], weights[FIRST_LM:])
        options = find_options(ids, offsets, arrays, longest_phrase, models, weights, cache)
        search = Search.empty(longest, longest_phrase, beam, self.params.distortion_limit)
        queue = Queue.allocate(beam + PATHS_PER_TRANSLATION * nbest * longest, longest)
        capacity = nbest * len(offsets)
        scores, features = np.empty(capacity), np.empty((capacity, len(NAMES)))
        ends, keys = np.zeros(capacity + 1, np.int64), np.empty(nbest, np.int64)
        words, origins = np.empty((2, nbest * longest_phrase * offsets[-1]), np.int32)
        output = Translations(np.zeros_like(offsets), scores, features, ends, words, origins)
        linked = arrays.get("linked_words", ids[:0])
        text = Words._make(map(frozen, (ids, arrays["target_ids"], linked)))
        # The two kernels are called for each sentence, so their types are checked only once.
        search_arguments = search, options, models, weights, cache
        list_arguments = search, options, text, queue, keys, output
        search_one = specialized(search_sentence, *search_arguments, 0, 0)
        list_one = specialized(list_translations, *list_arguments, 0, 0, 0)
        for sentence, (start, stop) in enumerate(pairwise(offsets.tolist())):
            search_one(*search_arguments, start, stop - start)
            list_one(*list_arguments, sentence, start, stop - start)
        count = output.offsets[-1]
        ends, words, origins = ends[: count + 1], words[: ends[count]], origins[: ends[count]]
        return Translations(output.offsets, scores[:count], features[:count], ends, words, origins)
