"""The `translator` kind."""

from collections.abc import Mapping
from functools import cached_property
from itertools import chain
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import Arrays, lists_from, offsets_of, owners_of
from gramline.core.errors import InputError
from gramline.core.pictures import AnyPicture, Bars, Listing
from gramline.models.aligner.sentences import SIDES, ranges
from gramline.models.contract import Uses
from gramline.models.dataset import Dataset
from gramline.models.ngram.model import Ngram
from gramline.models.roles import Role
from gramline.models.text.tokenizer import TextModel, Tokenizer
from gramline.models.text.vocabulary import Vocabulary
from gramline.models.translator import scoring, segments
from gramline.models.translator.decoder import Decoder
from gramline.models.translator.features import NAMES, parse_weights
from gramline.models.translator.params import TranslatorOptions, TranslatorParams
from gramline.models.translator.phrases import unpack
from gramline.models.translator.surface import GLUE, Surface, capitals
from gramline.models.translator.training import fit


class Translator(TextModel[TranslatorParams]):
    kind = "translator"
    revision = 2
    params_type = TranslatorParams
    options_type = TranslatorOptions
    roles = (Role("source"), Role("target", gold=True))
    uses: ClassVar[dict[str, str]] = TextModel.uses | {
        "lm": "A larger n-gram model of the target language, beside the one that is trained."
    }
    metrics = scoring.METRICS
    main_output = "translation"
    exports: ClassVar[dict[str, str]] = {"phrases": "The phrase table, with each pair's features."}
    apply_bytes = 16 << 10

    @classmethod
    def train(cls, data: Dataset, params: TranslatorParams, uses: Uses) -> Self:
        extra = uses.get("lm")
        if extra is not None and not isinstance(extra, Ngram):
            raise InputError(f"The model used as lm is of the kind {extra.kind}, not ngram.")
        tokenizer = Tokenizer.fit(params, uses, chain.from_iterable(map(data.column, SIDES)))
        return cls(params, fit(data, params, tokenizer, extra))

    def apply(self, batch: pa.RecordBatch, options: TranslatorOptions) -> Mapping[str, pa.Array]:
        arrays, wanted = self.state.arrays, max(options.nbest, 1)
        weights = parse_weights(options.weights, arrays["weights"], "extra_lm" in self.state.parts)
        marked = self._surface.read(batch.column("source"), glued=True)
        rows = self._surface.unglued(marked)
        ids = self._surface.known_ids(rows, self._vocabularies[0], arrays["usual_forms"])
        offsets = segments.sentence_offsets(rows, self._surface.is_raw)
        decoder = Decoder(arrays, self.state.parts, self.params)
        found = decoder(ids, offsets, weights, options.beam or self.params.beam, wanted)
        found = segments.join(found, np.searchsorted(offsets, rows.offsets), wanted)

        copied = found.words < 0
        originals = pa.array(rows.ids).take(pa.array(-1 - found.words, mask=~copied))
        words = pc.if_else(
            copied,
            marked.words.take(originals),
            self._vocabularies[1].words.take(pa.array(found.words, mask=copied)),
        )
        # A source that has no case follows the target's custom.
        capitalized = ~capitals(rows)[1] & self.state.meta["capitalizes"]
        texts = self._surface.write(
            words, found.word_offsets, capitalized[owners_of(found.offsets)]
        )
        best = pa.array(found.offsets[:-1], mask=np.asarray(batch.column("source").is_null()))
        columns = {"translation": texts.take(best)}
        if options.nbest:
            parts = pa.StructArray.from_arrays(list(found.features.T), NAMES)
            listed = pa.StructArray.from_arrays(
                [texts, found.scores, parts], ["translation", "score", "features"]
            )
            columns["nbest"] = lists_from(listed, found.offsets)
        return columns

    def evaluate(self, batch: pa.RecordBatch) -> Arrays:
        outputs = self.apply(batch, TranslatorOptions())["translation"]
        return scoring.statistics(outputs, batch.column("target"))

    def translate(self, source: str, **options: Any) -> str:
        """One text's translation. It takes the options of `apply`."""
        batch = pa.record_batch({"source": pa.array([source], pa.string())})
        return str(
            self.apply(batch, TranslatorOptions.parse(options, "option"))["translation"][0].as_py()
        )

    @property
    def weights(self) -> dict[str, float]:
        """A translation's score is the sum of its features times these."""
        return dict(zip(NAMES, self.state.arrays["weights"].tolist(), strict=True))

    def export(self, format: str) -> pa.Table:
        arrays, columns = self.state.arrays, {}
        places = arrays["phrase_places"], arrays["entry_places"]
        for side, vocabulary, own in zip(SIDES, self._vocabularies, places, strict=True):
            firsts, lengths = unpack(own)
            words = pc.replace_substring(vocabulary.words, GLUE, "￭").take(
                arrays[f"{side}_ids"][ranges(firsts, lengths)]
            )
            columns[side] = pc.binary_join(lists_from(words, offsets_of(lengths)), " ")
        columns["source"] = columns["source"].take(owners_of(arrays["phrase_entries"]))
        columns |= dict(
            zip(NAMES, arrays["entry_features"].T.astype(np.float32, order="C"), strict=False)
        )
        return pa.table(columns).drop_columns(["words", "phrases", "unknown"]).sort_by("source")

    def pictures(self, sample: pa.RecordBatch) -> list[AnyPicture]:
        rows = sample.filter(pc.less(pc.utf8_length(sample.column("source")), 200))[:12]
        rows = rows.append_column(
            "translation", self.apply(rows, TranslatorOptions())["translation"]
        )
        weights = {name: weight for name, weight in self.weights.items() if name != "unknown"}
        return [
            Listing(
                title="Some held-out translations",
                quotes_corpus=True,
                header=rows.schema.names,
                rows=[list(row.values()) for row in rows.to_pylist()],
            ),
            Bars(
                title="The weights",
                caption="How much each part counts in a translation's score.",
                labels=list(weights),
                values=list(weights.values()),
            ),
        ]

    @cached_property
    def _surface(self) -> Surface:
        return Surface(self.tokenizer)

    @cached_property
    def _vocabularies(self) -> list[Vocabulary]:
        return [Vocabulary.from_arrays(self.state.arrays, f"{side}_words") for side in SIDES]
