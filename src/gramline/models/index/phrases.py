"""Phrases in several shards: their counts, where one occurs, and what follows it."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramline.core.arrays import Int32Array, Int64Array
from gramline.models.index.shard import Shard
from gramline.models.text.tokenizer import Tokenizer
from gramline.models.text.tokens import Tokens

_POSITIONS_AT_ONCE = 1 << 22


class Match(msgspec.Struct):
    id: str  # Of the row.
    position: int  # How many tokens of the row come before the phrase.
    context: str  # The phrase among its neighbours, as the tokeniser sees them.


class Following(msgspec.Struct):
    token: str | None  # None stands for the end of the row.
    count: int


class Found(msgspec.Struct):
    count: int
    matches: list[Match]  # The first ones in the index.
    next: list[Following]  # The commonest first.


class _Occurrences(NamedTuple):
    """The suffixes of a shard that start with a phrase of `length` tokens."""

    shard: Shard
    low: int
    high: int
    length: int


def _ranks(shard: Shard, phrases: Tokens) -> tuple[Int64Array, Int64Array]:
    offsets = phrases.row_offsets
    return shard.index.ranks(shard.words.find(phrases), offsets[:-1], offsets[1:])


def count_phrases(shards: Sequence[Shard], phrases: Tokens) -> Int64Array:
    counts = np.zeros(len(phrases.rows) - 1, np.int64)
    for shard in shards:
        lows, highs = _ranks(shard, phrases)
        counts += highs - lows
    return counts


def find_phrase(
    shards: Sequence[Shard], phrase: Tokens, tokenizer: Tokenizer, limit: int, context: int
) -> Found:
    occurring, matches = [], list[Match]()
    for shard in shards:
        (low,), (high,) = _ranks(shard, phrase)
        if low < high:
            occurring.append(_Occurrences(shard, int(low), int(high), len(phrase.spans)))
            matches += _matches(occurring[-1], tokenizer, limit - len(matches), context)
    count = sum(found.high - found.low for found in occurring)
    return Found(count, matches, _following(occurring, limit) if count else [])


def _first_positions(found: _Occurrences, limit: int) -> Int32Array:
    first = np.zeros(0, np.int32)
    for low in range(found.low, found.high, _POSITIONS_AT_ONCE) if limit else ():
        positions = found.shard.index.suffixes.between(
            low, min(low + _POSITIONS_AT_ONCE, found.high)
        )
        first = np.concatenate([first, positions])
        if len(first) > limit:
            first = np.partition(first, limit)[:limit]
    return np.sort(first)


def _matches(found: _Occurrences, tokenizer: Tokenizer, limit: int, context: int) -> list[Match]:
    shard, positions = found.shard, _first_positions(found, limit)
    rows, matches = shard.rows_at(positions), []
    ids = shard.ids.take(rows).to_pylist()
    for position, row, row_id in zip(positions.tolist(), rows, ids, strict=True):
        row_start, next_row = shard.row_starts[row : row + 2].tolist()
        start = max(position - context, row_start)
        stop = min(position + found.length + context, next_row - 1)
        words = shard.words.take(shard.index.tokens.between(start, stop)).to_pylist()
        matches.append(Match(row_id, position - row_start, tokenizer.join(words)))
    return matches


def _following(occurring: list[_Occurrences], limit: int) -> list[Following]:
    words, counts = [], []
    for shard, low, high, length in occurring:
        ids, occurrences = shard.index.next_words(low, high, length)
        words.append(shard.words.take(ids))
        counts.append(occurrences)
    encoded = pa.concat_arrays(words).dictionary_encode()
    totals = np.bincount(encoded.indices, np.concatenate(counts)).astype(np.int64)
    table = pa.table({"token": encoded.dictionary, "count": totals})
    order = pc.sort_indices(table, [("count", "descending"), ("token", "ascending")])
    return [
        Following(row["token"] or None, row["count"])
        for row in table.take(order[:limit]).to_pylist()
    ]
