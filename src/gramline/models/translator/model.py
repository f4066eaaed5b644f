"""The `translator` kind."""

from collections.abc import Mapping
from functools import cached_property
from itertools import chain
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import Arrays, joined_ranges, lists_from, offsets_of, owners_of
from gramline.core.pictures import AnyPicture
from gramline.models.common.parallel_text import SIDES, Text, ends_sentence
from gramline.models.contract import Uses, used_model
from gramline.models.dataset import Dataset
from gramline.models.ngram.model import Ngram
from gramline.models.roles import Role
from gramline.models.text.tokenizer import TextModel, Tokenizer
from gramline.models.text.tokens import Tokens
from gramline.models.text.vocabulary import UNKNOWN, Vocabulary
from gramline.models.translator import pictures, scoring, segments
from gramline.models.translator.abbreviations import without_double_dots
from gramline.models.translator.decoder import Decoder
from gramline.models.translator.features import NAMES, parse_weights
from gramline.models.translator.forms import Forms
from gramline.models.translator.markup import Marked, Reader
from gramline.models.translator.params import TranslatorOptions, TranslatorParams
from gramline.models.translator.paths import Translations
from gramline.models.translator.phrases import unpack_places
from gramline.models.translator.quotes import with_marks
from gramline.models.translator.surface import GLUE, Surface, first_letter_cases
from gramline.models.translator.tags import restore
from gramline.models.translator.training import fit


class Translator(TextModel[TranslatorParams]):
    kind = "translator"
    revision = 3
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
    token_bytes = 1000

    @classmethod
    def train(cls, data: Dataset, params: TranslatorParams, uses: Uses) -> Self:
        extra_lm = used_model(uses, "lm", Ngram)
        tokenizer = Tokenizer.fit(params, uses, chain.from_iterable(map(data.column, SIDES)))
        return cls(params, fit(data, params, tokenizer, extra_lm))

    def apply(self, batch: pa.RecordBatch, options: TranslatorOptions) -> Mapping[str, pa.Array]:
        arrays, nbest = self.state.arrays, max(options.nbest, 1)
        weights = parse_weights(options.weights, arrays["weights"], "extra_lm" in self.state.parts)
        marked = self._reader.read(batch.column("source"))
        rows, is_raw = self._surface.unglued(marked.text), self._surface.is_raw
        breaks = [
            rows.offsets[row] + tag.position
            for row, tags in marked.tags.items()
            for tag in tags
            if tag.is_block
        ]
        offsets = segments.sentence_offsets(rows, is_raw, breaks, marked.is_literal)
        ids = self._forms.ids(rows._replace(offsets=offsets), is_raw)
        ids[marked.is_literal] = UNKNOWN
        decoder = Decoder(arrays, self.state.parts, self.params)
        decoded = decoder(ids, offsets, weights, options.beam or self.params.beam, nbest)
        decoded = segments.join(decoded, np.searchsorted(offsets, rows.offsets), nbest)
        texts = self._write(decoded, marked, breaks)
        best = pa.array(decoded.offsets[:-1], mask=np.asarray(batch.column("source").is_null()))
        columns = {"translation": texts.take(best)}
        if options.nbest:
            features = pa.StructArray.from_arrays(list(decoded.features.T), NAMES)
            names = ["translation", "score", "features"]
            entries = pa.StructArray.from_arrays([texts, decoded.scores, features], names)
            columns["nbest"] = lists_from(entries, decoded.offsets)
        return columns

    def evaluate(self, batch: pa.RecordBatch) -> Arrays:
        outputs = self.apply(batch, TranslatorOptions())["translation"]
        return scoring.statistics(outputs, batch.column("target"))

    def translate(self, source: str, **options: Any) -> str:
        """One text's translation. It takes the options of `apply`."""
        batch = pa.record_batch({"source": pa.array([source], pa.string())})
        columns = self.apply(batch, TranslatorOptions.parse(options, "option"))
        return str(columns["translation"][0].as_py())

    @property
    def weights(self) -> dict[str, float]:
        """A translation's score is the sum of its features times these."""
        return dict(zip(NAMES, self.state.arrays["weights"].tolist(), strict=True))

    def export(self, format: str) -> pa.Table:
        arrays, columns = self.state.arrays, {}
        places = arrays["phrase_places"], arrays["entry_places"]
        for side, vocabulary, side_places in zip(SIDES, self._vocabularies, places, strict=True):
            firsts, lengths = unpack_places(side_places)
            ids = arrays[f"{side}_ids"][joined_ranges(firsts, lengths)]
            words = pc.replace_substring(vocabulary.words, GLUE, "￭")
            columns[side] = Text(words, ids, offsets_of(lengths)).joined_by_spaces()
        columns["source"] = columns["source"].take(owners_of(arrays["phrase_entries"]))
        features = arrays["entry_features"].T.astype(np.float32, order="C")
        columns |= dict(zip(NAMES, features, strict=False))
        return pa.table(columns).drop_columns(["words", "phrases", "unknown"]).sort_by("source")

    def pictures(self, sample: pa.RecordBatch) -> list[AnyPicture]:
        rows = pictures.short_examples(sample)
        translations = self.apply(rows, TranslatorOptions())["translation"]
        return [pictures.listing(rows, translations), pictures.weight_bars(self.weights)]

    def _write(self, decoded: Translations, marked: Marked, breaks: list[int]) -> pa.Array:
        """Each translation's text. `breaks` are the source tokens that start a block."""
        source, word_offsets = marked.text, decoded.word_offsets
        copied = decoded.words < 0  # A word that is passed through keeps its glue.
        originals = source.words.take(source.ids[decoded.origins])
        translated = self._vocabularies[1].words.take(pa.array(decoded.words, mask=copied))
        words = pc.if_else(copied, originals, translated)
        words = with_marks(words, word_offsets, self.state.meta.get("quotes", []))
        if self.state.meta["capitalizes"]:
            words = self._capitalized(words, decoded, marked, breaks)
        words = without_double_dots(words, word_offsets)
        texts = self._surface.write(words, word_offsets)
        if not marked.tags:
            return texts
        written, widths = texts.to_pylist(), self._surface.widths(words)
        for row, tags in marked.tags.items():
            for number in range(*decoded.offsets[row : row + 2]):
                tokens = slice(*word_offsets[number : number + 2])
                origins = decoded.origins[tokens] - source.offsets[row]
                written[number] = restore(written[number], tags, origins, widths[tokens])
        return pa.array(written, texts.type)

    def _capitalized(
        self, words: pa.Array, decoded: Translations, marked: Marked, breaks: list[int]
    ) -> pa.Array:
        """Each sentence starts with a capital, unless its source starts small, as after "etc."."""
        source = self._surface.unglued(marked.text)
        blocks = np.union1d(source.offsets, np.array(breaks, np.int64))
        sentences = np.union1d(blocks, 1 + np.flatnonzero(ends_sentence(source.words)[source.ids]))
        _, starts_small = first_letter_cases(source._replace(offsets=sentences))
        starts_small &= ~marked.is_literal[sentences[:-1]]
        sentence_of_word = np.searchsorted(sentences, decoded.origins, "right") - 1
        allowed = ~starts_small[sentence_of_word] & ~marked.is_literal[decoded.origins]
        block_of_word = np.searchsorted(blocks, decoded.origins, "right") - 1
        block_starts = np.flatnonzero(np.diff(block_of_word, prepend=-1))
        starts = np.union1d(decoded.word_offsets, block_starts)
        return self._surface.capitalize(words, starts, allowed)

    @cached_property
    def _forms(self) -> Forms:
        arrays = self.state.arrays
        return Forms(self._vocabularies[0], arrays["source_ids"], arrays["usual_forms"])

    @cached_property
    def _reader(self) -> Reader:
        entities = pa.array(["apos", "quot"])  # Text that was tokenised for Moses has these.
        learnt = self._vocabularies[0].find(Tokens.whole(entities)) != UNKNOWN
        return Reader(self._surface, entities.filter(learnt).to_pylist())

    @cached_property
    def _surface(self) -> Surface:
        # An older model learnt "U.S." as four tokens, and would not know it as one.
        return Surface(self.tokenizer, self.state.meta.get("joins_abbreviations", False))

    @cached_property
    def _vocabularies(self) -> list[Vocabulary]:
        return [Vocabulary.from_arrays(self.state.arrays, f"{side}_words") for side in SIDES]
