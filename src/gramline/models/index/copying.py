"""How much of each text occurs in an index, and in which of its rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import Array, Int64Array, joined_ranges, owners_of
from gramline.models.index.shard import Shard
from gramline.models.text.tokens import Tokens

MOST_PLACES = 16  # How many of a stretch's places in a shard are tried as its source.


class Copies(NamedTuple):
    """Each has one entry for each text."""

    tokens: Int64Array
    occurrences: Int64Array  # How often the whole text occurs.
    longest: Int64Array
    covered: Int64Array  # Tokens inside long matches.
    source_ids: pa.Array


class _Stretches(NamedTuple):
    """Pieces of texts, in order, that the tokens from `starts` up to `stops` make."""

    texts: Int64Array
    starts: Int64Array
    stops: Int64Array


def find_copies(shards: Sequence[Shard], tokens: Tokens, min_match: int) -> Copies:
    offsets = tokens.row_offsets
    lengths = np.diff(offsets)
    longest, longest_starts = np.zeros_like(lengths), np.zeros_like(lengths)
    # Each distinct word is looked up once in a shard, and only the answers are kept.
    encoded = tokens.strings().dictionary_encode()
    distinct, codes = Tokens.whole(encoded.dictionary), encoded.indices.to_numpy()
    shard_ids = [shard.words.find(distinct) for shard in shards]
    for shard, ids in zip(shards, shard_ids, strict=True):
        starts = shard.index.longest(ids.take(codes), offsets, longest)
        longest_starts = np.where(starts >= 0, starts, longest_starts)

    is_whole = longest == lengths
    stretches = _stretches(offsets, longest, longest_starts, min_match)
    occurrences, sources = np.zeros_like(stretches.texts), _Sources(len(lengths))
    for shard, ids in zip(shards, shard_ids, strict=True):
        lows, highs = shard.index.ranks(ids.take(codes), stretches.starts, stretches.stops)
        occurrences += highs - lows
        sources.consider(shard, stretches, lows, np.minimum(highs, lows + MOST_PLACES))

    texts, starts, stops = (field[occurrences > 0] for field in stretches)
    covered = np.bincount(texts, _newly_covered(texts, starts, stops), len(lengths))
    count = np.bincount(stretches.texts, occurrences, len(lengths))
    return Copies(
        tokens=lengths,
        occurrences=np.where(is_whole, count, 0).astype(np.int64),
        longest=longest,
        covered=np.where(is_whole | (longest >= min_match), covered, 0).astype(np.int64),
        source_ids=sources.ids,
    )


def _stretches(
    offsets: Int64Array, longest: Int64Array, longest_starts: Int64Array, min_match: int
) -> _Stretches:
    """What is looked up: each text's longest match, and its stretches of `min_match` tokens.

    Those cover the same tokens as all its long matches do. They are left out for a text that has
    no long match, or that occurs whole.
    """
    texts, starts = owners_of(offsets), np.arange(offsets[-1])
    is_partly_copied = (longest >= min_match) & (longest < np.diff(offsets))
    wanted = is_partly_copied[texts] & (starts + min_match <= offsets[1:][texts])
    texts, starts, matching = texts[wanted], starts[wanted], np.flatnonzero(longest)
    places = np.searchsorted(starts, longest_starts[matching])
    return _Stretches(
        np.insert(texts, places, matching),
        np.insert(starts, places, longest_starts[matching]),
        np.insert(starts + min_match, places, (longest_starts + longest)[matching]),
    )


def _newly_covered(groups: Int64Array, starts: Int64Array, stops: Int64Array) -> Int64Array:
    """The tokens that each stretch adds to those before it in its group. Both are in order."""
    apart = groups * int(stops.max(initial=0))  # So that no group's stretches reach the next's.
    reached = np.maximum.accumulate(np.append(0, stops + apart))[:-1] - apart
    return np.asarray(np.maximum(stops - np.maximum(starts, reached), 0))


class _Sources:
    """For each text, the row that covers most of it so far. Of equals, the shortest and first."""

    def __init__(self, texts: int) -> None:
        self.ids = pa.nulls(texts, pa.string())
        self._shared, self._sizes = np.zeros(texts), np.zeros(texts, np.int32)

    def consider(
        self, shard: Shard, stretches: _Stretches, lows: Int64Array, highs: Int64Array
    ) -> None:
        """Tries the rows of the suffixes from `lows` up to `highs`, for each stretch."""
        rows = shard.rows_at(shard.index.suffixes.take(joined_ranges(lows, highs - lows)))
        found = np.repeat(np.arange(len(lows)), highs - lows)
        keys = stretches.texts[found] * shard.rows + rows
        order = np.argsort(keys, kind="stable")
        keys, found = keys[order], found[order]
        is_first = np.diff(keys, prepend=-1) > 0
        pairs = np.cumsum(is_first) - 1  # Numbers for the distinct pairs of a text and a row.
        added = _newly_covered(pairs, stretches.starts[found], stretches.stops[found])
        texts, rows = np.divmod(keys[is_first], shard.rows)
        self._keep_best(shard, texts, rows, np.bincount(pairs, added))

    def _keep_best(self, shard: Shard, texts: Int64Array, rows: Int64Array, shared: Array) -> None:
        sizes = shard.row_starts[rows + 1] - shard.row_starts[rows]
        order = np.lexsort((sizes, -shared, texts))
        best = order[np.diff(texts[order], prepend=-1) > 0]
        gain = shared[best] - self._shared[texts[best]]
        best = best[(gain > 0) | ((gain == 0) & (sizes[best] < self._sizes[texts[best]]))]
        self._shared[texts[best]], self._sizes[texts[best]] = shared[best], sizes[best]
        is_replaced = np.zeros(len(self.ids), np.bool_)
        is_replaced[texts[best]] = True
        self.ids = pc.replace_with_mask(self.ids, is_replaced, shard.ids.take(rows[best]))
