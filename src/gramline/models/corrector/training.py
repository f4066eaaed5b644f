"""Training: the language model, the error model, and the lexicon that joins them."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.batches import SMALL_BATCH_BYTES
from gramline.core.errors import InputError
from gramline.models.common.search.priors import unigram_model
from gramline.models.contract import State, Uses, used_model
from gramline.models.corrector.channel import RewriteCounts, tabulate, usual_rewrites
from gramline.models.corrector.comparison import slips_in
from gramline.models.corrector.hunspell import Hunspell, is_hunspell, refuse_stems
from gramline.models.corrector.letters import Alphabet
from gramline.models.corrector.lexicon import build_lexicon
from gramline.models.corrector.params import CorrectorParams
from gramline.models.corrector.words import gather_words
from gramline.models.dataset import Dataset, no_usable_rows
from gramline.models.ngram.model import Ngram
from gramline.models.ngram.params import NgramParams
from gramline.models.roles import Role
from gramline.models.text.wordlist import NO_WORDS, is_word_list, parse_word_list, read_word_list


def fit(data: Dataset, params: CorrectorParams, uses: Uses) -> State:
    path = params.dictionary
    hunspell = Hunspell.read(path) if path and is_hunspell(path) else None
    listed = hunspell.forms() if hunspell else read_word_list(data, path)
    pairs = data.read_file(params.errors, (Role("text"), Role("target"))) if params.errors else None
    state = State()
    if (lm := used_model(uses, "lm", Ngram)) is not None:
        _check_reads_words(lm)
    elif data.columns:
        lm = _train_lm(data, params, state.notes)
    elif params.dictionary:
        lm = unigram_model(pc.utf8_lower(listed.words), listed.counts)
        listed = listed if hunspell else NO_WORDS
    else:
        raise no_usable_rows("Give text in the language, a --dictionary, or --use lm=MODEL.")
    words = gather_words(lm, pc.utf8_split_whitespace(listed.words).flatten(), guess=not hunspell)
    if not words.indexed:
        raise no_usable_rows("It has no words made of letters.")

    alphabet, counts = Alphabet.of(words.strings[: words.indexed]), RewriteCounts()
    if pairs is not None:
        _count_slips(pairs, alphabet, counts)
        if not counts.pairs:
            raise InputError(
                f"{params.errors} has no misspelt word to learn from. Each row needs a `text` "
                "with a slip, and its right spelling as `target`."
            )
    if "target" in data.columns:
        _count_slips(data, alphabet, counts)
    elif "lm" in uses and data.columns:
        state.notes.append("The input has no `target`, so only the used model was learned from.")
    channel = tabulate(counts.rewrites(usual_rewrites(alphabet)), alphabet)
    state.arrays, letters = build_lexicon(words, alphabet, channel)
    state.arrays |= hunspell.to_arrays() if hunspell else {}
    state.parts, state.meta = {"lm": lm, "letters": letters}, {"slips": counts.pairs}
    return state


def _check_reads_words(lm: Ngram) -> None:
    if lm.params.tokenizer not in ("word", "whitespace") or lm.tokenizer.state != State():
        raise InputError(
            "The model used as lm does not read whole words. "
            "Train it with --tokenizer word or whitespace."
        )


def _train_lm(data: Dataset, params: CorrectorParams, notes: list[str]) -> Ngram:
    """The prior, from the right spelling of each row where there is one."""
    refuse_stems(next(data.column("text"), pa.array([], pa.string())))
    if is_word_list(data):
        notes.append("The input is a list of words and counts, so context cannot be used.")
        words, counts = parse_word_list(data, "The input")
        return unigram_model(pc.utf8_lower(words), counts)

    def right_spellings() -> Iterator[pa.RecordBatch]:
        for batch in data:
            columns = [batch.column(role) for role in ("target", "text") if role in data.columns]
            yield pa.record_batch({"text": pc.coalesce(*columns)})

    # Plain text is passed on as it is, so that a project can answer from its stored counts.
    rows = Dataset(right_spellings, {"text": ["text"]}) if "target" in data.columns else data
    lm = Ngram.train(rows, NgramParams(order=params.order, lowercase=True), {})
    notes += lm.state.notes
    return lm


def _count_slips(pairs: Dataset, alphabet: Alphabet, counts: RewriteCounts) -> None:
    for batch in pairs.batches(SMALL_BATCH_BYTES):
        typed, meant = slips_in(batch.column("text"), batch.column("target"))
        counts.add(alphabet.encode(typed), alphabet.encode(meant))
