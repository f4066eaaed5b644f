"""The `selector` kind."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa

from gramline.core.arrays import Array, Arrays, Float64Array
from gramline.core.pictures import AnyPicture
from gramline.models.common.language.model import LanguageModel, language_models
from gramline.models.common.language.scores import METRICS
from gramline.models.contract import Uses
from gramline.models.dataset import Dataset
from gramline.models.metrics import Metric
from gramline.models.ngram.model import Ngram
from gramline.models.roles import Role
from gramline.models.selector import training
from gramline.models.selector.params import SelectorParams
from gramline.models.selector.pictures import score_pictures
from gramline.models.text.tokenizer import TextModel, Tokenizer
from gramline.models.text.tokens import Tokens


class Selector(TextModel[SelectorParams]):
    """`score` is H_domain - H_general, in bits a token. Rows below 0 are more like the domain.

    Each model pays for spelling the words that it does not know, so their vocabularies may differ.
    """

    kind = "selector"
    params_type = SelectorParams
    roles = (Role("text"),)
    uses: ClassVar[dict[str, str]] = TextModel.uses | {
        "domain": "A language model of the domain, instead of rows to train one on.",
        "general": "A language model of general text, instead of the file `general`.",
    }
    metrics = (
        METRICS[0]._replace(meaning="Bits for each byte of the text, under the domain's model."),
        Metric(
            "mean_score",
            "The cross-entropy difference in bits a token. On in-domain rows, lower is a clearer "
            "contrast with general text.",
            higher_is_better=False,
            statistics=("difference", "tokens"),
        ),
    )
    main_output = "score"
    ranking = ("score", "low")
    apply_bytes = Ngram.apply_bytes

    @classmethod
    def train(cls, data: Dataset, params: SelectorParams, uses: Uses) -> Self:
        return cls(params, training.train(data, params, uses))

    @cached_property
    def _models(self) -> list[LanguageModel[Any]]:
        """The domain's model, and then the general ones."""
        return list(language_models(self.state.parts).values())

    @cached_property
    def tokenizer(self) -> Tokenizer:
        """The tokeniser of its language models."""
        return self._models[0].tokenizer

    def apply(self, batch: pa.RecordBatch, options: Any) -> Mapping[str, pa.Array | Array]:
        texts, domain = batch.column("text"), self._models[0]
        scored = domain.scored(self.tokenizer(texts))
        difference = scored.bits(domain.spelling) - self._general_bits(texts, scored.tokens)
        counts = scored.token_counts()
        score = pa.array(difference / np.maximum(counts, 1), mask=counts == 0)
        return {"score": score, "tokens": counts}

    def evaluate(self, batch: pa.RecordBatch) -> Arrays:
        texts, domain = batch.column("text"), self._models[0]
        tokens = self.tokenizer(texts)
        statistics = domain.scored(tokens).statistics(texts, domain.spelling)
        return statistics | {"difference": statistics["bits"] - self._general_bits(texts, tokens)}

    def _general_bits(self, texts: pa.Array, tokens: Tokens) -> Float64Array:
        """A row is scored by the general model that was sampled from the other half of the pool."""
        generals = self._models[1:]
        halves = np.where(training.draws(texts, self.params.seed) < 0.5, len(generals) - 1, 0)
        bits = np.zeros(len(texts))
        for half, model in enumerate(generals):
            rows = halves == half
            bits[rows] = model.scored(tokens.of_rows(rows)).bits(model.spelling)
        return bits

    def pictures(self, sample: pa.RecordBatch) -> list[AnyPicture]:
        return score_pictures(sample["text"], self.apply(sample, None)["score"])
