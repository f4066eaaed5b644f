"""The `topics` kind."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Self

import msgspec
import numpy as np
import pyarrow as pa

from gramline.core.arrays import Array, Arrays, Float32Array, Float64Array, offsets_of
from gramline.core.pictures import AnyPicture
from gramline.models.common.pairing import order_like
from gramline.models.contract import Model, Uses
from gramline.models.dataset import Dataset
from gramline.models.metrics import Metric
from gramline.models.roles import Role
from gramline.models.text.bags import Bags, bags_of, documents_of
from gramline.models.text.lexicon import MOST_CANDIDATES, find_lexicon
from gramline.models.text.tokenizer import TextModel
from gramline.models.text.tokens import Tokens
from gramline.models.text.vocabulary import Vocabulary
from gramline.models.topics.completion import Remainder, WordIds, odd_positions, text_halves
from gramline.models.topics.expectation import infer, predict_words
from gramline.models.topics.params import TopicsParams
from gramline.models.topics.pictures import draw
from gramline.models.topics.training import fit

_WORDS_EXPORTED = 100


class Topics(TextModel[TopicsParams]):
    """Latent Dirichlet allocation: topics as words, and each document as a mixture of topics."""

    kind = "topics"
    params_type = TopicsParams
    roles = (Role("text"),)
    metrics = (
        Metric(
            "perplexity",
            "How many words the model hesitates among, once it has read half of a document.",
            higher_is_better=False,
            statistics=("nats", "predicted"),
            formula=lambda nats, predicted: np.exp(nats / predicted),
        ),
        Metric(
            "oov_rate",
            "The share of tokens that were trimmed or never seen, which perplexity leaves out.",
            higher_is_better=False,
            statistics=("oov", "tokens"),
        ),
    )
    main_output = "topics"
    exports: ClassVar = {
        "words": f"Each topic's {_WORDS_EXPORTED} likeliest words.",
        "matrix": "Every word's probability in every topic.",
    }
    apply_bytes = 1 << 18

    @classmethod
    def train(cls, data: Dataset, params: TopicsParams, uses: Uses) -> Self:
        return cls(params, fit(data, params, uses))

    @cached_property
    def vocabulary(self) -> Vocabulary:
        """The words that trimming kept."""
        return Vocabulary.from_arrays(self.state.arrays)

    @property
    def word_probabilities(self) -> Float32Array:
        """A row for each word of `vocabulary`, and a column for each topic."""
        return self.state.arrays["phi"][:, : self.params.topics]

    def row_bytes(self) -> int:
        return 128 + 32 * self.params.topics

    def _mixtures(self, bags: Bags) -> Float64Array:
        return infer(bags, self.state.arrays["phi"], self.params.topics, self.params.alpha)

    def apply(self, batch: pa.RecordBatch, options: Any) -> Mapping[str, pa.Array]:
        tokens = self.tokenizer(batch.column("text"))
        present = np.diff(tokens.rows) > 0
        mixtures = self._mixtures(bags_of(tokens, self.vocabulary))[present]
        offsets = pa.array(offsets_of(present * self.params.topics), pa.int32())
        lists = pa.ListArray.from_arrays(offsets, mixtures.ravel(), mask=pa.array(~present))
        return {"topics": lists}

    def evaluate(self, batch: pa.RecordBatch) -> Arrays:
        if "contest" in self.state.meta:
            return self._evaluate_with_remainder(batch.column("text"))
        all_ids = self._word_ids(self.tokenizer(batch.column("text")))
        known = all_ids.where(all_ids.ids >= 0)
        odd, tokens = odd_positions(known.offsets), np.diff(all_ids.offsets)
        hidden = known.where(odd)
        return {
            "nats": -self._complete(known.where(~odd), hidden),
            "predicted": np.diff(hidden.offsets),
            "oov": tokens - np.diff(known.offsets),
            "tokens": tokens,
        }

    def _evaluate_with_remainder(self, texts: pa.Array) -> Arrays:
        """Completion of every token, known or not, for comparing two versions."""
        if self.state.meta["contest"] == "tokens":
            tokens = self.tokenizer(texts)
            all_ids, hidden = self._word_ids(tokens), odd_positions(tokens.row_offsets)
            shown, predicted = all_ids.where(~hidden), all_ids.sums(hidden)
        else:
            first, second, predicted = text_halves(texts)
            tokens = self.tokenizer(second)
            all_ids, shown = self._word_ids(tokens), self._word_ids(self.tokenizer(first))
            hidden = np.ones(len(all_ids.ids), np.bool_)
        known = all_ids.ids >= 0
        by_remainder = all_ids.sums(hidden * Remainder(self.state.arrays).log_probs(tokens, known))
        by_topics = self._complete(shown, all_ids.where(hidden & known))
        return {"nats": -(by_remainder + by_topics), "predicted": predicted}

    def _word_ids(self, tokens: Tokens) -> WordIds:
        return WordIds(self.vocabulary.find(tokens), tokens.row_offsets)

    def _complete(self, shown: WordIds, hidden: WordIds) -> Array:
        """The log-probability of each row's hidden words, given those shown."""
        mixtures = self._mixtures(Bags.of(*shown, len(self.vocabulary)))
        probabilities = np.empty(len(hidden.ids))
        predict_words(*hidden, self.state.arrays["phi"], mixtures, probabilities)
        return hidden.sums(np.log(probabilities))

    def contenders(self, champion: Self, data: Dataset) -> tuple[Model[Any], Model[Any]]:
        """Both are scored on every token, so the one with fewer words has no easier task."""
        same = self.tokenizer.fingerprint == champion.tokenizer.fingerprint
        contest = "tokens" if same else "text"
        return self._with_remainder(data, contest), champion._with_remainder(data, contest)

    def _with_remainder(self, data: Dataset, contest: str) -> Self:
        untrimmed = msgspec.structs.replace(
            self.params, trim=False, min_documents=1, max_share=1, max_words=MOST_CANDIDATES // 2
        )
        corpus = find_lexicon(lambda: documents_of(data), self.tokenizer, untrimmed)
        arrays = self.state.arrays | Remainder.fit(corpus, self.vocabulary)
        state = replace(self.state, arrays=arrays, meta={"contest": contest})
        return type(self)(self.params, state)

    def succeeding(self, previous: Self, data: Dataset) -> Self:
        """Each topic takes the number of the previous topic that has the most similar words."""
        ids = previous.vocabulary.find(Tokens.whole(self.vocabulary.words))
        old, new = previous.word_probabilities[ids[ids >= 0]], self.word_probabilities[ids >= 0]
        order = order_like(np.sqrt(old).T @ np.sqrt(new))
        phi = self.state.arrays["phi"].copy()
        phi[:, : len(order)] = phi[:, order]
        arrays = self.state.arrays | {"phi": phi, "shares": self.state.arrays["shares"][order]}
        return type(self)(self.params, replace(self.state, arrays=arrays))

    def top_words(self, count: int = 10) -> pa.Table:
        """`topic`, `word` and `probability`, for each topic's likeliest words."""
        phi = self.word_probabilities.T
        ids = np.argsort(-phi, axis=1, kind="stable")[:, :count]
        return pa.table(
            {
                "topic": np.repeat(np.arange(len(phi)), ids.shape[1]),
                "word": self.vocabulary.words.take(ids.ravel()),
                "probability": np.take_along_axis(phi, ids, 1).ravel(),
            }
        )

    def export(self, format: str) -> pa.Table:
        if format == "words":
            return self.top_words(_WORDS_EXPORTED)
        columns = {f"topic_{k}": column for k, column in enumerate(self.word_probabilities.T)}
        return pa.table({"word": self.vocabulary.words} | columns)

    def pictures(self, sample: pa.RecordBatch) -> list[AnyPicture]:
        bags = bags_of(self.tokenizer(sample.column("text")), self.vocabulary)
        mixtures = self._mixtures(bags)[np.diff(bags.offsets) > 0]
        return draw(self.top_words(), self.state.arrays["shares"].tolist(), mixtures)
