"""The same lattice for the general search, which ranks segmentations and takes any order."""

import math
from typing import NamedTuple

import numpy as np

from gramline.core.arrays import Float64Array, Int32Array, Int64Array, offsets_of, owners_of
from gramline.models.common.fields import selected
from gramline.models.common.search.lattice import NOTHING, RESTART, Edges, Search
from gramline.models.ngram.model import Ngram
from gramline.models.segmenter.spans import FIRST, FORBIDDEN, LAST, MIDDLE, Spans
from gramline.models.segmenter.tagger import SCALE
from gramline.models.segmenter.units import GAP, MARGIN
from gramline.models.text.sentences import EOS, UNK


class Ranking(NamedTuple):
    starts: Int32Array  # The units of each word, gaps left out.
    stops: Int32Array
    offsets: Int64Array  # Segmentation s has the words from offsets[s] up to offsets[s + 1].
    probabilities: Float64Array
    rows: Int64Array  # Row r has the segmentations from rows[r] up to rows[r + 1], best first.


def rank(
    spans: Spans, rows: Int64Array, spelling: Int32Array, lm: Ngram, weight: float, most: int
) -> Ranking:
    """Each unit has two nodes before it: one between words, and one inside an unlisted word."""
    symbols, units = spans.symbols, np.arange(MARGIN, rows[-1])
    nodes = np.zeros(len(symbols) + 1, np.int64)
    nodes[units] = 2 * (units - MARGIN) + owners_of(rows)
    middle_sums = offsets_of(spelling[symbols, MIDDLE])
    starts = owners_of(spans.first)
    stops = starts + np.arange(len(starts)) - spans.first[starts] + 1
    longest = units + np.diff(spans.first)[units]
    opening = spelling[symbols[units], FIRST] + middle_sums[longest] - middle_sums[units + 1]
    closing = spelling[symbols[units], LAST] + spans.cuts[units + 1]
    gap = spans.words == EOS
    edges = Edges.of(
        (  # Listed spans.
            nodes[starts],
            nodes[stops - 1] + 2,
            spans.words,
            np.where(gap, RESTART, NOTHING),
            spans.scores,
        ),
        # The start of an unlisted word, one more unit inside it, and its last unit.
        (nodes[units], nodes[longest] + 1, UNK, NOTHING, opening),
        (nodes[units] + 1, nodes[units] + 3, NOTHING, NOTHING, np.diff(middle_sums)[units]),
        (nodes[units] + 1, nodes[units] + 2, NOTHING, NOTHING, closing),
    )
    possible = edges.scores > FORBIDDEN / 2
    edges = selected(edges._replace(scores=edges.scores / SCALE), possible)
    row_nodes = 2 * (rows - MARGIN) + np.arange(len(rows))
    search = Search(edges, row_nodes, lm.automaton, weight, math.inf)
    paths = search.paths(most)

    # An edge starts a word if it gives the language model one.
    starts_word = edges.firsts[paths.edges] != NOTHING
    first_units = np.searchsorted(nodes[units], edges.starts[paths.edges[starts_word]]) + MARGIN
    words = np.flatnonzero(symbols[first_units] != GAP)
    return Ranking(
        first_units[words],
        first_units[words + 1],
        np.searchsorted(words, offsets_of(starts_word)[paths.offsets]),
        np.exp(paths.scores - search.totals()[owners_of(paths.rows)]).clip(max=1),
        paths.rows,
    )
