"""The `aligner` kind."""

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import Any, ClassVar, Self, cast

import numpy as np
import pyarrow as pa

from gramline.core.arrays import Array, Arrays, Float64Array, lists_from
from gramline.core.errors import InputError
from gramline.core.pictures import AnyPicture
from gramline.models.aligner import pictures as drawing
from gramline.models.aligner.cleaning import (
    SAMPLE_BYTES,
    SAMPLE_ROWS,
    cleaning_columns,
    learn_checks,
    saved_checks,
)
from gramline.models.aligner.em import SMOOTHING
from gramline.models.aligner.gold import Gold, read_links
from gramline.models.aligner.inference import word_parameters
from gramline.models.aligner.links import Links
from gramline.models.aligner.pairs import Alignment, Pairs, row_sums
from gramline.models.aligner.params import AlignerOptions, AlignerParams
from gramline.models.aligner.training import fit
from gramline.models.aligner.words import Words
from gramline.models.common.parallel_text import SIDES, Sentences, Text
from gramline.models.contract import Uses, used_model
from gramline.models.dataset import Dataset
from gramline.models.metrics import Metric
from gramline.models.roles import Role
from gramline.models.text.tokenizer import TextModel, Tokenizer
from gramline.models.text.tokens import Tokens, split
from gramline.models.text.vocabulary import UNKNOWN

METRICS = (
    Metric(
        "cross_entropy",
        "Bits for each space-separated word of a side, given the other side.",
        higher_is_better=False,
        statistics=("bits", "words"),
    ),
    Metric(
        "aer",
        "Alignment error rate: 0 if every sure link is found, and no wrong one.",
        higher_is_better=False,
        statistics=("proposed_sure", "proposed_possible", "proposed", "sure"),
        formula=lambda sure_hits, possible_hits, proposed, sure: (
            1 - (sure_hits + possible_hits) / (proposed + sure)
        ),
    ),
    Metric(
        "precision",
        "The share of links that gold allows.",
        higher_is_better=True,
        statistics=("proposed_possible", "proposed"),
    ),
    Metric(
        "recall",
        "The share of sure gold links that are found.",
        higher_is_better=True,
        statistics=("proposed_sure", "sure"),
    ),
)
_DEFAULT = AlignerOptions()


class Aligner(TextModel[AlignerParams]):
    kind = "aligner"
    revision = 3
    params_type = AlignerParams
    options_type = AlignerOptions
    roles = (Role("source"), Role("target"), Role("links", optional=True, gold=True))
    uses: ClassVar[dict[str, str]] = TextModel.uses | {
        "start": "An aligner to go on from. Its counts are kept, and the new ones added."
    }
    metrics = METRICS
    main_output = "links"
    ranking = ("score", "high")
    apply_bytes = 2 << 20
    token_bytes = 80
    exports: ClassVar[dict[str, str]] = {
        "lexicon": "Pairs of words, with both directions' probabilities."
    }

    @classmethod
    def train(cls, data: Dataset, params: AlignerParams, uses: Uses) -> Self:
        model = cls.for_linking(data, params, uses)
        sample = data.sample(SAMPLE_ROWS, params.seed)
        sample = sample.take(np.arange(0, len(sample), 1 + sample.nbytes // SAMPLE_BYTES))
        learnt = learn_checks(sample, model.tokenizer, model.pairs, params.seed)
        # A model that goes on from a few new pairs keeps the checks that it started with.
        for checks in [saved_checks(uses["start"].state), learnt] if "start" in uses else [learnt]:
            model.state.arrays |= checks.arrays
            model.state.meta |= checks.meta
        return model

    @classmethod
    def for_linking(cls, data: Dataset, params: AlignerParams, uses: Uses) -> Self:
        """A model that links and scores pairs, but cannot tell foreign or partial ones."""
        start = used_model(uses, "start", cls)
        if start is None:
            texts = chain.from_iterable(map(data.column, SIDES))
            return cls(params, fit(data, params, Tokenizer.fit(params, uses, texts), None))
        tokenizer = Tokenizer(params, start.state)
        if tokenizer.fingerprint != start.tokenizer.fingerprint:
            old = start.params
            raise InputError(
                f"The model used as start has tokenizer={old.tokenizer}, unicode={old.unicode}, "
                f"lowercase={old.lowercase} and fold_digits={old.fold_digits}. Train with the same."
            )
        return cls(params, fit(data, params, tokenizer, start.state.arrays))

    def apply(
        self, batch: pa.RecordBatch, options: AlignerOptions
    ) -> Mapping[str, pa.Array | Array]:
        sides = self.sentences(batch)
        pairs = self.pairs(sides)
        alignment = pairs.align(options.symmetrize, options.threshold)
        by_words = options.positions == "words" or (
            options.positions == "auto" and not self.state.meta["unspaced"]
        )
        links = Links.of(alignment.links, sides, by_fields=by_words)
        scores = pairs.scores(alignment)
        columns = {"links": links.pharaoh(), "score": pa.array(scores, mask=~pairs.usable)}
        if not by_words:
            columns["source_tokens"], columns["target_tokens"] = map(Sentences.token_lists, sides)
        if options.posteriors:
            columns["posteriors"] = lists_from(links.posterior, links.offsets)
        if options.likelihood:
            names = "log10_source_given_target", "log10_target_given_source"
            for name, log_probs in zip(names, self._log_probs(sides, alignment), strict=True):
                columns[name] = pa.array(log_probs / np.log(10), mask=~pairs.usable)
        if options.picture:
            words = [
                split(batch.column(name), "whitespace").lists() if by_words else side.token_lists()
                for name, side in zip(SIDES, sides, strict=True)
            ]
            columns["picture"] = drawing.draw(words[0], words[1], links)
        if options.clean:
            low_score = scores <= self.least_score(options.false_accepts)
            columns |= cleaning_columns(
                batch,
                sides,
                pairs,
                low_score=low_score,
                words=self.words,
                state=self.state,
                options=options,
            )
        return columns

    def evaluate(self, batch: pa.RecordBatch) -> Arrays:
        sides, has_gold = self.sentences(batch), "links" in batch.schema.names
        pairs = self.pairs(sides)
        alignment = pairs.align(_DEFAULT.symmetrize if has_gold else None, _DEFAULT.threshold)
        heights, widths = (np.diff(side.field_offsets) for side in sides)
        statistics = {
            "bits": sum(self._log_probs(sides, alignment)) / -np.log(2) * pairs.usable,
            "words": (heights + widths) * pairs.usable,
        }
        if has_gold:
            links = Links.of(alignment.links, sides, by_fields=True)
            gold = Gold.parse(batch.column("links"))
            statistics |= gold.statistics(links, heights, widths, batch.column("source"))
        return statistics

    def align(self, source: str, target: str, **options: object) -> list[tuple[int, int]]:
        """One pair's links. It takes the options of `apply`."""
        links = self._apply_one(source, target, options)["links"]
        return [(int(i), int(j)) for i, j in (link.split("-") for link in links.split())]

    def log10_prob(self, source: str, target: str) -> float | None:
        """log10 P(source | target), summed over all alignments. None if a side is empty."""
        row = self._apply_one(source, target, {"likelihood": True})
        return cast(float | None, row["log10_source_given_target"])

    def draw(self, source: str, target: str, **options: object) -> str:
        """One pair's links, as a picture in text."""
        return str(self._apply_one(source, target, options | {"picture": True})["picture"])

    def read_gold(self, path: str | os.PathLike[str]) -> pa.Array:
        """A file of gold links in Pharaoh or NAACL form, as a `links` column for its first rows."""
        return read_links(path)

    def least_score(self, false_accepts: float = _DEFAULT.false_accepts) -> float:
        """The score that is exceeded by this share of the mismatched pairs that training made."""
        return float(np.quantile(self.state.arrays["mismatched_scores"], 1 - false_accepts))

    def export(self, format: str) -> pa.Table:
        arrays = self.state.arrays
        counts, words, shares = arrays["pair_weight"], {}, {}
        for side, other, side_words in zip(SIDES, SIDES[::-1], self.words, strict=True):
            ids = arrays[f"pair_{side}"]
            words[side] = side_words.vocabulary.words.take(ids)
            share = np.minimum(counts / arrays[f"{side}_links"][ids], 1)
            shares[f"p_{other}_given_{side}"] = share.astype(np.float32)
        lexicon = pa.table(words | {"count": counts} | shares)
        return lexicon.sort_by([("source", "ascending"), ("count", "descending")])

    def pictures(self, sample: pa.RecordBatch) -> list[AnyPicture]:
        sides = self.sentences(sample)
        pairs = self.pairs(sides)
        scores = pairs.scores(pairs.align(None))
        pictures: list[AnyPicture] = []
        if pairs.usable.any():
            if (row := drawing.example_row(sides, pairs.usable, scores)) is not None:
                example = self.sentences(sample[row : row + 1])
                pictures.append(drawing.heat_map(example, self.pairs(example)))
            pictures.append(drawing.score_histogram(scores[pairs.usable], self.least_score()))
        return [*pictures, drawing.commonest_pairs(self.export("lexicon"))]

    @cached_property
    def words(self) -> list[Words]:
        """The words that it knows, of the source and of the target."""
        return [Words.from_arrays(self.state.arrays, side) for side in SIDES]

    def sentences(self, batch: pa.RecordBatch) -> list[Sentences]:
        """The batch's source and target, each cut into tokens."""
        return [Sentences.read(batch.column(side), self.tokenizer) for side in SIDES]

    def pairs(self, sides: Sequence[Sentences | Text]) -> Pairs:
        """Sentence pairs with the parameters of their words, ready to be aligned."""
        parameters = dict(self.state.arrays)
        for name, words, side in zip(SIDES, self.words, sides, strict=True):
            parameters |= word_parameters(self.state.arrays, name, words.forms(side.words))
        return Pairs([side.ids for side in sides], [side.offsets for side in sides], parameters)

    def _apply_one(self, source: str, target: str, options: Mapping[str, object]) -> dict[str, Any]:
        batch = pa.record_batch([pa.array([text], pa.string()) for text in (source, target)], SIDES)
        columns = self.apply(batch, AlignerOptions.parse(options, "option"))
        return dict(pa.table(dict(columns)).to_pylist()[0])

    def _log_probs(self, sides: list[Sentences], alignment: Alignment) -> list[Float64Array]:
        """Each row's log P(source | target), and the reverse. Unknown words are spelt out."""
        log_probs = []
        for number, side in enumerate(sides):
            ids = self.words[number].vocabulary.find(Tokens.whole(side.words))
            unigrams = self._unigrams[number][ids]
            if (unknown := ids == UNKNOWN).any():
                spelt = self.words[number].spelling.log10_probs(side.words.filter(unknown))
                unigrams[unknown] += spelt * np.log(10)
            independent = row_sums(unigrams[side.ids], side.offsets)
            log_probs.append(alignment.log_ratios[number] + independent)
        return log_probs

    @cached_property
    def _unigrams(self) -> list[Float64Array]:
        """Each word's log probability, and last that of any unknown word (Good-Turing)."""
        log_probs = []
        for side in SIDES:
            counts = self.state.arrays[f"{side}_occurrences"]
            unknown = min(((counts == 1).sum() + 1) / (counts.sum() + 2), 0.5)
            shares = (counts + SMOOTHING) / (counts + SMOOTHING).sum()
            log_probs.append(np.log(np.append((1 - unknown) * shares, unknown)))
        return log_probs
