"""The lattice of a typed text: each word as it stands, and every change that is worth weighing."""

import math
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import Array, Float64Array, Int64Array, offsets_of, owners_of
from gramline.models.common.search.lattice import FORGET, NOTHING, RESTART, Edges
from gramline.models.corrector.candidates import NO_WORD
from gramline.models.corrector.lexicon import Lexicon
from gramline.models.corrector.typed import Typed
from gramline.models.text.vocabulary import UNKNOWN

# A language model is surer of itself than it should be on text unlike its corpus.
PRIOR_WEIGHT = 0.9
# In nats, beside those of the error model.
_MISSING_SPACE_COST = 4.0
_EXTRA_SPACE_COST = 4.0
_NAME_COST = 2.0
# A word on a line of its own is more often a query than a text, above all if it is unknown. And
# rare words are asked about more than their share, so the error model counts for more.
_LONE_KNOWN_BONUS, _LONE_UNKNOWN_BONUS, _LONE_DOUBT = 4.0, 8.0, 0.5
# A slip costs this many times more in what looks like a name, and in any other capitalised word.
_NAME_DOUBT, _CAPITAL_DOUBT = 3.0, 0.5


class Changes(NamedTuple):
    """Change c writes one or two lexicon entries for the tokens from first[c] to last[c]."""

    first: Int64Array
    last: Int64Array
    entries: Array
    seconds: Array  # NO_WORD where there is no second.
    costs: Float64Array

    def take(self, chosen: Array) -> "Changes":
        return Changes._make(array[chosen] for array in self)

    def strings(self, typed: Typed, lexicon: Lexicon) -> pa.Array:
        words = lexicon.vocabulary.words
        seconds = words.take(pa.array(self.seconds, mask=self.seconds == NO_WORD))
        both = pc.binary_join_element_wise(
            words.take(self.entries), seconds, " ", null_handling="skip"
        )
        return typed.styled(both, self.first)


class Proposals(NamedTuple):
    edges: Edges  # One for each token, then one for each change, then those between lines.
    rows: Int64Array
    changes: Changes


def propose(typed: Typed, lexicon: Lexicon, error_rate: float) -> Proposals:
    readings = lexicon.read(typed.words, _MISSING_SPACE_COST)
    free = readings.correctable[typed.word] & ~typed.fixed

    options = offsets_of(np.bincount(readings.owners, minlength=len(typed.words)))
    own = offsets_of(np.diff(options)[typed.word] * free)
    tokens = owners_of(own)
    chosen = options[typed.word[tokens]] + np.arange(own[-1]) - own[tokens]
    respelt = (
        tokens,
        tokens,
        readings.firsts[chosen],
        readings.seconds[chosen],
        readings.costs[chosen],
    )

    pairs = np.flatnonzero(free & np.roll(free, -1) & typed.one_space_after)
    wholes = lexicon.find_suggestible(typed.neighbours_joined(pairs))
    pairs, wholes = pairs[wholes != UNKNOWN], wholes[wholes != UNKNOWN]
    joined = (
        pairs,
        pairs + 1,
        wholes,
        np.full(len(pairs), NO_WORD),
        np.full(len(pairs), _EXTRA_SPACE_COST),
    )
    changes = Changes._make(map(np.concatenate, zip(respelt, joined, strict=True)))

    doubts = np.where(typed.named, _NAME_DOUBT, _CAPITAL_DOUBT * (typed.capital & ~typed.upper))
    lines, row_lines = typed.tokens.lines, typed.tokens.rows
    lone = np.diff(lines) == 1
    doubts += _LONE_DOUBT * lone[typed.line]
    two = changes.seconds != NO_WORD
    surcharges = lexicon.surcharges(changes.entries) + two * lexicon.surcharges(changes.seconds)
    scores = math.log(error_rate / (1 - error_rate)) + PRIOR_WEIGHT * surcharges - changes.costs
    scores -= np.maximum(doubts[changes.first], doubts[changes.last]) * changes.costs
    bonuses = np.where(readings.attested[typed.word], _LONE_KNOWN_BONUS, _LONE_UNKNOWN_BONUS)
    scores += (bonuses * lone[typed.line] - _NAME_COST * typed.named)[changes.first]

    # A row's nodes are: one to start, one for each line and for each token, and one to end.
    rows = lines[row_lines] + row_lines + 2 * np.arange(len(row_lines))
    nodes = np.arange(len(typed.word)) + typed.line + 1 + 2 * owners_of(row_lines)[typed.line]
    openings = nodes[lines[:-1]]
    edges = Edges.of(
        (
            nodes,
            nodes + 1,
            readings.ids[typed.word],
            NOTHING,
            PRIOR_WEIGHT * readings.scores[typed.word],
        ),
        (
            nodes[changes.first],
            nodes[changes.last] + 1,
            lexicon.ids[changes.entries],
            np.where(two, lexicon.ids[changes.seconds], NOTHING),
            scores,
        ),
        # A word on a line of its own is not the start of a sentence.
        (openings - 1, openings, np.where(lone, FORGET, RESTART), NOTHING, 0.0),
        (rows[1:] - 2, rows[1:] - 1, FORGET, NOTHING, 0.0),
    )
    return Proposals(edges, rows, changes)
