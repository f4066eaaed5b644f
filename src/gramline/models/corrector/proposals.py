"""The lattice of a typed text: each word as it stands, and every change that is worth weighing."""

from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import (
    Array,
    BoolArray,
    ByteArray,
    Float64Array,
    Int64Array,
    joined_ranges,
    offsets_of,
    owners_of,
)
from gramline.models.common.fields import concatenated, selected
from gramline.models.common.search.lattice import FORGET, NOTHING, RESTART, Edges
from gramline.models.corrector.candidates import NO_WORD
from gramline.models.corrector.edits import (
    AT_START,
    EXTRA_LETTER,
    MISSING_LETTER,
    SEVERAL_EDITS,
    SPACE_EDIT,
    WRONG_LETTER,
)
from gramline.models.corrector.evidence import (
    CARELESS_RATE,
    CARELESS_WEIGHTS,
    WEIGHTS,
    Signs,
    carelessness,
    slip_rates,
    weighed,
)
from gramline.models.corrector.lexicon import Alternatives, Lexicon, Readings
from gramline.models.corrector.typed import TypedText
from gramline.models.text.vocabulary import UNKNOWN

# A language model is surer of itself than it should be on text unlike its corpus.
PRIOR_WEIGHT = 0.9
# In nats, like the error model's costs.
_EXTRA_SPACE_COST = 4.0
_NAME_COST = 2.0
_HYPHEN_COST, _SHORTEST_HYPHENATED = 3.0, 5
# After a number, a word this short is a unit. One that is a letter longer may well be.
_LONGEST_UNIT, _UNIT_COST = 3, 4.0
_USUAL_PRIOR, _USUAL_UNKNOWN_PRIOR, _USUAL_LENGTH = -9.0, -25.0, 6  # Where signs are 0.
# A word alone on its line is more often a query than a text, above all if it is unknown, so any
# change gets a bonus. Queries favour rare words, so the error model also counts for more there.
_LONE_KNOWN_BONUS, _LONE_UNKNOWN_BONUS, _LONE_DOUBT = 4.0, 8.0, 0.5
# A row's slips are counted without context, which misses many. So a word that is not attested is
# counted more readily, by this many nats.
_LENIENCE = 4.0
# A doubt adds that multiple of a slip's cost: in what looks like a name, or has any other capital.
_NAME_DOUBT, _CAPITAL_DOUBT = 3.0, 0.5


class Changes(NamedTuple):
    """Change c writes one or two lexicon entries for the tokens from first[c] to last[c]."""

    first: Int64Array
    last: Int64Array
    entries: Array
    seconds: Array  # NO_WORD where there is no second.
    costs: Float64Array
    edits: ByteArray

    @property
    def is_split(self) -> BoolArray:
        return np.asarray(self.seconds != NO_WORD)

    def strings(self, typed: TypedText, lexicon: Lexicon) -> pa.Array:
        words = lexicon.vocabulary.words
        seconds = words.take(pa.array(self.seconds, mask=~self.is_split))
        firsts = words.take(self.entries)
        both = pc.binary_join_element_wise(firsts, seconds, " ", null_handling="skip")
        return typed.styled(both, self.first)


class Proposals(NamedTuple):
    edges: Edges  # One for each token, then one for each change, then those between lines.
    rows: Int64Array
    changes: Changes


def propose(typed: TypedText, lexicon: Lexicon, error_rate: float | Literal["auto"]) -> Proposals:
    readings = lexicon.read(typed.words)
    changes = _changes(typed, readings, lexicon)
    scores = _scores(typed, readings, changes, lexicon, error_rate)

    # A row's nodes are: one to start, one for each line and for each token, and one to end.
    lines, row_lines = typed.tokens.lines, typed.tokens.rows
    rows = lines[row_lines] + row_lines + 2 * np.arange(len(row_lines))
    nodes = np.arange(len(typed.word)) + typed.line + 1 + 2 * owners_of(row_lines)[typed.line]
    openings = nodes[lines[:-1]]
    typed_scores = PRIOR_WEIGHT * readings.scores[typed.word]
    first_ids = lexicon.ids[changes.entries]
    second_ids = np.where(changes.is_split, lexicon.ids[changes.seconds], NOTHING)
    edges = Edges.of(
        (nodes, nodes + 1, readings.ids[typed.word], NOTHING, typed_scores),
        (nodes[changes.first], nodes[changes.last] + 1, first_ids, second_ids, scores),
        # A word alone on its line is not the start of a sentence.
        (openings - 1, openings, np.where(np.diff(lines) == 1, FORGET, RESTART), NOTHING, 0.0),
        (rows[1:] - 2, rows[1:] - 1, FORGET, NOTHING, 0.0),
    )
    return Proposals(edges, rows, changes)


def _changes(typed: TypedText, readings: Readings, lexicon: Lexicon) -> Changes:
    changeable = readings.correctable[typed.word] & ~typed.protected
    # In a hyphenated word, a short or a rare part is a prefix or a name more often than a slip.
    plain_slip = ~readings.known & (readings.lengths >= _SHORTEST_HYPHENATED)
    changeable &= ~typed.hyphenated | plain_slip[typed.word]
    changeable &= ~typed.after_number | (readings.lengths[typed.word] > _LONGEST_UNIT)
    respelt = _respellings(typed, changeable, readings.alternatives)
    is_distant = respelt.edits % AT_START == SEVERAL_EDITS
    is_doubtful = (is_distant | respelt.is_split) & typed.hyphenated[respelt.first]
    joined = _joinings(typed, changeable & ~typed.hyphenated, lexicon)
    return concatenated([selected(respelt, ~is_doubtful), joined])


def _scores(
    typed: TypedText,
    readings: Readings,
    changes: Changes,
    lexicon: Lexicon,
    error_rate: float | Literal["auto"],
) -> Float64Array:
    """What each change adds to a path, beside the language model's ln P of its words."""
    is_query = (np.diff(typed.tokens.lines) == 1)[typed.line[changes.first]]
    surcharges = lexicon.surcharges(changes.entries)
    surcharges += changes.is_split * lexicon.surcharges(changes.seconds)
    scores = _slip_scores(typed, readings, changes, is_query)
    signs = signs_of(typed, readings, changes, lexicon)
    if_careful, if_careless = (~is_query * weighed(signs, w) for w in (WEIGHTS, CARELESS_WEIGHTS))
    if error_rate == "auto":
        leniency = _LENIENCE * ~readings.attested[typed.word[changes.first]]
        lenient_scores = scores + if_careless + leniency
        estimates = _estimated_rates(typed, readings, changes, lexicon, lenient_scores)
        rates = np.where(is_query, CARELESS_RATE, estimates)
    else:
        rates = np.full(len(scores), error_rate)
    scores += if_careful + carelessness(rates) * (if_careless - if_careful)
    scores += np.log(rates / (1 - rates)) + PRIOR_WEIGHT * surcharges
    return scores


def _slip_scores(
    typed: TypedText, readings: Readings, changes: Changes, is_query: BoolArray
) -> Float64Array:
    """ln P(typed | meant) of each change, given a slip, with what the word's place adds to it."""
    doubts = np.where(typed.name_like, _NAME_DOUBT, _CAPITAL_DOUBT * (typed.capital & ~typed.upper))
    doubts = np.maximum(doubts[changes.first], doubts[changes.last]) + _LONE_DOUBT * is_query
    bonuses = np.where(readings.attested, _LONE_KNOWN_BONUS, _LONE_UNKNOWN_BONUS)[typed.word]
    unit_like = typed.after_number & (readings.lengths == _LONGEST_UNIT + 1)[typed.word]
    costs = _NAME_COST * typed.name_like + _HYPHEN_COST * typed.hyphenated + _UNIT_COST * unit_like
    scores = is_query * bonuses[changes.first] - costs[changes.first]
    return np.asarray(scores - (1 + doubts) * changes.costs)


def signs_of(typed: TypedText, readings: Readings, changes: Changes, lexicon: Lexicon) -> Signs:
    word, is_split = typed.word[changes.first], changes.is_split
    is_join = changes.last > changes.first
    unknown, attested = ~readings.known[word], readings.attested[word]
    at_start, edits = np.divmod(changes.edits, AT_START)
    return Signs(
        unknown=unknown,
        attested=attested,
        rare=~unknown & ~attested,
        cost=changes.costs,
        attested_cost=changes.costs * attested,
        several_edits=edits == SEVERAL_EDITS,
        missing_letter=edits == MISSING_LETTER,
        extra_letter=edits == EXTRA_LETTER,
        wrong_letter=edits == WRONG_LETTER,
        first_letter=at_start,
        surprise=readings.surprises[word],
        suffixed=readings.suffixed[word],
        prefixed=readings.prefixed[word],
        compound=readings.compound[word],
        oddness=unknown * (_USUAL_UNKNOWN_PRIOR - readings.priors[word]),
        letters=np.minimum(readings.lengths[word], 2 * _USUAL_LENGTH) - _USUAL_LENGTH,
        foreign=readings.foreign[word],
        rarity=_USUAL_PRIOR - lexicon.priors[changes.entries],
        unattested=~lexicon.are_attested(changes.entries),
        split=is_split,
        split_compound=is_split & readings.compound[word],
        joined=is_join,
        capital=typed.capital[changes.first],
        name=typed.name_like[changes.first],
    )


def _estimated_rates(
    typed: TypedText, readings: Readings, changes: Changes, lexicon: Lexicon, scores: Float64Array
) -> Float64Array:
    """For each change, the share of slips in its row. Each word is judged without its context."""
    meant = lexicon.priors[changes.entries]
    meant = meant + changes.is_split * lexicon.priors[changes.seconds]
    written = readings.priors[typed.word[changes.first]]
    odds = np.exp(scores + PRIOR_WEIGHT * (meant - written)) * (changes.last == changes.first)
    doubtful, token_of_change = np.unique(changes.first, return_inverse=True)
    rows = owners_of(typed.tokens.rows)[typed.line]
    # A word that comes again is a term more often than a second slip, so it counts once in a row.
    keys = rows[doubtful] * len(typed.words) + typed.word[doubtful]
    _, firsts, first_of_token = np.unique(keys, return_index=True, return_inverse=True)
    by_word = np.bincount(token_of_change, odds).astype(np.float64)[firsts]
    words = np.bincount(rows, readings.lengths[typed.word] > 0)
    return slip_rates(by_word, rows[doubtful[firsts]], words)[first_of_token[token_of_change]]


def _respellings(typed: TypedText, changeable: BoolArray, alternatives: Alternatives) -> Changes:
    """Each changeable token, with each alternative to its word."""
    by_word = offsets_of(np.bincount(alternatives.owners, minlength=len(typed.words)))
    counts = np.diff(by_word)[typed.word] * changeable
    tokens = owners_of(offsets_of(counts))
    chosen = selected(alternatives, joined_ranges(by_word[typed.word], counts))
    return Changes(tokens, tokens, chosen.firsts, chosen.seconds, chosen.costs, chosen.edits)


def _joinings(typed: TypedText, changeable: BoolArray, lexicon: Lexicon) -> Changes:
    """Each two tokens that make a word without the space between them."""
    firsts = np.flatnonzero(changeable & np.roll(changeable, -1) & typed.one_space_after)
    entries = lexicon.find_suggestible(typed.neighbours_joined(firsts))
    firsts, entries = firsts[entries != UNKNOWN], entries[entries != UNKNOWN]
    return Changes(
        first=firsts,
        last=firsts + 1,
        entries=entries,
        seconds=np.full(len(firsts), NO_WORD),
        costs=np.full(len(firsts), _EXTRA_SPACE_COST),
        edits=np.full(len(firsts), SPACE_EDIT, np.uint8),
    )
