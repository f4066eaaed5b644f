"""Ranked readings of each doubtful word, with their posteriors."""

import numpy as np
import pyarrow as pa

from gramline.core.arrays import lists_from, string_bytes
from gramline.models.common.fields import selected
from gramline.models.common.groups import largest_in_groups
from gramline.models.common.search.lattice import Search
from gramline.models.corrector.lexicon import Lexicon
from gramline.models.corrector.proposals import Proposals
from gramline.models.corrector.typed import TypedText
from gramline.models.text.spans import character_places, stretches

_LEAST_PROBABILITY = 0.001


def suggestions_for(
    texts: pa.Array,
    typed: TypedText,
    proposals: Proposals,
    search: Search,
    lexicon: Lexicon,
    most: int,
) -> pa.Array:
    """In order of place, and likeliest first in each. The word as typed is ranked with them."""
    posteriors, token_count = search.posteriors(), len(typed.word)
    change_posteriors = posteriors[token_count : token_count + len(proposals.changes.first)]
    likely = np.flatnonzero(change_posteriors >= _LEAST_PROBABILITY)
    changes = selected(proposals.changes, likely)
    kept = np.unique(changes.first)
    kept = kept[posteriors[kept] >= _LEAST_PROBABILITY]
    data, offsets = string_bytes(texts)
    unchanged = stretches(data, typed.starts[kept], typed.stops[kept]).strings()
    strings = pa.concat_arrays([unchanged, changes.strings(typed, lexicon)])
    first, last = np.append(kept, changes.first), np.append(kept, changes.last)
    probabilities = posteriors[np.append(kept, token_count + likely)]
    order = largest_in_groups(first, probabilities, most)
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
