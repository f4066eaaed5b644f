"""Sides in the wrong language: that of the other side, or one that the corpus seldom has."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import Array, BoolArray, Float64Array, owners_of
from gramline.models.aligner.pairs import row_sums
from gramline.models.aligner.words import Words
from gramline.models.common.languages import identify
from gramline.models.common.parallel_text import SIDES, Sentences
from gramline.models.contract import State
from gramline.models.text.patterns import has
from gramline.models.text.tokens import Tokens, split
from gramline.models.text.vocabulary import UNKNOWN, Vocabulary

_LEAST_SENTENCES = 100  # In a side's usual languages, to learn its usual words from.
_USUAL_SHARE = 0.5  # A language is usual if it has this share of the commonest one's sentences.
_MOST_HARM = 0.003  # The share of sound sentences that may be taken for foreign.
_MOST_ODD_SHARE = 0.1  # At most this share of the usual sentences count as having odd words.
# Signs of a foreign text: the identifier is this sure, and most words are new, at least these.
_SURE_SCORE, _LEAST_NEW_WORDS = 0.5, 4
# In nats, how much likelier a sentence must be on the other side: in all, and for each word.
_CROSSED_EVIDENCE, _CROSSED_WORD_EVIDENCE = 6.0, 0.7


def side_log_ratios(
    sides: list[Sentences], words: Sequence[Words], state: State
) -> list[Float64Array]:
    """For each side's tokens, the log of how much commoner they were on the other side."""
    occurrences = [state.arrays[f"{side}_occurrences"] for side in SIDES]
    smaller_total = min(counts.sum() for counts in occurrences)
    log_ratios = []
    for number, side in enumerate(sides):
        tokens = Tokens.whole(side.words)
        counts = [
            np.append(counts * smaller_total / counts.sum(), 0)[known.vocabulary.find(tokens)]
            for known, counts in zip(words, occurrences, strict=True)
        ]
        log_ratios.append(np.log((counts[1 - number] + 1) / (counts[number] + 1))[side.ids])
    return log_ratios


def on_wrong_side(side: Sentences, log_ratios: Float64Array) -> BoolArray:
    """The rows whose words are far commoner on the other side."""
    is_word = has(side.words, r"[\pL]")[side.ids]
    evidence, size = row_sums(log_ratios * is_word, side.offsets), row_sums(is_word, side.offsets)
    return np.asarray(evidence > np.maximum(_CROSSED_WORD_EVIDENCE * size, _CROSSED_EVIDENCE))


def learn_languages(texts: pa.Array, side: str) -> State:
    """A side's usual languages, with the words of the sentences that are in them.

    The identifier scatters a language that it does not know over several that it does. Those
    sentences share their words, so a sentence is foreign only if its words are odd as well.
    """
    codes, scores = identify(texts)
    tallies = pc.value_counts(codes.drop_null())
    counts = np.asarray(tallies.field("counts"))
    languages = tallies.field("values").filter(counts >= _USUAL_SHARE * counts.max(initial=0))
    is_usual = np.asarray(pc.is_in(codes, languages))
    if is_usual.sum() < _LEAST_SENTENCES:
        return State()
    tokens, vocabulary = _lower_case_words(texts.filter(is_usual)), Vocabulary()
    ids = vocabulary.add(tokens)
    # A word that occurs once would be new if its sentence were not among these.
    is_word = has(vocabulary.words, r"[\pL]")[ids]
    is_new = is_word & (np.bincount(ids)[ids] == 1)
    new_share = float((is_new.sum() + 1) / (is_word.sum() + 2))
    new, size = row_sums(is_new, tokens.row_offsets), row_sums(is_word, tokens.row_offsets)
    oddness = _oddness(new, size, new_share)
    odd_share = _MOST_HARM / max(1 - is_usual.mean(), _MOST_HARM / _MOST_ODD_SHARE)
    usual = {
        "languages": sorted(languages.to_pylist()),
        "is_known": bool(np.median(np.asarray(scores) * is_usual) >= _SURE_SCORE),
        "new_share": new_share,
        "most_oddness": float(np.quantile(oddness, 1 - odd_share)),
    }
    return State(vocabulary.to_arrays(f"{side}_usual_words"), {f"{side}_usual": usual})


def is_foreign(texts: pa.Array, other_texts: pa.Array, side: str, state: State) -> BoolArray:
    """Which texts have odd words for this side, and are not in any of its usual languages.

    Words that the pair's other text has too are mostly names, and say nothing.
    """
    usual = state.meta.get(f"{side}_usual")
    if usual is None:
        return np.zeros(len(texts), np.bool_)
    tokens = _lower_case_words(texts)
    others = _lower_case_words(other_texts)
    distinct = Vocabulary()
    ids, offsets = distinct.add(tokens), tokens.row_offsets
    shared = in_other_row(ids, offsets, distinct.add(others), others.row_offsets)
    known = Vocabulary.from_arrays(state.arrays, f"{side}_usual_words")
    is_word = has(distinct.words, r"[\pL]")[ids] & ~shared
    is_new = is_word & (known.find(Tokens.whole(distinct.words)) == UNKNOWN)[ids]
    new, size = row_sums(is_new, offsets), row_sums(is_word, offsets)
    foreign: BoolArray = _oddness(new, size, usual["new_share"]) > usual["most_oddness"]
    mostly_new = (new >= _LEAST_NEW_WORDS) & (new > size * (1 + usual["new_share"]) / 2)
    codes, scores = identify(texts.filter(foreign))
    is_usual = np.asarray(pc.is_in(codes, pa.array(usual["languages"])))
    is_sure, mostly_new = np.asarray(scores) >= _SURE_SCORE, mostly_new[foreign]
    # If the identifier does not know the side's language, one sign is not enough.
    is_proven = is_sure | mostly_new if usual["is_known"] else is_sure & mostly_new
    foreign[foreign] = ~is_usual & is_proven
    return foreign


def in_other_row(ids: Array, offsets: Array, other_ids: Array, other_offsets: Array) -> BoolArray:
    """For each token, whether the same row of the other text has its id."""
    return np.isin(owners_of(offsets) << 32 | ids, owners_of(other_offsets) << 32 | other_ids)


def _lower_case_words(texts: pa.Array) -> Tokens:
    return split(pc.utf8_lower(texts), "word")


def _oddness(new: Float64Array, size: Float64Array, new_share: float) -> Float64Array:
    """How many more of a row's words are new than is usual, in proportion to what chance gives."""
    return np.asarray((new - new_share * size) / np.sqrt(size + 1))
