"""The `corrector` kind."""

from collections.abc import Mapping
from functools import cached_property
from typing import ClassVar, Self, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import Arrays, string_bytes
from gramline.core.pictures import AnyPicture
from gramline.models.common.fields import selected
from gramline.models.common.search.lattice import Search
from gramline.models.contract import Model, Uses
from gramline.models.corrector.comparison import compare
from gramline.models.corrector.lexicon import Lexicon
from gramline.models.corrector.params import CorrectorOptions, CorrectorParams
from gramline.models.corrector.pictures import draw
from gramline.models.corrector.proposals import PRIOR_WEIGHT, propose
from gramline.models.corrector.suggestions import suggestions_for
from gramline.models.corrector.training import fit
from gramline.models.corrector.typed import TypedText
from gramline.models.dataset import Dataset
from gramline.models.metrics import Metric
from gramline.models.ngram.model import Ngram
from gramline.models.roles import Role
from gramline.models.text.spans import spliced


class Corrector(Model[CorrectorParams]):
    """Corrects spelling in context: non-words, real-word slips, and words split or joined."""

    kind = "corrector"
    revision = 2
    params_type = CorrectorParams
    options_type = CorrectorOptions
    roles = (Role("text"), Role("target", optional=True, gold=True))
    uses: ClassVar[dict[str, str]] = {"lm": "An n-gram model of words, instead of training one."}
    metrics = (
        Metric(
            "word_accuracy",
            "The share of words that are right after correction.",
            higher_is_better=True,
            statistics=("correct", "words"),
        ),
        Metric(
            "fixed",
            "The share of misspelt words that are put right.",
            higher_is_better=True,
            statistics=("fixed", "errors"),
        ),
        Metric(
            "broken",
            "The share of right words that are changed.",
            higher_is_better=False,
            statistics=("broken", "right"),
        ),
    )
    main_output = "correction"
    token_bytes = 320

    @classmethod
    def train(cls, data: Dataset, params: CorrectorParams, uses: Uses) -> Self:
        return cls(params, fit(data, params, uses))

    @cached_property
    def lm(self) -> Ngram:
        """The n-gram model of right text."""
        return cast(Ngram, self.state.parts["lm"])

    @cached_property
    def lexicon(self) -> Lexicon:
        """The known words, and what each may be a slip for."""
        letters = cast(Ngram, self.state.parts["letters"])
        return Lexicon(self.state.arrays, self.lm, letters)

    def apply(self, batch: pa.RecordBatch, options: CorrectorOptions) -> Mapping[str, pa.Array]:
        texts = batch.column("text")
        typed = TypedText(texts, self.lm.tokenizer)
        proposals = propose(typed, self.lexicon, options.error_rate or self.params.error_rate)
        edges, rows, changes = proposals
        search = Search(edges, rows, self.lm.automaton, PRIOR_WEIGHT, options.beam)
        taken = search.paths().edges - len(typed.word)  # The changes' edges follow the tokens'.
        chosen = selected(changes, taken[(taken >= 0) & (taken < len(changes.first))])
        starts, stops = typed.starts[chosen.first], typed.stops[chosen.last]
        replacements = chosen.strings(typed, self.lexicon)
        added = {"correction": spliced(*string_bytes(texts), starts, stops, replacements)}
        if options.suggestions:
            added["suggestions"] = suggestions_for(
                texts, typed, proposals, search, self.lexicon, options.suggestions
            )
        return {name: pc.if_else(texts.is_valid(), column, None) for name, column in added.items()}

    def correct(self, text: str) -> str:
        """One text, corrected."""
        return str(self.apply(_one_row(text), CorrectorOptions())["correction"][0].as_py())

    def suggest(self, text: str, most: int = 5) -> list[dict[str, str | int | float]]:
        """The ranked readings of each doubtful word of one text, as `--suggestions` gives them."""
        options = CorrectorOptions.parse({"suggestions": max(most, 1)})
        return list(self.apply(_one_row(text), options)["suggestions"][0].as_py())

    def evaluate(self, batch: pa.RecordBatch) -> Arrays:
        # Without targets, the version that changes least would look best, so nothing is measured.
        if "target" not in batch.schema.names:
            return {"words": np.zeros(len(batch))}
        corrections = self.apply(batch, CorrectorOptions())["correction"]
        return compare(batch.column("text"), corrections, batch.column("target"))

    def pictures(self, sample: pa.RecordBatch) -> list[AnyPicture]:
        return draw(self.apply(sample, CorrectorOptions(suggestions=1))["suggestions"].flatten())


def _one_row(text: str) -> pa.RecordBatch:
    return pa.record_batch({"text": pa.array([text], pa.string())})
