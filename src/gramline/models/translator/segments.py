"""Rows as the sentences that the decoder takes, and its results put together again."""

from itertools import pairwise

import numpy as np

from gramline.core.arrays import Int64Array, offsets_of, owners_of
from gramline.models.aligner.sentences import Sentences, ranges
from gramline.models.text.patterns import has
from gramline.models.translator.paths import Translations
from gramline.models.translator.search import LONGEST_SENTENCE
from gramline.models.translator.surface import terminators


def sentence_offsets(rows: Sentences, is_raw: bool) -> Int64Array:
    """Cuts raw text at the ends of sentences, and any that is too long at punctuation."""
    words, ids, offsets = rows[:3]
    cuts = [offsets]
    if is_raw and len(ids) > 2:
        title = has(words, r"^([\p{Lu}][\pL]?|Mrs|Mme)$")[ids[:-2]] & has(words, r"^\.$")[ids[1:-1]]
        opening = has(words, r"^[\p{Lu}\p{Lo}¿¡]")[ids[2:]]
        cuts.append(2 + np.flatnonzero(terminators(words)[ids[1:-1]] & opening & ~title))
    found = np.unique(np.concatenate(cuts))
    pauses = has(words, r"^[,;:，；、]$") + 2 * terminators(words)
    for number in np.flatnonzero(np.diff(found) > LONGEST_SENTENCE):
        start, stop = found[number : number + 2]
        while stop - start > LONGEST_SENTENCE:
            last = start + LONGEST_SENTENCE
            start = last - np.argmax(pauses[ids[start + LONGEST_SENTENCE // 4 : last]][::-1])
            cuts.append(np.array([start]))
    return np.unique(np.concatenate(cuts))


def join(found: Translations, sentences: Int64Array, wanted: int) -> Translations:
    """Each row's best translations, where row r has the sentences from sentences[r] on."""
    if wanted == 1 or (np.diff(sentences) == 1).all():
        counts = np.ones(len(sentences) - 1, np.int64) if wanted == 1 else np.diff(found.offsets)
        chosen = np.arange(len(found.scores))
        sizes = np.diff(sentences) if wanted == 1 else np.ones_like(chosen)
    else:
        rows = [_best_choices(found, start, stop, wanted) for start, stop in pairwise(sentences)]
        counts, chosen = (
            np.array([len(row) for row in rows]),
            np.concatenate([row.ravel() for row in rows]),
        )
        sizes = np.repeat(np.diff(sentences), counts)
    parts, lengths = offsets_of(sizes), np.diff(found.word_offsets)[chosen]
    scores, features = np.zeros(len(sizes)), np.zeros((len(sizes), found.features.shape[1]))
    np.add.at(scores, owners_of(parts), found.scores[chosen])
    np.add.at(features, owners_of(parts), found.features[chosen])
    words = found.words[ranges(found.word_offsets[chosen], lengths)]
    return Translations(offsets_of(counts), scores, features, offsets_of(lengths)[parts], words)


def _best_choices(found: Translations, start: int, stop: int, wanted: int) -> Int64Array:
    """The best ways to take one translation of each sentence, as [way, sentence]."""
    scores, steps = np.zeros(1), []
    for sentence in range(start, stop):
        own = found.scores[found.offsets[sentence] : found.offsets[sentence + 1]]
        sums = (scores[:, None] + own).ravel()
        best = np.argsort(-sums, kind="stable")[:wanted]
        scores = sums[best]
        steps.append((best // len(own), found.offsets[sentence] + best % len(own)))
    ways, choices = np.arange(len(scores)), np.empty((len(scores), stop - start), np.int64)
    for column, (earlier, translations) in reversed(list(enumerate(steps))):
        choices[:, column], ways = translations[ways], earlier[ways]
    return choices
