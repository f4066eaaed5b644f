"""The `selector` kind."""

from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import pyarrow as pa

from gramline.core.arrays import Array, Arrays
from gramline.core.errors import InputError
from gramline.core.pictures import AnyPicture, Histogram, Listing
from gramline.core.settings import about, file_about
from gramline.models.contract import Model, State, Uses
from gramline.models.dataset import Dataset
from gramline.models.metrics import Metric
from gramline.models.ngram.language import METRICS, LanguageModel
from gramline.models.ngram.model import Ngram
from gramline.models.ngram.trie import MOST_ORDER
from gramline.models.roles import Role
from gramline.models.selector import training
from gramline.models.text.tokenizer import TextModel, TextParams, Tokenizer

_EXAMPLES = 5
_MOST_IMBALANCE = 4


class SelectorParams(TextParams, frozen=True, kw_only=True):
    general: Annotated[
        str | None, file_about("General text, such as the pool to select from. It is sampled.")
    ] = None
    order: Annotated[int, about("The order of the models it trains.", ge=1, le=MOST_ORDER)] = 3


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
            False,
            ("difference", "tokens"),
        ),
    )
    main_output = "score"
    ranking = ("score", "low")

    @classmethod
    def train(cls, data: Dataset, params: SelectorParams, uses: Uses) -> Self:
        given = {
            role: _language_model(role, uses[role])
            for role in ("domain", "general")
            if role in uses
        }
        if ("general" in given) == (params.general is not None):
            raise InputError(
                "A selector needs general text to compare with. Give either --general FILE, such "
                "as the pool to select from, or --use general=MODEL."
            )
        if len({model.tokenizer.fingerprint for model in given.values()}) > 1:
            raise InputError("The two models tokenise or normalise differently. Train them alike.")
        tokenizer = next((model.tokenizer for model in given.values()), None)
        tokenizer = tokenizer or Tokenizer.fit(params, uses, data.column("text"))
        domain = given.get("domain") or training.fit(data, tokenizer, params.order)
        state = State(parts={"domain": domain})
        if params.general is None:
            state.parts["general_0"] = given["general"]
            ratio = training.seen_size(given["general"]) / training.seen_size(domain)
            if not 1 / _MOST_IMBALANCE < ratio < _MOST_IMBALANCE:
                state.notes.append(
                    f"The general model is about {ratio:.2g} times the size of the domain's. "
                    "Models of about equal size select better, and --general FILE makes those."
                )
        else:
            general = data.read_file(params.general, cls.roles)
            size = training.seen_size(domain) if "domain" in given else training.text_size(data)
            order = domain.order if isinstance(domain, Ngram) else params.order
            for half, sample in enumerate(training.two_samples(general, size, params.seed)):
                state.parts[f"general_{half}"] = training.fit(sample, tokenizer, order)
        if "domain" in given and data.columns:
            state.notes.append("The rows were not trained on, since the domain has a model.")
        return cls(params, state)

    @cached_property
    def _models(self) -> list[LanguageModel[Any]]:
        """The domain's model, and then the general ones."""
        return [_language_model(role, part) for role, part in self.state.parts.items()]

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return self._models[0].tokenizer

    def apply(self, batch: pa.RecordBatch, options: Any) -> Mapping[str, pa.Array | Array]:
        found = self.evaluate(batch)
        tokens = found["tokens"]
        score = pa.array(found["difference"] / np.maximum(tokens, 1), mask=tokens == 0)
        return {"score": score, "tokens": tokens}

    def evaluate(self, batch: pa.RecordBatch) -> Arrays:
        texts, (domain, *generals) = batch.column("text"), self._models
        tokens = self.tokenizer(texts)
        found = domain.scored(tokens).statistics(texts, domain.spelling)
        # A row is scored by the general model that was sampled from the other half of the pool.
        halves = (training.draws(texts, self.params.seed) < 0.5) * (len(generals) - 1)
        general = np.zeros(len(texts))
        for half, model in enumerate(generals):
            rows = halves == half
            scored = model.scored(tokens.of_rows(rows))
            general[rows] = scored.statistics(texts.filter(rows), model.spelling)["bits"]
        return found | {"difference": found["bits"] - general}

    def pictures(self, sample: pa.RecordBatch) -> list[AnyPicture]:
        rows = pa.table({"text": sample["text"], **self.apply(sample, None)})
        rows = rows.drop_null().sort_by("score")
        counts, edges = np.histogram(rows["score"].to_numpy(), 40)
        ends = sorted({*range(len(rows))[:_EXAMPLES], *range(len(rows))[-_EXAMPLES:]})
        return [
            Histogram(
                title="Scores of held-out rows",
                caption="Rows left of 0 are likelier in the domain than in general text.",
                x_label="Cross-entropy difference, in bits a token",
                edges=edges.tolist(),
                counts=counts.astype(float).tolist(),
                marks={"no difference": 0.0},
            ),
            Listing(
                title="The most and least typical rows",
                quotes_corpus=True,
                header=["Score", "Row"],
                rows=[[rows["score"][i].as_py(), rows["text"][i].as_py()[:200]] for i in ends],
            ),
        ]


def _language_model(role: str, model: Model[Any]) -> LanguageModel[Any]:
    if not isinstance(model, LanguageModel):
        raise InputError(
            f"The model used as {role} is of the kind {model.kind}, not a language model."
        )
    return model
