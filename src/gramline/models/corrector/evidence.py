"""What speaks for or against a change, beside the language model and the error model.

Those two alone take too many rare words for slips: a user's text has far more words that the corpus
lacks than the corpus's held-out lines have. The weights here correct for that.
"""

from typing import NamedTuple

import numpy as np

from gramline.core.arrays import Array, Float64Array, Int64Array

CAREFUL_RATE = 0.007  # The share of slips in a row, unless the row shows more.
CARELESS_RATE = 0.08  # That of a poor speller, and of queries.
_MOST_RATE = 0.3
_ITERATIONS = 3


class Signs(NamedTuple):
    """For each change, how far each sign is present. As `WEIGHTS`, what each adds, in nats."""

    unknown: Array | float  # The typed word is not in the lexicon.
    attested: Array | float  # It is, and not as a guess or one of the corpus's rarest.
    rare: Array | float  # It is, but only so.
    cost: Array | float  # Of the slip, by the error model.
    attested_cost: Array | float
    several_edits: Array | float
    missing_letter: Array | float
    extra_letter: Array | float
    wrong_letter: Array | float
    first_letter: Array | float  # The edit changes it.
    surprise: Array | float  # -ln P of the least likely letter of an unknown word.
    suffixed: Array | float  # The strength of the best rule that makes it from a known word.
    prefixed: Array | float
    compound: Array | float  # It is two words of some length, as in "healthcare".
    oddness: Array | float  # -ln P of an unknown word by its letters, less that of a usual one.
    letters: Array | float  # Its length, less that of a usual one.
    foreign: Array | float  # It has a letter that hardly any known word has.
    rarity: Array | float  # -ln P of the word that is proposed, less that of a usual one.
    unattested: Array | float  # The word that is proposed is a guess, or one of the rarest.
    split: Array | float
    split_compound: Array | float
    joined: Array | float
    capital: Array | float
    name: Array | float


# From a logistic regression on edited prose from three sources, with slips put into it.
WEIGHTS = Signs(
    unknown=-0.56,
    attested=-1.65,
    rare=-0.41,
    cost=0.22,
    attested_cost=0.17,
    several_edits=-3.99,
    missing_letter=1.11,
    extra_letter=-1.19,
    wrong_letter=-0.6,
    first_letter=0.39,
    surprise=0.12,
    suffixed=-0.67,
    prefixed=-0.84,
    compound=-1.24,
    oddness=0.06,
    letters=-0.12,
    foreign=-5.0,  # Set by judgement, since that prose has too few such words.
    rarity=-0.34,
    unattested=0.32,
    split=-1.82,
    split_compound=-3.0,  # Lowered by judgement: new compounds are commoner than in that prose.
    joined=-0.18,
    capital=0.48,
    name=-1.17,
)


# A careless writer slips further and in more ways, as the error model alone has it. So only the
# signs that the typed word is a word still count.
CARELESS_WEIGHTS = Signs._make([0.0] * len(WEIGHTS))._replace(
    suffixed=WEIGHTS.suffixed / 2, prefixed=WEIGHTS.prefixed / 2, foreign=WEIGHTS.foreign
)


def weighed(signs: Signs, weights: Signs) -> Float64Array:
    pairs = zip(weights, signs, strict=True)
    return np.asarray(sum(weight * sign for weight, sign in pairs if weight))


def carelessness(rates: Float64Array) -> Float64Array:
    """From 0 at a careful writer's share of slips, to 1 at a careless one's."""
    position = np.log(rates / CAREFUL_RATE) / np.log(CARELESS_RATE / CAREFUL_RATE)
    return np.asarray(position.clip(0, 1))


def slip_rates(odds: Float64Array, rows: Int64Array, words: Array) -> Float64Array:
    """For each doubtful word, the share of slips among the other words of its row, by EM.

    `odds` is how much likelier each is as a slip than as it stands, if half of all words were
    slips. `rows` has the row of each, and `words` the number of words in each row.
    """
    rates = np.full(len(odds), CARELESS_RATE)
    for _ in range(_ITERATIONS):
        slips = rates * odds / (rates * odds + 1 - rates)
        others = np.bincount(rows, slips, len(words))[rows] - slips
        # Even a careful writer's row may have one slip, so the first counts for nothing.
        rates = ((others - 1) / words[rows]).clip(CAREFUL_RATE, _MOST_RATE)
    return rates
