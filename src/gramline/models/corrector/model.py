"""The `corrector` kind."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import Arrays, string_bytes
from gramline.core.errors import InputError
from gramline.core.pictures import AnyPicture, Histogram, Listing
from gramline.core.settings import Settings, about, file_about
from gramline.models.common.search.lattice import Search
from gramline.models.common.search.priors import unigram_model
from gramline.models.contract import Model, Params, State, Uses
from gramline.models.corrector.channel import RewriteCounts, tabulate, usual_rewrites
from gramline.models.corrector.comparison import compare, slips_in
from gramline.models.corrector.letters import Alphabet
from gramline.models.corrector.lexicon import Lexicon, build_lexicon, gather_words
from gramline.models.corrector.proposals import PRIOR_WEIGHT, propose
from gramline.models.corrector.suggestions import suggestions_for
from gramline.models.corrector.typed import Typed
from gramline.models.dataset import Dataset, no_usable_rows
from gramline.models.metrics import Metric
from gramline.models.ngram.model import Ngram, NgramParams
from gramline.models.roles import Role
from gramline.models.text.spans import spliced
from gramline.models.text.wordlist import NO_WORDS, is_word_list, parse_word_list, read_word_list

_PAIR = (Role("text"), Role("target"))


class CorrectorParams(Params, frozen=True, kw_only=True):
    errors: Annotated[
        str | None,
        file_about("Rows of misspelt `text` and its right `target`, to learn the slips from."),
    ] = None
    dictionary: Annotated[
        str | None, file_about("Words that are right, one a line. They are never changed.")
    ] = None
    order: Annotated[
        int, about("Longest n-gram of the language model, unless one is used.", ge=1, le=8)
    ] = 3
    error_rate: Annotated[
        float, about("The share of words expected to be misspelt. More is bolder.", gt=0, lt=1)
    ] = 0.08


class CorrectorOptions(Settings, frozen=True, kw_only=True):
    suggestions: Annotated[
        int, about("Add `suggestions`: up to this many readings of each doubtful word.", ge=0)
    ] = 0
    error_rate: Annotated[
        float | None, about("The share of misspelt words, in place of the model's.")
    ] = None
    beam: Annotated[
        float, about("Drop readings that fall this many nats behind. inf keeps all.", gt=0)
    ] = 8.0

    def __post_init__(self) -> None:
        if self.error_rate is not None and not 0 < self.error_rate < 1:
            raise InputError(f"error_rate is {self.error_rate}, but must be between 0 and 1.")


class Corrector(Model[CorrectorParams]):
    """Corrects spelling in context: non-words, real-word slips, and words split or joined."""

    kind = "corrector"
    params_type = CorrectorParams
    options_type = CorrectorOptions
    roles = (Role("text"), Role("target", optional=True, gold=True))
    uses: ClassVar[dict[str, str]] = {"lm": "An n-gram model of words, instead of training one."}
    metrics = (
        Metric(
            "word_accuracy",
            "The share of words that are right after correction.",
            True,
            ("correct", "words"),
        ),
        Metric(
            "fixed", "The share of misspelt words that are put right.", True, ("fixed", "errors")
        ),
        Metric("broken", "The share of right words that are changed.", False, ("broken", "right")),
    )
    main_output = "correction"
    apply_bytes = 1 << 16

    @classmethod
    def train(cls, data: Dataset, params: CorrectorParams, uses: Uses) -> Self:
        listed = read_word_list(data, params.dictionary)
        given = data.read_file(params.errors, _PAIR) if params.errors else None
        state = State()
        if "lm" in uses:
            lm = _check_model(uses["lm"])
        elif data.columns:
            lm = _train_model(data, params, state)
        elif params.dictionary:
            lm, listed = unigram_model(pc.utf8_lower(listed.words), listed.counts), NO_WORDS
        else:
            raise no_usable_rows("Give text in the language, a --dictionary, or --use lm=MODEL.")
        words = gather_words(lm, pc.utf8_split_whitespace(listed.words).flatten())
        if not words.indexed:
            raise no_usable_rows("It has no words made of letters.")
        alphabet = Alphabet.of(words.strings[: words.indexed])
        counts = RewriteCounts()
        if given is not None and not _count_slips(given, alphabet, counts):
            raise InputError(
                f"{params.errors} has no misspelt word to learn from. Each row needs a `text` "
                "with a slip, and its right spelling as `target`."
            )
        if "target" in data.columns:
            _count_slips(data, alphabet, counts)
        elif "lm" in uses and data.columns:
            state.notes.append(
                "The input has no `target`, so only the used model was learned from."
            )
        channel = tabulate(counts.rewrites(usual_rewrites(alphabet)), alphabet)
        state.arrays, letters = build_lexicon(words, alphabet, channel)
        state.parts = {"lm": lm, "letters": letters}
        state.meta = {"slips": counts.pairs}
        return cls(params, state)

    @cached_property
    def lm(self) -> Ngram:
        return _check_model(self.state.parts["lm"])

    @cached_property
    def lexicon(self) -> Lexicon:
        letters = self.state.parts["letters"]
        assert isinstance(letters, Ngram)
        return Lexicon(self.state.arrays, self.lm, letters)

    def apply(self, batch: pa.RecordBatch, options: CorrectorOptions) -> Mapping[str, pa.Array]:
        texts = batch.column("text")
        typed = Typed(texts, self.lm.tokenizer)
        proposals = propose(typed, self.lexicon, options.error_rate or self.params.error_rate)
        search = Search(
            proposals.edges, proposals.rows, self.lm.automaton, PRIOR_WEIGHT, options.beam
        )
        taken = search.paths().edges - len(typed.word)
        made = proposals.changes.take(taken[(taken >= 0) & (taken < len(proposals.changes.first))])
        corrected = spliced(
            *string_bytes(texts),
            typed.starts[made.first],
            typed.stops[made.last],
            made.strings(typed, self.lexicon),
        )
        added = {"correction": corrected}
        if options.suggestions:
            added["suggestions"] = suggestions_for(
                texts, typed, proposals, search, self.lexicon, options.suggestions
            )
        return {name: pc.if_else(texts.is_valid(), own, None) for name, own in added.items()}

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
        best = self.apply(sample, CorrectorOptions(suggestions=1))["suggestions"].flatten()
        made = best.filter(pc.not_equal(best.field("text"), best.field("suggestion")))
        pairs = zip(
            made.field("text").to_pylist(), made.field("suggestion").to_pylist(), strict=True
        )
        counts, edges = np.histogram(made.field("probability"), 20, (0, 1))
        return [
            Listing(
                title="Commonest corrections",
                caption="Right words in this list belong in the corrector's dictionary.",
                quotes_corpus=True,
                header=["Typed", "Corrected", "Times"],
                rows=[[*pair, float(times)] for pair, times in Counter(pairs).most_common(20)],
            ),
            Histogram(
                title="Confidence of corrections",
                caption="Corrections far from 1 had a close rival, often the word as typed.",
                x_label="Posterior probability",
                edges=edges.tolist(),
                counts=counts.astype(float).tolist(),
            ),
        ]


def _one_row(text: str) -> pa.RecordBatch:
    return pa.record_batch({"text": pa.array([text], pa.string())})


def _check_model(lm: Model[Any]) -> Ngram:
    if not isinstance(lm, Ngram):
        raise InputError(f"The model used as lm is of the kind {lm.kind}, but must be an ngram.")
    if lm.params.tokenizer not in ("word", "whitespace") or lm.tokenizer.state != State():
        raise InputError(
            "The model used as lm does not read whole words. "
            "Train it with --tokenizer word or whitespace."
        )
    return lm


def _train_model(data: Dataset, params: CorrectorParams, state: State) -> Ngram:
    """The prior, from the right spelling of each row where there is one."""
    if is_word_list(data):
        state.notes.append("The input is a list of words and counts, so context cannot be used.")
        words, counts = parse_word_list(data, "The input")
        return unigram_model(pc.utf8_lower(words), counts)

    def clean() -> Iterator[pa.RecordBatch]:
        for batch in data:
            columns = [batch.column(role) for role in ("target", "text") if role in data.columns]
            yield pa.record_batch({"text": pc.coalesce(*columns)})

    # Plain text is passed on as it is, so that a project can answer from its stored counts.
    rows = Dataset(clean, {"text": ["text"]}) if "target" in data.columns else data
    lm = Ngram.train(rows, NgramParams(order=params.order, lowercase=True), {})
    state.notes += lm.state.notes
    return lm


def _count_slips(pairs: Dataset, alphabet: Alphabet, counts: RewriteCounts) -> int:
    """Adds the slips of some rows, and gives their number."""
    before = counts.pairs
    for batch in pairs.batches(1 << 20):
        typed, meant = slips_in(batch.column("text"), batch.column("target"))
        counts.add(alphabet.spell(typed), alphabet.spell(meant))
    return counts.pairs - before
