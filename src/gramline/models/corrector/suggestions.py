"""Ranked readings of each doubtful word, with their posteriors."""

import numpy as np
import pyarrow as pa

from gramline.core.arrays import lists_from, string_bytes
from gramline.models.common.search.lattice import Search
from gramline.models.corrector.lexicon import Lexicon
from gramline.models.corrector.proposals import Proposals
from gramline.models.corrector.typed import Typed
from gramline.models.text.spans import character_places, stretches

_LEAST_PROBABILITY = 0.001


def suggestions_for(
    texts: pa.Array, typed: Typed, proposals: Proposals, search: Search, lexicon: Lexicon, most: int
) -> pa.Array:
    """In order of place, and likeliest first in each. The word as typed is ranked with them."""
    posteriors, count = search.posteriors(), len(typed.word)
    likely = np.flatnonzero(
        posteriors[count:][: len(proposals.changes.first)] >= _LEAST_PROBABILITY
    )
    changes = proposals.changes.take(likely)
    kept = np.unique(changes.first)
    kept = kept[posteriors[kept] >= _LEAST_PROBABILITY]
    data, offsets = string_bytes(texts)
    unchanged = stretches(data, typed.starts[kept], typed.stops[kept]).strings()
    strings = pa.concat_arrays([unchanged, changes.strings(typed, lexicon)])
    first, last = np.append(kept, changes.first), np.append(kept, changes.last)
    probabilities = posteriors[np.append(kept, count + likely)]
    order = np.lexsort((-probabilities, first))
    ranks = np.arange(len(order)) - np.searchsorted(first[order], first[order])
    order = order[ranks < most]
    starts, stops = typed.starts[first[order]], typed.stops[last[order]]
    places = character_places(data)
    origins = places[offsets[np.searchsorted(offsets, starts, "right") - 1]]
    fields = {
        "start": places[starts] - origins,
        "end": places[stops] - origins,
        "text": stretches(data, starts, stops).strings(),
        "suggestion": strings.take(order),
        "probability": probabilities[order],
    }
    rows = pa.StructArray.from_arrays(list(fields.values()), list(fields))
    return lists_from(rows, np.searchsorted(starts, offsets))
