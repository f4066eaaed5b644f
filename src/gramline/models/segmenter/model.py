"""The `segmenter` kind."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import Array, Arrays, lists_from, owners_of, strings_from
from gramline.core.errors import InputError
from gramline.core.limits import limits
from gramline.core.pictures import AnyPicture, Bars, Listing
from gramline.core.settings import Settings, about, file_about
from gramline.models.contract import Model, Params, State, Uses
from gramline.models.dataset import Dataset
from gramline.models.metrics import Metric
from gramline.models.ngram.model import Ngram
from gramline.models.roles import Role
from gramline.models.segmenter.corpus import Gold
from gramline.models.segmenter.cutter import Cutter
from gramline.models.segmenter.training import Learned, from_list, from_text, looks_listed
from gramline.models.segmenter.units import Units
from gramline.models.text.spans import character_places, stretches
from gramline.models.text.tokenizer import SPACE_MARK
from gramline.models.text.tokens import Tokens
from gramline.models.text.vocabulary import UNKNOWN, Vocabulary
from gramline.models.text.wordlist import parse_word_list, read_word_list

_GRAPH_BYTES, _PATH_BYTES = 500, 50  # What ranking takes for each unit, and more for each path.


class SegmenterParams(Params, frozen=True, kw_only=True):
    dictionary: Annotated[
        str | None,
        file_about(
            "Lines of `word [count] [tag]`. A word with no count is always kept whole, one with a "
            "count is favoured, and one with the count 0 is always cut."
        ),
    ] = None
    order: Annotated[
        int, about("Longest n-gram of words. Above 2, the search is slower.", ge=1, le=5)
    ] = 2
    epochs: Annotated[int, about("Passes of the character model over the text.", ge=1)] = 10
    source: Annotated[
        Literal["auto", "text", "list"],
        about("Whether the input is spaced text, or a list of words with counts."),
    ] = "auto"


class SegmenterOptions(Settings, frozen=True, kw_only=True):
    offsets: Annotated[
        bool, about("Add `starts` and `ends`: each word's place in the text, in characters.")
    ] = False
    nbest: Annotated[
        int, about("Add `nbest`: this many segmentations, with probabilities.", ge=0, le=1000)
    ] = 0


def _f1(right: Array, found: Array, gold: Array) -> Array:
    return np.asarray(2 * right / (found + gold))


class Segmenter(Model[SegmenterParams]):
    """Cuts Chinese, and other text without spaces, into words."""

    kind = "segmenter"
    revision = 2
    params_type = SegmenterParams
    options_type = SegmenterOptions
    roles = (Role("text"),)
    uses: ClassVar[dict[str, str]] = {"segmenter": "A segmenter to give another dictionary."}
    metrics = (
        Metric(
            "f1",
            "The harmonic mean of precision and recall.",
            True,
            ("right", "found", "gold"),
            _f1,
        ),
        Metric(
            "oov_recall",
            "The share of the unknown words that are found.",
            True,
            ("unknown_right", "unknown"),
        ),
        Metric(
            "precision", "The share of the words found that are right.", True, ("right", "found")
        ),
        Metric("recall", "The share of the right words that are found.", True, ("right", "gold")),
        Metric(
            "oov_rate",
            "The share of the right words that training never had.",
            False,
            ("unknown", "gold"),
        ),
    )
    main_output = "words"
    exports: ClassVar[dict[str, str]] = {"dictionary": "Each word of the training and its count."}
    apply_bytes = 1 << 17

    @classmethod
    def train(cls, data: Dataset, params: SegmenterParams, uses: Uses) -> Self:
        entries = read_word_list(data, params.dictionary)
        if base := uses.get("segmenter"):
            if not isinstance(base, Segmenter):
                raise InputError(f"The model used as segmenter is of the kind {base.kind}.")
            cutter, counts = base.cutter, base.state.arrays["counts"]
            state = State(base.vocabulary.to_arrays() | {"counts": counts})
            if data.columns:
                state.notes.append("A segmenter is used, so the input was not learned from.")
            learned = Learned(cutter.tagger(), cutter.lm, cutter.weight, state)
        elif not data.columns:
            learned, entries = from_list(entries)
        elif params.source == "list" or (params.source == "auto" and looks_listed(data)):
            learned, pinned = from_list(parse_word_list(data, "The input"))
            entries = pinned.plus(entries)
        else:
            learned = from_text(data, params.order, params.epochs, params.seed)
        state = learned.state
        state.arrays |= Cutter.build(
            learned.tagger, learned.lm, learned.weight, entries
        ).to_arrays()
        state.parts["lm"], state.meta["weight"] = learned.lm, learned.weight
        return cls(params, state)

    @cached_property
    def cutter(self) -> Cutter:
        lm = self.state.parts["lm"]
        assert isinstance(lm, Ngram)
        return Cutter.from_arrays(self.state.arrays, lm, self.state.meta["weight"])

    @cached_property
    def vocabulary(self) -> Vocabulary:
        """The words of the training, as they were written."""
        return Vocabulary.from_arrays(self.state.arrays)

    def apply(self, batch: pa.RecordBatch, options: SegmenterOptions) -> Mapping[str, pa.Array]:
        texts = batch.column("text")
        units = self.cutter.units(texts)
        starts, stops, rows = self.cutter.cut(units)
        added = {"words": lists_from(_strings(units, starts, stops), rows)}
        if options.offsets:
            places = character_places(units.data)[units.starts]
            origins = places[units.rows[owners_of(rows)]]
            added["starts"] = lists_from(places[starts] - origins, rows)
            added["ends"] = lists_from(places[stops] - origins, rows)
        if options.nbest:
            added["nbest"] = self._ranked(units, options.nbest)
        if texts.null_count:
            return {name: pc.if_else(texts.is_valid(), own, None) for name, own in added.items()}
        return added

    def _ranked(self, units: Units, most: int) -> pa.Array:
        if len(units.symbols) * (_GRAPH_BYTES + most * _PATH_BYTES) > limits().memory:
            raise InputError(
                f"{most} segmentations of {len(units.symbols):,} characters at a time would not "
                "fit in memory. Lower nbest, or cut the longest rows into sentences."
            )
        found = self.cutter.rank(units, most)
        words = stretches(units.data, units.starts[found.starts], units.starts[found.stops])
        fields = [lists_from(words.strings(), found.offsets), found.probabilities]
        return lists_from(pa.StructArray.from_arrays(fields, ["words", "probability"]), found.rows)

    def _words(self, texts: pa.Array) -> pa.Array:
        return self.apply(pa.record_batch({"text": texts}), SegmenterOptions())["words"]

    def cut(self, text: str) -> list[str]:
        """The words of one text."""
        return list(self._words(pa.array([text], pa.string()))[0].as_py())

    def spaced(self, texts: pa.Array) -> pa.Array:
        """Each text with spaces between its words, and its line breaks kept."""
        lines = pc.split_pattern(texts.fill_null(""), "\n")
        found = self._words(lines.flatten())
        # A dictionary entry may hold a space, and is still one token.
        words = lists_from(
            pc.replace_substring(found.values, " ", SPACE_MARK), found.offsets.to_numpy()
        )
        return pc.binary_join(
            lists_from(pc.binary_join(words, " "), lines.offsets.to_numpy()), "\n"
        )

    def evaluate(self, batch: pa.RecordBatch) -> Arrays:
        gold = Gold.of(batch.column("text"))
        return gold.compare(self._words(gold.joined("")), self.vocabulary)

    def export(self, format: str) -> Iterable[bytes]:
        counts = self.state.arrays["counts"]
        order = np.argsort(-counts, kind="stable")
        numbers = pa.array(np.ceil(counts[order]).astype(np.int64)).cast(pa.string())
        lines = pc.binary_join_element_wise(self.vocabulary.words.take(order), numbers, " ")
        return ["".join(f"{line}\n" for line in lines.to_pylist()).encode()]

    def pictures(self, sample: pa.RecordBatch) -> list[AnyPicture]:
        lines = Gold.of(sample.column("text")).joined("")
        words = self._words(lines).flatten()
        new = words.filter(self.vocabulary.find(Tokens.whole(words)) == UNKNOWN).to_pylist()
        lengths = np.bincount(pc.utf8_length(words).to_numpy().clip(max=6), minlength=7)[1:]
        short = lines.filter(pc.less_equal(pc.utf8_length(lines), 40))[:500]
        ranked = self._ranked(self.cutter.units(short), 2).to_pylist()
        close = sorted(
            (own for own in ranked if len(own) == 2), key=lambda own: -own[1]["probability"]
        )
        return [
            Listing(
                title="Closest calls",
                caption="The two likeliest segmentations of the lines that were most in doubt.",
                quotes_corpus=True,
                header=["Segmentation", "Probability"],
                rows=[
                    [" / ".join(one["words"]), one["probability"]]
                    for own in close[:6]
                    for one in own
                ],
            ),
            Listing(
                title="New words",
                caption="Words that were found in held-out text, though training never had them.",
                quotes_corpus=True,
                header=["Word", "Times"],
                rows=[[word, float(times)] for word, times in Counter(new).most_common(20)],
            ),
            Bars(
                title="Lengths of words",
                caption="How many of the words found have each number of characters.",
                labels=["1", "2", "3", "4", "5", "6 or more"],
                values=lengths.astype(float).tolist(),
            ),
        ]


def _strings(units: Units, starts: Array, stops: Array) -> pa.Array:
    """Words in order. Unless spaces lie between them, they are the text's own bytes."""
    firsts, lasts = units.starts.take(starts), units.starts.take(stops)
    if len(firsts) and np.array_equal(firsts[1:], lasts[:-1]):
        return strings_from(units.data, np.append(firsts, lasts[-1]))
    return stretches(units.data, firsts, lasts).strings()
