"""Rows as the sentences that the decoder takes, and its results put together again."""

from itertools import pairwise

import numpy as np

from gramline.core.arrays import BoolArray, Int64Array, joined_ranges, offsets_of, owners_of
from gramline.models.common.parallel_text import Text, ends_sentence
from gramline.models.text.patterns import has
from gramline.models.translator.paths import Translations
from gramline.models.translator.search import LONGEST_SENTENCE


def sentence_offsets(
    rows: Text, is_raw: bool, breaks: list[int], is_literal: BoolArray
) -> Int64Array:
    """Cuts raw text at `breaks` and the ends of sentences, and overlong ones at punctuation."""
    words, ids, offsets = rows
    cuts = [offsets, np.array(breaks, np.int64)]
    if is_raw and len(ids) > 2:
        # A cut needs three tokens: no title such as "Mr", a sentence's end, and a capital.
        title = has(words, r"^([\p{Lu}][\pL]?|Mrs|Mme)$")[ids[:-2]] & has(words, r"^\.$")[ids[1:-1]]
        opening = has(words, r"^[\p{Lu}\p{Lo}¿¡]")[ids[2:]] | is_literal[2:]
        cuts.append(2 + np.flatnonzero(ends_sentence(words)[ids[1:-1]] & opening & ~title))
    bounds = np.unique(np.concatenate(cuts))
    # An overlong sentence is cut at its last full stop, or else at its last comma or the like.
    pauses = has(words, r"^[,;:，；、]$") + 2 * ends_sentence(words)
    for number in np.flatnonzero(np.diff(bounds) > LONGEST_SENTENCE):
        start, stop = bounds[number : number + 2]
        while stop - start > LONGEST_SENTENCE:
            last = start + LONGEST_SENTENCE
            start = last - np.argmax(pauses[ids[start + LONGEST_SENTENCE // 4 : last]][::-1])
            cuts.append(np.array([start]))
    return np.unique(np.concatenate(cuts))


def join(decoded: Translations, sentences: Int64Array, nbest: int) -> Translations:
    """Each row's best translations, where row r has the sentences from sentences[r] on."""
    if (np.diff(sentences) == 1).all():
        return decoded
    # Each row gets `counts` translations, which each join `sizes` of the `chosen` ones.
    if nbest == 1:
        counts, chosen = np.ones(len(sentences) - 1, np.int64), np.arange(len(decoded.scores))
    else:
        rows = [_best_choices(decoded, start, stop, nbest) for start, stop in pairwise(sentences)]
        counts = np.array([len(row) for row in rows])
        chosen = np.concatenate([row.ravel() for row in rows])
    sizes = np.repeat(np.diff(sentences), counts)
    groups, lengths = offsets_of(sizes), np.diff(decoded.word_offsets)[chosen]
    scores, features = np.zeros(len(sizes)), np.zeros((len(sizes), decoded.features.shape[1]))
    np.add.at(scores, owners_of(groups), decoded.scores[chosen])
    np.add.at(features, owners_of(groups), decoded.features[chosen])
    tokens = joined_ranges(decoded.word_offsets[chosen], lengths)
    words, origins = decoded.words[tokens], decoded.origins[tokens]
    word_offsets = offsets_of(lengths)[groups]
    return Translations(offsets_of(counts), scores, features, word_offsets, words, origins)


def _best_choices(decoded: Translations, start: int, stop: int, nbest: int) -> Int64Array:
    """The best ways to take one translation of each sentence, as [way, sentence]."""
    scores, steps = np.zeros(1), []
    for sentence in range(start, stop):
        first, last = decoded.offsets[sentence : sentence + 2]
        sums = (scores[:, None] + decoded.scores[first:last]).ravel()
        best = np.argsort(-sums, kind="stable")[:nbest]
        scores = sums[best]
        steps.append((best // (last - first), first + best % (last - first)))
    ways, choices = np.arange(len(scores)), np.empty((len(scores), stop - start), np.int64)
    for column, (earlier, translations) in reversed(list(enumerate(steps))):
        choices[:, column], ways = translations[ways], earlier[ways]
    return choices
