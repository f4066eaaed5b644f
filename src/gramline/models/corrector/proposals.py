"""The lattice of a typed text: each word as it stands, and every change that is worth weighing."""

import math
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import Array, BoolArray, Float64Array, Int64Array, offsets_of, owners_of
from gramline.models.common.search.lattice import FORGET, NOTHING, RESTART, Edges
from gramline.models.corrector.candidates import NO_WORD
from gramline.models.corrector.lexicon import Alternatives, Lexicon
from gramline.models.corrector.typed import TypedText
from gramline.models.text.vocabulary import UNKNOWN

# A language model is surer of itself than it should be on text unlike its corpus.
PRIOR_WEIGHT = 0.9
# In nats, like the error model's costs.
_MISSING_SPACE_COST = 4.0
_EXTRA_SPACE_COST = 4.0
_NAME_COST = 2.0
# A word alone on its line is more often a query than a text, above all if it is unknown, so any
# change gets a bonus. Queries favour rare words, so the error model also counts for more there.
_LONE_KNOWN_BONUS, _LONE_UNKNOWN_BONUS, _LONE_DOUBT = 4.0, 8.0, 0.5
# A doubt adds that multiple of a slip's cost: in what looks like a name, or has any other capital.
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

    def strings(self, typed: TypedText, lexicon: Lexicon) -> pa.Array:
        words = lexicon.vocabulary.words
        seconds = words.take(pa.array(self.seconds, mask=self.seconds == NO_WORD))
        firsts = words.take(self.entries)
        both = pc.binary_join_element_wise(firsts, seconds, " ", null_handling="skip")
        return typed.styled(both, self.first)


class Proposals(NamedTuple):
    edges: Edges  # One for each token, then one for each change, then those between lines.
    rows: Int64Array
    changes: Changes


def propose(typed: TypedText, lexicon: Lexicon, error_rate: float) -> Proposals:
    readings = lexicon.read(typed.words, _MISSING_SPACE_COST)
    changeable = readings.correctable[typed.word] & ~typed.protected
    respelt = _respellings(typed, changeable, readings.alternatives)
    joined = _joinings(typed, changeable, lexicon)
    changes = Changes._make(map(np.concatenate, zip(respelt, joined, strict=True)))

    doubts = np.where(typed.name_like, _NAME_DOUBT, _CAPITAL_DOUBT * (typed.capital & ~typed.upper))
    lines, row_lines = typed.tokens.lines, typed.tokens.rows
    lone = np.diff(lines) == 1
    doubts += _LONE_DOUBT * lone[typed.line]
    is_split = changes.seconds != NO_WORD
    surcharges = lexicon.surcharges(changes.entries) + is_split * lexicon.surcharges(
        changes.seconds
    )
    scores = math.log(error_rate / (1 - error_rate)) + PRIOR_WEIGHT * surcharges - changes.costs
    scores -= np.maximum(doubts[changes.first], doubts[changes.last]) * changes.costs
    bonuses = np.where(readings.attested[typed.word], _LONE_KNOWN_BONUS, _LONE_UNKNOWN_BONUS)
    scores += (bonuses * lone[typed.line] - _NAME_COST * typed.name_like)[changes.first]

    # A row's nodes are: one to start, one for each line and for each token, and one to end.
    rows = lines[row_lines] + row_lines + 2 * np.arange(len(row_lines))
    nodes = np.arange(len(typed.word)) + typed.line + 1 + 2 * owners_of(row_lines)[typed.line]
    openings = nodes[lines[:-1]]
    typed_scores = PRIOR_WEIGHT * readings.scores[typed.word]
    first_ids = lexicon.ids[changes.entries]
    second_ids = np.where(is_split, lexicon.ids[changes.seconds], NOTHING)
    edges = Edges.of(
        (nodes, nodes + 1, readings.ids[typed.word], NOTHING, typed_scores),
        (nodes[changes.first], nodes[changes.last] + 1, first_ids, second_ids, scores),
        # A word alone on its line is not the start of a sentence.
        (openings - 1, openings, np.where(lone, FORGET, RESTART), NOTHING, 0.0),
        (rows[1:] - 2, rows[1:] - 1, FORGET, NOTHING, 0.0),
    )
    return Proposals(edges, rows, changes)


def _respellings(typed: TypedText, changeable: BoolArray, alternatives: Alternatives) -> Changes:
    """Each changeable token, with each alternative to its word."""
    owners, firsts, seconds, costs = alternatives
    by_word = offsets_of(np.bincount(owners, minlength=len(typed.words)))
    by_token = offsets_of(np.diff(by_word)[typed.word] * changeable)
    tokens = owners_of(by_token)
    chosen = by_word[typed.word[tokens]] + np.arange(by_token[-1]) - by_token[tokens]
    return Changes(tokens, tokens, firsts[chosen], seconds[chosen], costs[chosen])


def _joinings(typed: TypedText, changeable: BoolArray, lexicon: Lexicon) -> Changes:
    """Each two tokens that make a word without the space between them."""
    firsts = np.flatnonzero(changeable & np.roll(changeable, -1) & typed.one_space_after)
    entries = lexicon.find_suggestible(typed.neighbours_joined(firsts))
    firsts, entries = firsts[entries != UNKNOWN], entries[entries != UNKNOWN]
    seconds, costs = np.full(len(firsts), NO_WORD), np.full(len(firsts), _EXTRA_SPACE_COST)
    return Changes(firsts, firsts + 1, entries, seconds, costs)
