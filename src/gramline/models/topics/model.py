"""The `topics` kind."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Self

import msgspec
import numpy as np
import pyarrow as pa

from gramline.core.arrays import Array, Arrays, Float32Array, Float64Array, frozen, offsets_of
from gramline.core.pictures import AnyPicture, Bars, Histogram, Listing
from gramline.models.common.pairing import order_like
from gramline.models.contract import Model, Uses
from gramline.models.dataset import Dataset
from gramline.models.metrics import Metric
from gramline.models.roles import Role
from gramline.models.text.bags import MOST_CANDIDATES, Bags, bags_of, documents_of, find_lexicon
from gramline.models.text.tokenizer import TextModel
from gramline.models.text.tokens import Tokens
from gramline.models.text.vocabulary import Vocabulary
from gramline.models.topics.completion import Remainder, Runs, odd_positions, text_halves
from gramline.models.topics.expectation import infer, word_chances
from gramline.models.topics.params import TopicsParams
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
            False,
            ("nats", "predicted"),
            lambda nats, predicted: np.exp(nats / predicted),
        ),
        Metric(
            "oov_rate",
            "The share of tokens that were trimmed or never seen, which perplexity leaves out.",
            False,
            ("oov", "tokens"),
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
        return Vocabulary.from_arrays(self.state.arrays)

    @property
    def word_probabilities(self) -> Float32Array:
        """A row for each word of `vocabulary`, and a column for each topic."""
        return self.state.arrays["phi"][:, : self.params.topics]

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
            return self._evaluate_in_full(batch.column("text"))
        every = self._runs(self.tokenizer(batch.column("text")))
        known = every.where(every.ids >= 0)
        odd, tokens = odd_positions(known.offsets), np.diff(every.offsets)
        hidden = known.where(odd)
        return {
            "nats": -self._complete(known.where(~odd), hidden),
            "predicted": np.diff(hidden.offsets),
            "oov": tokens - np.diff(known.offsets),
            "tokens": tokens,
        }

    def _evaluate_in_full(self, texts: pa.Array) -> Arrays:
        """Completion of every token, known or not."""
        if self.state.meta["contest"] == "tokens":
            tokens = self.tokenizer(texts)
            shown, asked = self._runs(tokens), odd_positions(tokens.row_offsets)
            every, shown = shown, shown.where(~asked)
            predicted = every.sums(asked)
        else:
            first, second, predicted = text_halves(texts)
            tokens = self.tokenizer(second)
            every, shown = self._runs(tokens), self._runs(self.tokenizer(first))
            asked = np.ones(len(every.ids), np.bool_)
        known = every.ids >= 0
        logs = every.sums(asked * Remainder(self.state.arrays).log_chances(tokens, known))
        logs = logs + self._complete(shown, every.where(asked & known))
        return {"nats": -logs, "predicted": predicted}

    def _runs(self, tokens: Tokens) -> Runs:
        return Runs(self.vocabulary.find(tokens), tokens.row_offsets)

    def _complete(self, shown: Runs, hidden: Runs) -> Array:
        """The log-probability of each row's hidden words, given those shown."""
        mixtures = self._mixtures(Bags.of(*shown, len(self.vocabulary)))
        chances = np.empty(len(hidden.ids))
        word_chances(
            hidden.offsets, hidden.ids, frozen(self.state.arrays["phi"]), mixtures, chances
        )
        return hidden.sums(np.log(chances))

    def contenders(self, champion: Self, data: Dataset) -> tuple[Model[Any], Model[Any]]:
        """Both pay for every token, so the one with fewer words has no easier task."""
        same = self.tokenizer.fingerprint == champion.tokenizer.fingerprint
        contest = "tokens" if same else "text"
        return self._paying_in_full(data, contest), champion._paying_in_full(data, contest)

    def _paying_in_full(self, data: Dataset, contest: str) -> Self:
        untrimmed = msgspec.structs.replace(
            self.params, trim=False, min_documents=1, max_share=1, max_words=MOST_CANDIDATES // 2
        )
        corpus = find_lexicon(lambda: documents_of(data), self.tokenizer, untrimmed)
        arrays = self.state.arrays | Remainder.fit(corpus, self.vocabulary)
        return type(self)(
            self.params, replace(self.state, arrays=arrays, meta={"contest": contest})
        )

    def succeeding(self, previous: Self, data: Dataset) -> Self:
        """Each topic takes the number of the previous topic whose words are most like its own."""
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
        columns = {f"topic_{k}": own for k, own in enumerate(self.word_probabilities.T)}
        return pa.table({"word": self.vocabulary.words} | columns)

    def pictures(self, sample: pa.RecordBatch) -> list[AnyPicture]:
        shares = self.state.arrays["shares"].tolist()
        words = np.array(self.top_words()["word"].to_pylist()).reshape(len(shares), -1)
        bags = bags_of(self.tokenizer(sample.column("text")), self.vocabulary)
        leading = self._mixtures(bags)[np.diff(bags.offsets) > 0].max(1)
        counts, edges = np.histogram(leading, 20, (0, 1))
        return [
            Listing(
                title="Topics",
                caption="Each topic's share of the training tokens, and its likeliest words.",
                quotes_corpus=True,
                header=["topic", "share", "words"],
                rows=[[str(k), shares[k], ", ".join(own)] for k, own in enumerate(words)],
            ),
            Bars(
                title="Topic sizes",
                caption="Each topic's share of the training tokens.",
                labels=[str(k) for k in range(len(shares))],
                values=shares,
            ),
            Histogram(
                title="Focus",
                caption="Documents by the share of their main topic. Near 1, they have only one.",
                x_label="share of the main topic",
                edges=edges.tolist(),
                counts=(counts * 1.0).tolist(),
            ),
        ]
